"""Files that a release stored must open in every later one, and must not be extracted again."""

import shutil
from pathlib import Path

import pytest
import yaml
from helpers import planned, read_all, run_analysis

from routeprobe.spreadsheet import read_csv


@pytest.mark.parametrize("stored", sorted((Path(__file__).parent / "stored").iterdir()), ids=lambda path: path.name)
def test_stored_results_are_current_and_can_be_analysed(stored, tmp_path):
    output = shutil.copytree(stored, tmp_path / "output")
    study = planned(yaml.safe_load((stored / "settings.yaml").read_text()) | {"output": str(output)})
    assert not study.has_stale_runs
    run_analysis(study, figures=False)
    assert read_all(study.result("tiny", "basic_chart"))["hidden/image_mean"].shape == (3, 4, 16)
    assert set(read_csv(study.table("patching"))["source"]) == {"table", "twin"}
    assert read_csv(study.table("knockout"))["margin_change"].notna().all()
