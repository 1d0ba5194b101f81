"""Computing on Riemannian manifolds: geodesics, means and two kinds of principal components."""

from symham.geometry.geodesic import Geodesics, geodesics

__all__ = ["Geodesics", "geodesics"]
