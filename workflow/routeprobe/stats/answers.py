"""Read a label from a model's response."""

import re

from routeprobe.data.records import Label

_TAGGED = re.compile(r"<\s*ans\s*>((?:(?!<\s*ans\s*>).)*?)(?:<\s*/\s*ans\s*>|(?=<\s*ans\s*>)|\Z)", re.DOTALL)
_ADVERB = r"(?:(?:\w+ly|indeed|therefore|thus|also|well) )?"
_LABEL = rf"(?P<negation>(?:not|never|cannot be|can't be) {_ADVERB}|un)?(?P<label>support(?:ed|s)|refut(?:ed|es))\b"
_BARE = re.compile(rf"(?:(?:your |final |the )*(?:answer|label|verdict|prediction|conclusion|claim)(?: is)? )*{_LABEL}")
_STATED = re.compile(
    rf"\b(?:(?:claim|statement|it) (?:is |can be |(?=cannot|can't))|(?:answer|label|verdict|prediction)"
    rf"(?: for (?:this|the) claim)? (?:is |should be |would be )?){_ADVERB}{_LABEL}"
)
_ACTIVE = re.compile(r"\b(?P<negation>(?:does|do) not )?(?P<label>support|refute)s? (?:the|this) claim\b")
_HEDGE = re.compile(
    r"\b(?:if|whether|either|neither|unless|may|might|could|partial\w*|partly|unclear)\b"
    r"|\bcannot (?:say|tell|conclude|determine)\b"
    r"|supported (?:or |and |nor )?refuted|refuted (?:or |and |nor )?supported|\?"
)


def parse_answer(text: str) -> Label | None:
    """Return "Supported", "Refuted", or None where the response gives no clear verdict.

    The last <ans> that holds a label wins. Without one, plain verdicts count if they all agree.
    """
    text = text.lower().replace("’", "'")
    for content in reversed(_TAGGED.findall(text)):
        if label := _agreed_verdict(content):
            return label
    return _agreed_verdict(_TAGGED.sub("\n", text)) or None


def _agreed_verdict(text: str) -> Label | None:
    verdicts: set[Label | None] = set()
    for raw in re.split(r"(?<=[.!?\n])", text):
        sentence = " ".join(
            re.findall(r"[^\W_]+(?:'t)?|\?", raw.replace("isn't", "is not").replace("doesn't", "does not"))
        )
        if _HEDGE.search(sentence):
            continue
        opening = _BARE.match(sentence)
        # "Supported, because ..." is a verdict, and "Supported models are ..." is not.
        stands_alone = opening and re.match(r"$| (?:because|since|as|by|the)\b", sentence[opening.end() :])
        matches = [
            *_STATED.finditer(sentence),
            *_ACTIVE.finditer(sentence),
            *([opening] if opening and stands_alone else []),
        ]
        verdicts.update(_meaning(match, sentence) for match in matches)
    return verdicts.pop() if len(verdicts) == 1 else None


def _meaning(match: re.Match[str], sentence: str) -> Label | None:
    if re.search(r"\b(?:not|no|nothing|never|cannot|\w+n't)\b(?: \w+){0,4} ?$", sentence[: match.start()]):
        return None
    if match["label"].startswith("support"):
        return "Refuted" if match["negation"] else "Supported"
    # What is not refuted need not be supported.
    return None if match["negation"] else "Refuted"
