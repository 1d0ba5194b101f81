"""The modules of a kernel's pair loops."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from types import ModuleType
from typing import Literal

import numpy as np
import sympy as sp

from symham.algebra.quadrature import Quadrature
from symham.codegen.bulk import bulk_gradient
from symham.codegen.cache import load_module
from symham.codegen.render import render
from symham.declare.kernel_parts import Formula, Permutation
from symham.derivation import loop_bodies, pairs
from symham.derivation.loop_bodies import LoopBody
from symham.derivation.pairs import PairProgram, Quantity
from symham.derivation.routine import Routine
from symham.runtime.functionals import TILE, Array, PairLoops

Purpose = Literal["derivatives", "values", "slopes", "curvature"]

# Past this many features, unrolled loops run out of registers and take long to compile.
MOST_UNROLLED = 14
MOST_LOOPED_TOTALS = 24

# Rough nanoseconds of the functions that cost much more than an exponential.
_CALL_COSTS = {sp.besseli: 100, sp.besselj: 100, sp.besselk: 100, sp.loggamma: 10, sp.gamma: 10}
_QUADRATURE_COST = 20_000

_SUMMARIES = {
    pairs.VALUE: "k(u, v)",
    pairs.SLOPE: "b . d2k(u, v)",
    pairs.MIXED: "a . d1d2k(u, v) . b",
    pairs.GRADIENT: "d1d2k(u, v) . b",
    pairs.CURVATURE: "the derivative along a of d1d2k(u, v) . b",
}
# The blocks and the sums in each module. A fit and its model need only the first.
_CONTENTS: dict[Purpose, tuple[dict[str, Quantity], dict[str, Quantity]]] = {
    "derivatives": ({"mixed": pairs.MIXED}, {"value": pairs.SLOPE, "gradient": pairs.GRADIENT}),
    "values": ({"value": pairs.VALUE}, {}),
    "slopes": ({"slope": pairs.SLOPE}, {}),
    "curvature": ({}, {"curvature": pairs.CURVATURE}),
}


@dataclass(frozen=True)
class _Job:
    quantity: Quantity
    program: PairProgram
    body: LoopBody

    @property
    def summary(self) -> str:
        return _SUMMARIES[self.quantity]

    @property
    def symmetric(self) -> bool:
        return self.quantity.along_a == self.quantity.along_b


@lru_cache(maxsize=128)
def pair_module(formula: Formula, purpose: Purpose) -> ModuleType:
    """The loops of one formula. They depend on no system, and on no setting's value."""
    blocks, sums = _CONTENTS[purpose]
    programs = {
        quantity: pairs.pair_program(formula, quantity) for quantity in [*blocks.values(), *sums.values()]
    }
    looped = formula.width > MOST_UNROLLED and all(
        0 < len(p.totals) <= MOST_LOOPED_TOTALS for p in programs.values()
    )
    body = loop_bodies.scalar_body if looped else loop_bodies.unrolled_body
    jobs = {
        quantity: _Job(quantity, program, body(program, formula)) for quantity, program in programs.items()
    }
    weights = loop_bodies.feature_weights(programs.values()) if looped else []
    source = render(
        "pairs.py.jinja",
        features="_looped.jinja" if looped else "_unrolled.jinja",
        width=formula.width,
        tile_size=TILE,
        blocks={name: jobs[quantity] for name, quantity in blocks.items()},
        sums={name: jobs[quantity] for name, quantity in sums.items()},
        weights=_weights_routine(formula, weights),
        spans=loop_bodies.spans,
        offsets={vector: formula.width * k for k, vector in enumerate(weights)},
        at_feature=partial(pairs.at_feature, width=formula.width),
    )
    return load_module("pairs", source)


def pair_loops(formula: Formula, settings: Array, permutations: Sequence[Permutation] = ()) -> PairLoops:
    """A formula's loops at some settings. Each module is generated when it is first needed."""
    signed = np.array(list(dict.fromkeys(permutations)) or [tuple(range(1, formula.width + 1))], np.intp)
    group = np.abs(signed) - 1, np.sign(signed).astype(float)
    generators = partial(pair_module, formula), partial(bulk_gradient, formula)
    return PairLoops(*generators, settings, _pair_cost(formula), *group)


@lru_cache(maxsize=128)
def _pair_cost(formula: Formula) -> float:
    calls = sum(_CALL_COSTS.get(call.func, 1) for call in formula.expression.atoms(sp.Function))
    return 0.3 + 0.3 * formula.width + calls + _QUADRATURE_COST * len(formula.expression.atoms(Quadrature))


def _weights_routine(formula: Formula, weights: list[tuple[sp.Expr, ...]]) -> Routine | None:
    outputs = tuple(weight for vector in weights for weight in vector)
    summary = "The weight of each feature in each total."
    return Routine("feature_weights", summary, {"p": formula.settings}, outputs) if outputs else None
