"""Ethanol, beside sGDML at its own settings.

The frames are those of rMD17, in the folder that SYMHAM_DATA names. SYMHAM_FRAMES lists the sizes to run.
"""

import os
import pickle
import sys
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from harness import Row, printed_numbers, seconds

import symham as sh

sys.path.append(str(Path(__file__).resolve().parent.parent / "examples"))
import ethanol

LENGTH_SCALE, SHIFT = 10, 1e-10
SGDML_ERRORS = {200: (0.830, 0.157), 1000: (0.360, 0.057)}  # Of forces and of energies.
KERNEL = ethanol.of_the_molecule(sh.kernels.Matern52(LENGTH_SCALE), lambda distance: 1 / distance)

_ALONE = """
import pickle, pathlib, molecule, harness
fit, models = molecule.{fit}, [None]
fit(50)
print(harness.seconds(lambda: models.__setitem__(0, fit({count})), 3, warm=False), harness.peak_bytes())
pathlib.Path({path!r}).write_bytes(pickle.dumps(models[0]))
"""


def our_fit(count: int) -> sh.Model:
    """sGDML sums over the permutations where symham averages, so its shift counts for less."""
    z, forces, _ = ethanol.frames("train", count)
    return sh.fit(ethanol.SYSTEM, z, forces, KERNEL, SHIFT / len(ethanol.PERMUTATIONS) / count)


def their_fit(count: int) -> dict:
    from rivals import with_sgdml

    z, forces, energies = ethanol.frames("train", count)
    frames = {"coords": z.reshape(-1, 9, 3), "forces": forces.reshape(-1, 9, 3), "energies": energies}
    return with_sgdml.fit(frames, ethanol.PERMUTATIONS, LENGTH_SCALE, SHIFT)


def _alone(fit: str, count: int) -> tuple[float, float, object]:
    """A fit's seconds and bytes in a process of its own, and its model."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "model"
        took, peak = printed_numbers(_ALONE.format(fit=fit, count=count, path=str(path)))
        return took, peak, pickle.loads(path.read_bytes())


def _beside_sgdml(count: int) -> Iterator[Row]:
    from rivals import with_sgdml

    (*mine, ours), (*other, model) = _alone("our_fit", count), _alone("their_fit", count)
    yield Row(f"fit of {count:,} frames", mine[0], other[0], "sGDML", 2, 5 if count < 1000 else 4)
    targets = (11.5 / 4, 11.5 / 2.5) if count == 1000 else ()
    yield Row("its whole process's memory", mine[1] / 1e9, other[1] / 1e9, "sGDML", *targets, unit="GB")
    z = ethanol.frames("test", 1000)[0]
    ways = with_sgdml.forces(model)
    np.testing.assert_allclose(ours.vector_field(z[:20]), ways[0](z[:20]), atol=1e-3)
    for states, label in ((z[:1], "one frame"), (z, "1,000 frames")):
        theirs = min(seconds(partial(way, states), 0.3) for way in ways)
        times = seconds(partial(ours.vector_field, states), 0.3), theirs
        yield Row(f"its forces at {label}", *times, "sGDML", 2, 5)


def _tuned(count: int) -> Iterator[Row]:
    """The example, beside sGDML 1.0.3's errors at the settings above."""
    (z, forces, energies), (fresh, true_forces, true_energies) = (
        ethanol.frames("train", count),
        ethanol.frames("test", 1000),
    )
    start = time.perf_counter()
    model = sh.fit(ethanol.SYSTEM, z, forces, ethanol.smooth_kernel(), energies=energies)
    yield Row(f"tuned fit of {count:,} frames", time.perf_counter() - start, 300, "five minutes", 1)
    misses = model.vector_field(fresh) - true_forces, model.hamiltonian(fresh) - true_energies
    for name, miss, theirs in zip(("force", "energy"), misses, SGDML_ERRORS[count], strict=True):
        yield Row(f"its mean absolute {name} error", np.abs(miss).mean(), theirs, "sGDML", 1, 2, unit="error")


def rows() -> Iterator[Row]:
    if not (find_spec("sgdml") and os.environ.get("SYMHAM_DATA")):
        print("Ethanol is skipped: it needs sgdml and SYMHAM_DATA.", file=sys.stderr)
        return
    counts = [int(word) for word in os.environ.get("SYMHAM_FRAMES", "200 1000").split()]
    for count in counts:
        yield from _beside_sgdml(count)
        yield from _tuned(count) if count in SGDML_ERRORS else ()
