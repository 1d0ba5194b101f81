"""Expressions in a model's symbols, evaluated at states by generated code."""

from collections.abc import Sequence

import numpy as np
import sympy as sp

from symham.codegen.routines import compile_routine
from symham.dynamics import Dynamics
from symham.errors import InputError
from symham.runtime.functionals import Array
from symham.symbolic.expressions import shown


def values_of(exprs: Sequence[sp.Expr], dynamics: Dynamics, states: Array) -> Array:
    """The (n, len(exprs)) values at (n, d) states. One that is not finite is refused."""
    if not exprs:
        return np.empty((len(states), 0))
    routine = dynamics.form.routine("values", "The values of some expressions.", exprs)
    values = compile_routine(routine)(states, dynamics.theta)
    if not np.isfinite(values).all():
        row, column = np.argwhere(~np.isfinite(values))[0]
        raise InputError(f"{shown(exprs[column])} is not finite at the state {states[row].tolist()}.")
    return values
