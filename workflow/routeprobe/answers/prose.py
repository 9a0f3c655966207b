"""Find the verdict in plain sentences.

There are too many ways to deny something to list them, so a verdict counts only in the few forms known to assert it.
Any other mention of a label can withhold a verdict, and can never give one.
"""

import re
import unicodedata
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from routeprobe.core.errors import InputError

Label = str

# The patterns read lower-case words and marks, one space apart, with S and R in place of the two answer words.
_ADVERBS = (
    r"(?:(?:clearly|fully|directly|strongly|definitely|certainly|actually|entirely|completely|explicitly|indeed"
    r"|therefore|thus|hence|also|well|likely|in fact) )*"
)
_LABEL = rf"{_ADVERBS}(?P<negation>not (?:be )?)?{_ADVERBS}(?P<label>[SR])\b"
_ANSWER = (
    r"(?:ans|answer|label|verdict|prediction|conclusion|classification|decision"
    r"|antwort|réponse|respuesta|resposta|risposta|ответ|答案|回答|答え)"
)
_CLAIM = r"(?:claim|statement)"
_SOURCE = r"(?:data|table|chart|figure|graph|image|plot|evidence|results?|values|numbers|information|findings?)"
_EVIDENCE = rf"(?:(?:the|this|these) )?(?:(?:provided|given|available|bar|line) )?{_SOURCE}(?: {_SOURCE})?"
_WHERE = rf"(?: (?:provided|given|shown|presented))?(?: (?:in|from) {_EVIDENCE}(?: \d+)?)?"
_CONNECTIVE = r"(?:so|therefore|thus|hence|consequently|which means|meaning)"
_LEAD = (
    rf"(?:^|(?<=[,:] )|(?<= - )|\b(?:and|{_CONNECTIVE}) )(?:(?:overall|finally|in conclusion|yes|no) )?"
    rf"(?:(?:based on|according to|given) {_EVIDENCE}{_WHERE} )?"
    rf"(?:(?:(?:i|we) (?:can )?(?:conclude|think|believe|find|see|say)|it (?:is clear|follows|can be concluded)"
    rf"|(?:this|{_EVIDENCE}) (?:means|shows|confirms|indicates))(?: that)? )?"
)
_ANSWERED = re.compile(
    rf"{_LEAD}(?:(?:your|my|the|correct|S|predicted|(?P<final>final)) )*{_ANSWER}(?: for (?:this|the) {_CLAIM})?"
    rf"(?: is| should be| would be)?(?: [:-])* {_LABEL}"
)
_STATED = re.compile(
    rf"{_LEAD}(?:(?:(?:the|this) )?(?:(?:given|above) )?{_CLAIM}(?: that (?:(?!{_CLAIM})[^,:SR]){{1,300}}?)?"
    rf"|(?P<it>it)) (?:is|can be|can(?= not)|(?:should|can) be (?:labell?ed|classified)(?: as)?)(?: :)? {_LABEL}"
)
_ACTIVE = re.compile(
    rf"{_LEAD}(?:this|it|which|{_EVIDENCE}{_WHERE}) {_ADVERBS}(?:does |do )?{_LABEL} (?:the|this) {_CLAIM}\b(?!')"
)
_BARE = re.compile(rf"^(?:- |\d+ )?(?:{_CONNECTIVE} (?:, )?|{_CLAIM} (?:: )?|(?:yes|no) , )?{_LABEL}")
_STANDS_ALONE = re.compile(r"$| (?:[,:(-]|(?:because|since|as|by|based|according|given)\b)")
_MENTION = re.compile(
    r"\b(?:(?P<label>[SR])|(?P<against>contradict\w*|disprove\w*|refut\w+)|(?P<backs>support\w*)"
    rf"|(?:{_CLAIM}|that|this|it) (?:is|was|seems|does) (?:\w+ ){{0,2}}?"
    r"(?:(?P<wrong>false|incorrect|wrong|inaccurate|untrue|invalid)|(?P<right>true|correct|accurate|valid|hold)))\b"
)
_DENIAL = re.compile(
    r"\b(?:not|no|nothing|none|never|neither|nor|without|fail\w*|lack\w*|insufficient|hardly|barely|scarcely|little"
    r"|unable|unlikely|impossible|doubt\w*|false|wrong|incorrect|mistake\w*|opposite|contrary|far from)\b"
)
_REASONED = re.compile(rf"\b(?:{_CONNECTIVE}(?! far)|since|because)\b|^(?:as|given)\b")
_HEDGE = re.compile(
    r"\b(?:if|whether|either|neither|nor|unless|may(?! \d)|might|could|maybe|perhaps|partial\w*|partly|in part|unclear"
    r"|suppos\w+|assum\w+|at first|initially|on the surface|can not (?:say|tell|conclude|determine))\b|\?"
)
_NARROWED = re.compile(
    r"\b(?:only|except|but|however|although|though|yet|whereas|when|provided that"
    r"|(?:in|for) (?:some|half|\d+ (?:out )?of))\b"
)
_BOTH = re.compile(r"\b[SR] (?:, )?(?:(?:or |and |vs |/ )(?:not )?[SR]\b|[SR](?! \w))")
_SECOND_THOUGHTS = re.compile(
    r"\b(?:wait|hold on|on second thought|on reflection|correction|scratch that|misread|my mistake|i was wrong"
    r"|let me (?:re|double|check)\w*)\b|^(?:actually|hmm+)\b|^(?:or |it is |it does )?not(?: really)?$"
)
_UNSURE = re.compile(
    r"\b(?:not|neither|unknown|unsure|uncertain|unclear|insufficient|inconclusive|unverifiable|partial\w*|nei|mixed)\b"
)
_EVERYDAY: dict[str, Label] = {
    **dict.fromkeys(("yes", "true", "correct"), "Supported"),
    **dict.fromkeys(("no", "false", "incorrect"), "Refuted"),
}
_QUOTED_CLAIM = re.compile(rf"""({_CLAIM})(?: that)?[ ,:*]*(?:["“][^"“”\n]{{20,}}["”]|'[^\n]{{20,600}}?'(?!\w)),?""")


