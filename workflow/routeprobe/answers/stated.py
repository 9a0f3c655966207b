"""Questions: each has a stated answer of its own, such as a number, a text or a choice."""

from typing import Literal

from routeprobe.answers.kind import AnswerSettings


class StatedAnswer(AnswerSettings):
    """The answer to a question. Its type follows from what the dataset states, question by question."""

    kind: str = "stated"
    rule: Literal["relaxed", "exact", "anls"] = "relaxed"
    """The benchmark's rule, which gives `is_right`."""

    @property
    def recorded(self) -> dict[str, str]:
        """The kind, and the prefix where one is set. The rule only scores responses, so it is left out."""
        return {"kind": self.kind} | ({} if self.prefix is None else {"prefix": self.prefix})


KIND = StatedAnswer
