"""Computing on Riemannian manifolds: geodesics, means and two kinds of principal components."""

from symham.geometry.features import kernel_manifold, tangent_projection
from symham.geometry.geodesic import Geodesics, geodesics
from symham.geometry.kernel_components import KernelPCA, kernel_pca
from symham.geometry.tangent_components import TangentPCA, tangent_pca
from symham.geometry.variational import VariationalPrinciple

__all__ = [
    "Geodesics",
    "KernelPCA",
    "TangentPCA",
    "VariationalPrinciple",
    "geodesics",
    "kernel_manifold",
    "kernel_pca",
    "tangent_pca",
    "tangent_projection",
]
