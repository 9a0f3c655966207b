"""A whole study on tiny models, its tables checked against scikit-learn and SciPy, and its report."""

import csv
import json
import re
import shutil
import subprocess
from functools import cache
from html.parser import HTMLParser

import h5py
import numpy as np
import pandas as pd
import pytest
from helpers import (
    SHORT_PROMPTS,
    blank_figures,
    custom,
    inline_claims,
    read_all,
    results_of,
    run_models,
    run_study,
    table_of,
    tiny_config,
    write_report,
)
from report_page import LAPTOP, PHONE, first_screen, needs_chromium, opened
from scipy.stats import binomtest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, roc_auc_score
from sklearn.model_selection import LeaveOneOut, PredefinedSplit, StratifiedKFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from routeprobe.analyses import all_outputs
from routeprobe.config.parse import parse_settings
from routeprobe.core.spreadsheet import as_csv, read_csv
from routeprobe.outputs.kinds import Figure, Table
from routeprobe.outputs.published import with_published
from routeprobe.outputs.sections import REMEDIES
from routeprobe.stats.folds import group_folds, paper_folds

HOSTILE = '=HYPERLINK("x") <script>alert(1)</script> $\\bad{ 50% & {claim} <image> `id` 模型'
MODELS = ["007", "tiny_b"]
SAID = ["<ans>Supported</ans>", "Refuted.", HOSTILE, "Refuted.", "Supported."]
Y = np.arange(20) % 2
TURNS = {"basic_chart_cot": [3, 0, 1, 2], "claim_only": [3, 4, 0, 1, 2]}


@pytest.fixture(scope="module")
def config(tmp_path_factory, tiny):
    folder = tmp_path_factory.mktemp("study")
    claims = inline_claims(24)
    for number, claim in enumerate(claims):
        claim["claim"] = f"{HOSTILE} {claim['claim']}"
        claim["id"] = f"=id{number}"
    for claim in claims[20:]:
        claim["table_content_values"] = [["A", HOSTILE]]
    entries = zip(MODELS, ("qwen2_5_vl", "gemma3"), strict=True)
    config = tiny_config(
        "",
        folder / "out",
        dataset=custom(folder / "claims.json", claims),
        models=MODELS,
        prompts=SHORT_PROMPTS,
        model_registry={name: {"checkpoint": str(tiny(family)), "layers": 4, "gpus": 0} for name, family in entries},
        interventions={"knockout": True, "patching": True, "window": 2, "claims": 16},
    )
    output = run_models(config)
    # Random weights write noise, so the responses are replaced by ones whose scores can be worked out.
    for condition in ("table", "basic_chart", "basic_chart_cot", "claim_only"):
        for model in MODELS:
            with h5py.File(output / f"activations/{model}/{condition}.h5", "r+") as file:
                said = ["Refuted."] if model == "tiny_b" else [SAID[n] for n in TURNS.get(condition, range(5))]
                file["response"][:] = (said * 24)[: len(file["response"])]
    return config


@pytest.fixture(scope="module")
def study(config):
    results_of(config)
    return write_report(config)


def stored(study, condition, intervention=None):
    return read_all(
        study / (f"interventions/{intervention}" if intervention else "activations") / f"007/{condition}.h5"
    )


def said_under(condition):
    """What model 007 was made to answer, with -1 for unparsed."""
    return np.resize(np.take([1, 0, -1, 0, 1], TURNS.get(condition, range(5))), 20)


def rows(study, name, **where):
    table = read_csv(study / f"tables/{name}.csv")
    return table[(table[list(where)] == pd.Series(where)).all(axis=1)] if where else table


def reference_scores(study, condition, pooling, layer, splits=None):
    data = stored(study, condition)
    X, y = data[f"hidden/{pooling}"][layer, data["paired"]].astype(float), data["label"][data["paired"]]
    model = LogisticRegression(solver="newton-cholesky", tol=1e-12)
    return y, cross_val_predict(model, X, y, cv=splits or LeaveOneOut(), method="decision_function").round(9)


