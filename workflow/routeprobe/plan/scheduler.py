"""Hand a plan to Snakemake. All that relies on Snakemake's inner workings is here and in slurm.py."""

import atexit
import json
import os
import re
import shlex
import sys
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

from snakemake.exceptions import MissingRuleException
from snakemake.io import ancient

from routeprobe.config.parse import parse_settings, with_variants
from routeprobe.config.settings import Settings
from routeprobe.core import layout
from routeprobe.core.errors import exit_with_message
from routeprobe.core.files import PACKAGE, SHIPPED, STATE, digest, read_text, write_text
from routeprobe.core.task import name_of
from routeprobe.plan import slurm
from routeprobe.plan.output_folder import keep_model_files, lock_output, tidy_output
from routeprobe.plan.planner import Plan
from routeprobe.plan.public import Part, public_parts
from routeprobe.plan.steps import Request, Step

_FROZEN = "routeprobe_frozen"
_TRIGGERS = ("params_changed", "input_changed", "code_changed", "software_stack_changed")


class Scheduler:
    """Rules ask it for their files, by the pattern of their first output."""

    def __init__(self, workflow: Any, config: dict[str, Any]) -> None:
        self._workflow, self._module = workflow, workflow.modifier.namespace or "main"
        self._jobs: dict[str, dict[str, Any]] = {}
        self._targets: dict[str, list[str]] = {}
        with exit_with_message():
            if workflow.is_main_process:
                self.settings, self._folder = parse_settings(config), STATE
            else:
                # Each cluster job reads the Snakefile again. An edit to the settings must not reach it.
                self._folder = Path(workflow.config_settings.overwrite_config[_FROZEN][self._module])
                self.settings = Settings.model_validate_json(read_text(self._folder / "settings.json"))
        self.parts = public_parts(with_variants(self.settings))
        # Planning waits for the DAG, so that --unlock and --list-rules read no result.
        workflow._build_dag = partial(self._build_dag, workflow._build_dag)

    def path(self, pattern: str) -> str:
        return os.path.join(self.settings.output, pattern)

    def target(self, name: str) -> Callable[[Any], list[str]]:
        return lambda wildcards: list(map(self.path, dict.fromkeys(self._targets[name])))

    def inputs(self, pattern: str) -> Callable[[Any], list[str]]:
        def inputs(wildcards: Any) -> list[str]:
            job = self._job(pattern, wildcards)
            return [*job["inputs"], *map(ancient, job["waits_for"])]

        return inputs

    def resource(self, pattern: str, name: str) -> Callable[[Any], int]:
        return lambda wildcards: self._job(pattern, wildcards)["resources"][name]

    def minutes(self, pattern: str) -> Callable[[Any, int], int]:
        return lambda wildcards, attempt: attempt * self.resource(pattern, "minutes")(wildcards)

    def command(self, pattern: str) -> Callable[[Any], str]:
        """This Python runs this code, with or without an activated environment."""
        python = "python" if self._uses_conda else sys.executable
        search = os.pathsep.join(filter(None, [str(PACKAGE.parent), os.environ.get("PYTHONPATH")]))
        start = f"PYTHONPATH={shlex.quote(search)} {shlex.quote(python)} -m routeprobe.job"
        return lambda wildcards: f"{start} {self._job_file(pattern.format(**wildcards))}"

    def caption(self, path: str) -> str:
        return str((STATE / "captions" / f"{digest(self.path(path))}.rst").absolute())

    @property
    def environment(self) -> str:
        """Snakemake copies this file elsewhere, where a relative `-r requirements.txt` would not be found."""
        template, path = SHIPPED / "envs/environment.yaml", (STATE / "environment.yaml").absolute()
        if not self._uses_conda:
            return str(template)
        pins = re.findall(r"^\w\S+", read_text(template.with_name("requirements.txt")), re.MULTILINE)
        text = read_text(template).replace("-r requirements.txt", "\n      - ".join(pins))
        if not path.exists() or path.read_text() != text:
            write_text(path, text)
        return str(path)

    @property
    def _uses_conda(self) -> bool:
        deployment = self._workflow.deployment_settings
        return bool(deployment) and any(method.name == "CONDA" for method in deployment.deployment_method)

    def _job_file(self, output: str) -> Path:
        return self._folder / f"{digest(output)}.json"

    def _job(self, pattern: str, wildcards: Any) -> dict[str, Any]:
        output = pattern.format(**wildcards)
        if self._workflow.is_main_process:
            if output not in self._jobs:
                raise MissingRuleException(self.path(output))
            return self._jobs[output]
        return json.loads(read_text(self._job_file(output)))

    def _build_dag(self, build: Callable[[], None]) -> None:
        with exit_with_message():
            if self._workflow.is_main_process:
                self._plan()
        for pattern in (layout.ACTIVATIONS, layout.INTERVENTIONS):
            slurm.spare_gpus(self._workflow, self.path(pattern), self.resource(pattern, "gpu"))
        build()

    def _plan(self) -> None:
        workflow = self._workflow
        is_running = workflow.executor_plugin is not None and not workflow.dryrun
        slurm.require_submittable(slurm.given_resources(workflow))
        if is_running:
            _hold_until_exit(Path(self.settings.output).resolve())
        plan = Plan(self.settings, self._request())
        if plan.dataset is None and not plan.runs.missing:
            print("routeprobe: the dataset is not here, so the activations are taken as they are.", file=sys.stderr)
        self._targets, self._jobs = plan.targets(), {name: self._as_job(step) for name, step in plan.steps.items()}
        # A key or a fingerprint covers all that a file depends on, so Snakemake's records of its job are not asked.
        workflow.dag.forcefiles.update(self.path(name) for name, step in plan.steps.items() if step.is_due)
        workflow.dag.update_needrun = partial(_asking_every_job, workflow.dag, workflow.dag.update_needrun)
        ours = set(map(self.path, plan.steps))
        for trigger in _TRIGGERS:
            setattr(workflow.persistence, trigger, partial(_unless_ours, ours, getattr(workflow.persistence, trigger)))
        if not workflow.dryrun:
            keep_model_files(plan)
        if is_running:
            tidy_output(plan)
            self._freeze()
            slurm.adapt_commands(workflow)
        elif not workflow.dryrun:
            self._write_captions(plan.parts)

    def _request(self) -> Request:
        targets = set(self._workflow.dag_settings.targets)
        files = {os.path.relpath(target, self.settings.output) for target in targets}
        return Request(targets == {"paper"}, frozenset(files if all(name.endswith(".h5") for name in files) else ()))

    def _as_job(self, step: Step) -> dict[str, Any]:
        paths = {name: list(map(self.path, getattr(step, name))) for name in ("outputs", "inputs", "waits_for")}
        task = {"task_class": name_of(step.task), "task": step.task.model_dump(mode="json")}
        return {**paths, **task, "resources": step.resources}

    def _freeze(self) -> None:
        """Write each job's file, and name their folder in a config file that Snakemake passes on to cluster jobs."""
        self._folder = STATE / "jobs" / digest(self._jobs)
        self._folder.mkdir(parents=True, exist_ok=True)
        for output, job in self._jobs.items():
            if not self._job_file(output).exists():
                write_text(self._job_file(output), json.dumps(job))
        write_text(self._folder / "settings.json", self.settings.model_dump_json())
        pointer = (self._folder / f"{self._module}.config.json").absolute()
        write_text(pointer, json.dumps({_FROZEN: {self._module: str(self._folder)}}))
        self._workflow.config_settings.configfiles = [*self._workflow.config_settings.configfiles, pointer]

    def _write_captions(self, parts: list[Part]) -> None:
        for part in parts:
            for path, caption in part.captions.items():
                write_text(Path(self.caption(path)), re.sub(r"([*`|_])", r"\\\1", caption))


def growing(amount: int) -> Callable[[Any, int], int]:
    """A resource of which each new attempt asks for more."""
    return lambda wildcards, attempt: amount * attempt


@cache
def _hold_until_exit(output: Path) -> None:
    atexit.register(lock_output(output).release)


async def _asking_every_job(dag: Any, update_needrun: Callable[..., Any], *arguments: Any, **options: Any) -> None:
    """Snakemake does not ask the jobs below one that will run, though an `ancient` input does not make them run."""
    with patch.object(dag, "bfs", return_value=()):
        await update_needrun(*arguments, **options)


def _unless_ours(ours: set[str], ask: Callable[..., Any], job: Any, file: Any = None) -> Any:
    if job.output and job.output[0] in ours:
        return ()
    return ask(job) if file is None else ask(job, file=file)
