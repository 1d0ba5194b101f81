"""What all pictures share: new axes, labels, colour scales and colour bars."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import sympy as sp
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm, Normalize
from matplotlib.mathtext import MathTextParser

DECADES = 16


def axes_or_new(ax: Axes | None, projection: str | None = None) -> Any:
    """`ax`, or the axes of a new figure."""
    return plt.figure(layout="constrained").add_subplot(projection=projection) if ax is None else ax


def label(expression: sp.Basic) -> str:
    """Mathematics where Matplotlib can set it, and otherwise plain text: a symbol may have any name."""
    typeset = f"${sp.latex(expression)}$"
    try:
        if typeset.count("$") == 2:
            MathTextParser("path").parse(typeset)
            return typeset
    except ValueError:
        pass
    return plain(str(expression))


def plain(text: str) -> str:
    """Text that Matplotlib will not take for mathematics."""
    return text.replace("$", r"\$")


def colour_scale(values: np.ndarray, log: bool) -> Normalize:
    """A scale over the finite values. A logarithmic one saturates near zeros and poles."""
    finite = values[np.isfinite(values)]
    if not log or not (finite > 0).any():
        return Normalize(finite.min(), finite.max())
    bottom, top = np.quantile(finite[finite > 0], [0.01, 0.99])
    return LogNorm(np.clip(bottom, top * 10.0**-DECADES, top / 10), top, clip=True)


def colour_bar(ax: Axes, colours: Any, text: str) -> None:
    """A labelled colour bar beside `ax`."""
    ends = "both" if isinstance(colours.norm, LogNorm) else "neither"
    placement: Any = {"3d": {"shrink": 0.7, "pad": 0.12}, "rectilinear": {}}.get(ax.name, {"shrink": 0.6})
    ax.figure.colorbar(colours, ax=ax, label=text, extend=ends, **placement)


def legend_above(ax: Axes) -> None:
    """A legend that covers no data."""
    spacing: Any = {"borderaxespad": 0.1, "columnspacing": 1, "handlelength": 1}
    ax.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=4, frameon=False, **spacing)
