"""Families of distributions, and the sums and integrals behind their metrics and kernels."""
