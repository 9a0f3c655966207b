"""One row of the diagnosis table, without its model and format."""

import math
from typing import Any

import numpy as np

from routeprobe.diagnosis.measurements import MAX_SETS, SetMeasurements
from routeprobe.diagnosis.resampling import Resampler
from routeprobe.diagnosis.rule import INCONCLUSIVE, diagnose
from routeprobe.diagnosis.stages import MIN_SETS, STAGES, TooFewSets, measure_stages
from routeprobe.diagnosis.wording import next_step, reason


def diagnosis_row(sets: SetMeasurements, folds: int, resamples: int, seed: int) -> dict[str, Any]:
    try:
        stages = measure_stages(sets, seed, folds)
    except TooFewSets as error:
        advice = f"Use {MIN_SETS} sets at the least; 40 settle most cases."
        return undiagnosed(str(error), advice) | {"sets": error.count}
    finding, resampler = diagnose(stages, resamples, seed), Resampler(stages.sets, resamples, seed)
    row = undiagnosed(reason(finding, stages), next_step(finding, stages))
    for name, stage in stages.measured.items():
        low, high = resampler.interval(stage.by_set)
        row |= {name: stage.accuracy, f"{name}_low": low, f"{name}_high": high, f"{name}_p": stage.p}
    if stages.sets < (given := len(np.unique(sets.groups))):
        row["reason"] += f" Of {given} sets, {stages.sets} were used: at most {MAX_SETS}, and no two with one chart."
    return row | {"diagnosis": finding.diagnosis, "sets": stages.sets, "unparsed": stages.unparsed}


def undiagnosed(reason: str, next: str = "") -> dict[str, Any]:
    """The same columns, where nothing could be measured."""
    numbers = {f"{stage}{suffix}": math.nan for stage in STAGES for suffix in ("", "_low", "_high", "_p")}
    return numbers | {"diagnosis": INCONCLUSIVE, "reason": reason, "next": next, "sets": 0, "unparsed": math.nan}
