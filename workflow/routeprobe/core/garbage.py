"""Keep Python's garbage collector from visiting the libraries' objects, which live as long as the process."""

import atexit
import gc


def collect_rarely() -> None:
    """Make collections rare in this process, and skip the last. They are a third of the time that imports take."""
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)


def collect_young_often() -> None:
    """Collect young objects as often as Python does by default, as their cycles may hold a GPU's memory."""
    gc.set_threshold(700, 10, 1000)
