"""A seeded corpus of trajectory problems, with the flaws of real records.

    python benchmarks/records.py [FIRST_SEED [COUNT [KIND ...]]]

A fit is right if its states and its field are within bounds that follow from the noise, its constants are
within 5% or four standard errors, and it names the bad rows. One that is wrong must warn. The truth comes
from SciPy's integrator or from small fixed steps, so it owes nothing to symham.
"""

import sys
import time
import warnings
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np
import sympy as sp
from numpy.random import Generator
from scipy.integrate import solve_ivp
from scipy.signal import lfilter

import symham as sh

q, v, x, w, u = sp.symbols("q v x w u", real=True)
k1, k2, gain, offset = sp.symbols("k1 k2 gain offset", real=True)
PLANE = sh.PoissonSystem([q, v], {(q, v): 1})
CIRCLE = sh.PoissonSystem(sh.Chart([q, v], periodic={q: 2 * sp.pi}), {(q, v): 1})
PARTICLE = sh.lagrangian_system([q], [v], v**2 / 2)
ROTOR = sh.lagrangian_system(sh.Chart([q], periodic={q: 2 * sp.pi}), [v], v**2 / 2)
PAIR = sh.lagrangian_system([q, x], [v, w], (v**2 + w**2) / 2)
SPRING = {"kernel": False, "known": v**2 / 2, "forces": [(0, -v), (0, -sp.sign(v)), (0, u), (0, -q)]}


@dataclass
class Case:
    """The arguments of a fit, and the truth.

    Attributes:
        states: Those of the first run.
        constants: The ordinary forces' coefficients, and then the parameters.
        slope: The field, of (d, n) states, with no input.
        flawed: Rows that must be set aside.
    """

    system: sh.System
    runs: list
    options: dict
    states: np.ndarray
    constants: list
    noise: float
    slope: Callable | None = None
    explainable: bool = True
    flawed: list = field(default_factory=list)


KINDS: dict[str, Callable[[Generator], Case]] = {}


def kind(function: Callable[[Generator], Case]) -> Callable[[Generator], Case]:
    return KINDS.setdefault(function.__name__, function)


def drawn(name: str, seed: int) -> Case:
    return KINDS[name](np.random.default_rng([seed, *name.encode()]))


def solved(slope: Callable, t: np.ndarray, start: object, push: Callable = lambda t: 0) -> np.ndarray:
    def rates(t: float, z: np.ndarray) -> np.ndarray:
        return np.add(slope(z), push(t))

    return solve_ivp(rates, t[[0, -1]], start, "DOP853", t, rtol=1e-9, atol=1e-11).y.T


def noisy(random: Generator, z: np.ndarray, noise: float) -> np.ndarray:
    return z + noise * z.std(axis=0) * random.standard_normal(z.shape)


class Oscillator:
    """A damped pendulum or a hardening spring, in random units of time, with random sampling and noise."""

    def __init__(self, random: Generator, pendulum: bool | None = None) -> None:
        self.random, self.rate = random, 10 ** random.uniform(-1, 2)
        self.pendulum = random.random() < 0.5 if pendulum is None else pendulum
        self.friction = self.rate * 10 ** random.uniform(-2.2, -1.2)
        self.noise = 10 ** random.uniform(-3.5, -1.5)
        periods = random.uniform(5, 15)
        count = int(periods * 10 ** random.uniform(1.3, 2.3))
        self.t, self.start = (
            np.linspace(0, 2 * np.pi * periods / self.rate, count),
            [random.uniform(0.8, 2.2), 0],
        )
        self.full, self.half = (CIRCLE, ROTOR) if self.pendulum else (PLANE, PARTICLE)
        self.drag = lambda speed: self.friction * speed

    def slope(self, z: np.ndarray) -> list:
        spring = np.sin(z[0]) if self.pendulum else (z[0] + z[0] ** 3 / 3) / 2
        return [z[1], -(self.rate**2) * spring - self.drag(z[1])]

    def path(self, t: np.ndarray, start: list | None = None, push: Callable = lambda t: 0) -> np.ndarray:
        return solved(self.slope, t, start or self.start, lambda t: (0, push(t)))

    def noisy(self, z: np.ndarray) -> np.ndarray:
        return noisy(self.random, z, self.noise)

    def seen(self, states: np.ndarray) -> np.ndarray:
        """The noisy states, or the positions alone."""
        return self.noisy(states)[:, : self.random.integers(1, 3)]

    def case(self, t: np.ndarray, z: np.ndarray, states: np.ndarray, **options: object) -> Case:
        system, options = self.full if z.shape[1] == 2 else self.half, {"forces": [(0, -v)], **options}
        return Case(system, [(t, z)], options, states, [self.friction], self.noise, self.slope)


