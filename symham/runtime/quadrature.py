"""Quadrature and summation that first find where the mass is.

A climb on the log weight, which stays informative where the weight underflows, finds each peak and its width.
Gauss-Legendre panels then march away from each peak in the variable s of ``t = peak + width sinh(s)``,
in which even a power-law tail decays exponentially. What is left of a power law, beside a kink or far out, is
extrapolated. An integral that diverges is infinite, and one that could not be settled is NaN.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from symham.runtime.addresses import call
from symham.runtime.elementary import exp
from symham.runtime.jit import compiled
from symham.runtime.pointers import at, scratch

ORDER = 20
NODES, WEIGHTS = (np.ascontiguousarray(part) for part in np.polynomial.legendre.leggauss(ORDER))
# The two highest Legendre coefficients of a panel. Its error is about their square over its sum.
ODD, EVEN = (ORDER * np.polynomial.Legendre.basis(ORDER - k)(NODES) for k in (1, 2))
TOLERANCE = 1e-13
NEGLIGIBLE = 1e-17
VANISHED = 1e-290
MOST_PANELS = 1000
MOST_PEAKS = 64
RUNGS = 24
DIRECT_TERMS = 1024
MOST_TERMS = 1 << 22
POWER_LAW_FROM = 2.0**79
POWER_LAW_PANELS = 9
LARGEST_COUNT = 1e28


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
def _overflows(f: Integrand, t: float) -> bool:
    """Whether the weight's formula fails at t. That counts as no mass, which is right only in a tail."""
    return _height(f, 0, t) == -math.inf and not f.values[5 * (f.width + 1)] < math.inf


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
def _width_at_kink(f: Integrand, kink: float) -> float:
    """A pole has no width of its own, so go out for as long as the mass keeps growing."""
    width = _climb(f, 0, kink)[1]
    if math.isnan(f.last) and width < 1e-10 * (1 + abs(kink)):
        for _ in range(200):
            here = max(_height(f, 0, kink - width), _height(f, 0, kink + width))
            if (
                not max(_height(f, 0, kink - 4 * width), _height(f, 0, kink + 4 * width)) + math.log(4)
                >= here
            ):
                break
            width *= 4
    return width


@compiled
def _noted(centres: Any, widths: Any, count: int, centre: float, width: float, reach: float) -> int:
    """Insert a place in order, unless another lies within `reach` widths. Returns their new number."""
    for j in range(count):
        if abs(centres[j] - centre) <= 1e-12 * widths[j] + 4e-15 * abs(centre) and width < 1e-9 * widths[j]:
            return count  # The climb has run up a pole.
        if abs(centres[j] - centre) <= reach * min(width, widths[j]):
            widths[j] = min(width, widths[j])
            return count
    if count == MOST_PEAKS:
        return count
    j = count
    while j > 0 and centres[j - 1] > centre:
        centres[j], widths[j] = centres[j - 1], widths[j - 1]
        j -= 1
    centres[j], widths[j] = centre, width
    return count + 1


@compiled
def _find_peaks(f: Integrand, centres: Any, widths: Any) -> int:
    """Write the kinks and the peaks in rising order, each with a width, and return their number."""
    count, best, best_width, highest = 0, 0.0, 1.0, -math.inf
    for k in range(f.kinks):
        kink = f.places[k] if math.isnan(f.last) else np.floor(f.places[k])
        if math.isfinite(kink) and (math.isnan(f.last) or 0 <= kink <= f.last):
            count = _noted(centres, widths, count, kink, _width_at_kink(f, kink), 0.0)
    for hill in range(f.hills):
        for k in range(max(f.landmarks, 1)):
            start = f.places[f.kinks + k] if k < f.landmarks and math.isfinite(f.places[f.kinks + k]) else 0.0
            centre, width = _climb(
                f, hill, start if math.isnan(f.last) else min(max(np.floor(start), 0.0), f.last)
            )
            height = _height(f, 0, centre)
            # In a sum, a term that only looked like a mixture's component may rise for ever.
            if height > -math.inf and (math.isnan(f.last) or not hill or width < MOST_TERMS):
                count = _noted(centres, widths, count, centre, width, 0.5)
            if height > highest:
                best, best_width, highest = centre, width, height
    # Beyond a valley the weight may rise again.
    for side in (-1.0, 1.0):
        before, rising, step = highest, False, side * best_width
        for _ in range(RUNGS):
            step *= 2
            height = _height(f, 0, best + step)
            if rising and height <= before:
                centre, width = _climb(f, 0, best + step / 2)
                count = _noted(centres, widths, count, centre, width, 0.5)
            before, rising = height, height > before
    return count


