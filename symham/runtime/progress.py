"""A progress bar that appears only on a terminal, and only for long work."""

from tqdm import tqdm

QUIET_SECONDS = 1.5


def progress(description: str, total: float | None = None) -> tqdm:
    """A context manager whose `update(amount)` advances the bar."""
    return tqdm(desc=description, total=total, delay=QUIET_SECONDS, disable=None, leave=False)
