"""The metric that a kernel induces on a chart."""

from itertools import combinations_with_replacement, product

import sympy as sp

from symham.algebra.calculus import derivative
from symham.algebra.normal import tidy
from symham.declare.chart import Chart
from symham.declare.kernel_parts import Layout, numbered
from symham.derivation.pairs import MIXED, pair_program
from symham.errors import DeclarationError
from symham.geometry.statistics.distribution import signed_symbol


def induced_metric(layout: Layout, chart: Chart) -> sp.Matrix:
    """``d_i d'_j K(z, z')`` at ``z' = z``."""
    if open_settings := [setting.symbol.name for setting in layout.settings if setting.value is None]:
        raise DeclarationError(f"A kernel induces a metric only with a number for {open_settings[0]}.")
    signed = {symbol: signed_symbol(f"z{i}", symbol, chart) for i, symbol in enumerate(chart.coordinates)}
    z, metric = list(signed.values()), sp.zeros(chart.dimension)
    for part in layout.parts:
        mixed = pair_program(part.formula, MIXED).expression().xreplace(layout.shown_settings(part))
        u, v, a, b = (numbered(letter, part.formula.width) for letter in "uvab")
        sites = [[feature.xreplace(signed) for feature in site] for site in part.sites]
        for first, second in product(sites, repeat=2):
            form = mixed.xreplace(dict(zip(u + v, first + second, strict=True)))
            for i, j in combinations_with_replacement(range(len(z)), 2):
                directions = [derivative(f, z[i]) for f in first] + [derivative(f, z[j]) for f in second]
                metric[i, j] += form.xreplace(dict(zip(a + b, directions, strict=True)))
    for i, j in combinations_with_replacement(range(len(z)), 2):
        metric[i, j] = metric[j, i] = tidy(sp.expand_log(metric[i, j]))
    return metric.xreplace({value: key for key, value in signed.items()})
