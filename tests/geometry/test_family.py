import pickle
from itertools import pairwise

import mpmath
import numpy as np
import pytest
import sympy as sp
from family_cases import CLOSED, POSITIVE, UNIT, a, b, bell, evaluated, family, mu, p, sigma, x
from scipy import integrate, special, stats

import symham as sh
from symham.algebra.hermitian import real_part
from symham.algebra.quadrature import Quadrature
from symham.codegen.routines import compile_routine
from symham.derivation.routine import Routine
from symham.derivation.tails import with_bessel_tail


@pytest.mark.parametrize("name", CLOSED)
def test_the_metric_is_found_in_closed_form(name):
    found = family(name)
    assert found.has_closed_form
    for point in ([0.3, 0.45, 2.5], [0.05, 0.9, 7.0]):
        point = point[: found.dimension]
        expected = evaluated(CLOSED[name][3], found.coordinates, point)
        np.testing.assert_allclose(evaluated(found.g, found.coordinates, point), expected, rtol=1e-12)


def test_the_uniform_distribution_among_the_betas():
    off = 1 - sp.pi**2 / 6
    assert family("beta").g.subs({a: 1, b: 1}) == sp.Matrix([[1, off], [off, 1]])


@pytest.mark.parametrize(
    ("name", "curvature"),
    [
        ("normal", -sp.S.Half),
        ("cauchy", -2),
        ("laplace", -1),
        ("gumbel", -6 / sp.pi**2),
        ("categorical", sp.Rational(1, 4)),
        ("gamma", (sp.polygamma(1, a) + a * sp.polygamma(2, a)) / (4 * (a * sp.polygamma(1, a) - 1) ** 2)),
    ],
)
def test_curvature(name, curvature):
    assert sp.cancel(family(name).sectional_curvature() - curvature) == 0


def test_a_phase_adds_four_times_its_second_moments():
    wave = sh.Family(bell((x - mu) / 3) / 3, x, sp.S.Reals, [mu, p], phase=p * x + mu)
    assert sp.expand(
        wave.g - sp.Matrix([[sp.Rational(1, 9) + 4, 4 * mu], [4 * mu, 4 * (mu**2 + 9)]])
    ).is_zero_matrix

    def integrand(t):
        return 4 * np.sqrt(stats.norm.pdf(t, 1, 3) * stats.norm.pdf(t, 2, 3)) * np.exp(1j * (0.3 * t + 1))

    expected = integrate.quad(integrand, -40, 40, complex_func=True)[0]
    assert complex(wave.overlap([1, 0.2], [2, 0.5])) == pytest.approx(expected, rel=1e-10)
    assert float(wave.natural_kernel().expression([1, 0.2], [2, 0.5])) == pytest.approx(
        expected.real, rel=1e-10
    )
    assert sp.expand(sh.kernel_manifold(wave.natural_kernel(), wave.chart).g - wave.g).is_zero_matrix


@pytest.mark.parametrize(
    ("name", "law", "closed"),
    [
        ("normal", stats.norm, True),
        ("beta", stats.beta, True),
        ("gamma", lambda k, m: stats.gamma(k, scale=m / k), True),
        ("von Mises", lambda m, k: stats.vonmises(k, m), True),
        ("inverse Gaussian", lambda m, s: stats.invgauss(m / s, scale=s), True),
        ("laplace", stats.laplace, False),
        ("cauchy", stats.cauchy, False),
    ],
)
def test_the_natural_kernel_is_four_times_the_overlap(name, law, closed):
    found, first, second = family(name), (1.5, 2.0), (2.5, 1.25)
    one, other = law(*first), law(*second)
    cuts = [
        float(found.support.inf),
        *[cut for cut in (1.5, 2.5) if cut in found.support],
        float(found.support.sup),
    ]
    pieces = pairwise(cuts)
    expected = sum(integrate.quad(lambda t: np.sqrt(one.pdf(t) * other.pdf(t)), *ends)[0] for ends in pieces)
    assert float(found.overlap(first, second)) == pytest.approx(4 * expected, rel=1e-8)
    assert found.overlap([a, b], [sigma, 1]).has(Quadrature) != closed


