"""From the values' probes before the decoder to the part of the model that loses them."""

from typing import NamedTuple

import numpy as np

from routeprobe.diagnosis.resampling import Resampler
from routeprobe.diagnosis.rule import FAULTS, HIGH, LEAST_DROP, USED, above_chance
from routeprobe.diagnosis.stages import Output, Stage, Stages
from routeprobe.stats.sign_flips import ALPHA

ENCODER, PROJECTOR, DECODER = "encoder", "projector", "decoder"
_AFTER_COMPUTED = [FAULTS[stage] for stage in ("routed", "preferred", "answered")]
_NARROWED, _BLURRED = 0.5, 4


class Part(NamedTuple):
    """Where the values are lost, and what the two outputs are shown to hold."""

    lost_in: str = ""
    """Empty where that is not shown."""
    reaches_decoder: bool = False
    """Whether the values are found in the projector's output."""
    is_narrowed: bool = False
    """Whether the projector is named for what its mean loses, while its grid may still hold the values."""


def lost_part(stages: Stages, diagnosis: str, resampler: Resampler) -> Part:
    """Return the part that loses the values, by the rule in docs/diagnosis.md."""
    if not stages.outputs:
        return Part()
    encoder, projector = stages.outputs[ENCODER], stages.outputs[PROJECTOR]
    part = Part(reaches_decoder=_is_found(projector.best))
    if diagnosis == USED:
        return part
    if diagnosis in _AFTER_COMPUTED:
        return part._replace(lost_in=DECODER if part.reaches_decoder else "")
    if not _is_found(encoder.best):
        # A probe that finds nothing counts only where the sets are enough to rule out a high score.
        is_absent = resampler.interval(encoder.best.by_set)[1] < HIGH and not part.reaches_decoder
        return part._replace(lost_in=ENCODER if is_absent and diagnosis == FAULTS["seen"] else "")
    labels = [stage for name, stage in stages.measured.items() if name != "seen"]
    if _falls(encoder.best, [projector.best, *labels], resampler):
        return part._replace(lost_in=PROJECTOR)
    if _is_narrowed(encoder, projector, resampler) and _falls(encoder.mean, labels, resampler):
        return part._replace(lost_in=PROJECTOR, is_narrowed=True)
    return part


def _is_found(stage: Stage) -> bool:
    return stage.p <= ALPHA and stage.accuracy >= 0.5 + LEAST_DROP


def _is_narrowed(encoder: Output, projector: Output, resampler: Resampler) -> bool:
    """A sound projector may leave it to the tokens' order which bar is which, so a worse mean is not enough."""
    is_worse = projector.mean_error >= _BLURRED * encoder.mean_error or _falls(
        encoder.mean, [projector.mean], resampler
    )
    return is_worse and projector.directions <= _NARROWED * encoder.directions


def _falls(before: Stage, later: list[Stage], resampler: Resampler) -> bool:
    """Whether a drop is shown to each of the later measures, since none can hold what an earlier one lacks."""
    drops = [before.by_set - above_chance(stage) for stage in later]
    return _is_found(before) and all(np.mean(drop) >= LEAST_DROP and resampler.low(drop) > 0 for drop in drops)
