"""PySINDy's fits to trajectories, over a grid of its settings."""

import itertools
import warnings
from collections.abc import Callable, Iterator

import numpy as np
import pysindy as ps

THRESHOLDS = (0.0, 0.01, 0.03, 0.1, 0.3)
WINDOWS = (5, 9, 15, 25)
WEAK_SPANS = (4, 8, 16)  # Half-widths, in steps.
SUBDOMAINS = 100

Field = Callable[[np.ndarray], np.ndarray]


def fields(t: np.ndarray, runs: np.ndarray, library: Callable[[], object]) -> Iterator[Field]:
    """The field that each setting learns from (runs, times, d) states: plain, smoothed and weak forms."""
    warnings.filterwarnings("ignore", module="pysindy")
    terms = library().fit(runs[0])
    for (rows, targets), threshold in itertools.product(_regressions(t, runs, library), THRESHOLDS):
        coefficients = ps.STLSQ(threshold=threshold, alpha=1e-12).fit(rows, targets).coef_
        yield lambda z, coefficients=coefficients: np.asarray(terms.transform(z)) @ coefficients.T


def _regressions(t: np.ndarray, runs: np.ndarray, library: Callable) -> Iterator[tuple[np.ndarray, ...]]:
    """The library's values and the rates, as `SINDy.fit` forms them. They do not depend on the threshold."""
    methods = [ps.FiniteDifference(order=order) for order in (2, 4, 6)]
    methods += [
        ps.SmoothedFiniteDifference(order=order, smoother_kws={"window_length": window, "polyorder": degree})
        for window, degree, order in itertools.product(WINDOWS, (3, 5), (2, 6))
        if degree < window
    ]
    terms = library().fit(runs[0])
    for method in methods:
        parts = [(method(z, t), terms.transform(method.smoothed_x_)) for z in runs]
        yield np.vstack([rows for _, rows in parts]), np.vstack([rates for rates, _ in parts])
    for span in WEAK_SPANS:
        np.random.seed(0)  # It draws its subdomains from the global generator.
        weak = ps.WeakPDELibrary(library(), spatiotemporal_grid=t, K=SUBDOMAINS, H_xt=span * (t[1] - t[0]))
        weak.fit(runs[0])
        yield (
            np.vstack([weak.transform(z) for z in runs]),
            np.vstack([weak.convert_u_dot_integral(z) for z in runs]),
        )


def polynomials(degree: int) -> Callable[[], object]:
    return lambda: ps.PolynomialLibrary(degree)


def polynomials_and_waves(degree: int) -> Callable[[], object]:
    return lambda: ps.PolynomialLibrary(degree) + ps.FourierLibrary(1)
