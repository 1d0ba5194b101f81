"""Model files: one .npz archive with a JSON manifest and two pools of numbers. No pickle, and no code."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np

import symham
from symham.algebra.backstop import within
from symham.errors import FileError, LimitError, SymhamError
from symham.files import format_1
from symham.files.codecs import Reader, Writer
from symham.files.consistency import check_model
from symham.files.expressions import read_expressions
from symham.files.schema import MODEL
from symham.learning.fitted import Fitted
from symham.runtime.atomic import StrPath, replacing
from symham.tables.archives import read_arrays

FORMAT = 2
MAX_MANIFEST_BYTES = 32 * 2**20

# The backstop for whatever SymPy work the limits on size do not bound.
BASE_SECONDS = 15.0
SECONDS_PER_BYTE = 2e-5


def save(model: Fitted, path: StrPath) -> None:
    """Write a model to one file. If that fails at any point, a file that was there stays whole."""
    writer = Writer()
    body = MODEL.written(model, writer)
    manifest = {
        "format": FORMAT,
        "symham": symham.__version__,
        "expressions": writer.expressions.nodes,
        "model": body,
    }
    arrays: dict[str, Any] = {
        "manifest": np.frombuffer(json.dumps(manifest).encode(), np.uint8),
        **writer.pools(),
    }
    # What could not be loaded is refused now, while it can be refitted.
    _opened(arrays, f"The model for {path}")
    with replacing(path) as stream:
        np.savez(stream, **arrays)


def load(path: StrPath) -> Fitted:
    try:
        arrays = read_arrays(path, "a symham model")
    except OSError as error:
        raise FileError(f"Cannot read {path}: {error.strerror}.") from error
    if "manifest" not in arrays:
        raise FileError(f"{path} is an archive of arrays, but not a symham model.")
    return _opened(arrays, str(path))


def _opened(arrays: Mapping[str, np.ndarray], name: str) -> Fitted:
    seconds = BASE_SECONDS + SECONDS_PER_BYTE * arrays["manifest"].nbytes
    try:
        model = within(seconds, lambda: _model_of(_manifest_of(arrays["manifest"], name), arrays))
    except LimitError as error:
        raise LimitError(f"{name} is too large for a model file. {error}") from error
    except FileError:
        raise
    except Exception as error:
        # Malformed parts reach the constructors of SymPy and SciPy, which raise anything.
        cause = str(error) if isinstance(error, SymhamError | ValueError) else repr(error)
        raise FileError(f"{name} is damaged: {cause[:300].rstrip('.')}.") from error
    if model is None:
        raise LimitError(
            f"{name} was not checked within {seconds:.0f} seconds, the limit for a file of its size."
        )
    return model


def _manifest_of(text: np.ndarray, name: str) -> dict[str, Any]:
    if text.nbytes > MAX_MANIFEST_BYTES:
        raise LimitError(
            f"Its declaration has {text.nbytes:,} bytes, and the limit is {MAX_MANIFEST_BYTES:,}."
        )
    manifest = json.loads(text.tobytes())
    if manifest["format"] > FORMAT:
        raise FileError(
            f"{name} is in format {manifest['format']}, from symham {str(manifest.get('symham'))[:20]!r}, "
            f"and this is {symham.__version__}, which reads formats up to {FORMAT}. Upgrade symham."
        )
    if manifest["format"] == 1:
        return manifest | {"model": format_1.migrated(manifest["model"])}
    if manifest["format"] != FORMAT:
        raise ValueError("its format is unknown")
    return manifest


def _model_of(manifest: Mapping[str, Any], pools: Mapping[str, np.ndarray]) -> Fitted:
    model = MODEL.read(manifest["model"], Reader(read_expressions(manifest["expressions"]), pools))
    check_model(model)
    return model
