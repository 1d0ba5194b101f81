"""The rows of the memory for Taylor steps. Each has an entry for every lane."""

ACTIVE = 0
VERDICT = 1
NOW = 2  # The elapsed time...
BEFORE = 3  # ...and that before the last step.
UNIT = 4  # Of time, in the next series. It keeps coefficients in range.
REACHED = 5  # The last step, in the unit of its own series.
LONGEST = 6  # A bound on the next step.
LATEST = 7  # The trip's `limit`.
WANTED = 8  # The next time at which the lane needs attention.
SENSE = 9  # The direction of time.
SHORTEST = 10  # Guards ask for no shorter step.
TOLERANCE = 11
ROOM = 12  # How many allowed errors a projection may still move the state.
STEPS = 13  # In the first lane: how many steps to take at most, and then how many were left.
ORDER = 14  # Likewise for all lanes.
POINT_ROWS = 16  # The point, then the lows, the highs, the largest defects, the targets, and the series.

# The bits of a verdict.
DUE, GUARDED, INACCURATE, UNDEFINED, VANISHED = 1, 2, 4, 8, 16
