"""Where a given kernel's search should start again: at the scales on which its residuals still agree."""

from dataclasses import replace

import numpy as np

from symham.dynamics.field import Field
from symham.learning.evidence import Samples
from symham.learning.frames import Frames
from symham.learning.knobs import Knobs
from symham.learning.neighbours import CLEAR, Cells

_MOST_ENTRIES = 2e7


def knobs_for_ripples(fitted: Field, knobs: Knobs, samples: Samples) -> Knobs | None:
    """Knobs that start from a fit's settings, but with short scales for features that leave a ripple."""
    frames, layout = Frames(fitted, samples.states), fitted.layout
    settings = np.array([setting.value for setting in layout.settings], float)
    start, tunable = settings.copy(), {setting for group in knobs.groups for setting in group}
    residuals = samples.residuals(fitted)
    for k, part in enumerate(layout.parts):
        if len(part.sites) * part.formula.width * residuals.size > _MOST_ENTRIES:
            continue
        points = frames.points(k)
        pulls = np.einsum("ndm,nd->nm", samples.whitening(frames)(frames.dense(k)), residuals).reshape(
            points.shape
        )
        for setting, feature in part.lengths:
            scores = (cells := Cells(points[:, [feature]])).agreement(pulls[:, [feature]])[0]
            if setting in tunable and scores.max() > CLEAR:
                start[setting] = min(start[setting], 2 * cells.width(int(scores.argmax())) or np.inf)
    if np.array_equal(start, settings):
        return None
    # Beside a short scale, a very long one would hide its feature altogether.
    lengths = [setting for part in layout.parts for setting, _ in part.lengths if setting in tunable]
    start[lengths] = np.minimum(start, knobs.base)[lengths]
    return replace(knobs, base=start * knobs.base / knobs.settings(knobs.start))
