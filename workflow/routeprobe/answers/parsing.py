"""Read a label from a model's response: set its thinking aside, then look for a marked answer."""

import re

from routeprobe.answers.binary import Label
from routeprobe.answers.prose import Prose, prose_reader

_THINK = r"(?:seed:)?(?:think|thinking|thought|reasoning)"
_OPENING = rf"<\s*{_THINK}\s*>|\[think\]|◁think▷|<\|begin_of_thought\|>|<\|channel\|?>(?:analysis|thought)"
_CLOSING = rf"<\s*/\s*{_THINK}\s*>|\[/think\]|◁/think▷|<\|end_of_thought\|>|<\|channel\|>final|<channel\|>"
_OPENS = re.compile(_OPENING, re.IGNORECASE)
_CLOSES = re.compile(_CLOSING, re.IGNORECASE)
_ENDS_OPEN = re.compile(rf"(?:{_OPENING})\s*\Z", re.IGNORECASE)

_TAG = r"<\s*ans(?:wer)?\s*>"
_END_TAG = r"<\s*/\s*ans(?:wer)?\s*>"
_MARKED = (
    rf"{_TAG}(?P<tag>.*?)(?:{_END_TAG}|(?={_TAG})|\Z)"
    r"|<\|begin_of_box\|>(?P<marker>.*?)(?:<\|end_of_box\|>|\Z)"
    r"|\\(?:boxed|fbox)\s*\{(?P<box>(?:[^{}]|\{(?:[^{}]|\{[^{}]*\})*\})*)\}"
)
_ANY_TAG = re.compile(r"</\w+>|<(?:b|i|p|br|em|strong)>|<\|\w+\|>")
_OFFERED = re.compile(r"[\W_]*(?:or|/)[\W_]*", re.IGNORECASE)
_SUPPOSED = re.compile(
    r"(?:\b(?:if|unless|otherwise)\b(?:(?!\b(?:so|therefore|thus)\b)[^.!?\n])*|\b(?:not|than|instead of)[ *]*)\Z",
    re.IGNORECASE,
)


def parse_answer(text: str, supported: str = "Supported", refuted: str = "Refuted") -> Label | None:
    """Return "Supported", "Refuted", or None where the response gives no clear verdict.

    `supported` and `refuted` are the words that the model was asked to answer with. A think block is set aside. The
    last <ans> or box that holds a label wins. Without one, plain verdicts count if they all agree.
    """
    return parse_response("", text, supported, refuted)


def parse_response(
    prompt: str, response: str, supported: str = "Supported", refuted: str = "Refuted", prefix: str = "<ans> "
) -> Label | None:
    """As `parse_answer`, for the response to a rendered prompt, whose answer may follow the user's own prefix."""
    prose = prose_reader(supported, refuted)
    *thoughts, text = _CLOSES.split(response)
    # Only the prompt's end is the template's: a user's instructions may mention the tag.
    if _OPENS.search(text) or (not thoughts and _ENDS_OPEN.search(prompt)):
        return None
    return _marked_or_plain(text, re.compile(_MARKED + _after(prefix), re.IGNORECASE | re.DOTALL), prose)


def _after(prefix: str) -> str:
    """A pattern for the line that follows the prefix, which Markdown may have set in bold."""
    if not (pieces := re.findall(r"\w+|\S", prefix)):
        return ""
    start = r"(?<![^\W_])" if pieces[0][0].isalnum() else ""
    end = r"(?![^\W_])" if pieces[-1][-1].isalnum() else ""
    words = r"[ *_]*".join(map(re.escape, pieces))
    return rf"|{start}{words}{end}[\s*_]*(?P<line>(?:(?!{_TAG}|{words})[^\n])*)"


def _marked_or_plain(text: str, marks: re.Pattern[str], prose: Prose) -> Label | None:
    found = list(marks.finditer(text))
    passed_over = []
    for place, mark in reversed(list(enumerate(found))):
        content = _ANY_TAG.sub(" ", mark[str(mark.lastgroup)])
        before = text[found[place - 1].end() if place else 0 : mark.start()]
        if label := _marked_or_plain(content, marks, prose):
            is_an_option = (place > 0 and _OFFERED.fullmatch(before)) or _SUPPOSED.search(before[-200:])
            if is_an_option or prose.takes_back(marks.sub("\n", text[mark.end() :]), label):
                return None
            break
        passed_over.append(content)
    else:
        label = prose.verdict(_ANY_TAG.sub("\n", marks.sub("\n", text)))
    # An echoed YOUR ANSWER or a boxed sum changes nothing, while a last word such as "unsure" outranks a draft.
    return label if label and not any(prose.departs_from(content, label) for content in passed_over) else None
