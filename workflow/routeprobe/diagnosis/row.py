"""One row of the diagnosis table, without its model and format."""

import math

import numpy as np

from routeprobe.config.poolings import BEFORE_ANSWER
from routeprobe.data.sets.counterbalance import MIN_SETS
from routeprobe.diagnosis.measurements import MAX_SETS, SetMeasurements
from routeprobe.diagnosis.origin import Origin
from routeprobe.diagnosis.parts import ENCODER, PROJECTOR, lost_part
from routeprobe.diagnosis.resampling import Resampler
from routeprobe.diagnosis.rule import INCONCLUSIVE, diagnose
from routeprobe.diagnosis.stages import STAGES, TooFewSets, measure_stages
from routeprobe.diagnosis.wording import next_step, part_reason, reason, thinking_reason, too_few_sets

DiagnosisRow = dict[str, str | float]


def diagnosis_row(sets: SetMeasurements, origin: Origin, folds: int, resamples: int, seed: int) -> DiagnosisRow:
    """Return each stage's accuracy, interval and p-value, and the diagnosis with its reason and advice."""
    try:
        stages = measure_stages(sets, seed, folds)
    except TooFewSets as error:
        why = f"There are too few sets on {origin.name}. {too_few_sets(error.count)}"
        return undiagnosed(why, f"Use {MIN_SETS} sets at the least; 40 settle most cases.") | {"sets": error.count}
    finding, resampler = diagnose(stages, resamples, seed), Resampler(stages.sets, resamples, seed)
    part = lost_part(stages, finding.diagnosis, resampler)
    why = reason(finding, stages, origin) + part_reason(part, finding, stages) + thinking_reason(sets.thinking, stages)
    if stages.sets < (given := len(np.unique(sets.groups))):
        why += f" Of {given} sets, {stages.sets} were used: at most {MAX_SETS}, and no two with one chart."
    row = undiagnosed(why, next_step(finding, part, stages, origin))
    outputs = {name: output.best for name, output in stages.outputs.items()}
    for name, stage in (stages.measured | outputs).items():
        low, high = resampler.interval(stage.by_set)
        row |= {name: stage.accuracy, f"{name}_low": low, f"{name}_high": high, f"{name}_p": stage.p}
    lacks_states = "seen" in stages.measured and not outputs
    not_made = " ".join([*stages.not_made, *([sets.why_no_image_states] if lacks_states else [])]).strip()
    return row | {
        "diagnosis": finding.diagnosis,
        "lost_in": part.lost_in,
        "sets": stages.sets,
        "unparsed": stages.unparsed,
        "routed_at": BEFORE_ANSWER.name if stages.at_prompt else "last",
        "routed_at_prompt": (stages.at_prompt or stages.measured["routed"]).accuracy,
        "not_made": not_made,
    }


def undiagnosed(why: str, advice: str) -> DiagnosisRow:
    """Return the same columns for a diagnosis that could not be made."""
    row = _unmeasured(STAGES) | {"diagnosis": INCONCLUSIVE, "reason": why, "next": advice}
    row |= {"sets": 0, "unparsed": math.nan, "lost_in": "", "routed_at": "", "routed_at_prompt": math.nan}
    return row | _unmeasured((ENCODER, PROJECTOR)) | {"not_made": why}


def _unmeasured(names: tuple[str, ...]) -> DiagnosisRow:
    return {f"{name}{suffix}": math.nan for name in names for suffix in ("", "_low", "_high", "_p")}
