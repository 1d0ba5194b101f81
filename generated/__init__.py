"""The generator's output for the catalogue."""
