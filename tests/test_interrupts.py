"""Each call here would run for many seconds, and must stop soon after Ctrl-C."""

import gc
import signal
import time

import numba
import numpy as np
import pytest
import sympy as sp

import symham as sh
from symham.runtime.jit import entry
from symham.runtime.threads import parallel_map

pytestmark = pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="There are no interval timers")

DELAY = 0.2
# The promise is about a second. Processor time, of two threads, is counted so that a busy machine passes.
MOST_SECONDS = 3

BODY = sh.catalog.rigid_body()
NARROW = sh.kernels.Gaussian(0.1)


@pytest.fixture(scope="module")
def data():
    z = BODY.sample(300_000)
    return z, np.cross(z, np.sin(9 * z))


@pytest.fixture(scope="module")
def model(data):
    return fitted(data, 800, NARROW, 1e-6, "dense")


def fitted(data, count, *options):
    return sh.fit(BODY.system, *(values[:count] for values in data), *options)


def cross_validated(data, count):
    samples = (values[:count] for values in data)
    return sh.cross_validate(BODY.system, *samples, [0.1, 0.2, 0.3, 0.4], np.geomspace(1e-6, 1, 10))


def seconds_to_stop(call):
    """The processor time that a call takes when a keyboard interrupt comes `DELAY` seconds into it."""
    gc.disable()  # Python drops an interrupt that arrives inside a finaliser of earlier tests' garbage.
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    start = time.process_time()
    signal.setitimer(signal.ITIMER_REAL, DELAY)
    try:
        with pytest.raises(KeyboardInterrupt):
            call()
        return time.process_time() - start
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)
        gc.enable()


CALLS = {
    "dense fit": (lambda data, model, n: fitted(data, n, NARROW, 1e-6, "dense"), 5000),
    "low-rank fit": (
        lambda data, model, n: fitted(data, n, sh.kernels.Gaussian(0.7), 1e-6, "lowrank"),
        300_000,
    ),
    "iterative fit": (lambda data, model, n: fitted(data, n, NARROW, 1e-6, "iterative"), 30_000),
    "tuned fit": (lambda data, model, n: fitted(data, n), 20_000),
    "cross-validation": (lambda data, model, n: cross_validated(data, n), 1000),
    "evaluation": (lambda data, model, n: model.jacobian(np.tile(data[0][:n], (10, 1))), 300_000),
    "error bars": (lambda data, model, n: model.vector_field_std(data[0][:n]), 300_000),
    "simulation": (lambda data, model, n: model.simulate(data[0][0], [0, n / 100]), 10**8),
    "many simulations": (lambda data, model, n: model.simulate(data[0][:64], [0, n / 100]), 10**7),
}


@pytest.mark.parametrize(
    "name", [pytest.param(x, marks=[pytest.mark.slow] * (x == "tuned fit")) for x in CALLS]
)
def test_a_long_call_stops_and_leaves_the_next_one_right(name, data, model):
    call, size = CALLS[name]
    call(data, model, 30)  # Compiles.
    expected = model.vector_field(data[0][:2000])
    assert seconds_to_stop(lambda: call(data, model, size)) < MOST_SECONDS
    np.testing.assert_array_equal(model.vector_field(data[0][:2000]), expected)


def test_an_interrupt_that_reaches_the_compiler_in_a_callback_is_kept(monkeypatch, request):
    usual = signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job inherits none.
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, usual))
    codegen = numba.core.registry.cpu_target.target_context.codegen()
    engine, notify = codegen._engine._ee, codegen._engine._ee._object_cache_notify
    monkeypatch.setattr(
        engine, "_object_cache_notify", lambda *x: (signal.raise_signal(signal.SIGINT), notify(*x))
    )
    step = 1
    successor = entry(lambda x: x + step)  # A closure is never cached.
    with pytest.raises(KeyboardInterrupt):
        successor(1)
    monkeypatch.undo()
    assert successor(1) == 2


def test_a_search_for_casimirs_stops():
    z = sp.symbols("z:8")
    flow = {(z[i], z[0]): z[i - 1] * z[i - 2] - z[i] + z[i - 3] ** 3 for i in range(8)}
    assert seconds_to_stop(sh.System(z, flow).casimirs) < MOST_SECONDS


def test_tasks_that_were_queued_before_an_interrupt_never_run():
    started = []

    def task(item):
        started.append(item)
        time.sleep(0.001)

    seconds_to_stop(lambda: parallel_map(task, range(10**6)))  # Queueing them all would take seconds.
    count = len(started)
    parallel_map(abs, range(4))
    assert len(started) <= count + 1  # One may have been in the middle of being queued.
