import dataclasses
import json
import random
import signal
import subprocess
import sys
from collections.abc import Mapping

import numpy as np
import pytest
import sympy as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array, random_array

import symham as sh
from symham import brackets, kernels
from symham.errors import FileError, LimitError, SymhamError
from symham.files import models
from symham.learning.evidence import Samples
from symham.learning.fitted import Report, Training
from symham.learning.integrals import Integrals
from symham.runtime.functionals import Functionals
from symham.solvers.lowrank import Reduction
from symham.solvers.reduced import Basis, Moments

BODY = sh.catalog.rigid_body()
q, p, a, k = sp.symbols("q p a k")


def assert_same(copy, original):
    if isinstance(original, np.ndarray | float):
        assert_array_equal(copy, original)
    elif isinstance(original, csr_array):
        assert_array_equal(copy.toarray(), original.toarray())
    elif isinstance(original, Mapping):
        assert_same(tuple(copy.items()), tuple(original.items()))
    elif isinstance(original, tuple | list):
        for pair in zip(copy, original, strict=True):
            assert_same(*pair)
    elif dataclasses.is_dataclass(original):
        assert type(copy) is type(original)
        for field in dataclasses.fields(original):
            assert_same(getattr(copy, field.name), getattr(original, field.name))
    else:
        assert copy == original


def reopened(model, folder):
    model.save(folder / "model")
    copy = sh.load(folder / "model")
    assert_same(copy, model)
    return copy


def unfitted(system, kernel, **fields):
    """A model with random centres, which needs nothing compiled."""
    draw = np.random.default_rng(0).normal
    widths = [part.formula.width for part in kernel.parts(system.chart, system.parameters)]
    expansions = tuple(Functionals(draw(size=(3, width)), draw(size=(3, 1, width))) for width in widths)
    return sh.Model(system, kernel=kernel, expansions=expansions, **fields)


@pytest.fixture(scope="module")
def fitted():
    z = BODY.sample(60)
    return sh.fit(
        BODY.system, z, sh.exact(BODY.system, BODY.hamiltonian).vector_field(z), weights=1 + z[:, 0] ** 2
    )


@pytest.fixture(scope="module")
def full():
    """No field is left at its default."""
    chart = sh.Chart([q, p], periodic={q: 2 * sp.pi}, bounds={p: (-5, 5)}, domain=[p + sp.sin(q) < 9])
    system = sh.PoissonSystem(chart, {(q, p): a}, metric=sp.diag(1, 2 + sp.cos(q)), parameters={a: 0.1 + 0.2})
    pivots = Functionals(np.ones((2, 3)), np.ones((2, 1, 3)))
    weights = random_array((4, 6), density=0.5, format="csr", random_state=0)
    return unfitted(
        system,
        2 * kernels.Gaussian((1, 2, 3)) + kernels.Matern52(0.7),
        known=k * p**2,
        forces=((sp.S.Zero, -p),),
        force_coefficients=np.array([0.25]),
        constants={k: 1.5},
        inputs=(sp.Symbol("u"),),
        holds={sp.Symbol("u"): "step"},
        casimir_correction=sp.Float(1.5),
        report=Report(
            ridge=1e-3,
            method="lowrank",
            variance=0.5,
            parameter_errors={k: 0.01, a: np.inf},
            force_errors=(0.02,),
            held=(a,),
            count=9.0,
            floors=(1e-9, 1e-8),
            states=(np.ones((2, 2)), np.zeros((3, 2))),
            forecast_error={"horizon": 2.0, "q": 0.1, "p": 0.2},
            outliers=(np.array([1]), np.array([0, 2])),
            doubts=("It does not explain the data.",),
            measured=(q, k * p),
            unresolved=np.array([0.1, 0.2]),
        ),
        training=Training(
            Integrals(np.ones((3, 3)), weights, np.arange(4.0), np.array([0, 2, 4])),
            Reduction(Basis((pivots,), (np.eye(2),)), Moments(np.eye(5), 2, 9, 3.0, 1e-9)),
        ),
    )


def test_a_fitted_model_predicts_and_updates_as_before(fitted, tmp_path):
    copy, z = reopened(fitted, tmp_path), BODY.sample(20, seed=1)
    assert_array_equal(copy.vector_field(z), fitted.vector_field(z))
    assert_array_equal(copy.hamiltonian(z), fitted.hamiltonian(z))
    assert_allclose(copy.vector_field_std(z), fitted.vector_field_std(z), rtol=0.05)
    assert str(copy) == str(fitted)


def test_every_field_returns(full, tmp_path):
    for record, blank in ((full, sh.Model(BODY.system)), (full.report, Report())):
        names = [field.name for field in dataclasses.fields(record)]
        assert [name for name in names if repr(vars(record)[name]) == repr(vars(blank)[name])] == []
    reopened(full, tmp_path)


