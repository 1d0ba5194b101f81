"""A scikit-learn regressor, for `GridSearchCV` and `cross_val_score`. It needs the extra `sklearn`."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
import sympy as sp
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils.validation import check_is_fitted, validate_data

from symham.declare.system import System
from symham.dynamics.states import as_states
from symham.kernels import LengthScale, with_length_scale
from symham.learning.problem import KernelChoice, Ridge, checked_kernel
from symham.model.solver import fit
from symham.runtime.states import checked_states, matched_labels
from symham.tables.data import names_of


class HamiltonianRegressor(MultiOutputMixin, RegressorMixin, BaseEstimator):
    """Predicts (n, d) velocities from (n, d) states, as the vector field of a learned Hamiltonian.

    The arguments are those of `symham.fit`, and whatever is `None` is tuned.

    Args:
        length_scale: Fills in or replaces the kernel's length scale, so that a grid can range over numbers.
        inputs: Symbols, `symham.time` among them if it is used, whose columns follow the coordinates in `X`.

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
        inputs: Sequence[sp.Symbol] = (),
    ) -> None:
        self.system = system
        self.kernel = kernel
        self.ridge = ridge
        self.method = method
        self.length_scale = length_scale
        self.forces = forces
        self.known = known
        self.estimate = estimate
        self.inputs = inputs

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        energies: ArrayLike | None = None,
    ) -> Self:
        """Learn from (n, d) states `X` and velocities `y`. Data frames are matched by column name."""
        states, inputs = self._split(X)
        options: dict[str, Any] = {"forces": self.forces, "known": self.known, "estimate": self.estimate}
        options |= {"weights": sample_weight, "inputs": inputs, "energies": energies}
        self.model_ = fit(self.system, states, y, self._kernel(), self.ridge, self.method, **options)
        self.n_features_in_ = self.system.dimension + len(self.inputs)
        validate_data(self, X, skip_check_array=True)
        # Named scorers compare predictions with `y` column by column.
        names, labels = names_of(self.system), list(getattr(y, "columns", ()))
        matched = matched_labels(y, names, "y", "_dot") if labels else None
        self._order = np.argsort([labels.index(label) for label in matched] if matched else range(len(names)))
        return self

    def predict(self, X: ArrayLike, return_std: bool = False) -> Any:
        """The (n, d) velocities, and with `return_std` also their posterior standard deviations.

        Their columns are in the order of those of `y` in `fit`.
        """
        check_is_fitted(self)
        points = self._split(self._named(X))
        velocities = self.model_.vector_field(*points)[..., self._order]
        if return_std:
            return velocities, self.model_.vector_field_std(*points)[..., self._order]
        return velocities

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """R squared of the field as a whole: 1 less its summed squared errors over its summed variances."""
        predicted = np.atleast_2d(self.predict(X))
        observed = as_states(y, self.system.chart, "y", "_dot")[0]
        if matched_labels(y, names_of(self.system), "y", "_dot"):
            observed = observed[:, self._order]
        weights = np.ones(len(observed)) if sample_weight is None else np.asarray(sample_weight)
        mean = np.average(observed, axis=0, weights=weights)
        weights = np.repeat(weights, len(mean))
        return r2_score((observed - mean).ravel(), (predicted - mean).ravel(), sample_weight=weights)

    def _named(self, X: Any) -> Any:
        """After a fit to a data frame, scikit-learn takes a plain array to have that frame's columns."""
        names = getattr(self, "feature_names_in_", ())
        if isinstance(X, np.ndarray | list) and np.shape(X)[-1:] == (len(names),):
            return dict(zip(names, np.transpose(X), strict=True))
        return X

    def _split(self, X: Any) -> tuple[Any, dict[sp.Symbol, np.ndarray] | None]:
        """The states and the inputs."""
        if not self.inputs:
            return X, None
        rows = checked_states(X, names_of(self.system) + names_of(self.inputs), "X")[0]
        d = self.system.dimension
        return rows[:, :d], dict(zip(self.inputs, rows[:, d:].T, strict=True))

    def _kernel(self) -> KernelChoice:
        kernel = None if self.length_scale is None else checked_kernel(self.kernel)
        return self.kernel if kernel is None else with_length_scale(kernel, self.length_scale)
