"""Set aside the block in which a reasoning model thinks, since its drafts are not its answer."""

import re

_THINK = r"(?:seed:)?(?:think|thinking|thought|reasoning)"
_OPENING = rf"<\s*{_THINK}\s*>|\[think\]|◁think▷|<\|begin_of_thought\|>|<\|channel\|?>(?:analysis|thought)"
_CLOSING = rf"<\s*/\s*{_THINK}\s*>|\[/think\]|◁/think▷|<\|end_of_thought\|>|<\|channel\|>final|<channel\|>"
_OPENS = re.compile(_OPENING, re.IGNORECASE)
_CLOSES = re.compile(_CLOSING, re.IGNORECASE)
_ENDS_OPEN = re.compile(rf"(?:{_OPENING})\s*\Z", re.IGNORECASE)


def after_thinking(prompt: str, response: str) -> str | None:
    """The response after its last think block, or None if it ends inside one."""
    *thoughts, text = _CLOSES.split(response)
    # Only the prompt's end is the template's: a user's instructions may mention the tag.
    return None if _OPENS.search(text) or (not thoughts and _ENDS_OPEN.search(prompt)) else text


def with_thinking_closed(prompt: str, response: str) -> str:
    """The response, with a closing tag if it ends inside a think block that has one."""
    if after_thinking(prompt, response) is not None:
        return response
    opening = _OPENS.findall(prompt + response)[-1]
    closing = f"{opening[0]}/{opening[1:]}"
    return f"{response}\n{closing}" if _CLOSES.fullmatch(closing) else response
