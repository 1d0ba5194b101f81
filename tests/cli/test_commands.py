import io
import json
import shlex
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import symham as sh
from symham.cli import main

BODY = sh.catalog.rigid_body()
NAMES = ["Pi1", "Pi2", "Pi3"]
RATES = [f"{name}_dot" for name in NAMES]
OSCILLATOR = """
import sympy as sp, symham as sh
q, p = sp.symbols("q p")
system = sh.PoissonSystem([q, p], {(q, p): 1})
hamiltonian = p**2 / 2 + 2 * q**2
print("declared")
"""


class Result(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def table(self):
        return pd.read_csv(io.StringIO(self.out), dtype=object).astype(float)


@pytest.fixture
def symham(tmp_path, monkeypatch, capsys):
    """Runs a command line in a folder that holds `body.csv` and `oscillator.py`."""
    monkeypatch.chdir(tmp_path)
    z = BODY.sample(80)
    samples = np.hstack([z, sh.exact(BODY.system, BODY.hamiltonian).vector_field(z)])
    pd.DataFrame(samples, columns=NAMES + RATES).assign(t="noon").to_csv("body.csv", index=False)
    Path("oscillator.py").write_text(OSCILLATOR)

    def run(line):
        try:
            status = main(shlex.split(line))
        except SystemExit as stop:
            status = stop.code
        return Result(status, *capsys.readouterr())

    return run


def test_help_imports_nothing_heavy():
    result = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "symham", "fit", "--help"], capture_output=True, text=True
    )
    assert result.returncode == 0
    assert "--length-scale" in result.stdout
    assert [name for name in ("numba", "sympy", "numpy") if name in result.stderr] == []


def test_the_demo_learns_the_body_and_keeps_an_old_figure(symham):
    Path("rigid_body.png").write_text("mine")
    facts = json.loads(symham("demo --json").out)
    assert facts["error"] < 1e-5
    assert Path(facts["figure"]).read_bytes().startswith(b"\x89PNG")
    assert Path("rigid_body.png").read_text() == "mine"
    assert 2e-3 < json.loads(symham("demo --paper --no-figure --json").out)["error"] < 1e-2


def test_check_proves_and_refutes(symham):
    proved = symham("check rigid-body --casimir 'Pi1^2 + Pi2^2 + Pi3^2'")
    assert proved.status == 0
    assert all(line in proved.out for line in ("Rank: 2 of 3", "Jacobi identity: proved", "Casimir? proved"))
    refuted = symham("check oscillator.py --json --casimir -q --conserved 'p^2 + 4*q^2'")
    facts = json.loads(refuted.out)
    assert refuted.status == 1
    assert (facts["J"], facts["casimirs"]) == ([["0", "1"], ["-1", "0"]], [])
    assert [candidate["status"] for candidate in facts["candidates"]] == ["refuted", "proved"]


def test_fit_and_predict_give_the_numbers_of_the_library(symham):
    fitted = symham("fit rigid_body body.csv -o body.symham --length-scale 2.5 --ridge 1e-6")
    z, zdot = sh.read_samples("body.csv", BODY.system)
    model = sh.fit(BODY.system, z, zdot, sh.kernels.Gaussian(2.5), 1e-6)
    assert fitted.out == f"{model}\n"
    assert "left out the columns 't'" in fitted.err
    table = symham("predict body.symham body.csv --std").table
    assert_array_equal(table[RATES], model.vector_field(z))
    assert_array_equal(table["hamiltonian"], model.hamiltonian(z))
    assert_allclose(table["Pi2_dot_std"], model.vector_field_std(z)[:, 1], rtol=0.05)
    assert (
        json.loads(symham("predict body.symham body.csv --json").out)["Pi1_dot"] == table["Pi1_dot"].tolist()
    )


def test_known_terms_forces_and_estimates(symham):
    q, p = np.random.default_rng(0).normal(size=(2, 30))
    pd.DataFrame({"x": q, "p": p, "q_dot": p, "p_dot": -3 * q - 0.2 * p}).to_csv(
        "damped.csv", sep=";", decimal=","
    )
    options = "--kernel none --known 'p^2/2 + k*q^2/2' --estimate k=1 --force 0,-p --columns x=q"
    assert json.loads(symham(f"fit oscillator.py damped.csv -o m --json {options}").out)["output"] == "m"
    model = sh.load("m")
    assert_allclose([*model.parameters.values(), *model.force_coefficients], [3, 0.2], rtol=1e-8)


