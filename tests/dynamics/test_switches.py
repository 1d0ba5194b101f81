from functools import cache

import numpy as np
import pytest
import sympy as sp
from scipy.special import beta, ellipk, i0e

import symham as sh

q, p, u, a, b = sp.symbols("q p u a b", real=True)
PLANE = sh.PoissonSystem([q, p], {(q, p): 1}, parameters={a: 1, b: 1})


@cache
def block():
    """On a spring of stiffness a, with dry friction b, pushed by u."""
    return sh.exact(PLANE, (p**2 + a * q**2) / 2, forces=[[0, u - b * sp.sign(p)]], inputs=[u])


@cache
def ball():
    return sh.exact(PLANE, p**2 / 2 + sp.Piecewise((-1000 * q, q < 0), (q, True)))


def test_a_ball_keeps_its_energy_and_its_period_on_a_hard_floor():
    assert np.ptp(ball().hamiltonian(ball().simulate([1, 0], np.linspace(0, 30, 30001)))) < 1e-13
    period = 2 * np.sqrt(2) * 1.001
    assert np.allclose(ball().simulate([1, 0], [0, -100 * period])[1], [1, 0], rtol=0, atol=1e-10)


def test_a_ball_at_rest_on_the_floor_stays_there():
    assert np.abs(ball().simulate([0, 0], [0, 1, 50])).max() < 1e-14


def test_a_block_stops_where_friction_holds_it():
    path = block().simulate([1, 0], [0, np.pi, 2 * np.pi, 50], inputs={u: 0}, parameters={b: 0.3})
    assert np.allclose(path, [[1, 0], [-0.4, 0], [-0.2, 0], [-0.2, 0]], rtol=0, atol=1e-10)


def test_a_stuck_block_starts_when_it_is_pushed_hard_enough():
    # It stops at t = 2 - sqrt(2), and the ramp overcomes the friction at t = 2.
    t, stop = np.array([0, 1, 2, 5.0]), 2 - np.sqrt(2)
    path = block().simulate([0, 0.5], t, inputs={u: t / 2}, parameters={a: 0})
    rest = stop / 2 - stop**2 / 2 + stop**3 / 12
    assert np.allclose(path[1:], [[rest, 0], [rest, 0], [rest + 27 / 12, 9 / 4]], rtol=0, atol=1e-10)
    kick = sh.Signal([0, 3, 4, 9], [0, -3, 0, 0], "step")
    path = block().simulate([0, 0], [0, 3, 9], inputs={u: kick}, parameters={a: 0})
    assert np.allclose(path, [[0, 0], [0, 0], [-3, 0]], rtol=0, atol=1e-10)


def test_a_block_starts_on_time_under_a_load_that_dwarfs_its_friction():
    for load in np.linspace(1e6, 1e7, 9):
        end = block().simulate([load, 0], [0, 2 + np.pi], inputs={u: float(load) + sh.time / 2})[1]
        assert end - [load, 0] == pytest.approx([np.pi / 2, 1], abs=1e-12 * load)


def test_friction_may_stand_in_the_bundle_map():
    rubbing = sh.exact(sh.System([q, p], [[0, 1], [-1, -0.3 / sp.Abs(p)]]), (p**2 + q**2) / 2)
    assert np.allclose(rubbing.simulate([1, -1e-9], [0, 20])[1], [-0.2, 0], rtol=0, atol=1e-9)


@pytest.mark.slow
@pytest.mark.parametrize(
    "barrier",
    [
        1e5 * sp.exp(-((q / 0.001) ** 2)),
        pytest.param(1e5 * sp.exp(-((q / 0.00001) ** 4)), marks=pytest.mark.slow),
        5 / sp.cosh(q / 0.001) ** 2 + 1 / (1 + sp.exp((q + 0.9) / 0.001)),  # Their parts overflow.
        1e5 * sp.exp(-((q / 0.001) ** 2)) + 1e-9 * sp.besselj(0, q),  # This has no Taylor steps.
        5 * (1 - sp.tanh(q / 0.001)),
        (0.001 / q) ** 12,
        1e9 * sp.Max(0, -q) ** 2.5,
    ],
)
def test_nothing_passes_a_narrow_barrier(barrier):
    well = sh.exact(PLANE, (p**2 + q**2) / 2 + barrier)
    paths = well.simulate(np.c_[np.linspace(1, 2, 20), np.zeros(20)], np.linspace(0, 6, 50))
    assert paths[..., 0].min() > -0.001
    assert np.ptp(well.hamiltonian(paths[-1])) < 1e-12


