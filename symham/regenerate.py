"""Rewrites `generated/` with the catalogue's modules: ``python -m symham.regenerate``."""

from pathlib import Path
from types import ModuleType

from symham import catalog, kernels
from symham.codegen.cache import CHECKED_IN, source_of
from symham.model.dynamics import exact
from symham.model.solver import generate

COMMAND = "python -m symham.regenerate"
INDEX = "README.md"

_INTRODUCTION = f"""\
# Generated code

These are the modules that run for the catalogue's systems. `{COMMAND}` writes them, and this page.
Each is named by a hash of its text. An edited file is ignored, and systems share what they have in common.

| system | modules for | files |
| --- | --- | --- |
"""


def modules_of(example: catalog.Example) -> dict[str, tuple[ModuleType, ...]]:
    """The modules of a catalogue entry, by what they are for."""
    modules = {
        "its own Hamiltonian": (exact(example.system, example.hamiltonian).module,),
        "the default kernel": generate(example.system).modules,
    }
    if example.paper:
        kernel = kernels.Gaussian(example.paper.length_scale)
        modules["the paper's kernel"] = generate(example.system, kernel).modules
    return modules


def expected_files() -> dict[str, str]:
    """The name and the text of every file that the generator owns."""
    files: dict[str, str] = {}
    rows = []
    for name in catalog.names():
        for purpose, modules in modules_of(catalog.get(name)).items():
            sources = {f"{module.__name__}.py": source_of(module) for module in modules}
            links = ", ".join(f"[{file.rpartition('_')[0]}]({file})" for file in sources)
            rows.append(f"| `{name}` | {purpose} | {links} |\n")
            files |= sources
    return files | {INDEX: _INTRODUCTION + "".join(rows)}


def present_files(folder: Path = CHECKED_IN) -> dict[str, str]:
    """The same, as they are on disk."""
    paths = [*folder.glob("[!_]*.py"), *folder.glob(INDEX)]
    return {path.name: path.read_bytes().decode() for path in paths}


def regenerate(folder: Path = CHECKED_IN) -> None:
    expected = expected_files()
    for name in present_files(folder).keys() - expected.keys():
        (folder / name).unlink()
    for name, text in expected.items():
        (folder / name).write_bytes(text.encode())


if __name__ == "__main__":
    regenerate()
