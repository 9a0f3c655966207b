"""What is in `output` is always one run's results."""

import os
import shutil

import h5py
import pandas as pd
import pytest
import torch
from helpers import change, dry_run, planned, real_run, run_tasks, snakemake, tiny_config, wildcards
from safetensors.torch import load_file, save_file

from routeprobe.config.checkpoint import remember_weights, weights_fingerprint
from routeprobe.config.models import ModelSettings
from routeprobe.data.prepare import Prepare
from routeprobe.extract.tasks import Fetch, Measure
from routeprobe.plan.output_folder import lock_output

PROBE_TABLE = "my results/tables/probe_layers.csv"


def published(folder):
    output = folder / "my results"
    paths = [*output.glob("tables/*"), *output.glob("figures/**/*.*"), *output.glob("*.html")]
    return {str(path.relative_to(output)): path.read_bytes() for path in paths}


def test_results_of_other_settings_go_and_come_back_without_a_fit(study, finished):
    (study / "my results/tables/mine.csv").write_text("my own notes")
    before = published(study)
    change(study, probe={"C": 0.001}, chain_of_thought=False, controls={"enabled": False})
    assert "extract" not in real_run(study, PROBE_TABLE)
    after = published(study)
    assert after["tables/probe_layers.csv"] != before["tables/probe_layers.csv"]
    assert after["tables/mine.csv"] == b"my own notes"
    assert not {"tables/verdicts.csv", "tables/cot_ablation.csv", "figures/protocols.png", "report.html"} & set(after)

    shutil.copy(finished / "study.yaml", study)
    shutil.rmtree(study / ".snakemake")
    assert {rule.split("_")[0] for rule in real_run(study)} <= {"start", "prepare", "publish", "all"}
    assert published(study) == before
    assert dry_run(study) == {}


def test_a_dry_run_changes_nothing(study):
    def state():
        paths = (study / "my results").rglob("*")
        return {path: (path.stat().st_mtime_ns, path.stat().st_ctime_ns) for path in paths}

    shutil.rmtree(study / "my results/activations/tiny/.saved")
    before = state()
    change(study, probe={"C": 3}, generation={"max_new_tokens": 2}, controls={"enabled": False})
    assert "extract" in dry_run(study)
    snakemake(study, "--configfile", "study.yaml", "--delete-all-output", "--dry-run")
    assert state() == before


def test_files_cut_short_are_made_again(study):
    before, output = published(study), study / "my results"
    chart = next(output.glob("data/images/drawn-*"))
    for path in (study / PROBE_TABLE, output / "report.html", chart):
        os.truncate(path, path.stat().st_size // 2)
    assert not {"extract", "probe"} & set(real_run(study))
    assert published(study) == before
    assert chart.read_bytes().endswith(b"IEND\xaeB`\x82")
    assert dry_run(study) == {}


def test_an_edited_claim_reaches_the_tables(study):
    (study / "claims.json").write_text((study / "claims.json").read_text().replace("A is above 1.", "Other words."))
    change(study, formats=["table"], controls={"enabled": False})
    real_run(study, "my results/tables/predictions.csv")
    predictions = pd.read_csv(study / "my results/tables/predictions.csv")
    assert predictions.query("claim == 'Other words.'")["format"].tolist() == ["table", "claim_only"]


def test_a_probe_file_cut_short_is_fitted_again(study):
    os.truncate(next(study.glob("my results/store/probe/tiny/table/*.npz")), 300)
    jobs = dry_run(study)
    assert (wildcards(jobs, "probe"), wildcards(jobs)) == ({"table"}, set())


def test_activations_copied_over_earlier_ones_are_probed_again(study, tmp_path):
    here = study / "my results/activations/tiny/table.h5"
    with h5py.File(other := shutil.copy(here, tmp_path), "r+") as file:
        file["hidden/mean"][1] += 1
    os.utime(other, (0, 0))
    # As `rsync -a` does: a new file with the old time is renamed over the one that is there.
    os.replace(other, here)
    jobs = dry_run(study)
    assert (wildcards(jobs, "probe"), wildcards(jobs)) == ({"table"}, set())


def test_copied_activations_are_probed_with_no_weights_or_data(finished, tmp_path):
    # As a release without the diagnosis left them.
    left_out = shutil.ignore_patterns(".saved", "sets_*")
    shutil.copytree(finished / "my results/activations", tmp_path / "my results/activations", ignore=left_out)
    shutil.copy(finished / "study.yaml", tmp_path)
    assert not {"prepare", "fetch_model", "extract"} & set(real_run(tmp_path))
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / PROBE_TABLE), pd.read_csv(finished / PROBE_TABLE))
    assert set(pd.read_csv(tmp_path / "my results/tables/diagnosis.csv")["diagnosis"]) == {"inconclusive"}
    assert "weights or the dataset are missing here" in (tmp_path / "my results/report.html").read_text()
    change(tmp_path, dataset={"path": "mistyped.json"})
    assert "mistyped.json does not exist" in snakemake(tmp_path, "--configfile", "study.yaml", check=False)


def test_weights_replaced_while_a_job_is_queued_are_refused(tiny, tmp_path):
    folder = shutil.copytree(tiny("llava"), tmp_path / "model")
    plan = run_tasks(planned(tiny_config(folder, tmp_path / "out", formats=["table"])), Prepare, Fetch)
    save_file({name: -w for name, w in load_file(folder / "model.safetensors").items()}, folder / "model.safetensors")
    with pytest.raises(ValueError, match="the weights of tiny changed after this run was planned"):
        run_tasks(plan, Measure)
    assert not list(tmp_path.rglob("*.h5"))


def test_any_change_to_a_large_checkpoint_is_seen(tmp_path):
    model, path = ModelSettings(checkpoint=str(tmp_path), layers=1), tmp_path / "model.safetensors"
    tensors = {"a": torch.ones(5_000_003), "b": torch.ones(2), "c": torch.ones(4_000_000)}
    save_file(tensors, path)
    first, times = weights_fingerprint(model, tmp_path / "out"), path.stat()
    remember_weights(first, tmp_path / "out")
    save_file(tensors | {"b": torch.zeros(2)}, path)
    os.utime(path, ns=(times.st_atime_ns, times.st_mtime_ns))
    assert weights_fingerprint(model, tmp_path / "out")["weights"] != first["weights"]
    save_file(tensors, path)
    assert weights_fingerprint(model, tmp_path / "out") == first


def test_a_second_working_folder_cant_write_the_same_output(study):
    before, lock = published(study), lock_output(study / "my results")
    change(study, probe={"C": 3})
    try:
        printed = snakemake(study, "--configfile", "study.yaml", check=False)
    finally:
        lock.release()
    assert "another run is writing" in printed
    assert "Traceback" not in printed
    assert published(study) == before


def test_clean_frees_what_the_settings_do_not_use(study, command, monkeypatch):
    monkeypatch.chdir(study)
    output, before = study / "my results", published(study)
    command("clean", "--configfile", "study.yaml", "--model-work")
    assert published(study) == before
    assert dry_run(study) == {}

    change(study, chain_of_thought=False, probe={"C": 2})
    command("clean", "--configfile", "study.yaml")
    assert not list(output.glob("store/probe/*"))
    assert (output / "activations/tiny/basic_chart_cot.h5").exists()
    command("clean", "--configfile", "study.yaml", "--model-work")
    assert not list(output.glob("activations/**/*basic_chart_cot*"))
    assert "extract" not in dry_run(study)
