"""NumPy's .npz archives, with no pickle and no trust in the sizes that they claim."""

import io
import zipfile
from collections.abc import Mapping, Sequence

import numpy as np

from symham.errors import FileError, LimitError
from symham.runtime import memory
from symham.runtime.atomic import StrPath, require_path
from symham.tables.columns import Wanted
from symham.tables.table import Table

MAX_MEMBERS = 10_000


def read_arrays(path: StrPath, kind: str) -> dict[str, np.ndarray]:
    """Every array by name, with `None` in one that is pickled. `kind` is what messages call the file."""
    require_path(path)
    with open(path, "rb") as stream:
        try:
            members = (archive := zipfile.ZipFile(stream)).infolist()
            if len(members) > MAX_MEMBERS:
                raise LimitError(f"{path} holds {len(members):,} arrays; the limit is {MAX_MEMBERS:,}.")
            memory.require(2 * sum(member.file_size for member in members), f"Unpacking {path}", "Split it.")
            return {x.filename[:-4]: _array(archive, x) for x in members if x.filename.endswith(".npy")}
        except LimitError:
            raise
        except Exception as error:  # zipfile, zlib and NumPy's reader of headers raise a dozen kinds.
            raise FileError(f"{path} is damaged, or is not {kind}: {error}.") from error


def _array(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> np.ndarray:
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ValueError(f"{member.filename!r} is compressed in an unknown way")
    content = archive.open(member).read(member.file_size + 1)  # Reading to the end checks the CRC.
    is_pickled = b"'|O'" in content[: content.find(b"\n", 10)]
    return np.array(None) if is_pickled else np.lib.format.read_array(io.BytesIO(content), allow_pickle=False)


def read_archive(path: StrPath, wanted: Wanted, blocks: Mapping[str, Sequence[str]]) -> Table:
    """Arrays of one length are the columns. `blocks` has the d columns that an (n, d) array stands for."""
    arrays = {k: x for k, x in read_arrays(path, "an .npz archive").items() if x.ndim or x.dtype == object}
    for name, parts in blocks.items():
        if name in arrays and arrays[name].ndim == 2:
            if (block := arrays.pop(name)).shape[1] != len(parts):
                raise FileError(f"{path}: array {name!r} has shape {block.shape}, not (n, {len(parts)}).")
            arrays.update(zip(parts, block.T, strict=True))
    headings, cells = list(arrays), list(arrays.values())
    found = wanted.required_in(headings, str(path))
    n = cells[found[wanted.required[0]][0]].size or 1
    for name, x in ((headings[k], cells[k]) for k, *_ in found.values()):
        if x.shape not in ((n,), (n, 1)) or x.dtype.kind not in "biufUS":
            raise FileError(f"{path}: array {name!r} holds {x.dtype} in shape {x.shape}, not {n} numbers.")
    return Table(wanted, headings, str(path), [x.reshape(-1) for x in cells], np.arange(n), f"{path}, row")
