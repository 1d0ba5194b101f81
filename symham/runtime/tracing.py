"""Turns plain arithmetic into LLVM instructions, for functions that must inline and vectorise.

A `@traced` function runs once for each calling module, on stand-ins that record what is done to them.
That takes a millisecond where Numba would take a tenth of a second, and leaves no call and no branch.
"""

from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

DOUBLE = ir.DoubleType()
WORD = ir.IntType(64)

# Numba lends the caller's fast-math flags to any instruction that has none, and `reassoc` would cancel
# the roundings that these functions rely on.
OWN_FLAGS = ("contract",)


class Traced:
    """A value in the function being built."""

    def __init__(self, builder: Any, value: Any) -> None:
        self.builder = builder
        self.value = value

    def operand(self, other: Any) -> Any:
        return other.value if isinstance(other, Traced) else self.value.type(other)


def _operator(instruction: str, swapped: bool = False, **options: Any) -> Any:
    def apply(self: Traced, other: Any) -> Traced:
        operands = [self.value, self.operand(other)]
        emit = getattr(self.builder, instruction)
        return type(self)(self.builder, emit(*(operands[::-1] if swapped else operands), **options))

    return apply


def _comparison(instruction: str, relation: str) -> Any:
    def apply(self: Traced, other: Any) -> "Mask":
        emit = getattr(self.builder, instruction)
        return Mask(self.builder, emit(relation, self.value, self.operand(other)))

    return apply


class Mask(Traced):
    """A truth value."""

    __and__ = _operator("and_")
    __or__ = _operator("or_")
    __xor__ = _operator("xor")

    def __invert__(self) -> "Mask":
        return self ^ True

    def choose(self, if_true: Any, if_false: Any) -> Any:
        """One of two values, both already computed. Two constants are taken for floats."""
        like = next((side for side in (if_true, if_false) if isinstance(side, Traced)), None)
        like = like or Real(self.builder, DOUBLE(0))
        chosen = self.builder.select(self.value, like.operand(if_true), like.operand(if_false))
        return type(like)(self.builder, chosen)


class Bits(Traced):
    """An unsigned 64-bit integer, whose arithmetic wraps."""

    __add__ = __radd__ = _operator("add")
    __sub__ = _operator("sub")
    __rsub__ = _operator("sub", swapped=True)
    __mul__ = __rmul__ = _operator("mul")
    __and__ = _operator("and_")
    __or__ = _operator("or_")
    __xor__ = _operator("xor")
    __lshift__ = _operator("shl")
    __rshift__ = _operator("lshr")
    equals = _comparison("icmp_unsigned", "==")

    @property
    def real(self) -> "Real":
        """The float with these bits."""
        return Real(self.builder, self.builder.bitcast(self.value, DOUBLE))


class Real(Traced):
    """A float64. Every comparison with NaN is false."""

    __add__ = __radd__ = _operator("fadd", flags=OWN_FLAGS)
    __sub__ = _operator("fsub", flags=OWN_FLAGS)
    __rsub__ = _operator("fsub", swapped=True, flags=OWN_FLAGS)
    __mul__ = __rmul__ = _operator("fmul", flags=OWN_FLAGS)
    __truediv__ = _operator("fdiv", flags=OWN_FLAGS)
    __rtruediv__ = _operator("fdiv", swapped=True, flags=OWN_FLAGS)
    __lt__ = _comparison("fcmp_ordered", "<")
    __le__ = _comparison("fcmp_ordered", "<=")
    __gt__ = _comparison("fcmp_ordered", ">")
    __ge__ = _comparison("fcmp_ordered", ">=")
    equals = _comparison("fcmp_ordered", "==")

    def __neg__(self) -> "Real":
        return Real(self.builder, self.builder.fneg(self.value))

    def __abs__(self) -> "Real":
        return self.instruction("fabs")

    def instruction(self, name: str, *others: Any) -> "Real":
        """LLVM's `llvm.<name>` of this and the other floats."""
        operands = [self.value, *map(self.operand, others)]
        kind = ir.FunctionType(DOUBLE, [DOUBLE] * len(operands))
        function = self.builder.module.declare_intrinsic(f"llvm.{name}", [DOUBLE], kind)
        return Real(self.builder, self.builder.call(function, operands))

    def at_least(self, bound: Any) -> "Real":
        """NaN stays NaN."""
        return (self < bound).choose(bound, self)

    def at_most(self, bound: Any) -> "Real":
        """NaN stays NaN."""
        return (self > bound).choose(bound, self)

    @property
    def bits(self) -> Bits:
        return Bits(self.builder, self.builder.bitcast(self.value, WORD))


def polynomial(x: Real, coefficients: Sequence[float]) -> Real:
    """The sum of coefficients[k] x^k, by Horner's rule."""
    total: Any = coefficients[-1]
    for coefficient in coefficients[-2::-1]:
        total = total * x + coefficient
    return total


def traced(formula: Callable[..., Real]) -> Any:
    """Make a function of floats callable from compiled code. Other formulas call its `.formula`."""
    count = formula.__code__.co_argcount

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        name = f"symham.{formula.__name__}"
        function = builder.module.globals.get(name)
        if function is None:
            function = ir.Function(builder.module, ir.FunctionType(DOUBLE, [DOUBLE] * count), name)
            function.linkage = "internal"
            function.attributes.add("alwaysinline")
            body = ir.IRBuilder(function.append_basic_block())
            body.ret(formula(*(Real(body, argument) for argument in function.args)).value)
        return builder.call(function, arguments)

    typed = types.float64(*[types.float64] * count), emit
    typer: Any = {1: lambda context, x: typed, 2: lambda context, x, y: typed}[count]
    typer.__name__, typer.__doc__ = formula.__name__, formula.__doc__
    function = intrinsic(typer)
    function.formula = formula
    return function
