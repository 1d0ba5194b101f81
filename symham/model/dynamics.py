"""`Dynamics`: a compiled field with all that users can do with one.

What needs the code that fits is imported on use, since `exact` starts a third sooner without it.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any, Self

import numpy as np
import sympy as sp
from numpy.typing import ArrayLike

from symham.algebra.expressions import declared, time
from symham.declare.system import System
from symham.dynamics.equilibria import Equilibrium, equilibria
from symham.dynamics.field import Field, checked_system
from symham.dynamics.inputs import Inputs, declared_forces, declared_inputs
from symham.dynamics.recharting import in_chart
from symham.dynamics.simulation import RightHandSide, crossings, flow_jacobian, lyapunov, simulate
from symham.export.models import export
from symham.runtime.atomic import StrPath
from symham.runtime.functionals import Array


class Dynamics(Field):
    """A Hamiltonian on a system, compiled: what `exact` returns, and what a model is beside its data."""

    def simulate(self, z0: ArrayLike, t: ArrayLike, **options: Any) -> Array:
        """The states at the times ``t``, from ``z0`` at ``t[0]``: (len(t), d), or (n, len(t), d).

        The reference describes the options under `simulate`.
        """
        return simulate(self, z0, t, **options)

    def crossings(
        self, z0: ArrayLike, span: ArrayLike, expr: sp.Expr, direction: int = 0, **options: Any
    ) -> Any:
        """``(times, states)`` where ``expr`` passes zero, upward for 1 and downward for -1, or a list."""
        return crossings(self, z0, span, expr, direction, **options)

    def flow_jacobian(self, z0: ArrayLike, t: ArrayLike, **options: Any) -> Array:
        """The derivative of `simulate` in ``z0``: (len(t), d, d), or (n, len(t), d, d)."""
        return flow_jacobian(self, z0, t, **options)

    def lyapunov(self, z0: ArrayLike, duration: float, **options: Any) -> Array:
        """All d exponents over this time, largest first: (d,), or (n, d)."""
        return lyapunov(self, z0, duration, **options)

    def equilibria(self, near: ArrayLike, inputs: Inputs = None) -> list[Equilibrium]:
        """The distinct equilibria found from the states ``near``, each on the leaf of its start."""
        deviation = partial(std, inputs=inputs) if (std := getattr(self, "vector_field_std", None)) else None
        return equilibria(self, near, inputs, deviation)

    def right_hand_side(self, inputs: Inputs = None) -> RightHandSide:
        """The function ``f(t, z)`` that `scipy.integrate.solve_ivp` takes."""
        return RightHandSide(self, inputs)

    def force_values(self, z: ArrayLike, inputs: Inputs = None) -> Array:
        """Each force's factor at each state: shape (k,) or (n, k). An ordinary force's is its coefficient."""
        from symham.learning.forces import force_values

        return force_values(self, z, inputs)

    def states_of(self, run: Any) -> Array:
        """The (n, d) states behind a new run, given as in `fit_trajectories`, with the model held fixed."""
        from symham.trajectories.states import states_of

        return states_of(self, run)

    def save(self, path: StrPath) -> None:
        """Write these dynamics and their declaration to one file, which `symham.load` opens."""
        from symham.files import models as files
        from symham.learning.fitted import Fitted, Report

        files.save(self if isinstance(self, Fitted) else Fitted.of(self, Report()), path)

    def export(self, path: StrPath) -> None:
        """Write a module that evaluates and simulates these dynamics with NumPy and Numba alone."""
        export(self, path)

    def in_chart(self, chart: Any, old_coordinates: Sequence[sp.Expr] | None = None) -> Self:
        """The same dynamics in another chart of the same embedding."""
        return in_chart(self, chart, old_coordinates)


def exact(
    system: System, H: sp.Expr, forces: Sequence[Sequence[sp.Expr]] = (), inputs: Sequence[sp.Symbol] = ()
) -> Dynamics:
    """A known Hamiltonian, compiled, with a model's `hamiltonian`, `vector_field` and `simulate`.

    Args:
        system: The system.
        H: The Hamiltonian. It may hold `time` and the inputs, and so may the forces.
        forces: Vector fields, each of d expressions, that are added as they are.
        inputs: Symbols for signals from outside.
    """
    inputs = declared_inputs(inputs, checked_system(system).symbols)
    symbols = (*system.symbols, *inputs, time)
    dynamics = Dynamics(
        system,
        declared(H, symbols, "the Hamiltonian"),
        forces=(fields := declared_forces(forces, system.dimension, symbols)),
        force_coefficients=np.ones(len(fields)),
        inputs=inputs,
    )
    dynamics.theta  # noqa: B018  # A missing value is refused now, and not at the first call.
    return dynamics
