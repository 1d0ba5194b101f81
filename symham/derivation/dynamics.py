"""What a model computes at one state, apart from its sums over centres."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import sympy as sp

from symham.algebra.calculus import gradients
from symham.algebra.matrices import Entries, from_rows, product, transposed
from symham.declare.chart import Chart
from symham.declare.kernel_parts import Part
from symham.derivation.routine import Routine

Items = tuple[tuple[tuple[int, int], sp.Expr], ...]


@dataclass(frozen=True)
class Form:
    """Everything about some dynamics but its numbers. Code is generated once for each form.

    The field is M dh plus the forces, and h is ``known`` plus each part's function at each of its sites.
    Routines work at a point z, which is a state followed by the values of ``inputs``.
    """

    chart: Chart
    parameters: tuple[sp.Symbol, ...]
    bundle_map: Items
    parts: tuple[Part, ...]
    known: sp.Expr
    forces: tuple[tuple[sp.Expr, ...], ...]
    inputs: tuple[sp.Symbol, ...] = ()

    @cached_property
    def expressions(self) -> tuple[sp.Expr, ...]:
        """All that the field is made of."""
        components = (component for force in self.forces for component in force)
        return (self.known, *self.features, *dict(self.bundle_map).values(), *components)

    @cached_property
    def energy_symbols(self) -> set[sp.Symbol]:
        """Those on which h depends."""
        return sp.Tuple(self.known, *self.features).free_symbols

    @cached_property
    def variables(self) -> tuple[sp.Symbol, ...]:
        """The entries of a point."""
        return self.chart.coordinates + self.inputs

    @cached_property
    def features(self) -> tuple[sp.Expr, ...]:
        """Those of every site of every part, one after the other."""
        return tuple(feature for part in self.parts for site in part.sites for feature in site)

    @cached_property
    def levers(self) -> dict[int, int]:
        """For each unknown force, the feature in which the kernel part's slope is the force's factor."""
        firsts = [0, *itertools.accumulate(len(part.sites) * part.formula.width for part in self.parts)]
        return {
            x.force: k + x.feature for k, part in zip(firsts, self.parts, strict=False) for x in part.levers
        }

    @cached_property
    def theta(self) -> tuple[sp.Symbol, ...]:
        """The parameters, then a coefficient for each force."""
        return (*self.parameters, *itertools.islice(numbered_symbols("beta", 1 << 25), len(self.forces)))

    def mapped(self, change: Callable[[sp.Expr], sp.Expr]) -> "Form":
        """The form with a change made to each of its `expressions`."""

        def each(rows: Iterable[Iterable[sp.Expr]]) -> tuple[tuple[sp.Expr, ...], ...]:
            return tuple(tuple(map(change, row)) for row in rows)

        return replace(
            self,
            bundle_map=tuple((key, change(entry)) for key, entry in self.bundle_map),
            parts=tuple(replace(part, sites=each(part.sites)) for part in self.parts),
            known=change(self.known),
            forces=each(self.forces),
        )

    def routine(
        self, name: str, summary: str, outputs: Iterable[sp.Basic], **inputs: tuple[sp.Symbol, ...]
    ) -> Routine:
        """A routine of the point z, of theta and of further inputs."""
        arguments = {"z": self.variables, "theta": self.theta, **inputs}
        return Routine(name, summary, arguments, tuple(outputs))


@dataclass(frozen=True)
class Stages:
    """The routines of a field, in the order in which they run. The pair loops follow ``features``."""

    features: Routine
    pullback: Routine
    flow: Routine


@lru_cache(maxsize=32)
def stages(form: Form) -> Stages:
    coordinates = form.chart.coordinates
    slopes, dh = _dummies("slope", len(form.features)), _dummies("dh", len(coordinates))
    differential = _applied(transposed(_feature_jacobian(form)), slopes, len(coordinates))
    for i, partial in _gradients((form.known,), coordinates)[0].items():
        differential[i] += partial
    # An entry such as 1/|p|, held at a mode, has a pole that cancels only against dh written out.
    cancels = (
        not form.parts and form.inputs and sp.Tuple(*dict(form.bundle_map).values()).has(*set(form.inputs))
    )
    velocity = _applied(dict(form.bundle_map), differential if cancels else dh, len(coordinates))
    for coefficient, force in zip(form.theta[len(form.parameters) :], form.forces, strict=True):
        velocity = [v + coefficient * component for v, component in zip(velocity, force, strict=True)]
    return Stages(
        feature_routine(form),
        form.routine(
            "pullback", "dh, from the kernel part's gradient in the features.", differential, slopes=slopes
        ),
        _flow(form, velocity, dh, slopes),
    )


def _flow(
    form: Form, velocity: Sequence[sp.Expr], dh: tuple[sp.Symbol, ...], slopes: tuple[sp.Symbol, ...]
) -> Routine:
    if not form.levers:
        return form.routine("flow", "The vector field, from dh.", velocity, dh=dh)
    pushes = _applied(_pushes(form), slopes, len(velocity))
    outputs = map(sp.Add, velocity, pushes)
    return form.routine(
        "flow", "The vector field, from dh and the unknown forces.", outputs, dh=dh, slopes=slopes
    )


def _pushes(form: Form) -> Entries:
    """The unknown forces' directions, in the columns of their features."""
    return {(i, k): x for force, k in form.levers.items() for i, x in enumerate(form.forces[force]) if x != 0}


