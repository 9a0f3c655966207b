"""Find a marked answer, such as one in <ans> tags or in a box."""

import re

from routeprobe.answers.prose import Prose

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


def marked_or_plain(text: str, prefix: str, prose: Prose) -> str | None:
    return _marked_or_plain(text, re.compile(_MARKED + _after(prefix), re.IGNORECASE | re.DOTALL), prose)


def _after(prefix: str) -> str:
    """A pattern for the line that follows the prefix, which Markdown may have set in bold."""
    if not (pieces := re.findall(r"\w+|\S", prefix)):
        return ""
    start = r"(?<![^\W_])" if pieces[0][0].isalnum() else ""
    end = r"(?![^\W_])" if pieces[-1][-1].isalnum() else ""
    words = r"[ *_]*".join(map(re.escape, pieces))
    return rf"|{start}{words}{end}[\s*_]*(?P<line>(?:(?!{_TAG}|{words})[^\n])*)"


def _marked_or_plain(text: str, marks: re.Pattern[str], prose: Prose) -> str | None:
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
