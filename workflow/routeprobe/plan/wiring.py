"""What the rules ask of a study: paths, input functions, resources and commands."""

import json
import os
import re
import shlex
import sys
from collections.abc import Callable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from snakemake.io import ancient

from routeprobe.config.model_size import gpus_asked_for, weight_bytes
from routeprobe.config.parse import parse_settings, with_variants
from routeprobe.core import layout
from routeprobe.core.errors import exit_with_message
from routeprobe.core.files import PACKAGE, SHIPPED, STATE, digest, read_text, write_text
from routeprobe.data.sources.subject import with_subject
from routeprobe.extract.tasks import Measure, MeasureShard
from routeprobe.plan.command_line import names_target
from routeprobe.plan.gpus import MOST_HOURS_PER_GPU
from routeprobe.plan.model_layers import with_stated_layers
from routeprobe.plan.output_folder import hold_output
from routeprobe.plan.public import public_parts
from routeprobe.plan.remedy_steps import with_remedies_decided
from routeprobe.plan.schedule import FrozenSchedule, Schedule
from routeprobe.plan.slurm import wrap_commands
from routeprobe.plan.steps import Step
from routeprobe.plan.trial_steps import with_errors_decided
from routeprobe.plan.tuning_steps import with_tuning_decided
from routeprobe.remedies.job import AskRemedies
from routeprobe.repair.job import AskRepaired
from routeprobe.store.runs import Run
from routeprobe.tuning.job import Tune

Wildcards = Any
"""Snakemake's record of a job's wildcards."""
_PROMPTS_IN_A_MINUTE = 16
_INHERITED = dict(os.environ)
_WIRED: list[tuple[object, dict[str, "Wiring"]]] = []


def wire(workflow: object, config: Mapping[str, Any]) -> "Wiring":
    """The wiring for these settings. Each `use rule` of a module reads the Snakefile again, and must get one plan."""
    if not _WIRED or _WIRED[-1][0] is not workflow:
        _WIRED.append((workflow, {}))
    studies, identity = _WIRED[-1][1], json.dumps(config, sort_keys=True, default=str)
    if identity not in studies:
        with exit_with_message():
            studies[identity] = Wiring(config, f"ROUTEPROBE_TASKS_{len(studies)}")
    return studies[identity]


def growing(amount: int) -> Callable[[Wildcards, int], int]:
    """A resource of which each new attempt asks for more."""
    return lambda wildcards, attempt: amount * attempt


class Wiring:
    """One study, as its rules see it."""

    def __init__(self, config: Mapping[str, Any], tasks_variable: str) -> None:
        self.tasks_variable = tasks_variable
        self.schedule: Schedule | FrozenSchedule
        # Each cluster job reads the Snakefile again. It has inherited the variable, and plans nothing.
        if frozen := _INHERITED.get(tasks_variable):
            self.schedule = FrozenSchedule(Path(frozen))
        else:
            settings = with_tuning_decided(with_subject(parse_settings(config)), names_target("tuning"))
            settings = with_remedies_decided(settings, names_target("remedies"))
            settings = with_errors_decided(settings, names_target("errors"))
            self.schedule = Schedule(settings, tasks_variable)
            wrap_commands()
        variants = with_variants(self.schedule.settings)
        self.parts = public_parts(variants)
        self.with_stated_layers = with_stated_layers(variants.values())

    def path(self, name: str) -> str:
        """Where a file or pattern of `layout` lies."""
        return layout.located(self.schedule.settings.output, name)

    def target(self, name: str) -> Callable[[Wildcards], list[str]]:
        """The input function of a named target."""
        return lambda wildcards: list(map(self.path, self.schedule.target(name)))

    def job(self, pattern: str) -> "Job":
        """The jobs whose first output has this pattern."""
        return Job(self, pattern)

    def model_job(self, pattern: str) -> "ModelJob":
        """The jobs that run a model and leave a marker of this pattern."""
        return ModelJob(self, pattern)

    def command(self, wildcards: Wildcards, output: list[str]) -> str:
        """The shell command of the job with these outputs. It runs this code, even with no environment activated."""
        search = os.pathsep.join(filter(None, [str(PACKAGE.parent), os.environ.get("PYTHONPATH")]))
        python = f'"$(printenv ROUTEPROBE_PYTHON || echo {shlex.quote(sys.executable)})"'
        arguments = shlex.join([str(self.schedule.freeze()), output[0]])
        return f"PYTHONPATH={shlex.quote(search)} {python} -m routeprobe.job {arguments}"

    def command_in_turn(self, wildcards: Wildcards, output: list[str]) -> str:
        """As `command`, but jobs on Snakemake's own machine run one at a time, so that they never share a GPU."""
        turn = f" {STATE / 'model.lease'}" if isinstance(self.schedule, Schedule) else ""
        return self.command(wildcards, output) + turn

    def lock_output(self) -> None:
        """Keep other runs out of the output folder until this process ends."""
        with exit_with_message():
            hold_output(Path(self.schedule.settings.output))

    def caption(self, text: str) -> str:
        """The path of a file with this caption, for Snakemake's own report."""
        return _file_with(re.sub(r"([*`|_])", r"\\\1", text), "captions/{}.rst")

    @cached_property
    def environment(self) -> str:
        """The path of the conda environment, with the pins written in, as Snakemake copies that one file elsewhere."""
        pins = re.findall(r"^\w\S+", read_text(SHIPPED / "envs/requirements.txt"), re.MULTILINE)
        text = read_text(SHIPPED / "envs/environment.yaml").replace("-r requirements.txt", "\n      - ".join(pins))
        return _file_with(text, "environment-{}.yaml")


