import difflib
import os
import subprocess
import sys
from pathlib import Path

import pytest

from symham import catalog
from symham import regenerate as generator
from symham.codegen.cache import CHECKED_IN


@pytest.fixture(scope="module")
def fresh(tmp_path_factory):
    """What a new process writes, whatever this one has generated before and however it hashes strings."""
    folder = tmp_path_factory.mktemp("generated")
    (folder / "stale_0123456789abcdef.py").touch()
    script = "import pathlib, sys, symham.regenerate as r; r.regenerate(pathlib.Path(sys.argv[1]))"
    environment = os.environ | {"PYTHONHASHSEED": "random"}
    subprocess.run([sys.executable, "-c", script, folder], env=environment, check=True)
    return generator.present_files(folder)


def difference(present, fresh):
    """A changed module changes its name too, so each new file is compared with the old one most like it."""
    gone = [text for name, text in present.items() if fresh.get(name) != text] or [""]
    for name, text in sorted(fresh.items()):
        if present.get(name) != text:
            lines = text.splitlines()
            old = min(gone, key=lambda other: len(set(other.splitlines()) ^ set(lines)))
            yield from difflib.unified_diff(old.splitlines(), lines, "checked in", name, lineterm="", n=1)
    yield from (f"no longer generated: {name}" for name in present.keys() - fresh.keys())


def test_the_checked_in_code_is_what_the_generator_writes(fresh):
    if lines := list(difference(generator.present_files(), fresh)):
        pytest.fail("\n".join([f"Run `{generator.COMMAND}`.", *lines[:80]]), pytrace=False)


def test_the_checked_in_code_is_what_runs():
    for modules in generator.modules_of(catalog.rigid_body()).values():
        assert {Path(module.__file__).parent for module in modules} == {CHECKED_IN}


def test_machine_code_stays_out_of_the_package():
    example = catalog.rigid_body()
    generator.exact(example.system, example.hamiltonian).vector_field([1.0, 2.0, 3.0])
    assert not list(CHECKED_IN.rglob("*.nb?"))
