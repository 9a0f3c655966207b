"""Find the token before the answer in a response that thinks."""

from bisect import bisect_left
from collections.abc import Collection, Sequence
from typing import NamedTuple

from routeprobe.answers.thinking import after_thinking, closing_ends, thinks, with_thinking_closed
from routeprobe.model.tokens import PromptEncoder


class Reasoning(NamedTuple):
    """A response up to the token before its answer."""

    own: list[int]
    """The tokens that the model wrote."""
    added: list[int]
    """Those that close the block, where none of its own ends with it."""
    is_cut: bool


def reasoning_in(
    encoder: PromptEncoder, prompt: str, response: Sequence[int], end_tokens: Collection[int]
) -> Reasoning | None:
    """Return the response through its last closing tag and the blanks after that, or None if it does not think."""
    tokens = [token for token in response if token not in end_tokens]
    text = encoder.decode(tokens)
    if not thinks(prompt, text):
        return None
    if after_thinking(prompt, text) is None:
        closing = with_thinking_closed(prompt, text).removeprefix(text)
        return Reasoning(tokens, encoder.ids(closing + encoder.gap_after_thinking), is_cut=True)
    # The text is never tokenized again, since a model may spell it with other tokens than the tokenizer would.
    ends = closing_ends(text)
    count = bisect_left(range(len(tokens)), len(ends), key=lambda n: len(closing_ends(encoder.decode(tokens[:n]))))
    if encoder.decode(tokens[:count])[ends[-1] :].strip():
        # One token, such as `><`, both ends the tag and starts the answer.
        own = tokens[: count - 1]
        return Reasoning(own, encoder.ids(text[len(encoder.decode(own)) : ends[-1]]), is_cut=False)
    while count < len(tokens) and not encoder.decode([tokens[count]]).strip():
        count += 1
    return Reasoning(tokens[:count], [], is_cut=False)
