"""What a kind of answer must say, and how its answers become the codes that the statistics work on."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import ClassVar

from routeprobe.answers.thinking import after_thinking
from routeprobe.core.section import Section

UNPARSED = -1
"""The code of a response that gives no answer."""


class AnswerSettings(Section):
    """The settings under `answers`, for claims (`AnswerKind`) or for questions (`StatedAnswer`)."""

    kind: str
    """The kind of answer, by the name of its module in routeprobe/answers."""
    prefix: str | None = None
    """What the model writes before its answer. Unset: what its chat template puts there."""
    follow_up: bool = False
    """Where a response can't be read, ask the model for its final answer. The paper's scores don't use it."""

    @property
    @abstractmethod
    def recorded(self) -> dict[str, str]:
        """What a model's file records of these settings: all that decides its margins."""

    @property
    def for_claims(self) -> "AnswerKind":
        """These settings with their labels, for code that only a study of claims reaches."""
        if not isinstance(self, AnswerKind):
            raise TypeError("questions have no labels")
        return self


class AnswerKind(AnswerSettings):
    """A kind of answer to claims, each of which has one of two labels."""

    prefix: str = "<ans> "
    """What the model writes before its answer."""

    labels: ClassVar[tuple[str, str]]
    """The labels' names by code: that of a false claim is 0, and that of a true one is 1."""
    spellings: ClassVar[Mapping[str, str]] = {}
    """By lower-case text, the label that it stands for in a claims file. A label's own name needs no entry."""

    @abstractmethod
    def read(self, text: str) -> str | None:
        """The answer in a response without its thinking, or None where it gives no clear one."""

    def written(self, label: str) -> str:
        """What a model writes, after the prefix, to give this label as its answer."""
        return label

    def is_right(self, answer: str, label: str) -> bool:
        """Whether an answer from `read` is right for a claim with this label."""
        return answer == label

    def foil(self, label: str) -> str:
        """The wrong label that this one is set against."""
        return self.labels[1 - self.code(label)]

    @property
    def margin_texts(self) -> tuple[str, str]:
        """The two forced answers, each with the prefix. The margin is log P(first) - log P(second)."""
        label = self.labels[1]
        return self.prefix + self.written(label), self.prefix + self.written(self.foil(label))

    @property
    def choices(self) -> str:
        """What the model may answer, as a prompt says it after "the label can be"."""
        return " or ".join(self.written(label) for label in reversed(self.labels))

    @property
    def follow_up_question(self) -> str:
        """What follows a response that can't be read, up to the prefix of the forced answer."""
        return f"\n\nFinal answer ({self.choices}):" + ("" if self.prefix[:1].isspace() else "\n")

    @property
    def recorded(self) -> dict[str, str]:
        """The kind and its two forced answers."""
        return {"kind": self.kind, "forced": self.margin_texts[0], "foil": self.margin_texts[1]}

    def parse(self, prompt: str, response: str) -> str | None:
        """The answer in the response to a rendered prompt, or None."""
        text = after_thinking(prompt, response)
        return None if text is None else self.read(text)

    def score(self, answer: str | None, code: int) -> int:
        """An answer as a code: that of the claim's label if it is right, the foil's if it is wrong, or `UNPARSED`."""
        if answer is None:
            return UNPARSED
        label = self.labels[code]
        return code if self.is_right(answer, label) else self.code(self.foil(label))

    def code(self, label: str) -> int:
        """The label's code, 0 or 1."""
        return self.labels.index(label)

    @property
    def names(self) -> dict[int, str]:
        """By code, what tables and pages call a label or an answer: 1, then 0, then `UNPARSED`."""
        return {1: self.labels[1], 0: self.labels[0], UNPARSED: "unparsed"}

    def label_spelled(self, text: str) -> str | None:
        """The label that a claims file means by this text, in any letter case, or None."""
        return ({label.lower(): label for label in self.labels} | dict(self.spellings)).get(text.lower())
