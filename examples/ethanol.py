"""Learn the forces and the energy of ethanol, in 27 dimensions.

python examples/ethanol.py [FRAMES]

The folder that SYMHAM_DATA names must hold ethanol-train.npz and ethanol-test.npz, with `coords`, `forces`
and `energies`: the first split of rMD17, by Christensen and von Lilienfeld. Units are kcal/mol and angstroms.
"""

import os
import sys
from itertools import combinations, permutations
from pathlib import Path

import numpy as np
import sympy as sp

import symham as sh

ATOMS = sp.Matrix(9, 3, sp.symbols("r:27", real=True))
# The field is the force, minus the gradient of h. The metric says that all its components count alike.
SYSTEM = sh.System(list(ATOMS), -sp.eye(27), metric=sp.eye(27))
# The methyl group turns, and a mirror exchanges two of its hydrogens along with those of the other carbon.
PERMUTATIONS = [
    (0, 1, 2, *((3, 4) if methyl in [(5, 6, 7), (6, 7, 5), (7, 5, 6)] else (4, 3)), *methyl, 8)
    for methyl in permutations((5, 6, 7))
]


def of_the_molecule(kernel, feature):
    """The kernel on a function of each distance, such that no exchange of like atoms changes h."""
    distances = [sp.sqrt(sum(e**2 for e in ATOMS[i, :] - ATOMS[j, :])) for i, j in combinations(range(9), 2)]
    maps = [dict(zip(ATOMS, ATOMS[list(order), :], strict=True)) for order in PERMUTATIONS]
    return kernel.on([feature(distance) for distance in distances]).averaged_over(maps)


def smooth_kernel():
    """One length scale for all distances: a bond varies least, and yet it matters most."""
    x, y, scale = sp.symbols("x:36"), sp.symbols("y:36"), sp.Symbol("l")
    square = sum((a - b) ** 2 for a, b in zip(x, y, strict=True)) / scale**2
    return of_the_molecule(sh.Kernel(1 / sp.sqrt(1 + square), x, y, {scale: None}), sp.log)


def frames(name, count):
    with np.load(Path(os.environ["SYMHAM_DATA"]) / f"ethanol-{name}.npz") as data:
        z, forces, energies = (data[key][:count] for key in ("coords", "forces", "energies"))
    return z.reshape(-1, 27), forces.reshape(-1, 27), energies.ravel()


if __name__ == "__main__":
    z, forces, energies = frames("train", int(sys.argv[1]) if len(sys.argv) > 1 else 1000)
    model = sh.fit(SYSTEM, z, forces, smooth_kernel(), energies=energies)
    z, forces, energies = frames("test", 1000)
    print(f"mean absolute error of the forces {np.abs(model.vector_field(z) - forces).mean():.3f}")
    print(f"and of the energies {np.abs(model.hamiltonian(z) - energies).mean():.3f}")
