"""The only kinds of object that a model file can hold, and how each is taken apart and rebuilt.

The names here and the names of the fields are the file format. A field that a file lacks takes its default.
"""

import dataclasses
import typing
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from types import UnionType
from typing import Any, NamedTuple

import numpy as np
import sympy as sp
from scipy.sparse import csr_array

from symham import kernels
from symham.learning.evidence import Evidence, Integrals, Samples
from symham.model import Model
from symham.runtime.functionals import Array, Functionals, Indices
from symham.runtime.solving.lowrank import Reduction
from symham.runtime.solving.reduced import Basis, Moments
from symham.symbolic import kernel
from symham.symbolic.chart import Chart
from symham.symbolic.expressions import declared
from symham.symbolic.lagrangian import LagrangianSystem
from symham.symbolic.matrices import Entries, declared_entries
from symham.symbolic.parameters import declared_parameters
from symham.symbolic.system import PoissonSystem, System


class Record(NamedTuple):
    """A class, the named values that make up one of its objects, and the object that such values make."""

    kind: type
    fields: Callable[[Any], dict[str, Any]]
    build: Callable[..., Any]


def record_for(value: object) -> tuple[str, Record] | None:
    """The name and the record of a value's class. A user's subclass of a system is saved as its base."""
    kinds = type(value).__mro__ if isinstance(value, System | Chart) else [type(value)]
    return next(
        ((name, record) for kind in kinds for name, record in RECORDS.items() if record.kind is kind), None
    )


def _attributes(*names: str) -> Callable[[Any], dict[str, Any]]:
    return lambda value: {name: getattr(value, name) for name in names}


def _dataclass(kind: type) -> Record:
    return Record(
        kind, _attributes(*(field.name for field in dataclasses.fields(kind))), partial(_typed, kind)
    )


def _typed(kind: type, /, **fields: Any) -> Any:
    for name, value in fields.items():
        if not _conforms(value, _annotations(kind)[name]):
            raise ValueError(f"the {name} of a {kind.__name__} has the wrong type")
    return kind(**fields)


@cache
def _annotations(kind: type) -> dict[str, Any]:
    return typing.get_type_hints(kind, localns={"Reduction": Reduction, "Evidence": Evidence})


def _conforms(value: Any, annotation: Any) -> bool:
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin in (UnionType, typing.Union):
        return any(_conforms(value, option) for option in arguments)
    if origin in (tuple, Sequence):
        if not isinstance(value, tuple):
            return False
        kinds = arguments[:1] * len(value) if origin is Sequence or arguments[-1] is ... else arguments
        return len(kinds) == len(value) and all(map(_conforms, value, kinds))
    if origin in (dict, Mapping):
        return isinstance(value, dict) and all(all(map(_conforms, item, arguments)) for item in value.items())
    if annotation in (Array, Indices):
        return isinstance(value, np.ndarray) and value.dtype == (
            np.float64 if annotation == Array else np.intp
        )
    return annotation is Any or isinstance(value, int | float if annotation is float else annotation)


def _chart_fields(chart: Chart) -> dict[str, Any]:
    fields = _attributes("coordinates", "periodic", "bounds", "domain")(chart)
    return fields | {"embedding": chart.embedding if chart.declares_embedding else None}


def _system_fields(system: System) -> dict[str, Any]:
    def keyed(entries: Entries) -> dict[tuple[sp.Symbol, sp.Symbol], sp.Expr]:
        return {(system.coordinates[i], system.coordinates[j]): entry for (i, j), entry in entries.items()}

    return {
        "chart": system.chart,
        "entries": keyed(system.entries),
        "metric": keyed(system.g.todok()) if system.declares_metric else None,
        "parameters": system.parameters,
        "casimir_guesses": system._casimir_guesses(),
        **({"kinetic_energy": system.kinetic_energy} if isinstance(system, LagrangianSystem) else {}),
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


_DATACLASSES = (
    *(getattr(kernels, name) for name in kernels.__all__),
    *(kernel.Constant, kernel.Sum, kernel.Product, kernel.OnSites, kernel.Averaged),
    *(Functionals, Samples, Integrals, Reduction, Basis, Moments, Model),
)

RECORDS: dict[str, Record] = {
    "Chart": Record(Chart, _chart_fields, Chart),
    "Kernel": Record(kernel.Typed, _attributes("expr", "x", "y", "parameters"), kernel.Kernel),
    "Sparse": Record(csr_array, _attributes("data", "indices", "indptr", "shape"), _sparse),
    **{
        k.__name__: Record(k, _system_fields, partial(_system, k))
        for k in (System, PoissonSystem, LagrangianSystem)
    },
    **{kind.__name__: _dataclass(kind) for kind in _DATACLASSES},
}
