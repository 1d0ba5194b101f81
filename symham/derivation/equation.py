"""What an integrator solves: a form with its inputs put in, its switches held, and its guards."""

import itertools
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Literal, TypeAlias

import sympy as sp
from sympy.core.relational import Relational

from symham.algebra.calculus import gradient, gradients
from symham.algebra.expressions import time
from symham.algebra.matrices import from_rows, product, transposed
from symham.derivation.cones import with_cones
from symham.derivation.cuts import energy_with_cuts, with_cuts
from symham.derivation.dynamics import Form, numbered_symbols, stages, velocity
from symham.derivation.routine import Routine
from symham.derivation.switches import (
    AXIS,
    CONE,
    DOWN,
    EDGE,
    EVENT,
    GATE,
    SWITCH,
    UP,
    Guard,
    Switches,
    exponents,
    lengths,
    steep_poles,
)

# What stands for an input or a parameter: a number for each start, a signal whose pieces have so many terms,
# or an expression in time.
Drive: TypeAlias = Literal["number"] | int | sp.Expr


@dataclass(frozen=True)
class Request:
    """All that decides an equation, beside its form.

    Attributes:
        drives: Symbols, each with what stands for it.
        invariants: Functions to keep constant, the first most firmly.
        conserves_energy: Whether h follows them, if it does not depend on time.
        event: The user's function of the state.
        tangents: Whether the state carries d tangent vectors.
        guarded: Whether steps end at switches. Fixed steps do not.
    """

    drives: tuple[tuple[sp.Symbol, Drive], ...] = ()
    invariants: tuple[sp.Expr, ...] = ()
    conserves_energy: bool = False
    event: sp.Expr | None = None
    tangents: bool = False
    guarded: bool = True


@dataclass(frozen=True)
class Equation:
    """z' = field(z), for points z as `integrators.trip` describes them.

    After any tangents and their logarithms, a point has the clock and the time of the start if they are
    needed, the drives that are numbers, a knot and a piece for each signal, the modes, and the sliding flags.

    Attributes:
        form: The field, whose inputs are all of a point but the coordinates.
        flags: For each guard along which the state may slide, the symbol that says whether it does.
    """

    form: Form
    invariants: tuple[sp.Expr, ...]
    conserves_energy: bool
    guards: tuple[Guard, ...]
    flags: tuple[sp.Symbol | None, ...]
    clock: sp.Symbol | None
    scheduled: tuple[sp.Symbol, ...]
    tangents: int

    def position(self, symbol: sp.Symbol | None) -> int:
        """That in a point, or 0 for no symbol."""
        return self._positions.get(symbol, 0)

    @cached_property
    def _positions(self) -> dict[sp.Symbol | None, int]:
        return {symbol: k for k, symbol in enumerate(self.form.variables)}

    @cached_property
    def links(self) -> list[tuple[int, int]]:
        """Each guard with a later one that may jump at its switch, from the last to the first."""
        owners = defaultdict(list)
        for j, guard in enumerate(self.guards):
            owners[guard.mode].append(j)
        switches = [(k, x) for k, x in enumerate(self.guards) if x.kind in (SWITCH, DOWN, UP)]
        pairs = (
            (j, k) for k, x in switches for mode in x.value.free_symbols - {x.mode} for j in owners[mode]
        )
        z = self.form.chart.coordinates
        return sorted(
            ((j, k) for j, k in pairs if _may_jump(self.guards[k].value, self.guards[j], z)), reverse=True
        )

    @cached_property
    def jumps(self) -> tuple[bool, ...]:
        """Whether the known part of h may jump at each guard."""
        found = [_may_jump(self.form.known, guard, self.form.chart.coordinates) for guard in self.guards]
        for j, follower in self.links:
            found[j] |= self.form.known.has(self.guards[follower].mode) or found[follower]
        return tuple(found)

    @property
    def invariant_count(self) -> int:
        return len(self.invariants) + self.conserves_energy


