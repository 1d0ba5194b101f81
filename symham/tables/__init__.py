"""Data files in, named columns of numbers out."""
