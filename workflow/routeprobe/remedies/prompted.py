"""The four remedies that need only prompts. Each looks its requests up, so one piece of code asks and replays."""

import re
from collections.abc import Callable
from typing import ClassVar, NamedTuple

from routeprobe.answers.kind import AnswerKind
from routeprobe.answers.thinking import after_thinking
from routeprobe.asking.responder import Failure, Reply, Request
from routeprobe.config.conditions import Format
from routeprobe.config.settings import Settings
from routeprobe.core.errors import InputError, quoted
from routeprobe.core.files import read_text
from routeprobe.data.prompts.templates import SHIPPED_PROMPTS, Template
from routeprobe.questions.numbers import numbers_in
from routeprobe.remedies.calculated import answer_from, verdict_from
from routeprobe.remedies.record import with_cost_of
from routeprobe.trials.requests import ENLARGEMENT

Lookup = Callable[[Request], Reply | Failure]
_EXPRESSION_TOKENS = 64
_NO_IMAGE = "the format has no image"
_OTHERWISE = "ask with the study's usual prompt."
_CUE = re.compile(r"(?:\A|(?<=[\n.?!]))\s*\w[\w ]{0,20}:\Z")
"""A template's last words where the model is to go on from them, such as `Answer:`."""


class Asked(NamedTuple):
    """All that a remedy knows of a claim or a question. It has no stated answer, and no table but one that is shown."""

    words: str
    options: tuple[str, ...]
    kind: AnswerKind | None
    """None for a question."""
    usual: Request
    transcription: Request
    on_text: Request
    """With nothing in the table's place."""


class Attempt(NamedTuple):
    """What came of a remedy for one claim or question."""

    given: Reply | Failure
    working: str = ""
    """What the model wrote on the way: its transcription or its expression."""
    falls_back: bool = False
    """Whether that was of no use, so that the usual response stands and `given` only counts as a cost."""


class PromptRemedy:
    """A change to what a model is asked. Nothing about it is chosen on the study's data."""

    name: ClassVar[str]
    label: ClassVar[str]

    def why_not(self, format: Format) -> str:
        """Why it can't be tried on this format, or nothing."""
        return ""

    def requests(self, asked: Asked) -> list[Request]:
        """Its requests in their order, with a placeholder for what the model writes in between."""
        raise NotImplementedError

    def deploy(self, asked: Asked) -> str:
        """How to use those requests outside routeprobe."""
        raise NotImplementedError

    def attempt(self, asked: Asked, look_up: Lookup) -> Attempt:
        """Return what came of it."""
        return Attempt(look_up(self.requests(asked)[0]))


class StrictFormat(PromptRemedy):
    """Asks for the answer in the form that the benchmark's rule accepts."""

    name, label = "strict_format", "Stricter format"

    def requests(self, asked: Asked) -> list[Request]:
        if kind := asked.kind:
            instruction = f"Your answer must be {kind.choices}, in exactly that wording, even if you are unsure."
            if prefix := kind.prefix.strip():
                instruction += f" End your response with it, written after {prefix}"
        elif asked.options:
            instruction = "Reply with the letter of one option, and with nothing before or after it."
        else:
            instruction = (
                "Reply with the answer only: a number in digits with no unit, percent sign or comma, or Yes or No, or "
                "a label exactly as it is written. Write no sentence and no full stop."
            )
        return [_instructed(asked.usual, instruction)]

    def deploy(self, asked: Asked) -> str:
        return "Ask with this prompt in place of the study's."


class LargerImage(PromptRemedy):
    """Shows the image at more pixels, exactly as the Enlarged trial does."""

    name, label = "larger_image", "Larger image"

    def why_not(self, format: Format) -> str:
        return "" if format.image else _NO_IMAGE

    def requests(self, asked: Asked) -> list[Request]:
        return [asked.usual._replace(scale=ENLARGEMENT)]

    def deploy(self, asked: Asked) -> str:
        return f"Keep the prompt, and stretch each side of the image by {ENLARGEMENT}."


