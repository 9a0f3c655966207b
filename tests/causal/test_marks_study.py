"""The tables of the marks, from a study's own jobs."""

import io
import json
import shutil

import chromium
import h5py
import numpy as np
import pytest
import tiny_models
from browsing import HOSTILE, write_outputs
from helpers import custom, planned, run_tasks, table_of, tiny_config
from PIL import Image

from routeprobe.analyses import outputs_of
from routeprobe.analyses.browser import marks as marks_page
from routeprobe.analyses.causal.marks.runs import MARKS
from routeprobe.analyses.causal.marks.wording import findings
from routeprobe.causal.marks import NO_VIEWS
from routeprobe.config.settings import MAIN
from routeprobe.data.prepare import Prepare
from routeprobe.data.sets.needed import NOT_DRAWN
from routeprobe.extract.tasks import Fetch, Link, Measure
from routeprobe.outputs.sections import TRACE
from routeprobe.results.base import BaseResults
from routeprobe.store.keyed import Source, content_key

SHORT = {"system": "", "chart": "{claim}", "claim_only": "{claim}"}


def run_marks(model, folder, **changes):
    """Run the marks, and of the rest only the extractions that they and the browser read."""
    settings = {
        "model_registry": {"tiny": {"checkpoint": str(model), "gpus": 0}},
        "formats": ["basic_chart"],
        "generation": {"max_new_tokens": 1},
        "controls": {"enabled": False, "bootstrap": 200},
        "errors": {"enabled": False},
        "chain_of_thought": False,
        "interventions": {"heads": True, "claims": 4},
    }
    if "prompts" not in changes:
        for name, text in SHORT.items():
            (folder / name).write_text(text)
        settings["prompts"] = {name: str(folder / name) for name in SHORT}
    config = tiny_config(model, folder / "out", **settings | changes)
    plan = run_tasks(planned(config), Prepare, Fetch)
    for path, step in plan.steps.items():
        if isinstance(step.task, Measure):
            step.task.runs = [run for run in step.task.runs if "/heads/" not in run.path and "/trace/" not in run.path]
        if isinstance(step.task, Measure) or (isinstance(step.task, Link) and step.task.of.saved_folder.exists()):
            step.task.run(plan.output / path)
    return BaseResults(plan.output, plan.studies[MAIN])


def made_outputs(results):
    own = [output for output in outputs_of(TRACE, results.settings) if output.name.startswith("marks")]
    return {path: content for output in own for path, content in output.make(results).files.items()}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    layers = {"num_hidden_layers": 2, "layer_types": ["linear_attention", "full_attention"]}
    return tiny_models.build("qwen3_5", tmp_path_factory.mktemp("model"), **layers)


@pytest.fixture(scope="module")
def measured(model, tmp_path_factory):
    dataset = {"source": "comparisons", "limit": 4}
    return run_marks(model, tmp_path_factory.mktemp("marks"), dataset=dataset)


def planted(measured, folder, needed, other, null=0.0):
    """The measured set twelve times, with a margin of 1 that blocking lowers, and head 2 on the needed marks."""
    source, rng = measured.study.interventions["marks"]["tiny"]["basic_chart"], np.random.default_rng(0)
    with h5py.File(path := shutil.copy(measured.output / source.path, folder / "planted.h5"), "r+") as file:
        names = []
        file.visititems(lambda name, item: names.append(name) if isinstance(item, h5py.Dataset) else None)
        for name in names:
            values, dtype = file[name][...], file[name].dtype
            del file[name]
            file.create_dataset(name, data=np.concatenate([values] * 12, axis=min(values.ndim - 1, 1)), dtype=dtype)
        file["group"][:], signs = [f"g{row // 4}" for row in range(48)], 2 * file["label"][:] - 1
        losses = {"": 0, "_twin": 2, "_blocked/needed": needed, "_blocked/random": 0, "_blocked/other": other}
        for name, loss in losses.items():
            file[f"margin{name}"][:] = 5 + signs * (1 - loss * rng.uniform(0.9, 1.1, 48))
        file["margin_null"][:] = file["margin"][:] + null
        for place in ("claim", "last"):
            for part, share in {
                "image": 0.5,
                "needed": 0.05,
                "needed_area": 0.05,
                "other": 0.1,
                "other_area": 0.1,
            }.items():
                file[f"attention/{place}/{part}"][:] = share
        file["attention/claim/needed"][2] = rng.uniform(0.14, 0.16, 48)
        file["claim"][0] = HOSTILE
        for place, head, cells in (("claim", 2, np.s_[:4, 12:]), ("last", 1, np.s_[12:, :4])):
            maps = np.zeros_like(file[f"attention/{place}/map"])
            maps[0, 0, head][cells] = 255
            file[f"attention/{place}/map"][...] = maps
    study = measured.study.model_copy(deep=True)
    study.interventions["marks"]["tiny"]["basic_chart"] = Source(str(path), content_key(measured.output, path))
    return BaseResults(measured.output, study)


def test_one_set_gives_numbers_and_claims_nothing(measured):
    blocked, heads = table_of(measured, "marks_blocking"), table_of(measured, "marks_heads")
    assert blocked["margin_change"].abs().min() > 10 * blocked["floor"].max() > 0
    assert blocked[["margin_change_low", "lost"]].isna().all(axis=None)
    assert set(zip(heads["layer"], heads["head"], strict=True)) == {(2, head) for head in range(4)}
    [finding] = findings(measured)
    assert "can't be told. An effect needs 8 sets, and there are 1." in finding.statement
    assert "recurrent" in finding.details[-1]