def test_a_short_pulse_in_a_formula_is_felt_in_full():
    pulse = sp.Piecewise((1e4, (sh.time >= 5) & (sh.time < 5.0001)), (0, True))
    end = block().simulate([0, 0], [0, 10], inputs={u: pulse}, parameters={a: 0, b: 0})[1]
    assert np.allclose(end, [5 - 5e-5, 1], rtol=1e-9, atol=0)


def test_a_square_wave_from_a_floor_is_followed():
    wave = sh.exact(PLANE, p**2 / 2 - q * (sp.Mod(sp.floor(sh.time), 2) - sp.S.Half))
    assert np.allclose(wave.simulate([0, 0], [0, 200])[1], [-50, 0], rtol=0, atol=1e-9)


@pytest.mark.parametrize("amplitude", [1e-4, 1e-9])
def test_a_small_swing_across_a_guard_keeps_its_digits(amplitude):
    well = sh.exact(PLANE, p**2 / 2 - sp.Piecewise((sp.sin(q) / q, sp.Ne(q, 0)), (1, True)))
    assert well.simulate([amplitude, 0], [0, np.pi * 3**0.5])[1, 0] == pytest.approx(
        -amplitude, rel=1e-9, abs=0
    )
    assert well.vector_field([1e-9, 0])[1] == pytest.approx(-1e-9 / 3, rel=1e-14, abs=0)


def test_the_base_of_a_power_may_start_at_zero():
    well = sh.exact(PLANE, p**2 / 2 + 0.4 * sp.Abs(q) ** 2.5)
    assert well.crossings([0, 1], (0, 7), q, direction=1)[0] == pytest.approx([6.436130919], abs=2e-9)


def test_the_last_coefficients_may_vanish_and_projection_costs_no_digits():
    s, e = sp.symbols("s e", real=True)
    clocked = sh.exact(sh.PoissonSystem([q, p, s, e], {(q, p): 1, (s, e): 1}), p**2 / 2 + e - q * s**30)
    ends = clocked.simulate([[0, 0, 0, 0], [0, 1, 0, 0]], [0, 1])[:, 1, :2]
    assert np.allclose(ends, [[1 / 992, 1 / 31], [1 + 1 / 992, 1 + 1 / 31]], rtol=1e-9, atol=0)


def test_tangents_cross_switches_and_follow_sticking():
    def differences(dynamics, start, t, **options):
        shifted = np.add(start, 1e-6 * np.array([[1, 0], [-1, 0], [0, 1], [0, -1]]))
        ends = dynamics.simulate(shifted, t, tolerance=1e-14, **options)
        return np.stack([ends[0] - ends[1], ends[2] - ends[3]], axis=-1) / 2e-6

    options, t = {"inputs": {u: 0}, "parameters": {b: 0.3}}, [0, 4, 9]
    expected = differences(block(), [1, 0.2], t, **options)
    assert np.allclose(block().flow_jacobian([1, 0.2], t, **options), expected, rtol=0, atol=1e-7)


def test_a_step_of_the_energy_refracts_or_reflects():
    step = sh.exact(PLANE, p**2 / 2 + sp.Piecewise((a, (q > 1) & (q < 2)), (0, True)))
    heights = np.array([1e9, 2.0001, 1.5, -6])
    ends = step.simulate([0, 2], [0, 3], parameters={a: heights})[:, 1]
    assert np.allclose(ends, [[-4, -2], [-4, -2], [5, 2], [6.5, 2]], rtol=0, atol=1e-12)
    assert np.allclose(step.simulate(ends, [3, 0], parameters={a: heights})[:, 1], [0, 2], rtol=0, atol=1e-12)


