"""Three groups of gamma distributions: their geodesics and means, and both principal component analyses.

python examples/information_geometry.py [FIGURE]
"""

import sys

import matplotlib.pyplot as plt
import numpy as np
import sympy as sp

import symham as sh

x, shape, mean = sp.symbols("x k m", positive=True)
density = (shape / mean) ** shape * x ** (shape - 1) * sp.exp(-shape * x / mean) / sp.gamma(shape)
gamma = sh.Family(density, x, sp.Interval(0, sp.oo), [shape, mean])
space = sh.geodesics(gamma)
print("Fisher metric:", gamma.g)
print("Curvature:", gamma.sectional_curvature())

random = np.random.default_rng(0)
typical = {"bursty": [1, 2], "regular and quick": [8, 1], "regular and slow": [8, 4]}
groups = np.repeat(list(typical), 50)
points = np.repeat(list(typical.values()), 50, axis=0) * random.lognormal(0, 0.2, (150, 2))
centres = np.array([space.mean(points[groups == name]) for name in typical])

figure, (chart, tangent, feature) = plt.subplots(1, 3, figsize=(15, 4.8), layout="constrained")
for name in typical:
    chart.scatter(*points[groups == name].T, s=30, linewidths=0)
for curve in space.curve(centres, np.roll(centres, 1, axis=0)):
    chart.loglog(*curve.T, "k", marker="o", markevery=[0])
chart.set(xlabel="shape $k$", ylabel="mean $m$", title="geodesics between the means")

flat = sh.tangent_pca(gamma, points)
flat.plot(color=groups, at=centres, gradients=sp.log(mean), ax=tangent)
sh.kernel_pca(gamma.natural_kernel(), points, chart=gamma.chart).plot(
    color=shape, at=centres, gradients=sp.log(mean), flow=np.linspace(0, 4, 40), ax=feature
)
tangent.set_title("tangent PCA")
feature.set_title("kernel PCA with the natural kernel")
print(flat, flat.distortion, sep="\n")
figure.savefig(sys.argv[1] if len(sys.argv) > 1 else "information-geometry.png", dpi=100)
