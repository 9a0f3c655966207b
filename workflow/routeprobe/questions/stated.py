"""A question's stated answer, with all that scoring needs to know of the question."""

from string import ascii_uppercase as LETTERS
from typing import NamedTuple


class Stated(NamedTuple):
    """What a dataset says the answer to a question is."""

    question: str
    answer: str
    """For a choice, the letter of the right option. A list is written as `[a, b]`."""
    options: tuple[str, ...] = ()
    also_right: tuple[str, ...] = ()
    """Further answers that the dataset accepts."""

    @property
    def letters(self) -> str:
        """The letters of the options, from A."""
        return LETTERS[: len(self.options)]

    @property
    def accepted(self) -> list["Stated"]:
        """This once for each answer that the dataset accepts."""
        return [self._replace(answer=answer, also_right=()) for answer in (self.answer, *self.also_right)]
