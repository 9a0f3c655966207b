"""What SLURM is asked for, as far as that can be seen without a cluster."""

import os
import subprocess
import sys

import pytest
from helpers import write_json

from routeprobe.core import layout
from routeprobe.core.errors import InputError
from routeprobe.plan.command_line import given_resources
from routeprobe.plan.slurm import require_submittable, wrap_commands
from routeprobe.plan.wiring import wire


@pytest.fixture(autouse=True)
def own_process_state(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", os.environ["PATH"])
    monkeypatch.setenv("ROUTEPROBE_TASKS_0", "")


def wrapped(tmp_path, monkeypatch, **scripts):
    (tmp_path / "bin").mkdir()
    for name, script in scripts.items():
        (tmp_path / "bin" / name).write_text(f"#!/bin/bash\n{script}\n")
        (tmp_path / "bin" / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}:{os.environ['PATH']}")
    wrap_commands()


@pytest.mark.parametrize(
    ("asked", "sent"),
    [
        (["--gres=gpu:a100:2", "--gpus=a100:2"], "--gres=gpu:a100:2 --wrap=a --gpus=1 b|-n1"),
        (["--gpus=2", "--gres=gpu:2"], "--gres=gpu:2 --wrap=a --gpus=1 b|-n1"),
        (["--gpus=a100:2"], "--gpus=a100:2 --wrap=a --gpus=1 b|-n1 --gpus=2"),
        (["--gres=scratch:10G", "--gpus=2"], "--gres=scratch:10G --gpus=2 --wrap=a --gpus=1 b|-n1 --gpus=2"),
    ],
)
def test_gpus_are_asked_for_once_in_the_job_and_in_its_step(asked, sent, tmp_path, monkeypatch):
    wrapped(tmp_path, monkeypatch, sbatch='printf "%s|" "$*"; srun -n1 --gpus=2', srun='printf %s "$*"')
    assert subprocess.check_output(["sbatch", *asked, "--wrap=a --gpus=1 b"], text=True) == sent


def test_slurm_conf_survives_the_plugins_and_a_preempted_job_counts_as_failed(tmp_path, monkeypatch):
    monkeypatch.setenv("SLURM_CONF", "/my site/slurm.conf")
    wrapped(tmp_path, monkeypatch, squeue='echo "$SLURM_CONF 7|PREEMPTED"')
    monkeypatch.delenv("SLURM_CONF")
    assert subprocess.check_output(["squeue"], text=True) == "/my site/slurm.conf 7|FAILED\n"


@pytest.mark.parametrize(
    "arguments",
    ["--profile site", "--profile=site/config.yaml", "--workflow-profile site", "--set-resources a:qos=max"],
)
def test_a_value_that_snakemake_would_run_is_refused_wherever_it_is_given(arguments, tmp_path, monkeypatch):
    write_json(tmp_path / "site/config.yaml", {"default-resources": ["qos=max", "slurm_partition='all'"]})
    monkeypatch.setattr(sys, "argv", ["snakemake", "paper", *arguments.split(), "-n"])
    with pytest.raises(InputError, match="submitted:\n  qos: Snakemake would run max as Python[^\n]*$"):
        require_submittable(given_resources())


def test_each_model_asks_for_its_own_gpus_and_one_on_the_cpu_keeps_off_their_nodes(monkeypatch):
    monkeypatch.setattr(sys, "argv", ["snakemake", "--profile", "slurm-a100"])
    config = {"models": ["qwen2.5-vl-7b", "qwen2.5-vl-32b", "internvl3-8b"]}
    study = wire(object(), config | {"model_registry": {"internvl3-8b": {"gpus": 0}}})
    asked = set()
    for marker in {study.schedule.step(path).inputs[0] for path in study.schedule.target("activations")}:
        _, rule, model, bundle = marker.split("/")
        job = study.model_job(layout.EXTRACTED if rule == "extract" else layout.RAN_ON_CPU)
        wildcards = {"model": model, "bundle": bundle}
        asked.add((rule, model, job.gpus(wildcards), job.megabytes(wildcards), job.minutes(wildcards, attempt=2)))
    assert asked == {
        ("extract", "qwen2.5-vl-7b", 1, 32_000, 360),
        ("extract", "qwen2.5-vl-32b", 2, 64_000, 720),
        ("model_on_cpu", "internvl3-8b", 0, 32_000, 360),
    }


@pytest.mark.parametrize(
    ("layers", "entry", "asked"),
    [
        (64, {}, (2, 64_000)),
        (64, {"layers": 64}, (1, 32_000)),
        (64, {"layers": 64, "gpus": 2}, (2, 64_000)),
        (128, {"layers": 128}, (4, 128_000)),
    ],
)
def test_a_config_that_is_here_makes_no_stated_entry_dearer(layers, entry, asked, tmp_path):
    sizes = {"hidden_size": 5120, "intermediate_size": 27648, "num_attention_heads": 40, "num_key_value_heads": 8}
    folder = write_json(tmp_path / "large/config.json", sizes | {"num_hidden_layers": layers}).parent
    registry = {"large": {"checkpoint": str(folder)} | entry}
    study = wire(object(), {"models": ["large"], "model_registry": registry, "formats": ["table"]})
    (marker,) = {study.schedule.step(path).inputs[0] for path in study.schedule.target("activations")}
    job, wildcards = study.model_job(layout.EXTRACTED), {"model": "large", "bundle": marker.split("/")[-1]}
    assert (job.gpus(wildcards), job.megabytes(wildcards)) == asked