@compiled
def _terms(f: Integrand, t: float, top: float, slope: float) -> Any:
    """Each factor times the weight, and then the weight, all times ``slope / exp(top)``."""
    terms, point = f.values, scratch(1)
    weight = exp(_height(f, 0, t) - top) * slope
    point[0] = t
    if weight > VANISHED:
        call(f.factors, (point, f.constants, terms))
    for i in range(f.width):
        usable = weight > VANISHED and (math.isfinite(terms[i]) or weight > NEGLIGIBLE)
        terms[i] = terms[i] * weight if usable else 0.0
    terms[f.width] = weight
    return terms


@compiled
def _march(f: Integrand, centre: float, width: float, end: float, top: float, out: Any) -> None:
    """Add the integrals from `centre` to `end`, which may be infinite. `width` is signed."""
    n = f.width + 1
    sums, odd, even, sizes = at(f.values, n), at(f.values, 2 * n), at(f.values, 3 * n), at(f.values, 4 * n)
    start, step, stop = 0.0, 1.5, math.asinh((end - centre) / width)
    closest = 0.0  # Beside a kink, nodes any closer would be spoilt by the rounding of t.
    for k in range(f.kinks):
        if f.places[k] == centre:
            closest = max(10 * abs(1e-16 * centre / width) ** (1 / 3), 1e-8)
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
            last = abs(odd[i]) + abs(even[i])
            resolved &= not (last > NEGLIGIBLE and last * last > TOLERANCE * scale * (abs(sums[i]) + last))
            faint &= not abs(sums[i]) > NEGLIGIBLE * scale
        if not resolved and start == 0 and step < closest:
            _add_power_law(f, centre, width * math.sinh(step), -1.0, top, out)
            start = step
            continue
        if not resolved and step > 1e-12 * (1 + start):
            step /= 2
            continue
        if not resolved and _overflows(f, centre + width * math.sinh(start + 2 * step)):
            break
        for i in range(f.width if not resolved and start > 0 else 0):
            if abs(sums[i]) > 1e-8 * (sizes[i] + 1e-8 * sizes[n - 1]):  # A jump adds less than a pole.
                out[i] += math.nan
        for i in range(n):
            sizes[i] += abs(sums[i])
        for i in range(f.width):
            out[i] += sums[i] if not abs(sums[i]) > 1e140 else sums[i] * math.inf
        if faint and start + step > 1 and math.isinf(end):
            _check_tail(f, centre, width * math.sinh(0.995 * start), top, out)
            return
        start, step = start + step, 1.5 * step
        if start >= stop * (1 - 1e-15):
            return
        if start > 60 and math.isinf(end):
            _add_power_law(f, centre, width * math.sinh(start), 1.0, top, out)
            return
    for i in range(f.width):
        out[i] = out[i] if math.isinf(out[i]) else math.nan


@compiled
def _check_tail(f: Integrand, centre: float, gap: float, top: float, out: Any) -> None:
    """An integrand that is still large where the weight underflows has not ended: floats have."""
    for i in range(f.width if _height(f, 0, centre + gap) < top - 200 else 0):
        last = _terms(f, centre + gap, top, abs(gap))[i]
        if abs(last) > 1e-9 * f.values[4 * (f.width + 1) + i] + NEGLIGIBLE:
            grows = abs(last) > 0.999 * abs(_terms(f, centre + 0.9 * gap, top, abs(gap))[i])
            out[i] += last * math.inf if grows else math.nan


