import re
import sys

import numpy as np

from symham.codegen.cache import load_module
from symham.export.bundle import standalone

HELPER = '''"""A helper."""
from symham.runtime.elementary import exp
from symham.runtime.jit import compiled

SCALE = {scale}
UNUSED = 0


@compiled
def value(x):
    """The value, as in `value`."""
    return SCALE*exp(x)
'''

MAIN = '''"""Two helpers whose names clash with each other and with a local variable."""
import {first} as first
from {second} import value as other
from symham.runtime.jit import entry


@entry
def total(value):
    return first.value(value) + 10*other(value) + first.SCALE
'''


def test_a_bundle_runs_alone_and_keeps_clashing_names_apart():
    first, second = (load_module("helper", HELPER.format(scale=scale)).__name__ for scale in (2.0, 3.0))
    source = standalone(load_module("main", MAIN.format(first=first, second=second)))
    imported = set(re.findall(r"^\s*(?:from|import) (\w+)", source, re.MULTILINE))
    assert imported - sys.stdlib_module_names <= {"llvmlite", "numba", "numpy"}
    assert "UNUSED" not in source
    assert source.count("The value, as in `value`.") == 2
    scope = {"__name__": "bundled"}
    exec(source, scope)
    np.testing.assert_allclose(scope["total"](0.5), 32 * np.exp(0.5) + 2, rtol=1e-15)
