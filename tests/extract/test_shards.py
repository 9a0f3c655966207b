"""Conditions that are split into shards give the files of one job, and no shard does or waits for another's work."""

import shutil
import sys
from collections import Counter
from pathlib import Path

import h5py
import numpy as np
import pytest
import torch
from helpers import (
    SHORT_PROMPTS,
    activations,
    custom,
    inline_claims,
    make_prompt,
    planned,
    read_all,
    run_models,
    tiny_config,
)
from measuring import ModelWork
from same_files import assert_same_files

from routeprobe import open_activations
from routeprobe.core import layout
from routeprobe.core.errors import InputError
from routeprobe.extract import job
from routeprobe.extract.tasks import JoinShards, Measure, MeasureShard
from routeprobe.plan.wiring import wire
from routeprobe.store.saved_work import Batches
from routeprobe.store.shards import shard_of_rows
from routeprobe.trials.job import MeasureAndTry

CLAIMS = 12
LEAN = {"prompts": SHORT_PROMPTS, "chain_of_thought": False, "controls": {"enabled": False}}
PLAIN = LEAN | {"diagnosis": {"enabled": False}}


def in_jobs(config, count):
    return config | {"extraction": {"jobs_per_model": count, "batch_size": 1}}


def due(config, kind=Measure):
    return [step.task for step in planned(config).steps.values() if step.is_due and isinstance(step.task, kind)]


def run_until(task, batches, monkeypatch):
    """Run a job, and stop it once it has saved so many batches."""
    save, saved = Batches.save, []

    def save_and_stop(*arguments):
        saved.append(save(*arguments))
        if len(saved) == batches:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Batches, "save", save_and_stop)
        with pytest.raises(KeyboardInterrupt):
            task.run(Path())


@pytest.fixture(scope="module")
def one_job(tiny, tmp_path_factory):
    """The settings of a finished study, whose conditions are `table` and `claim_only`."""
    folder = tmp_path_factory.mktemp("one-job")
    dataset = custom(folder / "claims.json", inline_claims(CLAIMS))
    config = tiny_config(tiny("llava"), folder / "out", dataset=dataset, formats=["table"], **PLAIN)
    run_models(config)
    return config


@pytest.fixture
def config(one_job, tmp_path):
    """The same study, before any model job."""
    shutil.copytree(one_job["output"], tmp_path / "out", ignore=shutil.ignore_patterns("activations"))
    return one_job | {"output": str(tmp_path / "out")}


@pytest.fixture
def work(monkeypatch):
    return ModelWork(monkeypatch)


def test_shards_are_even_and_keep_the_rows_of_one_image_or_table_together():
    sizes = [9, 1, 4, 4, 2, 7, 1, 3, 5]
    prompts = [make_prompt("", image=f"{n}.png") for n, size in enumerate(sizes[:5]) for _ in range(size)]
    prompts += [make_prompt("", table=f"table {n}") for n, size in enumerate(sizes[5:]) for _ in range(size)]
    prompts = prompts[::2] + prompts[1::2]
    shards = shard_of_rows(prompts, 3)
    assert Counter(shards) == {0: 12, 1: 12, 2: 12}
    assert len(set(zip(prompts, shards, strict=True))) == len(sizes)
    assert set(shard_of_rows(prompts, 10**9)) == set(range(len(sizes)))


def test_claims_with_follow_ups_and_image_states_are_as_from_one_job(tiny, tmp_path, work):
    config = tiny_config(tiny("llava"), tmp_path / "one", formats=["basic_chart"], answers={"follow_up": True}, **LEAN)
    one, read = run_models(config), Counter(work.read)
    shutil.copytree(one / "data", tmp_path / "two/data")
    work.forget()
    two = run_models(config | {"output": str(tmp_path / "two"), "extraction": {"jobs_per_model": 2}})
    assert (work.loads, Counter(work.read)) == (2, read)
    assert_same_files(one, two)
    with open_activations(two / "activations/tiny/basic_chart.h5") as file:
        assert "image_states" in file
        assert np.isfinite(file["follow_up_margin"][:]).any()


