"""The claim browser and the preview, opened from their files in Chromium."""

import re

import chromium
import h5py
import numpy as np
import pytest
from helpers import activations, custom, inline_claims, planned, results_of, run_models, tiny_config, write_json
from PIL import Image
from playwright.sync_api import expect

from routeprobe.report.analyse import Analyse
from routeprobe.report.publish import Publish

pytestmark = pytest.mark.skipif(not chromium.EXECUTABLE, reason="chromium is not installed")
HOSTILE = "</script><img src=x onerror=alert(1)> & {{ x }}"
CLAIMS = 30


@pytest.fixture(scope="module")
def browser():
    with chromium.launched() as launched:
        yield launched


@pytest.fixture
def page(browser):
    page, problems = browser.new_context(offline=True).new_page(), []
    page.on("pageerror", lambda error: problems.append(error))
    page.on("dialog", lambda dialog: (problems.append(dialog.message), dialog.dismiss()))
    yield page
    page.context.close()
    assert not problems


@pytest.fixture(scope="module")
def address(tmp_path_factory, tiny):
    folder = tmp_path_factory.mktemp("pages")
    claims = [claim | {"kind": ["odd one", HOSTILE][number < 4]} for number, claim in enumerate(inline_claims(CLAIMS))]
    claims[27] |= {"claim": HOSTILE, "id": "a&b #1"}
    config = tiny_config(tiny("qwen2_5_vl"), folder, dataset=custom(folder / "claims.json", claims))
    run_models(config := config | {"controls": {"enabled": False}, "diagnosis": {"enabled": False}})
    with h5py.File(activations(config, "basic_chart"), "r+") as file:
        file["response"][:] = ["Supported"] * (CLAIMS - 3) + [HOSTILE] * 3
        # At the first layer all attention is on the top left, and at the others on the bottom right.
        maps = np.zeros(file["attention/map"].shape)
        maps[0, :, :8, :8] = maps[1:, :, -8:, -8:] = 1e-3
        file["attention/map"][:] = maps
    with h5py.File(activations(config, "basic_chart_cot"), "r+") as file:
        del file["attention/map"]  # As the first release wrote it.
    results_of(config)
    plan = planned(config)
    for path, step in plan.steps.items():
        if isinstance(step.task, Analyse | Publish) and re.search("browser|claims.html", path):
            step.task.run(folder / path)
    return (folder / "claims.html").as_uri()


def test_filters_and_search(page, address):
    page.goto(address)
    page.select_option("#format", "basic_chart")
    for control, value, count in [("#outcome", "right", 13), ("#outcome", "unparsed", 3), ("#outcome", "wrong", 17)]:
        page.select_option(control, value)
        expect(page.locator("#count")).to_have_text(f"{count} of {CLAIMS} claims")
    counts = []
    for contest in ("probe", "neither", "both"):
        page.select_option("#contest", contest)
        counts.append(page.locator("#list li").count())
    assert (counts[0] + counts[1], counts[2]) == (17, 0)
    page.select_option("#contest", "")
    page.select_option("#column-0", label=HOSTILE)
    expect(page.locator("#list li")).to_have_count(2)
    page.fill("#search", "BELOW 1")
    expect(page.locator("#list li")).to_have_text([re.compile("A is below 1.c2")])


def test_a_link_opens_one_claim_and_text_stays_text(page, address):
    page.goto(address)
    page.select_option("#format", "basic_chart")
    page.click("#list li:nth-child(28) a")
    link = page.url
    page.goto("about:blank")
    page.goto(link)
    expect(page.locator("main h2")).to_have_text(HOSTILE)
    chart = page.locator("section").first
    expect(chart.locator("h3")).to_have_text("Basic chart: unparsed")
    expect(chart.locator("pre").first).to_have_text(HOSTILE)
    expect(chart.locator("polyline")).to_have_count(2)
    assert "Use the provided image" in chart.locator("details pre").text_content()
    expect(page.locator("section", has_text="Basic chart, CoT")).to_contain_text("No heat map")
    assert page.locator("img[src=x]").count() == 0


def test_the_heat_map_lies_over_the_chart_and_follows_the_slider(page, address, tmp_path):
    def corners():
        page.locator(".picture").first.screenshot(path=tmp_path / "shot.png")
        pixels = np.asarray(Image.open(tmp_path / "shot.png").convert("RGB"))
        # The heat is red, so it takes the blue out of the chart's white margin.
        return [bool(pixels[at, at, 2] < 150) for at in (4, -5)]

    page.goto(f"{address}#claim=c0&model=tiny&format=basic_chart")
    assert corners() == [False, True]
    page.locator("input[type=range]").first.fill("1")
    assert corners() == [True, False]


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
