"""Turn a choice's options round, to tell an answer that follows its letter from one that follows its text."""

from routeprobe.questions.stated import Stated


def turned(stated: Stated) -> Stated:
    """The same choice with each option moved on by one letter, and the last one first. The answer moves too."""
    options = (*stated.options[-1:], *stated.options[:-1])
    return stated._replace(options=options, answer=_moved(stated.answer, stated.letters, 1))


def letter_before_turning(letter: str, stated: Stated) -> str:
    """The dataset's own letter for the option that `turned` shows under this one."""
    return _moved(letter, stated.letters, -1)


def _moved(letter: str, letters: str, steps: int) -> str:
    return letters[(letters.index(letter) + steps) % len(letters)]
