import math
import pickle

import pytest
import sympy as sp

import symham as sh

q, p = sp.symbols("q p")
r = sp.Symbol("r", positive=True)


def test_an_angle_is_placed_on_a_circle_that_keeps_lengths():
    assert sh.Chart([q, p], periodic={q: 2 * math.pi}).embedding == (sp.cos(q), sp.sin(q), p)
    assert sh.Chart([q, p], periodic={q: 360}).induced_metric() == {(0, 0): 1, (1, 1): 1}


def test_conditions_come_from_bounds_signs_and_the_domain():
    chart = sh.Chart([q, p, r], bounds={q: (None, 2), r: (-1, math.inf)}, domain=[p**2 < q, r > 0])
    assert chart.bounds == {q: (-sp.oo, 2), r: (0, sp.oo)}
    assert [str(c) for c in pickle.loads(pickle.dumps(chart)).conditions] == ["q < 2", "r > 0", "p**2 < q"]


def test_a_chart_is_an_immutable_value():
    chart = sh.Chart([q, p], periodic={q: 1})
    assert {chart} == {sh.Chart((q, p), periodic={sp.Symbol("q", real=True): 1.0})}
    chart.periodic.clear()
    assert chart.periodic == {q: 1} and "periodic={q: 1}" in repr(chart)
    with pytest.raises(AttributeError, match="immutable"):
        chart.coordinates = ()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"coordinates": []}, "at least one"),
        ({"coordinates": "q p"}, "list"),
        ({"coordinates": {q, p}}, "list"),
        ({"coordinates": [q, q + p]}, "symbols"),
        ({"coordinates": [q, sp.Symbol("q", real=True)]}, "twice"),
        ({"embedding": [q, r]}, "Undeclared symbol r"),
        ({"periodic": [q]}, "dict"),
        ({"periodic": {r: 1}}, "but got r"),
        ({"periodic": {q: -1}}, "positive"),
        ({"periodic": {q: 2 * sp.pi}, "embedding": [sp.sin(q / 2), p]}, "sin"),
        ({"bounds": {q: (1, 0)}}, "No value"),
        ({"bounds": {q: (0, 1, 2)}}, "lower, upper"),
        ({"domain": [q]}, "inequality"),
        ({"domain": [False]}, "empty"),
    ],
)
def test_refusals(arguments, message):
    with pytest.raises(sh.DeclarationError, match=message):
        sh.Chart(**{"coordinates": [q, p]} | arguments)


def test_bounds_may_be_an_interval():
    assert sh.Chart([q, p], bounds={q: sp.Interval(0, sp.oo)}).bounds == {q: (0, sp.oo)}
