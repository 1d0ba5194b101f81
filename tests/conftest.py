"""Settings for the whole suite."""

import gc
import os
import tempfile
from pathlib import Path

import pytest
import scipy.linalg  # noqa: F401  # Its BLAS must be loaded before it can be limited.
from threadpoolctl import threadpool_limits


def pytest_configure(config):
    """Compile into a temporary cache, which workers and subprocesses inherit, unless one is named."""
    threadpool_limits(1, "blas")  # In parallel runs, the workers' BLAS threads would spin against each other.
    gc.set_threshold(100_000, 20, 20)  # SymPy and Numba keep millions of objects for it to walk.
    os.environ["MPLBACKEND"] = "agg"
    if "SYMHAM_CACHE_DIR" not in os.environ:
        cache = tempfile.TemporaryDirectory(prefix="symham-tests-")
        os.environ["SYMHAM_CACHE_DIR"] = cache.name
        config.add_cleanup(cache.cleanup)


@pytest.fixture(scope="session")
def measured_data():
    """The folder of measured data sets."""
    if not os.environ.get("SYMHAM_DATA"):
        pytest.skip("SYMHAM_DATA does not name the folder of measured data")
    return Path(os.environ["SYMHAM_DATA"]).resolve()


@pytest.fixture(scope="session")
def repository():
    """The root of the checkout."""
    return Path(__file__).resolve().parent.parent
