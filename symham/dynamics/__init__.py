"""A compiled field, and all that needs nothing more: evaluation, simulation and other charts."""
