import numpy as np
import pytest
import sympy as sp

import symham as sh
from symham.trajectories.scales import Scales


@pytest.mark.parametrize("is_relative", [False, True])
def test_wide_populations_are_read_in_logarithms_only_if_their_noise_is_relative(is_relative):
    t, noise = np.linspace(0, 40, 800), np.random.default_rng(0).normal(0, 0.01, 800)
    series = np.exp(2 * np.sin(t))
    series += noise * (series if is_relative else 1)
    x = sp.Symbol("x", positive=True)
    assert Scales.plain(sh.Chart([x]), [x]).suited_to(series[:, None]).logarithmic[0] == is_relative
