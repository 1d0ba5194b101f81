"""Ways to build systems: from Lie algebras, symplectic forms, Casimirs and other systems."""

from symham.brackets.constructions import (
    canonical,
    from_casimir,
    from_symplectic_form,
    hat,
    lie_poisson,
    product,
)
from symham.brackets.dissipation import dissipative, gradient_flow

__all__ = [
    "canonical",
    "dissipative",
    "from_casimir",
    "from_symplectic_form",
    "gradient_flow",
    "hat",
    "lie_poisson",
    "product",
]
