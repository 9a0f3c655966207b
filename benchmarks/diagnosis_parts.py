"""Diagnose trained models whose faulty part is known, and print how often `lost_in` names it."""

import argparse
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from benchmarks.diagnosis import write_settings
from benchmarks.faulty_models import PARTS, train_models
from benchmarks.harness import planned, run_tasks
from routeprobe.analyses import diagnosis
from routeprobe.config.settings import MAIN
from routeprobe.data.prepare import Prepare
from routeprobe.extract.tasks import Fetch, Link, Measure
from routeprobe.results.results import Results

_NONE = "(none)"


def diagnose(folder: Path, checkpoints: Sequence[Path], sets: int, charts: int) -> pd.DataFrame:
    """Return the diagnosis table of these models, on the sets that the seed `charts` gives."""
    config = write_settings(folder, checkpoints, sets, charts)
    run_tasks(planned(config), Prepare, Fetch, Measure, Link)
    plan = planned(config)
    return Results(plan.output, plan.studies[MAIN]).table(diagnosis.rows).assign(charts=charts)


def main(arguments: Sequence[str] | None = None) -> None:
    """Train the models, diagnose them and print the counts."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks.diagnosis_parts", description=__doc__)
    parser.add_argument("--folder", type=Path, default=Path("results/faulty"), help="keeps the studies")
    parser.add_argument("--models", type=Path, default=Path("results/faulty/models"), help="keeps the models")
    parser.add_argument("--seeds", type=int, nargs="+", default=[4], help="the rule was developed on 0")
    parser.add_argument("--charts", type=int, nargs="+", default=[11, 12], help="it was developed on 0 and 1")
    parser.add_argument("--sets", type=int, default=40)
    options = parser.parse_args(arguments)
    tables = []
    for seed in options.seeds:
        known = train_models(options.models.resolve(), seed, PARTS)
        for charts in options.charts:
            folder = options.folder.resolve() / f"parts-seed-{seed}-charts-{charts}-sets-{options.sets}"
            table = diagnose(folder, list(known), options.sets, charts)
            tables.append(table.assign(known=table["model"].map({path.name: part for path, part in known.items()})))
    table = pd.concat(tables, ignore_index=True).replace({"known": {"": _NONE}, "lost_in": {"": _NONE}})
    shown = ["model", "charts", "encoder", "projector", "seen", "computed", "answered", "diagnosis", "lost_in"]
    print(table[shown].round(2).to_string(index=False))
    print(pd.crosstab([table["known"], table["model"]], table["lost_in"]).to_string())
    is_right, has_part = table["known"] == table["lost_in"], table["known"] != _NONE
    wrong = (~is_right & (table["lost_in"] != _NONE)).sum()
    print(f"Part named in {is_right[has_part].sum()} of {has_part.sum()}; a wrong one in {wrong} of {len(table)}")


if __name__ == "__main__":
    main()