@lru_cache(maxsize=128)
def equation_of(form: Form, request: Request) -> Equation:
    supply, entries = numbered_symbols("entry", 1), list[sp.Symbol]()

    def fresh() -> sp.Symbol:
        entries.append(next(supply))
        return entries[-1]

    d, coordinates = form.chart.dimension, form.chart.coordinates
    entries += [next(supply)] * (d * (d + 1) * request.tangents)  # No formula reads these.
    formulas = [drive for _, drive in request.drives if isinstance(drive, sp.Expr)]
    has_signals = any(isinstance(drive, int) for _, drive in request.drives)
    timed = has_signals or time in form.inputs or sp.Tuple(*formulas, request.event or 0).has(time)
    clock = fresh() if timed else None
    rule = {time: clock + fresh()} if clock else {}
    rule |= {symbol: fresh() for symbol, drive in request.drives if drive == "number"}
    first_scheduled = len(entries)
    for symbol, drive in request.drives:
        if isinstance(drive, int):
            age, *terms = clock - fresh(), *(fresh() for _ in range(drive))
            rule[symbol] = _horner(terms, age)
        elif drive != "number":
            rule[symbol] = drive.xreplace(rule)
    scheduled = tuple(entries[first_scheduled:])

    switches = Switches([*coordinates, *[clock] * timed], fresh)

    held = form.mapped(lambda expr: expr.xreplace(rule))
    invariants = tuple(expr.xreplace(rule) for expr in request.invariants)
    if request.guarded:
        cut = replace(held, known=sp.S.Zero).mapped(lambda expr: with_cuts(expr, switches.moving))
        known = energy_with_cuts(held.known, switches.moving)
        held = replace(cut, known=known, forces=with_cones(cut.forces, coordinates, switches))
        held = held.mapped(switches.continued)
        invariants = tuple(map(switches.held, invariants))
    if request.event is not None:
        switches.watch(request.event.xreplace(rule))
    guards = (
        [*_edges(form, switches), *_gates(replace(held, inputs=tuple(entries)), switches)]
        if request.guarded
        else []
    )
    guards = [*switches.guards, *guards]
    flags = tuple(fresh() if guard.kind in (SWITCH, AXIS, DOWN, UP) else None for guard in guards)
    steady = not (clock and sp.Tuple(form.known, *form.features).xreplace(rule).has(clock))
    return Equation(
        replace(held, inputs=tuple(entries)),
        invariants,
        request.conserves_energy and steady,
        tuple(guards),
        flags,
        clock,
        scheduled,
        d * request.tangents,
    )


@lru_cache(maxsize=128)
def with_pole_gates(equation: Equation) -> Equation:
    """For Runge-Kutta steps, which would leap over a steep pole. A Taylor series shows its own poles."""
    moving = {*equation.form.chart.coordinates, equation.clock or time}
    bases = dict.fromkeys(steep_poles(_formulas(equation.form, equation.guards), moving))
    gates = [Guard(GATE, _never_flat(base)) for base in bases]
    return replace(equation, guards=(*equation.guards, *gates), flags=equation.flags + (None,) * len(gates))


def _never_flat(gate: sp.Expr) -> sp.Expr:
    """So large a gate may only shrink by a share of itself, in whatever unit."""
    return sp.Mul(sp.Float(1e100), gate, evaluate=False)


def _formulas(form: Form, guards: Sequence[Guard]) -> list[sp.Expr]:
    routines = stages(form)
    watched = (guard.value for guard in guards if guard.kind in (SWITCH, EVENT))
    return [*form.features, *routines.pullback.outputs, *routines.flow.outputs, *watched]


def _horner(terms: Sequence[sp.Expr], x: sp.Expr) -> sp.Expr:
    return terms[0] + x * _horner(terms[1:], x) if len(terms) > 1 else terms[0]


def inequalities(form: Form) -> list[sp.Basic] | None:
    """Those that must all hold in the chart, or None if it is more than their intersection."""
    found = [part for c in form.chart.conditions for part in (c.args if isinstance(c, sp.And) else [c])]
    return found if all(isinstance(part, Relational) and hasattr(part, "gts") for part in found) else None


def _edges(form: Form, switches: Switches) -> list[Guard]:
    """A Runge-Kutta step looks at the chart in each stage, and only a Taylor step needs these."""
    found = () if form.parts else inequalities(form) or ()
    return [Guard(EDGE, switches.held(condition.gts - condition.lts)) for condition in found]


def _gates(form: Form, switches: Switches) -> list[Guard]:
    formulas = _formulas(form, switches.guards)
    found = [*exponents(formulas), *map(_never_flat, lengths(formulas, switches))]
    distinct = dict.fromkeys(-x if x.could_extract_minus_sign() else x for x in found if switches.moves(x))
    return [Guard(GATE, exponent) for exponent in distinct]


def _may_jump(expr: sp.Expr, guard: Guard, coordinates: Sequence[sp.Symbol]) -> bool:
    """False at a kink, and if the two sides cancel where the guard is zero."""
    if (
        guard.kind not in (SWITCH, DOWN, UP)
        or guard.is_kink
        or not expr.has(guard.mode)
        or not guard.value.has(*coordinates)
    ):
        return False
    terms = sp.Add(*(term for term in sp.Add.make_args(expr) if term.has(guard.mode)))
    sides = {SWITCH: (1, -1), DOWN: (guard.mode, guard.mode - 1), UP: (guard.mode, guard.mode + 1)}[
        guard.kind
    ]
    jump = terms.xreplace({guard.mode: sp.S(sides[0])}) - terms.xreplace({guard.mode: sp.S(sides[1])})
    slopes = gradient(guard.value, coordinates).items()
    roots = ({coordinates[i]: coordinates[i] - guard.value / slope} for i, slope in slopes if slope.is_number)
    try:
        return jump.xreplace(next(roots, {guard.value: sp.S.Zero})) != 0
    except TypeError:  # A condition has a pole there.
        return True


def _size_of_terms(expr: sp.Expr) -> sp.Expr:
    """What the rounding error of a sum is in proportion to."""
    return sp.Add(*(sp.Abs(term, evaluate=False) for term in sp.Add.make_args(expr)), evaluate=False)


