"""A file's responses as the codes of their answers."""

from collections import Counter
from collections.abc import Sequence

import h5py
import numpy as np

from routeprobe.answers.kind import UNPARSED, AnswerKind
from routeprobe.core.errors import quoted
from routeprobe.store.activations import ClaimsView

MANY_UNPARSED = 0.2
NOT_GENERATED = "not generated"
"""The `stop_reason` of a row that was read, and not answered."""
FOLLOW_UP_MARGIN = "follow_up_margin"
"""The dataset with the margin of the final answer that the model was asked for. NaN where it was not asked."""


def answers(claims: ClaimsView, kind: AnswerKind) -> np.ndarray:
    """The code of the answer that is read from each response, or `UNPARSED`, as (claims,)."""
    rows = zip(claims.read("prompt"), claims.read("response"), claims.labels.tolist(), strict=True)
    return np.array([kind.score(kind.parse(prompt, response), label) for prompt, response, label in rows])


def same_under_limit(file: h5py.File, limit: int) -> list[bool]:
    """Whether each response is the one that this limit on new tokens gives. Greedy decoding ignores one not reached."""
    counts = file["tokens/generated"][:]
    return list((counts == limit) | ((counts < limit) & (file["stop_reason"].asstr()[:] == "end")))


def follow_up_answers(claims: ClaimsView, kind: AnswerKind) -> np.ndarray:
    """The code of the final answer that the model gave when asked, as (claims,).

    It is `UNPARSED` where the response itself was read, where the two answers tie, and without `answers.follow_up`.
    """
    if not (kind.follow_up and claims.has(FOLLOW_UP_MARGIN)):
        return np.full(len(claims.labels), UNPARSED)
    margins = claims.read(FOLLOW_UP_MARGIN)
    is_given = (answers(claims, kind) == UNPARSED) & np.isfinite(margins) & (margins != 0)
    return np.where(is_given, margins > 0, UNPARSED)


def unparsed_warning(claims: ClaimsView, kind: AnswerKind) -> str | None:
    """A warning with the commonest unparsed responses, if there are so many that the accuracy says little."""
    is_unparsed = answers(claims, kind) == UNPARSED
    if is_unparsed.mean() <= MANY_UNPARSED:
        return None
    commonest = Counter(" ".join(response.split()) for response in claims.read("response")[is_unparsed]).most_common(3)
    return (
        f"{is_unparsed.sum()} of {len(is_unparsed)} answers are unparsed and count as wrong, so the accuracy says "
        f"little. The commonest are {', '.join(f'{quoted(text, 40)} ({count})' for text, count in commonest)}. "
        + unparsed_advice(claims.read("stop_reason")[is_unparsed].tolist(), kind)
    )


def unparsed_advice(stop_reasons: Sequence[str], kind: AnswerKind) -> str:
    """What may help, given how each unparsed response ended. A response that was cut after its answer lost nothing."""
    cut, advice = stop_reasons.count("length"), []
    if cut:
        advice.append(f"Of the unparsed, {cut} reached generation.max_new_tokens; a higher limit may bring an answer.")
    if cut < len(stop_reasons):
        advice.append(f"If the model uses other words than {kind.choices}, set `answers`.")
    if not kind.follow_up:
        advice.append("answers.follow_up asks the model for its final answer.")
    return " ".join(advice)
