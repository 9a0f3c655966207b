"""How a file's responses think, in counts and in words."""

import re
from typing import NamedTuple

from routeprobe.answers.kind import AnswerKind
from routeprobe.answers.thinking import after_thinking, thinks, thought_in
from routeprobe.store.activations import ClaimsView
from routeprobe.store.thinking import STATES

READS_THE_TEXT = (
    "A probe there can read the answer off the reasoning's text, so it shows what the model has concluded, and not "
    "that it took this from the evidence at that token."
)
_LAST_SENTENCES = 3


class Thinking(NamedTuple):
    """The counts of some responses, of which at least one thinks."""

    responses: int
    thinking: int
    cut_off: int
    stating: int
    """Those in whose reasoning the parser finds a verdict. Others may give it away in other words."""
    is_measured: bool
    """Whether the file has the states before the answer."""

    @property
    def sentences(self) -> str:
        """What a reader must know of those states, or of their absence."""
        said = f"{self.thinking} of {self.responses} responses think before they answer"
        if not self.is_measured:
            return (
                f"{said}, but were stored without the state after their reasoning, so only the prompt is probed. Raise "
                "generation.max_new_tokens to generate them again with it."
            )
        said += "." if self.thinking == self.responses else ", and the others count with the prompt's last token."
        if self.cut_off:
            said += (
                f" The thinking was cut off in {self.cut_off}, which are kept: their block is closed for them, and "
                "read there. A higher generation.max_new_tokens may let them finish."
            )
        if self.stating:
            said += f" The reasoning already states an answer in at least {self.stating}."
        return f"{said} {READS_THE_TEXT}"


def thinking_in(claims: ClaimsView, kind: AnswerKind) -> Thinking | None:
    """Return the counts for these claims, or None if no response thinks."""
    pairs = [pair for pair in zip(claims.read("prompt"), claims.read("response"), strict=True) if thinks(*pair)]
    if not pairs:
        return None
    cut_off = sum(after_thinking(*pair) is None for pair in pairs)
    stating = sum(_states_answer(thought_in(*pair), kind) for pair in pairs)
    return Thinking(len(claims.labels), len(pairs), cut_off, stating, claims.has(STATES))


def _states_answer(thought: str, kind: AnswerKind) -> bool:
    # Drafts disagree, and the parser then reads nothing from the whole.
    sentences = re.split(r"(?<=[.!?\n])\s+", thought.strip())
    return any(kind.read(text) is not None for text in (*sentences[-_LAST_SENTENCES:], thought))
