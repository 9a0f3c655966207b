"""Whether a model that fails the study's questions of a skill fails that skill's drawn sets too."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from routeprobe.diagnosis.rule import HIGH, USED
from routeprobe.store.responses import MANY_UNPARSED

YES, NO, UNCLEAR = "yes", "no", "unclear"


class Reproduction(NamedTuple):
    """Whether the drawn sets reproduce the failure, and the sentence that says so."""

    verdict: str
    """Empty where the diagnosis was not made, or there is no failure to reproduce."""
    sentence: str = ""


def reproduction(row: Mapping[str, Any]) -> Reproduction:
    """Return the verdict on a row of the table, from its answers to the drawn sets and to the study's own questions."""
    if math.isnan(row["answered"]):
        return Reproduction("")
    if not row["errors"]:
        return Reproduction("", "There is no failure of this skill for the drawn sets to reproduce.")
    if row["diagnosis"] == USED:
        return Reproduction(NO, "The drawn sets do not reproduce that failure: the model passes them.")
    if row["unparsed"] > MANY_UNPARSED:
        why = "many replies to them are neither yes nor no"
    elif row["answered_high"] >= HIGH:
        why = "the model is shown neither to pass them nor to fail them"
    elif row["own_accuracy_low"] >= HIGH:
        why = "the model fails them, yet gets most of those questions right, so they are harder in some other way"
        return Reproduction(NO, f"The drawn sets do not reproduce that failure: {why}.")
    else:
        return Reproduction(YES, "The model fails the drawn sets too, though it may be for another reason.")
    return Reproduction(UNCLEAR, f"It is unclear whether the drawn sets reproduce that failure: {why}.")
