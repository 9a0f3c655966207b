"""The shipped profile and head script on a real SLURM."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from helpers import activations, copy_checkout, planned, run_study, run_tasks, tiny_config, write_json
from same_files import assert_same_files
from slurm_cluster import one_node_cluster, wait_for

from routeprobe.data.prepare import Prepare
from routeprobe.extract.tasks import Fetch, Measure
from routeprobe.store.shards import shard_of_rows

pytestmark = pytest.mark.slurm
QUICK_POLLING = ["--slurm-init-seconds-before-status-checks", "1", "--seconds-between-status-checks", "1"]


@pytest.fixture
def cluster():
    with one_node_cluster() as cluster:
        yield cluster


def study_config(tiny, output, **changes):
    registry = {
        "small": {"checkpoint": str(tiny("internvl")), "layers": 4, "gpus": 0},
        "large": {"checkpoint": str(tiny("qwen2_5_vl")), "layers": 4, "gpus": 2},
    }
    # The stand-in GPUs can be allocated but can't compute.
    extraction = {"device": "cpu", "batch_size": 1}
    config = tiny_config("", output, models=list(registry), model_registry=registry, extraction=extraction)
    return config | {"formats": ["basic_chart"], "chain_of_thought": False} | changes


def minutes(job):
    hours, rest, _ = job["TimeLimit"].split(":")
    return 60 * int(hours) + int(rest)


def test_the_study_runs_on_slurm_and_survives_a_preemption(cluster, tiny, tmp_path):
    folder = copy_checkout(tmp_path / "clone")
    changes = {"dataset": {"source": "synthetic", "limit": 32}, "generation": {"max_new_tokens": 40}}
    write_json(folder / "study.yaml", study_config(tiny, "results/study", **changes))
    profile = folder / "profiles/slurm-a100/config.yaml"
    profile.write_text(profile.read_text().replace("    gpu_model:", "    slurm_account: gpu-hours\n    gpu_model:"))
    command = [Path(sys.executable).with_name("snakemake"), "--profile", "slurm-a100", *QUICK_POLLING, "--cores", "1"]
    with (tmp_path / "head.log").open("w") as log:
        head = cluster.start(*command, "--configfile", "study.yaml", cwd=folder, stdout=log, stderr=subprocess.STDOUT)
    try:
        saved = folder / "results/study/activations/large/.saved/basic_chart"
        wait_for(lambda: len(list(saved.glob("*/*.npz"))) >= 3 or head.poll() is not None, "saved batches", 600)
        victim = next(j for j in cluster.jobs() if j["Comment"].startswith("rule_extract_wildcards_large"))
        urgent = ["--partition=urgent", "--gpus=2", "--mem=1", "--comment=urgent", "--output=/dev/null"]
        cluster.run("sbatch", *urgent, "--wrap=true", check=True)
        # Settings edited in mid-run must not reach the jobs that are still to come.
        write_json(folder / "study.yaml", study_config(tiny, "results/study", probe={"C": 1e-3}, **changes))
        assert head.wait(1500) == 0, (tmp_path / "head.log").read_text()[-4000:]
    finally:
        head.kill()

    jobs = [job for job in cluster.jobs() if job["Comment"] != "urgent"]
    for job in jobs:
        assert job["NumNodes"] == "1"
        assert Path(job["StdOut"]).exists(), "logs are kept"
        if job["Comment"] == victim["Comment"]:
            assert (job["Partition"], job["NumTasks"], job["Account"]) == ("gpu", "1", "gpu-hours")
            assert job["TresPerJob"].endswith("gpu:a100:2")
        else:
            assert (job["Partition"], job["Account"]) == ("cpu", "(null)")
            assert "gpu" not in job["TRES"] + job.get("TresPerJob", "")
    assert not any(re.match("rule_(fetch_model|link)", job["Comment"]) for job in jobs), "these run on the head's host"
    small = next(job for job in jobs if job["Comment"].startswith("rule_model_on_cpu_wildcards_small"))
    first, second = (job for job in jobs if job["Comment"] == victim["Comment"])
    assert (first["JobState"], second["JobState"], minutes(second)) == ("PREEMPTED", "COMPLETED", 2 * minutes(first))
    assert max(job["SubmitTime"] for job in (first, small)) < min(job["EndTime"] for job in (first, small)), (
        "model jobs are not limited to one at a time"
    )
    resumed_at = re.search(r"(\d+)/32", next(folder.glob("results/study/logs/extract/large/*")).read_text())
    assert 3 <= int(resumed_at[1]) < 32

    local = run_study(study_config(tiny, tmp_path / "local", **changes))
    tables = sorted(local.glob("tables/*.csv"))
    assert len(tables) > 10
    for table in tables:
        # Another number of threads moves float32 margins in their last digits.
        on_slurm = pd.read_csv(folder / "results/study/tables" / table.name)
        pd.testing.assert_frame_equal(on_slurm, pd.read_csv(table), rtol=0, atol=1e-4, obj=table.name)


def test_a_killed_shard_alone_runs_again_and_the_joined_file_is_that_of_one_job(cluster, tiny, tmp_path):
    folder = copy_checkout(tmp_path / "clone")
    registry = {"tiny": {"checkpoint": str(tiny("llava")), "layers": 4, "gpus": 1}}
    changes = {"dataset": {"source": "synthetic", "limit": 32}, "generation": {"max_new_tokens": 60}}
    config = study_config(tiny, folder / "results/study", models=["tiny"], model_registry=registry, **changes)
    config |= {"diagnosis": {"enabled": False}, "controls": {"enabled": False}}
    plan, target = run_tasks(planned(config), Prepare, Fetch), activations(config, "basic_chart")
    alone = config | {"output": str(shutil.copytree(plan.output, tmp_path / "alone"))}
    link = planned(alone).steps[str(target.relative_to(plan.output))].task
    second = [row for row, shard in enumerate(shard_of_rows(link.of.prompts(plan.dataset)[0], 2)) if shard == 1]

    write_json(folder / "config.yaml", config | {"extraction": config["extraction"] | {"jobs_per_model": 2}})
    command = [Path(sys.executable).with_name("snakemake"), target, "--profile", "slurm-a100", *QUICK_POLLING]
    with (tmp_path / "head.log").open("w") as log:
        head = cluster.start(*command, "--cores", "1", cwd=folder, stdout=log, stderr=subprocess.STDOUT)
    try:

        def saved_by_second():
            return [path for path in target.parent.glob(".saved/basic_chart/*/*.npz") if int(path.stem) in second]

        wait_for(lambda: len(saved_by_second()) >= 3 or head.poll() is not None, "saved batches", 600)
        victim = next(job for job in cluster.jobs() if job["Comment"].endswith("2of2"))
        cluster.run("scancel", victim["JobId"], check=True)
        Measure(output=link.output, runs=[link.of]).run(link.of.file)
        link.run(link.of.file)
        assert head.wait(900) == 0, (tmp_path / "head.log").read_text()[-4000:]
    finally:
        head.kill()

    jobs = sorted(cluster.jobs(), key=lambda job: (job["Comment"], int(job["JobId"])))
    assert [(job["JobState"], job["Partition"], job.get("TresPerJob", "")[-10:], minutes(job)) for job in jobs] == [
        ("COMPLETED", "gpu", "gpu:a100:1", 16),
        ("CANCELLED", "gpu", "gpu:a100:1", 16),
        ("COMPLETED", "gpu", "gpu:a100:1", 32),
        ("COMPLETED", "cpu", "", 60),
    ]
    assert jobs[1]["StartTime"] < jobs[0]["EndTime"]
    first_log, second_log = (path.read_text() for path in sorted(plan.output.glob("logs/extract/tiny/*")))
    assert "Waiting" not in first_log
    assert 3 <= int(re.search(r"(\d+)/16", second_log)[1]) < 16
    assert_same_files(link.output, plan.output)


def test_a_submitted_head_asks_for_gres_alone_and_a_job_with_no_gpu_says_so(cluster, tiny, tmp_path):
    folder = copy_checkout(tmp_path / "clone")
    (folder / ".venv").symlink_to(sys.prefix)
    config = study_config(tiny, folder / "results/study", extraction={})
    write_json(folder / "config.yaml", config)
    arguments = [activations(config, "claim_only", "large"), *QUICK_POLLING, "--retries", "0"]
    arguments += ["--set-resources", "extract:gres=gpu:a100:2", "extract:gpu_model=a100", "extract:slurm_partition=gpu"]
    head = cluster.run("sbatch", "--parsable", "profiles/slurm-a100/head.sbatch", *arguments, cwd=folder, check=True)
    wait_for(lambda: not cluster.run("squeue", "--noheader", f"--job={head.strip()}"), "the head job", 600)
    states = {job["Comment"].split("_")[1]: job["JobState"] for job in cluster.jobs() if "Comment" in job}
    assert states == {"prepare": "COMPLETED", "extract": "FAILED"}, next(folder.glob("routeprobe-head-*")).read_text()
    (asked,) = (job for job in cluster.jobs() if "extract" in job.get("Comment", ""))
    assert asked["TresPerNode"].endswith("gpu:a100:2")
    assert "TresPerJob" not in asked
    ending = next(folder.glob("routeprobe-head-*")).read_text().rpartition("routeprobe: a job failed: ")[2]
    assert "large asked for 2 GPU(s), but this job sees 0" in ending
