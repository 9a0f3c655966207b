"""`routeprobe explain`: from logs to a report. Its few steps need no model, so they run in this process."""

import io
import re
from collections.abc import Sequence
from contextlib import redirect_stdout
from pathlib import Path

from routeprobe.config.parse import parse_settings
from routeprobe.core import layout
from routeprobe.core.errors import InputError
from routeprobe.plan.output_folder import Start, hold_output
from routeprobe.plan.planner import Plan
from routeprobe.report.page import REPORT
from routeprobe.report.publish import Publish


def explain(logs: Sequence[Path], dataset: Path | None, rule: str, output: Path | None) -> None:
    """Write the report on these logs, and print its finding and its path."""
    for path in filter(None, [*logs, dataset]):
        if not path.exists():
            raise InputError(f"{path} does not exist")
    names = _names(logs)
    config = {
        "output": str(output or Path("results", names[0])),
        "models": [],
        "responses": dict(zip(names, map(str, logs), strict=True)),
        "answers": {"rule": rule},
    }
    if dataset:
        config["dataset"] = {"source": "chartqa" if dataset.is_dir() else "custom", "path": str(dataset)}
    plan = Plan(parse_settings(config))
    if (plan.output / "activations").exists():
        raise InputError(f"{plan.output} holds a study with models, whose results would be removed. Set --output.")
    hold_output(plan.output)
    Start.of(plan, plan.steps).run(plan.output / layout.STARTED)
    with redirect_stdout(io.StringIO()):  # The summary repeats the steps' notes.
        for name, step in plan.steps.items():
            if step.is_due:
                step.task.run(plan.output / name)
    page = plan.steps[REPORT].task
    assert isinstance(page, Publish)
    print(f"{page.summary()}\nThe report is {plan.output / REPORT}")


def _names(logs: Sequence[Path]) -> list[str]:
    """A name for each log: its file's, after its folder's where two files have one name."""
    stems = [log.stem for log in logs]
    if len(set(stems)) < len(stems):
        stems = [f"{log.resolve().parent.name}-{log.stem}" for log in logs]
    names = [re.sub(r"[^A-Za-z0-9._+]+", "-", stem).strip("-._+")[:70] or "log" for stem in stems]
    return [name if names.count(name) == 1 else f"{name}-{number}" for number, name in enumerate(names, start=1)]
