"""Find a marked answer, such as one in <ans> tags or in a box, and fall back on plain sentences."""

import re

from routeprobe.answers.prose import FINAL, is_condition, mentions, verdict
from routeprobe.answers.words import Words

_TAG = r"<\s*ans(?:wer)?\s*>"
_END_TAG = r"<\s*/\s*ans(?:wer)?\s*>"
_MARKED = (
    rf"{_TAG}(?P<tag>.*?)(?:{_END_TAG}|(?={_TAG})|\Z)"
    r"|<\|begin_of_box\|>(?P<marker>.*?)(?:<\|end_of_box\|>|\Z)"
    r"|\\(?:boxed|fbox)\s*\{(?P<box>(?:[^{}]|\{(?:[^{}]|\{[^{}]*\})*\})*)\}"
)
_ANY_TAG = re.compile(r"</\w+>|<(?:b|i|p|br|em|strong)>|<\|\w+\|>")
_OFFERED = re.compile(r"[\W_]*(?:or|/)[\W_]*", re.IGNORECASE)
_REJECTED = re.compile(r"\b(?:not|than|instead of)[ *]*\Z", re.IGNORECASE)
_PROVISO = re.compile(r"[ ,*$]*(?:only )?(?:if|unless)\b(?! we| you)")
_UNSURE = re.compile(
    r"\b(?:not|neither|unknown|unsure|uncertain|unclear|insufficient|inconclusive|unverifiable|partial\w*|nei|mixed)\b"
)
_EVERYDAY = dict.fromkeys(("yes", "true", "correct"), "Y") | dict.fromkeys(("no", "false", "incorrect"), "N")


def answer_word(text: str, prefix: str, words: Words) -> str | None:
    """Y or N for the word that a response gives as its answer, or None. The last mark that holds one decides."""
    marks = re.compile(_MARKED + _after(prefix), re.IGNORECASE | re.DOTALL)
    found = list(marks.finditer(text))
    passed_over = []
    for place, mark in reversed(list(enumerate(found))):
        content = _ANY_TAG.sub(" ", mark[str(mark.lastgroup)])
        before = text[found[place - 1].end() if place else 0 : mark.start()]
        after = text[mark.end() :]
        if word := answer_word(content, prefix, words):
            is_an_option = (place > 0 and _OFFERED.fullmatch(before)) or _is_supposed(before[-300:], words)
            if is_an_option or _PROVISO.match(after) or _takes_back(marks.sub("\n", after), word, words):
                return None
            break
        passed_over.append(content)
    else:
        word = verdict(_ANY_TAG.sub("\n", marks.sub("\n", text)), words)
    # An echoed YOUR ANSWER or a boxed sum changes nothing, while a last word such as "unsure" outranks a draft.
    return word if word and not any(_departs_from(content, word, words) for content in passed_over) else None


def _after(prefix: str) -> str:
    """A pattern for the line that follows the prefix, which Markdown may have set in bold."""
    if not (pieces := re.findall(r"\w+|\S", prefix)):
        return ""
    start = r"(?<![^\W_])" if pieces[0][0].isalnum() else ""
    end = r"(?![^\W_])" if pieces[-1][-1].isalnum() else ""
    words = r"[ *_]*".join(map(re.escape, pieces))
    return rf"|{start}{words}{end}[\s*_]*(?P<line>(?:(?!{_TAG}|{words})[^\n])*)"


def _is_supposed(before: str, words: Words) -> bool:
    """Whether the text before a mark rejects it or sets it a condition."""
    return bool(_REJECTED.search(before)) or is_condition(words.sentences(f"{before} Mark")[-1])


def _takes_back(text: str, word: str, words: Words) -> bool:
    """Whether what follows a marked answer overturns it, and does not just explain it."""
    found = list(mentions(text, words))
    has_turned = any(one.word is None for one in found)
    others = [one for one in found if one.word not in (word, None)]
    return any(has_turned or one.force == FINAL for one in others) or verdict(text, words) not in (word, None)


def _departs_from(content: str, word: str, words: Words) -> bool:
    """Whether a marked answer that holds no verdict says something else than the word."""
    plain = " ".join(words.sentences(content))
    leans_away = any(one.word != word for one in mentions(content, words))
    return leans_away or _EVERYDAY.get(plain, word) != word or bool(_UNSURE.search(plain))
