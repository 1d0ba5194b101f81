"""Solvers for (G + shift I) c = y, where G is the Gram matrix of some observed functionals."""
