"""Arrays that vector instructions read at full speed."""

import numpy as np


def aligned(*pieces: np.ndarray) -> np.ndarray:
    """Vectors joined into one that starts on a cache line."""
    length = sum(map(len, pieces))
    memory = np.empty(length + 8)
    return np.concatenate(pieces, out=memory[-memory.ctypes.data // 8 % 8 :][:length])
