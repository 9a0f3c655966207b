"""How often a stage's p-value is under 0.05 with nothing there, and how often a stage is named with no drop."""

import argparse
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import pandas as pd

from benchmarks.planted_sets import Draw
from routeprobe.diagnosis import STAGES, Origin, SetMeasurements, diagnosis_row

SIZES = (16, 40)
NULLS = (Draw.heavy_tails, Draw.amplified_wording, Draw.massive_features)
FLAT = {
    "text, 70%, errors by claim": (0.7, False, False),
    "text, 80%, errors by set": (0.8, True, False),
    "chart, 97%, errors by claim": (0.97, False, True),
}


def _rows(make: Callable[[Draw], SetMeasurements], sets: int, trials: int, seed: Sequence[int]) -> pd.DataFrame:
    draws = (Draw(sets, np.random.default_rng([*seed, sets, trial])) for trial in range(trials))
    return pd.DataFrame(diagnosis_row(make(draw), Origin(own=sets), 5, 2000, trial) for trial, draw in enumerate(draws))


def main(arguments: Sequence[str] | None = None) -> None:
    """Print the rates for each generator and number of sets."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks.diagnosis_false_alarms", description=__doc__)
    parser.add_argument("--trials", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args(arguments)
    print(f"The standard error of a rate of 5% is {np.sqrt(0.05 * 0.95 / options.trials):.1%}.")
    for sets in SIZES:
        for place, states in enumerate(NULLS):
            rows = _rows(partial(Draw.without_label, states=states), sets, options.trials, [options.seed, 0, place])
            alarms = ", ".join(f"{stage} {(rows[f'{stage}_p'] <= 0.05).mean():.1%}" for stage in STAGES)
            covered = min(((rows[f"{stage}_low"] <= 0.5) & (rows[f"{stage}_high"] >= 0.5)).mean() for stage in STAGES)
            wrong = ~rows["diagnosis"].isin(["not seen", "inconclusive"])
            print(
                f"{sets} sets, {states.__name__}: p <= 0.05 in {alarms}; least coverage {covered:.1%}; "
                f"not seen {(rows['diagnosis'] == 'not seen').mean():.1%}, a later stage or used {wrong.mean():.1%}",
                flush=True,
            )
        for place, (name, (accuracy, errs_by_set, is_chart)) in enumerate(FLAT.items()):
            make = partial(Draw.without_drop, accuracy=accuracy, errs_by_set=errs_by_set, is_chart=is_chart)
            found = _rows(make, sets, options.trials, [options.seed, 1, place])["diagnosis"]
            named = ~found.isin(["used", "inconclusive"])
            print(f"{sets} sets, {name}: named {named.mean():.1%}, used {(found == 'used').mean():.1%}", flush=True)


if __name__ == "__main__":
    main()
