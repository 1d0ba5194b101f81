"""Turns generated source into modules that are named by their content."""

import re
import sys
import threading
from functools import cache
from importlib.abc import SourceLoader
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType

import symham.generated
from symham.runtime import storage
from symham.runtime.jit import source_of

__all__ = ["CHECKED_IN", "REMARK", "load_module", "source_of"]

CHECKED_IN = Path(symham.generated.__file__).parent
REMARK = "  #: "  # Starts a comment that only the files there have.

_lock = threading.RLock()


class _Loader(SourceLoader):
    """Runs the text that was generated. The file is there for people and tracebacks, and is never trusted."""

    def __init__(self, path: Path, content: bytes) -> None:
        self.path = path
        self.content = content

    def get_filename(self, name: str) -> str:
        return str(self.path)

    def get_data(self, path: str) -> bytes:
        return self.content


def load_module(kind: str, source: str) -> ModuleType:
    """The module with this source, importable as ``<kind>_<hash>``.

    Its file is the one in `generated/` that has this text but for remarks, or else one in the cache folder.
    """
    name = f"{kind}_{storage.digest(source)}"
    with _lock:
        if name not in sys.modules:
            _execute(name, source.encode())
        return sys.modules[name]


@cache
def _checked_in() -> dict[bytes, Path]:
    remarks = re.compile(f"{REMARK}.*".encode())
    return {remarks.sub(b"", storage.read(path)): path for path in CHECKED_IN.glob("*/*.py")}


def _execute(name: str, content: bytes) -> None:
    if (path := _checked_in().get(content)) is None:
        path = storage.cache_folder() / "modules" / f"{name}.py"
        if storage.read(path) != content:
            storage.write(path, content)
    loader = _Loader(path, content)
    specification = spec_from_file_location(name, path, loader=loader)
    assert specification is not None
    module = sys.modules[name] = module_from_spec(specification)
    try:
        loader.exec_module(module)
    except BaseException:
        del sys.modules[name]
        raise