def test_probe_layers_equal_scikit_learn(study):
    for condition, pooling, layer in [
        ("table", "last", 2),
        ("basic_chart", "mean", 0),
        ("basic_chart", "text_mean", 4),
    ]:
        y, scores = reference_scores(study, condition, pooling, layer)
        row = rows(
            study, "probe_layers", model="007", format=condition, pooling=pooling, protocol="paper", layer=layer
        ).iloc[0]
        signed = roc_auc_score(y, scores)
        predicted = (scores > 0) != (signed < 0.5)
        assert (row["n"], row["flipped"]) == (20, signed < 0.5)
        assert [row["auroc"], row["auroc_corrected"]] == pytest.approx([signed, max(signed, 1 - signed)])
        assert [row["accuracy"], row["accuracy_unflipped"]] == pytest.approx(
            [np.mean(predicted == y), np.mean((scores > 0) == y)]
        )
        assert row["macro_f1"] == pytest.approx(f1_score(y, predicted, average="macro"))


@cache
def controlled_scores(study, condition, pooling):
    """scikit-learn's nested cross-validation. Where layers tie, the table's choice is followed."""
    data = stored(study, condition)
    states, y = data[f"hidden/{pooling}"][:, data["paired"]].astype(float), data["label"][data["paired"]]
    folds = group_folds(y, data["group"][data["paired"]], 5, seed=0)
    probe = make_pipeline(StandardScaler(), LogisticRegression(solver="newton-cholesky", tol=1e-12))
    row = rows(study, "controlled_probes", model="007", format=condition, pooling=pooling).iloc[0]
    scores = np.empty(len(y))
    for fold, layer in enumerate(map(int, row["layers"].split())):
        train = folds != fold
        inner = {"cv": PredefinedSplit(folds[train]), "method": "decision_function"}
        validated = [cross_val_predict(probe, X[train], y[train], **inner).round(9) for X in states]
        aurocs = [roc_auc_score(y[train], one) for one in validated]
        assert aurocs[layer] == pytest.approx(max(aurocs))
        scores[~train] = probe.fit(states[layer][train], y[train]).decision_function(states[layer][~train])
    return scores.round(9)


@pytest.mark.parametrize(("condition", "pooling"), [("table", "last"), ("basic_chart_mismatched", "text_mean")])
def test_controlled_probes_equal_scikit_learns_nested_cross_validation(study, condition, pooling):
    row = rows(study, "controlled_probes", model="007", format=condition, pooling=pooling).iloc[0]
    assert row["auroc"] == pytest.approx(roc_auc_score(Y, controlled_scores(study, condition, pooling)))


def test_differences_are_the_formats_score_less_the_baselines(study):
    def margin_auroc(condition):
        return roc_auc_score(Y, stored(study, condition)["margin"][:20])

    def probe_auroc(condition):
        return roc_auc_score(Y, controlled_scores(study, condition, "mean"))

    def accuracy(condition):
        return np.mean(said_under(condition) == Y)

    found = rows(study, "differences", model="007", format="basic_chart").set_index(["measure", "baseline"])
    for measure, score, baseline, other in [
        ("accuracy", accuracy, "claim_only", "claim_only"),
        ("margin_auroc", margin_auroc, "table", "table"),
        ("margin_auroc", margin_auroc, "mismatched", "basic_chart_mismatched"),
        ("mean_auroc", probe_auroc, "table", "table"),
        ("mean_auroc", probe_auroc, "mismatched", "basic_chart_mismatched"),
    ]:
        assert found.loc[(measure, baseline), "difference"] == pytest.approx(score("basic_chart") - score(other))
    verdict = rows(study, "verdicts", model="007", format="basic_chart").iloc[0]
    assert found.loc[("mean_auroc", "mismatched"), ["difference", "p"]].tolist() == pytest.approx(
        [verdict["mean_gain"], verdict["mean_gain_p"]]
    ), "one quantity has one value in every table"


