"""Ways to build systems: from Lie algebras, symplectic forms, Casimirs and other systems."""

from symham.brackets.constraints import dirac
from symham.brackets.constructions import (
    canonical,
    from_casimir,
    from_symplectic_form,
    hat,
    lie_poisson,
    product,
)
from symham.brackets.dissipation import dissipative, gradient_flow
from symham.brackets.jacobi import jacobiator, solve_jacobi

__all__ = [
    "canonical",
    "dirac",
    "dissipative",
    "from_casimir",
    "from_symplectic_form",
    "gradient_flow",
    "hat",
    "jacobiator",
    "lie_poisson",
    "product",
    "solve_jacobi",
]
