"""Learn Hamiltonian dynamics from data, with solvers generated from a SymPy declaration."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Names load on first use, so that `symham --help` imports neither SymPy nor Numba.
_HOMES = {
    "errors": "SymhamError InputError DeclarationError FileError LimitError NumericalError",
    "symbolic.chart": "Chart",
    "symbolic.system": "System PoissonSystem",
    "symbolic.proof": "Verdict",
    "symbolic.brackets": "hat",
    "symbolic.lagrangian": "lagrangian_system",
    "symbolic.casimirs": "Casimirs",
    "symbolic.symmetry": "Symmetry",
    "symbolic.kernel": "Kernel",
    "symbolic.manifold": "Manifold",
    "symbolic.family": "Family",
    "derivation.gram": "derive",
    "dynamics": "Dynamics exact",
    "model": "Model",
    "learning.solver": "Solver generate fit",
    "learning.problem": "Schedule",
    "learning.fitting": "UndeterminedWarning",
    "learning.validation": "cross_validate",
    "learning.convergence_study": "convergence field_error",
    "simulation": "ExtrapolationWarning IntegrationError",
    "files.data": "read_states read_samples read_trajectories",
    "trajectories": "fit_trajectories",
    "files.models": "load",
    "geometry": "geodesics Geodesics tangent_pca kernel_pca kernel_manifold tangent_projection "
    "VariationalPrinciple",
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