@pytest.mark.parametrize("name", ["poisson", "binomial", "geometric", "categorical", "normal", "gamma"])
def test_the_natural_kernel_induces_the_fisher_metric(name):
    found = family(name)
    induced = sh.kernel_manifold(found.natural_kernel(), found.chart)
    point = [0.3, 0.45][: found.dimension]
    np.testing.assert_allclose(
        *(evaluated(m.g, found.coordinates, point) for m in (induced, found)), atol=1e-12
    )


def test_the_normal_kernel_keeps_its_digits_far_from_the_origin():
    kernel = sp.lambdify([mu, p], family("normal").overlap([mu, 1e-3], [p, 1e-3]))
    assert kernel(2.0**20, 2.0**20 + 2.0**-9) == pytest.approx(4 * np.exp(-(2.0**-18) / 8e-6), rel=1e-12)


def test_an_integral_with_no_closed_form_is_an_ordinary_function():
    found = family("overdispersed")
    assert not found.has_closed_form
    counts = np.arange(400)
    expected = special.polygamma(1, 3) - stats.nbinom.pmf(counts, 3, 0.4) @ special.polygamma(1, counts + 3)
    entry = found.g[0, 0]
    assert float(entry.subs({a: 3, p: 0.4})) == pytest.approx(expected, rel=1e-12)
    slope = (entry.subs({a: 3, p: 0.40001}) - entry.subs({a: 3, p: 0.39999})).evalf() / 2e-5
    assert float(entry.diff(p).subs({a: 3, p: 0.4})) == pytest.approx(float(slope), rel=1e-7)
    assert pickle.loads(pickle.dumps(found)).g == found.g
    assert r"\sum" in found._repr_latex_()


def test_the_derivative_of_an_integral_follows_a_moving_kink():
    """The overlap of two unit Laplace densities d apart is ``(1 + d/2) exp(-d/2)``."""
    second = family("laplace").overlap([mu, 1], [0, 1]).diff(mu, 2)
    assert float(second.subs(mu, 3)) == pytest.approx(0.5 * np.exp(-1.5), rel=1e-10)


def test_location_and_scale_leave_constants():
    """A skew normal with a fixed shape has no closed form, but its integrals hold no parameter."""
    z = (x - mu) / sigma
    skewed = sh.Family(bell(z) * sp.erfc(-3 * z / sp.sqrt(2)) / sigma, x, sp.S.Reals, [mu, sigma])

    def score(t):
        return t - 3 * stats.norm.pdf(3 * t) / stats.norm.cdf(3 * t)

    expected = integrate.quad(lambda t: score(t) ** 2 * stats.skewnorm.pdf(t, 3), -8, 12)[0]
    assert float(skewed.g[0, 0] * sigma**2) == pytest.approx(expected, rel=1e-10)


def test_a_formula_that_would_be_zero_over_zero_is_not_used():
    """Kumaraswamy's metric has a closed form with b - 1 and b - 2 in denominators."""
    found = sh.Family(a * b * x ** (a - 1) * (1 - x**a) ** (b - 1), x, sp.Interval(0, 1), [a, b])
    expected = integrate.quad(lambda t: (1 + np.log(t) * (1 - 2 * t) / (1 - t)) ** 2 * 2 * (1 - t), 0, 1)[0]
    assert float(found.g[0, 0].subs({a: 1, b: 2})) == pytest.approx(expected, rel=1e-9)


