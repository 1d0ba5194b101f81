"""Most of these start the second process by forking, which spares each a second of imports."""

import json
import multiprocessing
import os
import signal
import subprocess
import sys
from pathlib import Path

import jinja2
import numpy as np
import pytest
import sympy as sp

import symham as sh
from symham.codegen import render
from symham.codegen.cache import load_module, source_of
from symham.codegen.routines import compile_routine
from symham.derivation.routine import Routine
from symham.errors import InputError
from symham.runtime import jit, storage

pytestmark = [
    pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork"),
    pytest.mark.filterwarnings("ignore:.*multi-threaded.*:DeprecationWarning"),
]
q = sp.Symbol("q")


def slope(factor):
    """The value of factor q at 1, and whether it had to be compiled."""
    f = compile_routine(Routine("energy", "A test.", {"z": (q,)}, (factor * q,)))
    return f([1.0]).item(), bool(f.module.evaluate_rows.stats.cache_misses)


def in_new_processes(task, *arguments):
    with multiprocessing.get_context("fork").Pool(len(arguments), maxtasksperchild=1) as pool:
        return pool.map_async(task, arguments, chunksize=1).get(timeout=120)


@pytest.fixture(scope="module", autouse=True)
def numba_is_loaded():
    slope(7)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("SYMHAM_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def slopes(factors):
    return [slope(factor) for factor in factors]


def test_a_second_process_compiles_only_what_is_new():
    assert in_new_processes(slopes, [2]) == [[(2, True)]]
    assert in_new_processes(slopes, [2, 3]) == [[(2, False), (3, True)]]
    assert in_new_processes(slopes, [3, 2]) == [[(3, False), (2, False)]]


def test_eight_cold_starts_at_once(folder):
    assert [value for value, _ in in_new_processes(slope, *[2] * 8)] == [2] * 8
    assert in_new_processes(slope, 2) == [(2, False)]
    assert not list(folder.rglob("*.tmp"))


@pytest.mark.parametrize(
    "damage",
    [
        lambda content: b"",
        lambda content: content[: len(content) // 2],
        lambda content: content.replace(b"2", b"3"),
    ],
    ids=["emptied", "truncated", "altered"],
)
def test_damaged_files_are_made_again(folder, damage):
    in_new_processes(slope, 2)
    (module,) = folder.rglob("*.py")
    source = module.read_text()
    for path in filter(Path.is_file, folder.rglob("*")):
        path.write_bytes(damage(path.read_bytes()))
    assert in_new_processes(slope, 2) == [(2, True)]
    assert in_new_processes(slope, 2) == [(2, False)]
    assert module.read_text() == source


def test_a_file_under_another_name_is_not_trusted(folder):
    storage.write_sealed(folder / "one", b"content")
    assert storage.read_sealed(folder / "one") == b"content"
    assert storage.read_sealed((folder / "one").rename(folder / "other")) is None


def die_while_saving():
    replace = Path.replace
    Path.replace = lambda path, to: (
        os.kill(os.getpid(), signal.SIGKILL) if to.suffix == ".nbc" else replace(path, to)
    )
    slope(2)


def test_a_process_killed_while_compiling_leaves_no_harm():
    process = multiprocessing.get_context("fork").Process(target=die_while_saving)
    process.start()
    process.join()
    assert process.exitcode == -signal.SIGKILL
    assert in_new_processes(slope, 2) == [(2, True)]


def test_a_folder_that_cannot_be_written(folder):
    folder.write_text("A file is in the way, which stops even the superuser.")
    assert in_new_processes(slope, 2) == [(2, True)]


def slope_after_editing(module):
    original = jit.source_of
    jit.source_of = lambda other: original(other) + ("# Edited." if other.__name__ == module else "")
    jit._fingerprint.cache_clear()
    return slope(2)


def test_machine_code_depends_on_what_a_module_calls_and_on_nothing_else():
    in_new_processes(slope, 2)
    edited = "symham.runtime.pointers", "symham.runtime.special"
    assert [in_new_processes(slope_after_editing, module)[0][1] for module in edited] == [True, False]


CLOSURES = """
from symham.runtime.jit import entry

def scaling(factor):
    return entry(lambda x: factor * x)
"""


def test_closures_with_one_source_keep_their_own_values():
    scaling = load_module("closures", CLOSURES).scaling
    assert [scaling(factor)(1.0) for factor in (2, 3)] == [2, 3]


def test_a_disabled_compiler_is_named_as_the_cause(monkeypatch):
    monkeypatch.setattr("numba.config.DISABLE_JIT", True)
    with pytest.raises(InputError, match="Unset NUMBA_DISABLE_JIT"):
        jit.jit()


def test_modules_are_named_by_their_content():
    first, again, second = (load_module("constant", f"VALUE = {value}\n") for value in (1, 1, 2))
    assert first is again
    assert (first.VALUE, second.VALUE) == (1, 2)
    assert source_of(second) == Path(second.__file__).read_text() == "VALUE = 2\n"


SCRIPT = """
import json, sympy as sp
from symham.codegen.routines import compile_routine
from symham.derivation.routine import Routine
x, y = sp.Dummy(), sp.Dummy()
output = sp.polygamma(1, x) + sp.Max(x, y, 0) * sp.beta(x, y)
f = compile_routine(Routine("special", "A test.", {"z": (x, y)}, (output,)))
print(json.dumps([f([1, 2]).item(), len(f.module.evaluate_rows.stats.cache_misses)]))
"""


@pytest.mark.slow
def test_polygamma_typed_on_standard_input_is_not_recompiled_after_a_restart():
    for misses in (1, 0):
        environment = os.environ | {"PYTHONHASHSEED": str(misses)}
        run = subprocess.run(
            [sys.executable], input=SCRIPT, env=environment, capture_output=True, text=True, check=True
        )
        assert json.loads(run.stdout) == [pytest.approx(float(sp.pi**2 / 6 + 1), rel=1e-15), misses]


def slope_with_template(text):
    render._environment.cache_clear()
    environment = render._environment()
    environment.loader = jinja2.ChoiceLoader(
        [jinja2.DictLoader({"routines.py.jinja": text}), environment.loader]
    )
    return slope(2)


def test_a_changed_template_changes_the_code(repository):
    original = (repository / "templates" / "routines.py.jinja").read_text()
    changed = original.replace("        )\n", "        )\n    out[0, 0] *= 10\n")
    results = [in_new_processes(slope_with_template, text)[0] for text in (original, changed, original)]
    assert results == [(2, True), (20, True), (2, False)]


def slope_with_a_table(last_bit):
    sys.modules["symham.runtime.pointers"].TABLE = np.array([1 + last_bit * 2.0**-52])
    jit._fingerprint.cache_clear()
    return slope(2)[1]


def test_machine_code_depends_on_the_last_bit_of_a_computed_table():
    assert [in_new_processes(slope_with_a_table, bit)[0] for bit in (0, 1, 0)] == [True, True, False]


def slope_after_an_upgrade(factor):
    jit._IMPORTED_AT = 0  # Every file is now newer than the code that runs.
    jit._fingerprint.cache_clear()
    return slope(factor)


@pytest.mark.slow
def test_a_process_whose_files_were_replaced_leaves_no_machine_code_for_others():
    assert in_new_processes(slope_after_an_upgrade, 2) == in_new_processes(slope, 2) == [(2, True)]


def bits_of_a_long_field(_):
    """Too long to be inlined, so that its callers hold copies of it."""
    z = x, y, w = sp.symbols("x y w", real=True)
    force = [
        sum(sp.sin(0.7 * a + b / k) * sp.cos(c + k) + 0.42 * sp.atan2(1.99 * a - c, b + k) for k in (1, 2, 3))
        for a, b, c in ((x, y, w), (y, w, x), (w, x, y))
    ]
    field = sh.exact(sh.System(z, -sp.eye(3) / 4), (x**2 + y**2 + w**2) / 2, [force])
    return field.vector_field(np.random.default_rng(0).normal(size=(200, 3))).tobytes()


@pytest.mark.slow
def test_loaded_code_gives_the_bits_that_it_gave_when_it_was_compiled():
    assert in_new_processes(bits_of_a_long_field, 0) == in_new_processes(bits_of_a_long_field, 0)