def test_the_same_model_gives_the_same_bytes(full, tmp_path):
    reopened(full, tmp_path).save(tmp_path / "again")
    assert (tmp_path / "again").read_bytes() == (tmp_path / "model").read_bytes()


@pytest.mark.parametrize("name", sh.catalog.names())
def test_every_system_of_the_catalogue_returns(name, tmp_path):
    example = sh.catalog.get(name)
    kernel = kernels.Gaussian(1.0)
    kernel = kernel.summed_over(example.sites) if example.sites else kernel
    reopened(unfitted(example.system, kernel, known=example.hamiltonian), tmp_path)


def test_every_kind_of_system_returns(tmp_path):
    mechanical = sh.lagrangian_system([q], [p], a * (2 + sp.cos(q)) * p**2 / 2, {a: 2})
    damped = brackets.dissipative(mechanical, {(p, p): 0.1})
    for system in (mechanical, damped):
        assert type(reopened(unfitted(system, kernels.Gaussian(1)), tmp_path).system) is type(system)
    assert reopened(unfitted(mechanical, kernels.Gaussian(1)), tmp_path).system.force(
        [1]
    ) == mechanical.force([1])


@pytest.mark.parametrize("seed", range(12))
def test_random_declarations_return(seed, tmp_path):
    draw = random.Random(seed)
    names = draw.sample(["lambda", "q_{1}", "x0", "np", "\u03d5", "\u03c6", 'a"\n#'], 3)
    x, y, c = (
        draw.choice([sp.Symbol, sp.Dummy])(n, **draw.choice([{}, {"real": True}, {"positive": True}]))
        for n in names
    )
    factor = draw.choice(
        [sp.exp(draw.random() * x), 1 + (c * y) ** 2, sp.Piecewise((1, x < 1), (x, True)), 2 + sp.sin(x * y)]
    )
    chart = sh.Chart([x, y], draw.choice([None, [x, y, x * y]]), bounds=draw.choice([None, {y: (0.1, None)}]))
    metric = draw.choice([None, sp.diag(1 + x**2, c)])
    system = sh.PoissonSystem(chart, {(x, y): factor}, metric, {c: draw.random()})
    u, v = sp.Dummy("u"), sp.Dummy("v")
    first, second = draw.sample(
        [
            kernels.Matern32(draw.random()),
            kernels.RationalQuadratic(1.5, alpha=draw.random()),
            kernels.Polynomial(3, 2.0).on([x + y]),
            kernels.Cosine([draw.random(), -2]).on([x, y]),
            kernels.InverseMultiquadric(0.3).summed_over([(x,), (y,)]),
            kernels.Gaussian(1.0).on([x, y]).averaged_over([{x: y, y: x}]),
            sh.Kernel(sp.exp(-k * (u - v) ** 2), [u], [v], {k: draw.random()}).on([c * x]),
        ],
        2,
    )
    reopened(unfitted(system, draw.choice([first + second, 3 * first * second]), known=c * factor), tmp_path)


def manifest_and_pools(model, path):
    model.save(path)
    arrays = dict(np.load(path))
    return json.loads(arrays.pop("manifest").tobytes()), arrays


def write(path, manifest, pools):
    with open(path, "wb") as stream:
        np.savez(stream, manifest=np.frombuffer(json.dumps(manifest).encode(), np.uint8), **pools)
    return path


def test_a_file_names_no_private_class(full, tmp_path):
    manifest, _ = manifest_and_pools(full, tmp_path / "model")
    words = {x for node, key in places_in(manifest["model"]) for x in (key, node[key]) if isinstance(x, str)}
    assert {"dynamics", "report", "training", "gaussian"} <= words and all(
        x.islower() for x in words if " " not in x
    )


def test_other_files_are_named_for_what_they_are(full, tmp_path):
    manifest, pools = manifest_and_pools(full, path := tmp_path / "model")
    (tmp_path / "half").write_bytes(path.read_bytes()[:2000])
    np.savez(tmp_path / "arrays.npz", z=np.ones(3))
    np.savez(tmp_path / "pickled.npz", manifest=np.array([print]))
    write(tmp_path / "newer", manifest | {"format": 3, "symham": "9.0"}, pools)
    for name, message in {
        "half": "damaged",
        "arrays.npz": "not a symham model",
        "pickled.npz": "damaged",
        "newer": "format 3, from symham '9.0'.*Upgrade",
        "absent": "No such file",
    }.items():
        with pytest.raises(FileError, match=message):
            sh.load(tmp_path / name)


