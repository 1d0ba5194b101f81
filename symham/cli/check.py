"""`symham check`."""

from argparse import Namespace
from collections.abc import Iterator, Mapping
from typing import Any

import sympy as sp

from symham.algebra.proof import Verdict
from symham.brackets import dirac, jacobiator, solve_jacobi
from symham.cli.inputs import declaration
from symham.cli.notation import formula, formulas
from symham.cli.outputs import report
from symham.declare.parameters import exact_values
from symham.declare.poisson import PoissonSystem
from symham.declare.system import System
from symham.errors import InputError

WIDEST_MATRIX = 110
MOST_ENTRIES = 40
TITLES = {
    "jacobiator": "Cyclic sums that are not zero",
    "jacobi_solutions": "Values for which the Jacobi identity holds",
    "integrals": "First integrals besides the Hamiltonian and the Casimirs",
}

Candidate = tuple[str, sp.Expr | str, Verdict]
Findings = dict[str, list[Any]]


def run(options: Namespace) -> int:
    """Returns 1 if a candidate was not proved."""
    names = declaration(options.system, options.set)
    system = names["system"]
    if options.constraint:
        system = dirac(system, [formula(text, system.symbols, "--constraint") for text in options.constraint])
    hamiltonian = _hamiltonian(options, system, names.get("hamiltonian"))
    candidates = list(_candidates(options, system, hamiltonian))
    findings = _findings(options, system, hamiltonian)
    jacobi = system.jacobi if isinstance(system, PoissonSystem) else None
    casimirs = system.casimirs()
    facts = {
        "coordinates": system.coordinates,
        "parameters": system.parameters,
        "dimension": system.dimension,
        "rank": system.rank,
        "J": system.J.tolist() if options.json else None,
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
    report(options, "\n".join(_lines(system, jacobi, candidates, findings)), facts | findings)
    return int(not all(verdict for *_, verdict in candidates))


def _hamiltonian(options: Namespace, system: System, own: sp.Expr | None) -> sp.Expr | None:
    if options.hamiltonian:
        return formula(options.hamiltonian, system.symbols, "--hamiltonian")
    if own is None and (options.conserved or options.integrals is not None):
        option = "--conserved" if options.conserved else "--integrals"
        raise InputError(f"{option} needs --hamiltonian, since {options.system} defines none.")
    return own


def _findings(options: Namespace, system: System, hamiltonian: sp.Expr) -> Findings:
    found: Findings = {}
    if options.solve_jacobi or (system.conservative and not isinstance(system, PoissonSystem)):
        sums = jacobiator(system.chart, system.bundle_map).items()
        found["jacobiator"] = [{"({}, {}, {})".format(*cycle): total} for cycle, total in sums]
    if options.solve_jacobi:
        unknowns = formulas(options.solve_jacobi, system.parameters, "--solve-jacobi")
        others = {s: x for s, x in exact_values(system.parameters).items() if s not in unknowns}
        solutions = solve_jacobi(system.chart, system.bundle_map.xreplace(others), unknowns)
        found["jacobi_solutions"] = [{s.name: x for s, x in solution.items()} for solution in solutions]
    if options.integrals is not None:
        found["integrals"] = system.first_integrals(hamiltonian, options.integrals)
    return found


def _candidates(options: Namespace, system: System, hamiltonian: sp.Expr) -> Iterator[Candidate]:
    for other in options.compatible:
        if not isinstance(system, PoissonSystem):
            raise InputError(
                f"--compatible needs a Poisson system, and {options.system} defines a general one."
            )
        yield "compatible", other, system.check_compatible(declaration(other, [])["system"])
    for text in options.casimir:
        expression = formula(text, system.symbols, "--casimir")
        yield "Casimir", expression, system.check_casimir(expression)
    for text in options.conserved:
        expression = formula(text, system.symbols, "--conserved")
        yield "conserved", expression, system.check_conserved(expression, hamiltonian)


def _lines(
    system: System, jacobi: Verdict | None, candidates: list[Candidate], findings: Findings
) -> Iterator[str]:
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
    for key, items in findings.items():
        yield f"{TITLES[key]}:{'' if items else ' none'}"
        yield from (f"  {_assignments(item) if isinstance(item, Mapping) else item}" for item in items)
    for claim, expression, verdict in candidates:
        yield f"Is {expression} {'a Casimir' if claim == 'Casimir' else claim}? {_in_words(verdict)}"


def _assignments(values: Mapping[str, sp.Expr]) -> str:
    return ", ".join(f"{name} = {value}" for name, value in values.items()) or "all values"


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