@compiled
def _add_power_law(f: Integrand, centre: float, first: float, growth: float, top: float, out: Any) -> None:
    """Add the integrals from ``centre + first`` out to infinity, or in to the centre if `growth` is negative.

    Over panels of one ratio, a sum of power laws gives a sum of geometric series.
    """
    sums, spare = scratch(POWER_LAW_PANELS), scratch(POWER_LAW_PANELS)
    for i in range(f.width):
        total = before = last = 0.0
        for j in range(POWER_LAW_PANELS):
            before, last = last, 0.0
            for k in range(ORDER):
                gap = first * exp(growth * (j + 0.5 * (1 + NODES[k])))
                last += _terms(f, centre + gap, top, 0.5 * WEIGHTS[k] * abs(growth * gap))[i]
            total += last
            sums[j] = total
        limit, error = _extrapolated(sums, spare, POWER_LAW_PANELS)
        grows = abs(last) > 0.999 * abs(before)
        scale = abs(limit) + abs(out[i]) + f.values[4 * (f.width + 1) + i]
        if error <= 1e-6 * scale and not (grows and (limit - total) * last < 0):
            out[i] += limit
        else:  # Noisy terms of a sum do not tell divergence from a logarithm's slow growth.
            is_exact = math.isnan(f.last) or first == POWER_LAW_FROM
            out[i] += last * math.inf if grows and is_exact else math.nan


@compiled
def _extrapolated(column: Any, previous: Any, count: int) -> tuple[float, float]:
    """The limit of partial sums by Wynn's epsilon algorithm, and its error. Both vectors are spoilt."""
    limit, error = column[count - 1], abs(column[count - 1] - column[count - 2])
    for j in range(count):
        previous[j] = 0.0
    for length in range(count - 1, 1, -1):
        for j in range(length):
            previous[j] = previous[j + 1] + 1 / (column[j + 1] - column[j])
        column, previous = previous, column
        if (count - length) % 2 == 0 and abs(column[length - 1] - column[length - 2]) < error:
            limit, error = column[length - 1], abs(column[length - 1] - column[length - 2])
    return limit, error


@compiled
def _begin(f: Integrand, centres: Any, widths: Any, out: Any) -> tuple[int, float]:
    """Find the peaks and clear the sums. Returns their number, and roughly the log of the whole mass."""
    count, top, cut_off = _find_peaks(f, centres, widths), -math.inf, False
    for k in range(count):
        for side in (-1, 0, 1):
            top = max(top, _height(f, 0, centres[k] + side * widths[k]) + math.log(widths[k]))
    for k in range(count if math.isnan(f.last) else 0):
        if _height(f, 0, centres[k]) > top - 40:
            cut_off |= _overflows(f, centres[k] - widths[k]) or _overflows(f, centres[k] + widths[k])
    for i in range(f.width + 1):
        f.values[4 * (f.width + 1) + i] = 0.0
    for i in range(f.width):
        out[i] = 0.0
    return (count, top) if top > -math.inf and not cut_off else (0, math.nan)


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
def _farthest_exact(f: Integrand, edge: float) -> float:
    """Where to start extrapolating: terms near their power law as 1/n, but a formula may lose digits as n."""
    end = POWER_LAW_FROM
    while end > 64 * edge:
        far = end * math.exp(POWER_LAW_PANELS)
        here, near = _height(f, 0, far), _height(f, 0, far * (1 + 1e-8))
        noise = abs(_height(f, 0, far * (1 + 2e-8)) - 2 * near + here) if near != here else 1.0
        if noise < max(1 / end, 1e-12) or _height(f, 0, end) < _height(f, 0, edge) - 100:
            break
        end /= 8
    return end


@compiled
def _add_tail(f: Integrand, edge: float, top: float, out: Any) -> None:
    """Add the terms from `edge` on. A tail this long is smooth, so the Euler-Maclaurin formula applies."""
    end = f.last if f.last < POWER_LAW_FROM else _farthest_exact(f, edge)
    endless = f.last > end and _terms(f, end, top, end)[f.width] > NEGLIGIBLE
    for k in range(2):
        terms = _terms(f, edge - k, top, 1 / 24)
        for i in range(f.width):
            out[i] += (1 - 2 * k) * terms[i]
    f.values[5 * f.width + 4] += 1.0  # The mass summed so far is the scale of the tolerance.
    _march(f, edge - 0.5, DIRECT_TERMS / 8, end if endless else end + 0.5, top, out)
    if endless:
        _add_power_law(f, 0.0, end, 1.0, top, out)
