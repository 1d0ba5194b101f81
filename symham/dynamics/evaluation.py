"""Expressions in a model's symbols, evaluated at states by generated code."""

from collections.abc import Sequence

import numpy as np
import sympy as sp

from symham.algebra.expressions import shown
from symham.codegen.routines import compile_routine
from symham.dynamics.field import Field
from symham.errors import InputError
from symham.runtime.functionals import Array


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
