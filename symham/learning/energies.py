"""Energies as data: how much they count beside the velocities, and what only they can show.

The velocities settle the kernel and the ridge. Given those, the energies are jointly normal, with a
covariance that is small enough to try every noise level on, and a function of the Casimirs too.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any, TypeVar

import numpy as np
import scipy
import sympy as sp
from scipy.sparse import eye_array

from symham.declare.kernel_parts import ENERGY_LEVEL
from symham.dynamics.evaluation import values_of
from symham.dynamics.field import Field
from symham.kernels import Gaussian
from symham.learning.estimation import Step
from symham.learning.evidence import Noise, Samples
from symham.learning.fitted import Fitted, Training
from symham.learning.frames import Frames, energy_at, energy_columns
from symham.learning.knobs import half_width
from symham.learning.outliers import FAR, outlying
from symham.learning.posterior import Posterior
from symham.runtime.functionals import Array, Indices
from symham.solvers.dense import exact_factor
from symham.solvers.likelihood import descended
from symham.solvers.observations import Gram, Observations, inner_products
from symham.solvers.solution import Solution, least_objective

Anchored = TypeVar("Anchored", bound=Field)
Solve = Callable[[Field, Samples], Step]

_MOST_ROWS, _MOST_ENERGIES, _MOST_ATOMS = 2000, 300, 12_000
_ROUNDING = 1e-13  # Of a prior variance. A noise below that cannot be factored.
_WORTH_A_KERNEL = 8.0
_MANY, _MOST_KNOWN, _MOST_SCREENINGS = 30, 20_000, 6
_NEGLIGIBLE = 1e-6  # Of the spread of h.
_CASIMIR_SCALES = 2.0 ** np.arange(4, -3, -1)  # In half-widths.


def known_energies(evidence: Any) -> Samples | None:
    """Some of the samples that have an energy, in this process, if there are any."""
    known = evidence.with_known_energy() if hasattr(evidence, "with_known_energy") else None
    return known.at_most(_MOST_KNOWN) if known and known.groups else None


def with_energies(
    dynamics: Field, samples: Any, estimated: Sequence[sp.Symbol], shift: float, may_grow: bool, solve: Solve
) -> tuple[Field, Any, Samples]:
    """Dynamics whose centres can hold values, samples whose energies count, and those with a wrong energy.

    The kernel ``may_grow``. A few energies settle the noise, and a fit to them judges all.
    """
    sites = sum(len(part.sites) for part in dynamics.layout.parts)
    known = samples.with_known_energy().at_most(min(_MOST_ENERGIES, _MOST_ATOMS // (sites + 1) + 2))
    for _ in range(_MOST_SCREENINGS):
        grown, noise = _weighed(
            dynamics, _Conditional.of(dynamics, samples, known, estimated, shift), may_grow
        )
        step = solve(grown, known := replace(known, noise=replace(known.noise, **noise)))
        report = step.report(step.shift / known.count, (), ())
        pilot = Fitted.of(anchored(step.result(), known), report, Training(known)).keeping(
            step.solution.factor
        )
        screen = partial(_unlike, pilot=pilot, noise=known.noise)
        known, aside = known.parted(partial(screen, unseen=False))
        if not aside.groups:
            break
    samples, aside = samples.parted(screen)
    return grown, samples, aside


def _weighed(dynamics: Field, given: "_Conditional", may_grow: bool) -> tuple[Field, dict[str, Any]]:
    score, nugget = given.best(0)
    if may_grow and dynamics.kernel and (casimirs := _varying_casimirs(dynamics, given.states)):
        values = values_of(casimirs, dynamics, given.states)
        widths = np.array(list(map(half_width, values.T)))
        trials = [(*given.grown(values / (k * widths)), k) for k in _CASIMIR_SCALES]
        least = min(trial[0] for trial in trials)
        grown, smaller, amplitude, scale = next(trial for trial in trials if trial[0] < least + 1)
        if grown < score - min(_WORTH_A_KERNEL, len(values) / 2):
            more = Gaussian(scale * widths).on(casimirs).scaled(amplitude)
            dynamics, nugget = replace(dynamics, kernel=dynamics.kernel + more), smaller
    if ENERGY_LEVEL not in dynamics.constants:
        dynamics = replace(
            dynamics,
            constants={**dynamics.constants, ENERGY_LEVEL: 0.0},
            known=dynamics.known + ENERGY_LEVEL,
            casimir_correction=dynamics.casimir_correction + ENERGY_LEVEL,
        )
    return dynamics, {"energy_scale": math.sqrt(given.shift / nugget), "energy_centre": given.centre}


def _unlike(samples: Samples, pilot: Fitted, noise: Noise, unseen: bool = True) -> tuple[Samples, Any]:
    """A screen for energies that a fit does not bear out, though it does the velocities there.

    At samples that it has not seen, it may miss by its own error bars too.
    """
    samples, aside = replace(samples, noise=noise), np.zeros(samples.groups, bool)
    own, places = pilot.evidence_for("outliers"), np.flatnonzero(np.isfinite(samples.all_energies))
    if not len(places) or energy_doubts(pilot, own):
        return samples, aside
    known = samples.take(places)
    fitted = energy_at(pilot, known.states)
    roots = np.sqrt(np.ones(len(places)) if known.weights is None else known.weights)
    misses = known.all_energies - fitted
    misses = roots * (misses - np.median(misses))
    spread, usual = fitted.std(), np.quantile(np.abs(misses), 0.8) / 1.28

    def widened(rows: Indices, _: Array) -> Array:
        some, states = known.take(rows), pilot.split(own.states)[0]
        offsets = np.abs(states - states.mean(axis=0)) / list(map(half_width, states.T))
        (z, inputs), middle = pilot.split(some.states), states[offsets.max(axis=1).argmin()]
        bars = 2 * Posterior.of(pilot).energy_std(z, middle, inputs) if unseen else 0
        excess = np.abs(some.residuals(pilot)).max(axis=1) - FAR * math.sqrt(pilot.report.variance)
        speed = np.abs(own.misfit(pilot, 0 * own.field_of(pilot))).mean() or np.inf
        doubt = roots[rows] * (bars + spread * (excess.clip(0) / speed + _NEGLIGIBLE))
        return np.hypot(1, doubt / usual)[:, None]

    if usual > 0:
        aside[places] = outlying(known.states, misses[:, None], misses[:, None], widened)
    return samples, aside


def without_energies(dynamics: Field) -> Field:
    """The declaration as it was before `with_energies`, with no centres."""
    zero = {ENERGY_LEVEL: sp.S.Zero}
    return replace(
        dynamics,
        constants={symbol: x for symbol, x in dynamics.constants.items() if symbol != ENERGY_LEVEL},
        known=dynamics.known.xreplace(zero),
        casimir_correction=dynamics.casimir_correction.xreplace(zero),
        expansions=(),
    )


def anchored(dynamics: Anchored, evidence: Any, whole: Solution | None = None) -> Anchored:
    """With the constant at its best value, at which the energies' residuals have a mean of zero.

    If those are not all in ``evidence`` and in this process, it comes from the solution for the ``whole``.
    """
    if ENERGY_LEVEL not in dynamics.constants:
        return dynamics
    if whole:
        return dynamics.with_values(
            {ENERGY_LEVEL: whole.coefficients[-1] + evidence.at_most(1).noise.energy_centre}
        )
    known = evidence.with_known_energy()
    gap = np.average(known.all_energies - energy_at(dynamics, known.states), weights=known.weights)
    return dynamics.with_values({ENERGY_LEVEL: dynamics.constants[ENERGY_LEVEL] + gap})


def has_odd_energy(model: Fitted, samples: Samples) -> bool:
    """Whether some energy is further from the model than the noise of those that it was fitted to."""
    if not (scale := samples.noise.energy_scale) or not (known := samples.with_known_energy()).groups:
        return False
    squares = (scale * (known.all_energies - energy_at(model, known.states))) ** 2
    return bool(
        np.max(squares * (1 if known.weights is None else known.weights)) > FAR**2 * model.report.variance
    )


def energy_doubts(dynamics: Field, evidence: object) -> tuple[str, ...]:
    if not (known := known_energies(evidence)) or known.groups < _MANY:
        return ()
    fitted = energy_at(dynamics, known.states)
    misses, offsets = known.all_energies - fitted, fitted - fitted.mean()
    # Noise has nothing in common with the fit. Another unit or sign has.
    shared, size = abs(misses @ offsets), np.linalg.norm(offsets)
    if shared <= max(5 * misses.std() * size, 0.05 * size**2):
        return ()
    return (
        f"The energies change by {1 + misses @ offsets / size**2:.2g} times what the velocities call for, so "
        "they were taken for noise. The likely cause is another unit or sign, or a wrong bracket.",
    )


def _varying_casimirs(dynamics: Field, states: Array) -> list[sp.Expr]:
    casimirs = dynamics.system.casimirs().finished().continuous
    values = values_of(casimirs, dynamics, states)
    varies = values.std(axis=0) > 1e-9 * np.abs(values).max(axis=0)
    return [casimir for casimir, kept in zip(casimirs, varies, strict=True) if kept]


@dataclass(frozen=True, eq=False)
class _Conditional:
    """Some energies, given some velocities. Variances are in the kernel's units, as the shift is.

    Attributes:
        states: Those of the energies.
        roots: The square root of each one's weight.
        centre: What was taken from each.
        targets: What the velocities leave unexplained of each free column, and last of the energies.
        covariance: That of h at those states.
        normal: The velocities' own normal matrix, over the shift.
        squares: The products of all targets' columns, likewise.
        rows: Their number.
        usual: The nugget at which energies are as noisy, for their size, as velocities.
        floor: The least nugget.
        allowance: By how much a score may rise for the sake of a larger nugget.
    """

    states: Array
    roots: Array
    centre: float
    targets: Array
    covariance: Array
    normal: Array
    squares: Array
    rows: int
    shift: float
    usual: float
    floor: float
    allowance: float

    @classmethod
    def of(
        cls, dynamics: Field, samples: Any, known: Samples, estimated: Sequence[sp.Symbol], shift: float
    ) -> "_Conditional":
        some = samples.at_most(2 * _MOST_ROWS)
        source = replace(some, noise=replace(some.noise, energy_scale=None)).source(dynamics, estimated)
        moving, share = source.cross_section(min(_MOST_ROWS / source.rows, _MOST_ATOMS / max(source.size, 1)))
        count, centre, shift = known.groups, float(known.all_energies.mean()), shift or 1.0
        roots = np.ones(count) if known.weights is None else np.sqrt(known.weights)
        targets = energy_columns(dynamics, known.states, estimated, known.all_energies - centre)
        values = Observations(
            *Frames(dynamics, known.states).energies(eye_array(count, format="csr")), targets, targets[:0]
        )
        gram, every = Gram(moving, dynamics.loops), slice(0, count)
        factor = exact_factor(gram, max(shift, 10 * _ROUNDING * gram.scale))
        prior = inner_products(gram.loops, values, every, values, every)
        cross = factor.forward(inner_products(gram.loops, values, every, moving, slice(0, len(moving))).T)
        whitened = factor.forward(moving.targets)
        normal, squares = (
            np.insert(np.insert(products, -1, 0, 0), -1, 0, 1) / shift
            for products in moving.with_unreached(shift * whitened.T @ whitened)
        )
        spread, speed = np.var(targets[:, -1]), squares[-1, -1] * shift / moving.count
        usual = shift * (spread / speed if spread and speed else 1)
        # A small sample cannot tell a noise below its own errors, and to guess too low would spoil the field.
        allowance = 2.0 * (share < 1 and count >= _MANY)
        return cls(
            known.states,
            roots,
            centre,
            targets - np.insert(cross.T @ whitened, -1, 0, 1),
            prior - cross.T @ cross,
            normal,
            squares + targets.T @ targets / usual,
            moving.count + count,
            shift,
            usual,
            max(_ROUNDING * float(np.mean(roots**2 * prior.diagonal())), 1e-24 * usual),
            allowance,
        )

    def best(self, more: Array | float) -> tuple[float, float]:
        """Minus twice the log likelihood at the best nugget, and that, with ``more`` in the covariance."""
        values, vectors = np.linalg.eigh(self.roots[:, None] * (self.covariance + more) * self.roots)
        values, rotated = np.maximum(values, 0), vectors.T @ (self.roots[:, None] * self.targets)
        floor = max(self.floor, _ROUNDING * float(np.mean(self.roots**2 * more)))
        alone = least_objective(self.normal, self.squares)  # Beside exact energies, rounding could lose it.

        @cache
        def score(power: float) -> float:
            variances = values + 10**power
            products = rotated.T @ (rotated / variances[:, None])
            squares = self.squares + np.diag(products.diagonal())
            misfit = self.rows * math.log(max(least_objective(self.normal + products, squares), alone))
            # The constants are summed out, or as many energies as there are of them would pass for exact.
            information = (self.normal + products)[:-1, :-1] + _ROUNDING * np.diag(squares.diagonal()[:-1])
            summed_out = np.linalg.slogdet(information + np.eye(len(information)) * 1e-300)[1]
            return misfit + summed_out + np.log(variances).sum() + abs(power - math.log10(self.usual))

        bounds = math.log10(floor), math.log10(max(self.usual, floor)) + 24
        power = descended(score, min(np.arange(*bounds, 2.0), key=score), 1.0, 0.125, bounds)
        least = score(power)
        while power < bounds[1] and score(power + 0.125) < least + self.allowance:
            power += 0.125
        return least, 10**power

    def grown(self, points: Array) -> tuple[float, float, float]:
        """The same, and the best amplitude, with a Gaussian kernel on some points."""
        kernel = np.exp(-scipy.spatial.distance.cdist(points, points, "sqeuclidean"))
        best = cache(lambda power: self.best(10**power * kernel))
        noise = least_objective(self.normal, self.squares) / self.rows
        start = math.log10(np.var(self.targets[:, -1]) / noise + self.floor)
        power = descended(lambda power: best(power)[0], start, 2.0, 1.0, (start - 12, start + 8), 0.5)
        return *best(power), 10**power
