"""Find the verdict in sentences from `Words.sentences`, where Y and N stand for the two answer words.

There are too many ways to deny something to list them, so a verdict counts only in the few forms known to assert it.
Any other mention of a word can withhold a verdict, and can never give one. A rule that told Y from N would bias
accuracy. The only one is that "not Y" means N, while "not N" may mean that the evidence is silent.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from routeprobe.answers.words import Words

_ADVERBS = (
    r"(?:(?:clearly|fully|directly|strongly|definitely|certainly|actually|entirely|completely|explicitly|indeed"
    r"|therefore|thus|hence|also|well|likely|in fact) )*"
)
_CLAIM = r"(?:claim|statement)"
_ANSWER = (
    r"(?:ans|answer|label|verdict|prediction|conclusion|classification|decision|determination|output"
    r"|antwort|réponse|respuesta|resposta|risposta|ответ|答案|回答|答え)"
)
_EVIDENCE = (
    r"(?:(?:the|this|these|data|table|chart|figure|graph|image|plot|evidence|results?|values|numbers|information"
    r"|findings?|provided|given|available|shown|presented|bar|line|in|from|(?<=e )\d+) ){1,12}"
)
_SO = r"(?<!if )(?:so(?! far)|therefore|thus|hence|consequently|which means|meaning)\b"
# What may stand before an answer word in a verdict, from the start of its clause.
_FORM = re.compile(
    rf"(?:^|[,:-] |\b(?:and|{_SO}) )(?:(?:overall|finally|in conclusion|based on|according to|(?:yes|no)(?= the)) )*"
    rf"(?:(?:{_EVIDENCE})?(?:(?:(?:i|we) (?:can )?(?:conclude|think|believe|find|see|say)|means|shows|confirms"
    rf"|indicates|it (?:is clear|follows|can be concluded)) (?:that )?(?:{_EVIDENCE})?)?"
    rf"(?:(?:(?:your|my|correct|Y|predicted|(?P<final>final)) )*(?:{_ANSWER}|(?<=final )(?:result|\w+(?= :))) "
    rf"(?:for \w+ {_CLAIM} )?(?:is |should be |would be )?(?:[:-] )*"
    rf"|(?:(?:above )?{_CLAIM}(?: that (?:(?!{_CLAIM})[^,:YN]){{1,300}}?)?|(?P<it>it)) "
    r"(?:is|can be|can(?= not)|(?:should|can) be (?:labell?ed|classified)(?: as)?) (?:: )?"
    rf"|(?P<source>it |which |{_EVIDENCE}){_ADVERBS}(?:does |do )?)"
    rf"|(?P<alone>(?:^|(?<=^- ))(?:\d+ |{_SO} (?:, )?|{_CLAIM} (?:: )?|(?:yes|no) , )?)"
    r"|(?P<heading>(?<=[:-] )(?<!\d [:-] )))"
    rf"{_ADVERBS}(?P<negation>not (?:be )?)?{_ADVERBS}$"
)
_STANDS_ALONE = re.compile(r"$| (?:[,:(-]|(?:because|since|as|by|based|according|given)\b)")
_NOT_AT_ALL = r"(?:^|(?<=, ))not(?: really| at all)?$|(?<=, )no$"
_MENTION = re.compile(
    rf"\b(?:(?P<word>[YN])|(?P<against>(?:contradict|disprove|refut)\w*|^(?:or |it is |it does )not$|{_NOT_AT_ALL})"
    rf"|(?P<backs>support\w*(?= (?:\w+ ){{0,2}}{_CLAIM}| it\b)|^it (?:is|does)$)"
    rf"|(?:{_CLAIM}|that|this|it) (?:is|was|seems|does) (?:\w+ ){{0,2}}?"
    r"(?:(?P<wrong>false|incorrect|wrong|inaccurate|untrue|invalid)|(?P<right>true|correct|accurate|valid|hold))"
    r"|(?P<turn>wait(?! time)|hold on|on second thought|on reflection|correction|scratch that|misread|my mistake"
    r"|i was wrong|let me (?:re|double|check)\w*|^actually|^hmm+))\b"
)
_BOTH = re.compile(r"\b[YN] (?:, )?(?:(?:or |and |vs |/ )(?:not )?[YN]\b|[YN](?! \w))")
_DENIAL = re.compile(
    r"\b(?:not|no|nothing|none|never|neither|nor|without|fail\w*|lack\w*|insufficient|hardly|barely|scarcely|little"
    r"|unable|unlikely|impossible|doubt\w*|false|wrong|incorrect|mistake\w*|opposite|contrary|far from)\b"
)
# "If we compare" supposes nothing. Nor does "to check if", where the word does not open its clause.
_CONDITION = re.compile(
    r"^(?:were|had)\b|\bin which case"
    r"|(?:^|[,:(-] |\b(?:\d+|and|or|but|only|that|now|then|because|since) )(?:if|unless|otherwise)\b"
    r"(?! (?:we|you|i) (?:compare|look|check|read|count|add|sum|subtract|divide|calculate|examine))"
)
_HEDGE = (
    r"(?:(?:may|might|could) (?:not |also )?(?:be|seem|appear|say|think|argue)|maybe|perhaps|partial\w*|partly|in part"
    r"|unclear|not sure|suppos\w+|assum\w+|at first|initially|on the surface|can not (?:say|tell|conclude|determine))\b"
)
_DRAFT = r"(?:example|option|guess|hypothesis|thought|impression|draft)\w* (?:\w+ )?: $"
_DOUBT = re.compile(rf"\b(?:{_HEDGE}|{_DRAFT}|(?:if|whether|either) [^,:]*$)")
_PROVISO = rf"(?:{_HEDGE}|(?:if|unless|except|provided that)\b|(?:in|for|to) some(?: of the)?(?: \w+)?$)"
_LIMIT = (
    rf"\b(?:{_PROVISO}|when(?! we| you| \w+ing| compared)|only(?: for| in| on| to| under|$)|but not(?! by)"
    r"|(?:in|for) (?:some|(?:half|\d+ out|\d+) of)|(?:by|in) (?:no|none|nothing)|is (?:false|wrong|incorrect))\b"
)
_BUT = r"(?:but|however|yet|although|though|whereas)\b"
# A limit in the verdict's own clause or in a "but" after it, a proviso that opens the next, or "Y: no" as on a form.
_LIMITED = re.compile(
    rf"[^,:(.-]*(?:{_LIMIT}|, (?={_BUT})[^,:(.-]*{_LIMIT}|[,.] {_BUT} (?:, )?only|[,:(-] (?:only |or )?{_PROVISO}"
    rf"| (?:for|about|regarding) .*[,.] {_BUT})| [:(-] (?:no|not|false|none|0)$"
)
# A word under any heading ("Row 1: Y"), or a verdict on one part of the claim, may be a step towards a stated one.
LEANING, HEADED, PARTIAL, STATED, FINAL = range(5)


class Mention(NamedTuple):
    """A place where the text gives one of the two words as its verdict, or leans towards one."""

    word: str | None
    """Y or N. None leans against both."""
    force: int = LEANING


def verdict(text: str, words: Words) -> str | None:
    """Y or N, if the verdicts agree or the last is called final, and nothing after it leans away. Otherwise None."""
    found = list(mentions(text, words))
    needed = min(STATED, max([HEADED, *(one.force for one in found)]))
    if not (places := [place for place, one in enumerate(found) if one.force >= needed]):
        return None
    last = found[places[-1]]
    rivals = found[places[-1] :] + ([] if last.force == FINAL else [found[place] for place in places])
    return last.word if all(rival.word == last.word for rival in rivals) else None


def is_condition(sentence: str) -> bool:
    """Whether what follows this start of a sentence holds only on a condition."""
    return bool(_CONDITION.search(re.split(rf"\b{_SO} ?|, but ", sentence)[-1]))


def mentions(text: str, words: Words) -> Iterator[Mention]:
    """Every verdict and leaning of the text, in order."""
    sentences = words.sentences(text)
    for place, sentence in enumerate(sentences):
        if _BOTH.search(sentence):
            # The two words side by side repeat the question, unless they are both denied.
            yield from [Mention(None)] if _DENIAL.search(sentence) else []
            continue
        is_imagined = {"if", "would"} <= set(sentence.split())
        for found in _MENTION.finditer(sentence):
            before, after = sentence[: found.start(found.lastgroup or 0)][-600:], sentence[found.end() :][:600]
            is_for = found[0] == "Y" or found.lastgroup in ("backs", "right")
            form = _FORM.search(before) if found["word"] else None
            if (
                form
                and _fits(form, after, sentences, place, words)
                and _is_plain(before, after, sentences[place + 1 :])
            ):
                word = "N" if form["negation"] else found[0]
                yield Mention(None) if form["negation"] and not is_for else Mention(word, _force(form, after))
            elif found["turn"]:
                yield Mention(None)
            elif not is_imagined and (not found["word"] or words.are_distinctive or _STANDS_ALONE.match(after)):
                yield Mention("Y" if is_for != bool(_DENIAL.search(re.split("[,:]", before)[-1])) else "N")


def _force(form: re.Match[str], after: str) -> int:
    if form["final"] or form["heading"] is not None:
        return FINAL if form["final"] else HEADED
    return PARTIAL if form[0].startswith("- ") or re.match(r"( \w+){0,2} (that|about|for) ", after) else STATED


def _fits(form: re.Match[str], after: str, sentences: list[str], place: int, words: Words) -> bool:
    """Whether the word is the form's answer, unlike the first one of "No tree is taller"."""
    if form["source"]:
        return words.are_distinctive and bool(re.match(rf" (?:the|this) {_CLAIM}\b(?!')", after))
    if form["alone"] is None and form["heading"] is None:
        return words.are_distinctive or (not form["it"] and bool(_STANDS_ALONE.match(after)))
    previous = sentences[place - 1] if place else ""
    is_defined = form.string == "- " and after.startswith(" :")
    if is_defined or not _STANDS_ALONE.match(after) or (previous.endswith(":") and _DENIAL.search(previous)):
        return False
    is_last, has_heading = place == len(sentences) - 1, form["heading"] is not None
    if words.are_symbols:
        return is_last and not (after or has_heading)  # "1." may open a list, and "Oak: 1" may give a value.
    # In mid-reasoning, "Yes" answers the model's own questions.
    is_placed = place == 0 or (is_last and (has_heading or not after)) or re.match(rf" , \w+ {_CLAIM} is\b", after)
    return words.are_distinctive or (bool(is_placed) and not previous.endswith("?"))


def _is_plain(before: str, after: str, later: list[str]) -> bool:
    """Whether a verdict is free of doubts and limits. Its reasons may hold any, so only its own clauses are read."""
    premise = re.sub(rf"^no (?:, |(?=the))|(?:{_CLAIM} that [^,:]*|\bnot (?:be )?{_ADVERBS})$", "", before)
    *reasons, premise = re.split(rf"\b{_SO}|(?:^as|^given|\bsince|\bbecause) [^,:]*", premise)
    is_supposed = is_condition(before) or before.startswith(("suppos", "assum"))
    if is_supposed or _DOUBT.search(premise) or (_DENIAL.search(premise) and not reasons):
        return False
    contrast = "".join(f" . {sentence}" for sentence in later if re.match(_BUT, sentence))
    unreasoned = re.split(r" (?:because|since|as|which|(?<!provided )that)\b", after)[0]
    return not (after.endswith("?") or _LIMITED.match(unreasoned) or _LIMITED.match(unreasoned + contrast))
