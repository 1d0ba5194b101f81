"""Arrays and compiled functions in, arrays out. This layer imports neither SymPy nor Jinja2."""
