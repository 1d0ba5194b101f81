"""A limit on time, for SymPy calls whose cost no bound on size can promise."""

import ctypes
import threading
from collections.abc import Callable
from typing import TypeVar

from symham.errors import LimitError

Result = TypeVar("Result")


def in_time(seconds: float, work: Callable[[], Result], what: str) -> Result:
    """The result of ``work``, or a refusal that names it as ``what``. So the clock never changes a result."""
    if (boxed := within(seconds, lambda: [work()])) is None:
        raise LimitError(f"{what} took over {seconds:.0f} s, which is the limit.")
    return boxed[0]


def within(seconds: float, work: Callable[[], Result]) -> Result | None:
    """The result of ``work``, or ``None`` if it was interrupted. Unlike a signal, it works in any thread."""

    class Expired(BaseException):
        """Passes through the ``except Exception`` clauses of the interrupted code."""

    thread, lock, running = ctypes.c_ulong(threading.get_ident()), threading.Lock(), True

    def interrupt() -> None:
        with lock:
            if running:
                ctypes.pythonapi.PyThreadState_SetAsyncExc(thread, ctypes.py_object(Expired))

    timer = threading.Timer(seconds, interrupt)
    timer.daemon = True
    try:
        try:
            timer.start()
            return work()
        finally:
            with lock:
                running = False
            timer.cancel()
    except Expired:
        return None
