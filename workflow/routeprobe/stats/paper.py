"""The paper's tables, under the paper's protocol."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from routeprobe.config.conditions import CHAIN_OF_THOUGHT, CLAIM_ONLY, POOLINGS, is_mismatched
from routeprobe.files import write_text
from routeprobe.plan.outputs import sections
from routeprobe.plan.results import open_result
from routeprobe.plan.study import Study
from routeprobe.probe.auroc import auroc
from routeprobe.spreadsheet import write_csv
from routeprobe.stats import figure_data
from routeprobe.stats.bootstrap import UNPARSED, Bootstrap
from routeprobe.stats.cells import Cell, Cells, answers, bootstrap_of, predictions
from routeprobe.stats.significance import holm, mcnemar_columns

Row = dict[str, Any]
_NAMES = {1: "Supported", 0: "Refuted", UNPARSED: "unparsed"}


def write_paper_tables(study: Study) -> None:
    cells, section = Cells(study), sections(study)["paper"]
    for name in section.tables + section.plain_tables:
        write_csv(study.table(name), pd.DataFrame(_TABLES[name](cells)))
    for name in section.figure_data:
        rows = list(figure_data.BUILDERS[name](cells))
        if name.endswith(".json"):
            write_text(study.figure_data(name), json.dumps(rows))
        else:
            write_csv(study.figure_data(name), pd.DataFrame(rows))


def with_holm(rows: Iterable[Row]) -> list[Row]:
    rows = list(rows)
    return [row | {"p_holm": adjusted} for row, adjusted in zip(rows, holm([row["p"] for row in rows]), strict=True)]


def _answered(cells: Cells) -> Iterator[Cell]:
    return cells.of([condition for condition in cells.study.conditions if not is_mismatched(condition)])


def _probe_layers(cells: Cells) -> Iterator[Row]:
    for cell in cells.of(cells.study.conditions):
        sample = Bootstrap(cell.labels, cell.claims.groups, 0, 0)
        for pooling in (pooling for pooling in POOLINGS if pooling in cell.claims.poolings):
            for protocol in ["paper"] if cell.folds is None else ["paper", "controlled"]:
                scores = cell.probes(pooling, protocol)
                for place, signed in enumerate(auroc(cell.labels, scores)):
                    flipped = protocol == "paper" and bool(signed < 0.5)
                    predicted = predictions(scores[place])
                    yield cell.key | {
                        "pooling": pooling,
                        "protocol": protocol,
                        "layer": cell.layers[place],
                        "n": len(cell.labels),
                        "auroc": signed,
                        "auroc_corrected": 1 - signed if flipped else signed,
                        "accuracy": sample.accuracy(predicted ^ flipped).value,
                        "macro_f1": sample.macro_f1(predicted ^ flipped).value,
                        "flipped": flipped,
                        "accuracy_unflipped": sample.accuracy(predicted).value,
                        "constant": cell.probes(pooling, "constant")[place],
                        "unconverged": cell.probes(pooling, f"{protocol}_unconverged")[place],
                    }


def _last_token_probes(cells: Cells) -> Iterator[Row]:
    for cell in cells.of(cells.formats):
        best = cell.best_layer("last")
        yield {
            **cell.key,
            "layer": best.layer,
            "n": len(cell.labels),
            "auroc": best.signed_auroc,
            **cells.bootstrap.auroc(best.scores).of_probe().columns("auroc_corrected"),
            **cells.bootstrap.macro_f1(best.predicted).of_probe().columns("macro_f1"),
            "accuracy": np.mean(best.predicted == cell.labels),
            "flipped": best.flipped,
            "accuracy_unflipped": np.mean(predictions(best.signed_scores) == cell.labels),
        }


def _model_accuracy(cells: Cells) -> Iterator[Row]:
    for cell in _answered(cells):
        sets = {"paired": (cell.claims, cells.bootstrap)}
        everything = open_result(cells.study, cell.model, cell.condition, paired_only=False)
        if len(everything.labels) > len(cell.labels):
            sets["all"] = (everything, bootstrap_of(cells.study, everything))
        for name, (claims, bootstrap) in sets.items():
            given = answers(claims)
            yield {
                **cell.key,
                "claims": name,
                "n": len(given),
                **bootstrap.accuracy(given).columns("accuracy"),
                **bootstrap.macro_f1(given).columns("macro_f1"),
                "unparsed": np.sum(given == UNPARSED),
                "truncated": np.sum(claims.read("stop_reason") == "length"),
                "said_supported": np.sum(given == 1),
                "said_refuted": np.sum(given == 0),
            }


def _predictions(cells: Cells) -> Iterator[Row]:
    for cell in _answered(cells):
        claims = open_result(cells.study, cell.model, cell.condition, paired_only=False)
        columns = {
            name: claims.read(name)
            for name in ("claim_id", "group", "paired", "margin", "stop_reason", "claim", "response")
        }
        for row, (label, answer) in enumerate(zip(claims.labels, answers(claims), strict=True)):
            yield (
                cell.key
                | {"label": _NAMES[label], "answer": _NAMES[answer]}
                | {name: v[row] for name, v in columns.items()}
            )


def _cot_ablation(cells: Cells) -> Iterator[Row]:
    for plain in cells.of(["basic_chart"]):
        described = cells[plain.model, CHAIN_OF_THOUGHT]
        row: Row = plain.key | {"n": len(plain.labels)}
        for name, score in (("accuracy", cells.bootstrap.accuracy), ("macro_f1", cells.bootstrap.macro_f1)):
            before, after = score(plain.answers), score(described.answers)
            row |= {name: before.value, f"cot_{name}": after.value} | (after - before).columns(f"delta_{name}")
        yield row | {
            "unparsed": np.sum(plain.answers == UNPARSED),
            "cot_unparsed": np.sum(described.answers == UNPARSED),
        }


def _claim_only(cells: Cells) -> Iterator[Row]:
    for cell in cells.of(["basic_chart"]):
        row, scores = dict[str, Any](cell.key), []
        for name, best in (
            ("claim_only", cells[cell.model, CLAIM_ONLY].best_layer("mean")),
            ("chart", cell.best_layer("mean")),
        ):
            scores.append(cells.bootstrap.auroc(best.scores).of_probe())
            row |= scores[-1].columns(f"{name}_auroc") | {f"{name}_layer": best.layer, f"{name}_flipped": best.flipped}
        yield (
            row
            | (scores[1] - scores[0]).columns("delta_auroc")
            | {"flipped": row["claim_only_flipped"] or row["chart_flipped"]}
        )


def _mcnemar(cells: Cells) -> list[Row]:
    def compare(cell: Cell) -> Row:
        best = cell.best_layer("mean")
        return {
            **cell.key,
            "layer": best.layer,
            "flipped": best.flipped,
            "probe_accuracy_unflipped": np.mean(predictions(best.signed_scores) == cell.labels),
            **mcnemar_columns(best.predicted == cell.labels, cell.answers == cell.labels),
        }

    return with_holm(map(compare, cells.of(cells.formats)))


def _attention(cells: Cells) -> Iterator[Row]:
    for cell in cells.of(cells.study.settings.chart_formats):
        row: Row = cell.key | {"n": len(cell.labels), "image_tokens": cell.claims.read("tokens/image").mean()}
        for name in ("ratio", "ratio_no_sink"):
            ratios = cell.claims.read(f"attention/image_{name}").astype(float)
            row |= cells.bootstrap.mean(ratios[-1]).columns(f"final_{name}")
            row |= cells.bootstrap.mean(ratios.mean(axis=0)).columns(f"mean_{name}")
        spread = {
            name: pd.Series(cell.claims.read(f"attention/{name}").ravel(), dtype=float) for name in ("gini", "cv")
        }
        yield (
            row
            | {name: values.mean() for name, values in spread.items()}
            | {"image_out_of_window": spread["cv"].isna().mean()}
        )


_TABLES = {
    "probe_layers": _probe_layers,
    "predictions": _predictions,
    "last_token_probes": _last_token_probes,
    "model_accuracy": _model_accuracy,
    "cot_ablation": _cot_ablation,
    "claim_only": _claim_only,
    "mcnemar": _mcnemar,
    "attention": _attention,
}
