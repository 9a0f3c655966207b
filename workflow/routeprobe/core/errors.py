"""Faults that the user can mend, reported as one message with no traceback."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.util import find_spec

MAX_LINES = 25
JOB_FAILED = "routeprobe: a job failed: "
MODEL_LIBRARIES = ("torch", "torchvision", "transformers", "accelerate", "peft")
"""What an install without torch leaves out."""


class InputError(ValueError):
    """Bad settings, data or environment. The message names the cause."""


def raise_if_any(heading: str, problems: Sequence[str]) -> None:
    """Raise the distinct problems as one InputError under `heading`, if there are any."""
    if lines := list(dict.fromkeys(problems)):
        rest = [f"and {len(lines) - MAX_LINES:,} more"] if len(lines) > MAX_LINES else []
        raise InputError("\n  ".join([f"{heading}:", *lines[:MAX_LINES], *rest]))


def quoted(text: str, limit: int = 40) -> str:
    """A user's text for a message, cut short."""
    return repr(text if len(text) <= limit else f"{text[:limit]}…")


def counted(count: int, noun: str) -> str:
    """A count with its noun, such as `1 claim` or `1,200 claims`."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


@contextmanager
def exit_with_message() -> Iterator[None]:
    """A block in which a fault that the user can mend ends the process with its message alone."""
    try:
        with needing_model_libraries():
            yield
    except (InputError, OSError) as error:
        raise SystemExit(f"routeprobe: {error}") from None


@contextmanager
def needing_model_libraries() -> Iterator[None]:
    """A block in which the lack of torch or its like is an `InputError` that says how to install them."""
    try:
        yield
    except ModuleNotFoundError as error:
        if (library := str(error.name).partition(".")[0]) not in MODEL_LIBRARIES or find_spec(library):
            raise
        raise InputError(
            f"running a model here needs {library}, which is not installed. "
            "In routeprobe's checkout, run `make install` or `pip install .`"
        ) from None