def _size_within(expr: sp.Expr) -> sp.Expr:
    """The same, also for sums in factors and in pieces."""
    if isinstance(expr, sp.Piecewise):
        return sp.Piecewise(*((_size_within(x), when) for x, when in expr.args), evaluate=False)
    if expr.is_Add or (expr.is_Mul and expr.has(sp.Add)):
        return expr.func(*map(_size_within, expr.args), evaluate=False)
    return sp.Abs(expr, evaluate=False)


def guard_routine(equation: Equation) -> Routine:
    sizes = (sp.Add(*map(_size_within, (x.value, *x.inner)), evaluate=False) for x in equation.guards)
    outputs = [*(guard.value for guard in equation.guards), *sizes]
    return equation.form.routine("guards", "The guards, and then the size of the terms in each.", outputs)


def rate_routine(equation: Equation) -> Routine:
    """v holds a change of the coordinates and of the clock, and then two more of the coordinates alone.

    With tangents, each rate includes its second derivative along those two.
    """
    form, d = equation.form, equation.form.chart.dimension
    v = tuple(itertools.islice(numbered_symbols("v", 1 << 30), 3 * d + 1))
    moving = (*form.chart.coordinates, *[equation.clock] * bool(equation.clock))

    def terms(expr: sp.Expr, change: Sequence[sp.Expr]) -> list[sp.Expr]:
        return [partial * change[i] for i, partial in gradient(expr, moving).items()]

    def rate(expr: sp.Expr, change: Sequence[sp.Expr]) -> sp.Expr:
        return sp.Add(*terms(expr, change))

    def bent_rate(expr: sp.Expr) -> sp.Expr:
        across = rate(expr, (*v[2 * d + 1 :], 0)) if equation.tangents else sp.S.Zero
        return rate(expr, v) + rate(across, (*v[d + 1 : 2 * d + 1], 1))

    values = [
        guard.value if flag or guard.kind == CONE else sp.S.Zero
        for guard, flag in zip(equation.guards, equation.flags, strict=True)
    ]
    field = (0,) * (d + 1) if form.parts else (*velocity(form), 1)
    speeds = [rate(value, field) for value in values]
    for j, guard in enumerate(equation.guards):  # Only some switches act as a floor does on a ball.
        if guard.mode and speeds[j].has(guard.mode) and not form.known.has(guard.mode):
            speeds[j] = sp.S.Zero
    sizes = [
        sp.Add(*(sp.Abs(x, evaluate=False) for x in terms(value, (*v[:d], 0))), evaluate=False)
        for value in values
    ]
    summary = (
        "The rate of each guard along v, then that of its speed, and then the size of the first's terms."
    )
    return form.routine("rates", summary, [*map(bent_rate, [*values, *speeds]), *sizes], v=v)


def impulse_routines(equation: Equation) -> tuple[Routine, Routine, list[tuple[int, int]]]:
    """The size of the energy's terms, the entries of the kicks, and the guard and the place of each entry."""
    form, d = equation.form, equation.form.chart.dimension
    values = [
        x.value if jumps else sp.S.Zero for x, jumps in zip(equation.guards, equation.jumps, strict=True)
    ]
    partials = from_rows(gradients(values, (*form.chart.coordinates, equation.clock or time)))
    entries = transposed(product({**dict(form.bundle_map), (d, d): sp.S.One}, transposed(partials)))
    summary = "For each guard its Hamiltonian field, and then its own rate in time."
    return (
        form.routine("terms", "The size of the terms in the known part of h.", [_size_of_terms(form.known)]),
        form.routine("kicks", summary, entries.values()),
        list(entries),
    )


def _with_gradients(exprs: Sequence[sp.Expr], form: Form) -> list[sp.Expr]:
    rows, d = zip(exprs, gradients(exprs, form.chart.coordinates), strict=True), form.chart.dimension
    return [x for expr, row in rows for x in (expr, *(row.get(i, sp.S.Zero) for i in range(d)))]


def integral_routine(equation: Equation) -> Routine:
    """As `Trip.invariants` wants them, with zeros in place of the energy and its gradient."""
    form = equation.form
    rows = _with_gradients([*equation.invariants, *[sp.S.Zero] * equation.conserves_energy], form)
    sizes = map(_size_of_terms, [*equation.invariants, *[form.known] * equation.conserves_energy])
    summary = "Each invariant and its gradient, and then the size of the terms in each."
    return form.routine("integrals", summary, [*rows, *sizes])


def series_routines(equation: Equation) -> tuple[Routine, Routine]:
    """What Taylor steps expand, and what they are projected onto."""
    form = equation.form
    motion = [*velocity(form), *(guard.value for guard in equation.guards)]
    invariants = [*equation.invariants, *[form.known] * equation.conserves_energy]
    return (
        form.routine("motion", "The vector field, and then the guards.", motion),
        form.routine("invariants", "Each invariant and its gradient.", _with_gradients(invariants, form)),
    )