def test_the_tail_of_a_power_law_is_summed():
    """Yule's information is 1/a^2 less the mean of a difference of trigammas, which sums by parts."""
    yule = sh.Family(a * sp.beta(x, a + 1), x, sp.S.Naturals, [a])
    k = np.arange(1.0, 10**6)
    for shape in (0.05, 0.3, 4):
        terms = stats.yulesimon.sf(k - 1, shape) / (k + shape) ** 2
        expected = 1 / shape**2 - terms.sum() - terms[-1] * k[-1] / (1 + shape)
        assert float(yule.g[0, 0].subs(a, shape)) == pytest.approx(expected, rel=1e-6 if shape < 1 else 1e-9)


@pytest.mark.parametrize(
    "survival", [x**-a, pytest.param(sp.exp(2 - 2 * x**a), marks=pytest.mark.slow)], ids=["Pareto", "Weibull"]
)
def test_probabilities_that_are_differences_keep_their_digits_far_out(survival):
    mass = survival - survival.subs(x, x + 1)
    term = sp.lambdify(x, (mass.diff(a) ** 2 / mass).subs(a, sp.Rational(3, 10)), "mpmath")
    with mpmath.workdps(70):
        head = sum(term(mpmath.mpf(k)) for k in range(1, 100)) + (term(100) - term(99)) / 24
        steps = np.polynomial.legendre.leggauss(120)
        places = (mpmath.mpf(99.5) * mpmath.exp(45 * (1 + s)) for s in steps[0])
        tail = 45 * sum(weight * k * term(k) for weight, k in zip(steps[1], places, strict=True))
    found = sh.Family(mass, x, sp.S.Naturals, [a]).g[0, 0].subs(a, 0.3)
    assert float(found) == pytest.approx(float(head + tail), rel=1e-7)


def test_a_rounded_normal_keeps_its_digits_in_the_tail():
    survival = (1 + sp.erf(mu - x)) / (1 + sp.erf(mu))
    rounded = sh.Family(sp.together(survival - survival.subs(x, x + 1)), x, sp.S.Naturals0, [mu])
    masses = [
        -np.diff(special.erfc(np.arange(12) - m)) / special.erfc(-m) for m in (-6 + 1e-6, -6, -6 - 1e-6)
    ]
    expected = np.sum(((masses[0] - masses[2]) / 2e-6 / masses[1]) ** 2 * masses[1])
    assert float(rounded.g[0, 0].subs(mu, -6)) == pytest.approx(expected, rel=1e-5)


def test_a_quotient_of_bessel_functions_outlives_their_overflow():
    for entry in family("von Mises").g.diagonal():
        value = sp.lambdify(a, with_bessel_tail(entry), "scipy")
        for concentration in (20, 101, 10**6):
            with np.errstate(all="ignore"):
                found = value(np.float64(concentration))
            assert found == pytest.approx(float(entry.subs(a, concentration).evalf(30)), rel=1e-10)


@pytest.mark.parametrize(
    ("density", "support", "chart", "message"),
    [
        (sp.exp(-a * x), POSITIVE, [a], "integrate to 1"),
        (1.001 * bell(x - mu), sp.S.Reals, [mu], "it is 1.001"),
        (bell(x - mu), POSITIVE, [mu], "integrate to 1"),
        (a / (1 + a * x), POSITIVE, [a], "integrate to 1"),
        (p**x, sp.Range(3), UNIT, "integrate to 1"),
        (sp.Piecewise((-a, sp.Eq(x, 0)), (1 + a, True)), sp.Range(2), [a], "not negative"),
        (1 / a, sp.Interval(0, a), [a], "moves with a"),
        (bell(x - mu), (0, 1), [mu], "Expected a SymPy Interval"),
        (bell(x - mu), sp.S.Reals, [mu, a], "does not depend on a"),
        (bell(x - mu - a), sp.S.Reals, [mu, a], "positive definite"),
        (bell(x - mu - a), sp.S.Reals, [mu], "Undeclared symbol a"),
        ("exp(-x)", POSITIVE, [a], "never parsed"),
    ],
)
def test_what_is_not_a_family_is_refused(density, support, chart, message):
    with pytest.raises(sh.DeclarationError, match=message):
        sh.Family(density, x, support, chart)


