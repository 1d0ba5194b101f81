"""How much memory a solver may take."""

import psutil

from symham.errors import LimitError

# Asking the system costs as much as a small fit, so small requests are granted unseen.
_SURELY_FREE = 2**26


def free_bytes() -> float:
    """The memory that is free, within this process's limit on address space, less a margin."""
    free = psutil.virtual_memory().available
    if hasattr(psutil, "RLIMIT_AS"):
        process = psutil.Process()
        limit, _ = process.rlimit(psutil.RLIMIT_AS)
        if limit != psutil.RLIM_INFINITY:
            free = min(free, limit - process.memory_info().vms)
    return 0.8 * max(free, 0)


def fits(size: float) -> bool:
    return size < _SURELY_FREE or size < free_bytes()


def require(size: float, what: str, remedy: str) -> None:
    """Refuse work that needs more bytes than are free."""
    if not fits(size):
        raise LimitError(
            f"{what} needs {size / 1e9:,.1f} GB, and {free_bytes() / 1e9:,.1f} GB are free. {remedy}"
        )
