"""The region of feature space that data supports, as a table that compiled code consults at every step.

Features are scaled so that the data spans [-1, 1] in each. The region is that box with a margin, less the
places that are far from every sample, such as the hole in a ring or the gap between two clusters.
"""

from typing import Any

import numpy as np

from symham.runtime.jit import compiled
from symham.runtime.pointers import at

MARGIN = 0.25
REACH = 0.35  # How far a supported point may be from the samples, in the root mean square over features.
MOST_LANDMARKS = 256
MOST_COMPARED = 1 << 15  # Numbers, among which landmarks are chosen.
HEAD = 3  # The table's own length, the box's half-width, and the squared radius about each landmark.


def support_table(features: np.ndarray) -> np.ndarray:
    """The table for (n, k) features of the samples: its head, the centre, the scales and the landmarks."""
    count, width = features.shape
    low, high = features.min(axis=0), features.max(axis=0)
    centre = (low + high) / 2
    scales = 1 / ((high - low) / 2 + 1e-9 * np.abs(centre) + 1e-150)
    kept = min(count, max(MOST_COMPARED // width, 2 * MOST_LANDMARKS))
    extremes = [features.argmin(axis=0), features.argmax(axis=0)]
    rows = np.concatenate([*extremes, np.random.default_rng(0).choice(count, kept, replace=False)])
    reach = REACH * np.sqrt(width)
    landmarks, gap = _cover((features[rows] - centre) * scales, min(count // 2, MOST_LANDMARKS), reach / 2)
    body = np.concatenate([centre, scales, landmarks.ravel()])
    return np.concatenate([[HEAD + len(body), 1 + MARGIN + 2 / count, (reach + gap) ** 2], body])


def _cover(points: np.ndarray, most: int, enough: float) -> tuple[np.ndarray, float]:
    """Choose the farthest point again and again. Returns the chosen, and the widest gap that they leave."""
    lengths = np.einsum("ij,ij->i", points, points)
    nearest, chosen = np.full(len(points), np.inf), list[int]()
    while len(chosen) < max(most, 1) and nearest[row := int(nearest.argmax())] > enough**2:
        chosen.append(row)
        np.minimum(
            nearest, lengths - 2 * np.einsum("ij,j->i", points, points[row]) + lengths[row], out=nearest
        )
    return points[chosen], float(np.sqrt(max(nearest.max(), 0)))


@compiled
def supports(table: Any, features: Any, width: int, count: int) -> bool:
    """Whether `count` points of `width` features each all lie in the region. They are scaled in place."""
    centre, scales = at(table, HEAD), at(table, HEAD + width)
    for k in range(count):
        point = at(features, k * width)
        for i in range(width):
            point[i] = (point[i] - centre[i]) * scales[i]
            if not abs(point[i]) <= table[1]:
                return False
        for landmark in range(HEAD + 2 * width, int(table[0]), width):
            distance = 0.0
            for i in range(width):
                distance += (point[i] - table[landmark + i]) ** 2
            if distance <= table[2]:
                break
        else:
            return False
    return True
