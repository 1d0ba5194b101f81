"""The generator's output for a few systems, to be read."""