def test_questions_are_as_from_one_job_and_their_sets_and_trials_follow_the_join(tiny, tmp_path, work):
    questions = [
        {"id": tree + height, "question": f"What is the height of {tree}?", "answer": height}
        | {"table_column_names": ["Tree", "Height"], "table_content_values": rows}
        for rows in ([["Oak", "80"], ["Elm", "30"]], [["Oak", "75"], ["Elm", "20"]])
        for tree, height in rows
    ]
    changes = {"dataset": custom(tmp_path / "questions.json", questions), "formats": ["table"]}
    changes |= {"errors": {"enabled": False}, "diagnosis": {"sets": 8}, "generation": {"max_new_tokens": 1}}
    config = tiny_config(tiny("llava"), tmp_path / "one", **changes)
    one, read = run_models(config), Counter(work.read)
    work.forget()
    config |= {"output": str(tmp_path / "two"), "extraction": {"jobs_per_model": 2}}
    kinds = [type(task) for task in due(config | {"errors": {"enabled": True}})]
    assert kinds == [MeasureShard] * 2 + [JoinShards, Measure, MeasureAndTry]
    assert_same_files(one, run_models(config))
    assert Counter(work.read) == read


def test_only_a_killed_shards_rows_are_left_under_any_number_of_jobs(config, one_job, work, monkeypatch):
    first, killed, last = due(in_jobs(config, 3), MeasureShard)
    first.run(Path())
    run_until(killed, 1, monkeypatch)
    last.run(Path())
    jobs = {count: [task.number for task in due(in_jobs(config, count), MeasureShard)] for count in (1, 2, 3, 6)}
    assert jobs == {1: [], 2: [0, 1], 3: [1], 6: [1, 4]}
    single = config | {"output": str(shutil.copytree(config["output"], Path(config["output"]).with_name("single")))}
    assert_same_files(one_job["output"], run_models(in_jobs(config, 2)))
    assert Counter(work.read) == {f"c{number}": 2 for number in range(CLAIMS)}
    assert not due(in_jobs(config, 5))
    work.forget()
    assert_same_files(one_job["output"], run_models(single))
    assert len(work.read) == 2 * CLAIMS // 3 - 1


def test_shards_take_over_from_a_single_job_that_was_killed(config, one_job, work, monkeypatch):
    run_until(*due(in_jobs(config, 1)), CLAIMS + 8, monkeypatch)
    shards = due(in_jobs(config, 3), MeasureShard)
    assert (sum(task.prompts for task in shards), min(task.prompts for task in shards) > 0) == (4, True)
    assert_same_files(one_job["output"], run_models(in_jobs(config, 3)))
    assert len(work.read) == 2 * CLAIMS


def test_the_join_needs_neither_the_shards_gpu_nor_their_model(config, work, monkeypatch):
    config["model_registry"] = {"tiny": config["model_registry"]["tiny"] | {"gpus": 1}}
    load = job.load_model
    with monkeypatch.context() as node:
        node.setattr(torch.cuda, "device_count", lambda: 1)
        node.setattr(torch.cuda, "mem_get_info", lambda _: (10**9, 10**9))
        node.setattr(torch.cuda, "get_device_name", lambda _: "A100")
        node.setattr(job, "load_model", lambda name, files, placement: load(name, files, placement._replace(gpus=0)))
        for task in due(in_jobs(config, 2), MeasureShard):
            task.run(Path())
    assert [type(task) for task in due(in_jobs(config, 5))] == [JoinShards]
    run_models(in_jobs(config, 5))
    assert work.loads == 2
    with open_activations(activations(config, "table")) as file:
        assert [file.attrs[name] for name in ("device", "dtype", "hardware")] == ["cuda", "bfloat16", "A100"]


