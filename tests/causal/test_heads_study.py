"""The tables of the trace and the heads, from a study's own jobs."""

import shutil
from types import SimpleNamespace

import h5py
import numpy as np
import pytest
import tiny_models
from helpers import custom, make_prompt, planned, run_models, table_of, tiny_config
from PIL import Image
from plain_patching import head_patch, patched_margin
from reference import PlainModel

from routeprobe.analyses import outputs_of
from routeprobe.analyses.causal.heads import shared
from routeprobe.analyses.causal.heads.effects import HEADS
from routeprobe.config.settings import MAIN
from routeprobe.outputs.sections import QUESTION_TRACE, TRACE
from routeprobe.results.base import BaseResults
from routeprobe.results.questions import QuestionResults
from routeprobe.results.results import Results
from routeprobe.store.keyed import Source, content_key

SETS, CLAIMS = 8, ("A wins.", "Z loses!")


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """A random model of 48 heads, on sets whose labels are the ones that it leans to, so that it has a gap."""
    folder = tmp_path_factory.mktemp("heads")
    model = tiny_models.build("llava", folder / "model", num_attention_heads=16, num_hidden_layers=3)
    plain, rng, claims, prompts = PlainModel(model, folder, ("<ans> Y", "<ans> N")), np.random.default_rng(0), [], []
    for name, text in {"system": "", "chart": "{claim} Y or N?"}.items():
        (folder / name).write_text(text)
    for group in range(SETS):
        images = [f"{group}{side}.png" for side in "ab"]
        for image in images:
            Image.fromarray(rng.integers(0, 256, (2, 2, 3), dtype=np.uint8)).resize((32, 32)).save(folder / image)
        four = [
            make_prompt(claim, image)._replace(system="", parts=(("claim", claim), ("template", " Y or N?")))
            for claim in CLAIMS
            for image in images
        ]
        crossed = np.array([1, -1, -1, 1])
        sides = crossed * np.sign(crossed @ [plain.margin(prompt) for prompt in four])
        for prompt, side in zip(four, sides, strict=True):
            prompts.append(prompt._replace(label=int(side > 0)))
            claim = {"id": f"c{len(claims)}", "claim": prompt.claim_id, "group": f"g{group}", "photo": prompt.image}
            claims.append(claim | {"label": "Supported" if side > 0 else "Refuted"})
    stray = [
        {"id": f"s{n}", "claim": f"Stray {n}.", "group": "stray", "photo": "0a.png", "label": "Refuted"} for n in (0, 1)
    ]
    config = tiny_config(
        model,
        folder / "out",
        dataset=custom(folder / "claims.json", claims + stray),
        formats=["photo"],
        reference="photo",
        format_registry={"photo": {"image": "photo", "prompt": str(folder / "chart")}},
        prompts={"system": str(folder / "system")},
        answers={"supported": "Y", "refuted": "N"},
        generation={"max_new_tokens": 1},
        controls={"enabled": False, "bootstrap": 200},
        extraction={"batch_tokens": 4096},
        interventions={"heads": True, "claims": 4 * SETS, "stride": 3},
    )
    config["model_registry"]["tiny"]["layers"] = 3
    results = Results(run_models(config), planned(config).studies[MAIN])
    return SimpleNamespace(results=results, plain=plain, prompts=prompts, config=config)


def test_an_effect_is_the_ratio_of_means_that_plain_passes_give(made):
    table, prompts = table_of(made.results, "heads"), made.prompts
    assert list(zip(table["layer"], table["head"], strict=True)) == [(n, h) for n in range(1, 4) for h in range(16)]
    assert table["exact"].sum() == 32
    strength = table[["estimate", "estimate_on_path"]].abs().max(axis=1)
    assert strength[table["exact"]].min() >= strength[~table["exact"]].max()
    assert table["effect"].corr(table["estimate"]) > 0.8

    best, start = table.loc[table["effect"].idxmax()], len(made.plain.tokens("<|im_start|>user\n")) + 16
    patches = [head_patch(made.plain, best["layer"], best["head"], start)]
    signs, twins = np.array([1 - 2 * prompt.label for prompt in prompts]), np.arange(len(prompts)) ^ 1
    own = np.array([made.plain.margin(prompt) for prompt in prompts])
    patched = [patched_margin(made.plain, prompts[row], prompts[twin], patches) for row, twin in enumerate(twins)]
    assert best["effect"] == pytest.approx(signs @ (patched - own) / (signs @ (own[twins] - own)), abs=1e-3)
    assert best["effect_low"] < best["effect"] < best["effect_high"]
    assert best[["exact", "above_floor"]].all()
    assert 0 < best["floor"] < 1e-5