def test_outliers_are_named_by_their_lines_and_doubts_are_shown(symham):
    table = pd.read_csv("body.csv")
    table.loc[7, "Pi2_dot"] += 50
    Path("spike.csv").write_text("A title\n" + table.to_csv(index=False))
    fitted = symham("fit rigid_body spike.csv --length-scale 3 --json")
    assert json.loads(fitted.out)["outlier_lines"] == [10]
    assert "lines in spike.csv: 10" in fitted.err
    table[RATES] = table[NAMES].to_numpy()
    table.to_csv("outward.csv")
    doubted = symham("fit rigid_body outward.csv --length-scale 3 --json")
    assert f"symham: warning: {json.loads(doubted.out)['warnings'][0]}" in doubted.err


def test_energies_settle_what_velocities_leave_open(symham):
    q, p = np.random.default_rng(0).normal(size=(2, 30))
    energies = np.where(np.arange(30) % 2, p**2 / 2 + 2 * q**2 + 7, np.nan)
    pd.DataFrame({"q": q, "p": p, "q_dot": p, "p_dot": -4 * q, "E": energies}).to_csv("known.csv")
    symham("fit oscillator.py known.csv --energy E --kernel none --known 'p^2/2 + 2*q^2' -o m")
    assert sh.load("m").hamiltonian([0, 0]) == pytest.approx(7)


def test_a_length_scale_applies_to_the_kernel_of_the_declaration(symham):
    Path("own.py").write_text(
        "import symham as sh\nsystem = sh.catalog.rigid_body()\nkernel = 2 * sh.kernels.Gaussian()"
    )
    symham("fit own.py body.csv --length-scale 3 --ridge 1e-6 -o m")
    assert sh.load("m").kernel == 2 * sh.kernels.Gaussian(3)


@pytest.mark.slow
def test_what_simulate_writes_fit_reads(symham):
    assert (
        symham("simulate oscillator.py --start -1,0 --start p=1,q=0 --time 5 --steps 100 -o runs.csv").status
        == 0
    )
    first, second = sh.read_trajectories("runs.csv", ["q", "p"])
    assert_allclose(first[1][:, 0], -np.cos(2 * first[0]), atol=1e-7)
    assert_allclose(second[1][:, 0], np.sin(2 * second[0]) / 2, atol=1e-7)
    assert "202 states in 2 runs" in symham("fit oscillator.py runs.csv -o m").err
    forecast = symham("simulate m --start -1,0 --time 3").table
    assert_allclose(forecast["q"], -np.cos(2 * forecast["t"]), atol=1e-3)


DRIVEN = "oscillator.py --force 0,u --start 0,0"


def test_an_input_is_a_formula_or_a_record(symham):
    symham(f"simulate {DRIVEN} --input u=3*sin(t) --time 5 --steps 50 -o run.csv")
    table = pd.read_csv("run.csv")
    assert_allclose(table["q"], np.sin(table["t"]) - np.sin(2 * table["t"]) / 2, atol=1e-8)
    assert_allclose(table["u"], 3 * np.sin(table["t"]), atol=1e-14)
    field = symham("predict oscillator.py run.csv --force 0,u+t --input u").table
    assert_allclose(field["p_dot"], table.eval("u + t - 4 * q"), atol=1e-12)
    Path("pulse.csv").write_text("trajectory,Clock,volts\na,1,4\na,2,0\na,3,0\nb,0,0\nb,7,0\n")
    table = symham(
        f"simulate {DRIVEN} --input u --record pulse.csv --hold step --columns Clock=t,volts=u"
    ).table
    assert_array_equal(table["t"], [1, 2, 3, 0, 7])
    assert_allclose(table["q"], [0, 1 - np.cos(2), np.cos(2) - np.cos(4), 0, 0], atol=1e-8)


def test_a_run_ends_at_its_stop_and_a_section_holds_its_crossings(symham):
    stopped = symham(
        "simulate oscillator.py --start 1,0 --start 0.1,0 --time 1:3 --steps 4 --until q-1/2"
    ).table
    assert_allclose(stopped["t"], [1, 1.5, 1 + np.pi / 6, 1, 1.5, 2, 2.5, 3], atol=1e-8)
    section = symham("simulate oscillator.py --start 1,0 --time 7 --section q-1/2 --direction up").table
    assert_allclose(section[["t", "p"]], [[5 * np.pi / 6, 3**0.5], [11 * np.pi / 6, 3**0.5]], atol=1e-8)


