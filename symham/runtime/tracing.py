"""Turns plain arithmetic into LLVM instructions, for functions that must inline and vectorise.

A `@traced` function runs once for each calling module, on stand-ins that record what is done to them.
That takes a millisecond where Numba would take a tenth of a second, and leaves no call behind.
"""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, type_callable

DOUBLE = ir.DoubleType()
WORD = ir.IntType(64)

# Numba lends the caller's fast-math flags to any instruction that has none, and `reassoc` would cancel
# the roundings that these functions rely on.
OWN_FLAGS = ("contract",)

# On Intel's AVX-512 processors LLVM fills half a register unless told that a loop is heavy in arithmetic.
WIDEST_VECTORS = '"prefer-vector-width"="512"'


def _shaped(element: Any, like: Any) -> Any:
    """The type of one element, or of a vector of them as long as the value `like`."""
    return ir.VectorType(element, like.type.count) if isinstance(like.type, ir.VectorType) else element


class Traced:
    """A value in the function being built, or a vector of such values."""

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
        like = like or Real(self.builder, _shaped(DOUBLE, self.value)(0.0))
        chosen = self.builder.select(self.value, like.operand(if_true), like.operand(if_false))
        return type(like)(self.builder, chosen)

    def rarely(self, if_true: Callable[[], "Real"], if_false: "Real") -> "Real":
        """Like `choose`, but scalar code computes the first value only when it is needed."""
        before = self.builder.block
        with self.builder.if_then(self.value, likely=False):
            value, inside = if_true().value, self.builder.block
        merged = self.builder.phi(DOUBLE)
        merged.add_incoming(value, inside)
        merged.add_incoming(if_false.value, before)
        return Real(self.builder, merged)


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
        return Real(self.builder, self.builder.bitcast(self.value, _shaped(DOUBLE, self.value)))

    def as_real(self) -> "Real":
        """The same number, below 2^52, as a float. Before AVX-512 no vector instruction does this."""
        return (self | 0x433 << 52).real - 2.0**52

    def look_up(self, name: str, table: bytes) -> "Bits":
        """This word of a constant table, which the module holds once under `name`."""
        module = self.builder.module
        if name not in module.globals:
            cgutils.global_constant(module, name, cgutils.make_bytearray(table)).align = 8
        words = self.builder.bitcast(module.globals[name], WORD.as_pointer())

        def word(index: Any) -> Any:
            return self.builder.load(self.builder.gep(words, [index], inbounds=True))

        if self.value.type == WORD:
            return Bits(self.builder, word(self.value))
        found = self.value
        for lane in map(WORD, range(found.type.count)):
            found = self.builder.insert_element(
                found, word(self.builder.extract_element(self.value, lane)), lane
            )
        return Bits(self.builder, found)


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

    def __pow__(self, exponent: int) -> "Real":
        """For a positive whole exponent."""
        if exponent == 1:
            return self
        half = self ** (exponent // 2)
        return half * half * self if exponent % 2 else half * half

    def __abs__(self) -> "Real":
        return self.instruction("fabs")

    def instruction(self, name: str, *others: Any) -> "Real":
        """LLVM's `llvm.<name>` of this and the other floats."""
        operands = [self.value, *map(self.operand, others)]
        own = self.value.type
        full_name = f"llvm.{name}.f64" if own == DOUBLE else f"llvm.{name}.v{own.count}f64"
        kind = ir.FunctionType(own, [own] * len(operands))
        function = cgutils.get_or_insert_function(self.builder.module, kind, full_name)
        return Real(self.builder, self.builder.call(function, operands))

    def at_least(self, bound: Any) -> "Real":
        """NaN stays NaN."""
        return (self < bound).choose(bound, self)

    def at_most(self, bound: Any) -> "Real":
        """NaN stays NaN."""
        return (self > bound).choose(bound, self)

    def with_sign_of(self, other: "Real") -> "Real":
        return self.instruction("copysign", other)

    def head(self, digits: int) -> "Real":
        """The leading binary digits. Products of short heads are exact, fused or not."""
        return (self.bits & -(1 << (53 - digits))).real

    @property
    def bits(self) -> Bits:
        return Bits(self.builder, self.builder.bitcast(self.value, _shaped(WORD, self.value)))


def polynomial(x: Real, coefficients: Sequence[Any]) -> Real:
    """The sum of coefficients[k] x^k, by Horner's rule."""
    total: Any = coefficients[-1]
    for coefficient in coefficients[-2::-1]:
        total = total * x + coefficient
    return total


def long_polynomial(x: Real, coefficients: Sequence[float]) -> Real:
    """The same in runs of four terms: two more instructions, but far fewer wait for each other."""
    runs = [polynomial(x, coefficients[start : start + 4]) for start in range(0, len(coefficients), 4)]
    return polynomial((x * x) * (x * x), runs)


def traced(formula: Callable[..., Real]) -> Callable[..., Any]:
    """Let compiled code call a formula. Its arguments are floats, or constants where annotated `int`."""
    parameters = inspect.signature(formula)
    is_constant = [parameter.annotation is int for parameter in parameters.parameters.values()]

    def typer(*given: Any) -> Any:
        kinds = [kind if fixed else types.float64 for kind, fixed in zip(given, is_constant, strict=True)]
        if all(kind == types.float64 or isinstance(kind, types.IntegerLiteral) for kind in kinds):
            return types.float64(*kinds)
        return None

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        constants = [getattr(kind, "literal_value", None) for kind in signature.args]
        floats = [value for value, fixed in zip(arguments, is_constant, strict=True) if not fixed]
        set.add(builder.function.attributes, WIDEST_VECTORS)  # llvmlite's own `add` knows no such attribute.
        return builder.call(_define(builder.module, formula, constants), floats)

    typer.__signature__ = parameters  # type: ignore[attr-defined]
    type_callable(formula)(lambda context: typer)
    lower_builtin(formula, *(types.Integer if fixed else types.float64 for fixed in is_constant))(emit)
    return formula


def _define(module: Any, formula: Callable[..., Real], constants: Sequence[int | None]) -> Any:
    """The formula as a function of the arguments for which `constants` has None."""
    name = ".".join(["symham", formula.__name__, *(str(value) for value in constants if value is not None)])
    if name not in module.globals:
        function = ir.Function(module, ir.FunctionType(DOUBLE, [DOUBLE] * constants.count(None)), name)
        function.linkage = "internal"
        function.attributes.add("alwaysinline")
        builder = ir.IRBuilder(function.append_basic_block())
        floats = (Real(builder, argument) for argument in function.args)
        builder.ret(formula(*(next(floats) if value is None else value for value in constants)).value)
    return module.globals[name]
