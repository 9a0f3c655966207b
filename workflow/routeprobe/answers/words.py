"""Reduce text to sentences of lower-case words and marks, one space apart, with Y and N for the two answer words."""

import re
import unicodedata

from routeprobe.core.errors import InputError

_QUOTED_CLAIM = re.compile(r"""(claim|statement)(?: that)?[ ,:*]*(?:["“][^"“”\n]{20,}["”]|'.{20,600}?'(?!\w)),?""")


class Words:
    """The answer words for a true claim and for a false one."""

    def __init__(self, yes: str, no: str, forms: tuple[str, str] | None = None) -> None:
        """`forms` are patterns that replace the words, if these turn up in nothing but verdicts, as "no" does not."""
        words = [_folded(word).strip() for word in (yes, no)]
        patterns = forms or [_pattern(word) for word in words]
        if not all(words) or patterns[0] == patterns[1]:
            raise InputError(f"the answer words must be two different words, not {yes!r} and {no!r}")
        self.are_distinctive = forms is not None
        self.are_symbols = min(map(len, words)) == 1 and words[0].isascii()
        # The longer word goes first, as "not entailed" holds "entailed". Neither counts inside "no-one" or "1.5".
        named = sorted(zip(words, "YN", patterns, strict=True), key=lambda entry: -len(entry[0]))
        either = "|".join(f"(?P<{name}>{pattern})" for _, name, pattern in named)
        self._either = re.compile(rf"(?<![^\W_])(?<!\w-)(?<!\d[.,])(?:{either})(?![^\W_]|-\w|(?<=\d)[.,]\d)")
        self._prefixed = re.compile(rf"\b(?:un|non|not)-?(?={'|'.join(patterns)})")

    def sentences(self, text: str) -> list[str]:
        """The text's sentences in that form, without a claim that it quotes."""
        # A line that was wrapped must not part a denial from its verb.
        text = _folded(re.sub(r"(?<=[a-z,]) ?\n(?=[a-z]+ |[a-z]{6,}\.)|(?<=\bnot)\s+", " ", text))
        text = re.sub(r"\\[a-z]*|\bno\. ?(?=\d)", " ", _QUOTED_CLAIM.sub(r"\1 ", text))
        text = re.sub(r"(\bfinal \w+)[ *:]*\n\s*", r"\1: ", text)
        text = self._prefixed.sub("not ", text) if self.are_distinctive else text
        text = self._either.sub(lambda word: f" {word.lastgroup} ", text)
        text = re.sub(r"[–—=→]|--", " - ", re.sub(r"(?<=\w)-(?=\w)", " ", text)).replace("、", ",")
        pieces = re.split(r"(?<=\?)|[!;\n。]|\.(?!\d)", text)
        sentences = (" ".join(re.findall(r"[^\W_]+(?:'s)?|[?,:/(-]", piece)).strip("( ") for piece in pieces)
        return [sentence for sentence in sentences if re.search(r"\w", sentence)]


def _folded(text: str) -> str:
    text = unicodedata.normalize("NFKC", text).casefold().replace("’", "'")
    return re.sub(r"n't\b", " not", re.sub(r"\bcan(?:not|'t)\b", "can not", text))


def _pattern(word: str) -> str:
    pieces = [piece for piece in re.split(r"[\s_-]+", word.rstrip(".!")) if piece] or [word]
    return r"[\s_*-]+".join(map(re.escape, pieces))
