"""The checked evaluation of a compiled loop over many states."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from symham.errors import LimitError
from symham.runtime.states import singular_state
from symham.runtime.threads import chunks, parallel_map


def evaluated(
    loop: Callable[..., int],
    states: NDArray[np.float64],
    arguments: tuple[Any, ...],
    shape: tuple[int, ...],
    cost: float,
) -> NDArray[np.float64]:
    """The result, of the given shape for each state, of a loop that returns its first bad row or -1.

    ``cost`` is in nanoseconds a state.
    """
    try:
        out = np.empty((len(states), *shape))
    except MemoryError as error:
        raise LimitError(f"{error}. Evaluate the states in batches.") from None

    if len(states) != 1:
        parallel_map(partial(_fill, loop, states, arguments, out), chunks(len(states), cost))
    elif loop(states, *arguments, out) >= 0:
        raise singular_state(states, 0)
    return out


def _fill(loop: Callable[..., int], states: Any, arguments: tuple[Any, ...], out: Any, piece: slice) -> None:
    if (row := loop(states[piece], *arguments, out[piece])) >= 0:
        raise singular_state(states, piece.start + row)