class _Mention(NamedTuple):
    label: Label | None
    """What it says or, short of a verdict, leans towards. None leans against both."""
    is_verdict: bool = False
    is_final: bool = False
    is_named: bool = False
    """Given as the answer, where other verdicts may be steps towards one."""
    is_objection: bool = False


class Prose:
    """Reads sentences for one pair of answer words."""

    def __init__(self, supported: str, refuted: str) -> None:
        words = [_folded(word).strip() for word in (supported, refuted)]
        patterns = [_word_pattern(word) for word in words]
        if not all(words) or patterns[0] == patterns[1]:
            raise InputError(f"the answer words must be two different words, not {supported!r} and {refuted!r}")
        # Other words, such as "no" and "true", also turn up in sentences that give no verdict.
        self._is_usual = words == ["supported", "refuted"]
        self._is_symbol = min(map(len, words)) == 1 and words[0].isascii()
        if self._is_usual:
            ending = rf"(?= (?:the|this) {_CLAIM}|\W*\Z)"
            patterns = [_bounded(rf"support(?:ed|s|{ending})"), _bounded(rf"refute(?:d|s|{ending})")]
        # The longer word goes first, as "not entailed" holds "entailed".
        named = sorted(zip(words, "SR", patterns, strict=True), key=lambda entry: -len(entry[0]))
        self._words = re.compile("|".join(f"(?P<{name}>{pattern})" for _, name, pattern in named))

    def verdict(self, text: str) -> Label | None:
        mentions = list(self._mentions(text))
        verdicts = [place for place, mention in enumerate(mentions) if mention.is_verdict]
        if not verdicts:
            return None
        last = mentions[verdicts[-1]]
        rivals = mentions[verdicts[-1] :] + ([] if last.is_final else [mentions[place] for place in verdicts])
        rivals = [rival for rival in rivals if not (rival.is_objection and last.is_named)]
        return last.label if all(rival.label == last.label for rival in rivals) else None

    def takes_back(self, text: str, label: Label) -> bool:
        """Whether what follows a marked answer overturns it, and does not just explain it."""
        sentences = self._sentences(text)
        others = [mention for mention in self._mentions(text) if mention.label not in (label, None)]
        others = [other for other in others if not other.is_objection]
        has_turned = any(_SECOND_THOUGHTS.search(sentence) for sentence in sentences)
        return any(has_turned or other.is_final for other in others) or self.verdict(text) not in (label, None)

    def departs_from(self, content: str, label: Label) -> bool:
        """Whether a marked answer that holds no verdict says something else than the label."""
        words = " ".join(self._sentences(content))
        leans_away = any(mention.label != label for mention in self._mentions(content))
        return leans_away or _EVERYDAY.get(words, label) != label or _UNSURE.search(words) is not None

    def _sentences(self, text: str) -> list[str]:
        # A line that was wrapped must not part a denial from its verb.
        text = _folded(re.sub(r"(?<=[a-z,]) ?\n(?=[a-z]+ |support|refut)|(?<=\bnot)\s+", " ", text))
        text = re.sub(r"\\[a-z]*|\bno\. ?(?=\d)", " ", _QUOTED_CLAIM.sub(r"\1 ", text))
        text = re.sub(rf"(?<=final )({_ANSWER})[ *:]*\n\s*", r"\1: ", text)
        if self._is_usual:
            text = re.sub(r"(?:un-?|non-?|not-)(?=supported|refuted)", "not ", text)
        text = self._words.sub(lambda word: f" {word.lastgroup} ", text)
        text = re.sub(r"[–—=→]|--", " - ", re.sub(r"(?<=\w)-(?=\w)", " ", text)).replace("、", ",")
        pieces = re.split(r"(?<=\?)|[!;\n。]|\.(?!\d)", text)
        sentences = (" ".join(re.findall(r"[^\W_]+(?:'s)?|[?,:/(-]", piece)).strip("( ") for piece in pieces)
        return [sentence for sentence in sentences if re.search(r"\w", sentence)]

    def _mentions(self, text: str) -> Iterator[_Mention]:
        sentences = self._sentences(text)
        for place, sentence in enumerate(sentences):
            if re.match(r"(?:however|but|yet)\b", sentence):
                yield _Mention("Refuted", is_objection=True)
            if _SECOND_THOUGHTS.search(sentence):
                yield _Mention(None)
            if _BOTH.search(sentence):
                # The two labels side by side repeat the question, unless they are both denied.
                yield from [_Mention(None)] if _DENIAL.search(sentence) else []
            elif not (re.search(r"\bif\b", sentence) and re.search(r"\bwould\b", sentence)):
                yield from self._in_sentence(sentence, self._bare_label(sentences, place))

    def _bare_label(self, sentences: list[str], place: int) -> re.Match[str] | None:
        """A label that opens its sentence, as in "Refuted, because ...", and unlike "Supported models are ..."."""
        sentence = sentences[place]
        match = _BARE.match(sentence)
        if not match or not _STANDS_ALONE.match(sentence, match.end()):
            return None
        previous = sentences[place - 1] if place else ""
        is_defined = sentence.startswith("- ") and sentence.startswith(" :", match.end())
        if is_defined or (previous.endswith(":") and _DENIAL.search(previous)):
            return None
        if self._is_usual:
            return match
        is_last_word = place == len(sentences) - 1 and match.end() == len(sentence)
        if self._is_symbol:
            return match if is_last_word else None  # "1." may open a list, and "A," may name a row.
        # In mid-reasoning, "Yes" answers the model's own questions.
        is_on_the_claim = re.match(rf" , (?:the|this) {_CLAIM} is\b", sentence[match.end() :])
        return match if (place == 0 or is_last_word or is_on_the_claim) and not previous.endswith("?") else None

    def _in_sentence(self, sentence: str, bare: re.Match[str] | None) -> Iterator[_Mention]:
        forms = [_ANSWERED, _STATED, _ACTIVE] if self._is_usual else [_ANSWERED, _STATED]
        matches = [match for form in forms for match in form.finditer(sentence)] + ([bare] if bare else [])
        if len(matches) > 10:
            matches = []  # The model is stuck in a loop.
        asserted = {match.start("label"): match for match in matches if self._is_asserted(match, sentence)}
        for mention in _MENTION.finditer(sentence):
            is_for = mention[0] == "S" or mention.lastgroup in ("backs", "right")
            if match := asserted.get(mention.start()):
                if match["negation"] and not is_for:
                    yield _Mention(None)  # What is not refuted need not be supported.
                else:
                    label: Label = "Supported" if is_for and not match["negation"] else "Refuted"
                    is_final, is_named = bool(match.groupdict().get("final")), match.re in (_BARE, _ANSWERED)
                    yield _Mention(label, is_verdict=True, is_final=is_final, is_named=is_named)
            elif self._is_usual or not mention["label"] or _STANDS_ALONE.match(sentence, mention.end()):
                clause = re.split(r"[,:]", sentence[: mention.end()])[-1]
                is_denied = _DENIAL.search(clause.removesuffix(mention["wrong"] or "")) is not None
                yield _Mention("Supported" if is_for != is_denied else "Refuted")

    def _is_asserted(self, match: re.Match[str], sentence: str) -> bool:
        before, after = sentence[: match.start()], sentence[match.end() :]
        if not self._is_usual and (match.groupdict().get("it") or not _STANDS_ALONE.match(after)):
            return False
        # The reason that follows a verdict may well hold a denial or a doubt.
        rest = re.split(r"\b(?:because|since|as)\b", after)[0]
        is_conceded = re.match(r"(?:while|although|though)\b", sentence) and not before
        if (
            _HEDGE.search(before + " " + rest)
            or sentence.endswith("?")
            or is_conceded
            or _SECOND_THOUGHTS.search(after)
        ):
            return False
        if _DENIAL.search(before.removeprefix("no ,")) and not _REASONED.search(sentence[: match.start("label")]):
            return False
        if re.fullmatch(r" [:,(-] (?:no|not|false|none|0|R|S)(?: really| at all)?", after):
            return False  # A form that was filled in: "Supported: no".
        own_clause = re.split(r"[,:(-]", rest)[0]
        if match["label"] == "R" or match["negation"]:
            return not re.search(r"\b(?:by (?:no|none|nothing)|is (?:false|wrong|incorrect|not))\b", own_clause)
        return not (_DENIAL.search(own_clause) or _NARROWED.search(rest) or re.search(r", not\b", rest))


prose_reader = cache(Prose)


def _folded(text: str) -> str:
    text = unicodedata.normalize("NFKC", text).casefold().replace("’", "'")
    return re.sub(r"n't\b", " not", re.sub(r"\bcan(?:not|'t)\b", "can not", text))


def _word_pattern(word: str) -> str:
    pieces = [piece for piece in re.split(r"[\s_-]+", word.rstrip(".!")) if piece] or [word]
    return _bounded(r"[\s_*-]+".join(map(re.escape, pieces)))


def _bounded(pattern: str) -> str:
    """Not inside a longer word or number: "no" in "no-one", or "1" in "1.5"."""
    return rf"(?<![^\W_])(?<!\w-)(?<!\d[.,]){pattern}(?![^\W_]|-\w|(?<=\d)[.,]\d)"
