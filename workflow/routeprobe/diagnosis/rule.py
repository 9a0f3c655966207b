"""From the stages' accuracies to the stage at which the evidence is lost."""

import math
from typing import NamedTuple

import numpy as np

from routeprobe.diagnosis.resampling import Resampler
from routeprobe.diagnosis.stages import STAGES, Stage, Stages
from routeprobe.stats.sign_flips import ALPHA

FAULTS = {
    "seen": "not seen",
    "computed": "seen but not computed",
    "routed": "computed but not routed",
    "preferred": "routed but not preferred",
    "answered": "preferred but not said",
}
USED, INCONCLUSIVE = "used", "inconclusive"
DIAGNOSES = (*FAULTS.values(), USED, INCONCLUSIVE)
HIGH = 0.8
"""`used` needs the whole interval of `answered` at or above this."""
LEAST_DROP = 0.1
"""A smaller drop is not a fault, however many sets show it: the stages' measures differ by that much in strength."""
PROBED = ("seen", "computed", "routed")
_CHANCE = 0.5
_STAGE_BEFORE = dict(zip(STAGES[1:], STAGES, strict=False))


class Drop(NamedTuple):
    """The fall from one stage to the best of those after it, since a later stage can't hold what an earlier lacks."""

    into: str
    before: float
    by_set: np.ndarray
    low: float
    """The lowest of its lower bounds against the stages after it."""
    skipped: str | None
    """The stage just before, if that was not tested."""
    is_probe_weak: bool
    """Whether a later stage is shown to beat this stage's probe."""

    @property
    def is_placed(self) -> bool:
        """Whether the loss can't lie at another stage."""
        return not (self.skipped or self.is_probe_weak)

    @property
    def size(self) -> float:
        """The mean fall in accuracy."""
        return float(self.by_set.mean())

    @property
    def is_shown(self) -> bool:
        """Whether its intervals lie above zero."""
        return self.low > 0


class Finding(NamedTuple):
    """A diagnosis, and the drops that it rests on."""

    diagnosis: str
    named: Drop | None
    drops: list[Drop]
    """All of at least `LEAST_DROP`, the largest first."""
    sets_needed: int | None = None
    """Where more sets would settle an inconclusive finding, about how many in all."""


def diagnose(stages: Stages, resamples: int = 2000, seed: int = 0) -> Finding:
    """Return the diagnosis for these stages, by the rule in docs/diagnosis.md."""
    resampler = Resampler(stages.sets, resamples, seed)
    drops = sorted(_drops(stages, resampler), key=lambda drop: -drop.size)
    if resampler.interval(stages.measured["answered"].by_set)[0] >= HIGH:
        return Finding(USED, None, drops)
    rivals = [drop for drop in drops if resampler.low(drops[0].by_set - drop.by_set) <= 0]
    if named := _choose(rivals):
        return Finding(FAULTS[named.into], named, drops)
    return Finding(INCONCLUSIVE, None, drops, _sets_needed(stages, rivals, resampler))


def above_chance(stage: Stage) -> np.ndarray:
    """Return the accuracies by set, lifted to chance if their mean is under it, which loses no more."""
    return stage.by_set + max(_CHANCE - stage.accuracy, 0)


def _drops(stages: Stages, resampler: Resampler) -> list[Drop]:
    levels = {name: above_chance(stage) for name, stage in stages.measured.items()}
    names, drops = list(levels), []
    for place, name in enumerate(names):
        # A stage that holds nothing has nothing to lose.
        if place and stages.measured[names[place - 1]].p > ALPHA:
            continue
        before = levels[names[place - 1]] if place else np.ones(stages.sets)
        after = [levels[later] for later in names[place:]]
        is_probe_weak = name in PROBED and any(resampler.low(later - levels[name]) > 0 for later in after[1:])
        previous = _STAGE_BEFORE.get(name)
        drop = Drop(
            into=name,
            before=float(before.mean()),
            by_set=before - max(after, key=lambda level: level.mean()),
            low=min(resampler.low(before - later) for later in after),
            skipped=None if previous in levels else previous,
            is_probe_weak=is_probe_weak,
        )
        if drop.size >= LEAST_DROP:
            drops.append(drop)
    return drops


def _choose(rivals: list[Drop]) -> Drop | None:
    """The largest shown drop, among those that the sets can't tell from the largest of all."""
    shown = {drop.into: drop for drop in rivals if drop.is_shown and drop.is_placed}
    # The drop into `seen` counts from a perfect score that no probe was shown to reach, so it must have no rival.
    if len(rivals) > 1:
        shown.pop("seen", None)
    largest = next(iter(shown.values()), None)
    # A probe can amplify what leaks through a blocked route, which splits one fault into two drops of like size.
    if largest and largest.into in ("preferred", "answered") and "routed" in shown:
        return shown["routed"]
    return largest


def _sets_needed(stages: Stages, rivals: list[Drop], resampler: Resampler) -> int | None:
    """If the accuracies stay as they are, the sets at which the first open question is likely to close."""
    answered = stages.measured["answered"]
    gaps = [(drop.size, drop.size - drop.low) for drop in rivals if drop.is_placed and not drop.is_shown]
    if answered.accuracy > HIGH:
        gaps.append((answered.accuracy - HIGH, answered.accuracy - resampler.interval(answered.by_set)[0]))
    if not gaps:
        return None
    # Twice the sets at which the interval would just clear, which gives a power near 80%.
    return 10 * math.ceil(min(2 * stages.sets * (reach / gap) ** 2 for gap, reach in gaps) / 10)
