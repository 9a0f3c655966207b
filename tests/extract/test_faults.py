"""Extraction under signals, a full disk, a second job, a cluster's file systems and no network."""

import errno
import multiprocessing
import os
import random
import resource
import shutil
import signal
import socket
import sys
from functools import partial
from pathlib import Path
from unittest import mock

import h5py
import numpy as np
import pytest
import torch
from helpers import ROOT, planned, read_all, run_tasks, tiny_config

from routeprobe import open_activations
from routeprobe.core.errors import exit_with_message
from routeprobe.data.prepare import Prepare
from routeprobe.extract import measure
from routeprobe.extract.tasks import Fetch, Measure
from routeprobe.model.batching import plan_batches

BATCH = 2
CLAIMS = 8
KILLS = 12
FILE = "activations/tiny/basic_chart.h5"
# Forked from a process that has already imported torch, a job starts in milliseconds.
processes = multiprocessing.get_context("forkserver")
processes.set_forkserver_preload(["warm_model_job"])


def extract(config, sabotage=None):
    """The job of one file, noting each claim that it starts to measure."""
    plan, read_claims = planned(config), measure.read_claims

    def noted(slots, first, openings, batch):
        with open(plan.output / "measured", "a") as file:
            file.writelines(f"{encoded.prompt.claim_id}\n" for encoded in batch)
        return read_claims(slots, first, openings, batch)

    measure.read_claims = noted
    if sabotage:
        sabotage()
    with exit_with_message():
        link = plan.steps[FILE].task
        Measure(output=plan.output, runs=[link.of]).run(plan.output / FILE)
        link.run(plan.output / FILE)


def in_a_process(config, sabotage=None):
    process = processes.Process(target=extract, args=(config, sabotage))
    with mock.patch.dict(os.environ, PYTHONPATH=str(ROOT / "tests")):  # The server does not inherit `sys.path`.
        process.start()
    return process


def exit_code(process):
    process.join(120)
    return process.exitcode


def die_at_call(count, number, tally=None):
    """Send this process a signal at the count-th call that the package's saving and measuring code makes."""
    watched = ("saved_work.py", "store/keyed.py", "core/files.py", "store/activations.py", "measure.py")

    def watch(frame, event, _):
        nonlocal count
        if (
            event == "c_call"
            and frame.f_code.co_filename.endswith(watched)
            and "routeprobe" in frame.f_code.co_filename
        ):
            count -= 1
            if tally:
                os.write(tally_file, b".")
            if count == 0:
                os.kill(os.getpid(), number)

    tally_file = tally and os.open(tally, os.O_WRONLY | os.O_CREAT)
    sys.setprofile(watch)


def limit_file_size(size):
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    sys.stderr = sys.stdout = open(os.devnull, "w")  # noqa: SIM115
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))


@pytest.fixture(scope="module")
def prepared(tmp_path_factory, tiny):
    config = tiny_config(tiny("llava"), tmp_path_factory.mktemp("prepared"), extraction={"batch_size": BATCH})
    run_tasks(planned(config), Prepare, Fetch)
    return config


def fresh(config, folder):
    return config | {"output": str(shutil.copytree(config["output"], folder))}


def result(config):
    return Path(config["output"], FILE)


def measured(config):
    return Path(config["output"], "measured").read_text().split()


@pytest.fixture(scope="module")
def unbroken(prepared, tmp_path_factory):
    folder = tmp_path_factory.mktemp("unbroken")
    config = fresh(prepared, folder / "run")
    assert exit_code(in_a_process(config, partial(die_at_call, 0, 0, folder / "calls"))) == 0
    return read_all(result(config)), (folder / "calls").stat().st_size, result(config)


def assert_resumes(config, expected):
    if result(config).exists():
        np.testing.assert_equal(read_all(result(config)), expected)
        result(config).unlink()  # As Snakemake does to a failed job's output.
    assert exit_code(in_a_process(config)) == 0
    np.testing.assert_equal(read_all(result(config)), expected)
    assert CLAIMS <= len(measured(config)) <= CLAIMS + BATCH


@pytest.mark.parametrize("seed", range(KILLS))
def test_a_kill_loses_nothing(seed, prepared, unbroken, tmp_path):
    expected, calls, _ = unbroken
    config, number = fresh(prepared, tmp_path / "run"), [signal.SIGKILL, signal.SIGTERM][seed % 2]
    point = 1 + int((seed + random.Random(seed).random()) * (calls - 1) / KILLS)
    assert exit_code(in_a_process(config, partial(die_at_call, point, number))) == -number
    assert_resumes(config, expected)


@pytest.mark.parametrize("room", [5000, 60_000], ids=["saving a batch", "joining the batches"])
def test_a_full_disk_loses_nothing(room, prepared, unbroken, tmp_path):
    config = fresh(prepared, tmp_path / "run")
    assert exit_code(in_a_process(config)) == 0
    shutil.rmtree(result(config).parent)  # The image cache stays, so that it is not what fills the disk.
    Path(config["output"], "measured").unlink()
    assert exit_code(in_a_process(config, partial(limit_file_size, room))) == 1
    assert len(measured(config)) == (BATCH if room == 5000 else CLAIMS)
    assert not result(config).exists()
    assert_resumes(config, unbroken[0])


