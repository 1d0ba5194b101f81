"""The first place at which a polynomial on [0, 1] turns negative.

Polynomials are given by their Bernstein coefficients, which change sign at least as often as they do. So no
pair of roots is missed, however close.
"""

import math
from typing import Any

import numpy as np

from symham.integrators.vectors import copy, keep_small
from symham.runtime.jit import compiled
from symham.runtime.pointers import at, scratch

MOST_TERMS = 32
NEVER = 2.0
ROUNDING = 1e-14  # Of the largest coefficient: a dip of less is none.
BINOMIALS = np.array([[math.comb(n, k) for k in range(MOST_TERMS)] for n in range(MOST_TERMS)], np.float64)


@compiled
def from_powers(terms: Any, degree: int) -> None:
    """Turn the coefficients of powers into Bernstein's."""
    keep_small()
    for k in range(degree + 1):
        terms[k] /= BINOMIALS[degree, k]
    for first in range(1, degree + 1):
        for k in range(degree, first - 1, -1):
            terms[k] += terms[k - 1]


@compiled
def _root(terms: Any, degree: int, x: float) -> tuple[float, float]:
    """The only root and the slope there, by Newton's method in a bracket, from the guess x."""
    keep_small()
    low, high, slope, binomials = 0.0, 1.0, 0.0, at(BINOMIALS, degree * MOST_TERMS)
    for _ in range(60):
        value, slope, power = terms[0], 0.0, 1.0
        for k in range(1, degree + 1):
            term = binomials[k] * terms[k] * power
            value, slope, power = value * (1 - x) + term * x, slope * (1 - x) - value + k * term, power * x
        low, high = (x, high) if value > 0 else (low, x)
        move = value / slope
        if abs(move) <= 1e-9 * x:
            return min(x - move, 1.0), slope
        x = x - move if low < x - move < high else (low + high) / 2
    return x, slope


@compiled
def first_exit(terms: Any, degree: int) -> tuple[float, float]:
    """The root after which the polynomial first falls below zero, or NEVER, and its slope there."""
    keep_small()
    rest, left, right = scratch(MOST_TERMS), scratch(MOST_TERMS), scratch(MOST_TERMS)
    copy(rest, terms, degree + 1)
    start, share = 0.0, 1.0
    for _ in range(1000):
        copy(left, rest, degree + 1)
        copy(right, rest, degree + 1)
        for first in range(1, degree + 1 if share < 1 else 0):  # De Casteljau's split.
            for k in range(degree + 1 - first):
                right[k] += share * (right[k + 1] - right[k])
            left[first] = right[0]
        floor = 0.0
        for k in range(degree + 1):
            floor = min(floor, -ROUNDING * abs(left[k]))
        risen, fall, returns = False, -1, False
        for k in range(degree + 1):
            returns |= fall >= 0 and left[k] > 0
            risen |= left[k] > 0
            fall = k if fall < 0 and left[k] < floor else fall
        width = share * (1 - start)
        if fall < 0:
            if share == 1:
                break
            start, share, rest, right = start + width, min(2 * share / (1 - share), 1.0), right, rest
        elif fall == 0 or not risen or share < 1e-15:
            return start, degree * (left[1] - left[0]) / width if fall else 0.0
        elif returns or left[degree] >= floor:
            share /= 2
        else:
            before = max(left[fall - 1], 0.0)
            root, slope = _root(left, degree, max(fall - 1 + before / (before - left[fall]), 1e-3) / degree)
            return start + root * width, slope / width
    return NEVER, 0.0
