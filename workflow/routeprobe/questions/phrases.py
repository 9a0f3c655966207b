"""Whether a response says a phrase and nothing else, and the part of a response that gives its answer."""

import re
import unicodedata

from routeprobe.questions.rules import edit_distance

_FILLER = set(
    "a an the it its is was are were has had have be s that this which in of for by with at on as to from answer final "
    "correct chart graph table according based shown shows represents represented value color colour category".split()
)
_CHANGES_MEANING = {"not", "no", "never", "neither", "nor", "or", "and", "except", "than", "t"}
_MARKED = re.compile(
    r"<ans(?:wer)?>(.*?)(?:</ans|\Z)|\\boxed\{(.*)\}|\banswer(?: is\b:?|\**:)(?:\W*?\n)?([^\n]+)", re.I | re.S
)
_LEAST_FOR_A_SLIP = 8  # Shorter names may differ in one letter, as Iceland and Ireland do.


def answering_part(response: str) -> str:
    """What follows the response's last mark of an answer, such as `Answer:`, or else all of it, without markdown."""
    marked = [found[found.lastindex or 0] for found in _MARKED.finditer(response)]
    return re.sub(r"[*`]|\\(?=[%$])", "", next((part for part in reversed(marked) if part.strip()), response)).strip()


def words_of(text: str) -> list[str]:
    """The text's words and numbers, without letter case, accents and punctuation."""
    plain = "".join(letter for letter in unicodedata.normalize("NFKD", text) if not unicodedata.combining(letter))
    plain = re.sub(r"(?<=\b[a-z])\.(?=[a-z]\b)", "", plain.casefold().replace("grey", "gray").replace("&", " and "))
    return re.findall(r"\d+(?:\.\d+)?|[^\W\d_]+|[<>+]", plain)


def says(response: str, phrase: str, question: str) -> bool:
    """Whether the response gives the phrase, with no words but the question's own and those that add nothing."""
    said, asked = words_of(response), words_of(question)
    # A label's bracketed note may be left out.
    wanted = [words_of(phrase), words_of(re.sub(r"\(.*?\)", "", phrase))]
    for words in filter(None, wanted):
        if (start := _place_of(words, said)) is None:
            continue
        before, after = set(said[:start]), set(said[start + len(words) :])
        neutral = (_FILLER | set(asked)) - _CHANGES_MEANING
        if _place_of(words, asked) is None:
            if before | after <= neutral:
                return True
        # The question offers the phrase beside a rival, which counts as the answer if it stands first.
        elif before <= _FILLER and after <= neutral | {"than"}:
            return True
    return response.strip() == phrase.strip()


def _place_of(words: list[str], among: list[str]) -> int | None:
    starts = range(len(among) - len(words) + 1)
    return next((at for at in starts if all(map(_is_same_word, words, among[at : at + len(words)]))), None)


def _is_same_word(one: str, other: str) -> bool:
    if one == other:
        return True
    if not (one.isalpha() and other.isalpha()) or one[0] != other[0] or min(len(one), len(other)) < 4:
        return False
    if re.sub("(?:ing|ed|es|e|s)$", "", one) == re.sub("(?:ing|ed|es|e|s)$", "", other):
        return True
    allowed = 2 if sorted(one) == sorted(other) else 1
    return min(len(one), len(other)) >= _LEAST_FOR_A_SLIP and edit_distance(one, other) <= allowed
