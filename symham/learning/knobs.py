"""The kernel settings that a fit may turn, on scales that do not depend on the data's units."""

from dataclasses import dataclass

import numpy as np
import sympy as sp

from symham.dynamics.field import Field
from symham.learning.frames import Frames
from symham.runtime.functionals import Array

# Positions are powers of two. That of a kernel's length scales is relative to its features' half-widths.
LENGTHS, OTHERS, ONE_FEATURE = (-8.0, 7.0), (-40.0, 40.0), (-4.0, 6.0)

_FEW_STATES = 24

Position = tuple[float, ...]


@dataclass(frozen=True, eq=False)
class Knobs:
    """The settings to tune, in groups that move together.

    A kernel's length scales are a group. Last come groups of one, which let a feature depart from the rest.

    Attributes:
        base: The value of each setting at position zero.
        groups: The settings in each group.
        bounds: The range of each group's position.
    """

    base: Array
    groups: tuple[list[int], ...]
    bounds: tuple[tuple[float, float], ...]

    @classmethod
    def of(cls, dynamics: Field, states: Array) -> "Knobs":
        layout, frames = dynamics.layout, Frames(dynamics, states)
        half_widths = {
            setting: half_width(frames.points(k)[:, feature]) * np.sqrt(max(len(part.lengths) / 3, 1))
            for k, part in enumerate(layout.parts)
            for setting, feature in part.lengths
        }
        groups: dict[sp.Symbol, list[int]] = {}
        for k, setting in enumerate(layout.settings):
            if setting.value is None:
                groups.setdefault(setting.symbol, []).append(k)
        base = [
            half_widths.get(k, 1.0) if s.value is None else s.value for k, s in enumerate(layout.settings)
        ]
        for k, amplitude in _amplitudes(frames, base).items():
            base[k] = layout.settings[k].value or amplitude
        if len(layout.parts) > 1:
            base = _balanced(dynamics, states[:: len(states) // _FEW_STATES + 1], base)
        bounds = [LENGTHS if group[0] in half_widths else OTHERS for group in groups.values()]
        singles = [[k] for group in groups.values() if len(group) > 1 for k in group]
        return cls(
            np.array(base, float), (*groups.values(), *singles), (*bounds, *[ONE_FEATURE] * len(singles))
        )

    def of_kind(self, *kinds: tuple[float, float]) -> list[int]:
        return [knob for knob, bounds in enumerate(self.bounds) if bounds in kinds]

    @property
    def start(self) -> Position:
        return tuple(2.0 if bounds == LENGTHS else 0.0 for bounds in self.bounds)

    def settings(self, position: Position) -> Array:
        settings = self.base.copy()
        for group, power in zip(self.groups, position, strict=True):
            settings[group] *= 2.0**power
        return settings


def _balanced(dynamics: Field, states: Array, base: list[float]) -> list[float]:
    """With each open weight of a whole part such that it is as strong as the first, whatever the units."""
    layout, settings = dynamics.layout, np.array(base, float)
    weights = [
        (k, position)
        for k, part in enumerate(layout.parts)
        for symbol, position in zip(part.formula.settings, part.settings, strict=True)
        if layout.settings[position].value is None
        and not part.levers
        and not (part.formula.expression / symbol).has(symbol)
        and sum(position in other.settings for other in layout.parts) == 1
    ]
    if weights := list(dict(weights).items()):
        rows = Frames(dynamics, states).components(np.zeros((len(states), dynamics.system.dimension, 1)))
        parts = zip(rows.importance, dynamics.loops_for(settings), rows.atoms, strict=True)
        traces = np.array([importance @ loops.diagonal(atoms) for importance, loops, atoms in parts])
        first = traces[next((k for k in range(len(traces)) if k not in dict(weights)), 0)]
        for k, position in weights:
            settings[position] *= first / traces[k] if 0 < first < np.inf and 0 < traces[k] < np.inf else 1
    return settings.tolist()


def _amplitudes(frames: Frames, base: list[float]) -> dict[int, float]:
    """Those at which each unknown force is as strong as the kernel's first summand, whatever the units."""
    if not any(part.levers for part in frames.parts):
        return {}
    spreads, energy = np.array(list(map(half_width, frames.states.T))), 0.0
    forces: dict[int, float] = {}
    for k, part in enumerate(frames.parts):
        squares = np.mean((frames.dense(k) / spreads[:, None]) ** 2, axis=0).sum(axis=0)
        energy += sum(squares[f] / (4 * base[s]) ** 2 for s, f in part.lengths if f in part.energy_features)
        forces |= {lever.amplitude: float(squares[lever.feature]) or 1.0 for lever in part.levers}
    return {setting: (energy or next(iter(forces.values()))) / square for setting, square in forces.items()}


def half_width(feature: Array) -> float:
    """That of a uniform variable with the same spread. A constant feature has only its size to go by."""
    spread, size = np.sqrt(3) * feature.std(), np.abs(feature).max()
    return float(spread if spread > 1e-13 * size else size or 1.0)


def has_unknowns(dynamics: Field) -> bool:
    return any(setting.value is None for setting in dynamics.layout.settings)
