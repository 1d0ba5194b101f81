"""Estimates the noise model under a given kernel: each component's noise, its growth, and the outliers.

The ridge comes with it, as the ratio of noise to signal. None of this depends on the data's units.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import sympy as sp

from symham.dynamics.field import Field
from symham.learning.evidence import Evidence, Noise, Samples
from symham.learning.neighbours import CLEAR, Cells, views_of
from symham.learning.outliers import outlying
from symham.learning.panel import Panel
from symham.runtime.functionals import Array
from symham.solvers.likelihood import LEAST_SHIFT
from symham.solvers.observations import Gram
from symham.solvers.variances import Columns, KernelTerm, Term, Weigher, Weighing

_FIRST_ROWS, _MOST_ROWS, _WORK = 1100, 30_000, 4e9
_EXACT, _AMPLE = 1e-12, 50  # A relative variance, and rows for each function.
_MOST_SCREENINGS = 7
_MOST_MOMENTS = 2e7  # Entries. Past this, the components' noise is weighed as one and compared afterwards.
_GREATEST_BOOST = 1e3  # No component that fits well may count more than this many times its share.
_MATERIAL, _UNEXPLAINED, _HUGE = 1e-5, 0.25, 1e10  # Variances, beside that of the data.
_POOLING = 3.0  # Degrees of freedom with which each component's noise leans towards that of all.


@dataclass(frozen=True, eq=False)
class Calibration:
    """The noise model on a sample.

    Attributes:
        samples: The sample, with that model and without its outliers.
        aside: Those outliers.
        shift: Ridge times N.
        crowded: Whether the kernel's rank is near the sample's size, so that more samples may want another.
    """

    samples: Samples
    aside: Samples
    shift: float
    crowded: bool


def roughly_screened(dynamics: Field, samples: Samples, fitted: bool, reweighs: bool) -> Samples:
    """Without gross outliers, and with noise like the residuals if the dynamics are ``fitted``.

    Otherwise the noise is in proportion to the velocities.
    """
    panel = Panel.first(dynamics, samples, ())
    aside, relative = panel.screening.aside, np.ones(len(panel.sizes))
    if fitted:
        whitened = replace(samples, noise=Noise(1 / panel.sizes))
        residuals = whitened.residuals(dynamics)
        aside = outlying(samples.states, whitened.misfit(dynamics, 0 * residuals), residuals, gross=True)
        if (sizes := np.linalg.norm(residuals[~aside], axis=0)).any():
            relative = np.maximum(sizes / sizes.max(), 1 / _GREATEST_BOOST)
    deviations = relative * panel.sizes
    noise = Noise(deviations[relative.argmax()] / deviations if reweighs else None)
    return replace(samples.take(np.flatnonzero(~aside)), noise=noise)


def calibrated(dynamics: Field, evidence: Evidence, estimated: Sequence[sp.Symbol]) -> Calibration:
    """On a small sample, and then on larger ones as far as the rank makes that cheap."""
    d = dynamics.system.dimension
    size, largest = max(_FIRST_ROWS // d, 4), min(evidence.groups, max(_MOST_ROWS // d, 4))
    weighing = None
    while True:
        samples = evidence.at_most(size := size if 1.3 * size < largest else largest)
        assert isinstance(samples, Samples)
        panel, weighing = _screened(Panel.first(dynamics, samples, estimated), weighing)
        rank, atoms = len(weighing.triangle), d * max(sum(len(p.sites) for p in dynamics.layout.parts) / d, 1)
        crowded = 3 * rank > size * d
        # The rank grows with the sample, the more so the nearer it is to the sample's size.
        growth = (_WORK / (size * atoms * max(rank, 1) ** 2)) ** (
            1 / (1 + 2 * np.sqrt(min(3 * rank / (size * d), 1)))
        )
        more = int(min(size * growth, largest))
        # Rounding errors, on this many rows, leave no noise for more rows to measure.
        is_exact = weighing.noise.max() < _EXACT and size * d > _AMPLE * max(rank, 150)
        if size == largest or more < min(2 * size, largest) or is_exact:
            return _outcome(panel, weighing, crowded and size < evidence.groups)
        size = more


def _screened(panel: Panel, earlier: Weighing | None) -> tuple[Panel, Weighing]:
    """The likeliest of the screenings that the residuals lead to."""
    found = _screenings(panel, earlier, growing=True)
    if any(each.screening.growth is not None and each.screening.aside.any() for each, _ in found):
        found += _screenings(panel, earlier, growing=False)
    best, weighing = min(found, key=_full_score)
    if weighing.noise.max() > _MATERIAL and not _is_white(best, weighing):
        found.append((best, _weighed(best, weighing, unexplained=0)))
    if doubts := best.doubts([weighing]):
        found += _screenings(panel.under(doubts), weighing, growing=True)
    return min(found, key=_full_score)


def _full_score(pair: tuple[Panel, Weighing]) -> float:
    panel, weighing = pair
    return weighing.score + panel.surcharge([weighing])


def _screenings(panel: Panel, earlier: Weighing | None, growing: bool) -> list[tuple[Panel, Weighing]]:
    """Those on the way whose own residuals confirm their outliers."""
    found = []
    for round_ in range(_MOST_SCREENINGS):
        last = panel, (earlier := _weighed(panel, earlier))
        rescreened = partial(panel.rescreened, [earlier], _is_white(panel, earlier), growing=growing)
        screening = rescreened(peeling=round_ < 3)
        if round_ < 3 and screening.aside.any() and screening.is_like(panel.screening):
            screening = rescreened(peeling=False)
        if np.all(screening.aside >= panel.screening.aside):
            found.append(last)
        if screening.is_like(panel.screening):
            break
        panel = panel.under(screening)
    return found or [last]


def _is_white(panel: Panel, weighing: Weighing) -> bool:
    residuals = panel.residuals([weighing]).T
    views = (points for chosen, points in views_of(panel.samples.states) if len(chosen) != 2)
    return all(Cells(points).agreement(residuals)[0].max() < CLEAR for points in views)


def _weighed(panel: Panel, earlier: Weighing | None, unexplained: float = _UNEXPLAINED) -> Weighing:
    (d, n), dynamics = panel.observed.shape, panel.dynamics
    pooled = dynamics.system.declares_metric or d * min(d * n, 3000) ** 2 > _MOST_MOMENTS * 4
    k, terms = 1 if pooled else d, list(panel.free)
    if pooled:
        terms = [Term(_pooled(term.columns, d)) for term in terms]
    variances, noise = np.ones(len(terms)), np.ones(k) if earlier is None else 10 * earlier.noise[:k]
    if dynamics.kernel:
        rows = panel.frames.mixed(panel.whitening.matrix(), np.empty((d * n, 0)))
        if (gram := Gram(rows, dynamics.loops)).scale > 0:
            terms.append(KernelTerm(gram, tuple(range(k)), np.inf, 0.0))
            variances = np.append(variances, earlier.variances[-1] if earlier else 100 / gram.scale)

    def weighed(observed: Array, rank: int) -> Weighing:
        observed = observed.T.reshape(1, -1) if pooled else observed  # As a kernel's rows run.
        weigher, every = Weigher(observed, panel.count * rank // k), list(range(k))
        best = weigher.weighed(terms, every, variances, noise)
        if len(terms) > len(panel.free) and best.noise.max() > unexplained:
            # A very long scale shows its feature only under a huge variance, from which to descend.
            huge = np.append(best.variances[:-1], _HUGE / gram.scale)
            other = weigher.weighed(terms, every, huge, np.full(k, _HUGE * 10**LEAST_SHIFT), best.score)
            best = min(best, other, key=lambda each: each.score)
        return best

    weighing = weighed(panel.observed, d)
    bases = panel.frames.reach(panel.whitening)
    if bases is not None and weighing.freedoms.sum() > 0.9 * (rank := bases.shape[1]) * panel.count:
        # What no Hamiltonian can reach may be exact, like a net force of zero, and says nothing of the rest.
        other = weighed((bases.mT @ (bases @ panel.observed.T[:, :, None])).T[0], rank)
        weighing = max(weighing, other, key=lambda each: each.noise.mean())
    return _unpooled(weighing, panel) if pooled else weighing


def _pooled(columns: Columns, d: int) -> Columns:
    values = np.zeros((columns.values.shape[2], d))
    values[:, columns.components] = columns.values[:, 0].T
    return replace(columns, components=(0,), values=values.reshape(1, 1, -1))


def _unpooled(weighing: Weighing, panel: Panel) -> Weighing:
    d, n = panel.observed.shape
    every = tuple(range(d))
    terms = [
        Columns(every, t.values[0].reshape(t.rank, n, d).transpose(2, 0, 1), t.missed, t.fixed)
        for t in weighing.terms
    ]
    fitted, noise = weighing.fitted.reshape(n, d).T, np.repeat(weighing.noise, d)
    if not panel.dynamics.system.declares_metric:
        squares = np.sum((panel.observed - fitted) ** 2, axis=1)
        noise = noise * squares / squares.mean() if squares.any() else noise
    spare = np.repeat(weighing.spare / d, d)
    return replace(weighing, components=list(every), terms=terms, noise=noise, spare=spare, fitted=fitted)


def _outcome(panel: Panel, weighing: Weighing, crowded: bool) -> Calibration:
    screening, spare = panel.screening, np.maximum(weighing.spare, 0) + 1e-9
    logs = np.log(np.maximum(weighing.noise, weighing.noise.max() / _GREATEST_BOOST**2))
    noise = np.exp((spare * logs + _POOLING * np.average(logs, weights=spare)) / (spare + _POOLING))
    # The noisiest component has a scale of 1, so that the ridge suits it without the scales too.
    deviations: Array = np.sqrt(noise) * panel.sizes
    variance = float(deviations[noise.argmax()] ** 2)
    scales = None if panel.dynamics.system.declares_metric else np.sqrt(variance) / deviations
    variance *= 1 if (weights := panel.samples.weights) is None else float(weights.mean())
    share = float(np.mean(weighing.noise / np.exp(logs)))
    samples = replace(
        panel.samples, noise=Noise(scales, screening.growth, share), steadiness=screening.steadiness
    )
    shift = 0.0
    if panel.dynamics.kernel:
        kernel = [term for term in weighing.terms if not term.fixed]
        least = 10**LEAST_SHIFT * float(np.mean(kernel[0].squares / noise)) if kernel else 1
        shift = variance * max(1 / weighing.variances[-1] if kernel else 0, least)
    kept, aside = np.flatnonzero(~screening.aside), np.flatnonzero(screening.aside)
    return Calibration(samples.take(kept), panel.samples.take(aside), shift, crowded)