class Transcribe(PromptRemedy):
    """Has the chart written out, and asks on that text. These are the requests of the trial on a transcription."""

    name, label = "transcribe", "Transcribe first"

    def why_not(self, format: Format) -> str:
        if not format.image:
            return _NO_IMAGE
        return "the format shows the table already" if format.text and not format.text_column else ""

    def requests(self, asked: Asked) -> list[Request]:
        return [asked.transcription, self._on(asked, "{transcription}")]

    def deploy(self, asked: Asked) -> str:
        return (
            f"Send the image with the first prompt, and allow {asked.transcription.max_new_tokens} new tokens. Then "
            "send the second prompt without the image, with the reply in place of {transcription}. If the reply holds "
            f"fewer than two numbers, {_OTHERWISE}"
        )

    def attempt(self, asked: Asked, look_up: Lookup) -> Attempt:
        if isinstance(written := look_up(asked.transcription), Failure):
            return Attempt(written)
        text = (after_thinking("", written.text) or "").strip()
        if len(numbers_in(text)) < 2:
            return Attempt(written, text, falls_back=True)
        given = look_up(self._on(asked, text))
        return Attempt(given if isinstance(given, Failure) else with_cost_of(given, written), text)

    def _on(self, asked: Asked, transcription: str) -> Request:
        """A caption, or a text that the format shows beside its image, stays."""
        shown = [asked.usual.prompt.text_of(kind) for kind in ("caption", "table")]
        return with_texts(asked.on_text, table="\n\n".join(filter(None, [*shown, transcription])))


class Arithmetic(PromptRemedy):
    """Has the model set the sum up, and works it out exactly."""

    name, label = "arithmetic", "Exact arithmetic"

    def requests(self, asked: Asked) -> list[Request]:
        if asked.kind:
            instruction = (
                "Do not give the label. Write one arithmetic expression that states the claim with the values from the "
                "evidence, so that it is true only if the claim is: numbers, + - * /, brackets and one of < > =."
            )
        else:
            instruction = (
                "Do not work the answer out. Write one arithmetic expression that gives it from the values shown, "
                "with only numbers, + - * / and brackets, and with < or > if the answer is yes or no."
            )
        request = _instructed(asked.usual, f"{instruction} If that can't be done, write NONE.")
        return [request._replace(max_new_tokens=max(request.max_new_tokens, _EXPRESSION_TOKENS))]

    def deploy(self, asked: Asked) -> str:
        meaning = "A true comparison means that the claim holds." if asked.kind else "Its value is the answer."
        return (
            f"Ask with this prompt, and allow {self.requests(asked)[0].max_new_tokens} new tokens. Work the reply's "
            "expression out with a parser and never with eval; routeprobe/remedies/arithmetic.py is one that needs "
            f"only Python. {meaning} If there is no valid expression, {_OTHERWISE}"
        )

    def attempt(self, asked: Asked, look_up: Lookup) -> Attempt:
        if isinstance(written := look_up(self.requests(asked)[0]), Failure):
            return Attempt(written)
        answer = verdict_from(written, asked.kind) if asked.kind else answer_from(written, asked.words, asked.options)
        if answer is None:
            return Attempt(written, written.text, falls_back=True)
        return Attempt(written._replace(text=answer, stop_reason="end"), written.text)


REMEDIES = {remedy.name: remedy for remedy in (StrictFormat(), LargerImage(), Transcribe(), Arithmetic())}


def remedies_in(settings: Settings) -> list[PromptRemedy]:
    """Return those that the settings ask for."""
    for name in set(settings.remedies.only or ()) - REMEDIES.keys():
        raise InputError(f"remedies.only: unknown remedy {quoted(name)}; there are {', '.join(REMEDIES)}")
    return [remedy for name, remedy in REMEDIES.items() if name in (settings.remedies.only or REMEDIES)]


def with_texts(request: Request, **texts: str) -> Request:
    """Return the request with these texts in its parts of those kinds."""
    parts = tuple((kind, texts.get(kind, text)) for kind, text in request.prompt.parts)
    return request._replace(prompt=request.prompt._replace(parts=parts))


def _instructed(request: Request, instruction: str) -> Request:
    """The instruction replaces the shipped one for questions. In other templates it comes last, but before a cue."""
    *before, (kind, ending) = request.prompt.parts
    if shipped := next((one for one in _SHIPPED_INSTRUCTIONS if one in ending), None):
        ending = ending.replace(shipped, instruction)
    else:
        start = cue.start() if (cue := _CUE.search(ending)) else len(ending)
        ending = f"{ending[:start].rstrip()}\n{instruction}\n{ending[start:].strip()}".rstrip()
    return request._replace(prompt=request.prompt._replace(parts=(*before, (kind, ending))))


_SHIPPED = Template("", read_text(SHIPPED_PROMPTS / "question.txt").strip().splitlines()[-1], has_caption=False)
_SHIPPED_INSTRUCTIONS = (_SHIPPED.user, _SHIPPED.for_a_choice().user)