def test_the_chain_of_thought_ablation(study):
    row = rows(study, "cot_ablation", model="007").iloc[0]
    plain, described = said_under("basic_chart"), said_under("basic_chart_cot")
    f1 = [f1_score(Y, said, labels=[0, 1], average="macro") for said in (plain, described)]
    accuracy = [np.mean(said == Y) for said in (plain, described)]
    assert row[["accuracy", "cot_accuracy", "delta_accuracy"]].tolist() == pytest.approx(
        [*accuracy, np.diff(accuracy)[0]]
    )
    assert row[["macro_f1", "cot_macro_f1", "delta_macro_f1"]].tolist() == pytest.approx([*f1, np.diff(f1)[0]])
    assert row["delta_accuracy"] != 0


def test_claim_only_compares_the_best_corrected_layers(study):
    def best(condition):
        signed = [roc_auc_score(*reference_scores(study, condition, "mean", layer)) for layer in range(5)]
        return max(max(auroc, 1 - auroc) for auroc in signed)

    row, without, with_chart = rows(study, "claim_only", model="007").iloc[0], best("claim_only"), best("basic_chart")
    assert row[["claim_only_auroc", "chart_auroc", "delta_auroc"]].tolist() == pytest.approx(
        [without, with_chart, with_chart - without]
    )


def test_the_controlled_mcnemar_test_and_its_error_examples(study):
    examples = json.loads((study / "figures/data/examples_controlled.json").read_text())
    for condition, shown in zip(("basic_chart", "table"), examples, strict=False):
        probe, model = (controlled_scores(study, condition, "mean") > 0) == Y, said_under(condition) == Y
        b, c = np.sum(probe & ~model), np.sum(model & ~probe)
        row = rows(study, "mcnemar_controlled", model="007", format=condition).iloc[0]
        assert row[["b", "c", "probe_accuracy", "p"]].tolist() == pytest.approx(
            [b, c, probe.mean(), binomtest(b, b + c).pvalue]
        )
        assert_examples(shown, model & ~probe if condition == "table" else probe & ~model)


def assert_examples(shown, is_case):
    ids = {example["claim_id"] for example in shown["examples"]}
    assert (shown["cases"], len(ids)) == (is_case.sum(), min(5, is_case.sum()))
    assert ids <= {f"=id{number}" for number in np.flatnonzero(is_case)}


def test_the_last_tokens_embedding_is_not_flipped_into_a_perfect_score(study):
    first = rows(study, "probe_layers", pooling="last", layer=0)
    assert first["constant"].all()
    assert set(first["auroc_corrected"]) == {0.5}
    for row in rows(study, "last_token_probes").itertuples():
        layers = rows(study, "probe_layers", model=row.model, format=row.format, pooling="last", protocol="paper")
        assert row.layer > 0
        assert row.auroc_corrected == pytest.approx(layers["auroc_corrected"].max())


def test_an_image_that_twins_share_scores_high_only_under_the_papers_protocol(study):
    image = rows(study, "protocols", format="basic_chart", pooling="image_mean")
    assert (image["paper_auroc"] > 0.9).all()
    assert image["flipped"].all()
    np.testing.assert_allclose(image["controlled_auroc"], 0.5, atol=0.03)
    assert (rows(study, "protocols", format="basic_chart", pooling="mean")["paper_shuffled_auroc"] > 0.8).all()


def test_model_accuracy_counts_unparsed_answers_as_misses(study):
    for claims, count in (("paired", 20), ("all", 24)):
        y, said = np.arange(count) % 2, np.resize([1, 0, -1, 0, 1], count)
        row = rows(study, "model_accuracy", model="007", format="table", claims=claims).iloc[0]
        assert (row["n"], row["unparsed"], row["truncated"]) == (count, np.sum(said == -1), count)
        assert row["accuracy"] == pytest.approx(np.mean(said == y))
        assert row["macro_f1"] == pytest.approx(f1_score(y, said, labels=[0, 1], average="macro"))
        assert row["accuracy_low"] < row["accuracy"] < row["accuracy_high"]


