"""Redraw Figures 5.1 to 5.8 of Hu, Ortega and Yin, at the settings that they publish.

python examples/paper_figures.py [FOLDER]
"""

import sys
from pathlib import Path
from string import ascii_lowercase

import matplotlib.pyplot as plt
import numpy as np
import sympy as sp

import symham as sh
from symham import plot

SQUARE = (-1, 1)
EQUATOR, THIRD = np.pi / 2, np.pi / 3


def learn(system, hamiltonian, z, settings):
    """The true dynamics, and the model that the paper's estimator makes of samples at z."""
    truth = sh.exact(system, hamiltonian)
    kernel, ridge = sh.kernels.Gaussian(settings.length_scale), settings.ridge(len(z))
    return truth, sh.fit(system, z, truth.vector_field(z), kernel, ridge)


def experiment(example):
    return learn(example.system, example.hamiltonian, example.sample(example.paper.samples), example.paper)


def shifted(model, truth):
    """The model plus the constant that brings it nearest to the truth."""
    z = model.samples.states
    return model.with_known(float(np.median(truth.hamiltonian(z) - model.hamiltonian(z))))


def panels(title, columns, *titles_and_projections):
    rows = -(-len(titles_and_projections) // columns)
    figure = plt.figure(figsize=(5.2 * columns, 4 * rows), layout="constrained")
    figure.suptitle(title)
    return figure, [
        figure.add_subplot(
            rows, columns, k + 1, projection=projection, title=f"({ascii_lowercase[k]}) {text}"
        )
        for k, (text, projection) in enumerate(titles_and_projections)
    ]


def first_plane(system):
    """The first two coordinates over a square, with all others at zero."""
    return {"over": dict.fromkeys(system.coordinates[:2], SQUARE), "at": np.zeros(system.dimension)}


def rigid_body():
    truth, model = experiment(sh.catalog.rigid_body())
    z, plane = model.samples.states, first_plane(truth.system)
    titles = ("true", "3d"), ("learned", "3d"), ("learned, plus a Casimir", "3d"), ("error", None)
    figure, axes = panels("Rigid body, N = 500", 2, *titles)
    for dynamics, ax in zip((truth, model, model.aligned(z, truth.hamiltonian(z))), axes, strict=False):
        plot.hamiltonian(dynamics, **plane, ax=ax)
    plot.field_error(model, truth, **plane, ax=axes[3])
    yield "5.1", figure


def underwater_vehicle():
    truth, model = experiment(sh.catalog.underwater_vehicle())
    plane = first_plane(truth.system)
    figure, axes = panels(
        "Underwater vehicle, N = 400", 3, ("true", "3d"), ("learned", "3d"), ("error", None)
    )
    plot.hamiltonian(truth, **plane, ax=axes[0])
    plot.hamiltonian(model, **plane, ax=axes[1])
    plot.field_error(model, truth, **plane, ax=axes[2])
    yield "5.2", figure


def gaussian_section():
    truth, model = experiment(sh.catalog.gaussian_section())
    plane = first_plane(truth.system)
    titles = ("true", "3d"), ("learned", "3d"), ("error, with no shift", None), ("error of the field", None)
    figure, axes = panels("A Hamiltonian in the kernel's own space, N = 500", 2, *titles)
    plot.hamiltonian(truth, **plane, ax=axes[0])
    plot.hamiltonian(model, **plane, ax=axes[1])
    plot.hamiltonian_error(model, truth, **plane, shift=False, ax=axes[2])
    plot.field_error(model, truth, **plane, ax=axes[3])
    yield "5.3", figure


def spherical_norm():
    truth, model = experiment(sh.catalog.spherical_norm())
    theta1, phi1, theta2, phi2 = truth.system.coordinates
    turn = (0, 2 * np.pi)
    planes = {
        r"$\theta_2 = \pi/2$, $\phi_2 = 0$": ({theta1: None, phi1: turn}, {theta2: EQUATOR, phi2: 0}),
        r"$\theta_1 = \theta_2 = \pi/3$": ({phi1: turn, phi2: turn}, {theta1: THIRD, theta2: THIRD}),
    }
    kinds = ("true", "3d"), ("learned", "3d"), ("error", None)
    titles = [(f"{kind}, at {fixed}", projection) for kind, projection in kinds for fixed in planes]
    figure, axes = panels(r"The 3-norm on $S^2 \times S^2$, N = 1200", 2, *titles)
    for column, (over, at) in enumerate(planes.values()):
        plot.hamiltonian(truth, over, at, ax=axes[column])
        plot.hamiltonian(model, over, at, ax=axes[2 + column])
        plot.hamiltonian_error(model, truth, over, at, ax=axes[4 + column])
    yield "5.4", figure

    titles = [
        (f"{kind}, {which} sphere", "3d") for which in ("first", "second") for kind in ("true", "learned")
    ]
    figure, axes = panels("The 3-norm on each sphere, N = 1200", 2, *titles)
    for row, over in enumerate([(theta1, phi1), (theta2, phi2)]):
        for column, dynamics in enumerate([truth, shifted(model, truth)]):
            plot.sphere(dynamics, over, [EQUATOR, 0, EQUATOR, 0], ax=axes[2 * row + column])
    yield "5.5", figure


def norm_on_one_sphere():
    theta, phi = sp.symbols("theta phi", real=True)
    point = [sp.sin(theta) * sp.cos(phi), sp.sin(theta) * sp.sin(phi), sp.cos(theta)]
    chart = sh.Chart([theta, phi], point, periodic={phi: 2 * sp.pi}, bounds={theta: (0, sp.pi)})
    system = sh.PoissonSystem(chart, {(theta, phi): 1 / sp.sin(theta)})
    norm = sum(abs(x) ** 3 for x in point) ** sp.Rational(1, 3)
    both = sh.catalog.spherical_norm()
    truth, model = learn(system, norm, both.sample(2000)[:, :2], both.paper)
    figure, [ax] = panels("The 3-norm on one sphere, N = 2000", 1, ("error", None))
    plot.hamiltonian_error(model, truth, ax=ax)
    yield "5.6", figure


def two_vortex():
    truth, model = experiment(sh.catalog.two_vortex())
    theta1, phi1, theta2, phi2 = truth.system.coordinates
    planes = {
        r"$\theta_2 = \pi/2$, $\phi_2 = 0$": ((theta1, phi1), {theta2: EQUATOR, phi2: 0}),
        r"$\theta_1 = \phi_1 = \pi/2$": ((theta2, phi2), {theta1: EQUATOR, phi1: EQUATOR}),
        r"$\theta_1 = \theta_2 = \pi/3$": ((phi1, phi2), {theta1: THIRD, theta2: THIRD}),
    }
    figure, axes = panels("Two vortices, N = 1200", 3, *((fixed, None) for fixed in planes))
    for (over, at), ax in zip(planes.values(), axes, strict=True):
        plot.field_error(model, truth, over, at, ax=ax)
    yield "5.7", figure

    figure, axes = panels("Two vortices, on the first sphere", 2, ("true", "3d"), ("learned", "3d"))
    for dynamics, ax in zip([truth, shifted(model, truth)], axes, strict=True):
        plot.sphere(dynamics, (theta1, phi1), {theta2: EQUATOR, phi2: 0}, ax=ax).view_init(azim=-25)
    yield "5.8", figure


def figures():
    """Each figure, after its number in the paper."""
    for draw in (
        rigid_body,
        underwater_vehicle,
        gaussian_section,
        spherical_norm,
        norm_on_one_sphere,
        two_vortex,
    ):
        yield from draw()


if __name__ == "__main__":
    folder = Path(sys.argv[1] if len(sys.argv) > 1 else "figures")
    folder.mkdir(parents=True, exist_ok=True)
    for number, figure in figures():
        figure.savefig(path := folder / f"figure-{number}.png", dpi=90)
        plt.close(figure)
        print(path)
