"""A file's responses as labels."""

from collections import Counter

import numpy as np

from routeprobe.answers.parsing import parse_response
from routeprobe.config.settings import AnswerSettings
from routeprobe.core.errors import quoted
from routeprobe.stats.bootstrap import UNPARSED
from routeprobe.store.activations import ClaimsView

LABEL_NAMES = {1: "Supported", 0: "Refuted", UNPARSED: "unparsed"}
MANY_UNPARSED = 0.2


def answers(claims: ClaimsView, words: AnswerSettings) -> np.ndarray:
    codes = {"Supported": 1, "Refuted": 0, None: UNPARSED}
    pairs = zip(claims.read("prompt"), claims.read("response"), strict=True)
    return np.array([codes[parse_response(*pair, words.supported, words.refuted, words.prefix)] for pair in pairs])


def unparsed_warning(claims: ClaimsView, words: AnswerSettings) -> str | None:
    unparsed = claims.read("response")[answers(claims, words) == UNPARSED]
    if len(unparsed) <= MANY_UNPARSED * len(claims.labels):
        return None
    commonest = Counter(" ".join(response.split()) for response in unparsed).most_common(3)
    return (
        f"{len(unparsed)} of {len(claims.labels)} answers are unparsed, so the accuracy says little. The commonest are "
        f"{', '.join(f'{quoted(text, 60)} ({count})' for text, count in commonest)}. The parser looks for "
        f"{words.supported!r} or {words.refuted!r}; if the model uses other words, set `answers`."
    )
