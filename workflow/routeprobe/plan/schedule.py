"""The part of a plan that Snakemake asks for: in its main process, and as written down for the jobs."""

import atexit
import json
import os
import sys
import time
import uuid
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from routeprobe.config.settings import Settings
from routeprobe.core import layout
from routeprobe.core.errors import exit_with_message
from routeprobe.core.files import STATE, digest, read_text, write_text
from routeprobe.extract.tasks import Measure
from routeprobe.plan import command_line
from routeprobe.plan.conclusion import print_conclusion
from routeprobe.plan.output_folder import Start, keep_model_files
from routeprobe.plan.planner import Plan
from routeprobe.plan.slurm import names_gpu_nodes, require_submittable
from routeprobe.plan.steps import Step
from routeprobe.report.analyse import Analyse
from routeprobe.trials.job import MeasureAndTry


class Schedule:
    """Plans when it is first asked, so that --unlock and --list-rules read no result, and notes what the DAG holds."""

    def __init__(self, settings: Settings, tasks_variable: str) -> None:
        self.settings, self._variable = settings, tasks_variable
        self._targets: dict[str, list[str]] = {}
        self._asked: set[str] = set()
        self._frozen: Path | None = None
        os.environ[tasks_variable] = ""

    def target(self, name: str) -> list[str]:
        """The files behind a named target."""
        self._targets[name] = list(dict.fromkeys(self._plan.targets()[name]))
        return self._targets[name]

    def step(self, name: str) -> Step:
        """The step whose first output this is. A model measures only the files and trials that the DAG needs."""
        if name not in self._steps:
            raise LookupError(f"{name} is not among the files of these settings.")
        step = self._steps[name]
        if name not in self._asked:
            self._asked.add(name)
            self._frozen = None
            if step.is_due:
                self._call_for_start()
        if isinstance(step.task, Measure):
            wanted = [run for run in step.task.runs if run.path in self._asked]
            changes: dict[str, object] = {"runs": wanted}
            readers = (self._steps[other] for other in self._asked if isinstance(self._steps[other].task, Analyse))
            if isinstance(step.task, MeasureAndTry):
                # Variants share a job, and one that no target needs has no answers to explain.
                tried = [one for one in step.task.tried if all(run.path in self._asked for run in one.runs)]
                changes["tried"] = tried if any(name in reader.inputs for reader in readers) else []
            return replace(step, task=step.task.model_copy(update=changes))
        return step

    def freeze(self) -> Path:
        """Write the DAG's steps to a file, name it in the environment that jobs inherit, and return its path."""
        if self._frozen is None:
            steps = {_key(self.settings, name): self.step(name).as_json() for name in sorted(self._asked)}
            text = json.dumps({"settings": self.settings.model_dump_json(), "targets": self._targets, "steps": steps})
            self._frozen = STATE / "tasks" / f"{digest(text)}.json"
            if not self._frozen.exists():
                write_text(self._frozen, text)
            os.environ[self._variable] = str(self._frozen)
        return self._frozen

    @cached_property
    def _plan(self) -> Plan:
        with exit_with_message():
            resources = command_line.given_resources()
            require_submittable(resources)
            plan = Plan(self.settings, has_gpu_nodes=names_gpu_nodes(resources))
        if plan.dataset is None and not plan.runs.missing:
            print("routeprobe: the dataset is not here, so the activations are taken as they are.", file=sys.stderr)
        return plan

    @cached_property
    def _steps(self) -> dict[str, Step]:
        # Snakemake reads the inputs of all target rules before those of any other job.
        with exit_with_message():
            is_paper_only = self._targets.keys() == {"paper"} and not command_line.names_a_file_in(self.settings.output)
            steps = self._plan.steps_for_paper() if is_paper_only else self._plan.steps
            start = Start.of(self._plan, steps)
            if command_line.deletes_output():
                keep_model_files(self._plan)
            for name in (layout.PLANNED, layout.STARTED, *(name for name in steps if name.startswith(layout.MARKERS))):
                self._marker(name).parent.mkdir(parents=True, exist_ok=True)
                self._marker(name).touch()
            os.utime(self._marker(layout.PLANNED), (0, 0))
            if not start.is_done():
                self._call_for_start()
        if not command_line.prints_data():
            atexit.register(print_conclusion, Path.cwd(), self._plan.output, steps, self._asked, time.time())
        return steps | {layout.STARTED: Step(start, [layout.STARTED], [layout.PLANNED])}

    def _call_for_start(self) -> None:
        """Make the input of the rule `start` newer than its output. Snakemake also compares a small file's content."""
        self._marker(layout.PLANNED).write_text(uuid.uuid4().hex)
        os.utime(self._marker(layout.STARTED), (1, 1))

    def _marker(self, name: str) -> Path:
        return Path(layout.located(self.settings.output, name))


class FrozenSchedule:
    """What `Schedule.freeze` wrote, as a cluster job reads it."""

    def __init__(self, path: Path) -> None:
        self._path, self._content = path, json.loads(read_text(path))
        self.settings = Settings.model_validate_json(self._content["settings"])

    def target(self, name: str) -> list[str]:
        """The files behind a named target."""
        return list(self._content["targets"][name])

    def step(self, name: str) -> Step:
        """The step whose first output this is."""
        return Step.from_json(self._content["steps"][_key(self.settings, name)])

    def freeze(self) -> Path:
        """The path of the file."""
        return self._path


def _key(settings: Settings, name: str) -> str:
    return os.path.normpath(layout.located(settings.output, name))
