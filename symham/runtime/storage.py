"""The cache folder. Nothing depends on it: what is missing, damaged or unwritable there is made again."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

import platformdirs

from symham.errors import FileError
from symham.runtime.atomic import replacing

SEAL_BYTES = 32


def cache_folder() -> Path:
    """`SYMHAM_CACHE_DIR`, or else the user's cache folder."""
    return Path(os.environ.get("SYMHAM_CACHE_DIR") or platformdirs.user_cache_dir("symham"))


def digest(*texts: str) -> str:
    """Sixteen hexadecimal digits that depend on every text."""
    return hashlib.sha256("\0".join(texts).encode()).hexdigest()[:16]


def read(path: Path) -> bytes:
    """The content of a file, or nothing if it cannot be read."""
    try:
        return path.read_bytes()
    except OSError:
        return b""


def write(path: Path, content: bytes) -> None:
    """Replace a file in one step, so that other processes see all of it or none, if the folder allows."""
    with suppress(OSError, FileError):
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with replacing(path, durable=False) as stream:
            stream.write(content)


def read_sealed(path: Path) -> bytes | None:
    """What `write_sealed` wrote under this name, or None unless it is there intact."""
    stored = read(path)
    content = stored[SEAL_BYTES:]
    return content if stored[:SEAL_BYTES] == _seal(path, content) else None


def write_sealed(path: Path, content: bytes) -> None:
    """Write `content` behind a checksum of it and of the file's name."""
    write(path, _seal(path, content) + content)


def _seal(path: Path, content: bytes) -> bytes:
    return hashlib.sha256(path.name.encode() + content).digest()