def test_mcnemar_is_the_exact_test_at_the_best_layer(study):
    table = rows(study, "mcnemar")
    row = table.iloc[1]
    y, scores = reference_scores(study, "basic_chart", "mean", row["layer"])
    probe, model = ((scores > 0) != row["flipped"]) == y, np.resize([1, 0, -1, 0, 1], 20) == y
    b, c = np.sum(probe & ~model), np.sum(model & ~probe)
    assert (row["b"], row["c"]) == (b, c)
    assert row["p"] == pytest.approx(binomtest(b, b + c).pvalue)
    assert table["p_holm"].min() == pytest.approx(min(1, 4 * table["p"].min()))
    assert_examples(json.loads((study / "figures/data/examples.json").read_text())[0], probe & ~model)


def test_attention_similarity_and_margins_follow_the_files(study):
    chart, table = (stored(study, condition) for condition in ("basic_chart", "table"))
    attention = rows(study, "attention", model="007").iloc[0]
    assert attention["final_ratio"] == pytest.approx(chart["attention/image_ratio"][-1].mean())
    assert attention["gini"] == pytest.approx(chart["attention/gini"].mean())
    similarity = read_csv(study / "figures/data/similarity.csv").query("model == '007' and pair == 'matched'")
    a, b = table["hidden/mean"][1, :20], chart["hidden/mean"][1]
    assert similarity["layer"].tolist() == [0, 1, 2, 3]
    cosines = (a * b).sum(1) / np.linalg.norm(a, axis=1) / np.linalg.norm(b, axis=1)
    assert similarity["cosine"].iloc[1] == pytest.approx(cosines.mean())
    scores = rows(study, "model_scores", model="007", format="basic_chart").iloc[0]
    assert scores["margin_auroc"] == pytest.approx(roc_auc_score(chart["label"], chart["margin"]))
    lens = rows(study, "logit_lens", model="007", format="basic_chart", layer=4).iloc[0]
    assert lens["margin"] == pytest.approx(np.mean((2 * chart["label"] - 1) * chart["lens"][4]), abs=1e-6)
    wording = stored(study, "claim_only")
    baseline = rows(study, "logit_lens", model="007", format="claim_only", layer=4).iloc[0]
    assert baseline["auroc"] == pytest.approx(roc_auc_score(wording["label"], wording["lens"][4]))


def test_causal_tables_follow_the_files(study):
    data = stored(study, "table", "knockout")
    change = (2 * data["label"] - 1) * (data["margin_blocked/last_to_claim"] - data["margin_unblocked/last_to_claim"])
    sweep = rows(study, "knockout", model="007", format="table", route="last_to_claim")
    assert sweep[["first_layer", "last_layer", "n"]].values.tolist() == [[1, 2, 16], [3, 4, 16]]
    np.testing.assert_allclose(sweep["margin_change"], change.mean(axis=1), atol=1e-6)
    right = [(data[f"margin_{state}/last_to_claim"] > 0) == data["label"] for state in ("blocked", "unblocked")]
    np.testing.assert_allclose(sweep["accuracy_change"], right[0].mean(axis=1) - right[1].mean(), atol=1e-9)
    final = rows(study, "patching", model="007", layer=4).iloc[0]
    assert final["margin_change"] == pytest.approx(final["gap"], abs=1e-4)


