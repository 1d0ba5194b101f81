import ast
import difflib
import os
import subprocess
import sys
from pathlib import Path

import pytest
import sympy as sp

import symham as sh
from symham import regenerate as generator
from symham.codegen.cache import CHECKED_IN, source_of


def files_in(folder):
    return {path.relative_to(folder).as_posix(): path.read_text("utf-8") for path in folder.glob("*/*.py")}


def test_the_checked_in_code_is_what_the_generator_writes(tmp_path):
    """In a new process, whatever this one has generated before and however it hashes strings."""
    (tmp_path / "stale").mkdir()
    (tmp_path / "stale" / "field.py").write_text("stale")
    script = "import pathlib, sys, symham.regenerate as r; r.regenerate(pathlib.Path(sys.argv[1]))"
    environment = os.environ | {"PYTHONHASHSEED": "random"}
    subprocess.run([sys.executable, "-c", script, tmp_path], env=environment, check=True)
    present, fresh = files_in(CHECKED_IN), files_in(tmp_path)
    lines = []
    for name in sorted(present | fresh):
        old, new = (files.get(name, "").splitlines() for files in (present, fresh))
        lines += difflib.unified_diff(old, new, name, "as generated", lineterm="", n=1)
    if lines:
        pytest.fail("\n".join([f"Run `{generator.COMMAND}`.", *lines[:80]]), pytrace=False)


@pytest.mark.parametrize("system", generator.SYSTEMS)
def test_the_checked_in_code_is_what_runs(system):
    for file, (module, _) in generator.modules_of(sh.catalog.get(system)).items():
        assert Path(module.__file__) == CHECKED_IN / system / file
        read, run = (ast.parse(text) for text in (Path(module.__file__).read_bytes(), source_of(module)))
        assert ast.dump(read, include_attributes=True) == ast.dump(run, include_attributes=True)


def test_remarks_name_the_indices_and_stay_out_of_what_runs():
    assert "#: dPi1/dt" in files_in(CHECKED_IN)["rigid_body/field.py"]
    modules = []
    for q, p in (sp.symbols("angle spin"), sp.symbols("x momentum")):
        modules.append(sh.exact(sh.PoissonSystem((q, p), {(q, p): 1}), p**2 / 2 + q**4).module)
    assert modules[0] is modules[1]
    assert "spin" not in source_of(modules[0])


def test_machine_code_stays_out_of_the_package():
    example = sh.catalog.rigid_body()
    sh.exact(example.system, example.hamiltonian).vector_field([1.0, 2.0, 3.0])
    assert not list(CHECKED_IN.rglob("*.nb?"))