def test_a_factor_may_change_sign_with_the_parameters():
    tilted = sh.Family(mu * sp.exp(mu * x) / (sp.exp(mu) - 1), x, sp.Interval(0, 1), [mu])
    for value in (-2, 2):
        assert float(tilted.g[0, 0].subs(mu, value)) == pytest.approx(1 / 4 - 1 / (4 * np.sinh(1) ** 2))


@pytest.mark.parametrize(
    "shape", [lambda u: u**2 * bell(u), lambda u: 2 * u / sp.sinh(u) / sp.pi**2], ids=["square", "quotient"]
)
def test_a_factor_may_change_sign_with_the_variable(shape):
    density = shape(x / sigma) / sigma
    term = sp.lambdify(x, (density.diff(sigma) ** 2 / density).subs(sigma, 1))
    found = sh.Family(density, x, sp.S.Reals, [sigma]).g[0, 0].subs(sigma, 1)
    assert float(found) == pytest.approx(2 * integrate.quad(term, 0, 35)[0], rel=1e-8)


def test_large_factorials_and_the_order_of_a_bessel_function():
    mass = sp.binomial(30, x) * sp.beta(x + a, 31 - x) * a
    slopes = (stats.betabinom.logpmf(range(31), 30, 2 + np.array([[1e-6], [-1e-6]]), 1).T @ [1, -1]) / 2e-6
    found = sh.Family(mass, x, sp.Range(31), [a]).g[0, 0].subs(a, 2)
    assert float(found) == pytest.approx(stats.betabinom.pmf(range(31), 30, 2, 1) @ slopes**2, rel=1e-6)
    with pytest.raises(sh.DeclarationError, match="no formula"):
        sh.Family(x ** (mu - 1) * sp.exp(-(x + 1 / x) / 2) / (2 * sp.besselk(mu, 1)), x, POSITIVE, [mu])


def test_a_high_power_does_not_hang_the_search():
    flat_top = sp.exp(-(((x - mu) / sigma) ** 40)) / (2 * sigma * sp.gamma(sp.Rational(41, 40)))
    found = sh.Family(flat_top, x, sp.S.Reals, [mu, sigma])
    assert found.g[1, 1] == 40 / sigma**2
    assert float(found.overlap([0.5, 2], [0.5, 2])) == pytest.approx(4)


def test_names_do_not_collide_with_those_used_inside():
    t, p0, a0 = sp.symbols("t p0 x")
    found = sh.Family(bell((t - a0) / p0) / p0, t, sp.S.Reals, sh.Chart([a0, p0], bounds={p0: (0, None)}))
    assert found.g == sp.diag(1, 2) / p0**2


def test_the_ready_families():
    assert sh.families.normal().g == family("normal").g
    assert sh.families.beta().g == family("beta").g
    k, theta = sh.families.gamma().coordinates
    assert sh.families.gamma().g == sp.Matrix([[sp.polygamma(1, k), 1 / theta], [1 / theta, k / theta**2]])
    assert sh.families.poisson().g[0, 0] == 1 / sh.families.poisson().coordinates[0]
    assert sh.families.categorical(4).sectional_curvature(0, 2) == sp.Rational(1, 4)


def test_real_parts():
    u = sp.Symbol("u")
    expr = sp.exp(sp.I * u) / (2 - sp.I * u) ** sp.Rational(3, 2) + sp.I * sp.sin(u + sp.I) + sp.loggamma(u)
    assert not real_part(expr).has(sp.I)
    assert float(real_part(expr).subs(u, 0.7)) == pytest.approx(complex(expr.subs(u, 0.7)).real)


def generalised_normal(u, shape):
    return shape * sp.exp(-(abs(u) ** shape)) / (2 * sp.gamma(1 / shape))


