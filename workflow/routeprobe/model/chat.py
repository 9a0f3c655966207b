"""A model's chat template, given each message in the form that it shows faithfully."""

import re
from typing import Any, NamedTuple

from routeprobe.answers.thinking import THINKING_SWITCHES, after_thinking
from routeprobe.core.errors import InputError

# Printing a list, or dumping it as JSON, would escape the line break.
_SAMPLE = "first line\nsecond line"


class AroundAnswer(NamedTuple):
    """A short exchange in a chat template, without the answer itself."""

    prompt: str
    lead: str
    """What the model writes before its answer, such as a space after `Assistant:`."""
    closing: str


class ChatTemplate:
    """A processor's chat template, which is known to show every message that it is given."""

    def __init__(self, processor: Any, thinking: bool | None = None) -> None:
        self._processor = processor
        self._forms: dict[tuple[bool, bool], tuple[bool, bool]] = {}
        self._switches: dict[str, bool] = {}
        if thinking is not None:
            self._set_thinking(thinking)

    def render(self, system: str, user: str, image_count: int) -> str:
        """The text of one turn, ready for the answer."""
        forms = self._faithful_forms(bool(system), image_count > 0)
        return self._apply(_messages(system, user, image_count, *forms), add_generation_prompt=True)

    def around_answer(self) -> AroundAnswer:
        """What stands around the assistant's text. All is empty if the template can't show an answer."""
        for as_parts in (True, False):
            asked = _messages("", "Why?", 0, as_parts, as_parts)
            answer = {"role": "assistant", "content": _content(_SAMPLE, as_parts)}
            try:
                prompt, text = self._apply(asked, True), self._apply([*asked, answer], False)
            except InputError:
                continue
            if _SAMPLE in text:
                before, _, after = text.rpartition(_SAMPLE)
                return AroundAnswer(prompt, before.removeprefix(prompt) if before.startswith(prompt) else "", after)
        return AroundAnswer("", "", "")

    def _set_thinking(self, thinking: bool) -> None:
        def prompt(switches: dict[str, bool]) -> str:
            self._switches = switches
            return self.render("", "Why?", 1)

        # Transformers warns of a name that the template lacks.
        words = set(re.findall(r"\w+", str(self._processor.chat_template)))
        heeded = [one for one in THINKING_SWITCHES if one in words and prompt({one: True}) != prompt({one: False})]
        always_thinks = after_thinking(prompt({}), "") is None
        if not heeded and not (thinking and always_thinks):
            raise InputError(
                f"generation.thinking is {str(thinking).lower()}, but the model's chat template ignores it"
                + (" and always opens a think block" if always_thinks else "")
                + f": none of {', '.join(THINKING_SWITCHES)} changes its prompt. Leave the setting unset for this "
                "model, or leave the model out of the variant's `models`."
            )
        self._switches = dict.fromkeys(heeded, thinking)

    def _faithful_forms(self, has_system: bool, has_image: bool) -> tuple[bool, bool]:
        """Whether the system's and the user's text go in as lists of parts. Templates differ, some without failing."""
        if (has_system, has_image) in self._forms:
            return self._forms[has_system, has_image]
        system, user = f"system {_SAMPLE}" if has_system else "", f"user {_SAMPLE}"
        failure = ""
        for forms in [(s, u) for u in ((True,) if has_image else (True, False)) for s in (True, False)]:
            try:
                text = self._apply(_messages(system, user, has_image, *forms), add_generation_prompt=True)
            except InputError as error:
                failure = f" ({error})"
                continue
            if system in text and user in text:
                return self._forms.setdefault((has_system, has_image), forms)
        if has_system:
            self._faithful_forms(False, has_image)
            raise InputError(
                f"the model's chat template drops or refuses the system message{failure}. "
                "Point prompts.system to an empty file."
            )
        raise InputError(
            f"the model's chat template can't take {'an image beside the text' if has_image else 'the text'}{failure}. "
            "If this is a fine-tune, copy in the chat template of its base model."
        )

    def _apply(self, messages: list[dict[str, Any]], add_generation_prompt: bool) -> str:
        try:
            return self._processor.apply_chat_template(
                messages, add_generation_prompt=add_generation_prompt, tokenize=False, **self._switches
            )
        except Exception as error:  # A template is a program, and can raise anything.
            raise InputError(f"{type(error).__name__}: {error}") from None


def _messages(system: str, user: str, image_count: int, system_parts: bool, user_parts: bool) -> list[dict[str, Any]]:
    images = [{"type": "image"} for _ in range(image_count)]
    content = [*images, *_content(user, True)] if images else _content(user, user_parts)
    opening = [{"role": "system", "content": _content(system, system_parts)}] if system else []
    return [*opening, {"role": "user", "content": content}]


def _content(text: str, as_parts: bool) -> Any:
    return [{"type": "text", "text": text}] if as_parts else text