def test_a_driven_system_is_learned_from_one_gappy_column_and_forecast(symham):
    symham(f"simulate {DRIVEN} --input u=3*sin(t) --time 20 --steps 400 -o run.csv")
    truth = pd.read_csv("run.csv")
    truth.assign(y=truth["q"].where(truth.index % 7 != 3) + 0.5)[["t", "u", "y"]].to_csv("lab.csv")
    options = "--kernel none --known 'p^2/2 + k*q^2/2' --estimate k=3.5,c=0 --input u --force 0,u"
    fitted = symham(f"fit oscillator.py lab.csv {options} --measured y=q+c --hold smooth -o m --json")
    assert "57 of their values missing" in fitted.err
    assert_allclose([x for x, _ in json.loads(fitted.out)["estimates"].values()], [4, 0.5, 1], rtol=1e-3)
    assert_allclose(symham("predict m lab.csv --states --measured y").table["p"], truth["p"], atol=0.01)
    forecast = symham("simulate m --record lab.csv --lead 50 --measured y").table
    assert_allclose(forecast[["t", "q"]], truth[["t", "q"]][49:], atol=0.01)
    beyond = symham("simulate m --record lab.csv --lead 999 --measured y --input u=3*sin(t) --time 25").table
    assert_allclose(beyond["q"], np.sin(t := np.linspace(20, 25, 201)) - np.sin(2 * t) / 2, atol=0.01)


def test_an_unknown_force_is_learned_beside_a_drive_in_time(symham):
    t, q, p = np.random.default_rng(0).uniform(-1, 1, (3, 60))
    pd.DataFrame({"time": t, "q": q, "p": p, "q_dot": p, "p_dot": 2 * t - q - np.tanh(p)}).to_csv("drag.csv")
    forces = "--force 0,t --unknown-force 0,-1:p"
    symham(f"fit oscillator.py drag.csv --kernel none --known '(p^2+q^2)/2' {forces} -o m")
    values = sh.load("m").force_values(np.c_[q, p])
    assert_allclose(values, np.c_[np.full(60, 2), np.tanh(p)], atol=1e-3)


