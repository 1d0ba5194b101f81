"""The finite group that some maps of a chart generate."""

import math
from collections.abc import Mapping, Sequence

import sympy as sp

from symham.algebra.numeric import Evaluator, Undefined, exact, sample_points
from symham.declare.chart import Chart
from symham.errors import DeclarationError, LimitError

MAX_ORDER = 256

Map = Mapping[sp.Symbol, sp.Expr]


def generated_group(generators: Sequence[Map], chart: Chart) -> list[Map]:
    """Every composition of the maps, the identity first. Maps that agree on the embedding are one."""
    free = {s for element in generators for image in element.values() for s in image.free_symbols}
    for point in sample_points(free, chart, 20):
        try:
            return _closure(generators, chart, Evaluator(point))
        except Undefined:
            continue
    raise DeclarationError("The maps to average over have no real value on the chart.")


def _closure(generators: Sequence[Map], chart: Chart, value: Evaluator) -> list[Map]:
    def image(element: Map) -> list[float]:
        return [float(value(exact(feature.xreplace(element)))) for feature in chart.embedding]

    group: list[Map] = [{z: z for z in chart.coordinates}]
    images = [image(group[0])]
    reached: list[set[int]] = [set() for _ in generators]
    for element in group:
        for generator, targets in zip(generators, reached, strict=True):
            composed = {z: generator.get(z, z).xreplace(element) for z in chart.coordinates}
            found = image(composed)
            targets.add(next((k for k, known in enumerate(images) if _same(found, known)), len(images)))
            if len(images) in targets:
                group.append({z: sp.expand_mul(entry) for z, entry in composed.items()})
                images.append(found)
        if len(group) > MAX_ORDER or sum(map(sp.count_ops, group[-1].values())) > 100 * chart.dimension**2:
            raise LimitError(
                f"The maps do not close into a group of at most {MAX_ORDER} elements. "
                "For a continuous symmetry, use kernel.on(invariants)."
            )
    if any(len(targets) < len(group) for targets in reached):
        raise DeclarationError(
            "The maps do not close into a group: one of them has no inverse among their powers."
        )
    return group


def _same(first: Sequence[float], second: Sequence[float]) -> bool:
    return all(math.isclose(a, b, rel_tol=1e-9, abs_tol=1e-9) for a, b in zip(first, second, strict=True))
