"""Quadrature and summation that first find where the mass is.

A climb on the log weight, which stays informative where the weight underflows, finds each peak and its width.
Gauss-Legendre panels then march away from each peak in the variable s of ``t = peak + width sinh(s)``, in which
even a power-law tail decays exponentially. A result that does not converge is NaN.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from symham.runtime.elementary import exp
from symham.runtime.integration.addresses import call
from symham.runtime.jit import compiled
from symham.runtime.pointers import at, scratch

ORDER = 20
NODES, WEIGHTS = (np.ascontiguousarray(part) for part in np.polynomial.legendre.leggauss(ORDER))
# The two highest Legendre coefficients of a panel. Its error is about their square.
ODD, EVEN = (ORDER * np.polynomial.Legendre.basis(ORDER - k)(NODES) for k in (1, 2))
RESOLVED = 1e-7
NEGLIGIBLE = 1e-17
MOST_PANELS = 1000
MOST_PEAKS = 64
DIRECT_TERMS = 4096
MOST_TERMS = 1 << 22
LARGEST_COUNT = 1e12  # Differences of log factorials have no digits left beyond.


class Integrand(NamedTuple):
    """Several factors times one weight.

    Attributes:
        heights: The address of `heights(t, constants, out)`: the log weight, then those of its components.
        hills: How many values that writes.
        factors: The address of `factors(t, constants, out)`.
        width: How many values that writes.
        places: The kinks, and then the landmarks. A NaN is ignored.
        last: The last index of a sum, or NaN for an integral.
        values: Room for ``5 (width + 1) + hills`` floats.
    """

    heights: int
    hills: int
    factors: int
    width: int
    constants: Any
    places: Any
    kinks: int
    landmarks: int
    last: float
    values: Any


@compiled
def _height(f: Integrand, hill: int, t: float) -> float:
    if not math.isnan(f.last) and not -0.5 <= t <= min(f.last, LARGEST_COUNT) + 0.5:
        return -math.inf
    point, heights = scratch(1), at(f.values, 5 * (f.width + 1))
    point[0] = t
    call(f.heights, (point, f.constants, heights))
    return heights[hill] if math.isfinite(heights[hill]) else -math.inf


@compiled
def _climb(f: Integrand, hill: int, t: float) -> tuple[float, float]:
    """The top of the hill that `t` stands on, and its width. Steps stay whole numbers in a sum."""
    smallest = 0.0 if math.isnan(f.last) else 1.0
    here, step = _height(f, hill, t), 1.0
    for _ in range(400):
        left, right = _height(f, hill, t - step), _height(f, hill, t + step)
        if max(left, right) > here:
            t, here = (t - step, left) if left > right else (t + step, right)
            step *= 2
        elif here == -math.inf:  # Nothing to go by yet: look farther, and then closer.
            step = step * 4 if step < 1e15 else max(2.0**-40, smallest)
        elif here - min(left, right) < 1 or step <= smallest + 1e-15 * abs(t):
            break
        else:
            step /= 2
    return t, step


@compiled
def _find_peaks(f: Integrand, centres: Any, widths: Any) -> int:
    """Write the kinks and the peaks in rising order, each with a width, and return their number."""
    count, starts = 0, max(f.landmarks, 1) + (not math.isnan(f.last))
    for k in range(f.kinks + starts * f.hills):
        index = k if k < f.kinks else f.kinks + (k - f.kinks) % starts
        start = f.places[index] if index < f.kinks + f.landmarks else 0.0
        if not math.isfinite(start):
            if k < f.kinks:
                continue
            start = 0.0
        start = start if math.isnan(f.last) else min(max(np.floor(start), 0.0), f.last)
        centre, width = _climb(f, max(k - f.kinks, 0) // starts, start)
        centre = start if k < f.kinks else centre
        known = count == MOST_PEAKS or (_height(f, 0, centre) == -math.inf and k >= f.kinks)
        for j in range(count):
            if centres[j] == centre or (
                k >= f.kinks and abs(centres[j] - centre) < 0.5 * min(width, widths[j])
            ):
                known, widths[j] = True, min(width, widths[j])
        if not known:
            j, count = count, count + 1
            while j > 0 and centres[j - 1] > centre:
                centres[j], widths[j] = centres[j - 1], widths[j - 1]
                j -= 1
            centres[j], widths[j] = centre, width
    return count


@compiled
def _terms(f: Integrand, t: float, top: float, slope: float) -> Any:
    """Each factor times the weight, and then the weight, all times ``slope / exp(top)``."""
    terms, point = f.values, scratch(1)
    weight = exp(_height(f, 0, t) - top) * slope
    point[0] = t
    if weight > 1e-40:
        call(f.factors, (point, f.constants, terms))
    for i in range(f.width):
        usable = weight > 1e-40 and (math.isfinite(terms[i]) or weight > NEGLIGIBLE)
        terms[i] = terms[i] * weight if usable else 0.0
    terms[f.width] = weight
    return terms


@compiled
def _march(f: Integrand, centre: float, width: float, end: float, top: float, out: Any) -> None:
    """Add the integrals from `centre` to `end`, which may be infinite. `width` has the sign of the direction."""
    n = f.width + 1
    sums, odd, even, sizes = at(f.values, n), at(f.values, 2 * n), at(f.values, 3 * n), at(f.values, 4 * n)
    start, step, stop = 0.0, 1.5, math.asinh((end - centre) / width)
    for _ in range(MOST_PANELS):
        step = min(step, stop - start)
        for i in range(3 * n):
            sums[i] = 0.0
        for k in range(ORDER):
            rising = exp(start + 0.5 * step * (1 + NODES[k]))
            slope = 0.25 * step * WEIGHTS[k] * abs(width) * (rising + 1 / rising)
            terms = _terms(f, centre + 0.5 * width * (rising - 1 / rising), top, slope)
            for i in range(n):
                sums[i] += terms[i]
                odd[i] += ODD[k] * terms[i]
                even[i] += EVEN[k] * terms[i]
        resolved, faint = True, True
        for i in range(n):
            scale = sizes[i] + abs(sums[i]) + 1e-8 * (sizes[n - 1] + sums[n - 1])
            resolved &= not abs(odd[i]) + abs(even[i]) > RESOLVED * scale + NEGLIGIBLE
            faint &= not abs(sums[i]) > NEGLIGIBLE * scale
        if not resolved and step > 1e-12 * (1 + start):
            step /= 2
            continue
        for i in range(n):
            sizes[i] += abs(sums[i])
        for i in range(f.width):
            out[i] += sums[i]
        start, step = start + step, 1.5 * step
        if start >= stop * (1 - 1e-15) or (faint and start > 1 and math.isinf(end)):
            return
        if start > 650:
            break
    for i in range(f.width):
        out[i] = math.nan


@compiled
def _begin(f: Integrand, centres: Any, widths: Any, out: Any) -> tuple[int, float]:
    """Find the peaks and clear the sums. Returns their number, and roughly the log of the whole mass."""
    count, top = _find_peaks(f, centres, widths), -math.inf
    for k in range(count):
        for side in (-1, 0, 1):
            top = max(top, _height(f, 0, centres[k] + side * widths[k]) + math.log(widths[k]))
    for i in range(f.width + 1):
        f.values[4 * (f.width + 1) + i] = 0.0
    for i in range(f.width):
        out[i] = 0.0
    return (count, top) if top > -math.inf else (0, math.nan)


@compiled
def line_integrals(f: Integrand, out: Any) -> None:
    """The integrals over the real line."""
    centres, widths = scratch(MOST_PEAKS), scratch(MOST_PEAKS)
    count, top = _begin(f, centres, widths, out)
    for k in range(count):
        for side in (-1, 1):
            end = 0.5 * (centres[k] + centres[k + side]) if 0 <= k + side < count else side * math.inf
            _march(f, centres[k], side * widths[k], end, top, out)
    for i in range(f.width):
        out[i] *= exp(top)


@compiled
def _run(f: Integrand, start: float, step: float, count: float, top: float, out: Any) -> float:
    """Add at most `count` terms, until they have been negligible for a while. Returns the next index."""
    taken, faint = 0, 0
    while taken < count and faint < 16:
        terms = _terms(f, start + taken * step, top, 1.0)
        for i in range(f.width):
            out[i] += terms[i] if taken < MOST_TERMS else math.nan
        taken, faint = taken + 1, faint + 1 if terms[f.width] < 1e-3 * NEGLIGIBLE or taken > MOST_TERMS else 0
    return start + taken * step


@compiled
def series_sums(f: Integrand, out: Any) -> None:
    """The sums over the integers from 0 to `last`."""
    centres, widths = scratch(MOST_PEAKS), scratch(MOST_PEAKS)
    count, top = _begin(f, centres, widths, out)
    if count:
        edge = f.last + 1 if f.last < MOST_TERMS else min(centres[count - 1] + DIRECT_TERMS, f.last + 1)
        summed = 0.0
        for k in range(count):
            peak = max(centres[k], summed)
            _run(f, peak - 1, -1.0, peak - summed, top, out)
            summed = _run(f, peak, 1.0, edge - peak, top, out)
        if summed == edge and edge <= f.last:
            _add_tail(f, edge, top, out)
    for i in range(f.width):
        out[i] *= exp(top)


@compiled
def _add_tail(f: Integrand, edge: float, top: float, out: Any) -> None:
    """Add the terms from `edge` on. A tail this long is smooth, so the Euler-Maclaurin formula applies."""
    end = min(f.last, LARGEST_COUNT)
    lost = f.last > end and _terms(f, end, top, end)[f.width] > 1e-9
    for k in range(2):
        terms = _terms(f, edge - k, top, 1 / 24)
        for i in range(f.width):
            out[i] += math.nan if lost else (1 - 2 * k) * terms[i]
    f.values[5 * f.width + 4] += 1.0  # The mass summed so far is the scale of the tolerance.
    _march(f, edge - 0.5, DIRECT_TERMS / 8, end + 0.5, top, out)