def velocity(form: Form) -> tuple[sp.Expr, ...]:
    """The field of a form without a kernel."""
    return _composed(stages(form))


def _composed(routines: Stages) -> tuple[sp.Expr, ...]:
    dh = dict(zip(routines.flow.inputs["dh"], routines.pullback.outputs, strict=True))
    return tuple(component.xreplace(dh) for component in routines.flow.outputs)


@lru_cache(maxsize=128)
def needed_symbols(form: Form, variables: tuple[int, ...] | None = None) -> set[sp.Symbol]:
    """Those in the field, or in its derivatives in these entries of the state followed by theta."""
    routines = stages(form)
    results = list(_composed(routines))
    slopes = routines.pullback.inputs["slopes"]
    if variables is not None:
        symbols = [(form.chart.coordinates + form.theta)[k] for k in variables]
        through = slopes if any(gradients(form.features, symbols)) else ()
        chained = [partial for row in gradients(results, through) for partial in row.values()]
        results = [*chained, *through, *(x for row in gradients(results, symbols) for x in row.values())]
    found = sp.Tuple(*results).free_symbols
    return found | sp.Tuple(*form.features).free_symbols if found.intersection(slopes) else found


def feature_routine(form: Form) -> Routine:
    return form.routine("features", "The features of every site.", form.features)


def known_energy(form: Form) -> Routine:
    return form.routine("known_energy", "The known part of the Hamiltonian.", [form.known])


def conditions(chart: Chart) -> Routine:
    """The chart's conditions, on plain symbols, since SymPy takes x > 0 for granted if x is positive."""
    plain = _dummies("z", chart.dimension)
    rule = dict(zip(chart.coordinates, plain, strict=True))
    renamed = tuple(condition.xreplace(rule) for condition in chart.conditions)
    return Routine("conditions", "1 for each condition of the chart that holds.", {"z": plain}, renamed)


def tangent(routine: Routine, fixed: Set[sp.Symbol] = frozenset()) -> Routine:
    """The routine's derivative along a change of each of its inputs, which follow them as arguments.

    Symbols that are ``fixed`` have no entry in a change.
    """
    moving = {name: [s for s in vector if s not in fixed] for name, vector in routine.inputs.items()}
    symbols = [symbol for vector in moving.values() for symbol in vector]
    changes = {f"d{name}": _dummies(f"d{name}", len(vector)) for name, vector in moving.items()}
    rates = [symbol for vector in changes.values() for symbol in vector]
    outputs = _applied(from_rows(gradients(routine.outputs, symbols)), rates, len(routine.outputs))
    summary = f"The derivative of `{routine.name}` along a change of its arguments."
    return Routine(f"{routine.name}_tangent", summary, {**routine.inputs, **changes}, tuple(outputs))


@dataclass(frozen=True)
class Geometry:
    """What a fit needs at each sample: a routine of the features, then of the entries of two sparse matrices.

    Attributes:
        frame: The positions in A = M Dphi^T, which turns the gradient in the features into the field.
        metric: The positions in g.
    """

    routine: Routine
    frame: tuple[tuple[int, int], ...]
    metric: tuple[tuple[int, int], ...]


def geometry(form: Form, metric: Items) -> Geometry:
    frame = product(dict(form.bundle_map), transposed(_feature_jacobian(form))) | _pushes(form)
    frame = dict(sorted(frame.items())) if form.levers else frame
    outputs = [*form.features, *frame.values(), *dict(metric).values()]
    routine = form.routine(
        "geometry", "The features, then the entries of M Dphi^T, then those of g.", outputs
    )
    return Geometry(routine, tuple(frame), tuple(dict(metric)))


def drift(form: Form) -> Routine:
    """The field of the known part, then each force."""
    coordinates = form.chart.coordinates
    partials = _gradients((form.known,), coordinates)[0]
    known = _applied(dict(form.bundle_map), defaultdict(int, partials), len(coordinates))
    # An unknown force has no coefficient to fit.
    forces = [[sp.S.Zero] * len(force) if k in form.levers else force for k, force in enumerate(form.forces)]
    outputs = [component for field in [known, *forces] for component in field]
    return form.routine("drift", "The field of the known part, then each force.", outputs)


def _feature_jacobian(form: Form) -> Entries:
    return from_rows(_gradients(form.features, form.chart.coordinates))


_gradients = lru_cache(maxsize=16)(gradients)  # On a grid they take seconds, and several routines need them.


def _applied(
    matrix: Entries, vector: Sequence[sp.Expr] | Mapping[int, sp.Expr], length: int
) -> list[sp.Expr]:
    terms: list[list[sp.Expr]] = [[] for _ in range(length)]
    for (i, j), entry in matrix.items():
        terms[i].append(entry * vector[j])
    return [sp.Add(*row) for row in terms]


def numbered_symbols(name: str, first: int) -> Iterator[sp.Symbol]:
    """Symbols that are no user's, and the same in every form and every process."""
    return (sp.Dummy(f"{name}{k}", dummy_index=first + k, real=True) for k in itertools.count())


def _dummies(name: str, count: int) -> tuple[sp.Symbol, ...]:
    return tuple(sp.Dummy(f"{name}{k}", real=True) for k in range(count))
