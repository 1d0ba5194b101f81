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
SYSTEM = sh.System(list(ATOMS), -sp.eye(27))  # The field is the force, minus the gradient of h.
# The methyl group turns, and a mirror exchanges two of its hydrogens along with those of the other carbon.
PERMUTATIONS = [
    (0, 1, 2, *((3, 4) if methyl in [(5, 6, 7), (6, 7, 5), (7, 5, 6)] else (4, 3)), *methyl, 8)
    for methyl in permutations((5, 6, 7))
]


def closeness(atoms):
    """The inverse distance of each pair."""
    return [1 / sp.sqrt(sum(e**2 for e in ATOMS[i, :] - ATOMS[j, :])) for i, j in combinations(atoms, 2)]


def whole(kernel):
    """A function of the whole molecule that no exchange of like atoms changes."""
    maps = [dict(zip(ATOMS, ATOMS[list(order), :], strict=True)) for order in PERMUTATIONS]
    return kernel.on(closeness(range(9))).averaged_over(maps)


def frames(name, count):
    with np.load(Path(os.environ["SYMHAM_DATA"]) / f"ethanol-{name}.npz") as data:
        z, forces, energies = (data[key][:count] for key in ("coords", "forces", "energies"))
    return z.reshape(-1, 27), forces.reshape(-1, 27), energies.ravel()


if __name__ == "__main__":
    z, forces, energies = frames("train", int(sys.argv[1]) if len(sys.argv) > 1 else 1000)
    model = sh.fit(SYSTEM, z, forces, whole(sh.kernels.Matern52()))
    z, forces, energies = frames("test", 1000)
    misses = model.hamiltonian(z) - energies
    print(f"mean absolute error of the forces {np.abs(model.vector_field(z) - forces).mean():.3f}")
    print(f"and of the energies, up to a constant, {np.abs(misses - misses.mean()).mean():.3f}")
