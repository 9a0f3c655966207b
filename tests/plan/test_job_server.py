"""A job that the run's server forks for behaves as one in its own process does."""

import json
import os
import signal
import subprocess
import sys
from contextlib import contextmanager

import pytest
from helpers import ROOT, write_json
from slurm_cluster import wait_for

from routeprobe.job.client import ADDRESS
from routeprobe.job.launch import ONE_THREAD

TASK = """
import json, os, signal, time
from routeprobe.core.errors import InputError
from routeprobe.core.files import atomic
from routeprobe.core.task import Task

class Trial(Task):
    def run(self, target):
        print(json.dumps({"parent": os.getppid(), "word": os.environ.get("WORD")}))
        os.environ["WORD"] = "left behind"
        with atomic(target) as scratch:
            scratch.write_text("whole")
            if target.name == "refused":
                raise InputError("the cause")
            if target.name == "killed":
                os.kill(os.getpid(), signal.SIGKILL)
            if target.name == "slow":
                time.sleep(60)
"""
HEAD = f"""
import os, sys
from routeprobe.job.launch import launch_server
launch_server()
print(os.environ["{ADDRESS}"], flush=True)
sys.stdin.read()
"""


@contextmanager
def served(folder):
    """A stand-in for Snakemake with its server, and a function that starts a job as a rule does."""
    (folder / "trial.py").write_text(TASK)
    step = {"task": ["trial:Trial", {"output": "."}], "outputs": []}
    write_json(folder / "tasks.json", {"steps": dict.fromkeys(["done", "refused", "killed", "slow"], step)})
    options = {"cwd": folder, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    own = os.environ | ONE_THREAD | {"TMPDIR": "/tmp", "PYTHONPATH": ""}
    with subprocess.Popen([sys.executable, "-c", HEAD], stdin=subprocess.PIPE, env=own, **options) as head:
        inherited = own | {ADDRESS: head.stdout.readline().strip(), "PYTHONPATH": str(ROOT / "workflow")}

        def start(*arguments, **variables):
            command = [sys.executable, "-m", "routeprobe.job", "tasks.json", *arguments]
            return subprocess.Popen(command, env=inherited | variables, **options)

        yield head, start
        head.communicate()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("jobs")


@pytest.fixture(scope="module")
def start(folder):
    with served(folder) as (_, start):
        yield start


def seen_by(job):
    printed = job.communicate()[0]
    assert job.returncode == 0, printed
    return json.loads(printed)


def test_jobs_are_forks_of_one_server_and_share_no_state(start, folder):
    first, second = seen_by(start("done", WORD="mine")), seen_by(start("done"))
    assert first["parent"] == second["parent"] != os.getpid()
    assert (first["word"], second["word"], (folder / "done").read_text()) == ("mine", None, "whole")


def test_a_model_job_one_with_more_threads_and_one_with_no_server_run_in_their_own_process(start):
    jobs = [start("done", "lease"), start("done", OMP_NUM_THREADS="2"), start("done", **{ADDRESS: "gone"})]
    assert {seen_by(job)["parent"] for job in jobs} == {os.getpid()}


@pytest.mark.parametrize(("output", "cause"), [("refused", "the cause"), ("killed", "its process was killed")])
def test_a_failure_ends_with_its_cause(start, folder, output, cause):
    job = start(output)
    assert job.communicate()[0].splitlines()[-1].startswith(f"routeprobe: a job failed: {cause}")
    assert job.returncode == 1
    assert not (folder / output).exists()


def test_a_cancelled_job_stops_and_leaves_no_file(start, folder):
    job = start("slow")
    wait_for(lambda: list(folder.glob(".slow.*")), "the job's scratch file")
    job.kill()
    job.communicate(timeout=30)  # The fork holds the pipe for as long as it lives.
    assert not list(folder.glob("*slow*"))


def test_the_server_ends_when_snakemake_is_killed(tmp_path):
    with served(tmp_path) as (head, start):
        assert seen_by(start("done"))["parent"] != os.getpid()
        head.send_signal(signal.SIGKILL)
        assert head.stdout.read() == "", "the server holds this pipe for as long as it lives"
        assert seen_by(start("done"))["parent"] == os.getpid()
