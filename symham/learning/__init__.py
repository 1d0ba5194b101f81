"""Fitting: from declarations and data, through the solvers, to a model."""
