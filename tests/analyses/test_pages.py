"""The claim browser and the preview, opened from their files in Chromium."""

import re

import chromium
import h5py
import numpy as np
import pytest
from browsing import COUNTS, HOSTILE, address_of, listed, write_outputs
from helpers import (
    SHORT_PROMPTS,
    activations,
    custom,
    inline_claims,
    results_of,
    run_models,
    table_of,
    tiny_config,
    write_json,
)
from PIL import Image
from playwright.sync_api import expect

from routeprobe.analyses import outputs_of
from routeprobe.analyses.browser import page as browser_page
from routeprobe.core.spreadsheet import read_csv
from routeprobe.outputs.sections import BROWSER, PREDICTIONS
from routeprobe.store.responses import FOLLOW_UP_MARGIN

pytestmark = pytest.mark.skipif(not chromium.EXECUTABLE, reason="chromium is not installed")
ODD_ID = "a&b #1"
CHART = "#model=tiny&format=basic_chart"
PAIRED = 28


def claims_of_the_study():
    """Seven counterbalanced sets, on which a probe that sees only the wording ties, and two claims with no chart."""
    claims = []
    for number in range(PAIRED):
        group, is_swapped, says_higher = number // 4, number // 2 % 2, number % 2
        name, values = "CDEFGHJ"[group], [str(group + 3), "2"][:: -1 if is_swapped else 1]
        claims.append(
            {
                "id": f"c{number}",
                "claim": f"Bar {name} is {'higher' if says_higher else 'lower'} than B.",
                "label": "Supported" if says_higher != is_swapped else "Refuted",
                "group": f"set {group}",
                "table_column_names": ["Name", "Score"],
                "table_content_values": [[name, values[0]], ["B", values[1]]],
                "model": HOSTILE if group == 0 else "" if group == 1 else "odd one",
                "constructor": str(number % 3),
            }
        )
    claims[25]["claim"] = claims[27]["claim"] = HOSTILE
    claims[27]["id"] = ODD_ID
    chartless = inline_claims(2, table_content_values=[["A", "no number"]], group="words")
    return claims + [claim | {"id": f"words{n}"} for n, claim in enumerate(chartless)]


def write_pages(config, folder):
    results = results_of(config)
    write_outputs(results, folder, outputs_of(BROWSER, results.settings) + outputs_of(PREDICTIONS, results.settings))
    (folder / "report.html").write_text("<h1>A page to come back from</h1>")
    return folder


@pytest.fixture(scope="module")
def config(tmp_path_factory, tiny):
    """Two models with planted responses. The second one's files have no heat maps, as in the first release."""
    folder = tmp_path_factory.mktemp("pages")
    config = tiny_config(
        tiny("qwen2_5_vl"),
        folder,
        dataset=custom(folder / "claims.json", claims_of_the_study()),
        models=["tiny", "other"],
        prompts=SHORT_PROMPTS,
        chain_of_thought=False,
        diagnosis={"enabled": False},
        generation={"max_new_tokens": 1},
        answers={"supported": "Yes", "refuted": "No", "follow_up": True},
        controls={"folds": 4, "permutations": 1, "paper_shuffles": 1, "bootstrap": 100},
    )
    config["model_registry"]["other"] = {"checkpoint": str(tiny("llava")), "layers": 4, "gpus": 0}
    run_models(config)
    with h5py.File(activations(config, "basic_chart"), "r+") as file:
        file["response"][:] = ["Yes"] * (PAIRED - 4) + ["No", "Let me th", "", HOSTILE]
        file["stop_reason"][:] = ["end"] * (PAIRED - 4) + ["length", "length", "end", "end"]
        file["margin"][:3] = [0, 2e-5, -1.5]
        file.pop(FOLLOW_UP_MARGIN, None)
        file[FOLLOW_UP_MARGIN] = [np.nan] * (PAIRED - 3) + [1.0, np.nan, 1.0]
        # At the first layer all attention is on the top left, and at the others on the bottom right.
        maps = np.zeros(file["attention/map"].shape)
        maps[0, :, :8, :8] = maps[1:, :, -8:, -8:] = 1e-3
        file["attention/map"][:], file["attention/image_mass"][:] = maps, maps.sum(axis=(2, 3))
        file["attention/map"][:, 5] = np.nan
    with h5py.File(activations(config, "basic_chart", "other"), "r+") as file:
        file["response"][:] = ["No"] * PAIRED
        del file["attention/map"]
    return config


@pytest.fixture(scope="module")
def controlled(config, tmp_path_factory):
    return write_pages(config, tmp_path_factory.mktemp("controlled"))


