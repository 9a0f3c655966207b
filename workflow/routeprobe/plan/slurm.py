"""Work round what Snakemake's SLURM plugins get wrong, and refuse early what they would refuse late."""

import os
import re
import shlex
import shutil
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from routeprobe.core.errors import InputError, raise_if_any
from routeprobe.core.files import STATE, digest, read_text, write_text

_NAMES = ("slurm_partition", "slurm_account", "gpu_model", "qos", "constraint")
_FOR_GPU_NODES = ("gpu", "gpu_model", "gres", "slurm_partition", "constraint", "qos", "slurm_extra")
Given = Iterable[tuple[str, object]]


def given_resources(workflow: Any) -> Given:
    settings = workflow.resource_settings
    sections = [settings._parsed_default_resources, *settings._parsed_overwrite_resources.values()]
    return [(name, resource.raw) for section in sections for name, resource in section.items()]


def profile_resources(path: Path) -> Given:
    import yaml

    try:
        profile = yaml.safe_load(read_text(path)) or {}
        sections = [profile.get("default-resources"), profile.get("set-resources")]
    except (yaml.YAMLError, AttributeError) as error:
        raise InputError(f"{path} is not a profile: {error}") from None
    return [pair for section in sections for pair in _pairs(section)]


def _pairs(section: Any) -> Iterator[tuple[str, object]]:
    """A profile has mappings, or lists of `rule:name=value`."""
    if isinstance(section, dict):
        for name, value in section.items():
            yield from _pairs(value) if isinstance(value, dict) else [(name, value)]
    elif isinstance(section, list):
        for name, _, value in (str(entry).partition("=") for entry in section):
            yield name.rpartition(":")[2], value


def require_submittable(resources: Given) -> None:
    from snakemake.resources import Resource

    problems = []
    for name, given in resources:
        if name not in _NAMES or not re.fullmatch(r"""['"]?[\w.,+-]+['"]?""", text := str(given)):
            continue
        # Snakemake tries each value as Python first, where `all` is a function.
        value = Resource.cli_evaluator(name, text, wildcards=None, input=None, attempt=1, async_run=None)
        if name == "gpu_model" and not re.fullmatch(r"[\w.]+", text.strip("'\"")):
            problems.append(
                f"gpu_model: Snakemake's SLURM plugin refuses {text}, as it takes only letters, digits, _ and dots. "
                "Remove gpu_model, and choose those GPUs with slurm_partition or constraint."
            )
        elif str(value) != text.strip("'\""):
            problems.append(
                f"{name}: Snakemake would run {text} as Python. Write it as \"'{text}'\", with both quotes."
            )
    raise_if_any("the profile can't be submitted", problems)


def spare_gpus(workflow: Any, output: str, gpus: Callable[[Any], int]) -> None:
    """A profile describes a model rule's GPU nodes. Those of its jobs that need no GPU go where all others do."""
    defaults = workflow.resource_settings._parsed_default_resources
    for rule in (rule for rule in workflow.rules if rule.output and _without_constraints(rule.output[0]) == output):
        given = workflow.resource_settings._parsed_overwrite_resources.get(rule.name, {})
        for name in (name for name in _FOR_GPU_NODES if name in given):
            fallback = None if name in ("gpu", "gpu_model", "gres") or name not in defaults else defaults[name]
            rule.resources[name] = _either(gpus, given[name], fallback)


def _without_constraints(pattern: str) -> str:
    return re.sub(r"\{(\w+),[^}]*\}", r"{\1}", pattern)


def _either(gpus: Callable[[Any], int], with_gpu: Any, without: Any) -> Callable[..., Any]:
    def choose(wildcards: Any, input: Any, attempt: int, threads: int, rulename: str, async_run: Any) -> Any:
        if (resource := with_gpu if gpus(wildcards) else without) is None:
            return None
        known = {"input": input, "attempt": attempt, "threads": threads, "rulename": rulename, "async_run": async_run}
        return resource.evaluate(wildcards, **known).value

    return choose


def adapt_commands(workflow: Any) -> None:
    """Put wrappers before SLURM's own commands, on the PATH that the jobs inherit."""
    if "slurm" not in workflow.executor_plugin.name:
        return
    # Inside an allocation, the plugin would drop all of these, and SLURM_CONF with them.
    if "SLURM_JOB_ID" in os.environ:
        for name in [name for name in os.environ if name.startswith(("SLURM_", "SRUN_")) and name != "SLURM_CONF"]:
            del os.environ[name]
    # The plugin would wait for ever on a job that was preempted and not queued again. As failed, it is retried.
    scripts = {
        name: f"set -o pipefail\n{shlex.quote(real)} \"$@\" | sed 's/|PREEMPTED/|FAILED/'"
        for name in ("squeue", "sacct")
        if (real := shutil.which(name))
    }
    # The job-step plugin strips SLURM_CONF before it calls srun.
    if configuration := os.environ.get("SLURM_CONF"):
        scripts["srun"] = (
            f'export SLURM_CONF={shlex.quote(configuration)}\nexec {shlex.quote(shutil.which("srun") or "")} "$@"'
        )
    folder = (STATE / "slurm" / digest(scripts)).absolute()
    for name, script in scripts.items():
        if not (folder / name).exists():
            write_text(folder / name, f"#!/bin/bash\n{script}\n")
            (folder / name).chmod(0o755)
    os.environ["PATH"] = os.pathsep.join([str(folder), os.environ["PATH"]])
