"""A finding in words: why, what to try next, and a plain statement. Each names the charts that it is about."""

import math
from collections.abc import Mapping
from typing import Any

from routeprobe.data.sets.counterbalance import MIN_SETS
from routeprobe.diagnosis.measurements import MAX_SETS
from routeprobe.diagnosis.origin import OWN, Origin
from routeprobe.diagnosis.rule import HIGH, INCONCLUSIVE, PROBED, USED, Drop, Finding
from routeprobe.diagnosis.stages import Stages
from routeprobe.store.responses import MANY_UNPARSED

CANNOT_DRAW = "routeprobe can't draw sets in this format, which is not made from a table."
ONLY_TABLES_CROSSED = "No sets are drawn, since the tables are crossed, but what this format shows of them is not."
GIVE_SETS = (
    "To diagnose the study's own claims, give each group two pieces of evidence and two opposite claims, with the "
    "labels crossed."
)
_REPAIR = "Set interventions.repair to true to try the repairs that need no training."
_NEXT = {
    "seen": "try a larger image size, a chart with fewer values, or another image encoder.",
    "computed": "ask the model to write out the values before it answers, or give it the table as text.",
    "routed": f"try a prompt that ends with the claim, and find the unused route by attention knockout. {_REPAIR}",
    "preferred": f"try other answer words, or worked examples in the prompt. {_REPAIR}",
    "answered": f"read the responses, and answer from the margin with a cut-off fitted on labelled claims. {_REPAIR}",
}
_NEXT_IF_UNPARSED = "read the responses, then set the answer words to the model's own or allow it more new tokens."
_PLAIN = {
    "not seen": "the model seems not to see the values, which a probe could not read reliably from its image tokens",
    "seen but not computed": "the model sees the values, but seems not to compare them with the claim",
    "computed but not routed": "the model works out the answer, but much of it does not reach the point of reply",
    "routed but not preferred": "at least part of the answer reaches the point of reply, but the model does not use it",
    "preferred but not said": "the model leans towards the right answer, but does not say it",
    USED: "the model reads the evidence and uses it",
    INCONCLUSIVE: "it is not shown whether or where the model loses the evidence",
}


def too_few_sets(count: int) -> str:
    """Return why so few sets give no diagnosis."""
    return f"A diagnosis needs {MIN_SETS} sets that share no chart or table, and there are {count}."


def reason(finding: Finding, stages: Stages, origin: Origin) -> str:
    """Return the figures behind a finding, in sentences."""
    on, answered = f"On {origin.name},", stages.measured["answered"].accuracy
    others = [drop for drop in finding.drops if drop is not finding.named]
    if finding.named:
        sentences = [f"{on} accuracy {_fall(finding.named)}, and resampling the sets shows that drop."]
        if finding.named.into in PROBED:
            sentences.append("A linear probe can miss what a model holds in another form.")
    elif finding.diagnosis == USED:
        sentences = [f"{on} the answers score {answered:.0%}, which is shown to be at least {HIGH:.0%}."]
    else:
        sentences = [f"{on} the answers score {answered:.0%}, which is not shown to be at least {HIGH:.0%}."]
        sentences.append(f"{on} {_unsettled(others.pop(0), stages) if others else 'no stage has a clear drop'}.")
    sentences += [f"{on} accuracy also {_fall(drop)}." for drop in others if drop.is_shown and drop.is_placed]
    if stages.unparsed > MANY_UNPARSED:
        sentences.append(f"{on} {stages.unparsed:.0%} of the responses could not be parsed, and count as half right.")
    return " ".join(sentences)


def next_step(finding: Finding, stages: Stages, origin: Origin) -> str:
    """Return what to try next on these sets."""
    advice = f"For {origin.name}, {_advice(finding, stages)}"
    return advice if origin.kind == OWN else f"{advice} {GIVE_SETS}"


def plain_statement(row: Mapping[str, Any], origin: Origin) -> str:
    """Return a row of the diagnosis table in plain words, with the caution that its charts call for."""
    if math.isnan(row["answered"]):
        return f"The diagnosis was not made. {row['reason']}"
    if row["unparsed"] > MANY_UNPARSED:
        score = f"{row['unparsed']:.0%} of its replies to these {origin.topic} give no readable verdict"
    else:
        score = f"it scores {row['answered']:.0%} on these {origin.topic}, where guessing scores 50%"
    plain = _PLAIN[row["diagnosis"]]
    if row["diagnosis"] == INCONCLUSIVE and row["computed_high"] < HIGH and row["answered_high"] < HIGH:
        plain = "the model often fails to work out the answer, and it is not shown at which step"
    return f"On {origin.phrase}, {plain}; {score}. {origin.caution}".rstrip()


def _advice(finding: Finding, stages: Stages) -> str:
    if finding.named:
        is_unread = finding.named.into == "answered" and stages.unparsed > MANY_UNPARSED
        return _NEXT_IF_UNPARSED if is_unread else _NEXT[finding.named.into]
    if finding.diagnosis == USED:
        return "there is nothing to mend; try larger charts or harder claims."
    if finding.sets_needed and finding.sets_needed <= MAX_SETS:
        return f"about {finding.sets_needed} sets should settle it, if the accuracies stay as they are."
    if finding.drops and finding.drops[0].skipped == "seen":
        return "ask the model to write out the values, which shows whether it reads them. More sets would not."
    if finding.drops and finding.drops[0].skipped:
        return f"the stage '{finding.drops[0].skipped}' has to be tested first. More sets would not settle it."
    if 2 * stages.sets <= MAX_SETS:
        return f"try {2 * stages.sets} sets, which give the probes more to learn from, or another shape of chart."
    return "more sets are unlikely to settle it. Try another shape of chart."


def _fall(drop: Drop) -> str:
    start = "a perfect score" if drop.before == 1 else f"{drop.before:.0%}"
    return f"falls from {start} to at most {drop.before - drop.size:.0%} from '{drop.into}' on"


def _unsettled(drop: Drop, stages: Stages) -> str:
    if not drop.is_shown:
        why = f"{stages.sets} sets do not show that drop"
    elif drop.is_placed:
        why = "the sets do not show that this drop is the largest"
    elif drop.skipped:
        why = f"'{drop.skipped}' was not tested, so the loss may lie at '{drop.into}' or before it"
    else:
        why = "a later stage beats that stage's linear probe, so the probe is too weak to place the loss"
    return f"accuracy {_fall(drop)}, but {why}"
