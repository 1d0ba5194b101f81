from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array

from symham.runtime.functionals import Functionals
from symham.solvers.observations import Observations


def test_observations_are_equal_only_if_every_part_is():
    atoms = Functionals(np.eye(2), np.ones((2, 1, 2)))
    rows = Observations((atoms,), (csr_array(np.eye(2)),), np.ones((2, 1)), np.zeros((1, 1)))
    assert rows.equals(replace(rows, targets=rows.targets.copy()))
    for change in (
        {"atoms": (Functionals(2 * atoms.points, atoms.directions),)},
        {"mixing": (csr_array(np.eye(2)[::-1]),)},
        {"mixing": None},
        {"targets": -rows.targets},
        {"unreached": np.ones((1, 1))},
        {"blank": 1},
    ):
        assert not rows.equals(replace(rows, **change))
