"""Replace a file all at once, or not at all."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from symham.errors import FileError

StrPath = str | os.PathLike[str]


def require_path(path: object) -> None:
    """Refuse what names no file. `open` would take a number for a file descriptor."""
    if not isinstance(path, str | os.PathLike) or "\0" in str(path):
        raise FileError(
            f"A file's name must be text or a Path, with no null character, but got {path!r:.80}."
        )


@contextmanager
def replacing(path: StrPath, durable: bool = True) -> Iterator[BinaryIO]:
    """A binary stream whose content becomes `path` when the block ends without an error.

    A reader, a full disk or a kill finds either the old file or the new one, never a part. If `durable`, so
    does a power cut, which costs a wait for the disk.

    Raises:
        FileError: The file cannot be written.
    """
    require_path(path)
    try:
        if os.path.exists(path) and not os.path.isfile(path):
            # A rename would destroy a pipe or a device such as /dev/null.
            with open(path, "wb") as stream:
                yield stream
        else:
            with _draft_of(Path(os.path.realpath(path)), durable) as stream:
                yield stream
    except OSError as error:
        raise FileError(f"Cannot write {os.fspath(path)}: {error.strerror or error}.") from error


def write_text(path: StrPath, text: str) -> None:
    """Replace `path` with `text`, in UTF-8."""
    with replacing(path) as stream:
        stream.write(text.encode())


@contextmanager
def _draft_of(target: Path, durable: bool) -> Iterator[BinaryIO]:
    draft = target.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with open(draft, "xb") as stream:
            with suppress(FileNotFoundError):
                shutil.copymode(target, draft)
            yield stream
            if durable:
                stream.flush()
                os.fsync(stream.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
