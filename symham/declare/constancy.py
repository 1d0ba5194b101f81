"""What derivatives do not show about whether a function stays constant: its jumps."""

from collections.abc import Iterator, Mapping

import sympy as sp

from symham.algebra.calculus import gradient
from symham.algebra.jumps import jumps_cancel, sides_in
from symham.algebra.matrices import Entries, by_row, transposed
from symham.algebra.normal import reduces_to_zero, tidy
from symham.algebra.proof import combined
from symham.algebra.ranks import are_independent
from symham.declare.casimirs import ANGLES
from symham.declare.chart import Chart


def may_jump(function: sp.Expr, fields: Entries, chart: Chart, values: Mapping[sp.Symbol, sp.Expr]) -> bool:
    """Whether some column of ``fields`` may carry a state across a jump of ``function``."""
    columns = by_row(transposed(fields)).values()

    def is_seamless(part: sp.Expr) -> bool:
        sums = (((x.xreplace(values), part, i) for i, x in column.items()) for column in columns)
        return not sides_in(part) or all(combined(jumps_cancel(terms, chart, "", False)) for terms in sums)

    function = function.xreplace(values)
    # The logarithm of a modulus has a pole, and no jump.
    moduli = (f for f in function.atoms(sp.log) if isinstance(f.args[0], sp.Abs))
    function = function.xreplace({f: sp.log(f.args[0].args[0] ** 2, evaluate=False) / 2 for f in moduli})
    return not all(
        is_seamless(part) or all(is_seamless(sp.sign(surface)) for surface in sides_in(part))
        for part in (function, *_steps_in_angles(function, chart))
    )


def _steps_in_angles(function: sp.Expr, chart: Chart) -> Iterator[sp.Expr]:
    """The steps that arctangents spell.

    An angle about a point has many values, and each is continued across its cut. But one that cannot wind, or
    whose changes others cancel, is there only for its jump.
    """
    angles, z = sorted(function.atoms(*ANGLES), key=sp.default_sort_key), chart.coordinates
    frozen = {angle: sp.Dummy(real=True) for angle in angles}
    through = gradient(function.xreplace(frozen), [*frozen.values()]) if angles else {}
    changes = [
        {i: through.get(k, 0) * x for i, x in gradient(angle, z).items()} for k, angle in enumerate(angles)
    ]
    cancel = all(reduces_to_zero(sp.Add(*(c.get(i, 0) for c in changes))) for i in set().union(*changes))
    for angle in angles:
        argument = angle.args[0].replace(sp.tan, lambda x: sp.sin(x) / sp.cos(x))
        above, below = (
            (argument, angle.args[1]) if angle.func is sp.atan2 else tidy(argument).as_numer_denom()
        )
        if cancel or not are_independent([gradient(above, z), gradient(below, z)], chart):
            never_cut = angle.func is sp.atan2 and below.is_positive
            yield sp.S.Zero if never_cut else sp.sign(below if angle.func is sp.atan else above)
