"""Read NumPy's .npz archives, with no pickle and no trust in the sizes that they claim."""

import io
import math
import zipfile
import zlib
from collections.abc import Mapping, Sequence
from tokenize import TokenError

import numpy as np
import psutil

from symham.errors import FileError, LimitError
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
    size, free = sum(member.file_size for member in members), psutil.virtual_memory().available
    if 2 * size > free:
        raise LimitError(f"{path} unpacks to {size / 1e9:.3g} GB, over half of the {free / 1e9:.3g} GB free.")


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
    """The wanted columns of an archive.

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
    positions = wanted.positions(headings, str(path))
    length = arrays[headings[positions[wanted.required[0]]]].size
    columns = {
        name: _column(
            arrays[headings[position]], length, name in wanted.labels, f"{path}, array {headings[position]!r}"
        )
        for name, position in positions.items()
    }
    return Table(columns, headings, positions, str(path), lambda row: f"{path}, row {row}")


def _column(array: np.ndarray, length: int, is_label: bool, place: str) -> np.ndarray:
    if length == 0:
        raise FileError(f"{place} is empty.")
    if array.shape not in ((length,), (length, 1)):
        raise FileError(f"{place} has shape {array.shape}, where a column has shape ({length},).")
    if is_label:
        return array.ravel()
    if array.dtype.kind not in "iuf":
        raise FileError(f"{place} holds {array.dtype}, not numbers.")
    values = array.ravel().astype(np.float64)
    for row in np.flatnonzero(~np.isfinite(values)):
        raise FileError(f"{place}, row {row}: {values[row]} is not a finite number.")
    return values
