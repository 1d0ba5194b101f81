"""Stand-alone modules that need only NumPy and Numba."""
