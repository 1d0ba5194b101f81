"""A kernel sum's gradient at many points, by a loop that is generated only when that work is asked for."""

from functools import lru_cache, partial
from types import ModuleType

import numpy as np
import sympy as sp
from sympy.codegen.cfunctions import exp2
from sympy.logic.boolalg import BooleanFunction

from symham.codegen.cache import load_module
from symham.codegen.render import render
from symham.declare.kernel_parts import Formula
from symham.derivation.bulk import bulk_program
from symham.derivation.circles import Circles, on_circles
from symham.derivation.pairs import at_feature
from symham.derivation.tape import E
from symham.runtime.alignment import aligned
from symham.runtime.functionals import TILE, Array, Functionals, Gradient
from symham.runtime.lanes import LANES

_STORED = 96  # The values between passes, each with all lanes, that stay in the first cache.
_MOST_STORED = 8  # For one pair. With more, the passes cost what they save.
_FEWEST_CENTRES = 12  # For fewer, to lay the points out in lanes takes longer than the sum.
_FUNCTIONS = (exp2, sp.exp, sp.log, sp.sin, sp.cos, sp.tanh, sp.asin, sp.erf, sp.Abs, sp.Piecewise)


def bulk_gradient(formula: Formula, settings: Array, function: Functionals) -> Gradient | None:
    """What maps (n, m) points to the function's gradients there, on one thread, if lanes can run it."""
    if len(function) < _FEWEST_CENTRES or not (generated := _generated(formula)):
        return None
    circles, module = generated
    if not circles.angles:
        return partial(_gradients, module, settings, function)
    values = dict(zip(formula.settings, settings.tolist(), strict=True))
    factors = np.array([sp.S(factor.xreplace(values)) for _, factor in circles.angles], float)
    kept, turning = list(circles.kept), [k for k, _ in circles.angles]
    sources = np.eye(formula.width)[kept + np.repeat(turning, 2).tolist()]

    def lifted(points: Array) -> tuple[Array, Array]:
        """The new features, and each one's derivative in the feature that it comes from."""
        turns = np.exp(1j * factors * (points - function.points[0]).take(turning, axis=1))
        rates = np.hstack([np.ones((len(points), len(kept))), (1j * factors * turns).view(float)])
        return np.hstack([points[:, kept], turns.view(float)]), rates

    def gradients(points: Array) -> Array:
        features, rates = lifted(points)
        return _gradients(module, settings, moved, features) * rates @ sources

    centres, rates = lifted(function.points)
    moved = Functionals(centres, function.directions @ sources.T * rates[:, None])
    return gradients


def _gradients(module: ModuleType, settings: Array, function: Functionals, points: Array) -> Array:
    count, width = points.shape
    padded = np.concatenate([points, points[np.zeros(-count % LANES, np.intp)]])
    blocks = aligned(padded.reshape(-1, LANES, width).transpose(0, 2, 1).ravel()).reshape(-1, width, LANES)
    out = aligned(np.zeros(blocks.size)).reshape(blocks.shape)
    module.add_gradients(blocks, function.tiles, len(function), settings, out)
    return out.transpose(0, 2, 1).reshape(-1, width)[:count]


@lru_cache(maxsize=128)
def _generated(given: Formula) -> tuple[Circles, ModuleType] | None:
    formula = (circles := on_circles(given)).formula
    program = bulk_program(formula)
    body = program.body
    values = (value for _, value in (*body.constants, *body.passes[0].steps))
    stored = max(len(program.symbols), len(body.results))
    if not 0 < stored <= _MOST_STORED or not _fits_lanes(sp.Tuple(*program.weights, *body.results, *values)):
        return None
    source = render(
        "bulk.py.jinja",
        width=formula.width,
        lanes=LANES,
        tile_size=TILE,
        stored=stored,
        run=max(_STORED // stored, 8),
        program=program,
        exp2=exp2,
        e0=at_feature(E, 0, 1),
    )
    return circles, load_module("bulk", source)


def _fits_lanes(expressions: sp.Tuple) -> bool:
    """Whether they are free of logic, and of the functions that branch or loop."""
    calls = expressions.atoms(sp.Function, sp.Max, sp.Min)
    return (
        all(isinstance(call, _FUNCTIONS) or call.is_number for call in calls)
        and all((2 * power.exp).is_Integer or power.is_number for power in expressions.atoms(sp.Pow))
        and not expressions.has(BooleanFunction, sp.Eq, sp.Ne)
    )
