"""Binary claims: the model says whether the evidence supports a claim or refutes it."""

from functools import cache
from typing import Annotated, Self

from pydantic import BeforeValidator, Field, model_validator

from routeprobe.answers.kind import AnswerKind
from routeprobe.answers.marks import answer_word
from routeprobe.answers.words import Words


def _as_word(value: object) -> object:
    # YAML reads a bare Yes or No as a boolean.
    if isinstance(value, bool):
        return "Yes" if value else "No"
    return value.strip() if isinstance(value, str) else value


Word = Annotated[str, BeforeValidator(_as_word), Field(min_length=1, max_length=80)]


@cache
def _words(supported: str, refuted: str) -> Words:
    # The usual two also count as verbs, as in "the table supports the claim".
    ending = r"(?= (?:the|this) (?:claim|statement)|\W*\Z)"
    is_usual = (supported.strip().casefold(), refuted.strip().casefold()) == ("supported", "refuted")
    return Words(supported, refuted, (rf"support(?:ed|s|{ending})", rf"refute(?:d|s|{ending})") if is_usual else None)


class Binary(AnswerKind):
    """An answer that is one of two words."""

    kind: str = "binary"
    """The kind of answer, by the name of its module in routeprobe/answers."""
    supported: Word = "Supported"
    """The word that the prompts ask for where the claim is true."""
    refuted: Word = "Refuted"
    """The word that they ask for where it is false."""

    labels = ("Refuted", "Supported")
    spellings = {
        **dict.fromkeys("supports support entailed entailment positive correct true yes 1 1.0".split(), "Supported"),
        **dict.fromkeys("refutes refute not_entailment negative incorrect false no 0 0.0".split(), "Refuted"),
    }

    @model_validator(mode="after")
    def _words_differ(self) -> Self:
        if self.supported.casefold() == self.refuted.casefold():
            raise ValueError("supported and refuted should be different words")
        return self

    def read(self, text: str) -> str | None:
        """The label whose word the text gives as its answer, or None."""
        word = answer_word(text, self.prefix, _words(self.supported, self.refuted))
        return word and self.labels[word == "Y"]

    def written(self, label: str) -> str:
        """The user's word for the label."""
        return (self.refuted, self.supported)[self.code(label)]

    @property
    def recorded(self) -> dict[str, str]:
        """The two words and the prefix, in the form that stored fingerprints hold."""
        return {"supported": self.supported, "refuted": self.refuted, "prefix": self.prefix}


KIND = Binary
BINARY = Binary()
"""The kind at its defaults, which is the paper's."""


def parse_answer(text: str, supported: str = "Supported", refuted: str = "Refuted") -> str | None:
    """Return "Supported", "Refuted", or None where the response gives no clear verdict.

    `supported` and `refuted` are the words that the model was asked to answer with. A think block is set aside. The
    last <ans> or box that holds a label wins. Without one, plain verdicts count if they all agree.
    """
    return Binary.model_construct(supported=supported, refuted=refuted).parse("", text)
