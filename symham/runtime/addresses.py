"""Calls to compiled functions by address.

The caller's machine code does not depend on the callee, so it is compiled and cached once for all systems.
"""

from functools import cache
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import intrinsic

from symham.runtime.pointers import POINTER


@cache
@global_compiler_lock  # All threads share one LLVM engine, which another may be adding to.
def address(function: Any, arguments: int | tuple[types.Type, ...]) -> int:
    """Where a compiled function lies in this process. `arguments`: their types, or how many pointers."""
    compiled = _compile(function, arguments)
    return int(compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name))


@intrinsic(prefer_literal=True)
def linked_address(context: Any, function: Any, pointers: Any) -> Any:
    """`address` for compiled code. It links the function in, so the caller can still be cached."""
    if not isinstance(pointers, types.IntegerLiteral):
        return None
    compiled = _compile(function.dispatcher, pointers.literal_value)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        context.add_linking_libs([compiled.library])
        return builder.ptrtoint(context.declare_function(builder.module, compiled.fndesc), cgutils.intp_t)

    return types.intp(function, pointers), emit


@intrinsic
def call(context: Any, target: Any, arguments: Any) -> Any:
    """Call the function at address `target`, which returns nothing, with a tuple of arguments."""
    return types.none(types.intp, arguments), _emit_call


@intrinsic
def holds(context: Any, target: Any, arguments: Any) -> Any:
    """Call the function at address `target`, which returns a bool, with a tuple of arguments."""
    return types.boolean(types.intp, arguments), _emit_call


def _compile(function: Any, arguments: int | tuple[types.Type, ...]) -> Any:
    signature = (POINTER,) * arguments if isinstance(arguments, int) else arguments
    function.compile(signature)
    return function.overloads[signature]


def _emit_call(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    result, kinds = signature.return_type, tuple(signature.args[1])
    callee = builder.inttoptr(
        arguments[0], ir.PointerType(context.call_conv.get_function_type(result, kinds))
    )
    values = cgutils.unpack_tuple(builder, arguments[1])
    return context.call_conv.call_function(builder, callee, result, kinds, values)[1]
