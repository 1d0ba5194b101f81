"""Learning from states measured over time."""
