"""Model files: their schema, and the checks on what is read."""
