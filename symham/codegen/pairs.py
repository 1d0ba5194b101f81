"""The modules of a kernel's pair loops."""

from dataclasses import dataclass
from functools import lru_cache
from types import ModuleType
from typing import Literal

import sympy as sp

from symham.codegen.cache import load_module
from symham.codegen.render import render
from symham.derivation import pairs
from symham.derivation.pairs import LoopBody, PairProgram, Quantity
from symham.derivation.routine import Routine
from symham.runtime.functionals import TILE
from symham.symbolic.kernel_parts import Formula

Purpose = Literal["derivatives", "values", "slopes", "curvature"]

# Past this many features, unrolled loops run out of registers and take long to compile.
MOST_UNROLLED = 14
MOST_LOOPED_TOTALS = 24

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
    body = pairs.scalar_body if looped else pairs.unrolled_body
    jobs = {
        quantity: _Job(quantity, program, body(program, formula)) for quantity, program in programs.items()
    }
    weights = pairs.feature_weights(programs.values()) if looped else []
    source = render(
        "pairs.py.jinja",
        features="_looped.jinja" if looped else "_unrolled.jinja",
        width=formula.width,
        tile_size=TILE,
        blocks={name: jobs[quantity] for name, quantity in blocks.items()},
        sums={name: jobs[quantity] for name, quantity in sums.items()},
        weights=_weights_routine(formula, weights),
        offsets={vector: formula.width * k for k, vector in enumerate(weights)},
        at_feature=lambda term: term.xreplace({s: sp.Symbol(f"{s.name}k") for s in term.free_symbols}),
    )
    return load_module("pairs", source)


def _weights_routine(formula: Formula, weights: list[tuple[sp.Expr, ...]]) -> Routine | None:
    outputs = tuple(weight for vector in weights for weight in vector)
    summary = "The weight of each feature in each total."
    return Routine("feature_weights", summary, {"p": formula.settings}, outputs) if outputs else None
