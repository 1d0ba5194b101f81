"""Learning from states measured over time."""

from symham.trajectories.fitting import fit_trajectories

__all__ = ["fit_trajectories"]