@pytest.mark.slow
def test_a_switch_may_stand_in_the_condition_of_another():
    teeth = sp.Piecewise((1.5, sp.Mod(q, 1) < 0.5), (0, True))
    lattice = sh.exact(PLANE, p**2 / 2 + teeth)
    ends = lattice.simulate([[0.75, 2], [0.75, 1]], [0, 6])[:, 1]  # The first takes 3/4 for each cell.
    assert np.allclose(ends, [[8.75, 2], [0.75, 1]], rtol=0, atol=1e-10)
    assert np.allclose(lattice.flow_jacobian([0.75, 2], [0, 0.75])[1], [[1, 2.25], [0, 1]], atol=1e-6)
    creeping = sh.exact(PLANE, 0, [[1 - teeth, 1]]).simulate([0.75, 0], [0, 6])
    assert np.allclose(creeping[1], [1, 6], rtol=0, atol=1e-12)


def test_a_belt_that_jumps_leaves_its_block_behind():
    belt = sh.exact(PLANE, p**2 / 2, forces=[[0, -sp.sign(p - u)]], inputs=[u])
    path = belt.simulate([0, 1], [0, 2, 4], inputs={u: sh.Signal([0, 2, 5], [1, 2, 2], "step")})
    assert np.allclose(path, [[0, 1], [2, 1], [5.5, 2]], rtol=0, atol=1e-12)


@cache
def blocks():
    """Each rubs on the ground, by 1 and by a, and on the other, by b. The first is pushed by u."""
    x, y, v, w = coordinates = sp.symbols("x y v w", real=True)
    system = sh.PoissonSystem(coordinates, {(x, v): 1, (y, w): 1}, parameters={a: 0.5, b: 2})
    between = b * sp.sign(v - w)
    forces = [[0, 0, u - sp.sign(v) - between, between - a * sp.sign(w)]]
    return sh.exact(system, (v**2 + w**2) / 2, forces, inputs=[u])


def test_stacked_blocks_stick_move_as_one_and_part():
    # Under the push t they start together at t = 1.5, and part at t = 4.5. A weaker bond breaks at 1.25.
    t = [0, 1.2, 4.5, 6]
    paths = blocks().simulate([0, 0, 0, 0], t, inputs={u: sh.time}, parameters={b: [2, 0.25]})
    assert np.allclose(paths[0, 1:, 2:], [[0, 0], [2.25, 2.25], [5.625, 4.5]], rtol=0, atol=1e-10)
    assert np.allclose(paths[1, 1:, 2:], [[0, 0], [3.25**2 / 2, 0], [4.75**2 / 2, 0]], rtol=0, atol=1e-10)


@pytest.mark.slow
def test_dependent_frictions_agree_with_small_implicit_steps():
    rng, count, h = np.random.default_rng(0), 100, 2e-3
    limits, speeds = np.c_[np.ones(count), rng.uniform(0, 2, (count, 2))], rng.normal(size=(count, 2))
    limits[::3], speeds[::2] = limits[::3].round(), speeds[::2].round()  # Ties, and starts on the switches.
    starts, values = np.c_[0 * speeds, speeds], {a: limits[:, 1], b: limits[:, 2]}
    ends = blocks().simulate(starts, [0, 6], inputs={u: 3 * sp.sin(sh.time)}, parameters=values)[:, 1]

    contacts, impulses, places = np.array([[1.0, 0], [0, 1], [1, -1]]), np.zeros((count, 3)), 0 * speeds
    for t in np.arange(h / 2, 6, h):
        speeds = speeds + np.array([3 * h * np.sin(t), 0]) - impulses @ contacts
        for k in [0, 1, 2] * 3:
            wanted = impulses[:, k] + speeds @ contacts[k] / (contacts[k] @ contacts[k])
            change = np.minimum(np.maximum(wanted, -h * limits[:, k]), h * limits[:, k]) - impulses[:, k]
            impulses[:, k] += change
            speeds -= change[:, None] * contacts[k]
        places += h * speeds
    assert np.abs(ends - np.c_[places, speeds]).max() < 10 * h


