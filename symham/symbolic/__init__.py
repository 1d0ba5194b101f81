"""Declarations and proofs. This layer knows SymPy and nothing of generated code."""
