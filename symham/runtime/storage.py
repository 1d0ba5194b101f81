"""The cache folder. Nothing depends on it: what is missing, damaged or unwritable there is made again."""

import hashlib
import os
import uuid
from contextlib import suppress
from pathlib import Path

import platformdirs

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
    partial = path.with_name(f"{uuid.uuid4().hex}.partial")
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        partial.write_bytes(content)
        partial.replace(path)
    except OSError:
        with suppress(OSError):
            partial.unlink()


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
