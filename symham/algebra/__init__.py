"""Exact zero tests, ranks, normal forms, integrals and proofs. This layer knows SymPy, and no chart."""
