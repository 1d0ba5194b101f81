"""What a model file holds. The keys and the kinds named here are the format, whatever the classes are called.

A new key needs a default in its record, so that older files still open.
"""

from functools import partial
from typing import Any

import numpy as np
import sympy as sp
from scipy.sparse import csr_array

from symham import kernels
from symham.algebra.expressions import declared
from symham.algebra.matrices import Entries, declared_entries
from symham.declare import kernel
from symham.declare.chart import Chart
from symham.declare.lagrangian import LagrangianSystem
from symham.declare.parameters import declared_parameters
from symham.declare.poisson import PoissonSystem
from symham.declare.system import System
from symham.dynamics.field import Field
from symham.dynamics.unknown_forces import ForceKernel
from symham.files.codecs import (
    Choice,
    Expression,
    Keyed,
    Many,
    Maybe,
    Numbers,
    OneOrMany,
    Pair,
    Record,
    Scalar,
)
from symham.integrators.signals import Signal
from symham.learning.evidence import Noise, Samples
from symham.learning.fitted import Fitted, Report, Request, Run, Training
from symham.learning.integrals import Integrals
from symham.runtime.functionals import Functionals
from symham.solvers.lowrank import Reduction
from symham.solvers.reduced import Basis, Moments

TEXT, NUMBER, WHOLE = Scalar(str), Scalar(float), Scalar(int)
FLOATS, INTEGERS = Numbers("floats"), Numbers("integers")
SYMBOL, EXPRESSION, CONDITION = Expression(sp.Symbol), Expression(sp.Expr), Expression()
MATRIX = Keyed(Pair(SYMBOL, SYMBOL), EXPRESSION)
VALUES = Keyed(SYMBOL, Maybe(NUMBER))


def _system_parts(system: System) -> dict[str, Any]:
    def keyed(entries: Entries) -> dict[tuple[sp.Symbol, sp.Symbol], sp.Expr]:
        return {(system.coordinates[i], system.coordinates[j]): entry for (i, j), entry in entries.items()}

    return {
        "entries": keyed(system.entries),
        "metric": keyed(system.g.todok()) if system.declares_metric else None,
        "casimir_guesses": system._casimir_guesses(),
    }


def _system(
    kind: type[System],
    /,
    chart: Chart,
    entries: Any,
    metric: Any,
    parameters: Any,
    casimir_guesses: Any,
    kinetic_energy: Any = None,
) -> System:
    """The Jacobi identity was proved before saving. A guess at a Casimir is proved when it is used."""
    z = chart.coordinates
    symbols = (*z, *declared_parameters(parameters, z))
    extras: dict[str, Any] = {}
    if kind is LagrangianSystem:
        energy, half = declared(kinetic_energy, symbols, "the kinetic energy"), len(z) // 2
        extras = {"positions": z[:half], "velocities": z[half:], "kinetic_energy": energy}
    return kind._assembled(
        chart,
        declared_entries(entries, z, symbols, "the system's matrix"),
        None if metric is None else declared_entries(metric, z, symbols, "the metric"),
        parameters,
        _stated_casimirs=tuple(
            declared(guess, symbols, "a Casimir", compiled=False) for guess in casimir_guesses
        ),
        **extras,
    )


def _sparse(data: np.ndarray, indices: np.ndarray, indptr: np.ndarray, shape: tuple[int, int]) -> csr_array:
    matrix = csr_array((data, indices, indptr), shape=shape, dtype=float)
    matrix.check_format(full_check=True)
    if (np.diff(indptr) < 0).any():  # SciPy skips this for a matrix without entries.
        raise ValueError("a sparse matrix is out of order")
    return matrix


CHART = Record(
    Chart,
    lambda chart: {"embedding": chart.embedding if chart.declares_embedding else None},
    coordinates=Many(SYMBOL),
    periodic=Keyed(SYMBOL, EXPRESSION),
    bounds=Keyed(SYMBOL, Pair(Maybe(EXPRESSION), Maybe(EXPRESSION))),
    domain=Many(CONDITION),
    embedding=Maybe(Many(EXPRESSION)),
)


def _system_record(kind: type[System], **more: Any) -> Record:
    return Record(
        partial(_system, kind),
        _system_parts,
        chart=CHART,
        entries=MATRIX,
        metric=Maybe(MATRIX),
        parameters=VALUES,
        casimir_guesses=Many(EXPRESSION),
        **more,
    )


SYSTEM = Choice(subclasses=True)
SYSTEM.add("general", System, _system_record(System))
SYSTEM.add("poisson", PoissonSystem, _system_record(PoissonSystem))
SYSTEM.add("lagrangian", LagrangianSystem, _system_record(LagrangianSystem, kinetic_energy=EXPRESSION))