def test_two_jobs_on_one_output_do_the_work_once(prepared, unbroken, tmp_path):
    config = fresh(prepared, tmp_path / "run")
    assert [exit_code(process) for process in [in_a_process(config), in_a_process(config)]] == [0, 0]
    np.testing.assert_equal(read_all(result(config)), unbroken[0])
    assert len(measured(config)) == CLAIMS


def test_unfinished_work_is_not_reused_under_other_settings_and_is_kept_for_a_return(prepared, unbroken, tmp_path):
    config = fresh(prepared, tmp_path / "run")
    exit_code(in_a_process(config, partial(die_in, "write_activations")))
    assert len(measured(config)) == CLAIMS
    assert exit_code(in_a_process(config | {"generation": {"max_new_tokens": 1}})) == 0
    assert len(measured(config)) == 2 * CLAIMS
    assert set(read_all(result(config))["tokens/generated"]) == {1}
    assert exit_code(in_a_process(config)) == 0
    assert len(measured(config)) == 2 * CLAIMS
    np.testing.assert_equal(read_all(result(config)), unbroken[0])


def die_in(function):
    sys.setprofile(lambda frame, *_: frame.f_code.co_name == function and os.kill(os.getpid(), signal.SIGKILL))


def refuse(module, name, number):
    def refused(*arguments, **options):
        raise OSError(number, os.strerror(number))

    setattr(sys.modules[module], name, refused)


@pytest.mark.parametrize(
    "refusal", [("os", "link", errno.EPERM), *(("fcntl", "flock", number) for number in (37, 38, 524))], ids=str
)
def test_a_file_system_with_no_links_or_locks(refusal, prepared, unbroken, tmp_path):
    config = fresh(prepared, tmp_path / "run")
    assert exit_code(in_a_process(config, partial(refuse, *refusal))) == 0
    np.testing.assert_equal(read_all(result(config)), unbroken[0])


def test_the_marker_of_a_job_killed_on_another_node_does_not_hang_the_next(prepared, unbroken, tmp_path):
    config = fresh(prepared, tmp_path / "run")
    exit_code(in_a_process(config, partial(die_in, "write_activations")))
    (marker,) = Path(config["output"]).rglob("lease")
    assert socket.gethostname() in marker.read_text()
    marker.write_text(marker.read_text().replace(socket.gethostname(), "another-node"))
    os.utime(marker, (0, 0))
    assert_resumes(config, unbroken[0])


def offline_with_cuda():
    """Any use of the network ends the process. Loading sees a CUDA device, and so asks for kernels if it may."""
    from transformers import modeling_utils

    sys.addaudithook(lambda event, _: event in ("socket.connect", "socket.getaddrinfo") and os._exit(3))
    os.environ.pop("HF_HUB_OFFLINE", None)
    kernelize = modeling_utils.kernelize
    modeling_utils.kernelize = lambda model, **_: kernelize(model, device_map={"": "cuda"})
    torch.cuda.is_available = lambda: True
    torch.cuda.get_device_capability = lambda *_: (8, 0)


def test_a_model_job_makes_no_network_call(prepared, unbroken, tmp_path):
    config = fresh(prepared, tmp_path / "run")
    assert exit_code(in_a_process(config, offline_with_cuda)) == 0
    np.testing.assert_equal(read_all(result(config)), unbroken[0])


def test_batches_keep_to_both_budgets_and_keep_an_images_claims_together():
    lengths, images = [10, 50, 12, 48, 200, 11], ["a", "b", "a", "b", "c", "a"]
    assert plan_batches(lengths, images, size=2, tokens=100) == [[4], [1, 3], [2, 5], [0]]


def test_a_file_holds_its_layout_and_provenance(unbroken):
    with open_activations(unbroken[2]) as file:
        assert file["hidden/mean"].shape == (5, CLAIMS, 32)
        assert file["hidden/mean"].dtype == np.float32
        assert file["attention/image_ratio"].shape == (4, CLAIMS)
        assert file["claim"].asstr()[0] in file["prompt"].asstr()[0]
        assert file.attrs["format_version"] == 1
        assert file.attrs["dtype"] == "float32"
        assert len(file.attrs["revision"]) == 16
        assert '"repetition_penalty": 1.0' in file.attrs["decoding"]
        assert torch.__version__.split("+")[0] in file.attrs["versions"]
        assert "Use the provided image" in file.attrs["prompt_template"]


def test_a_newer_format_is_refused_by_name(unbroken, tmp_path):
    with h5py.File(shutil.copy(unbroken[2], tmp_path / "newer.h5"), "r+") as file:
        file.attrs["format_version"] = 2
    with pytest.raises(ValueError, match="newer.h5 has format_version 2"):
        open_activations(tmp_path / "newer.h5")


def test_a_file_that_a_notebook_has_open_is_read(unbroken):
    with h5py.File(unbroken[2]), open_activations(unbroken[2]) as file:
        assert len(file["label"]) == CLAIMS


def test_a_probe_refuses_a_file_that_an_earlier_runs_job_wrote(prepared, unbroken, tmp_path):
    config = fresh(prepared, tmp_path / "run") | {"generation": {"max_new_tokens": 1}, "formats": ["basic_chart"]}
    plan = planned(config)
    result(config).parent.mkdir(parents=True)
    shutil.copy(unbroken[2], result(config))
    with pytest.raises(ValueError, match="basic_chart.h5 changed after this run was planned"):
        plan.studies["main"].activations["tiny"]["basic_chart"].open(plan.output)
