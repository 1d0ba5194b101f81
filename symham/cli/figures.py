"""The figures that commands save. Matplotlib is slow to import, so import this only to draw."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import sympy as sp
from matplotlib.figure import Figure

from symham.cli.outputs import check_output
from symham.declare.chart import Chart
from symham.errors import InputError
from symham.plot.axes import label
from symham.plot.orbits import draw_section
from symham.runtime.atomic import replacing

FORMATS = ("png", "pdf", "svg")
MOST_PANELS, MOST_CURVES = 6, 20

Curve = tuple[np.ndarray, np.ndarray]


def check_figure(path: str, *inputs: str | None) -> None:
    check_output(path, *inputs)
    if Path(path).suffix[1:].lower() not in FORMATS:
        raise InputError(f"The figure {path} must end in one of {', '.join(f'.{x}' for x in FORMATS)}.")


def new_figure(width: float, height: float) -> Any:
    return Figure(figsize=(width, height), layout="constrained")


def save_figure(figure: Any, path: str) -> None:
    with replacing(path) as stream:
        figure.savefig(stream, format=Path(path).suffix[1:].lower(), dpi=130)


def paths_figure(chart: Chart, paths: Sequence[Curve], measured: Mapping[str, Curve]) -> Any:
    """The first coordinates against time, with any measurements of them, by name."""
    shown = chart.coordinates[:MOST_PANELS]
    figure = new_figure(8, 1 + 1.6 * len(shown))
    for k, axes in enumerate(figure.subplots(len(shown), sharex=True, squeeze=False)[:, 0]):
        for t, z in paths[:MOST_CURVES]:
            axes.plot(t, z[:, k])
        axes.set(ylabel=label(shown[k]))
        if shown[k].name in measured:
            t, values = measured[shown[k].name]
            # A wild reading would flatten all the rest.
            low, high = np.nanquantile(values, [0.02, 0.98])
            near = np.abs(values - (low + high) / 2) <= 2 * (high - low)
            axes.plot(t[near], values[near], ".", color="0.4", markersize=3, zorder=1)
    axes.set(xlabel="time")
    return figure


def section_figure(chart: Chart, paths: Sequence[Curve], surface: sp.Expr) -> Any:
    figure = new_figure(6, 5.5)
    draw_section(figure.subplots(), chart, [z for _, z in paths], surface)
    return figure
