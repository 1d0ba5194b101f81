"""A scikit-learn regressor, for `GridSearchCV` and `cross_val_score`. It needs the extra `sklearn`."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
import sympy as sp
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
from sklearn.utils.validation import check_is_fitted

from symham.declare.system import System
from symham.dynamics.states import as_states
from symham.kernels import LengthScale, with_length_scale
from symham.learning.problem import KernelChoice, Ridge, checked_kernel
from symham.model.solver import fit


class HamiltonianRegressor(MultiOutputMixin, RegressorMixin, BaseEstimator):
    """Predicts (n, d) velocities from (n, d) states, as the vector field of a learned Hamiltonian.

    The arguments are those of `symham.fit`, and whatever is `None` is tuned.

    Args:
        length_scale: Fills in or replaces the kernel's length scale, so that a grid can range over numbers.

    Attributes:
        model_: The fitted `Model`.
    """

    def __init__(
        self,
        system: System,
        kernel: KernelChoice = None,
        ridge: Ridge = None,
        method: str = "auto",
        *,
        length_scale: LengthScale = None,
        forces: Sequence[Sequence[sp.Expr]] = (),
        known: sp.Expr | None = None,
        estimate: Mapping[sp.Symbol, float] | None = None,
    ) -> None:
        self.system = system
        self.kernel = kernel
        self.ridge = ridge
        self.method = method
        self.length_scale = length_scale
        self.forces = forces
        self.known = known
        self.estimate = estimate

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Learn from (n, d) states `X` and velocities `y`. Data frames are matched by column name."""
        knowledge: dict[str, Any] = {"forces": self.forces, "known": self.known, "estimate": self.estimate}
        self.model_ = fit(
            self.system, X, y, self._kernel(), self.ridge, self.method, weights=sample_weight, **knowledge
        )
        self.n_features_in_ = self.system.dimension
        return self

    def predict(self, X: ArrayLike, return_std: bool = False) -> Any:
        """The (n, d) velocities, and with `return_std` also their posterior standard deviations."""
        check_is_fitted(self)
        velocities = self.model_.vector_field(X)
        return (velocities, self.model_.vector_field_std(X)) if return_std else velocities

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """R squared, averaged over the components. The columns of a data frame `y` may be in any order."""
        velocities: np.ndarray = as_states(y, self.system.chart, "y", "_dot")[0]
        return super().score(X, velocities, sample_weight)

    def _kernel(self) -> KernelChoice:
        kernel = None if self.length_scale is None else checked_kernel(self.kernel)
        return self.kernel if kernel is None else with_length_scale(kernel, self.length_scale)
