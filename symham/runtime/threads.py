"""The one thread pool, on which `nogil` loops and single-threaded BLAS calls run.

Numba's own threading layers either kill forked children or abort under concurrent callers, and BLAS
threads spin while ours work. So all parallel work goes through here.
"""

import math
import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, Future, wait
from contextlib import ExitStack, contextmanager, suppress
from functools import cache, partial
from queue import SimpleQueue
from typing import Any, TypeVar

import numba
from threadpoolctl import ThreadpoolController

from symham.runtime.quotas import core_quota, dask_worker

Item = TypeVar("Item")
Result = TypeVar("Result")

# In nanoseconds of work. A shorter chunk does not pay for a thread's wake-up; a longer one delays Ctrl-C.
SHORTEST_CHUNK = 150_000
LONGEST_CHUNK = 50_000_000

_local = threading.local()
_limited_by_thread: list[Any] = []  # The BLAS libraries that each thread must limit for itself.


def thread_count() -> int:
    """`NUMBA_NUM_THREADS` if that is set, or else the cores that this process or its Dask worker may use."""
    count = numba.config.NUMBA_NUM_THREADS
    if (quota := _quota()) is None:
        return int(count)
    return int(min(count, quota, worker.state.nthreads if (worker := dask_worker()) else math.inf))


@cache
def _quota() -> float | None:
    return None if "NUMBA_NUM_THREADS" in os.environ else core_quota()


def free_threads() -> int:
    """Those that `parallel_map` would use from here."""
    return 1 if getattr(_local, "in_pool", False) else thread_count()


class _Pool:
    """The standard executor takes no work once the main thread has ended, though other threads run on."""

    def __init__(self) -> None:
        self.calls: SimpleQueue[tuple[Callable[[], Any], Future[Any]]] = SimpleQueue()
        self.size, self.lock = 0, threading.Lock()

    def grown_to(self, size: int) -> int:
        with self.lock, suppress(RuntimeError):  # Python starts no thread while it shuts down.
            while self.size < size:
                threading.Thread(target=self._serve, name=f"symham_{self.size}", daemon=True).start()
                self.size += 1
        return self.size

    def _serve(self) -> None:
        _local.in_pool = True
        while True:
            _settle(*self.calls.get())


def _settle(call: Callable[[], Result], future: Future[Result]) -> None:
    if future.set_running_or_notify_cancel():
        try:
            for library in _limited_by_thread:
                library.set_num_threads(1)
            future.set_result(call())
        except BaseException as error:
            future.set_exception(error)


_pool = _Pool()
if hasattr(os, "register_at_fork"):  # A forked child has none of its parent's threads.
    os.register_at_fork(after_in_child=partial(_Pool.__init__, _pool))


def parallel_map(
    task: Callable[[Item], Result], items: Iterable[Item], abort: threading.Event | None = None
) -> list[Result]:
    """Apply `task` to each item on all cores. Items start in order, and nested calls run serially.

    After an error or an interrupt no further task starts, nested ones included, and `abort` is set.
    """
    items = list(items)
    if len(items) < 2 or (count := free_threads()) < 2 or not _pool.grown_to(count):
        return [task(item) for item in items if _may_go_on()]
    abort = abort or threading.Event()

    def run(item: Item) -> Result:
        _local.abort = abort
        return task(item)

    futures: list[Future[Result]] = []
    try:
        for item in items:  # Ctrl-C may come here too.
            futures.append(Future())
            _pool.calls.put((partial(run, item), futures[-1]))
        return list(map(_awaited, futures))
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
    threading.Thread(target=_settle, args=(call, future), daemon=True).start()
    return _awaited(future)


def _awaited(future: Future[Result]) -> Result:
    while True:
        try:
            future.exception(timeout=0.1)  # On Windows, Ctrl-C does not end a wait.
        except TimeoutError:
            _may_go_on()
        else:
            return future.result()


def chunks(count: int, cost: float) -> list[slice]:
    """Split `count` items, of about `cost` nanoseconds each, into slices worth a task each."""
    if count == 1:
        return [slice(0, 1)]
    work = count * cost
    pieces = max(min(work // SHORTEST_CHUNK, 4 * thread_count()), work // LONGEST_CHUNK, 1)
    return slices(count, max(-(-count // int(pieces)), 1))


def slices(count: int, size: int) -> list[slice]:
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


@cache
def _libraries() -> tuple[ThreadpoolController, ThreadpoolController]:
    """The BLAS libraries whose limit is shared by all threads, and those that have one for each."""
    import scipy.linalg  # noqa: F401  # SciPy's BLAS must be loaded before it can be found.

    blas = ThreadpoolController().select(user_api="blas")
    paths: tuple[list[str], list[str]] = [], []
    for library in blas.info():
        name = library["internal_api"]
        by_thread = name == "mkl" or (name, library.get("threading_layer")) == ("openblas", "openmp")
        paths[by_thread].append(library["filepath"])
    shared, own = (blas.select(filepath=some) for some in paths)
    _limited_by_thread[:] = own.lib_controllers
    return shared, own


class _SerialBlas:
    """Of callers that overlap, the first sets the shared limit and the last lifts it.

    threadpoolctl lets only one thread change that limit, until that thread leaves its outermost `with`.
    So each caller enters one, and has left it before the next may act.
    """

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.callers: list[int] = []
        self.limit: Any = None

    @contextmanager
    def held(self) -> Iterator[None]:
        """Hold BLAS to one thread, and leave the cores to the pool. Also a decorator."""
        shared, own = _libraries()
        with ExitStack() as scope:
            try:
                with self.lock:
                    scope.enter_context(own.limit(limits=1))
                    self.callers.append(threading.get_ident())
                    scope.callback(self._leave)
                    self.limit = self.limit or shared.limit(limits=1)
                yield
            finally:
                with self.lock:
                    scope.close()

    def _leave(self) -> None:
        self.callers.remove(threading.get_ident())
        if self.limit and not self.callers:
            self.limit.restore_original_limits()
            self.limit = None

    def after_fork(self) -> None:
        self.lock = threading.Lock()
        self.callers = [caller for caller in self.callers if caller == threading.get_ident()]


_blas = _SerialBlas()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_blas.after_fork)


serial_blas = _blas.held