@pytest.mark.parametrize(
    "fields",
    [
        {"expansions": (Functionals(np.ones((3, 2)), np.ones((3, 1, 2))),)},
        {"expansions": (Functionals(np.ones((3, 3)), np.ones((2, 1, 3))),)},
        {"expansions": (Functionals(np.ones((3, 3)), np.full((3, 1, 3), np.nan)),)},
        {"expansions": ()},
        {"force_coefficients": np.ones(2)},
        {"forces": ((p,),)},
        {"known": sp.Symbol("stranger")},
        {"report": Report(states=(np.ones((2, 3)),))},
        {"training": Training(Integrals(np.ones((2, 2)), csr_array((4, 6)), np.ones(4), np.array([0, 4])))},
        {
            "training": Training(
                Samples(np.ones((2, 2)), np.ones((2, 2))),
                Reduction(Basis((), ()), Moments(np.eye(5), 2, 9, 3.0, 1e-9)),
            )
        },
    ],
    ids=lambda fields: next(iter(fields)),
)
def test_parts_that_do_not_fit_never_reach_compiled_code(full, fields, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(models, "check_model", lambda model: None)
        dataclasses.replace(full, **fields).save(tmp_path / "model")
    with pytest.raises(FileError, match="damaged"):
        sh.load(tmp_path / "model")


def test_what_could_not_be_loaded_is_not_saved(tmp_path):
    with pytest.raises(LimitError, match="the limit is 10,000"):
        sh.Model(BODY.system, known=BODY.system.coordinates[0] ** 10**6).save(tmp_path / "model")
    assert list(tmp_path.iterdir()) == []


def test_slow_algebra_meets_the_backstop(full, tmp_path, monkeypatch):
    full.save(tmp_path / "model")
    monkeypatch.setattr(models, "BASE_SECONDS", 0.0)
    monkeypatch.setattr(models, "check_model", lambda model: [None for _ in iter(int, 1) if False])
    with pytest.raises(LimitError, match="seconds"):
        sh.load(tmp_path / "model")


def places_in(node):
    for key in node if isinstance(node, dict) else range(len(node)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from places_in(node[key])


def test_a_mutated_manifest_loads_or_is_refused(full, tmp_path):
    original, pools = manifest_and_pools(full, tmp_path / "model")
    oddities = [
        None,
        True,
        -1,
        0,
        7,
        2**31,
        10**30,
        np.nan,
        "",
        "Pow",
        "print('ran')",
        "0x" + "f" * 40,
        [],
        {},
    ]
    draw, outcomes = random.Random(0), set()
    for _ in range(400):
        manifest = json.loads(json.dumps(original))
        (parent, key), (other, other_key) = draw.sample(list(places_in(manifest)), 2)
        parent[key] = json.loads(json.dumps(draw.choice([draw.choice(oddities), other[other_key]])))
        try:
            outcomes.add(type(sh.load(write(tmp_path / "mutant", manifest, pools))))
        except SymhamError as error:
            outcomes.add(type(error))
    assert {sh.Model, FileError} <= outcomes <= {sh.Model, FileError, LimitError}


def test_a_changed_byte_is_noticed_or_harmless(full, tmp_path):
    full.save(path := tmp_path / "model")
    original, draw, refused = path.read_bytes(), random.Random(0), 0
    for _ in range(300):
        data = bytearray(original)
        data[draw.choice([draw.randrange(len(data)), draw.randrange(-250, 200)])] ^= 1 << draw.randrange(8)
        path.write_bytes(data)
        try:
            assert_same(sh.load(path), full)
        except SymhamError:
            refused += 1
    assert refused > 150


@pytest.mark.parametrize(
    ("handler", "status"), [("SIG_IGN", 1), ("SIG_DFL", -signal.SIGXFSZ)], ids=["full", "killed"]
)
def test_a_save_cut_short_leaves_the_old_file_whole(full, tmp_path, handler, status):
    """Past the limit on a file's size a write fails as on a full disk, or kills the process."""
    full.save(path := tmp_path / "model")
    old = path.read_bytes()
    program = (
        "import resource, signal, sys, symham\n"
        "model = symham.load(sys.argv[1])\n"
        f"signal.signal(signal.SIGXFSZ, signal.{handler})\n"
        "resource.setrlimit(resource.RLIMIT_CORE, (0, 0))\n"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))\n"
        "model.with_known(0).save(sys.argv[1])"
    )
    result = subprocess.run([sys.executable, "-B", "-c", program, path], capture_output=True, text=True)
    assert result.returncode == status
    assert status < 0 or ("FileError: Cannot write" in result.stderr and list(tmp_path.iterdir()) == [path])
    assert path.read_bytes() == old
