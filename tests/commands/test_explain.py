"""`routeprobe explain` and `responses`, as a user runs them."""

import subprocess
import sys

import pandas as pd
from helpers import jobs_in, snakemake, write_json

ROWS = [
    {"imgname": f"{chart}.png", "query": f"How tall is tree {tree}?", "answer": "40", "prediction": said}
    for chart in range(10)
    for tree, said in enumerate(["41", "40%", "70"])
]
WITHOUT_TORCH = "import sys; from routeprobe.cli import main; main(); assert 'torch' not in sys.modules"


def test_a_log_becomes_a_report_with_no_settings_and_no_torch(tmp_path):
    write_json(tmp_path / "my run.json", ROWS)
    command = [sys.executable, "-c", WITHOUT_TORCH, "explain", "my run.json"]
    printed = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stdout
    assert printed.endswith("The report is results/my-run/report.html\n")
    assert "33.33" in printed
    answers = pd.read_csv(tmp_path / "results/my-run/tables/answers.csv")
    assert answers[["is_right", "is_right_in_substance"]].sum().tolist() == [10, 20]


def test_the_workflow_follows_an_edited_log_and_otherwise_rests(tmp_path):
    write_json(tmp_path / "config.yaml", {"output": "out", "models": [], "responses": {"mine": "log.json"}})
    for rows, right in ((ROWS, 10), (ROWS[:-3], 9)):
        write_json(tmp_path / "log.json", rows)
        snakemake(tmp_path, "out/tables/answers.csv")
        assert pd.read_csv(tmp_path / "out/tables/answers.csv")["is_right"].sum() == right
    assert not jobs_in(snakemake(tmp_path, "out/tables/answers.csv", "--dry-run"))
