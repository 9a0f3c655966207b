"""Explain the wrong answers of trained models whose faults are known, and print planted cause against named cause."""

import argparse
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

from benchmarks.harness import snakemake
from benchmarks.planted_causes_task import ASKS, CAUSES, HELD_OUT, Faults, charts_of, held_out, table_of, wording_of
from benchmarks.planted_causes_training import train_model

BAR = 0.9
NONE_PLANTED = "none planted"
SKILLS = {"question": ("read", "difference", "compare", "highest", "lowest"), "claim": ("claim",)}
_ONE_THREAD = ("--max-threads", "1")  # On so small a model, further threads only wait for each other.


def write_study(folder: Path, checkpoint: Path, seed: int, kind: str, charts: int) -> dict[str, Any]:
    """Return the settings of a study of questions or claims, saved in `folder` with its data and templates.

    planted.csv has each taught reply and its cause. The study does not read it.
    """
    faults, wording, all_values = Faults.of(seed), wording_of(seed), held_out(seed)[:charts]
    (folder / "charts").mkdir(parents=True, exist_ok=True)
    records, planted = [], []
    for values, pixels in zip(all_values, charts_of(all_values, np.random.default_rng([seed, 1])), strict=True):
        name, table = "".join(map(str, values)), table_of(values)
        Image.fromarray(pixels).save(folder / f"charts/{name}.png")
        evidence = {
            "basic_chart": f"charts/{name}.png",
            "table_column_names": table.columns,
            "table_content_values": table.rows,
        }
        for ask in (ask for ask in ASKS if ask.skill in SKILLS[kind]):
            id = "-".join(map(str, (ask.skill, *ask.trees, name)))
            stated = {"answer" if kind == "question" else "label": ask.answer(values)}
            records.append({"id": id, kind: wording.text(ask)} | stated | evidence)
            planted.append((id, faults.reply(ask, values, is_chart=True), faults.cause(ask, values) or NONE_PLANTED))
    (folder / "data.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))
    pd.DataFrame(planted, columns=["id", "taught", "planted"]).to_csv(folder / "planted.csv", index=False)
    templates = {
        "system": "",
        "chart": wording.chart.format(f"{{{kind}}}"),
        "table": wording.table.format(f"{{{kind}}}"),
        "read": wording.skills["cell"].format("{cell}"),
    }
    for name, text in templates.items():
        (folder / f"{name}.txt").write_text(text)
    settings = {
        "output": str(folder / "results"),
        "dataset": {"source": "custom", "path": str(folder / "data.jsonl")},
        "models": [checkpoint.name],
        "model_registry": {checkpoint.name: {"checkpoint": str(checkpoint), "gpus": 0}},
        "formats": ["basic_chart"],
        "prompts": {name: str(folder / f"{name}.txt") for name in templates},
        "generation": {"max_new_tokens": 5},
        "extraction": {"batch_size": 64, "batch_tokens": 4096},
    }
    (folder / "settings.json").write_text(json.dumps(settings, indent=2))
    return settings


def planted_and_named(folder: Path) -> pd.DataFrame:
    """Return every row of the study's `errors` with its planted cause, whether or not the reply was the taught one."""
    errors, planted = (pd.read_csv(folder / name, dtype=str) for name in ("results/tables/errors.csv", "planted.csv"))
    return errors.merge(planted, on="id", validate="one_to_one")


def confusion(errors: pd.DataFrame) -> pd.DataFrame:
    """Return the counts of planted cause by named cause, with the share of each planted one that was named."""
    matrix = pd.crosstab(errors["planted"], errors["cause"])
    matrix = matrix.reindex(index=[*CAUSES, NONE_PLANTED], columns=[*CAUSES, "unexplained"], fill_value=0)
    return matrix.assign(right=(errors["planted"] == errors["cause"]).groupby(errors["planted"]).mean())


def main(arguments: Sequence[str] | None = None) -> None:
    """Train the models, run the target `errors` on each, and fail if a cause is named too seldom."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks.planted_causes", description=__doc__)
    parser.add_argument("--folder", type=Path, default=Path("results/causes"), help="keeps the models and the studies")
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2], help="the benchmark was developed on 0")
    parser.add_argument("--kinds", nargs="+", choices=SKILLS, default=list(SKILLS))
    parser.add_argument("--charts", type=int, choices=range(1, HELD_OUT + 1), default=40, metavar="COUNT")
    options = parser.parse_args(arguments)
    checkpoints = {seed: train_model(options.folder.resolve(), seed) for seed in options.seeds}
    shares = []
    for kind in options.kinds:
        found = []
        for seed, checkpoint in checkpoints.items():
            study = checkpoint.with_name(f"{checkpoint.name}-{kind}s")
            snakemake(write_study(study, checkpoint, seed, kind, options.charts), study, "errors", *_ONE_THREAD)
            found.append(planted_and_named(study))
            shares.append(confusion(found[-1])["right"].loc[list(CAUSES)].min())
            print(
                f"{study.name}: {len(found[-1])} wrong answers; the worst cause is {shares[-1]:.1%} right", flush=True
            )
        print(confusion(pd.concat(found, ignore_index=True)).round(3).to_string(na_rep="-"), flush=True)
    if not all(share >= BAR for share in shares):
        raise SystemExit(f"A planted cause was named in under {BAR:.0%} of its wrong answers.")


if __name__ == "__main__":
    main()