KERNEL, LENGTHS = Choice(), Maybe(OneOrMany(NUMBER))
_KERNELS: dict[str, tuple[type, dict[str, Any]]] = {
    "gaussian": (kernels.Gaussian, {"length_scale": LENGTHS}),
    "matern32": (kernels.Matern32, {"length_scale": LENGTHS}),
    "matern52": (kernels.Matern52, {"length_scale": LENGTHS}),
    "inverse_multiquadric": (kernels.InverseMultiquadric, {"length_scale": LENGTHS}),
    "rational_quadratic": (kernels.RationalQuadratic, {"length_scale": LENGTHS, "alpha": Maybe(NUMBER)}),
    "polynomial": (
        kernels.Polynomial,
        {"degree": WHOLE, "length_scale": LENGTHS, "centre": Maybe(Many(NUMBER))},
    ),
    "cosine": (kernels.Cosine, {"wavevector": Many(NUMBER)}),
    "formula": (
        kernel.Typed,
        {"expr": EXPRESSION, "x": Many(SYMBOL), "y": Many(SYMBOL), "parameters": VALUES},
    ),
    "constant": (kernel.Constant, {"value": Maybe(NUMBER)}),
    "sum": (kernel.Sum, {"left": KERNEL, "right": KERNEL}),
    "product": (kernel.Product, {"left": KERNEL, "right": KERNEL}),
    "sites": (kernel.OnSites, {"kernel": KERNEL, "sites": Many(Many(EXPRESSION))}),
    "force": (
        ForceKernel,
        {"kernel": KERNEL, "number": WHOLE, "amplitude": Maybe(NUMBER), "anchored": Scalar(bool)},
    ),
    "average": (kernel.Averaged, {"kernel": KERNEL, "maps": Many(Many(Pair(SYMBOL, EXPRESSION)))}),
}
for _name, (_kind, _keys) in _KERNELS.items():
    KERNEL.add(_name, _kind, Record(_kind, **_keys))

CENTRES = Record(Functionals, points=FLOATS, directions=FLOATS, order=WHOLE)

DYNAMICS = Record(
    Field,
    system=SYSTEM,
    known=EXPRESSION,
    kernel=Maybe(KERNEL),
    expansions=Many(CENTRES),
    forces=Many(Many(EXPRESSION)),
    force_coefficients=FLOATS,
    constants=Keyed(SYMBOL, NUMBER),
    casimir_correction=EXPRESSION,
    inputs=Many(SYMBOL),
    holds=Keyed(SYMBOL, TEXT),
)

REPORT = Record(
    Report,
    ridge=Maybe(NUMBER),
    method=TEXT,
    variance=NUMBER,
    parameter_errors=Keyed(SYMBOL, NUMBER),
    force_errors=Many(NUMBER),
    held=Many(SYMBOL),
    count=Maybe(NUMBER),
    floors=Maybe(Pair(NUMBER, NUMBER)),
    states=Maybe(Many(FLOATS)),
    measured=Maybe(Many(EXPRESSION)),
    forecast_error=Maybe(Keyed(TEXT, NUMBER)),
    outliers=OneOrMany(INTEGERS),
    doubts=Many(TEXT),
    unresolved=Maybe(FLOATS),
)

SPARSE = Record(_sparse, data=FLOATS, indices=INTEGERS, indptr=INTEGERS, shape=Pair(WHOLE, WHOLE))
NOISE = Record(
    Noise,
    scales=Maybe(FLOATS),
    growth=Maybe(FLOATS),
    share=NUMBER,
    energy_scale=Maybe(NUMBER),
    energy_centre=NUMBER,
)

EVIDENCE = Choice()
EVIDENCE.add(
    "velocities",
    Samples,
    Record(
        Samples,
        states=FLOATS,
        velocities=FLOATS,
        weights=Maybe(FLOATS),
        noise=NOISE,
        steadiness=Maybe(FLOATS),
        energies=Maybe(FLOATS),
    ),
)
EVIDENCE.add(
    "integrals",
    Integrals,
    Record(Integrals, states=FLOATS, weights=SPARSE, values=FLOATS, boundaries=INTEGERS),
)

SUMS = Record(
    Reduction,
    basis=Record(Basis, pivots=Many(CENTRES), triangles=Many(FLOATS)),
    moments=Record(Moments, matrix=FLOATS, rank=WHOLE, rows=WHOLE, trace=NUMBER, remaining=NUMBER),
    leeway=NUMBER,
)

REQUEST = Record(Request, structure=Scalar(bool), kernel=Maybe(KERNEL), ridge=Scalar(bool), count=NUMBER)
SIGNAL = Record(Signal, t=FLOATS, values=FLOATS, hold=Maybe(TEXT))
RUN = Record(
    Run, times=FLOATS, values=FLOATS, signals=Keyed(SYMBOL, SIGNAL), formulas=Keyed(SYMBOL, EXPRESSION)
)
TRAINING = Record(
    Training, evidence=EVIDENCE, reduction=Maybe(SUMS), request=REQUEST, rows=Maybe(WHOLE), runs=Many(RUN)
)

MODEL = Record(
    Fitted.of,
    lambda fitted: {"dynamics": fitted},
    dynamics=DYNAMICS,
    report=REPORT,
    training=Maybe(TRAINING),
)
