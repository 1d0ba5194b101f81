"""The local laws that `Kernel.summed_over` learns: reading them, and moving them to another system."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import sympy as sp
from numpy.typing import ArrayLike

from symham.algebra.expressions import shown
from symham.declare.kernel import Kernel, OnSites
from symham.declare.kernel_parts import ENERGY_LEVEL, numbered
from symham.declare.poisson import PoissonSystem
from symham.declare.system import System
from symham.dynamics.field import Field
from symham.errors import DeclarationError, InputError
from symham.learning.fitted import Fitted, Report
from symham.learning.problem import Problem
from symham.runtime.functionals import PairLoops


def site_energy(model: Fitted, features: ArrayLike, part: int = 0) -> Any:
    """One part's local function at (m,) or (n, m) values of a site's features."""
    parts = model.layout.parts
    if part not in range(len(parts)):
        raise InputError(f"The kernel has {len(parts)} parts, numbered from 0, so there is no part {part!r}.")
    formula, level = parts[part].formula, _level(model)
    u, v = (numbered(letter, formula.width - len(level)) for letter in "uv")
    plain = formula.expression.xreplace({numbered(x, formula.width)[-1]: sp.S.Zero for x in "uv" if level})
    kernel = Kernel(plain, u, v, dict(zip(formula.settings, model.loops[part].settings, strict=True)))
    function = model.loops[part].averaged(model.expansions[part])
    return Field(PoissonSystem(u, {}), kernel=kernel, expansions=(function,), constants=level).hamiltonian(
        features
    )


def moved_to(
    model: Fitted,
    system: System,
    sites: Sequence[Sequence[Sequence[sp.Expr]]],
    known: sp.Expr | None,
    forces: Sequence[Sequence[sp.Expr]],
) -> Fitted:
    """A model's local laws on another system, given its sites, its known part and its forces."""
    if (known is None and model.known != model.casimir_correction) or len(forces) != len(model.forces):
        raise InputError(
            f"The model's known part, {shown(model.known, 60)}, and its {len(model.forces)} forces are "
            "written in its own coordinates. Give them for the new system, as `known` and `forces`."
        )
    if model.layout.unknown_forces:
        raise InputError("An unknown force belongs to no site, so a model that has one cannot be moved.")
    blank = Problem.declared(
        system,
        _with_sites(model.kernel, sites),
        forces=forces,
        known=known.xreplace(model.constants) if isinstance(known, sp.Expr) else known,
        inputs=model.inputs,
    ).blank
    blank = replace(blank, constants=_level(model))
    if [part.formula for part in blank.layout.parts] != [part.formula for part in model.layout.parts]:
        raise DeclarationError("The new sites must have the same features as the old, and be more than one.")
    estimates = {s.name: model.parameters[s] for s in model.report.parameter_errors}
    blank = blank.with_values({s: estimates[s.name] for s in blank.parameters if s.name in estimates})
    functions = tuple(map(PairLoops.averaged, model.loops, model.expansions))
    fitted = replace(blank, expansions=functions, force_coefficients=model.force_coefficients)
    growth = np.sqrt(len(blank.form.features) / len(model.form.features))
    floors = model.rounding_floor, model.energy_floor * growth
    report = model.report
    return Fitted.of(
        fitted, Report(report.ridge, report.method, force_errors=report.force_errors, floors=floors)
    )


def _level(model: Fitted) -> dict[sp.Symbol, float]:
    """What tells a kernel that its centres hold values too, as they do after a fit to energies."""
    return {ENERGY_LEVEL: 0.0} if ENERGY_LEVEL in model.constants else {}


def _with_sites(kernel: Kernel | None, sites: Sequence[Any]) -> Kernel:
    pending = list(sites)

    def moved(piece: Kernel) -> Kernel | None:
        if not isinstance(piece, OnSites):
            return None
        if not pending:
            raise InputError(f"Give the new sites of {piece} too.")
        return piece.kernel.summed_over(pending.pop(0))

    result = kernel and kernel.mapped(moved)
    if pending or result is None or not sites:
        raise InputError(
            f"Expected sites for each summed_over in the kernel {kernel}, but got {len(sites)} lists."
        )
    return result
