"""Learn Hamiltonian dynamics from data, with solvers generated from a SymPy declaration."""

from importlib import import_module
from typing import Any

__version__ = "0.2.0"

# Names load on first use, so that `symham --help` imports neither SymPy nor Numba.
_HOMES = {
    "errors": "SymhamError InputError DeclarationError FileError LimitError NumericalError "
    "FitWarning UndeterminedWarning",
    "algebra.expressions": "time",
    "algebra.proof": "Verdict",
    "declare.chart": "Chart",
    "dynamics.unknown_forces": "unknown_force",
    "declare.poisson": "PoissonSystem",
    "declare.system": "System",
    "declare.lagrangian": "lagrangian_system",
    "declare.casimirs": "Casimirs",
    "declare.symmetry": "Symmetry",
    "declare.kernel": "Kernel",
    "brackets": "hat",
    "dynamics.equilibria": "Equilibrium",
    "derivation.gram": "derive",
    "integrators.forecast": "ExtrapolationWarning",
    "integrators.signals": "Signal",
    "integrators.outcome": "IntegrationError",
    "learning.problem": "Schedule",
    "tables.data": "read_states read_samples read_trajectories",
    "model.dynamics": "Dynamics exact",
    "model.fitted": "Model load",
    "model.solver": "Solver generate fit",
    "model.trajectories": "fit_trajectories",
    "model.validation": "cross_validate",
    "model.studies": "convergence field_error",
    "discovery.discovering": "discover",
    "discovery.result": "Discovery",
    "geometry.manifold": "Manifold",
    "geometry.family": "Family",
    "geometry.geodesic": "geodesics Geodesics",
    "geometry.tangent_components": "tangent_pca",
    "geometry.kernel_components": "kernel_pca",
    "geometry.features": "kernel_manifold tangent_projection",
    "geometry.variational": "VariationalPrinciple",
}
_NAMES = {name: home for home, names in _HOMES.items() for name in names.split()}
_MODULES = ("brackets", "catalog", "families", "formulas", "gauge", "kernels", "plot", "symmetries")

__all__ = [*_NAMES, *_MODULES]


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"symham.{name}")
    if name in _NAMES:
        globals()[name] = value = getattr(import_module(f"symham.{_NAMES[name]}"), name)
        return value
    raise AttributeError(f"module 'symham' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
