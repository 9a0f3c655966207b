"""What a release stored must open in every later one, and must not be extracted again."""

import shutil
from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from helpers import jobs_in, planned, read_all, results_of, snakemake, table_of
from reference import PlainModel

from routeprobe import repaired

STORED = Path(__file__).parents[1] / "stored"
REPAIR = "output/repairs/tiny/basic_chart.safetensors"
# These reasons are worded otherwise. No number differs.
CORRECTED = {"verdicts": ["reason"], "diagnosis": ["reason"]}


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


def assert_tables_are_kept(stored, folder):
    for path in stored.rglob("*.csv"):
        old, new = pd.read_csv(path), pd.read_csv(folder / path.relative_to(stored))
        assert set(old.columns) <= set(new.columns), path.name
        kept = old.columns.drop(CORRECTED.get(path.stem, []))
        pd.testing.assert_frame_equal(new[kept], old[kept], rtol=0, atol=1e-6, obj=path.name)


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
    assert_tables_are_kept(STORED / "first-release", folder)


def test_it_needs_no_weights_or_data(folder):
    for name in ("model", "output/data", "output/models"):
        shutil.rmtree(folder / name)
    jobs = jobs_in(snakemake(folder, "--configfile", "settings.yaml", "--dry-run"))
    assert "render" in jobs
    assert not {"extract", "intervene", "fetch_model"} & set(jobs)


def test_the_second_releases_folder_finishes_with_no_model_job_and_keeps_its_numbers_and_its_repair(tmp_path):
    folder = shutil.copytree(STORED / "second-release", tmp_path / "study")
    before = model_files(folder)
    jobs = jobs_in(snakemake(folder, "--configfile", "settings.yaml"))
    assert not {"extract", "intervene"} & set(jobs)
    assert len(before) == 8
    assert model_files(folder) == before
    assert jobs_in(snakemake(folder, "--configfile", "settings.yaml", "--dry-run")) == {}
    assert_tables_are_kept(STORED / "second-release", folder)
    assert_repair_gives_the_stored_margins(folder / REPAIR, folder)


def test_a_repair_that_the_second_release_saved_opens(tmp_path):
    folder = shutil.copytree(STORED / "second-release", tmp_path / "study")
    assert_repair_gives_the_stored_margins(folder / REPAIR, folder)


def assert_repair_gives_the_stored_margins(path, folder):
    with chdir(folder):
        plan = planned(yaml.safe_load(Path("settings.yaml").read_text()))
        run = next(one.run for one in plan.runs.distinct if one.run.path.startswith("interventions/repair"))
        stored, prompts = read_all(run.file), run.prompts(plan.dataset)[0]
        plain, held_out = PlainModel("model", run.images, do_image_splitting=False), stored["held_out"].nonzero()[0]
        with repaired(plain.model, path, "steering"):
            margins = [plain.margin(prompts[row]) for row in held_out]
    assert len(margins) >= 4
    np.testing.assert_allclose(margins, stored["margin_repaired/steering"][held_out], atol=1e-3)
