"""Sums and integrals at single parameter values, without compiling anything.

This checks each density and each closed form at declaration, and serves `evalf`.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from functools import cache, lru_cache, partial
from itertools import pairwise

import mpmath
import sympy as sp

from symham.algebra.line import on_the_line
from symham.algebra.logarithms import Witness
from symham.algebra.measure import Measure

NEGLIGIBLE = 45.0  # In units of the log weight.
DIRECT_TERMS = 4096
MOST_PEAKS = 12
LARGEST_COUNT = 1e12  # Differences of log factorials have no digits left beyond.
_SPECIAL = {
    name: lru_cache(64)(getattr(mpmath.fp, name)) for name in ("besseli", "besselk", "polygamma", "beta")
}
_LADDER = sorted(sign * 2.0**power for power in range(-30, 60) for sign in (-1, 1))

Function = Callable[[float], float]


def evaluate(measure: Measure, factors: tuple[sp.Expr, ...], values: Witness) -> list[float]:
    """The integral of each factor against the measure, in double precision. NaN if it does not converge."""
    line = on_the_line(measure, factors)
    numbers = {symbol: sp.Float(value, 17) for symbol, value in values.items() if symbol != measure.variable}
    marks = [mark.xreplace(numbers).evalf() for mark in (*line.kinks, *line.landmarks)]
    marks = [float(mark) for mark in marks if mark.is_real]

    def height(expr: sp.Expr) -> Function:
        function = _callable(expr, line.variable, numbers, -math.inf)
        if line.last is None:
            return function
        last = min(float(line.last), LARGEST_COUNT)
        return lambda t: function(t) if -0.5 <= t <= last + 0.5 else -math.inf

    log_weight = cache(height(line.log_weight))
    hills: list[Function] = [log_weight, *map(height, line.bumps)]

    def weighted(factor: sp.Expr) -> Function:
        function = _callable(factor, line.variable, numbers, 0.0)
        return lambda t: function(t) * math.exp(min(log_weight(t), 700.0))

    integrands = [weighted(factor) for factor in line.factors]
    if line.last is not None:
        peaks = [mode for hill in hills for mode in _whole_modes(hill, marks)]
        return _sums(integrands, log_weight, [0, *peaks], float(line.last))
    cuts = _cuts(log_weight, sorted({*(mode for hill in hills for mode in _modes(hill, marks)), *marks}))
    return [_integral(integrand, cuts) for integrand in integrands]


def agrees(closed_form: sp.Expr, measure: Measure, factor: sp.Expr, witnesses: Iterable[Witness]) -> bool:
    """Whether a formula gives the integral of `factor`, which may be complex, at each witness."""
    parts = factor.as_real_imag() if factor.has(sp.I) else (factor,)
    for witness in witnesses:
        claimed = closed_form.xreplace(witness).evalf()
        found = complex(*evaluate(measure, parts, witness))
        if not (claimed.is_finite and abs(complex(claimed) - found) <= 1e-7 * abs(found) + 1e-13):
            return False
    return True


@lru_cache(256)
def _lambdified(expr: sp.Expr, symbols: tuple[sp.Symbol, ...]) -> Callable[..., float]:
    return sp.lambdify(symbols, expr, [_SPECIAL, "math"], docstring_limit=0, dummify=True)


def _callable(expr: sp.Expr, t: sp.Symbol, numbers: Witness, failure: float) -> Function:
    """`expr` as a Python function, worth `failure` where it overflows, as it may far out in a tail."""
    function = partial(_lambdified(expr, (*numbers, t)), *map(float, numbers.values()))

    def guarded(value: float) -> float:
        try:
            result = float(function(value))
        except (ArithmeticError, TypeError, ValueError):
            return failure
        return result if math.isfinite(result) else failure

    return guarded


def _modes(log_weight: Function, marks: list[float]) -> list[float]:
    """The highest peaks, climbed from the local maxima of a ladder around each landmark."""
    tops = []
    for mark in (0.0, *marks):
        rungs = [(log_weight(mark + step), mark + step, abs(step)) for step in _LADDER]
        tops += [b for a, b, c in zip(rungs, rungs[1:], rungs[2:], strict=False) if a[0] < b[0] >= c[0]]
    peaks: list[float] = []
    for _, best, step in sorted(tops, reverse=True)[:MOST_PEAKS]:
        for _ in range(100):
            higher = max(best, best - step, best + step, key=log_weight)
            best, step = higher, step if higher != best else step / 2
        if all(
            log_weight((best + peak) / 2) < min(log_weight(best), log_weight(peak)) - 0.1 for peak in peaks
        ):
            peaks.append(best)
    return peaks or [0.0]


def _whole_modes(log_weight: Function, marks: list[float]) -> list[int]:
    return [round(mode) for mode in _modes(lambda t: log_weight(float(round(t))), marks)]


def _cuts(log_weight: Function, peaks: list[float]) -> list[float]:
    """Panels that grow away from each peak until the mass has gone; none if it never goes."""
    top = max(map(log_weight, peaks))
    cuts, sizes = set(peaks), {}
    for peak in peaks:
        for sign in (-1, 1):
            level = log_weight(peak)
            steps = (sign * 4.0**power for power in range(-20, 400))
            sizes[peak, sign] = next((s for s in steps if not abs(log_weight(peak + s) - level) < 1), sign)
    floor = max(log_weight(peak) + math.log(abs(size)) for (peak, _), size in sizes.items()) - NEGLIGIBLE
    for (peak, _), step in sizes.items():
        cuts.add(peak + step)
        while log_weight(peak + step) + math.log(abs(step)) > floor:
            step *= 4 if abs(step) < 1e6 else 1e3
            cuts.add(peak + step)
            if abs(step) > 1e150:
                return []
    return sorted(cuts) if math.isfinite(top) else []


def _integral(integrand: Function, cuts: list[float]) -> float:
    if not cuts:
        return math.nan
    return math.fsum(_panel(integrand, start, stop) for start, stop in pairwise(cuts))


def _panel(integrand: Function, start: float, stop: float, depth: int = 6) -> float:
    value, error = mpmath.fp.quad(integrand, [start, stop], error=True, maxdegree=5)
    if error <= 1e-13 * max(abs(value), 1e-3) or not depth:
        return value
    middle = (start + stop) / 2
    return _panel(integrand, start, middle, depth - 1) + _panel(integrand, middle, stop, depth - 1)


def _sums(terms: list[Function], log_weight: Function, peaks: list[int], last: float) -> list[float]:
    floor = max(log_weight(float(peak)) for peak in peaks) - NEGLIGIBLE
    edge = max(peaks) + DIRECT_TERMS
    runs = (
        range(peak, end, 1 if end > peak else -1)
        for peak in peaks
        for end in (peak - 64 * DIRECT_TERMS, edge)
    )
    indices = {index for run in runs for index in _until_faint(run, log_weight, floor)}
    sums = [math.fsum(map(term, indices)) for term in terms]
    if log_weight(float(edge)) <= floor:
        return sums
    return [total + _tail(term, float(edge), last) for total, term in zip(sums, terms, strict=True)]


def _until_faint(run: range, log_weight: Function, floor: float) -> Iterator[float]:
    faint = 0
    for index in map(float, run):
        faint = 0 if log_weight(index) > floor else faint + 1
        if faint > 64:
            return
        if not faint:
            yield index


def _tail(term: Function, edge: float, last: float) -> float:
    """The sum from `edge` on. A tail this long is smooth, so the Euler-Maclaurin formula applies."""
    cuts = [min((edge - 0.5) * 4.0**power, last + 0.5) for power in range(9)]
    panels = [_panel(term, start, stop, depth=1) for start, stop in pairwise(cuts)]
    ratio = panels[-1] / panels[-2] if panels[-2] and cuts[-1] < last else 0.0  # What is left is a power law.
    rest = panels[-1] * ratio / (1 - ratio) if ratio < 1 else math.nan
    return math.fsum(panels) + rest + (term(edge) - term(edge - 1)) / 24
