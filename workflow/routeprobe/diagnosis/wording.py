"""A finding in words: why, what to try next, and a plain statement. Each names the charts that it is about."""

import math
from collections.abc import Mapping
from typing import Any

from routeprobe.config.poolings import BEFORE_ANSWER
from routeprobe.data.sets.counterbalance import MIN_SETS
from routeprobe.diagnosis.measurements import MAX_SETS
from routeprobe.diagnosis.origin import OWN, Origin
from routeprobe.diagnosis.parts import DECODER, ENCODER, PROJECTOR, Part
from routeprobe.diagnosis.rule import HIGH, INCONCLUSIVE, PROBED, USED, Drop, Finding
from routeprobe.diagnosis.stages import Stages
from routeprobe.diagnosis.thinking import READS_THE_TEXT, Thinking
from routeprobe.store.responses import MANY_UNPARSED

CANNOT_DRAW = "routeprobe can't draw sets in this format, which is not made from a table."
ONLY_TABLES_CROSSED = "No sets are drawn, since the tables are crossed, but what this format shows of them is not."
GIVE_SETS = (
    "To diagnose the study's own claims, give each group two pieces of evidence and two opposite claims, with the "
    "labels crossed."
)
STORED_WITHOUT_IMAGE_STATES = (
    "The part is not named, as this file was stored without the encoder's and the projector's outputs. Set "
    "diagnosis.add_image_states to true and run again with the weights: only the images are encoded again."
)
NO_IMAGE_SITES = "The part is not named, as routeprobe does not know where this model's encoder and projector end."
AFTER_REASONING = (
    "The stages 'computed', 'routed' and 'preferred' use the token before the answer, after the model's own reasoning."
)
_NEXT_AFTER_REASONING = "read the reasoning, and compare with a variant in which generation.thinking is false."
_REPAIR = " The setting interventions.repair tries the repairs that need no training."
_NEXT = {
    "seen": "try a larger image size, a chart with fewer values, or another image encoder.",
    "computed": "ask the model to write out the values before it answers, or give it the table as text.",
    "routed": f"try a prompt that ends with the claim, and find the unused route by attention knockout.{_REPAIR}",
    "preferred": f"try other answer words, or worked examples in the prompt.{_REPAIR}",
    "answered": f"read the responses, and answer from the margin with a cut-off fitted on labelled claims.{_REPAIR}",
}
_NEXT_WITH_QUESTIONS = _NEXT | {
    "routed": "try a prompt that ends with the question.",
    "preferred": "try worked examples in the prompt.",
    "answered": "read the responses, which may lean to yes or to no whatever is asked.",
}
_NEXT_BY_PART = {
    ENCODER: _NEXT["seen"],
    PROJECTOR: "check that the projector's weights were loaded and trained, and tune or replace it. The encoder "
    "already holds the values.",
}
_NEXT_IF_IN_TOKENS = {
    "seen": "ask the model to write out the values, which shows whether it reads them. They are in its image tokens.",
    "computed": f"{_NEXT['computed']} If it can't write them out, tune the projector and then the decoder.",
}
_LOST_IN = {
    ENCODER: "A probe does not find the values even in the image encoder's output.",
    PROJECTOR: "The image encoder holds the values, and the projector loses them.",
    DECODER: "The values pass the image encoder and the projector, so the loss is in the decoder.",
}
_NEXT_IF_UNPARSED = {
    "claims": "read the responses, then set the answer words to the model's own or allow it more new tokens.",
    "questions": "read the responses. The model may not answer with yes or no, or may need more new tokens.",
}
_PLAIN = {
    "not seen": "the model seems not to see the values, which a probe could not read reliably from its image tokens",
    "seen but not computed": "the model sees the values, but seems not to work the answer out from them",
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


def part_reason(part: Part, finding: Finding, stages: Stages) -> str:
    """Return the figures behind `lost_in`, as sentences that follow the reason, or nothing where it adds nothing."""
    if not stages.outputs or finding.diagnosis == USED:
        return ""
    encoder, projector = stages.outputs[ENCODER], stages.outputs[PROJECTOR]
    said = f" The values' probe scores {encoder.best.accuracy:.0%} on the encoder's output and "
    said += f"{projector.best.accuracy:.0%} on the projector's."
    if part.is_narrowed:
        return (
            f"{said} But the projector narrows the tokens from {encoder.directions} directions to "
            f"{projector.directions}, and a probe on their mean does worse: it scores {projector.mean.accuracy:.0%} "
            f"against {encoder.mean.accuracy:.0%}, with a squared error of {projector.mean_error:.2g} against "
            f"{encoder.mean_error:.2g}."
        )
    if not part.lost_in and part.reaches_decoder and finding.named and finding.named.into == "computed":
        return f"{said} Probes can't tell whether the projector's tokens are unreadable or the decoder is at fault."
    return said


def thinking_reason(thinking: Thinking | None, stages: Stages) -> str:
    """Return where the stages were read, as sentences that follow the reason, or nothing if no response thinks."""
    said = []
    if stages.at_prompt:
        said += [AFTER_REASONING, f"At the prompt's last token the probe scores {stages.at_prompt.accuracy:.0%}."]
    return "".join(f" {one}" for one in (*said, *([thinking.sentences] if thinking else [])))


def next_step(finding: Finding, part: Part, stages: Stages, origin: Origin) -> str:
    """Return what to try next on these sets."""
    advice = f"For {origin.name}, {_NEXT_BY_PART.get(part.lost_in) or _advice(finding, part, stages, origin)}"
    if part.lost_in == DECODER:
        advice += " The encoder and the projector need no change."
    return f"{advice} {GIVE_SETS}" if origin.kind != OWN and origin.noun == "claims" else advice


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
    where = f"{AFTER_REASONING} {READS_THE_TEXT}" if row["routed_at"] == BEFORE_ANSWER.name else ""
    sentences = f"On {origin.phrase}, {plain}; {score}.", _LOST_IN.get(row["lost_in"]), where, origin.caution
    return " ".join(filter(None, sentences))


def _advice(finding: Finding, part: Part, stages: Stages, origin: Origin) -> str:
    if finding.named:
        if (stage := finding.named.into) == "answered" and stages.unparsed > MANY_UNPARSED:
            return _NEXT_IF_UNPARSED[origin.noun]
        if stages.at_prompt and stage in ("routed", "preferred"):  # The repairs act before the reasoning.
            return _NEXT_AFTER_REASONING
        if part.reaches_decoder and stage in _NEXT_IF_IN_TOKENS:
            return _NEXT_IF_IN_TOKENS[stage]
        return (_NEXT if origin.noun == "claims" else _NEXT_WITH_QUESTIONS)[stage]
    if finding.diagnosis == USED:
        return "there is nothing to mend; try larger charts" + (
            " or harder claims." if origin.noun == "claims" else "."
        )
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
