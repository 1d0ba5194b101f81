"""Read NumPy's .npz archives, with no pickle and no trust in the sizes that they claim."""

import io
import math
import zipfile
import zlib
from collections.abc import Mapping, Sequence
from tokenize import TokenError

import numpy as np

from symham.errors import FileError, LimitError
from symham.runtime import memory
from symham.runtime.atomic import StrPath, require_path
from symham.tables.columns import Wanted
from symham.tables.table import Table

MAX_MEMBERS = 10_000

_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    ValueError,
    RuntimeError,
    SyntaxError,
    TokenError,
    TypeError,
)


def read_arrays(path: StrPath, kind: str) -> dict[str, np.ndarray]:
    """Every array of an archive, by name; `kind` is what messages call the file."""
    require_path(path)
    with open(path, "rb") as stream:
        try:
            with zipfile.ZipFile(stream) as archive:
                members = archive.infolist()
                _refuse_oversize(path, members)
                return {item.filename.removesuffix(".npy"): _array(archive, item) for item in members}
        except LimitError:
            raise
        except (*_DAMAGE, OSError, OverflowError) as error:
            raise FileError(f"{path} is damaged, or is not {kind}: {error}.") from error


def _refuse_oversize(path: StrPath, members: list[zipfile.ZipInfo]) -> None:
    if len(members) > MAX_MEMBERS:
        raise LimitError(f"{path} holds {len(members):,} arrays; the limit is {MAX_MEMBERS:,}.")
    memory.require(2 * sum(member.file_size for member in members), f"Unpacking {path}", "Split it.")


def _array(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> np.ndarray:
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ValueError(f"{member.filename!r} is compressed in an unknown way")
    with archive.open(member) as packed:
        stream = io.BytesIO(packed.read(member.file_size + 1))  # Reading to the end checks the CRC.
    first_version = np.lib.format.read_magic(stream) == (1, 0)
    read_header = (
        np.lib.format.read_array_header_1_0 if first_version else np.lib.format.read_array_header_2_0
    )
    shape, _, dtype = read_header(stream)
    if dtype.kind not in "biufUS":
        raise ValueError(f"{member.filename!r} holds {dtype}, not real numbers or text")
    if math.prod(shape) * dtype.itemsize != member.file_size - stream.tell():
        raise ValueError(f"{member.filename!r} does not hold the {shape} values that it claims")
    stream.seek(0)
    return np.lib.format.read_array(stream, allow_pickle=False)


def read_archive(path: StrPath, wanted: Wanted, blocks: Mapping[str, Sequence[str]]) -> Table:
    """An archive as a table.

    Args:
        path: The .npz file, whose arrays of shape (n,) are columns.
        wanted: The columns to look for.
        blocks: Names of (n, d) arrays, each with the d columns that it stands for.
    """
    arrays = read_arrays(path, "an .npz archive")
    for name, parts in blocks.items():
        if name in arrays and arrays[name].ndim == 2:
            block = arrays.pop(name)
            if block.shape[1] != len(parts):
                raise FileError(f"{path}: array {name!r} has shape {block.shape}, not (n, {len(parts)}).")
            arrays.update(zip(parts, block.T, strict=True))
    headings = list(arrays)
    wanted.require(found := wanted.candidates(headings), headings, str(path))
    if not (length := arrays[first := headings[found[wanted.required[0]][0]]].size):
        raise FileError(f"{path}, array {first!r} is empty.")

    def cells(position: int) -> np.ndarray:
        array, place = arrays[headings[position]], f"{path}, array {headings[position]!r}"
        if array.shape not in ((length,), (length, 1)):
            raise FileError(f"{place} has shape {array.shape}, where a column has shape ({length},).")
        return array.ravel()

    def locate(row: int, heading: str | None) -> str:
        return f"{path}, {f'array {heading!r}, ' * (heading is not None)}row {row}"

    return Table(wanted, headings, str(path), cells, int, locate, np.arange(length))
