"""The places where a field jumps, kinks or changes too suddenly for a step to notice."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import cache, reduce
from typing import Any, NamedTuple

import sympy as sp
from sympy.codegen.cfunctions import expm1
from sympy.core.relational import Relational

from symham.algebra.functions import DEFINITIONS

# The kinds of guards, which `integrators.trip` describes.
SWITCH, POINT, EVENT, DOWN, UP, EDGE, GATE = "SWITCH", "POINT", "EVENT", "DOWN", "UP", "EDGE", "GATE"
CONE, AXIS = "CONE", "AXIS"

_DEFINED = (sp.ceiling, sp.frac, sp.Mod, sp.Heaviside, sp.ITE, sp.sinc)
_SWITCHING = (Relational, sp.Abs, sp.sign, sp.Max, sp.Min, sp.floor, *_DEFINED)
_EXPONENTIAL = (sp.exp, expm1, sp.cosh, sp.sinh)
_HIGH_POWER = 16
_STEEP = 4  # A power of the distance. Gravity, at 3, is felt from afar.
_EXPLODED = 30, 700  # Exponents. The second is met where rounding hides that a switch is passed.
_HIDDEN_SHIFT = 25.0


class Guard(NamedTuple):
    """A function at whose zeros steps end."""

    kind: str
    value: sp.Expr
    mode: Any = None  # The symbol that says on which side the field is taken.
    is_kink: bool = False  # Whether only `Abs`, `Max` and `Min` switch there.
    inner: tuple[sp.Expr, ...] = ()  # Sums under a root, whose rounding it has too.


class Switches:
    """Replaces each jump and kink by a mode: a symbol that is held during a step, which is then smooth.

    Args:
        moving: The symbols that change during a step.
        fresh: Gives a symbol for each new mode.
    """

    def __init__(self, moving: Iterable[sp.Symbol], fresh: Callable[[], sp.Symbol]) -> None:
        self.guards: list[Guard] = []
        self.moving, self._fresh = set(moving), fresh
        self._positions: dict[tuple[bool, sp.Expr], int] = {}
        self._held: dict[sp.Basic, sp.Basic] = {}

    def held(self, expr: sp.Basic) -> sp.Basic:
        """The expression in terms of modes."""
        if expr not in self._held:
            own = _with_magnitudes(expr)
            self._held[expr] = self._hold(own) if own.has(*_SWITCHING) and self.moves(own) else expr
        return self._held[expr]

    def continued(self, expr: sp.Expr) -> sp.Expr:
        """As `held`. Just past its switch a bump such as exp(-1/x) would explode, so there it stays zero."""
        held, flat = self.held(expr), {}
        for part in held.atoms(sp.exp) if held != expr else ():
            poles = sp.Tuple(*(x.base for x in part.args[0].atoms(sp.Pow) if x.exp.is_negative))
            near = poles.free_symbols & self.moving
            if past := [x.value * x.mode < 0 for x in self.guards if x.kind == SWITCH and x.value.has(*near)]:
                large, infinite = (part.args[0] > bound for bound in _EXPLODED)
                flat[part] = sp.Piecewise((0, (sp.Or(*past) & large) | infinite), (part, True))
        return held.xreplace(flat)

    def moves(self, expr: sp.Basic) -> bool:
        return not self.moving.isdisjoint(expr.free_symbols)

    def watch(self, event: sp.Expr) -> None:
        """Add the user's event."""
        self.guards.append(Guard(EVENT, self.held(event), self._fresh()))

    def cone(self, length: sp.Expr, axes: Sequence[sp.Expr]) -> tuple[sp.Basic, list[sp.Symbol]]:
        """Add the guards of a vector that may rest at zero. Returns whether it does, and each axis's mode."""
        length, *axes = map(self.held, [length, *axes])
        mode, radius, *sides = (self._fresh() for _ in range(2 + len(axes)))
        room = sp.Piecewise((1, mode > 0), (length - radius, True))
        self.guards.append(Guard(CONE, room, mode, inner=tuple(axes)))
        for axis, side in zip(axes, sides, strict=True):
            self.guards.append(Guard(AXIS, sp.Piecewise((axis, mode > 0), (1, True)), side))
        return mode > 0, sides

    def _hold(self, expr: sp.Basic) -> sp.Basic:
        if isinstance(expr, _DEFINED):
            return self.held(DEFINITIONS[type(expr)](*expr.args))
        if expr.is_Pow and isinstance(expr.base, sp.Abs) and expr.exp.is_Integer:  # So that p/|p| cancels.
            inner = self.held(expr.base.args[0])
            return inner**expr.exp * (
                self._sign(inner, is_kink=expr.exp.is_positive) if expr.exp.is_odd else 1
            )
        parts = [self.held(part) for part in expr.args]
        if _is_root_of_kink(expr):  # It cannot go on past its switch.
            return sp.Piecewise((0, parts[0] <= 0), (expr.func(*parts), True))
        if isinstance(expr, Relational):
            kind = POINT if isinstance(expr, sp.Eq | sp.Ne) else SWITCH
            return expr.func(self._sign(parts[0] - parts[1], kind), 0)
        if isinstance(expr, sp.sign):
            return self._sign(parts[0])
        if isinstance(expr, sp.Abs):
            return self._sign(parts[0], is_kink=True) * parts[0]
        if isinstance(expr, sp.Max | sp.Min):
            order = 1 if isinstance(expr, sp.Max) else -1
            return reduce(
                lambda a, b: sp.Piecewise((a, order * self._sign(a - b, is_kink=True) >= 0), (b, True)), parts
            )
        if isinstance(expr, sp.floor) and self.moves(parts[0]):
            return self._floor(parts[0])
        return expr.func(*parts)

    def _sign(self, value: sp.Expr, kind: str = SWITCH, is_kink: bool = False) -> sp.Expr:
        if not self.moves(value):
            return sp.sign(value)
        if value.could_extract_minus_sign():
            return -self._sign(-value, kind, is_kink)
        position = self._positions.setdefault((False, value), len(self.guards))
        if position == len(self.guards):
            self.guards.append(Guard(kind, value, self._fresh(), is_kink))
        guard = self.guards[position]
        if kind == SWITCH:
            self.guards[position] = guard._replace(
                kind=kind, is_kink=is_kink and (guard.is_kink or guard.kind == POINT)
            )
        return guard.mode

    def _floor(self, value: sp.Expr) -> sp.Expr:
        position = self._positions.setdefault((True, value), len(self.guards))
        if position == len(self.guards):
            mode = self._fresh()
            self.guards += [Guard(DOWN, value - mode, mode), Guard(UP, mode + 1 - value, mode)]
        return self.guards[position].mode


