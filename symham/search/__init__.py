"""Bounded searches for the functions that a set of vector fields leaves unchanged."""