def test_planted_margins_give_the_gap_closed_the_share_that_follows_and_the_accuracy_change(config, study, tmp_path):
    for folder in ("activations", "interventions"):
        shutil.copytree(study / folder, tmp_path / folder)
    with h5py.File(tmp_path / "interventions/patching/007/basic_chart.h5", "r+") as file:
        signs = 2.0 * file["label"][:] - 1
        # The chart is wrong by 1 and the table right by 3. At the middle layer, 12 of 16 claims move by 2.
        file["margin"][:], file["margin_donor/table"][:] = -signs, 3 * signs
        file["margin_null/table"][:] = -signs + 0.125
        file["margin_patched/table"][:] = [-signs, np.where(np.arange(16) < 12, signs, -signs), 3 * signs]
    with h5py.File(tmp_path / "interventions/knockout/007/table.h5", "r+") as file:
        file["margin_unblocked/last_to_claim"][:] = signs
        file["margin_null/last_to_claim"][:] = signs + 0.125
        file["margin_blocked/last_to_claim"][:] = [signs, np.where(np.arange(16) < 4, -signs, signs)]
    results = results_of(config | {"output": str(tmp_path), "controls": {"enabled": False}})
    patching = table_of(results, "patching").query("model == '007' and source == 'table'")
    np.testing.assert_allclose(patching[["gap", "gap_closed", "follows"]], [[4, 0, 0], [4, 0.375, 0.75], [4, 1, 1]])
    knockout = table_of(results, "knockout").query("model == '007' and format == 'table' and route == 'last_to_claim'")
    np.testing.assert_allclose(knockout[["accuracy_change", "margin_change"]], [[0, 0], [-0.25, -0.5]])
    np.testing.assert_allclose([*patching["floor"], *knockout["floor"]], 0.125)
    assert [*patching["above_floor"], *knockout["above_floor"]] == [False, True, True, False, True]


def test_the_size_of_a_layer_block_changes_no_number(config, study):
    again = results_of(config | {"probe": {"layers_per_job": 1}})
    for name in ("probe_layers", "verdicts", "controlled_probes"):
        assert as_csv(table_of(again, name)) == (study / f"tables/{name}.csv").read_text()


def test_k_fold_is_stratified():
    y = np.arange(103) % 3 == 0
    folds = paper_folds(y, 5, seed=0)
    expected = sorted(y[test].sum() for _, test in StratifiedKFold(5).split(y, y))
    assert sorted(np.bincount(folds, y)) == expected
    assert np.ptp(np.bincount(folds)) <= 1


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


def test_the_page_is_whole_and_keeps_users_text_as_text(config, study):
    page = Page((study / "report.html").read_text())
    ids = [attributes["id"] for _, attributes in page.tags if "id" in attributes]
    settings = parse_settings(config)
    for output in (
        output for output in all_outputs() if output.applies(settings) and not output.section.is_on_questions
    ):
        if output.section is REMEDIES:  # The study tries none.
            assert not {f"table-{output.name}", f"figure-{output.name}"} & set(ids)
            continue
        if isinstance(output, Table) and output.columns:
            assert f"table-{output.name}" in ids
        if isinstance(output, Figure):
            assert f"figure-{output.name}" in ids
            assert (study / f"figures/{output.name}.pdf").read_bytes().startswith(b"%PDF")
    assert next(id for id in ids if id.startswith("figure")) == "figure-diagnosis"
    assert ("a", {"class": "beside", "href": "claims.html"}) in page.tags
    assert "script" not in {tag for tag, _ in page.tags}
    assert all(attributes["src"].startswith("data:") for _, attributes in page.tags if "src" in attributes)
    for words in (
        HOSTILE,
        "tiny_b gave one answer, Refuted",
        "answers are unparsed",
        "were flipped",
        "sliding-window",
    ):
        assert words in page.text
    assert "(published)" not in page.text


def test_the_result_sets_the_better_controlled_probe_against_the_models_margin(study):
    row = rows(study, "result", model="007", format="basic_chart").iloc[0]
    probe = max(roc_auc_score(Y, controlled_scores(study, "basic_chart", pooling)) for pooling in ("mean", "last"))
    margin = roc_auc_score(Y, stored(study, "basic_chart")["margin"])
    assert row[["accuracy", "commoner_label", "probe_auroc", "margin_auroc", "difference"]].tolist() == pytest.approx(
        [np.mean(said_under("basic_chart") == Y), 0.5, probe, margin, probe - margin]
    )


