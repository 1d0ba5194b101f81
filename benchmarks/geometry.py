"""Information geometry, beside geomstats and scikit-learn.

geomstats needs NumPy below 2.3, so it runs in an environment of its own. Name its Python in
SYMHAM_GEOMSTATS_PYTHON; without that, its rows are left out.
"""

import os
from collections.abc import Iterator

import numpy as np
from harness import Row, printed_numbers, seconds
from sklearn.decomposition import KernelPCA

import symham as sh

PAIRS, PEER_PAIRS, CLOUD = 2000, 20, 10

# Its gamma distributions are by shape and mean.
GEOMSTATS = """
import time
import numpy as np
from geomstats.information_geometry.{name} import {kind}Distributions
from geomstats.learning.frechet_mean import FrechetMean

space = {kind}Distributions()
p, q = np.array({points})
space.metric.dist(p[0], q[0])
start = time.perf_counter()
distances = [float(space.metric.dist(a, b)) for a, b in zip(p, q)]
middle = time.perf_counter()
mean = FrechetMean(space).fit(p[:{cloud}]).estimate_
print((middle - start) / len(p), time.perf_counter() - middle, *mean, *distances)
"""

LARGE = """
import time
import numpy as np
import symham as sh
from harness import peak_bytes

points = np.random.default_rng(0).normal(size=(100_000, {width})) * np.linspace(1.2, 0.8, {width})
sh.kernel_pca(sh.kernels.Gaussian({length}), points[:100])
start = time.perf_counter()
sh.kernel_pca(sh.kernels.Gaussian({length}), points)
print(time.perf_counter() - start, peak_bytes())
"""


def rows() -> Iterator[Row]:
    if python := os.environ.get("SYMHAM_GEOMSTATS_PYTHON"):
        yield from geodesic_rows("beta", python)
        yield from geodesic_rows("gamma", python)
    for width, length in ((2, 2.0), (3, 1.5), (10, 4.0)):
        yield kernel_row(width, length)
    for width, length in ((2, 2.0), (3, 1.5)):
        taken, peak = printed_numbers(LARGE.format(width=width, length=length))
        work = f"kernel PCA, 100,000 points in {width} dimensions ({taken:.1f} s): peak memory"
        yield Row(work, peak / 1e9, 2.0, "the limit", at_least=1, unit="GB")


def geodesic_rows(name: str, python: str) -> Iterator[Row]:
    """The same points for both. geomstats stops early, and is a few percent off on the most distant pairs."""
    p, q = np.random.default_rng(0).uniform(0.5, 10, (2, PAIRS, 2))
    points = [p[:PEER_PAIRS].tolist(), q[:PEER_PAIRS].tolist()]
    code = GEOMSTATS.format(name=name, kind=name.title(), points=points, cloud=CLOUD)
    per_distance, per_mean, shape, other, *distances = printed_numbers(code, python)
    if name == "gamma":
        p[:, 1], q[:, 1], other = p[:, 1] / p[:, 0], q[:, 1] / q[:, 0], other / shape
    space = sh.geodesics(getattr(sh.families, name)())
    assert np.median(abs(space.distance(p[:PEER_PAIRS], q[:PEER_PAIRS]) / distances - 1)) < 1e-3
    assert space.distance(space.mean(p[:CLOUD]), [shape, other]) < 0.05

    singly = (
        seconds(lambda: [space.distance(a, b) for a, b in zip(p[:PEER_PAIRS], q, strict=False)]) / PEER_PAIRS
    )
    batched = seconds(lambda: space.distance(p, q)) / PAIRS
    yield Row(f"{name} distance, one pair a call", singly, per_distance, "geomstats", 100, 1000)
    yield Row(f"{name} distance, each of {PAIRS:,} pairs", batched, per_distance, "geomstats", 100, 1000)
    yield Row(
        f"{name} mean of {CLOUD} points",
        seconds(lambda: space.mean(p[:CLOUD])),
        per_mean,
        "geomstats",
        100,
        1000,
    )


def kernel_row(width: int, length: float) -> Row:
    points = np.random.default_rng(0).normal(size=(5000, width)) * np.linspace(1.2, 0.8, width)
    kernel, peer = sh.kernels.Gaussian(length), KernelPCA(2, kernel="rbf", gamma=length**-2)
    np.testing.assert_allclose(sh.kernel_pca(kernel, points).scores, peer.fit_transform(points), atol=1e-5)
    ours, theirs = seconds(lambda: sh.kernel_pca(kernel, points)), seconds(lambda: peer.fit_transform(points))
    return Row(f"kernel PCA, 5,000 points in {width} dimensions", ours, theirs, "scikit-learn", at_least=5)
