"""Diagnose trained models whose faults are known, and print known fault against diagnosis."""

import argparse
import json
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from benchmarks.faulty_models import KNOWN, train_models
from benchmarks.toy_charts import CHART_PROMPT, write_claims
from routeprobe.diagnosis import DIAGNOSES, STAGES

SNAKEFILE = Path(__file__).parents[1] / "Snakefile"
FORMAT = "basic_chart"


def write_settings(folder: Path, checkpoints: Sequence[Path], sets: int, seed: int) -> dict[str, Any]:
    """Return the study's settings, saved as `folder`/config.json with its claims and prompts."""
    claims = write_claims(folder, sets, seed)
    (folder / "system.txt").write_text("")
    (folder / "chart.txt").write_text(CHART_PROMPT)
    settings = {
        "output": str(folder / "results"),
        "dataset": {"source": "custom", "path": str(claims)},
        "models": [path.name for path in checkpoints],
        "model_registry": {
            path.name: {"checkpoint": str(path), "layers": _layer_count(path), "gpus": 0} for path in checkpoints
        },
        "formats": [FORMAT],
        "chain_of_thought": False,
        "prompts": {"system": str(folder / "system.txt"), "chart": str(folder / "chart.txt")},
        "generation": {"max_new_tokens": 4},
        "extraction": {"batch_size": 64, "batch_tokens": 4096},
        "controls": {"enabled": False},
    }
    (folder / "config.json").write_text(json.dumps(settings, indent=2))
    return settings


def run_study(folder: Path, settings: dict[str, Any]) -> pd.DataFrame:
    """Return the diagnosis table, from one run of the workflow on all models."""
    table = Path(settings["output"], "tables/diagnosis.csv")
    command = ["-m", "snakemake", table, "-s", SNAKEFILE, "--cores", "1", "--configfile", "config.json"]
    with (folder / "snakemake.log").open("w") as log:
        if subprocess.run([sys.executable, *command], cwd=folder, stdout=log, stderr=log).returncode:
            raise SystemExit(f"the workflow failed: see {log.name}")
    return pd.read_csv(table)


def _layer_count(checkpoint: Path) -> int:
    return json.loads((checkpoint / "config.json").read_text())["text_config"]["num_hidden_layers"]


def main(arguments: Sequence[str] | None = None) -> None:
    """Train the models, diagnose them and print the counts."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks.diagnosis", description=__doc__)
    parser.add_argument("--folder", type=Path, default=Path("results/faulty"), help="keeps the models and the study")
    parser.add_argument("--seeds", type=int, nargs="+", default=[4, 5, 6], help="the method was developed on 0 to 3")
    parser.add_argument("--sets", type=int, default=40)
    options = parser.parse_args(arguments)
    folder = options.folder.resolve()
    known = {path: fault for seed in options.seeds for path, fault in train_models(folder / "models", seed).items()}
    study = folder / f"seeds-{'-'.join(map(str, options.seeds))}-sets-{options.sets}"
    table = run_study(study, write_settings(study, list(known), options.sets, seed=options.seeds[0]))
    table["known"] = table["model"].map({path.name: fault for path, fault in known.items()})
    print(table[["model", *STAGES, "unparsed", "diagnosis"]].round(2).to_string(index=False))
    matrix = pd.crosstab(table["known"], table["diagnosis"])
    print(matrix.reindex(index=list(KNOWN.values()), columns=DIAGNOSES, fill_value=0).to_string())
    cleared = (table["diagnosis"] == "used") & (table["known"] != "used")
    print(f"{(table['known'] == table['diagnosis']).sum()} of {len(table)} right; {cleared.sum()} broken called used")


if __name__ == "__main__":
    main()
