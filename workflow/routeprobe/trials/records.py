"""What the trials find out about an answer, for claims and questions alike."""

from enum import StrEnum
from typing import NamedTuple

from routeprobe.config.conditions import Condition


class Cause(StrEnum):
    """Why an answer was wrong, in the order in which tables list the causes."""

    FORM = "form"
    MISREAD = "misread"
    NOT_COMBINED = "not combined"
    REASONING = "reasoning"
    MISREAD_AND_REASONING = "misread and reasoning"
    UNEXPLAINED = "unexplained"


class TrialName(StrEnum):
    """The trials, by their columns in `tables/errors`."""

    READ = "read"
    FROM_TABLE = "from_table"
    FROM_READINGS = "from_readings"
    WITHOUT_EVIDENCE = "without_evidence"
    ENLARGED = "enlarged"
    FROM_TRANSCRIPTION = "from_transcription"
    """Stands in for the first three where there is no table."""

    @property
    def label(self) -> str:
        """Its name for a reader."""
        return (
            self.replace("from_table", "from_the_table").replace("from_r", "from_its_r").replace("_", " ").capitalize()
        )


class Outcome(StrEnum):
    """How a trial ended. Responses are scored in substance."""

    RIGHT = "right"
    WRONG = "wrong"
    NOT_MADE = "not made"


class Exchange(NamedTuple):
    """One prompt of a trial, with its response."""

    prompt: str
    """The user's turn, without the chat template."""
    response: str
    has_image: bool


class Trial(NamedTuple):
    """One trial of one answer. Read has an exchange for each cell, and a transcription has two."""

    outcome: Outcome
    exchanges: tuple[Exchange, ...] = ()
    why_not_made: str = ""
    """A clause, such as `it has no table`."""


class Reading(NamedTuple):
    """A needed cell, with the model's reading beside its true value."""

    row: str
    column: str
    value: str
    reading: str | None = None
    """The number that the model gave, or else its words. None where it was not asked."""
    is_right: bool | None = None
    """False for a cell that is to blame for a wrong Read trial, or that is far from its value."""


class Explained(NamedTuple):
    """An answer with its trials: a wrong one, or one of the sample of right ones."""

    id: str
    group: str
    question: str
    """Or the claim."""
    stated: str
    """The stated answer, or the claim's label."""
    response: str
    images: tuple[str, ...]
    """Names in the study's image folder. Empty for a format without an image, and where none was prepared."""
    skill: str
    """`not found` where there is no program."""
    formula: str
    cells: tuple[Reading, ...]
    trials: dict[TrialName, Trial]
    """Every trial, made or not."""
    cause: Cause
    """For a right answer, what the trials would have called it had it been wrong."""
    missing: str = ""
    """For `unexplained`, a clause that says what was missing."""
    is_sample: bool = False
    repeats_answer: bool | None = None
    """Whether the model, given its own readings, gives this same answer again. None where that trial was not made."""
    doubt: str = ""
    """Another answer than the stated one, on which the table's program and several models agree."""


class StandIn(NamedTuple):
    """The model whose trials stand for a log's, and how many of the log's answers it gave too."""

    model: str
    compared: int
    reproduced: int
    wrong_compared: int
    wrong_reproduced: int


class Explanations(NamedTuple):
    """One model's or log's explained answers in one format, in the dataset's order."""

    model: str
    condition: Condition
    answered: dict[str, str]
    """The group of every claim or question that it answered, rightly or not, by id."""
    skills: dict[str, str]
    """The skill of each of those, by id."""
    wrong: list[Explained]
    """Every answer that is not `is_right`."""
    sample: list[Explained]
    """A sample of the right answers."""
    stand_in: StandIn | None = None
    form_sample: tuple[Explained, ...] = ()
    """Those of `wrong` that fail only in form and were drawn for the sample, here with their trials."""

    @property
    def names(self) -> dict[str, str]:
        """The columns that name these answers in a table."""
        return {"model": self.model, "format": self.condition.name}
