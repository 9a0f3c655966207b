"""Simulate the remedies' table: how often it recommends a useless remedy, and how good its intervals and advice are."""

import argparse
from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from routeprobe.stats.paired_change import PairedChange
from routeprobe.stats.sign_flips import ALPHA

REMEDIES, GAIN = 4, 0.05
Moves = Callable[[np.random.Generator, np.ndarray, float], np.ndarray]
"""Given each answer's group and the true gain, +1 for each answer that is fixed and -1 for each that is broken."""


def one_by_one(share: float) -> Moves:
    """Besides the gain, this share of the answers changes, each by itself and either way."""
    return lambda rng, groups, gain: rng.choice(
        [1, -1, 0], len(groups), p=[share / 2 + gain, share / 2, 1 - share - gain]
    )


def by_chart(rng: np.random.Generator, groups: np.ndarray, gain: float) -> np.ndarray:
    """A fifth of the charts change, with all their answers."""
    return one_by_one(0.2)(rng, np.unique(groups), gain)[groups]


def lopsided(rng: np.random.Generator, groups: np.ndarray, gain: float) -> np.ndarray:
    """Most charts gain a little and a tenth lose all, which is against the test's assumption of symmetry."""
    is_lost = (rng.random(groups.max() + 1) < 0.1)[groups]
    return np.where(is_lost, -1, rng.random(len(groups)) < (0.1 + gain) / 0.9)


CASES: dict[str, tuple[Moves, int]] = {
    "One answer a chart, 20% change": (one_by_one(0.2), 1),
    "One answer a chart, 4% change": (one_by_one(0.04), 1),
    "Up to 8 answers, which change one by one": (one_by_one(0.2), 8),
    "Up to 8 answers, which change together": (by_chart, 8),
    "Up to 8 answers, small gains and rare large losses": (lopsided, 8),
}


def drawn(rng: np.random.Generator, case: str, charts: int, gain: float) -> PairedChange:
    """Return one remedy's change on this many held-out charts."""
    moves_of, most = CASES[case]
    groups = np.repeat(np.arange(charts), rng.integers(1, most + 1, charts))
    moves = moves_of(rng, groups, gain)
    return PairedChange(moves < 0, moves > 0, groups)


def simulate(case: str, charts: int, studies: int, seed: int) -> dict[str, float]:
    """Return in percent the false recommendations, the coverage of a true gain, and the power of the data advised."""
    rng, level = np.random.default_rng(seed), ALPHA / REMEDIES
    # Holm's correction passes some remedy exactly where the smallest p is within this level.
    alarms = [min(drawn(rng, case, charts, 0).p for _ in range(REMEDIES)) <= level for _ in range(studies)]
    pilots = [drawn(rng, case, charts, GAIN) for _ in range(studies)]
    covered = [low <= GAIN <= high for low, high in (pilot.interval for pilot in pilots)]
    found = [drawn(rng, case, pilot.groups_needed(GAIN, level), GAIN).p <= level for pilot in pilots]
    return {"false alarms": 100 * np.mean(alarms), "coverage": 100 * np.mean(covered), "power": 100 * np.mean(found)}


def main(arguments: Sequence[str] | None = None) -> None:
    """Print the rates for each case and number of held-out charts."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks.remedy_statistics", description=__doc__)
    parser.add_argument("--studies", type=int, default=1000)
    parser.add_argument("--charts", type=int, nargs="+", default=[12, 50, 200])
    parser.add_argument("--seed", type=int, default=1, help="the statistics were developed on 0")
    options = parser.parse_args(arguments)
    rates = {(case, n): simulate(case, n, options.studies, options.seed) for case in CASES for n in options.charts}
    print(pd.DataFrame(rates).T.round(1).to_string())


if __name__ == "__main__":
    main()
