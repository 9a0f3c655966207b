"""The last lines of a run, below Snakemake's own: why jobs failed, or else the finding and the report's path."""

import sys
from collections.abc import Iterator, Mapping, Set
from contextlib import chdir
from pathlib import Path

from routeprobe.core.errors import JOB_FAILED
from routeprobe.plan.steps import Step
from routeprobe.report.page import REPORT
from routeprobe.report.publish import Publish


def print_conclusion(working: Path, output: Path, steps: Mapping[str, Step], in_dag: Set[str], began: float) -> None:
    """Print the causes of the failures since `began`. With none, print the summary of each report that is current."""
    # After --directory, Snakemake has gone back to the folder that it was started from.
    shown = output if working == Path.cwd() else working / output
    if failures := list(_failures(shown, began)):
        print(*failures, sep="\n", file=sys.stderr)
        return
    pages = [(name, step.task) for name, step in steps.items() if Path(name).name == REPORT and name in in_dag]
    with chdir(working):
        summaries = {name: task.summary() for name, task in pages if isinstance(task, Publish) and task.is_done()}
    if summaries:
        print(*summaries.values(), f"\nThe report is {shown / next(iter(summaries))}", sep="")


def _failures(output: Path, began: float) -> Iterator[str]:
    """Each cause once, with the first log that has it. A retry writes its log anew, so only last attempts count."""
    logs: dict[str, Path] = {}
    for log in sorted(output.glob("logs/**/*.log")):
        if log.stat().st_mtime >= began:
            _, found, cause = log.read_text(errors="replace").rpartition(JOB_FAILED)
            if found:
                logs.setdefault(cause.strip(), log)
    yield from (f"\n{JOB_FAILED}{cause}\nIts log is {log}" for cause, log in logs.items())