@pytest.fixture(scope="module")
def uncontrolled(config, tmp_path_factory):
    """With the paper's protocol alone, and pages of ten claims."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(browser_page, "CLAIMS_PER_PAGE", 10)
        return write_pages(config | {"controls": {"enabled": False}}, tmp_path_factory.mktemp("uncontrolled"))


@pytest.fixture
def address(controlled):
    return address_of(controlled)


def view_of(page):
    """All that a user sees of the view."""
    page.wait_for_selector(".heat-reading")
    return {
        "boxes": page.eval_on_selector_all("#filters select, #search", "boxes => boxes.map(box => box.value)"),
        "list": listed(page),
        "claim": page.inner_text("#link"),
        "layer": page.input_value("input[type=range]"),
        "heat": page.is_visible(".heat"),
        "probe": page.locator(".probe").first.inner_text(),
    }


def test_the_whole_view_survives_back_forward_reload_and_a_copied_link(page, browser, uncontrolled):
    page.goto(address_of(uncontrolled))
    page.select_option("#format", "basic_chart")
    page.select_option("#outcome", "wrong")
    before_search = view_of(page)
    page.locator("#search").press_sequentially("than bar")
    assert len(listed(page)) == 10
    page.go_back()
    assert view_of(page) == before_search
    page.go_forward()
    expect(page.locator("#search")).to_have_value("than bar")

    page.select_option("#pooling", "last")
    page.click("#more")
    page.click("#list li:nth-child(2) a")
    page.fill("input[type=range]", "2")
    page.uncheck("input[type=checkbox]")
    view = view_of(page)
    assert (len(view["list"]), view["claim"], view["layer"], view["heat"]) == (13, "Link to claim c3", "2", False)
    page.click("text=back to the report")
    page.go_back()
    assert view_of(page) == view
    page.reload()
    assert view_of(page) == view
    with chromium.new_page(browser) as other:
        other.goto(page.url)
        assert view_of(other) == view


def test_a_link_of_the_release_opens_its_claim_and_text_stays_text(page, uncontrolled):
    page.goto(f"{address_of(uncontrolled)}#claim=a%26b+%231&model=tiny&format=basic_chart")
    expect(page.locator("main h2")).to_have_text(HOSTILE)
    expect(page.locator("#list [aria-current=true]")).to_be_in_viewport()
    chart = page.locator("section").first
    expect(chart.locator("pre").first).to_have_text(HOSTILE)
    assert f"Chart: {HOSTILE}?" in chart.locator("details pre").text_content()
    assert page.locator("img[src=x]").count() == 0


def test_a_link_to_what_the_study_lacks_says_so(page, address):
    page.goto(f"{address}#claim=gone&model=<img src=x>&outcome=toString&layer=-1")
    expect(page.locator("#ignored")).to_contain_text("model=<img src=x>, outcome=toString, layer=-1")
    expect(page.locator("#absence")).to_contain_text("no claim with the id")
    page.goto(f"{address}{CHART}&claim=words0")
    expect(page.locator("#absence")).to_contain_text("lacks the format Basic chart")
    expect(page.locator("section")).to_contain_text(["was not probed"])


@pytest.mark.parametrize(("study", "probe"), [("controlled", "probe"), ("uncontrolled", "paper_probe")])
def test_the_counts_are_those_of_the_predictions_file(page, request, study, probe):
    folder = request.getfixturevalue(study)
    page.goto(address_of(folder))
    table = read_csv(folder / "tables/predictions.csv")
    for (model, format), rows in table.groupby(["model", "format"]):
        for pooling in ("mean", "last"):
            sides = np.sign(rows[f"{probe}_score_{pooling}"])
            answers = sides.map({1: "Supported", -1: "Refuted", 0: "tie"})
            assert answers.fillna("").tolist() == rows[f"{probe}_answer_{pooling}"].fillna("").tolist()
            agrees = sides * np.where(rows["label"] == "Supported", 1, -1)
            is_right = rows["answer"] == rows["label"]
            wanted = {
                "probe": (agrees > 0) & ~is_right,
                "model": (agrees < 0) & is_right,
                "both": (agrees > 0) & is_right,
                "neither": (agrees < 0) & ~is_right,
                "tie": agrees == 0,
            }
            links = [f"#model={model}&format={format}&pooling={pooling}&contest={name}" for name in wanted]
            assert page.evaluate(COUNTS, links) == [f"{kept.sum()} of {len(rows)} claims" for kept in wanted.values()]


def test_a_score_within_rounding_of_zero_is_a_tie(page, config, controlled):
    results = results_of(config)
    cell = next(cell for cell in results.answered if cell.condition.name == "claim_only")
    assert 0 < np.abs(cell.controlled("mean").scores).max() < 1e-12
    rows = read_csv(controlled / "tables/predictions.csv").query("format == 'claim_only'")
    assert set(rows["probe_score_mean"]) == {0}
    page.goto(f"{address_of(controlled)}#model=tiny&format=claim_only")
    expect(page.locator("#tally")).to_contain_text(f"Probe: 0 right, 0 wrong, {PAIRED} tied")
    section = page.locator("section").first
    expect(section.locator(".probe")).to_have_text(re.compile(r"The probe gives a tie: its score at layer \d is 0\."))
    # What the page says of the tables' accuracies must be what they do.
    expect(section).to_contain_text("count it as Refuted")
    assert not cell.controlled("mean").predicted.any()


@pytest.mark.parametrize(("study", "probe"), [("controlled", "probe"), ("uncontrolled", "paper_probe")])
def test_the_probes_words_agree_with_the_marked_point_of_its_line(page, request, study, probe):
    folder = request.getfixturevalue(study)
    rows = read_csv(folder / "tables/predictions.csv").query("model == 'tiny' and format == 'table' and paired")
    for pooling, (_, row) in zip(["mean", "last"] * 2, rows.iloc[::7].iterrows(), strict=True):
        page.goto(f"{address_of(folder)}#claim={row['claim_id']}&pooling={pooling}")
        score, answer, layer = (row[f"{probe}_{name}_{pooling}"] for name in ("score", "answer", "layer"))
        expect(page.locator("#link")).to_have_text(f"Link to claim {row['claim_id']}")
        section = page.locator("section").first
        words = re.fullmatch(r"The probe says (\w+), .* layer (\d) is (.*)\.", section.locator(".probe").inner_text())
        assert (words[1], int(words[2]), float(words[3])) == (answer, layer, pytest.approx(score, rel=5e-3))
        x, y = (section.locator("circle").get_attribute(name) for name in ("cx", "cy"))
        assert section.locator("polyline.chosen").get_attribute("points").split()[1 + int(layer)] == f"{x},{y}"
        assert (float(y) < float(section.locator("line.zero").get_attribute("y1"))) == (answer == "Supported")


def test_a_probe_that_the_tables_flip_is_shown_unflipped_and_says_so(page, config, uncontrolled):
    best = table_of(results_of(config | {"controls": {"enabled": False}}), "last_token_probes")
    row = best.query("flipped").iloc[0]
    page.goto(f"{address_of(uncontrolled)}#model={row['model']}&format={row['format']}&pooling=last")
    expect(page.locator("#tally")).to_contain_text(f"Probe: {round(row['accuracy_unflipped'] * PAIRED)} right")
    expect(page.locator("section").first).to_contain_text("reverse its answers")


def test_the_margin_is_explained_in_the_users_words(page, address):
    for claim, words in enumerate(
        ["0 nats, a tie.", "+0.00002 nats, in favour of Supported.", "-1.5 nats, in favour of Refuted."]
    ):
        page.goto(f"{address}{CHART}&claim=c{claim}")
        expect(page.locator(".margin").first).to_have_text(words)
    expect(page.locator("section").first).to_contain_text("log-probability of “Yes” less that of “No”")


def test_two_models_and_charts_with_no_heat_map(page, address):
    page.goto(f"{address}{CHART}&outcome=right&claim=c1")
    chart = page.locator("section").first
    expect(chart.locator("h3")).to_have_text("Basic chart: Supported, which is right")
    page.select_option("#model", "other")
    expect(chart.locator("h3")).to_have_text("Basic chart: Refuted, which is wrong")
    expect(page.locator("#absence")).to_contain_text("does not match the filters")
    expect(page.locator("#count")).to_have_text(f"14 of {PAIRED} claims")
    for link in (page.url, f"{address}{CHART}&claim=c5"):
        page.goto(link)
        expect(chart).to_contain_text("No heat map")
        expect(chart.locator("img")).not_to_have_js_property("naturalWidth", 0)
        expect(page.locator("input[type=range]")).to_have_count(0)


def test_the_users_own_columns_filter_and_are_kept_in_the_address(page, address):
    page.goto(address + CHART)
    page.get_by_label("constructor").select_option("0")
    for value, ids in [(HOSTILE, ["c0", "c3"]), ("(empty)", ["c6"])]:
        page.locator("label", has_text=re.compile("^model")).locator("select").select_option(label=value)
        page.reload()
        assert listed(page) == ids
    expect(page.locator("#model")).to_have_value("tiny")


def test_unparsed_cut_off_and_followed_up_answers(page, address, controlled):
    page.goto(address + CHART)
    expect(page.locator("#tally")).to_contain_text("Model: 13 right, 12 wrong, 3 unparsed; 2 of these cut off")
    expect(page.locator("#tally")).to_contain_text("asked for 2 of the unparsed: 1 right, 1 wrong")
    chart = page.locator("section").first
    page.select_option("#outcome", "cut")
    assert listed(page) == ["c24", "c25"]
    expect(chart).to_contain_text(re.compile("Refuted, which is right.*response \\(cut off\\)"))
    page.select_option("#outcome", "unparsed")
    assert listed(page) == ["c25", "c26", ODD_ID]
    expect(chart).to_contain_text(re.compile("Basic chart: unparsed.*the model said Supported, which is right"))
    rows = read_csv(controlled / "tables/predictions.csv").query("model == 'tiny' and format == 'basic_chart'")
    assert rows.dropna(subset="follow_up_answer")["claim_id"].tolist() == ["c25", ODD_ID]


def test_a_filter_that_excludes_the_open_claim_closes_it(page, address):
    page.goto(f"{address}{CHART}&claim=c2")
    page.select_option("#outcome", "right")
    expect(page.locator("#link")).to_have_text("Link to claim c2")
    page.select_option("#outcome", "wrong")
    expect(page.locator("#link")).to_have_text("Link to claim c0")
    page.fill("#search", "no such words")
    expect(page.locator("main")).to_have_text("No claim matches the filters and the search.", use_inner_text=True)


def test_search_matches_every_word_in_any_order(page, address):
    page.goto(address)
    for words, ids in {
        "higher D": ["c5", "c7"],
        "  d LOW bar ": ["c4", "c6"],
        "alert(1)> {{": ["c0", "c1", "c2", "c3", "c25", ODD_ID],
        "higher .*": [],
        "c9 odd higher": ["c9"],
    }.items():
        page.fill("#search", words)
        assert listed(page) == ids


def test_the_heat_map_lies_over_the_chart_and_follows_the_slider(page, address, tmp_path):
    def corners():
        page.locator(".picture").first.screenshot(path=tmp_path / "shot.png")
        pixels = np.asarray(Image.open(tmp_path / "shot.png").convert("RGB"))
        # The heat is red, so it takes the blue out of the chart's white margin.
        return [bool(pixels[at, at, 2] < 150) for at in (4, -5)]

    page.goto(address + CHART)
    assert corners() == [False, True]
    page.fill("input[type=range]", "1")
    assert corners() == [True, False]
    expect(page.locator(".heat-reading")).to_have_text("Layer 1 of 4: 6.4% of the attention is on the image.")
    expect(page.locator(".heat-map .key")).to_contain_text("16 times the image's average")


def test_the_keyboard_goes_from_a_result_to_the_slider_and_back(page, address):
    page.goto(address + CHART)
    page.focus("#list a")
    for key in ("ArrowDown", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("main h2")).to_be_focused()
    page.wait_for_selector("input[type=range]")
    for key in ("Tab", "ArrowLeft", "ArrowLeft", "Escape"):
        page.keyboard.press(key)
    expect(page.locator(".heat-reading")).to_contain_text("Layer 2 of 4")
    expect(page.locator("#list li:nth-child(2) a")).to_be_focused()
    for key in ("Tab", "Tab"):
        page.keyboard.press(key)
    expect(page.locator("input[type=range]")).to_be_focused()


def test_on_a_phone_a_tap_shows_the_claim(browser, address):
    with chromium.new_page(browser, **chromium.PHONE) as page:
        page.goto(address + CHART)
        for _ in range(2):
            page.tap("#list li:nth-child(3) a")
            expect(page.locator(".picture")).to_be_in_viewport(ratio=1)
            page.tap("#back")
            expect(page.locator("#list li:nth-child(3)")).to_be_in_viewport()
        assert page.evaluate("document.documentElement.scrollWidth") == chromium.PHONE["viewport"]["width"]


def test_the_preview_shows_each_table_as_read_beside_its_chart_and_prompt(page, command, tiny, tmp_path):
    claims = inline_claims(6)
    for claim in claims[4:]:
        claim["table_content_values"] = [["A", HOSTILE]]
    config = tiny_config(tiny("llava"), "out", dataset=custom(tmp_path / "claims.json", claims))
    command("check", "--preview", "--configfile", write_json(tmp_path / "study.yaml", config))
    page.goto((tmp_path / "out/preview.html").as_uri())
    expect(page.locator("table")).to_have_count(3)
    expect(page.locator("td", has_text="onerror")).to_have_text(HOSTILE)
    assert page.eval_on_selector_all("img", "images => images.map(image => image.naturalWidth > 0)") == [True, True]
    assert "row 1 : A | 1.5" in page.locator("body").text_content()