def test_a_lost_batch_stops_the_join_and_is_made_by_the_next_run(config, one_job, work):
    config = in_jobs(config, 2)
    *shards, join = due(config)
    shards[0].run(Path())
    with pytest.raises(InputError, match="is gone. Run again"):
        join.run(Path())
    shards[1].run(Path())
    next(Path(config["output"]).glob("activations/tiny/.saved/table/*/000003.npz")).write_bytes(b"cut")
    with pytest.raises(InputError, match="is gone. Run again"):
        join.run(Path())
    work.forget()
    assert_same_files(one_job["output"], run_models(config))
    assert work.read == ["c3"]


def test_no_shard_gets_a_job_for_rows_that_earlier_files_hold(config, one_job, tmp_path, work):
    assert len(due(in_jobs(config, 100), MeasureShard)) == CLAIMS // 2
    shutil.copytree(Path(one_job["output"], "activations"), Path(config["output"], "activations"))
    claims = inline_claims(CLAIMS)
    claims[3]["claim"] = "Other words."
    config = in_jobs(config, 6) | {"dataset": custom(tmp_path / "claims.json", claims)}
    assert [type(task) for task in due(config)] == [Measure]
    claims[8]["claim"] = "Yet other words."
    custom(tmp_path / "claims.json", claims)
    assert [(task.number, task.prompts) for task in due(config, MeasureShard)] == [(1, 2), (4, 2)]
    assert len(due(config | {"generation": {"max_new_tokens": 4}}, MeasureShard)) == 6
    run_models(config)
    assert work.read == ["c3", "c3", "c8", "c8"]
    assert not due(config)


def test_rows_that_the_plan_wrongly_takes_for_known_are_measured(config, one_job, tmp_path, work):
    """Only a job finds out that the earlier files were made in another precision."""
    shutil.copytree(Path(one_job["output"], "activations"), Path(config["output"], "activations"))
    for path in Path(config["output"]).rglob("*.h5"):
        with h5py.File(path, "r+") as file:
            file.attrs["dtype"] = "bfloat16"
    config = in_jobs(config, 8) | {"dataset": custom(tmp_path / "claims.json", inline_claims(CLAIMS + 4))}
    assert [task.number for task in due(config, MeasureShard)] == [6, 7]
    run_models(config)
    assert Counter(work.read) == {f"c{number}": 2 for number in range(CLAIMS + 4)}


def test_a_row_that_was_only_read_is_answered_once_the_file_with_its_response_is_gone(config, one_job):
    shutil.copytree(Path(one_job["output"], "activations"), Path(config["output"], "activations"))
    config = in_jobs(config, 2) | {"answers": {"prefix": ""}}
    due(config, MeasureShard)[0].run(Path())
    for path in list(Path(config["output"]).rglob("*.h5")):
        path.unlink()
    run_models(config)
    found, expected = (read_all(activations(one, "table"))["response"] for one in (config, one_job))
    assert found.tolist() == expected.tolist()


def test_a_shard_asks_for_the_time_of_its_size_and_the_join_for_no_gpu(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["snakemake", "--profile", "slurm-a100"])
    monkeypatch.setenv("PATH", "")
    monkeypatch.setenv("ROUTEPROBE_TASKS_0", "")
    config = {"models": ["qwen2.5-vl-7b"], "formats": ["table"], **PLAIN}
    config["dataset"] = custom(tmp_path / "claims.json", inline_claims(640))
    for count, minutes in ((2, 15 + 20), (4, 15 + 10)):
        study = wire(object(), in_jobs(config, count))
        (joined,) = study.schedule.step("activations/qwen2.5-vl-7b/table.h5").inputs
        markers = [name for name in study.schedule.step(joined).inputs if name.startswith(layout.MARKERS)]
        shard = study.model_job(layout.EXTRACTED)
        bundles = [{"model": "qwen2.5-vl-7b", "bundle": Path(marker).name} for marker in markers]
        assert [(shard.gpus(one), shard.minutes(one, attempt=1)) for one in bundles] == [(1, minutes)] * count
        assert joined.startswith("markers/join_shards/")
