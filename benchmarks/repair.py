"""Run every repair on the trained models whose faults are known, and print fault against method."""

import argparse
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from torch.nn.modules.module import register_module_forward_pre_hook

from benchmarks.diagnosis import write_settings
from benchmarks.faulty_models import train_models
from routeprobe.analyses.repair import outputs as repair
from routeprobe.config.parse import parse_settings
from routeprobe.config.settings import MAIN
from routeprobe.core import layout
from routeprobe.data.prepare import Prepare
from routeprobe.extract.tasks import Fetch, Link, Measure
from routeprobe.plan.planner import Plan
from routeprobe.repair.methods import methods
from routeprobe.results.results import Results
from routeprobe.store.activations import ClaimsView
from routeprobe.store.runs import Run
from routeprobe.store.saved_work import find_saved
from routeprobe.trials.job import MeasureAndTry


def run_study(config: dict[str, Any]) -> Results:
    """Run the workflow's model jobs up to the search in this process, and print what each search costs."""
    plan = Plan(parse_settings(config))
    for path, step in plan.steps.items():
        task = step.task
        if isinstance(task, Measure) and task.runs and task.runs[0].intervention:
            started = time.process_time()
            with counting_token_layers() as counts:
                task.run(plan.output / path)
            passes = sum(counts) / sum(map(_plain_pass, task.runs))
            print(f"{task.runs[0].model}: {passes:.1f} plain passes, {time.process_time() - started:.0f} CPU seconds")
        elif isinstance(task, Prepare | Fetch) or (type(task) in (Measure, MeasureAndTry, Link) and step.is_due):
            task.run(plan.output / path)
    return Results(plan.output, plan.studies[MAIN])


@contextmanager
def counting_token_layers() -> Iterator[list[int]]:
    """Count the tokens of each call of a decoder layer, over all of its rows."""
    counts: list[int] = []

    def count(module: Any, args: tuple[Any, ...]) -> None:
        if type(module).__name__.endswith("DecoderLayer"):
            counts.append(args[0].shape[:2].numel())

    with register_module_forward_pre_hook(count):
        yield counts


def _plain_pass(run: Run) -> int:
    """Each of the run's prompts through each layer once, with no answer."""
    extracted = ClaimsView(
        Path(run.settings.output, layout.ACTIVATIONS.format(model=run.model, condition=run.condition.name))
    )
    is_searched = np.isin(extracted.read("claim_id"), ClaimsView(find_saved(run)).read("claim_id"))
    return run.entry.layers * int(extracted.read("tokens/total")[is_searched].sum())


def report(results: Results, folder: Path) -> pd.DataFrame:
    """Print the report's sentences, and save the table and the figure."""
    for finding in repair.findings(results):
        print(f"{finding.subject}: {finding.statement}", *finding.details, sep="\n  ")
    table = results.table(repair.REPAIRS.rows)
    table.to_csv(folder / "repair.csv", index=False)
    (folder / "repair.png").write_bytes(results.style.save(repair.draw(results))[1])
    return table


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.repair", description=__doc__)
    parser.add_argument("--folder", type=Path, default=Path("results/faulty"), help="keeps the models and the study")
    parser.add_argument("--seeds", type=int, nargs="+", default=[4, 5, 6], help="the search was developed on 0")
    parser.add_argument("--sets", type=int, default=40)
    options = parser.parse_args(arguments)
    folder, tables = options.folder.resolve(), []
    for seed in options.seeds:
        study = folder / f"repair-seed-{seed}-sets-{options.sets}"
        config = write_settings(study, list(train_models(folder / "models", seed)), options.sets, seed)
        results = run_study(config | {"interventions": {"repair": True, "claims": 4 * options.sets}})
        tables.append(report(results, study))
    table = pd.concat(tables)
    table["fault"] = table["model"].str.rpartition("-")[0]
    table["cell"] = (100 * table["accuracy_after"]).map("{:.0f}".format) + table["works"].map({True: "*", False: ""})
    matrix = table.pivot_table("cell", "fault", "method", ", ".join, sort=False)[list(methods())]
    before = table.drop_duplicates("model").groupby("fault")["accuracy_before"]
    matrix.insert(0, "before", before.agg(lambda shares: ", ".join(f"{100 * share:.0f}" for share in shares)))
    print(
        "Held-out accuracy (%) for each seed. A star marks a repair that is shown to work.",
        matrix.to_string(),
        sep="\n",
    )


if __name__ == "__main__":
    main()