class Job:
    """The jobs of one rule."""

    def __init__(self, wiring: Wiring, pattern: str) -> None:
        self._wiring, self._pattern = wiring, pattern
        self.output = wiring.path(pattern)

    @property
    def log(self) -> str:
        """The pattern of the log, for a rule whose output is in the store."""
        return self._wiring.path(str(Path("logs", Path(self._pattern).relative_to(layout.STORE)).with_suffix(".log")))

    def start(self, wildcards: Wildcards) -> str:
        """The marker of the rule `start`, which is ancient unless the job is due."""
        marker = self._wiring.path(layout.STARTED)
        return marker if self._step(wildcards).is_due else ancient(marker)

    def needs(self, *patterns: str) -> Callable[[Wildcards], list[str]]:
        """An input function that gives those of the job's inputs which have one of these patterns."""
        starts = tuple(pattern.partition("{")[0] for pattern in patterns)
        return lambda wildcards: [
            self._wiring.path(one) for one in self._step(wildcards).inputs if one.startswith(starts)
        ]

    def _step(self, wildcards: Wildcards) -> Step:
        return self._wiring.schedule.step(self._pattern.format(**wildcards))


class ModelJob(Job):
    """The jobs of a rule that runs a model. One that is forced with nothing to measure asks for next to nothing."""

    def gpus(self, wildcards: Wildcards) -> int:
        """The number of GPUs to ask for."""
        return max(map(self._gpus_of, self._runs(wildcards)), default=0)

    def megabytes(self, wildcards: Wildcards) -> int:
        """The memory to ask for, which on the CPU holds the weights and half as much again."""
        if not (runs := self._runs(wildcards)):
            return 2000
        return 32_000 * self.gpus(wildcards) or max(32_000, 3 * weight_bytes(runs[0].entry) // 2_000_000)

    def minutes(self, wildcards: Wildcards, attempt: int) -> int:
        """The time limit: for each GPU up to three hours, and more with each attempt.

        A job gets an hour for each condition. A shard gets the time to load the model and to read its prompts.
        """
        task, minutes = self._task(wildcards), 60 * len(self._runs(wildcards))
        if isinstance(task, MeasureShard) and task.prompts is not None:
            minutes = 15 + task.prompts // _PROMPTS_IN_A_MINUTE
        return attempt * max(15, max(1, self.gpus(wildcards)) * min(minutes, 60 * MOST_HOURS_PER_GPU))

    def work(self, wildcards: Wildcards, output: list[str]) -> str:
        """What the job measures, in words. Snakemake runs no job again for a param that takes `output`."""
        by_kind: dict[str, list[str]] = {}
        measured, task = self._runs(wildcards), self._task(wildcards)
        for run in task.runs:
            kind = Path(run.path).parts[1] if run.intervention else "states and answers"
            kind = "answers" if run.entry.is_served else kind
            kind = f"only where its wrong answers call for them, {kind}" if run.chosen_by else kind
            by_kind.setdefault(kind, []).append(Path(run.path).stem)
        if isinstance(task, AskRemedies):
            by_kind["prompt remedies"] = ["the held-out rows"]
        elif isinstance(task, AskRepaired):
            by_kind["free responses under its repairs"] = ["the held-out rows"]
        elif isinstance(task, Tune):
            by_kind["tuning"] = [task.condition.name]
        elif len(measured) > len(task.runs):
            by_kind["trials"] = ["its wrong answers"]
        work = "; ".join(f"{kind} on {', '.join(names)}" for kind, names in by_kind.items()) or "its work is all saved"
        return f"{task.name}, {work}" if isinstance(task, MeasureShard) else work

    def _gpus_of(self, run: Run) -> int:
        if run.entry.gpus is not None:
            return run.entry.gpus
        return gpus_asked_for(weight_bytes(run.entry), run.model in self._wiring.with_stated_layers)

    def _runs(self, wildcards: Wildcards) -> list[Run]:
        return self._task(wildcards).model_runs

    def _task(self, wildcards: Wildcards) -> Measure:
        task = self._step(wildcards).task
        assert isinstance(task, Measure)
        return task


def _file_with(text: str, name: str) -> str:
    path = (STATE / name.format(digest(text))).absolute()
    if not path.exists():
        write_text(path, text)
    return str(path)
