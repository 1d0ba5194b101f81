"""Trajectories by heyoka's Taylor integrators, with fast mathematics and straight-line code."""

import copy
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import heyoka as hy
import numpy as np
import sympy as sp

from symham.runtime.threads import thread_count


def _system(example):
    """The field as one would type it: numbers put in, and no sum that SymPy has multiplied by a number."""
    system, values = example.system, example.system.parameters
    field = system.hamiltonian_vector_field(example.hamiltonian).subs(values)
    names = {symbol: sp.Symbol(f"z{i}") for i, symbol in enumerate(system.coordinates)}
    typed = (sp.factor_terms(sp.signsimp(x), fraction=False).xreplace(names) for x in field)
    floats = (x.xreplace({r: sp.Float(r) for r in x.atoms(sp.Rational) if r.q > 2}) for x in typed)
    return [(hy.from_sympy(name), hy.from_sympy(x)) for name, x in zip(names.values(), floats, strict=True)]


class Heyoka:
    """For one example. `planets` gives the masses of a system for which heyoka has equations of its own."""

    def __init__(self, example, planets=None):
        self.system, self.order = (
            _system(example) if planets is None else None,
            np.arange(example.system.dimension),
        )
        if planets is not None:
            gravity, masses = planets
            self.system = hy.model.nbody(len(masses), masses=masses, Gconst=gravity)
            self.order = self.order.reshape(2, -1, 3).transpose(1, 0, 2).ravel()
        self._integrator = cache(self._integrator)

    def _integrator(self, tolerance, width):
        options, d = {"tol": tolerance, "fast_math": True}, len(self.order)
        if width == 1:
            return [hy.taylor_adaptive(self.system, np.ones(d), **options)]
        first = hy.taylor_adaptive_batch(self.system, np.ones((d, width)), **options)
        return [first, *(copy.deepcopy(first) for _ in range(thread_count() - 1))]

    def ends(self, starts, duration, tolerance, width=1):
        """The (n, d) states after this time. With a `width`, which must divide n, on all threads."""
        integrators, starts = self._integrator(tolerance, width), starts[:, self.order]
        ends = np.empty_like(starts)

        def work(thread):
            integrator = integrators[thread]
            for first in range(thread * width, len(starts), len(integrators) * width):
                rows = slice(first, first + width) if width > 1 else first
                integrator.state[:] = starts[rows].T
                integrator.set_time(0.0) if width > 1 else setattr(integrator, "time", 0.0)
                integrator.propagate_until(duration)
                ends[rows] = integrator.state.T

        if len(integrators) == 1:
            work(0)
        else:
            with ThreadPoolExecutor(len(integrators)) as pool:
                list(pool.map(work, range(len(integrators))))
        return ends[:, np.argsort(self.order)]