@needs_chromium
def test_the_first_screen_gives_every_model_and_format_before_the_diagnosis(study):
    with opened(study / "report.html") as page:
        for text in (first_screen(page, LAPTOP), first_screen(page, PHONE)):
            assert "007, tiny_b on 20 claims in 10 groups" in text
            for row in rows(study, "result").itertuples():
                assert (
                    f"{100 * row.accuracy:.1f}% [{100 * row.accuracy_low:.1f}, {100 * row.accuracy_high:.1f}]" in text
                )
            assert text.count("(AUROC") == 4
            assert "Diagnosis" not in text
        assert "notices bear on this result" in text


def test_no_csv_cell_is_a_formula(study):
    for path in study.rglob("*.csv"):
        with path.open(encoding="utf-8") as file:
            assert not [cell for row in csv.reader(file) for cell in row if re.match(r"[=+@]|-[^\d]", cell)]
    assert rows(study, "predictions")["claim"][0].startswith(f"'{HOSTILE}")


def test_flipped_scores_are_marked(study):
    flipped = rows(study, "mcnemar")["flipped"]
    lines = (study / "tables/mcnemar.md").read_text().splitlines()[2:6]
    assert flipped.any()
    assert ["†" in line for line in lines] == flipped.tolist()


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
def test_the_latex_compiles_with_booktabs_alone(study, tmp_path):
    body = "\n\\clearpage\n".join(path.read_text() for path in sorted(study.glob("tables/*.tex")))
    preamble = r"\documentclass[11pt]{article}\usepackage{booktabs}\textwidth=455pt\textheight=704pt"
    (tmp_path / "all.tex").write_text(rf"{preamble}\begin{{document}}{body}\end{{document}}")
    done = subprocess.run(
        ["pdflatex", "-interaction=nonstopmode", "all.tex"], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout[-2000:]
    assert "Overfull \\hbox" not in done.stdout


def test_published_figures_stand_only_beside_the_papers_model_and_data(study):
    table = rows(study, "model_accuracy").replace({"007": "qwen2.5-vl-32b", "tiny_b": "smolvlm-256m"})
    beside = with_published("model_accuracy", table, parse_settings({}))
    shown = beside.dropna(subset="published_accuracy")[["model", "format", "claims", "published_accuracy"]]
    assert shown.values.tolist() == [
        ["qwen2.5-vl-32b", "table", "all", 0.809],
        ["qwen2.5-vl-32b", "basic_chart", "paired", 0.685],
    ]
    assert "published_accuracy" not in with_published(
        "model_accuracy", table, parse_settings({"dataset": {"source": "scitab"}})
    )


@pytest.mark.parametrize(
    ("changes", "absent"),
    [
        (
            {"formats": ["table"], "dataset": {"source": "synthetic", "limit": 4}},
            {"attention", "cot_ablation", "claim_only"},
        ),
        (
            {"formats": ["line_chart"], "controls": {"enabled": False}, "probe": {"layers": [3], "folds": 2}},
            {"verdicts"},
        ),
        (
            {"formats": ["table"], "probe": {"solver": "lbfgs", "layers": [0]}, "controls": {"permutations": 0}},
            {"attention"},
        ),
    ],
    ids=["one group", "no table or controls", "one constant layer"],
)
def test_a_partial_study_gives_the_outputs_that_apply(changes, absent, tiny, tmp_path):
    with blank_figures():
        study = run_study(tiny_config(tiny("internvl"), tmp_path, prompts=SHORT_PROMPTS, **changes))
    written = {path.stem for path in tmp_path.glob("tables/*.csv")}
    assert {"last_token_probes", "mcnemar", "logit_lens"} <= written
    assert not absent & written
    assert not (study / "figures/format_similarity.png").exists()
    assert (
        json.loads((study / "figures/data/provenance.json").read_text())[0]["checkpoint"]
        in (study / "report.html").read_text()
    )
    if "verdicts" in written:
        verdict = rows(study, "verdicts").iloc[0]
        assert verdict["verdict"] == "inconclusive"
        assert "Too few groups" in verdict["reason"]
        assert np.isnan(verdict["mean_gain"])
