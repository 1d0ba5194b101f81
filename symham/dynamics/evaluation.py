"""Expressions in a model's symbols, evaluated at states by generated code."""

from collections.abc import Callable, Sequence

import numpy as np
import sympy as sp

from symham.algebra.expressions import shown
from symham.codegen.routines import compile_routine
from symham.dynamics.field import Field
from symham.errors import InputError
from symham.runtime.functionals import Array
from symham.runtime.states import SingularStateError


def values_of(exprs: Sequence[sp.Expr], dynamics: Field, states: Array) -> Array:
    """The (n, len(exprs)) values at (n, d) states. One that is not finite is refused."""
    if not exprs:
        return np.empty((len(states), 0))
    routine = dynamics.form.routine("values", "The values of some expressions.", exprs)
    values = compile_routine(routine)(states, dynamics.theta)
    if not np.isfinite(values).all():
        row, column = np.argwhere(~np.isfinite(values))[0]
        raise InputError(f"{shown(exprs[column])} is not finite at the state {states[row].tolist()}.")
    return values


def nan_where_refused(
    function: Callable[[Array], Array], states: Array, shape: tuple[int, ...] = ()
) -> Array:
    """A function's values, each of some shape, with NaN at the states that it refuses or that hold NaN."""
    answers, pending = [], [np.flatnonzero(np.isfinite(states).all(axis=1))]
    while pending:
        try:
            if len(rows := pending.pop()):
                answers.append((rows, np.asarray(function(states[rows]), float)))
        except SingularStateError:
            pending += np.array_split(rows, 2) if len(rows) > 1 else []
    values = np.full((len(states), *(answers[0][1].shape[1:] if answers else shape)), np.nan)
    for rows, answer in answers:
        values[rows] = answer
    return values
