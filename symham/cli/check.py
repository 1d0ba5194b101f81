"""`symham check`."""

from argparse import Namespace
from collections.abc import Iterator, Mapping
from typing import Any

import sympy as sp

from symham.algebra.proof import Verdict
from symham.cli.inputs import declaration
from symham.cli.notation import formula
from symham.cli.outputs import report
from symham.declare.system import PoissonSystem, System
from symham.errors import InputError

WIDEST_MATRIX = 110
MOST_ENTRIES = 40

Candidate = tuple[str, sp.Expr, Verdict]


def run(options: Namespace) -> int:
    """Returns 1 if a candidate was not proved."""
    names = declaration(options.system, options.set)
    system = names["system"]
    candidates = list(_candidates(options, names))
    jacobi = system.jacobi if isinstance(system, PoissonSystem) else None
    casimirs = system.casimirs()
    facts = {
        "coordinates": system.coordinates,
        "parameters": system.parameters,
        "dimension": system.dimension,
        "rank": system.rank,
        "J": system.J.tolist(),
        "jacobi": None if jacobi is None else jacobi.status,
        "casimirs": list(casimirs),
        "complete": casimirs.complete,
        "candidates": [
            {
                "claim": claim,
                "expression": expression,
                "status": v.status,
                "residual": v.residual,
                "witness": v.witness,
            }
            for claim, expression, v in candidates
        ],
    }
    report(options, "\n".join(_lines(system, jacobi, candidates)), facts)
    return int(not all(verdict for *_, verdict in candidates))


def _candidates(options: Namespace, names: Mapping[str, Any]) -> Iterator[Candidate]:
    system, hamiltonian = names["system"], names.get("hamiltonian")
    if options.hamiltonian:
        hamiltonian = formula(options.hamiltonian, system.symbols, "--hamiltonian")
    if options.conserved and hamiltonian is None:
        raise InputError(f"--conserved needs --hamiltonian, since {options.system} defines none.")
    for text in options.casimir:
        expression = formula(text, system.symbols, "--casimir")
        yield "Casimir", expression, system.check_casimir(expression)
    for text in options.conserved:
        expression = formula(text, system.symbols, "--conserved")
        yield "conserved", expression, system.check_conserved(expression, hamiltonian)


def _lines(system: System, jacobi: Verdict | None, candidates: list[Candidate]) -> Iterator[str]:
    yield f"Coordinates: {', '.join(symbol.name for symbol in system.coordinates)}"
    if system.parameters:
        yield "Parameters: " + ", ".join(
            f"{s.name} = {x}" if x is not None else s.name for s, x in system.parameters.items()
        )
    yield f"Rank: {system.rank} of {system.dimension}"
    if jacobi is None:
        yield "Jacobi identity: not claimed by a general bundle map"
    else:
        yield f"Jacobi identity: {'only sampled, so ' * (jacobi.status == 'undecided')}{_in_words(jacobi)}"
    yield "J, for which z' = J grad h:"
    yield from (f"  {line}" for line in _matrix_lines(system))
    casimirs = system.casimirs()
    if not casimirs.expected:
        yield "Casimirs: none, since the rank is full"
    else:
        outcome = "a complete set" if casimirs.complete else "incomplete"
        yield f"Casimirs: {len(casimirs)} of {casimirs.expected}, {outcome}"
    yield from (f"  {casimir}" for casimir in casimirs)
    for claim, expression, verdict in candidates:
        yield f"Is {expression} {'a Casimir' if claim == 'Casimir' else claim}? {_in_words(verdict)}"


def _in_words(verdict: Verdict) -> str:
    return "proved" if verdict else f"{verdict.status}: {verdict.reason}"


def _matrix_lines(system: System) -> list[str]:
    """A table if it fits the screen, and otherwise the entries that are not zero."""
    if system.dimension <= WIDEST_MATRIX // 3:
        table = system.J.table(sp.StrPrinter(), colsep="  ").splitlines()
        if len(table[0]) <= WIDEST_MATRIX:
            return table
    z, entries = system.coordinates, sorted(system.J.todok().items())
    lines = [f"({z[i].name}, {z[j].name}): {entry}" for (i, j), entry in entries[:MOST_ENTRIES]]
    return lines + [f"and {len(entries) - MOST_ENTRIES} more entries; --json has them all"] * (
        len(entries) > MOST_ENTRIES
    )