def test_switches_that_come_ever_faster_end_at_rest_and_let_go_again():
    rattle = sh.exact(PLANE, p**2 / 2 + sp.Abs(q), forces=[[0, u - b * sp.sign(p) - a * p]], inputs=[u])
    path = rattle.simulate([1, 0], [0, 100, 140], inputs={u: sh.time / 100}, parameters={a: 0, b: 0.3})
    assert np.allclose(path[1:], [[0, 0], [10 / 6, 0.5]], rtol=0, atol=1e-10)
    assert np.abs(rattle.simulate([1, 0], [0, 60], inputs={u: 0}, parameters={b: 0})[1]).max() < 1e-12


@pytest.mark.slow
def test_a_spiral_of_switches_reaches_its_centre_and_leaves_along_one():
    turning = [2 * sp.sign(p) - sp.sign(q), sh.time / 10 - 2 * sp.sign(q) - sp.sign(p)]
    path = sh.exact(PLANE, 0, forces=[turning]).simulate([1, 1], [0, 24, 29, 40])
    assert np.allclose(path[1:], [[0, 0], [1.6, 0], [12.5, 5]], rtol=0, atol=1e-10)


@cache
def bowl():
    x, y, v, w = coordinates = sp.symbols("x y v w", real=True)
    wall = sp.Piecewise((1e3, x**2 + y**2 > 1), (0, True))
    return sh.exact(sh.PoissonSystem(coordinates, {(x, v): 1, (y, w): 1}), (v**2 + w**2) / 2 + y + wall)


def test_a_bead_that_rests_on_a_curved_wall_swings_as_a_pendulum():
    start = [0.6, -0.8, 0, 0]
    assert np.allclose(bowl().simulate(start, [0, 40 * ellipk(0.1)])[1], start, rtol=0, atol=1e-8)


def test_tangents_bounce_with_a_billiard():
    start, t = np.array([0.1, 0.2, 1, 0.3]), [0, 7]
    ahead, behind = (bowl().simulate(start + h * np.eye(4), t, tolerance=1e-14)[:, 1] for h in (1e-6, -1e-6))
    assert np.allclose(bowl().flow_jacobian(start, t)[1], (ahead - behind).T / 2e-6, rtol=0, atol=1e-6)


def test_sticking_forgets_the_speed():
    exponents = block().lyapunov([1, 0], 1000, inputs={u: 0}, parameters={b: 0.3})
    assert exponents == pytest.approx([0, -np.inf], abs=0.01)


@pytest.mark.slow
def test_a_stiff_flow_may_stick():
    x, y, v, w = coordinates = sp.symbols("x y v w", real=True)
    energy, forces = ((x - y) ** 2 + y**2 + v**2 + w**2) / 2, [[0, 0, -3 * sp.sign(v), -1e8 * w]]
    creeping = sh.exact(sh.PoissonSystem(coordinates, {(x, v): 1, (y, w): 1}), energy, forces)
    assert creeping.simulate([1, 0, 0, 0], [0, 1e8])[1, :2] == pytest.approx([1, (1 - np.exp(-2)) / 2])


@cache
def puck():
    """Its speed is (q, p). It has dry friction 1 on a belt of speed b, and is pushed by (u, a u)."""
    slip = sp.sqrt((q - b) ** 2 + p**2)
    return sh.exact(PLANE, 0, forces=[[u - (q - b) / slip, a * u - p / slip]], inputs=[u])


def test_friction_in_a_plane_stops_sticks_and_lets_go():
    # It stops at t = 1. From t = 2 a push rises along (3, 4), overcomes friction at t = 3, and turns at 5.
    push = sh.Signal([0, 2, 5, 5 + 1e-12, 9], [0, 0, 1.8, -1.8, -1.8])
    t, values = [0, 0.5, 1.5, 2.9, 5, 5.5, 6.5], {a: 4 / 3, b: [0, 7]}
    paths = puck().simulate([[-0.8, 0.6], [6.2, 0.6]], t, inputs={u: push}, parameters=values)
    expected = [[-0.4, 0.3], [0, 0], [0, 0], [1.2, 1.6], [0, 0], [-1.2, -1.6]]
    assert np.allclose(paths[:, 1:] - [[[0, 0]], [[7, 0]]], expected, rtol=0, atol=1e-8)
    assert not paths[0, 2:4].any()


