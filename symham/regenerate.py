"""Rewrites `generated/`, with remarks that name each index: ``python -m symham.regenerate``."""

import re
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

from symham import catalog
from symham.codegen.cache import CHECKED_IN, REMARK, source_of
from symham.derivation.dynamics import geometry
from symham.dynamics.field import Field
from symham.model.dynamics import exact
from symham.model.solver import generate

COMMAND = "python -m symham.regenerate"
SYSTEMS = ("rigid_body", "lotka_volterra", "henon_heiles", "two_vortex")

# What the entries of each array are. A function's name stands for its `out`.
Legend = Mapping[str, Sequence[Any]]

_DEFINITION = re.compile(r"def (\w+)\((.*)\):")
_WRITE = re.compile(r"\s+out\[(\d+)\] =")
_READ = re.compile(r"\s+\w+ = (?:fixed\()?[^\[]*\b(\w+)\[(\d+)\][^\[]*$")


def modules_of(example: catalog.Example) -> dict[str, tuple[ModuleType, Legend]]:
    """The modules of a catalogue entry, by the names of their files."""
    known, solver = exact(example.system, example.hamiltonian), generate(example.system)
    pairs, frames, learned = solver.modules
    legend = _legend(solver.blank)
    return {
        "field.py": (known.module, _legend(known)),
        "learned_field.py": (learned, legend),
        "frames.py": (frames, legend),
        "pairs.py": (pairs, legend),
    }


def _legend(field: Field) -> Legend:
    form, z = field.form, field.system.coordinates
    entries = geometry(form, field.metric_entries)
    differential, velocity = [f"dh/d{x}" for x in z], [f"d{x}/dt" for x in z]
    slopes = [f"dh/d({feature})" for feature in form.features]
    return {
        "z": z,
        "theta": form.theta,
        "p": [f"length scale of {feature}" for feature in form.features],
        **dict.fromkeys(["u", "features"], form.features),
        **dict.fromkeys(["slopes", "gradient"], slopes),
        **dict.fromkeys(["dh", "pullback", "differential"], differential),
        **dict.fromkeys(["flow", "field"], velocity),
        "conditions": form.chart.conditions,
        "geometry": [
            *form.features,
            *(f"the factor of {slopes[j]} in {velocity[i]}" for i, j in entries.frame),
            *(f"g[{z[i]}, {z[j]}]" for i, j in entries.metric),
        ],
    }


def _remarked(source: str, legend: Legend, files: Mapping[str, str]) -> Iterator[str]:
    """Each line keeps its number and its code, so that a traceback can show the file."""
    results: Sequence[Any] = ()
    for line in source.splitlines():
        remarks: Iterable[Any] = [file for module, file in files.items() if module in line]
        if found := _DEFINITION.match(line):
            results = legend.get(found[1], ())
            named = [name for name in found[2].split(", ") if legend.get(name)]
            remarks = [f"{name} = [{', '.join(map(str, legend[name]))}]" for name in named]
        elif found := _WRITE.match(line):
            remarks = results[int(found[1]) :][:1]
        elif (found := _READ.match(line)) and found[1] in ("u", "p"):
            remarks = legend[found[1]][int(found[2]) :][:1]
        yield f"{line}{REMARK}{'; '.join(map(str, remarks))}\n" if remarks else f"{line}\n"


def regenerate(folder: Path = CHECKED_IN) -> None:
    for old in {path.parent for path in folder.glob("*/*.py")}:
        shutil.rmtree(old)
    for system in SYSTEMS:
        modules = modules_of(catalog.get(system))
        files = {module.__name__: file for file, (module, _) in modules.items()}
        (folder / system).mkdir(exist_ok=True)
        for file, (module, legend) in modules.items():
            (folder / system / file).write_bytes(
                "".join(_remarked(source_of(module), legend, files)).encode()
            )


if __name__ == "__main__":
    regenerate()
