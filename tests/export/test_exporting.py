import ast
import importlib.util
import pickle
import subprocess
import sys

import numpy as np
import pytest
import sympy as sp

import symham as sh

# What a user runs: the exported module alone, from Python and from compiled code.
PROGRAM = """
import multiprocessing, pickle, sys, warnings
sys.modules.update(dict.fromkeys("symham sympy scipy jinja2 threadpoolctl platformdirs psutil".split()))
import numba, numpy as np
from numba.core import event
import body

z, t = np.load("z.npy"), np.linspace(0, 20, 9)

def outcome(function, *arguments, **options):
    try:
        with warnings.catch_warnings(action="error"):
            return function(*arguments, **options)
    except (body.SymhamError, body.ExtrapolationWarning) as error:
        return f"{type(error).__name__} {isinstance(error, ValueError)} {error}"

with event.install_recorder("numba:compile") as compilations:
    results = {name: getattr(body, name)(z) for name in ("hamiltonian", "vector_field", "jacobian")}
    results["simulate"] = body.simulate(z, t)
results |= {
    "compilations": len(compilations.buffer),
    "single": body.vector_field(list(z[0])),
    "gauss": body.simulate(z[0], t, method="gauss4", step=0.1),
    "shape": outcome(body.vector_field, z[:, :2]),
    "nan": outcome(body.hamiltonian, [z[0], [0, np.nan, 0]]),
    "times": outcome(body.simulate, z, [0, 2, 1]),
    "far": outcome(body.simulate, [1.0, 0.9, 0.5], t),
}

many = np.tile(z, (20_000, 1))
results["threads"] = body.vector_field(many)[-3:]
with multiprocessing.get_context("fork").Pool(1) as pool:
    results["fork"] = pool.apply_async(body.vector_field, [many]).get(30)[-3:]

@numba.njit
def caller(z, t):
    return body.hamiltonian(z)[0], body.vector_field(z[0]), body.jacobian(z), body.simulate(z, t)

if sys.argv[1] == "compiled":
    results |= {
        "compiled": caller(z, t),
        "compiled shape": outcome(caller, z[:, :2].copy(), t),
        "compiled nan": outcome(caller, z * [[1], [np.nan], [1]], t),
        "compiled times": outcome(caller, z, t[[0, 2, 1]]),
    }
pickle.dump(results, sys.stdout.buffer)
"""
STATES, TIMES = np.array([[0.5, 0.3, 0.4], [0.1, -0.6, 0.2], [0.0, 0.2, -0.7]]), np.linspace(0, 20, 9)


@pytest.fixture(scope="module")
def model():
    body = sh.catalog.rigid_body()
    z = body.sample(200)
    velocities = sh.exact(body.system, body.hamiltonian).vector_field(z)
    return sh.fit(body.system, z, velocities, sh.kernels.Gaussian(2.5), 1e-6)


@pytest.fixture(scope="module")
def folder(model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("exported")
    model.export(folder / "body.py")
    np.save(folder / "z.npy", STATES)
    (folder / "program.py").write_text(PROGRAM)
    return folder


def run(folder, mode):
    done = subprocess.run([sys.executable, "program.py", mode], cwd=folder, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    return pickle.loads(done.stdout)


@pytest.fixture(scope="module")
def results(folder):
    return run(folder, "compiled")


@pytest.mark.slow
def test_it_gives_the_numbers_of_the_model(model, results):
    for name in ("hamiltonian", "vector_field", "jacobian"):
        assert np.array_equal(results[name], getattr(model, name)(STATES))
    assert np.array_equal(results["single"], model.vector_field(STATES[0]))
    assert np.array_equal(results["simulate"], model.simulate(STATES, TIMES))
    assert np.array_equal(results["gauss"], model.simulate(STATES[0], TIMES, method="gauss4", step=0.1))


@pytest.mark.slow
def test_threads_and_forked_children_agree(results):
    assert np.array_equal(results["threads"], results["vector_field"])
    assert np.array_equal(results["fork"], results["vector_field"])


@pytest.mark.slow
def test_compiled_code_can_call_it(results):
    expected = results["hamiltonian"][0], results["vector_field"][0], results["jacobian"], results["simulate"]
    for found, value in zip(results["compiled"], expected, strict=True):
        assert np.shape(found) == np.shape(value)
        assert np.allclose(found, value, rtol=0, atol=1e-9)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("case", "words"),
    [
        ("shape", "(n, 3)"),
        ("nan", "row 1 has nan for Pi2"),
        ("times", "rise or fall"),
        ("compiled shape", "equal to', 3"),
        ("compiled nan", "in row', 1"),
        ("compiled times", "rise or fall"),
    ],
)
def test_it_checks_its_inputs(results, case, words):
    assert results[case].startswith("InputError True")
    assert words in results[case]


@pytest.mark.slow
def test_it_warns_on_leaving_the_data(results):
    assert results["far"].startswith("ExtrapolationWarning")


@pytest.mark.slow
def test_a_second_process_compiles_nothing(folder, results):
    again = run(folder, "python")
    assert results["compilations"] > 0 == again["compilations"]
    assert np.array_equal(again["simulate"], results["simulate"])


def test_it_imports_only_numpy_numba_and_the_standard_library(folder):
    nodes = list(ast.walk(ast.parse((folder / "body.py").read_text())))
    modules = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    modules += [node.module for node in nodes if isinstance(node, ast.ImportFrom)]
    assert {name.split(".")[0] for name in modules} - sys.stdlib_module_names == {
        "numpy",
        "numba",
        "llvmlite",
    }


def test_a_known_hamiltonian_with_awkward_names_exports_and_loads_from_its_path(tmp_path):
    q, p = sp.Symbol('q"""\nraise SystemExit', positive=True), sp.Symbol("\N{GREEK SMALL LETTER PHI}'\\")
    sh.exact(sh.PoissonSystem([q, p], {(q, p): 1}), p**2 / 2 + sp.log(q)).export(str(tmp_path / "well.py"))
    specification = importlib.util.spec_from_file_location("well", tmp_path / "well.py")
    well = importlib.util.module_from_spec(specification)
    specification.loader.exec_module(well)
    assert (q.name, p.name) == well.COORDINATES
    assert np.array_equal(well.vector_field([2, 3]), [3, -0.5])
    with pytest.raises(ValueError, match="row 1 is outside the chart"):
        well.vector_field([[1, 0], [-1, 0]])


def test_a_path_that_cannot_be_written_is_named(model, tmp_path):
    with pytest.raises(sh.FileError, match="missing"):
        model.export(tmp_path / "missing" / "body.py")


@pytest.mark.slow
def test_switches_and_inputs_are_exported(tmp_path):
    q, p, u = sp.symbols("q p u", real=True)
    energy = p**2 / 2 + q + sp.Piecewise((1e3, q < 0), (0, True))
    block = sh.exact(sh.PoissonSystem([q, p], {(q, p): 1}), energy, [[0, u - sp.sign(p) / 4]], [u])
    block.export(tmp_path / "block.py")
    specification = importlib.util.spec_from_file_location("block", tmp_path / "block.py")
    specification.loader.exec_module(module := importlib.util.module_from_spec(specification))
    lift, t = ([0, 30, 40], [0, 2.25, 0], "step"), [0, 30, 32]
    path = module.simulate([1, 0], t, inputs={"u": module.Signal(*lift)})
    assert np.allclose(path, [[1, 0], [0, 0], [2, 2]], rtol=0, atol=1e-9)
    assert np.array_equal(path, block.simulate([1, 0], t, inputs={u: sh.Signal(*lift)}))