def _is_root_of_kink(expr: sp.Basic) -> bool:
    is_kink = expr.is_Pow and isinstance(expr.base, sp.Abs | sp.Max) and expr.base.is_extended_nonnegative
    return bool(is_kink and expr.exp.is_positive and not expr.exp.is_integer)


def _with_magnitudes(expr: sp.Basic) -> sp.Basic:
    """With |x| for the root of x^2, which SymPy writes only if it knows that x is real."""
    roots = (x for x in expr.atoms(sp.Pow) if x.base.is_Pow and x.base.exp == 2 and (2 * x.exp).is_odd)
    return expr.xreplace(
        {x: sp.Pow(sp.Abs(x.base.base, evaluate=False), 2 * x.exp, evaluate=False) for x in roots}
    )


def exponents(exprs: Sequence[sp.Expr]) -> Iterator[sp.Expr]:
    """For each part that is flat far from some place, the exponent that is near zero there."""
    pending, seen = list(exprs), set()
    while pending:
        if (part := pending.pop()) in seen:
            continue
        seen.add(part)
        pending += part.args
        if isinstance(part, sp.exp | expm1):
            yield part.args[0]
        elif isinstance(part, sp.tanh | sp.coth | sp.cosh | sp.sech | sp.sinh | sp.csch):
            yield 2 * part.args[0]
        elif isinstance(part, sp.erf | sp.erfc):
            yield part.args[0] ** 2
        elif part.is_Pow and part.base.is_number and part.base.is_positive:
            yield part.exp * sp.log(part.base)
        elif part.is_Pow and _is_peaked(part):
            yield part.exp * (part.base**2 - 1) / 2
        elif part.is_Mul and is_shifted(part.args[0]):
            shift = float(sp.log(abs(part.args[0])))
            yield from (factor.args[0] + shift for factor in part.args if isinstance(factor, sp.exp))


def is_shifted(factor: sp.Expr) -> bool:
    """Whether it may be a constant that SymPy has moved out of an exponent."""
    return bool(factor.is_Float and factor and abs(sp.log(abs(factor))) > _HIDDEN_SHIFT)


def _is_peaked(power: sp.Pow) -> bool:
    """Whether it is like cos(x)^1000, which is flat but near 1."""
    if power.exp.is_Number:
        return bool(power.exp >= _HIGH_POWER) and not power.base.is_Symbol
    return bool(power.base.has(sp.sin, sp.cos))


def lengths(exprs: Sequence[sp.Expr], switches: Switches) -> Iterator[sp.Expr]:
    """Roots such as that of x^2 + y^2. Along a line through zero, their series would go on below it."""
    for base in sp.ordered({x.base for x in sp.Tuple(*exprs).atoms(sp.Pow) if abs(x.exp) == sp.S.Half}):
        constant, rest = base.as_coeff_Add()
        if rest.is_Add and 0 <= constant < 1e-200 and all(map(switches.moves, rest.args)):
            yield sp.sqrt(base)


def steep_poles(exprs: Sequence[sp.Expr], moving: Collection[sp.Symbol]) -> Iterator[sp.Expr]:
    """The denominators that grow so fast that, far from where they are small, no step would feel them."""

    @cache
    def degree(x: sp.Basic) -> Any:
        if x.is_Pow and x.exp.is_Number:
            return max(x.exp, 0) * degree(x.base)
        if x.is_Add or x.is_Mul:
            return (max if x.is_Add else sum)(map(degree, x.args))
        return 0 if x.is_Pow or isinstance(x, _EXPONENTIAL) else int(not x.free_symbols.isdisjoint(moving))

    for power in sp.ordered({x for x in sp.Tuple(*exprs).atoms(sp.Pow) if not x.exp.is_nonnegative}):
        steepness = -power.exp if power.exp.is_Number else _STEEP * power.exp.could_extract_minus_sign()
        # A pole that a constant softens can be passed, like that in the slope of atan(x).
        is_soft = power.base.is_Add and not all(map(degree, power.base.args))
        if steepness * degree(power.base) >= (_STEEP / 2 if is_soft else _STEEP):
            yield power.base
