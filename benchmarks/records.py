"""A seeded corpus of trajectory problems, with the flaws of real records.

    python benchmarks/records.py [FIRST_SEED [COUNT [KIND ...]]]

A fit is right if its field is within a bound that follows from the noise, and its constants are within 5%
or four standard errors. One that is wrong must warn. The truth comes from SciPy's integrator or from small
fixed steps, so it owes nothing to symham.
"""

import sys
import time
import warnings
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import sympy as sp
from scipy.integrate import solve_ivp

import symham as sh

q, v, x, w, u = sp.symbols("q v x w u", real=True)
k1, k2, gain, offset = sp.symbols("k1 k2 gain offset", real=True)
PLANE = sh.PoissonSystem([q, v], {(q, v): 1})
CIRCLE = sh.PoissonSystem(sh.Chart([q, v], periodic={q: 2 * sp.pi}), {(q, v): 1})
PARTICLE = sh.lagrangian_system([q], [v], v**2 / 2)
ROTOR = sh.lagrangian_system(sh.Chart([q], periodic={q: 2 * sp.pi}), [v], v**2 / 2)
PAIR = sh.lagrangian_system([q, x], [v, w], (v**2 + w**2) / 2)


@dataclass
class Case:
    """The arguments of a fit, the true states of its first run, and the true constants in the fit's order."""

    system: sh.System
    runs: list
    options: dict
    states: np.ndarray
    constants: list
    noise: float
    explainable: bool = True
    flawed: list = field(default_factory=list)


class Oscillator:
    """A damped pendulum or a hardening spring, in random units of time, with random sampling and noise."""

    def __init__(self, random: np.random.Generator, pendulum: bool | None = None) -> None:
        self.random, self.rate = random, 10 ** random.uniform(-1, 2)
        self.pendulum = random.random() < 0.5 if pendulum is None else pendulum
        self.friction = self.rate * 10 ** random.uniform(-2.2, -1.2)
        self.noise = 10 ** random.uniform(-3.5, -1.5)
        periods = random.uniform(5, 15)
        self.t = np.linspace(
            0, 2 * np.pi * periods / self.rate, int(periods * 10 ** random.uniform(1.3, 2.3))
        )
        self.start = [random.uniform(0.8, 2.2), 0.0]
        self.full, self.half = (CIRCLE, ROTOR) if self.pendulum else (PLANE, PARTICLE)

    def force(self, position: float) -> float:
        return -(self.rate**2) * (np.sin(position) if self.pendulum else (position + position**3 / 3) / 2)

    def path(self, t: np.ndarray, start: list | None = None, push: Callable = lambda t: 0) -> np.ndarray:
        def slope(t: float, z: np.ndarray) -> list:
            return [z[1], self.force(z[0]) - self.friction * z[1] + push(t)]

        return solve_ivp(slope, t[[0, -1]], start or self.start, "DOP853", t, rtol=1e-9, atol=1e-11).y.T

    def noisy(self, z: np.ndarray) -> np.ndarray:
        return z + self.noise * z.std(axis=0) * self.random.standard_normal(z.shape)

    def case(self, t: np.ndarray, z: np.ndarray, states: np.ndarray, **more: object) -> Case:
        system = more.pop("system", self.full if z.shape[1] == 2 else self.half)
        options = {"forces": [(0, -v)], **more.pop("options", {})}
        return Case(system, [(t, z)], options, states, [self.friction], self.noise, **more)


def plain(random: np.random.Generator) -> Case:
    states = (o := Oscillator(random)).path(o.t)
    return o.case(o.t, o.noisy(states)[:, : random.integers(1, 3)], states)


