"""Questions: each has a stated answer of its own, such as a number, a text or a choice."""

from typing import Literal

from routeprobe.answers.kind import AnswerKind


class StatedAnswer(AnswerKind):
    """The answer to a question. Its type follows from what the dataset states, question by question."""

    kind: str = "stated"
    prefix: str = ""
    rule: Literal["relaxed", "exact", "anls"] = "relaxed"
    """The benchmark's rule, which gives `is_right`."""

    def read(self, text: str) -> str | None:
        return text.strip() or None


KIND = StatedAnswer
