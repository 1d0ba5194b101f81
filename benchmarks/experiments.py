"""A catalogue entry's data at some size, with symham's fit and the baseline's."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from baseline import Baseline, BaselineModel

import symham as sh


@dataclass(frozen=True)
class Experiment:
    """One of the paper's five experiments, at its length scale and its schedule of ridges."""

    name: str
    samples: int
    noise: float = 0.0

    @cached_property
    def example(self):
        return sh.catalog.get(self.name)

    @cached_property
    def data(self) -> tuple[np.ndarray, np.ndarray]:
        z = self.example.sample(self.samples)
        zdot = sh.exact(self.example.system, self.example.hamiltonian).vector_field(z)
        return z, zdot + self.noise * np.random.default_rng(1).standard_normal(z.shape)

    @cached_property
    def baseline(self) -> Baseline:
        return Baseline(self.example.system)

    @property
    def settings(self) -> tuple[float, float]:
        """The length scale and the ridge."""
        return self.example.paper.length_scale, self.example.paper.ridge(self.samples)

    def fit(self, method: str = "auto") -> sh.Model:
        length_scale, ridge = self.settings
        return sh.fit(self.example.system, *self.data, sh.kernels.Gaussian(length_scale), ridge, method)

    def baseline_fit(self) -> BaselineModel:
        return self.baseline.fit(*self.data, *self.settings)