def test_a_planted_head_and_loss_are_reported(measured, tmp_path):
    results = planted(measured, tmp_path, needed=0.8, other=0.2)
    heads = table_of(results, "marks_heads").set_index(["place", "head"])
    np.testing.assert_allclose(heads.loc["claim", "ratio"], [1, 1, 3, 1], rtol=0.02)
    np.testing.assert_allclose(
        heads.loc[("claim", 2), ["attention", "area", "other_ratio"]].tolist(), [0.3, 0.1, 1], 0.02
    )
    every, top = table_of(results, "marks_attention").query("place == 'claim'").to_dict("records")
    assert (every["ratio"], top["chosen"]) == (pytest.approx(1.5, rel=0.02), "2.2")
    assert 1.9 < top["advantage_low"] < top["advantage"] < top["advantage_high"] < 2.1
    blocked = table_of(results, "marks_blocking")
    np.testing.assert_allclose(blocked[["margin_change", "lost"]].T, [[-0.8, 0, -0.2], [0.8, 0, 0.2]], atol=0.02)
    assert blocked["difference"].tolist()[1:] == pytest.approx([-0.8, -0.6], abs=0.02)
    assert (
        "more than for as many random tokens or as many tokens of the other marks." in next(findings(results)).statement
    )
    assert all(made_outputs(results).values())


@pytest.mark.parametrize(
    ("losses", "words"),
    [
        ({"needed": 0.8, "other": 0.8}, "not shown to be more than for as many tokens of the other marks."),
        (
            {"needed": 0.8, "other": 0.6, "null": 0.3},
            "not shown to be more than for as many tokens of the other marks.",
        ),
        (
            {"needed": 0.2, "other": 0, "null": 0.3},
            "not shown to lower the correct label's margin by more than the floor.",
        ),
    ],
)
def test_nothing_is_claimed_beneath_the_floor_or_where_any_bar_would_do(losses, words, measured, tmp_path):
    assert words in next(findings(planted(measured, tmp_path, **losses))).statement


def test_a_family_without_views_and_the_users_own_images_are_not_made(tiny, images, tmp_path):
    table = {"table_column_names": ["Tree", "Height"]}
    claims = [
        {"claim": f"{group} {verb}", "label": (verb == "wins") == (height == "7"), "group": group}
        | (table | {"table_content_values": [[group, height], ["Elm", "5"]]})
        | ({"basic_chart": image} if group == "Own" else {})
        for group in ("Own", "Drawn")
        for verb in ("wins", "lost")
        for height, image in (("7", "wide.png"), ("2", "twin.png"))
    ]
    folder = shutil.copytree(images, tmp_path / "data")
    asked = {"dataset": custom(folder / "claims.json", claims), "interventions": {"heads": True}}
    results = run_marks(tiny("aya_vision"), folder, **asked)
    assert not list(MARKS.runs(results))
    assert next(findings(results)).statement == f"Not made: {NOT_DRAWN} {NO_VIEWS}"
    files = made_outputs(results)
    assert all(b"| not made |" in files[f"tables/marks_{name}.md"] for name in ("attention", "blocking"))


def test_a_study_of_questions_has_them_on_the_drawn_sets_of_its_errors(model, tmp_path):
    question = {"question": "Which tree is the highest?", "answer": "Oak", "table_column_names": ["Tree", "Height"]}
    question["table_content_values"] = [["Oak", "80"], ["Elm", "30"], ["Ash", "45"]]
    dataset = custom(tmp_path / "questions.json", [question | {"id": f"q{number}"} for number in range(2)])
    results = run_marks(model, tmp_path, dataset=dataset, diagnosis={"sets": 8}, prompts={})
    blocked = table_of(results, "marks_blocking").set_index("blocked")
    assert set(blocked["skill"]) == {"extreme"}
    assert abs(blocked["margin_change"]["needed"]) > 0
    assert blocked["not_made"]["other"] == "The claims need all of the chart's marks."
    shown = marks_page.DECLARED[1].make(results).files
    assert sum(path.endswith(".png") for path in shown) == 2


@pytest.mark.skipif(not chromium.EXECUTABLE, reason="needs chromium")
def test_the_page_lays_the_boxes_and_the_chosen_head_over_the_chart(measured, tmp_path):
    results = planted(measured, tmp_path, needed=0.8, other=0.2)
    [run] = MARKS.runs(results)
    folder = write_outputs(results, tmp_path / "out", marks_page.DECLARED[:1])
    assert (folder / "marks.html").stat().st_size < 30_000

    def hot_corner(page):
        red, green, blue = np.asarray(Image.open(io.BytesIO(page.locator(".heat").screenshot())).convert("RGB"), int).T
        return [
            round(along.mean() / side, 1)
            for along, side in zip(((red > 200) & (green < 80) & (blue < 80)).nonzero(), red.shape, strict=True)
        ]

    with chromium.launched() as browser, chromium.new_page(browser) as page:
        page.goto((folder / "marks.html").as_uri())
        assert page.locator("h2").text_content() == HOSTILE
        page.wait_for_function("document.querySelector('.picture img').naturalWidth")
        chart, boxes = page.locator(".picture img").bounding_box(), json.loads(run.claims.read("boxes")[0])
        drawn = [box.bounding_box() for box in page.locator(".picture .needed").all()]
        corners = [(box["x"] - chart["x"], box["y"] + box["height"] - chart["y"]) for box in drawn]
        np.testing.assert_allclose(corners, [(left, bottom) for left, _, _, bottom in boxes["needed"]], atol=1)
        assert (page.input_value("[name=head]"), hot_corner(page)) == ("2", [0.9, 0.1])
        page.select_option("[name=from]", "1")
        page.select_option("[name=head]", "1")
        page.reload()
        assert hot_corner(page) == [0.1, 0.9]
        assert "10% is on the needed marks, which take 10% of the area" in page.text_content(".head-reading")