def test_each_half_is_scored_with_the_head_that_does_most_in_the_other(made):
    [run] = HEADS.runs(made.results)
    claims, chosen = run.claims, run.claims.json_attribute("chosen")
    patched, halves = claims.read("margin_patched"), claims.read("half")
    assert all(len(set(halves[claims.groups == group])) == 1 for group in claims.groups)
    for half in (0, 1):
        best = (-claims.signs * patched)[:, halves != half].sum(axis=1).argmax()
        assert chosen["top"][half][0] == chosen["heads"][chosen["exact"][best]]
        np.testing.assert_allclose(
            claims.read("margin_top")[0, halves == half], patched[best, halves == half], atol=1e-5
        )
    assert list(table_of(made.results, "heads_together")["heads"]) == [1, 4, 16]


def test_the_trace_comes_with_the_heads_and_runs_from_the_image_to_the_last_token(made):
    effects = table_of(made.results, "trace").pivot(index="place", columns="layer", values="effect")
    np.testing.assert_allclose(effects.loc[["evidence", "claim", "last"]], [[1, 0], [0, 0], [0, 1]], atol=1e-3)


def test_every_output_is_made_and_the_findings_name_the_sets(made):
    outputs = outputs_of(TRACE, made.results.settings)
    assert all(all(output.make(made.results).files.values()) for output in outputs)
    subjects = [finding.subject for output in outputs for finding in output.findings(made.results)]
    assert len(subjects) == 2
    assert all("on 8 of the study's own sets" in subject for subject in subjects)


@pytest.mark.parametrize("has_gap", [True, False])
def test_formats_are_compared_only_where_both_have_a_gap(has_gap, made, tmp_path):
    """The second format's file is a copy of the first's, in which one head does everything."""
    config = made.config | {"formats": ["photo", "copy"]}
    config["format_registry"] = dict.fromkeys(config["formats"], config["format_registry"]["photo"])
    study, files = planned(config).studies[MAIN], {}
    for format in config["formats"]:
        path = shutil.copy(made.results.output / "interventions/heads/tiny/photo.h5", tmp_path / format)
        with h5py.File(path, "r+") as file:
            file["margin_patched"][0] = file["margin"][:] + 10 * (1 - 2 * file["label"][:])
            if format == "copy" and not has_gap:
                file["margin_twin"][:] = file["margin"][:]
        files[format] = Source(str(path), content_key(made.results.output, path))
    study.interventions["heads"]["tiny"] = files
    results = BaseResults(made.results.output, study)
    [row] = table_of(results, "heads_shared").to_dict("records")
    assert (row["format"], row["reference"]) == ("copy", "photo")
    assert row["verdict"] == ("mostly the same heads" if has_gap else "not made")
    assert row["not_made"].startswith("copy: The gap is not shown") != has_gap
    assert row["verdict"].encode() in shared.DECLARED[0].make(results).files["tables/heads_shared.md"]
    assert next(shared.findings(results)).statement.lower().startswith(row["verdict"])


@pytest.mark.parametrize(
    ("changes", "conditions"),
    [
        ({}, {"table", "basic_chart"}),
        (
            {"diagnosis": {"sets": 2, "shape": [[2, 1], [3, 1]]}, "formats": ["table"]},
            {"sets_2x1_table", "sets_3x1_table"},
        ),
        ({"interventions": {}}, set()),
    ],
)
def test_they_take_the_sets_of_the_diagnosis_and_only_when_asked(changes, conditions, made, tmp_path):
    asked = {"dataset": {"source": "comparisons", "limit": 8}, "interventions": {"heads": True}}
    config = tiny_config(made.config["model_registry"]["tiny"]["checkpoint"], tmp_path, **asked | changes)
    config["model_registry"] = made.config["model_registry"]
    files = planned(config).studies[MAIN].interventions
    expected = {"trace": conditions, "heads": conditions, "marks": conditions & {"basic_chart"}}
    assert {name: set(runs["tiny"]) for name, runs in files.items()} == {n: own for n, own in expected.items() if own}


def test_a_study_of_questions_has_them_on_the_drawn_sets_of_its_errors(tiny, tmp_path):
    question = {"question": "What is the height of Ash?", "answer": "45", "table_column_names": ["Tree", "Height"]}
    question["table_content_values"] = [["Oak", "80"], ["Elm", "30"], ["Ash", "45"]]
    config = tiny_config(
        tiny("llava"),
        tmp_path / "out",
        dataset=custom(tmp_path / "questions.json", [question | {"id": f"q{number}"} for number in range(2)]),
        formats=["table"],
        generation={"max_new_tokens": 1},
        errors={"enabled": False},
        diagnosis={"sets": 8},
        interventions={"heads": True, "claims": 4, "stride": 4},
    )
    results = QuestionResults(run_models(config), planned(config).studies[MAIN])
    table = table_of(results, "heads")
    assert set(zip(table["skill"], table["shape"], table["format"], strict=True)) == {("read", "4x1", "table")}
    assert table["margin_change"].abs().min() > 0
    assert set(table["not_made"]) == {"An effect needs 8 sets, and there are 1."}
    outputs = outputs_of(QUESTION_TRACE, results.settings)
    assert not [notice for output in outputs for notice in output.notices(results)]
    trace, _ = (finding for output in outputs for finding in output.findings(results))
    assert "too few sets to compare" in trace.details[0]