def test_a_closed_form_is_infinite_where_its_integral_diverges():
    found = sh.Family(generalised_normal(x - mu, a), x, sp.S.Reals, [mu, a])
    assert found.has_closed_form
    assert [found.g[0, 0].subs(a, shape) for shape in (0.3, 0.4, 0.5, 1, 2)] == [sp.oo] * 3 + [1, 2]
    assert found.inverse_metric[0, 0].subs(a, 0.4) is sp.nan
    assert found.inverse_metric[0, 0].subs(a, 2) == sp.S.Half
    assert sh.geodesics(found).metric([0, 2])[0, 0] == pytest.approx(2)
    with pytest.raises(sh.InputError, match="not finite"):
        sh.geodesics(found).metric([0, 0.4])


@pytest.mark.parametrize(
    ("density", "support", "phase", "finite"),
    [
        (abs(x - mu) ** (a - 1) * sp.exp(-abs(x - mu)) / (2 * sp.gamma(a)), sp.S.Reals, 0, 1 / (a - 2)),
        (x ** (a - 1) * sp.exp(-x) / sp.gamma(a), POSITIVE, mu / x, 4 / ((a - 1) * (a - 2))),
        (a / x ** (a + 1), sp.Interval(1, sp.oo), mu * x, 4 * a / (a - 2)),
    ],
    ids=["at a pole", "at an end", "in a tail"],
)
def test_a_quadrature_is_infinite_where_it_diverges_and_right_up_to_there(density, support, phase, finite):
    entry = sh.Family(density, x, support, [mu, a], phase).g[0, 0]
    for shape in (1.5, 2.0, 2.2):
        expected = float(finite.subs(a, shape)) if shape > 2 else np.inf
        assert float(entry.subs({a: shape, mu: 3}).evalf()) == pytest.approx(expected, rel=1e-7)


@pytest.mark.parametrize(
    "density",
    [
        generalised_normal(x - mu, sp.Rational(1, 3)),
        3 * sp.Max(0, 1 - (x - mu) ** 2) / 4,
        sp.Piecewise((sp.exp(mu - x), x > mu), (0, True)),
    ],
    ids=["cusp", "parabola", "jump"],
)
def test_information_that_is_infinite_everywhere_is_refused(density):
    with pytest.raises(sh.DeclarationError, match="about mu is infinite"):
        sh.Family(density, x, sp.S.Reals, [mu])


@pytest.mark.parametrize("compiles", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_the_skew_normal_for_either_sign_of_its_shape(compiles):
    z = (x - mu) / sigma
    skewed = sh.Family(bell(z) * (1 + sp.erf(p * z / sp.sqrt(2))) / sigma, x, sp.S.Reals, [mu, sigma, p])

    last = Routine("last", "One entry.", {"z": skewed.coordinates}, (skewed.g[2, 2],))

    def integrand(t, shape):
        logarithm = stats.norm.logpdf(t) + 2 * stats.norm.logpdf(shape * t) - stats.norm.logcdf(shape * t)
        return 2 * t**2 * np.exp(logarithm)

    for shape in (1, -4, 300):
        expected = integrate.quad(integrand, -12 / abs(shape), 12 / abs(shape), (shape,), epsabs=0)[0]
        assert float(skewed.g[2, 2].subs(p, shape)) == pytest.approx(expected, rel=1e-8)
        assert not compiles or compile_routine(last)([5, 2, shape]).item() == pytest.approx(
            expected, rel=1e-8
        )


def test_special_functions_that_leave_the_range_of_floats():
    """Far from the origin, a Rice distribution is normal with variance 1 - 1 / (2 a**2)."""
    rice = sh.Family(x * sp.exp(-(x**2 + a**2) / 2) * sp.besseli(0, a * x), x, POSITIVE, [a])
    assert float(rice.g[0, 0].subs(a, 100)) == pytest.approx(1 - 1 / 2e4, rel=1e-7)
