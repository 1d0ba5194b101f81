"""The decorators that compile a function, and the cache that keeps its machine code between processes.

==================  ===================================================================================
``@entry``          called from Python, usually with arrays
``@compiled``       called from compiled code only, which spares compiling a wrapper
``@inlined``        the same, and always merged into its caller, so that a loop around it can vectorise
``@summing``        ``@compiled``, and sums may be reordered, without which they do not vectorise
``@summing_entry``  ``@entry``, likewise
==================  ===================================================================================

All release the GIL, and divide by zero as NumPy does.
"""

import gc
import pickle
import re
import secrets
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from traceback import walk_stack
from types import ModuleType
from typing import Any

import llvmlite
import numba
import numpy as np
from llvmlite.binding import Linkage
from numba.core.caching import NullCache
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler, CompileResult
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher
from numba.core.runtime import rtsys
from numba.core.serialize import dumps

from symham.errors import InputError
from symham.runtime.storage import cache_folder, digest, read_sealed, write_sealed

OWN_MODULE = re.compile(r"symham\..+|\w+_[0-9a-f]{16}")
_IMPORTED_FROM = re.compile(r"^from ([\w.]+) import", re.MULTILINE)
_IMPORTED_AT = time.time()
_CALLBACKS = ("_raw_object_cache_notify", "_raw_object_cache_getbuffer", "__del__")


def source_of(module: ModuleType) -> str:
    """The text of a module, generated or not."""
    return module.__loader__.get_source(module.__name__)  # type: ignore[union-attr]


@cache
def _fingerprint(name: str) -> str:
    """A hash of a module and of all that it imports from symham or from generated code.

    Its arrays count too: they are compiled in, and their last bits depend on the LAPACK that computed them.
    """
    module = sys.modules[name]
    source, values = source_of(module), list(vars(module).values())
    tables = [value.tobytes().hex() for value in values if isinstance(value, np.ndarray)]
    imported = {value.__name__ for value in values if isinstance(value, ModuleType)}
    imported.update(_IMPORTED_FROM.findall(source))
    own = [other for other in sorted(imported) if OWN_MODULE.fullmatch(other) and other != "symham.runtime"]
    # After an upgrade, the file may no longer be what this process runs, and no other may trust the result.
    file = Path(str(module.__file__))
    is_stale = name.startswith("symham.") and file.exists() and file.stat().st_ctime > _IMPORTED_AT
    return digest(source, *tables, *map(_fingerprint, own), secrets.token_hex() if is_stale else "")


class _MachineCode(NullCache):
    """Stands in for Numba's cache: one sealed file for each signature, named by all that decides its content.

    Numba's own misses changes in the files that a function calls, fails on a damaged file, and numbers its
    files through an index that processes race for.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function

    def _path(self, signature: Any, codegen: Any) -> Path:
        module, name, line = (
            self.function.__module__,
            self.function.__name__,
            self.function.__code__.co_firstlineno,
        )
        settings = [getattr(numba.config, name) for name in ("OPT", "LOOP_VECTORIZE", "BOUNDSCHECK")]
        platform = (sys.version, numba.__version__, llvmlite.__version__, codegen.magic_tuple(), settings)
        key = digest(_fingerprint(module), str(line), str(signature), str(platform))
        return cache_folder() / "compiled" / f"{module}.{name}-{key}.nbc"

    def load_overload(self, signature: Any, context: Any) -> Any:
        rtsys.initialize(context)  # Numba would load its whole compiler here, which doubles a warm start.
        content = read_sealed(self._path(signature, context.codegen()))
        return content and CompileResult._rebuild(context, *pickle.loads(content))

    def save_overload(self, signature: Any, result: Any) -> None:
        if not result.library.has_dynamic_globals:  # Addresses mean nothing to another process.
            write_sealed(self._path(signature, result.codegen), dumps(result._reduce()))


@contextmanager
def _with_safe_interrupts() -> Iterator[None]:
    """LLVM calls back into Python, which would drop a Ctrl-C there and leave the machine code unrecorded."""
    usual, held = signal.getsignal(signal.SIGINT), []
    if threading.current_thread() is not threading.main_thread() or not callable(usual):
        yield
        return

    def handle(number: int, frame: Any) -> None:
        if any(caller.f_code.co_name in _CALLBACKS for caller, _ in walk_stack(frame)):
            held.append(number)
        else:
            usual(number, frame)

    signal.signal(signal.SIGINT, handle)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, usual)
    if held:
        usual(signal.SIGINT, sys._getframe())


@contextmanager
def _without_collections() -> Iterator[None]:
    """The garbage collector would spend a tenth of the compiler's time on its objects and SymPy's."""
    with global_compiler_lock, ExitStack() as scope:
        if gc.isenabled():
            scope.callback(gc.enable)
            gc.disable()
        yield


class _Library(JITCodeLibrary):
    """Runs its own copies of its callees, so that it gives the same bits whether it was compiled or loaded.

    They are optimised a second time here. LLVM would rather call the originals, if the process has those.
    """

    def _finalize_final_module(self) -> None:
        copies = [x for x in self._final_module.functions if x.linkage == Linkage.linkonce_odr]
        for function in copies:
            function.linkage = Linkage.internal
        super()._finalize_final_module()
        for function in copies:
            function.linkage = Linkage.linkonce_odr


class _Compiler(Compiler):
    def __init__(self, typing: Any, target: Any, library: Any, *others: Any) -> None:
        if library is None:
            library = _Library(target.codegen(), "symham")
            library.enable_object_caching()
        super().__init__(typing, target, library, *others)


class _Function(CPUDispatcher):
    @_with_safe_interrupts()
    @_without_collections()
    def compile(self, signature: Any) -> Any:
        return super().compile(signature)


class _Callee(_Function):
    """A function with no wrapper for Python. Numba would jump to the missing wrapper and crash."""

    def __call__(self, *arguments: Any) -> Any:
        raise TypeError(
            f"{self.py_func.__name__} is for compiled callers. To call it from Python, use @entry."
        )


def _dispatcher(function: Callable[..., Any], options: dict[str, Any]) -> Any:
    shared = {"nopython": True, "nogil": True, "error_model": "numpy", "fastmath": {"contract"}}
    kind = _Callee if options.get("no_cpython_wrapper") else _Function
    return kind(function, targetoptions=shared | options, pipeline_class=_Compiler)


def jit(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """A caching decorator, with Numba's `options` on top of those that all our functions share."""
    if numba.config.DISABLE_JIT:
        raise InputError("symham's code runs only when compiled. Unset NUMBA_DISABLE_JIT.")

    def decorate(function: Callable[..., Any]) -> Any:
        dispatcher = _dispatcher(function, options)
        if function.__closure__ is None:  # What a closure captures is not in its source.
            dispatcher._cache = _MachineCode(function)
        return dispatcher

    return decorate


entry = jit(no_cfunc_wrapper=True)
compiled = jit(no_cfunc_wrapper=True, no_cpython_wrapper=True)
inlined = jit(no_cfunc_wrapper=True, no_cpython_wrapper=True, forceinline=True)
summing = jit(no_cfunc_wrapper=True, no_cpython_wrapper=True, fastmath={"contract", "reassoc"})
summing_entry = jit(no_cfunc_wrapper=True, fastmath={"contract", "reassoc"})
