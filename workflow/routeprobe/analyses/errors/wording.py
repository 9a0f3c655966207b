"""The causes in words: what each means, and why one answer has its own."""

from collections.abc import Sequence
from typing import NamedTuple

from routeprobe.trials.records import Cause, Explained, Outcome, Reading, TrialName

_MOST_CELLS_NAMED = 2


class Words(NamedTuple):
    """What the pages say of a cause."""

    did: str
    """What answers with it did. It follows their count."""
    meaning: str
    remedy: str = ""
    """What would put those answers right."""


WORDS = {
    Cause.FORM: Words(
        "failed only in form",
        "The answer is right in substance, and fails the scoring only by how it is written.",
        "writing the answers in the form that the scoring wants",
    ),
    Cause.MISREAD: Words(
        "misread a value",
        "The model misreads a needed value, and answers rightly from the true table.",
        "reading the values rightly",
    ),
    Cause.NOT_COMBINED: Words(
        "did not combine values that it can read",
        "The model reads each needed value when asked for it, and answers rightly from text, but not in one step.",
        "having the model write out the values before it answers",
    ),
    Cause.REASONING: Words(
        "failed in reasoning",
        "The model reads each needed value, and answers wrongly even from the true table.",
        "working the answer out from the right values",
    ),
    Cause.MISREAD_AND_REASONING: Words(
        "both misread and failed in reasoning",
        "The model misreads a needed value, and answers wrongly even from the true table.",
        "mending both the reading and the reasoning",
    ),
    Cause.UNEXPLAINED: Words("went unexplained", "A trial that would tell the cause could not be made."),
}


def joined(parts: Sequence[str]) -> str:
    """Return the parts as a list in a sentence, such as `a, b and c`."""
    return " and ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]]))


def explanation(answer: Explained) -> str:
    """Return the cause of a wrong answer in a sentence, and what else its trials show."""
    outcomes = {name: trial.outcome for name, trial in answer.trials.items()}
    sentences = [_cause(answer)]
    if answer.cause is Cause.NOT_COMBINED and answer.skill == "read":
        sentences.append("As the question asks for that very value, its wording was the trouble.")
    if outcomes[TrialName.READ] is Outcome.WRONG:
        if answer.repeats_answer:
            sentences.append("Given its own readings as a table, it gives this same answer.")
        elif outcomes[TrialName.FROM_READINGS] is Outcome.RIGHT:
            sentences.append("It is right from its own readings, so the misreading may not be what made it wrong.")
    if outcomes[TrialName.WITHOUT_EVIDENCE] is Outcome.RIGHT and answer.cause is not Cause.FORM:
        sentences.append("It is right with no evidence at all, so a right trial may be a guess.")
    if outcomes[TrialName.ENLARGED] is Outcome.RIGHT and answer.cause is not Cause.FORM:
        sentences.append("It is right on the enlarged image.")
    if answer.doubt:
        sentences.append(f"The stated answer may be wrong: the table and several models give {answer.doubt}.")
    return " ".join(sentences)


def _cause(answer: Explained) -> str:
    if answer.cause is Cause.FORM:
        return WORDS[Cause.FORM].meaning
    if answer.cause is Cause.UNEXPLAINED:
        return f"The cause is not known, because {answer.missing}."
    if answer.trials[TrialName.FROM_TRANSCRIPTION].outcome is Outcome.RIGHT:
        return "The model answers rightly from its own transcription of the image, but not from the image in one step."
    if answer.trials[TrialName.READ].outcome is Outcome.NOT_MADE:
        return WORDS[answer.cause].meaning
    every = "reads the needed value rightly" if len(answer.cells) == 1 else "reads the needed values well enough"
    return {
        Cause.MISREAD: f"The model {_misreadings(answer.cells)}, and answers rightly from the true table.",
        Cause.NOT_COMBINED: f"The model {every} and answers rightly from the true table, but not in one step.",
        Cause.REASONING: f"The model {every}, but answers wrongly even from the true table.",
        Cause.MISREAD_AND_REASONING: f"The model {_misreadings(answer.cells)}, and answers wrongly even from the true "
        "table.",
    }[answer.cause]


def _misreadings(cells: Sequence[Reading]) -> str:
    wrong = [cell for cell in cells if cell.is_right is False]
    has_columns = len({cell.column for cell in cells}) > 1
    named = [
        f"{cell.row}{f' ({cell.column})' if has_columns else ''} as {_short(cell.reading)} in place of {cell.value}"
        for cell in wrong[:_MOST_CELLS_NAMED]
    ]
    rest = [f"{len(wrong) - len(named)} more"] if len(wrong) > len(named) else []
    return f"misreads {joined(named + rest) or 'a needed value'}"


def _short(reading: str | None) -> str:
    text = " ".join((reading or "").split())
    return f'"{text[:30]}{"..." * (len(text) > 30)}"' if text else "nothing"
