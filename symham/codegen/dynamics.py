"""The modules that evaluate dynamics, and the array of numbers that they read."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from types import ModuleType
from typing import Any

import numpy as np

from symham.codegen.cache import load_module
from symham.codegen.pairs import pair_module
from symham.codegen.render import render
from symham.declare.kernel import MAX_FEATURES
from symham.derivation import dynamics
from symham.derivation.dynamics import Form, Stages
from symham.errors import LimitError
from symham.runtime.alignment import aligned
from symham.runtime.functionals import Array, Functionals


@dataclass(frozen=True)
class _Place:
    """Where a part is: its first feature among all features, and its header in the data."""

    module: str
    sites: int
    width: int
    first: int
    header: int


@lru_cache(maxsize=128)
def dynamics_module(form: Form) -> ModuleType:
    source = render(
        "dynamics.py.jinja",
        stages=dynamics.stages(form),
        known_energy=dynamics.known_energy(form),
        conditions=dynamics.conditions(form.chart),
        **sizes(form),
    )
    return load_module("dynamics", source)


@lru_cache(maxsize=128)
def tangent_module(form: Form) -> ModuleType:
    source = render(
        "tangent.py.jinja",
        base=dynamics_module(form).__name__,
        tangents=Stages(
            *(dynamics.tangent(stage, set(form.inputs)) for stage in vars(dynamics.stages(form)).values())
        ),
        curvatures=[pair_module(part.formula, "curvature").__name__ for part in form.parts],
        **sizes(form),
    )
    return load_module("tangent", source)


def packed(theta: Array, settings: Sequence[Array], expansions: Sequence[Functionals]) -> Array:
    """The `data` argument of the generated functions, from each part's settings and centres."""
    start = len(theta) + sum(2 + len(values) for values in settings)
    padding = -start % 8  # Centres start on a cache line.
    start += padding
    pieces: list[Any] = [theta]
    for values, expansion in zip(settings, expansions, strict=True):
        pieces += [[start, expansion.padded_length], values]
        start += expansion.tiles.size
    return aligned(*pieces, np.zeros(padding), *(expansion.tiles.ravel() for expansion in expansions))


def sizes(form: Form) -> dict[str, Any]:
    """What templates need to find a form's features and numbers."""
    if len(form.features) > MAX_FEATURES:
        raise LimitError(
            f"The kernel has {len(form.features):,} features over its sites; the limit is {MAX_FEATURES:,}."
        )
    places, first, header = [], 0, len(form.theta)
    for part in form.parts:
        module = pair_module(part.formula, "derivatives").__name__
        places.append(_Place(module, len(part.sites), part.formula.width, first, header))
        first, header = first + len(part.sites) * part.formula.width, header + 2 + len(part.settings)
    return {
        "parts": places,
        "feature_count": first,
        "dimension": form.chart.dimension,
        "point_size": len(form.variables),
        "theta_size": len(form.theta),
    }
