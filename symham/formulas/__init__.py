"""Reading a short formula for the Hamiltonian off a model."""

from symham.formulas.regression import Formula, FormulaWarning, fit_formula, formula

__all__ = ["Formula", "FormulaWarning", "fit_formula", "formula"]
