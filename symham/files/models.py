"""Model files: one .npz archive with a JSON manifest and two pools of numbers. No pickle, and no code."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np

import symham
from symham.errors import FileError, LimitError, SymhamError
from symham.files.archives import read_arrays
from symham.files.atomic import StrPath, replacing
from symham.files.consistency import check_model
from symham.files.expressions import read_expressions
from symham.files.values import Decoder, Encoder
from symham.model import Model
from symham.symbolic.backstop import within

FORMAT = 1
MAX_MANIFEST_BYTES = 32 * 2**20

# The backstop for whatever SymPy work the limits on size do not bound.
BASE_SECONDS = 15.0
SECONDS_PER_BYTE = 2e-5


def save(model: Model, path: StrPath) -> None:
    """Write a model to one file. If that fails at any point, a file that was there stays whole."""
    if not isinstance(model, Model):
        raise FileError(f"Only a fitted model can be saved, not a {type(model).__name__}.")
    encoder = Encoder()
    body = encoder.encoded(model)
    manifest = {
        "format": FORMAT,
        "symham": symham.__version__,
        "expressions": encoder.expressions.nodes,
        "model": body,
    }
    arrays: dict[str, Any] = {
        "manifest": np.frombuffer(json.dumps(manifest).encode(), np.uint8),
        **encoder.pools(),
    }
    # What could not be loaded is refused now, while it can be refitted.
    _opened(arrays, f"The model for {path}")
    with replacing(path) as stream:
        np.savez(stream, **arrays)


def load(path: StrPath) -> Model:
    """Open a file that `Model.save` wrote. It holds no code, and none of its text is ever evaluated.

    Raises:
        FileError: The file is missing, damaged, no model, or from a newer version of symham.
        LimitError: It is past a limit on size.
    """
    try:
        arrays = read_arrays(path, "a symham model")
    except OSError as error:
        raise FileError(f"Cannot read {path}: {error.strerror}.") from error
    if "manifest" not in arrays:
        raise FileError(f"{path} is an archive of arrays, but not a symham model.")
    return _opened(arrays, str(path))


def _opened(arrays: Mapping[str, np.ndarray], name: str) -> Model:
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
    if manifest["format"] != FORMAT:
        raise ValueError("its format is unknown")
    return manifest


def _model_of(manifest: Mapping[str, Any], pools: Mapping[str, np.ndarray]) -> Model:
    model = Decoder(read_expressions(manifest["expressions"]), pools).decoded(manifest["model"])
    if not isinstance(model, Model):
        raise ValueError("it holds no model")
    check_model(model)
    return model