@pytest.mark.slow
def test_friction_in_a_plane_agrees_with_small_implicit_steps():
    rng, h = np.random.default_rng(0), 1e-3
    starts, slopes, belts = rng.normal(size=(40, 2)), rng.normal(size=40), rng.normal(size=40)
    starts[::4] = np.c_[belts, 0 * belts][::4]
    ends = puck().simulate(starts, [0, 6], inputs={u: sp.sin(sh.time)}, parameters={a: slopes, b: belts})
    slips = starts - np.c_[belts, 0 * belts]
    for t in np.arange(h / 2, 6, h):
        slips += h * np.sin(t) * np.c_[np.ones(40), slopes]
        slips *= np.maximum(1 - h / np.hypot(*slips.T), 0)[:, None]
    assert np.abs(ends[:, 1] - np.c_[belts, 0 * belts] - slips).max() < 2 * h


@pytest.mark.slow
def test_friction_in_a_plane_that_is_no_force_stops_with_its_reason():
    with pytest.raises(sh.IntegrationError, match="no one value") as caught:
        sh.exact(sh.System([q, p], -5 * sp.eye(2)), sp.sqrt(q**2 + p**2)).simulate([3, 4], [0, 3])
    assert caught.value.time == pytest.approx(1, abs=1e-3)


@pytest.mark.slow
def test_drag_in_a_plane_passes_rest_as_it_does_on_a_line():
    def dragged(speed):
        return sh.exact(PLANE, 0, [[0.01 + sp.sin(sh.time) / 9 - speed * q, -speed * p]])

    starts, planar = np.c_[np.linspace(-1, 0.6, 2000), np.zeros(2000)], dragged(sp.sqrt(q**2 + p**2))
    expected = dragged(abs(q)).simulate(starts, [0, 9])
    assert np.allclose(planar.simulate(starts, [0, 9]), expected, rtol=0, atol=1e-10)
    assert np.allclose(planar.jacobian([0, 0]), 0)


def test_a_wall_stands_under_dissipation_too():
    energy = p**2 / 2 + q + sp.Piecewise((1e3, q < 0), (0, True))
    damped = sh.exact(sh.System([q, p], [[-a, 1], [-1, -b]], parameters={a: 0, b: 0}), energy)
    bounced, stopped = damped.simulate([1, 0], [0, 2 * np.sqrt(2)], parameters={a: [0, 9]})[:, 1]
    assert np.allclose(bounced, [1, 0], rtol=0, atol=1e-9)
    assert abs(stopped[0]) < 1e-9


@pytest.mark.parametrize(
    "angle",
    [
        sp.atan2(sp.sin(q), sp.cos(q)),
        pytest.param(2 * sp.atan(sp.tan(q / 2)), marks=pytest.mark.slow),
        pytest.param(sp.acos(sp.cos(q)), marks=pytest.mark.slow),
    ],
)
def test_a_spring_on_a_wrapped_angle_feels_its_cut(angle):
    turn = 2 * np.arcsin(np.pi / 4)
    end = sh.exact(PLANE, (p**2 + angle**2) / 2).simulate([0, 4], [0, 5 * turn])[1]
    assert np.allclose(end, [10 * np.pi, 4], rtol=0, atol=1e-8)


@pytest.mark.slow
def test_narrow_peaks_in_inputs_and_in_events_are_found():
    free, phase = sh.exact(PLANE, p**2 / 2, [[0, u]], [u]), sp.cos(sh.time - 3)
    for pulse, area in (
        (sp.exp(1e5 * (phase - 1)), 2 * np.pi * i0e(1e5)),
        (phase**2000, 2 * beta(1000.5, 0.5)),
    ):
        end = free.simulate([0, 0], [1, 1 + 2 * np.pi], inputs={u: pulse})[1]
        assert end[1] == pytest.approx(area, rel=1e-8)
    times = free.crossings([0, 1], (0, 9), sp.exp(1 - 1e8 * (q - 5) ** 2) - 1, inputs={u: 0})[0]
    assert times == pytest.approx([5 - 1e-4, 5 + 1e-4], abs=1e-9)