def spikes(random: np.random.Generator) -> Case:
    z = (o := Oscillator(random)).noisy(states := o.path(o.t))[:, : random.integers(1, 3)]
    rows = random.choice(len(z), random.integers(1, len(z) // 25), replace=False)
    sizes = random.choice([np.pi, -999.0, 1.0]) * random.choice([-1, 1], len(rows))
    z[rows, 0] += sizes if abs(sizes[0]) < 9 or not o.pendulum else 2.0
    return o.case(o.t, z, states, flawed=list(rows))


def bursts(random: np.random.Generator) -> Case:
    o = Oscillator(random)
    t = (o.t[:, None] + o.t[1] / random.uniform(30, 100) * np.arange(random.integers(2, 7))).ravel()
    return o.case(t, o.noisy(states := o.path(t))[:, : random.integers(1, 3)], states)


def missing(random: np.random.Generator) -> Case:
    z = (o := Oscillator(random)).noisy(states := o.path(o.t))
    if random.random() < 0.5:
        z[::2, 0] = z[1::2, 1] = np.nan
    else:
        z[random.random(z.shape) < 0.3] = z[len(z) // 2 : len(z) // 2 + len(z) // 20] = np.nan
    return o.case(o.t, z, states)


def released(random: np.random.Generator) -> Case:
    o = Oscillator(random)
    wait, kicked = int(len(o.t) * random.uniform(0.03, 0.4)), random.random() < 0.5
    moving = o.path(o.t, [0, 1.2 * o.rate] if kicked else None)
    states = np.vstack([np.tile([0 if kicked else o.start[0], 0], (wait, 1)), moving[:-wait]])
    return o.case(o.t, o.noisy(states)[:, : random.integers(1, 3)], states)


def kicked(random: np.random.Generator) -> Case:
    o = Oscillator(random)
    first = o.path(o.t[: (cut := int(len(o.t) * random.uniform(0.3, 0.7))) + 1])
    states = np.vstack(
        [first[:-1], o.path(o.t[cut:], [first[-1, 0], first[-1, 1] - np.sign(first[-1, 1]) * o.rate * 0.7])]
    )
    return o.case(o.t, o.noisy(states)[:, : random.integers(1, 3)], states)


def smoothed(random: np.random.Generator) -> Case:
    z = (o := Oscillator(random)).noisy(states := o.path(o.t))
    window = np.hanning(2 * int(0.5 / (o.rate * o.t[1])) + 3)
    z[:, 1] = np.convolve(np.gradient(z[:, 0], o.t), window / window.sum(), "same")
    features = [sp.cos(q), sp.sin(q)] if o.pendulum else [q]
    options = {"known": v**2 / 2, "kernel": sh.kernels.Gaussian().on(features)}
    return o.case(o.t, z, states, system=o.half, options=options)


def camera(random: np.random.Generator) -> Case:
    states = (o := Oscillator(random, pendulum=True)).path(o.t)
    z = o.noisy(np.column_stack([0.7 * np.sin(states[:, 0]) + 0.2, -0.7 * np.cos(states[:, 0])]))
    guesses = {gain: 0.7 * random.uniform(0.7, 1.4), offset: 0.0}
    options = {"measured": [gain * sp.sin(q) + offset, -gain * sp.cos(q)], "estimate": guesses}
    case = o.case(o.t, z, states, system=ROTOR, options=options)
    case.constants += [0.7, 0.2]
    return case


def driven(random: np.random.Generator) -> Case:
    o = Oscillator(random, pendulum=False)
    rates, phases = o.rate * random.uniform(0.2, 2, 6), random.uniform(0, 7, 6)

    def push(t: np.ndarray) -> np.ndarray:
        return np.sin(np.multiply.outer(t, rates) + phases).sum(axis=-1)

    states = o.path(o.t, push=lambda t: 0.1 * o.rate**2 * push(t))
    z = o.noisy(states)[:, : random.integers(1, 3)]
    case = o.case(o.t, z, states, options={"forces": [(0, -v), (0, u)]})
    case.runs, case.constants = [(o.t, z, {u: push(o.t)})], [o.friction, 0.1 * o.rate**2]
    return case


def sticking(random: np.random.Generator) -> Case:
    """A block on a spring, pushed by a held input. Each small step clips the friction to what stops it."""
    t, dry, noise = (
        np.linspace(0, 60, random.integers(600, 3000)),
        random.uniform(0.2, 0.5),
        10 ** random.uniform(-3.5, -2),
    )
    push = np.repeat(random.uniform(-1, 1, len(t)), len(t) // 20)[: len(t)] + 0.2 * np.sin(t)
    states, position, speed, step = np.empty((len(t), 2)), 1.0, 0.0, t[1] / 40
    for row, force in enumerate(push.tolist()):
        states[row] = position, speed
        for _ in range(40):
            free = speed + step * (force - position - step * speed / 2 - 0.1 * speed)
            new = free - max(min(free, step * dry), -step * dry)
            position, speed = position + step * (speed + new) / 2, new
    z = (states + noise * states.std(axis=0) * random.standard_normal(states.shape))[
        :, : random.integers(1, 3)
    ]
    options = {"forces": [(0, -v), (0, -sp.sign(v)), (0, u), (0, -q)], "kernel": False, "known": v**2 / 2}
    return Case(PARTICLE, [(t, z, {u: push})], options, states, [0.1, dry, 1, 1], noise)


def hidden(random: np.random.Generator) -> Case:
    """Two masses and three springs, of which one position is seen, through an unknown gain."""
    (a, b), scale, noise = (
        random.uniform(0.5, 3, 2),
        10 ** random.uniform(-1, 2),
        10 ** random.uniform(-3, -1.5),
    )
    t, rates = np.linspace(0, 80, random.integers(500, 2000)), random.uniform(0.3, 3, 5)

    def slope(t: float, z: np.ndarray) -> list:
        pull = b * (z[1] - z[0])
        return [*z[2:], pull - a * z[0] - 0.1 * z[2] + np.sin(rates * t).sum(), -pull - z[1]]

    states = solve_ivp(slope, (0, 80), random.uniform(-1, 1, 4), "DOP853", t, rtol=1e-9, atol=1e-11).y.T
    y = scale * (states[:, 0] + noise * states[:, 0].std() * random.standard_normal(len(t)))
    guesses = dict(zip((k1, k2, gain), [a, b, scale] * 2 ** random.uniform(-1, 1, 3), strict=True))
    known = PAIR.energy + (k1 * q**2 + k2 * (x - q) ** 2 + x**2) / 2 - u * q
    options = {
        "kernel": False,
        "known": known,
        "forces": [(0, 0, -v, 0)],
        "estimate": guesses,
        "measured": [gain * q],
    }
    inputs = {u: np.sin(np.outer(t, rates)).sum(axis=1)}
    return Case(PAIR, [(t, y, inputs)], options, states, [0.1, a, b, scale], noise)


def undeclared(random: np.random.Generator) -> Case:
    o = Oscillator(random)
    case = o.case(o.t, o.noisy(states := o.path(o.t))[:, : random.integers(1, 3)], states, explainable=False)
    case.options = {}
    return case


def sparse(random: np.random.Generator) -> Case:
    o = Oscillator(random)
    t = np.arange(60) * 2 * np.pi / o.rate / random.uniform(1.6, 3.2)
    return o.case(t, o.noisy(states := o.path(t)), states, explainable=False)


KINDS = {
    kind.__name__: kind
    for kind in (
        plain,
        spikes,
        bursts,
        missing,
        released,
        kicked,
        smoothed,
        camera,
        driven,
        sticking,
        hidden,
        undeclared,
        sparse,
    )
}


def verdict(case: Case) -> tuple[str, str]:
    """``"right"``, ``"warned"``, ``"needless warning"`` or ``"WRONG"``, and the figures behind it."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model = sh.fit_trajectories(case.system, case.runs, **case.options)
    doubts = [str(c.message) for c in caught if c.category in (sh.FitWarning, sh.UndeterminedWarning)]
    found = np.array([*model.force_coefficients, *model.parameters.values()])
    errors = np.array([*model.force_errors, *model.parameter_errors.values()])
    truth = np.array(case.constants[: len(found)])
    misses, kept = np.abs(found - truth), ~np.isin(np.arange(len(case.states)), model.outliers[0])
    state_error = np.max((model.states[0] - case.states)[kept].std(axis=0) / case.states.std(axis=0))
    right = (
        (case.explainable or len(found) > 0)
        and (misses < np.maximum(0.05 * truth, np.minimum(4 * errors, 0.5 * truth))).all()
        and state_error < 0.02 + 2 * case.noise
        and set(case.flawed) <= set(model.outliers[0])
    )
    figures = (
        f"noise {case.noise:.1e}, {np.shape(case.runs[0][1])}, "
        f"constants {np.max(misses / truth, initial=0):.1e} "
        f"({np.max(misses / errors, initial=0):.1f} errors), states {state_error:.1e}, "
        f"set aside {len(model.outliers[0])}/{len(case.flawed)} {' '.join(doubts)[:110]}"
    )
    if not doubts:
        return "right" if right else "WRONG", figures
    return "needless warning" if right and case.explainable else "warned", figures


def main(first: int = 0, count: int = 10, *kinds: str) -> None:
    tally: Counter[str] = Counter()
    for name in kinds or KINDS:
        for seed in range(first, first + count):
            case, began = KINDS[name](np.random.default_rng([seed, *name.encode()])), time.process_time()
            outcome, figures = verdict(case)
            tally[outcome if case.explainable or outcome == "WRONG" else "rightly warned or right"] += 1
            print(
                f"{name:10} {seed:4} {time.process_time() - began:5.1f} s  {outcome:8} {figures}", flush=True
            )
    print(dict(tally))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:3]), *sys.argv[3:])
