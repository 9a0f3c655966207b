"""What a release stored must open in every later one, and must not be extracted again."""

import shutil
from pathlib import Path

import pandas as pd
import pytest
import yaml
from helpers import jobs_in, planned, read_all, results_of, snakemake, table_of

STORED = Path(__file__).parents[1] / "stored"
# The verdict's exact test gives other reasons and p-values.
CORRECTED = {"verdicts": ["reason"]}


def test_files_of_format_1_are_current_and_can_be_analysed(tmp_path):
    output = shutil.copytree(STORED / "format-1", tmp_path / "output")
    config = yaml.safe_load((output / "settings.yaml").read_text()) | {"output": str(output)}
    assert not planned(config).runs.missing
    results = results_of(config)
    assert read_all(output / "activations/tiny/basic_chart.h5")["hidden/image_mean"].shape == (3, 4, 16)
    assert set(table_of(results, "patching")["source"]) == {"table", "twin"}
    assert table_of(results, "knockout")["margin_change"].notna().all()


def model_files(folder):
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in folder.glob("output/**/tiny/*.h5")}


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(STORED / "first-release", tmp_path / "study")


def test_the_first_releases_folder_finishes_with_no_model_job_and_keeps_its_numbers(folder):
    before = model_files(folder)
    (folder / "output/tables/patching.csv").write_text("what other settings made")
    jobs = jobs_in(snakemake(folder, "--configfile", "settings.yaml"))
    assert not {"extract", "intervene"} & set(jobs)
    assert len(before) == 6
    assert model_files(folder) == before
    assert not (folder / "output/tables/patching.csv").exists()
    for path in (STORED / "first-release").rglob("*.csv"):
        old = pd.read_csv(path).drop(columns=CORRECTED.get(path.stem, []))
        new = pd.read_csv(folder / path.relative_to(STORED / "first-release"))
        pd.testing.assert_frame_equal(new[old.columns], old, rtol=0, atol=1e-6, obj=path.name)


def test_it_needs_no_weights_or_data(folder):
    for name in ("model", "output/data", "output/models"):
        shutil.rmtree(folder / name)
    jobs = jobs_in(snakemake(folder, "--configfile", "settings.yaml", "--dry-run"))
    assert "render" in jobs
    assert not {"extract", "intervene", "fetch_model"} & set(jobs)


def test_the_second_releases_folder_needs_no_model_work(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(STORED / "second-release", tmp_path / "study"))
    config = yaml.safe_load(Path("settings.yaml").read_text())
    assert not planned(config).runs.missing
