"""Faults that the user can mend, reported as one message with no traceback."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager


class InputError(ValueError):
    """Bad settings, data or environment. The message names the cause."""


def raise_if_any(heading: str, problems: Sequence[str]) -> None:
    if problems:
        raise InputError("\n  ".join([f"{heading}:", *dict.fromkeys(problems)]))


@contextmanager
def exit_with_message() -> Iterator[None]:
    try:
        yield
    except (InputError, OSError) as error:
        raise SystemExit(f"routeprobe: {error}") from None