def test_a_flow_slides_along_the_edges_of_a_largest_of_three():
    normals, h = np.array([[2.0, 0], [-1, 2], [-1, -1.5]]), 2e-3
    pushes = [a * sp.sin(sh.time), b * sp.cos(0.7 * sh.time)]
    funnel = sh.exact(
        sh.System([q, p], -sp.eye(2), parameters={a: 1, b: 1}), sp.Max(*(normals @ [q, p])), [pushes]
    )
    states, sizes = np.random.default_rng(0).normal(size=(2, 60, 2))
    ends = funnel.simulate(states, [0, 6], parameters={a: sizes[:, 0], b: sizes[:, 1]})[:, 1]
    for t in np.arange(h / 2, 6, h):  # Small explicit steps chatter along the edges.
        states += h * (sizes * [np.sin(t), np.cos(0.7 * t)] - normals[(states @ normals.T).argmax(axis=1)])
    assert np.abs(ends - states).max() < 10 * h


@pytest.mark.parametrize(
    "shape",
    [
        pytest.param(sp.Piecewise((sp.exp(1 - 1 / (1 - q**2)), q**2 < 1), (0, True)), marks=pytest.mark.slow),
        1 / (1 + q**8),
    ],
)
def test_loose_steps_and_tangents_feel_a_narrow_bump(shape):
    bump = sh.exact(PLANE, p**2 / 2 + b * shape.subs(q, (q - 0.3) / a))
    values = {a: np.logspace(-5, -2, 12), b: np.resize([1, 0.2], 12)}  # One turns it back, and one does not.
    ends = bump.simulate([1, -1], [0, 2], parameters=values, tolerance=1e-5)[:, 1]
    assert np.allclose(ends, np.resize([[1.6, 1], [-1, -1]], (12, 2)), rtol=0, atol=0.03)
    carried = bump.flow_jacobian([1, -1], [0, 2], parameters=values)[:, 1] @ [-1, 0]
    assert np.allclose(carried, np.c_[ends[:, 1].round(), np.zeros(12)], rtol=0, atol=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize(
    "shape",
    [
        sp.Max(0, 1 - abs(q)),
        sp.exp(-abs(q)),
        sp.Piecewise(((1 - q**2) ** 3, q**2 < 1), (0, True)),
        (sp.atan(q + 1) - sp.atan(q - 1)) * 2 / sp.pi,
    ],
)
@pytest.mark.parametrize("without_series", [0, 1e-9 * sp.besselj(0, q)])
def test_bumps_and_wells_narrower_than_the_tolerance_are_felt(shape, without_series):
    bump = sh.exact(PLANE, (p**2 + q**2) / 2 + b * shape.subs(q, q / a) + without_series)
    values = {a: np.logspace(-5, -3, 40), b: np.resize([20, -0.7], 40)}
    starts = np.c_[np.linspace(0.8, 1, 40), -np.ones(40)]
    ends = bump.simulate(starts, [0, 2], parameters=values, tolerance=1e-3)[:, 1]
    free = starts @ [
        [np.cos(2), -np.sin(2)],
        [np.sin(2), np.cos(2)],
    ]  # A bump mirrors it, and a well does not.
    assert np.allclose(ends, -np.sign(values[b])[:, None] * free, rtol=0, atol=0.1)


def test_a_smooth_pulse_wakes_a_state_from_zero():
    x, widths, times = (sh.time - b) / a, np.logspace(-6, -4, 9), np.linspace(1, 9, 9)
    pulse = (sp.erf(x + 1) - sp.erf(x - 1)) / (4 * a)
    ends = sh.exact(PLANE, p**2 / 2 - q * pulse).simulate([0, 0], [0, 10], parameters={a: widths, b: times})
    assert np.allclose(ends[:, 1], np.c_[10 - times, np.ones(9)], rtol=1e-7, atol=0)
