"""The one thread pool, on which `nogil` loops and single-threaded BLAS calls run.

Numba's own threading layers either kill forked children or abort under concurrent callers, and BLAS
threads spin while ours work. So all parallel work goes through here.
"""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

import numba
from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")

# In nanoseconds of work. A shorter chunk does not pay for a thread's wake-up; a longer one delays Ctrl-C.
SHORTEST_CHUNK = 150_000
LONGEST_CHUNK = 50_000_000

_local = threading.local()


def thread_count() -> int:
    """The cores that this process may use, or `NUMBA_NUM_THREADS`."""
    return int(numba.config.NUMBA_NUM_THREADS)


def free_threads() -> int:
    """Those that `parallel_map` would use from here."""
    return 1 if getattr(_local, "in_pool", False) else thread_count()


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(thread_count(), "symham", lambda: setattr(_local, "in_pool", True))


if hasattr(os, "register_at_fork"):  # A forked child has none of its parent's threads.
    os.register_at_fork(after_in_child=_pool.cache_clear)


def parallel_map(
    task: Callable[[Item], Result], items: Iterable[Item], abort: threading.Event | None = None
) -> list[Result]:
    """Apply `task` to each item on all cores. Items start in order, and nested calls run serially.

    After an error or an interrupt no further task starts, nested ones included, and `abort` is set.
    """
    items = list(items)
    if len(items) < 2 or free_threads() < 2:
        return [task(item) for item in items if _may_go_on()]
    abort = abort or threading.Event()

    def run(item: Item) -> Result:
        _local.abort = abort
        return task(item)

    futures: list[Future[Result]] = []
    try:
        for item in items:  # Ctrl-C may come here too.
            futures.append(_pool().submit(run, item))
        return [future.result() for future in futures]
    except BaseException:
        abort.set()
        wait([future for future in futures if not future.cancel()])
        raise


def _may_go_on() -> bool:
    """Ends a pool's task once nobody waits for it."""
    if hasattr(_local, "abort") and _local.abort.is_set():
        raise CancelledError
    return True


def detached(call: Callable[[], Result]) -> Result:
    """Make one long library call on a thread of its own, so that Ctrl-C need not wait for it."""
    future: Future[Result] = Future()

    def run() -> None:
        try:
            future.set_result(call())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    while not wait([future], timeout=0.1).done:
        _may_go_on()
    return future.result()


def chunks(count: int, cost: float) -> list[slice]:
    """Split `count` items, of about `cost` nanoseconds each, into slices worth a task each."""
    work = count * cost
    pieces = max(min(work // SHORTEST_CHUNK, 4 * thread_count()), work // LONGEST_CHUNK, 1)
    return slices(count, max(-(-count // int(pieces)), 1))


def slices(count: int, size: int) -> list[slice]:
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


class _SerialBlas:
    """Holds BLAS to one thread while any caller needs that. The setting is global to the process."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.holders = 0
        self.limit: Any = None

    def acquire(self) -> None:
        with self.lock:
            if not self.holders:
                self.limit = _libraries().limit(limits=1, user_api="blas")
            self.holders += 1

    def release(self) -> None:
        with self.lock:
            self.holders -= 1
            if not self.holders:
                self.limit.restore_original_limits()


@cache
def _libraries() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  # SciPy's BLAS must be loaded before it can be found.

    return ThreadpoolController()


_blas = _SerialBlas()


@contextmanager
def serial_blas() -> Iterator[None]:
    """Leave the cores to the pool. Also a decorator."""
    _blas.acquire()
    try:
        yield
    finally:
        _blas.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: setattr(_blas, "lock", threading.Lock()))