@kind
def plain(random: Generator) -> Case:
    states = (o := Oscillator(random)).path(o.t)
    return o.case(o.t, o.seen(states), states)


@kind
def spikes(random: Generator) -> Case:
    z = (o := Oscillator(random)).seen(states := o.path(o.t))
    rows = random.choice(len(z), random.integers(1, len(z) // 25), replace=False)
    column, size = random.integers(z.shape[1]), random.choice([0.5, 3, 999])
    sizes = min(size, 3) if o.pendulum and not column else size * z[:, column].std()
    z[rows, column] += sizes * random.choice([-1, 1], len(rows))
    return replace(o.case(o.t, z, states), flawed=list(rows))


@kind
def flipped(random: Generator) -> Case:
    """A tracker that takes one end of the rod for the other, for a few frames at a time."""
    z = (o := Oscillator(random, pendulum=True)).seen(states := o.path(o.t))
    firsts = random.choice(len(z) - 20, random.integers(1, 4), replace=False)
    rows = np.unique([k for first in firsts for k in first + np.arange(random.integers(1, 2 + len(z) // 50))])
    z[rows := rows[rows < len(z)], 0] += np.pi
    z[:, 0] = (z[:, 0] + np.pi) % (2 * np.pi) - np.pi
    return replace(o.case(o.t, z, states), flawed=list(rows))


@kind
def bursts(random: Generator) -> Case:
    o = Oscillator(random)
    t = (o.t[:, None] + o.t[1] / random.uniform(30, 100) * np.arange(random.integers(2, 7))).ravel()
    return o.case(t, o.seen(states := o.path(t)), states)


@kind
def clumps(random: Generator) -> Case:
    """Bursts that are up to two periods apart."""
    o, count = Oscillator(random), random.integers(10, 40)
    o.friction /= 3
    gaps = np.cumsum(random.uniform(0.4, 2) * random.uniform(0.8, 1.2, 20))
    t = 2 * np.pi / o.rate * (gaps[:, None] + np.linspace(0, random.uniform(0.1, 0.25), count)).ravel()
    return o.case(t, o.seen(states := o.path(t)), states)


@kind
def missing(random: Generator) -> Case:
    z = (o := Oscillator(random)).noisy(states := o.path(o.t))
    if random.random() < 0.5:
        z[::2, 0] = z[1::2, 1] = np.nan
    else:
        z[random.random(z.shape) < 0.3] = z[len(z) // 2 : len(z) // 2 + len(z) // 20] = np.nan
    return o.case(o.t, z, states)


@kind
def released(random: Generator) -> Case:
    o = Oscillator(random)
    wait, kicked = int(len(o.t) * random.uniform(0.03, 0.4)), random.random() < 0.5
    moving = o.path(o.t, [0, 1.2 * o.rate] if kicked else None)
    states = np.vstack([np.tile([0 if kicked else o.start[0], 0], (wait, 1)), moving[:-wait]])
    return o.case(o.t, o.seen(states), states)


@kind
def handled(random: Generator, pushed: bool = False) -> Case:
    """Held in a shaking hand before the release, and perhaps caught at the end."""
    o = Oscillator(random)
    size, rate = 0.1 * o.rate**2 * pushed, 0.6 * o.rate
    wait, caught = (len(o.t) * np.array([random.uniform(0.1, 0.3), random.choice([0, 0.15])])).astype(int)
    tremor = 0.01 * np.sin(np.outer(o.t[:wait], o.rate * random.uniform(0.2, 3, 3))).sum(axis=1)
    held = np.column_stack([o.start[0] + tremor - tremor[-1], np.gradient(tremor, o.t[1])])
    states = np.vstack([held, o.path(o.t[wait:], push=lambda t: size * np.sin(rate * t))])
    states[len(states) - caught :] = states[-caught - 1, 0], 0
    case = o.case(o.t, z := o.seen(states), states, forces=[(0, -v), (0, u)][: 1 + pushed])
    inputs = {u: np.sin(rate * o.t)}
    return replace(case, runs=[(o.t, z, inputs)], constants=[o.friction, size]) if pushed else case


@kind
def restrained(random: Generator) -> Case:
    """Likewise while a motor pushes."""
    return handled(random, pushed=True)


@kind
def kicked(random: Generator) -> Case:
    o = Oscillator(random)
    first = o.path(o.t[: (cut := int(len(o.t) * random.uniform(0.3, 0.7))) + 1])
    again = [first[-1, 0], first[-1, 1] - np.sign(first[-1, 1]) * o.rate * 0.7]
    states = np.vstack([first[:-1], o.path(o.t[cut:], again)])
    return o.case(o.t, o.seen(states), states)


@kind
def smoothed(random: Generator) -> Case:
    z = (o := Oscillator(random)).noisy(states := o.path(o.t))
    window = np.hanning(2 * int(0.5 / (o.rate * o.t[1])) + 3)
    z[:, 1] = np.convolve(np.gradient(z[:, 0], o.t), window / window.sum(), "same")
    kernel = sh.kernels.Gaussian().on([sp.cos(q), sp.sin(q)] if o.pendulum else [q])
    options = {"known": v**2 / 2, "kernel": kernel} if random.random() < 0.5 else {}
    return replace(o.case(o.t, z, states, **options), system=o.half)


@kind
def rounded(random: Generator) -> Case:
    """An encoder with no other noise."""
    states = (o := Oscillator(random)).path(o.t)
    count = o.noise * states[:, 0].std() * 12**0.5
    return o.case(o.t, count * np.round(states[:, :1] / count), states)


@kind
def coloured(random: Generator) -> Case:
    """Each error of measurement remembers the last."""
    states = (o := Oscillator(random)).path(o.t)
    z, memory = o.seen(states), np.exp(-1 / random.uniform(2, 30))
    clean = states[:, : z.shape[1]]
    return o.case(o.t, clean + lfilter([np.sqrt(1 - memory**2)], [1, -memory], z - clean, axis=0), states)


@kind
def camera(random: Generator) -> Case:
    states = (o := Oscillator(random, pendulum=True)).path(o.t)
    z = o.noisy(np.column_stack([0.7 * np.sin(states[:, 0]) + 0.2, -0.7 * np.cos(states[:, 0])]))
    guesses = {gain: 0.7 * random.uniform(0.7, 1.4), offset: 0.0}
    case = o.case(o.t, z, states, measured=[gain * sp.sin(q) + offset, -gain * sp.cos(q)], estimate=guesses)
    return replace(case, system=ROTOR, constants=[o.friction, 0.7, 0.2])


@kind
def driven(random: Generator) -> Case:
    """By an input that is band-limited, or that runs between its samples in steps or in straight lines."""
    o, hold = Oscillator(random, pendulum=False), random.choice(["smooth", "step", "linear"])
    rates, phases, size = o.rate * random.uniform(0.2, 2, 6), random.uniform(0, 7, 6), 0.1 * o.rate**2

    def waves(t: np.ndarray) -> np.ndarray:
        return np.sin(np.multiply.outer(t, rates) + phases).sum(axis=-1)

    if hold == "smooth":
        values, states = waves(o.t), o.path(o.t, push=lambda t: size * waves(t))
    else:
        t, states = o.t[:400], [o.start]
        values, o.t = waves(t) + random.normal(size=len(t)), t
        for first, last in zip(values, values[1:] if hold == "linear" else values[:-1], strict=False):
            line = np.polynomial.Polynomial([size * first, size * (last - first) / t[1]])
            states.append(list(o.path(t[:2], states[-1], line)[-1]))
    case = o.case(o.t, z := o.seen(states := np.array(states)), states, forces=[(0, -v), (0, u)])
    return replace(case, runs=[(o.t, z, {u: values})], constants=[o.friction, size])


def _slid(t: np.ndarray, pushes: np.ndarray, dry: float, position: float) -> np.ndarray:
    """A block on a spring, under a held input. Each small step clips the friction to what stops it."""
    states, speed, step = np.empty((len(t), 2)), 0.0, t[1] / 40
    for row, force in enumerate(pushes.tolist()):
        states[row] = position, speed
        for _ in range(40):
            free = speed + step * (force - position - step * speed / 2 - 0.1 * speed)
            new = free - max(min(free, step * dry), -step * dry)
            position, speed = position + step * (speed + new) / 2, new
    return states


@kind
def sticking(random: Generator) -> Case:
    t, dry = np.linspace(0, 60, random.integers(600, 3000)), random.uniform(0.2, 0.5)
    noise = 10 ** random.uniform(-3.5, -2)
    push = np.repeat(random.uniform(-1, 1, len(t)), len(t) // 20)[: len(t)] + 0.2 * np.sin(t)
    z = noisy(random, states := _slid(t, push, dry, 1.0), noise)[:, : random.integers(1, 3)]
    return Case(PARTICLE, [(t, z, {u: push})], SPRING, states, [0.1, dry, 1, 1], noise)


@kind
def stopping(random: Generator) -> Case:
    """A free swing that dry friction brings to rest, with the potential to learn."""
    t, dry = np.linspace(0, 50, random.integers(300, 1500)), random.uniform(0.02, 0.08)
    noise = 10 ** random.uniform(-3.5, -1.7)
    z = noisy(random, states := _slid(t, 0 * t, dry, 2.0), noise)[:, :1]
    return Case(PARTICLE, [(t, z)], {"forces": SPRING["forces"][:2]}, states, [0.1, dry], noise)


@kind
def curve(random: Generator) -> Case:
    """Friction of an unknown shape, beside an unknown potential."""
    o, sharpness, square = Oscillator(random), random.uniform(1, 6), random.uniform(0, 1)
    o.drag = lambda s: (
        o.friction * (o.rate * np.tanh(sharpness * s / o.rate) / 2 + square * s * abs(s) / o.rate)
    )
    friction = sh.unknown_force((0, 1), sh.kernels.Gaussian().on([v]))
    case = o.case(o.t, o.noisy(states := o.path(o.t))[:, :1], states, forces=[friction])
    return replace(case, constants=[])


@kind
def magnetic(random: Generator) -> Case:
    """A charge in a trap, and in a field that varies over the plane."""
    (mean, ripple), waves = random.uniform(0.3, 1.2, 2), random.uniform(-1.5, 1.5, 2)
    t, noise = np.linspace(0, 40, random.integers(200, 600)), 10 ** random.uniform(-3.5, -1.7)

    def slope(z: np.ndarray) -> list:
        strength = mean + ripple * np.sin(waves @ z[:2])
        return [z[2], z[3], strength * z[3] - z[0], -strength * z[2] - 2 * z[1]]

    paths, columns = [solved(slope, t, z) for z in random.uniform(-1, 1, (3, 4))], random.choice([2, 4])
    force = sh.unknown_force((0, 0, w, -v), sh.kernels.Gaussian().on([q, x]))
    options = {"kernel": sh.kernels.Gaussian().on([q, x]), "known": PAIR.energy, "forces": [force]}
    return Case(
        PAIR, [(t, noisy(random, z, noise)[:, :columns]) for z in paths], options, paths[0], [], noise, slope
    )


@kind
def hidden(random: Generator) -> Case:
    """Two masses and three springs, of which one position is seen, through an unknown gain."""
    (a, b), scale = random.uniform(0.5, 3, 2), 10 ** random.uniform(-1, 2)
    noise = 10 ** random.uniform(-3, -1.5)
    t, rates = np.linspace(0, 80, random.integers(500, 2000)), random.uniform(0.3, 3, 5)

    def slope(z: np.ndarray) -> list:
        pull = b * (z[1] - z[0])
        return [*z[2:], pull - a * z[0] - 0.1 * z[2], -pull - z[1]]

    states = solved(slope, t, random.uniform(-1, 1, 4), lambda t: (0, 0, np.sin(rates * t).sum(), 0))
    run = t, scale * noisy(random, states[:, 0], noise), {u: np.sin(np.outer(t, rates)).sum(axis=1)}
    options = {
        "kernel": False,
        "known": PAIR.energy + (k1 * q**2 + k2 * (x - q) ** 2 + x**2) / 2 - u * q,
        "forces": [(0, 0, -v, 0)],
        "estimate": dict(
            zip((k1, k2, gain), [a, b, scale] * np.power([2, 2, 1e3], random.uniform(-1, 1, 3)), strict=True)
        ),
        "measured": [gain * q],
    }
    return Case(PAIR, [run], options, states, [0.1, a, b, scale], noise, slope)


@kind
def guessed(random: Generator) -> Case:
    """A rippled spring, whose wave number has many local optima, from a poor first guess."""
    number, t = random.uniform(2, 5), np.linspace(0, 40, random.integers(300, 900))
    noise = 10 ** random.uniform(-3, -1.7)

    def slope(z: np.ndarray) -> list:
        return [z[1], 0.5 * np.sin(number * z[0]) - z[0] - 0.05 * z[1]]

    z = noisy(random, states := solved(slope, t, [3, 0]), noise)[:, : random.integers(1, 3)]
    guesses = {k1: random.uniform(0.2, 1), k2: number * 3 ** random.uniform(-1, 1)}
    known = (v**2 + q**2) / 2 + k1 * sp.cos(k2 * q) / k2
    options = {"kernel": False, "known": known, "forces": [(0, -v)], "estimate": guesses}
    return Case(PARTICLE, [(t, z)], options, states, [0.05, 0.5, number], noise, slope)


@kind
def undeclared(random: Generator) -> Case:
    states = (o := Oscillator(random)).path(o.t)
    return replace(o.case(o.t, o.seen(states), states, forces=[]), constants=[], explainable=False)


@kind
def sparse(random: Generator) -> Case:
    o = Oscillator(random)
    t = np.arange(60) * 2 * np.pi / o.rate / random.uniform(1.6, 3.2)
    return replace(o.case(t, o.noisy(states := o.path(t)), states), explainable=False)


def verdict(case: Case) -> tuple[str, str]:
    """``"right"``, ``"warned"``, ``"needless warning"`` or ``"WRONG"``, and the figures behind it."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model = sh.fit_trajectories(case.system, case.runs, **case.options)
    doubts = [str(c.message) for c in caught if c.category in (sh.FitWarning, sh.UndeterminedWarning)]
    estimates = sorted(model.summary.estimates.items(), key=lambda item: not item[0].startswith("force"))
    (found, errors), truth = np.reshape([pair for _, pair in estimates], (-1, 2)).T, np.array(case.constants)
    misses, states = np.abs(found - truth), np.delete(case.states, model.outliers[0], axis=0)
    state_error = np.max(
        (np.delete(model.states[0], model.outliers[0], axis=0) - states).std(0) / states.std(0)
    )
    field = model.vector_field(states, dict.fromkeys(model.inputs, 0))
    rates = np.transpose(case.slope(states.T)) if case.slope else field
    field_error = np.max(np.linalg.norm(field - rates, axis=0) / np.linalg.norm(rates, axis=0))
    right = (
        (case.explainable or len(found) > 0)
        and (misses < np.maximum(0.05 * truth, np.minimum(4 * errors, 0.5 * truth))).all()
        and max(state_error, field_error) < 0.02 + 2 * case.noise
        and set(case.flawed) <= set(model.outliers[0])
    )
    figures = (
        f"noise {case.noise:.0e}, {np.shape(case.runs[0][1])}, states {state_error:.0e}, "
        f"field {field_error:.0e}, constants {np.max(misses / truth, initial=0):.0e} "
        f"({np.max(misses / errors, initial=0):.1f} errors), "
        f"aside {len(model.outliers[0])}/{len(case.flawed)} {' '.join(doubts)[:110]}"
    )
    if not doubts:
        return "right" if right else "WRONG", figures
    return "needless warning" if right and case.explainable else "warned", figures


def main(first: int = 0, count: int = 10, *kinds: str) -> None:
    tally: Counter[str] = Counter()
    for name in kinds or KINDS:
        for seed in range(first, first + count):
            case, began = drawn(name, seed), time.process_time()
            outcome, figures = verdict(case)
            tally[outcome if case.explainable or outcome == "WRONG" else "rightly warned or right"] += 1
            print(
                f"{name:10} {seed:4} {time.process_time() - began:4.1f} s {outcome:6} {figures}", flush=True
            )
    print(dict(tally))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:3]), *sys.argv[3:])
