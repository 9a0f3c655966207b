"""Try every remedy on the trained models whose faults are known, and print planted fault against remedy."""

import argparse
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from benchmarks.diagnosis import write_settings
from benchmarks.faulty_models import train_models
from benchmarks.planted_causes import write_study
from benchmarks.planted_causes_training import train_model
from routeprobe.config.parse import parse_settings
from routeprobe.core.spreadsheet import read_csv
from routeprobe.data.sources.subject import with_subject
from routeprobe.extract.tasks import Measure
from routeprobe.plan.planner import Plan

SOURCES = ("prompts", "repairs", "tuning")
FAULTS = ("stages", "causes")


def remedies_of(config: dict[str, Any], sources: Sequence[str], searched: int) -> Path:
    """Run what the target `remedies` needs in this process, and return the folder of its tables."""
    config = config | {"remedies": {"enabled": "prompts" in sources}, "errors": {"enabled": True, "enlarge": False}}
    config["interventions"] = {"repair": "repairs" in sources, "claims": searched}
    config |= {"tuning": {"enabled": True}} if "tuning" in sources else {}
    plan, started = Plan(with_subject(parse_settings(config))), time.process_time()
    needed = set(plan.targets()["remedies"])
    for step in reversed(plan.steps.values()):
        if needed.intersection(step.outputs):
            needed.update([*step.outputs, *step.inputs])
    for path, step in plan.steps.items():
        if path in needed and step.is_due:
            task = step.task
            if isinstance(task, Measure):
                task = task.model_copy(update={"runs": [run for run in task.runs if run.path in needed]})
            task.run(plan.output / path)
    print(f"{', '.join(config['models'])}: {time.process_time() - started:.0f} CPU seconds", flush=True)
    return plan.output / "tables"


def accuracies(table: pd.DataFrame) -> pd.DataFrame:
    """Return each model's held-out accuracy before and with each remedy. A star marks one that is shown to help."""
    cells = (100 * table["accuracy_after"]).map("{:.0f}".format) + table["helps"].map({True: "*", False: ""})
    matrix = table.assign(cell=cells.where(table["n"] > 0, "not made")).pivot(
        index="remedy", columns="model", values="cell"
    )
    before = table.groupby("model")["accuracy_before"].first().map(lambda share: f"{100 * share:.0f}").rename("none")
    return pd.concat([before.to_frame().T, matrix.loc[table["remedy"].unique()]])[table["model"].unique()]


def fixed_by_cause(study: Path, tables: Path) -> pd.DataFrame:
    """Return how many wrong answers of each planted cause each remedy fixed, and how many right ones it broke."""
    answers = read_csv(tables / "remedy_answers.csv").dropna(subset="is_right").merge(read_csv(study / "planted.csv"))
    was_right, is_right = (answers[name].astype(str) == "True" for name in ("is_right_before", "is_right"))
    changed = (was_right != is_right).groupby(
        [answers["remedy"], answers["planted"].mask(was_right, "broken")], sort=False
    )
    return changed.agg(lambda moved: f"{moved.sum()} of {len(moved)}").unstack()


def main(arguments: Sequence[str] | None = None) -> None:
    """Print the accuracies on the models with one faulty stage, and on the one with planted causes."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks.remedies", description=__doc__)
    parser.add_argument("--folder", type=Path, default=Path("results/faulty"), help="keeps the studies")
    parser.add_argument("--models", type=Path, default=Path("results/faulty/models"), help="keeps the models")
    parser.add_argument("--seed", type=int, default=0, help="of the models with one faulty stage")
    parser.add_argument("--causes-seed", type=int, default=2, help="of the model with planted causes")
    parser.add_argument("--sets", type=int, default=40)
    parser.add_argument("--charts", type=int, default=24, help="for the model with planted causes")
    parser.add_argument("--sources", nargs="+", choices=SOURCES, default=SOURCES)
    parser.add_argument("--faults", nargs="+", choices=FAULTS, default=FAULTS)
    options = parser.parse_args(arguments)
    folder, models, found = options.folder.resolve(), options.models.resolve(), []
    if "stages" in options.faults:
        study = folder / f"remedies-seed-{options.seed}-sets-{options.sets}"
        config = write_settings(study, list(train_models(models, options.seed)), options.sets, options.seed)
        found.append(read_csv(remedies_of(config, options.sources, 4 * options.sets) / "remedies.csv"))
    if "causes" in options.faults:
        seed = options.causes_seed
        study = folder / f"remedies-causes-{seed}-charts-{options.charts}"
        config = write_study(study, train_model(models, seed), seed, "question", options.charts)
        # The model knows none of the words of the drawn sets.
        tables = remedies_of(config | {"diagnosis": {"enabled": False}}, options.sources, 30 * options.charts)
        print(fixed_by_cause(study, tables).to_string())
        found.append(read_csv(tables / "remedies.csv"))
    print(accuracies(pd.concat(found, ignore_index=True)).to_string(na_rep="-"))


if __name__ == "__main__":
    main()
