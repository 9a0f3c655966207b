"""Set aside the block in which a reasoning model thinks, since its drafts are not its answer."""

import re

THINKING_SWITCHES = ("enable_thinking", "thinking", "enable_reasoning")
"""The names under which chat templates turn thinking on and off."""
_THINK = r"(?:seed:)?(?:think|thinking|thought|reasoning)"
_OPENING = rf"<\s*{_THINK}\s*>|\[think\]|◁think▷|<\|begin_of_thought\|>|<\|channel\|?>(?:analysis|thought)"
_CLOSING = rf"<\s*/\s*{_THINK}\s*>|\[/think\]|◁/think▷|<\|end_of_thought\|>|<\|channel\|>final|<channel\|>"
_OPENS = re.compile(_OPENING, re.IGNORECASE)
_CLOSES = re.compile(_CLOSING, re.IGNORECASE)
_ENDS_OPEN = re.compile(rf"(?:{_OPENING})\s*\Z", re.IGNORECASE)
_ENDS_CLOSED = re.compile(rf"(?:{_CLOSING})\s*\Z", re.IGNORECASE)
_CLOSED_BY = {
    "<|begin_of_thought|>": "<|end_of_thought|>",
    "<|channel>": "<channel|>",
    "<|channel|>": "<|channel|>final",
}
"""By how it starts, each opening tag that a slash does not close."""


def is_think_tag(token: str) -> bool:
    """Whether a special token opens or closes a think block, alone or with a channel's name."""
    return bool(_OPENS.fullmatch(token) or _CLOSES.fullmatch(token)) or token in _CLOSED_BY


def is_turned_off(prompt: str) -> bool:
    """Whether the chat template has closed the think block itself, so that the answer comes at once."""
    return bool(_ENDS_CLOSED.search(prompt))


def thinks(prompt: str, response: str) -> bool:
    """Whether the response has a think block, finished or not, where the template has left room for one."""
    return after_thinking(prompt, response) != response and not is_turned_off(prompt)


def closing_ends(text: str) -> list[int]:
    """The place after each closing tag."""
    return [match.end() for match in _CLOSES.finditer(text)]


def thought_in(prompt: str, response: str) -> str:
    """All that comes before the answer, without the tags."""
    thought = response.removesuffix(after_thinking(prompt, response) or "")
    return _OPENS.sub("\n", _CLOSES.sub("\n", thought))


def after_thinking(prompt: str, response: str) -> str | None:
    """The response after its last think block, or None if it ends inside one."""
    *thoughts, text = _CLOSES.split(response)
    # Only the prompt's end is the template's: a user's instructions may mention the tag.
    return None if _OPENS.search(text) or (not thoughts and _ENDS_OPEN.search(prompt)) else text


def with_thinking_closed(prompt: str, response: str) -> str:
    """The response, with a closing tag if it ends inside a think block."""
    if after_thinking(prompt, response) is not None:
        return response
    opening = _OPENS.findall(prompt + response)[-1]
    others = (closing for start, closing in _CLOSED_BY.items() if opening.lower().startswith(start))
    return f"{response}\n" + next(others, f"{opening[0]}/{opening[1:]}")
