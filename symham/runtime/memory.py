"""How much memory a solver may take."""

import psutil

from symham.errors import LimitError
from symham.runtime.quotas import dask_worker, memory_left

# Asking the system costs as much as a small fit, so small requests are granted unseen.
_SURELY_FREE = 2**26


def free_bytes() -> float:
    """The free memory, within the limits of this process, its container and its worker, less a margin."""
    process = psutil.Process()
    free, used = min(psutil.virtual_memory().available, memory_left()), process.memory_info()
    if (
        hasattr(psutil, "RLIMIT_AS")
        and (limit := process.rlimit(psutil.RLIMIT_AS)[0]) != psutil.RLIM_INFINITY
    ):
        free = min(free, limit - used.vms)
    if (worker := dask_worker()) and (limit := worker.memory_manager.memory_limit):
        free = min(free, limit - used.rss)
    return 0.8 * max(free, 0)


def fits(size: float) -> bool:
    return size < _SURELY_FREE or size < free_bytes()


def require(size: float, what: str, remedy: str) -> None:
    """Refuse work that needs more bytes than are free."""
    if not fits(size):
        raise LimitError(
            f"{what} needs {size / 1e9:,.1f} GB, and {free_bytes() / 1e9:,.1f} GB are free. {remedy}"
        )