def test_the_generated_solver_works_without_symham(symham):
    Path("sum.py").write_text(
        "import symham as sh\n"
        "system = sh.catalog.rigid_body()\n"
        "x, y, z = system.system.coordinates\n"
        "kernel = sh.kernels.Gaussian().summed_over([(x, y, z), (y, z, x)])"
    )
    assert symham("generate sum.py -o solver.py").status == 0
    program = (
        "import sys; sys.modules.update(symham=None, sympy=None, jinja2=None)\n"
        "import numpy as np, solver\n"
        "z, zdot = np.hsplit(np.loadtxt('body.csv', delimiter=',', skiprows=1, usecols=range(6)), 2)\n"
        "model = solver.fit(z, zdot, 1e-4, 1.5)\n"
        "np.savez('out', field=model.vector_field(z / 2), gram=solver.gram(z[:5], 1.5))"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
    x, y, w = BODY.system.coordinates
    solver = sh.generate(BODY.system, sh.kernels.Gaussian(1.5).summed_over([(x, y, w), (y, w, x)]))
    z, zdot = sh.read_samples("body.csv", BODY.system)
    assert_allclose(
        np.load("out.npz")["field"], solver.fit(z, zdot, 1e-4, "dense").vector_field(z / 2), atol=1e-7
    )
    assert_allclose(np.load("out.npz")["gram"], solver.gram(z[:5]), atol=1e-12)


def test_export_writes_what_the_library_does(symham):
    sh.exact(BODY.system, BODY.hamiltonian).export("expected.py")
    assert symham("export rigid_body").out == Path("expected.py").read_text("utf-8")


def test_no_column_is_written_twice(symham):
    Path("rates.py").write_text(OSCILLATOR.replace('"q p"', '"q q_dot"').replace("p**2 / 2", "p**2"))
    Path("states.csv").write_text("1,7,3\n")
    symham("predict rates.py states.csv --columns q,_,q_dot -o out.csv")
    assert Path("out.csv").read_text().splitlines()[0] == "q,q_dot,q_dot_,q_dot_dot,hamiltonian"
    assert_array_equal(sh.read_samples("out.csv", ["q", "q_dot"]), [[[1, 3]], [[6, -4]]])


def test_columns_by_position_and_rows_by_time(symham):
    Path("log.txt").write_text("1 2\n3 4\n5 6\n")
    table = symham("predict oscillator.py log.txt --columns @2=q,@1=p --rate 10 --window -1:0.1").table
    assert_array_equal(table[["q", "p"]], [[2, 1], [4, 3]])


def test_redirected_output_is_utf_8_under_any_code_page(symham, monkeypatch):
    Path("greek.py").write_text(OSCILLATOR.replace("q p", "θ ω"), "utf-8")
    with open("out.csv", "w", encoding="cp1252") as stream, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", stream)
        assert symham("simulate greek.py --start 1,0 --time 1").status == 0
    assert len(sh.read_states("out.csv", ["θ", "ω"])) == 201


def test_names_stay_text_in_a_table(symham):
    Path("odd.py").write_text(OSCILLATOR.replace('sp.symbols("q p")', 'sp.Symbol("=1+1"), sp.Symbol("a,b")'))
    Path("states.csv").write_text('=1+1,"a,b"\n1,2\n')
    symham("predict odd.py states.csv -o out.csv")
    assert Path("out.csv").read_text().startswith("""'=1+1,"a,b",'=1+1_dot,""")
    assert_array_equal(sh.read_samples("out.csv", ["=1+1", "a,b"]), [[[1, 2]], [[2, -4]]])


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit rigid_bdoy body.csv -o old", "Did you mean rigid_body?"),
        ("fit rigid_body absent.csv -o old", "Cannot read absent.csv"),
        ("fit oscillator.py body.csv -o old", "body.csv, line 1: no column named 'q', 'p'"),
        ("fit rigid_body states.csv -o old", "A fit needs the velocities"),
        ("fit rigid_body body.csv -o old --ridge -1", "--ridge: expected a positive number"),
        ("fit rigid_body body.csv -o old --degree 2", "--degree belongs to --kernel polynomial"),
        ("fit rigid_body body.csv -o old --length-scale 1,2", "2 length scales"),
        ("fit rigid_body body.csv -o old --known x", "'x' is not one of the symbols"),
        ("fit rigid_body body.csv -o old --force 0,1", "one component for each"),
        ("fit rigid_body body.csv -o old --columns a", "expected pairs"),
        ("fit rigid_body body.csv -o nowhere/m", "there is no folder nowhere"),
        ("fit rigid_body body.csv -o body.csv", "would replace an input"),
        ("predict body.csv body.csv -o old", "not a symham model"),
        ("predict rigid_body body.csv -o old --set m=2", "--set m"),
        ("predict singular.py states.csv -o old", "states.csv, line 4: The state (0.0, 0.0, 0.0)"),
        ("simulate rigid_body --start 1,2 --time 1 -o old", "one value for each"),
        ("simulate rigid_body --time 1 -o old", "--start"),
        ("simulate rigid_body --start 1,2,3 --time 1 --steps 1000000000000 -o old", "fewer --steps"),
        ("simulate oscillator.py --start 1,2 --time 1 --force 0,u --input u -o old", "--input u=EXPR"),
        ("simulate oscillator.py --start 1,2 --time 1 --direction up -o old", "needs --section"),
        ("fit rigid_body body.csv -o old --input u", "no column named 'u'"),
        ("fit rigid_body body.csv -o old --unknown-force 0,0,1", "needs a colon"),
        ("generate broken.py -o old", "broken.py, line 2: NameError"),
        ("generate empty.py -o old", "must define `system`"),
        ("demo pendulum --paper", "not one of the paper's"),
        ("demo -o old", "must end in"),
        ("frobnicate", "invalid choice"),
    ],
)
def test_a_mistake_gets_one_message_and_costs_no_file(symham, line, message):
    for name, text in {
        "old": "precious",
        "states.csv": "# two states\nPi1,Pi2,Pi3\n1,2,3\n0,0,0\n",
        "singular.py": "import symham\nsystem = symham.catalog.rigid_body()\n"
        "hamiltonian = 1 / system.hamiltonian",
        "broken.py": "import sympy\nsystem = nothing",
        "empty.py": "",
    }.items():
        Path(name).write_text(text)
    status, out, err = symham(line)
    assert (status, out, err.count("symham: error:")) == (2, "", 1)
    assert message in err.splitlines()[-1]
    assert Path("old").read_text() == "precious"


def test_an_error_is_json_for_scripts(symham):
    assert "Cannot read" in json.loads(symham("predict absent body.csv --json").err)["error"]
