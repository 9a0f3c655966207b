"""The report of a study on the user's own images, prompts and adapter, read in Chromium as she would read it."""

import hashlib
import json
import re
import shutil
import subprocess
from contextlib import chdir
from pathlib import Path
from urllib.parse import urlparse
from urllib.request import url2pathname

import h5py
import numpy as np
import pytest
import yaml
from helpers import planned, read_all, results_of, run_models, tiny_config, write_report
from peft import LoraConfig, get_peft_model
from PIL import Image
from report_page import LAPTOP, PHONE, first_screen, needs_chromium, opened, visible_links
from transformers import AutoModelForImageTextToText

from routeprobe.config.parse import read_settings
from routeprobe.core.archives import read_files
from routeprobe.core.spreadsheet import read_csv
from routeprobe.report.page import Page
from routeprobe.report.publish import SUMMARY
from routeprobe.report.terms import TERMS

pytestmark = needs_chromium
# Twelve claims are true. The model is right on the first fifteen, wrong on three, and unparsed on two.
LABELS = ["Supported", "Refuted"] * 8 + ["Supported"] * 4
SAID = [*LABELS[:15], "Supported", "Refuted", "Refuted", "Hmm", "Hmm"]
TEMPLATES = {"prompts/mine.txt": "Is <b>this</b> & that so?\n\n  {claim}\n", "prompts/terse.txt": "? {claim}"}


@pytest.fixture(scope="module")
def config(tmp_path_factory, tiny):
    """Its paths start at `folder`."""
    folder = tmp_path_factory.mktemp("own")
    (folder / "prompts").mkdir()
    for path, text in TEMPLATES.items():
        (folder / path).write_text(text)
    (folder / "data").mkdir()
    lines = ["claim,label,scan"]
    for number, label in enumerate(LABELS):
        pixels = np.random.default_rng(number).integers(0, 256, (4, 4, 3), dtype=np.uint8)
        Image.fromarray(pixels).resize((60, 40)).save(folder / f"data/{number}.png")
        lines.append(f"Bar {number} is high.,{label},{number}.png")
    (folder / "data/my claims.csv").write_text("\n".join(lines))
    base = tiny("idefics3")
    lora = LoraConfig(r=2, target_modules=["q_proj", "v_proj"], init_lora_weights=False)
    get_peft_model(AutoModelForImageTextToText.from_pretrained(base), lora).save_pretrained(folder / "data/lora")
    entry = {"checkpoint": str(base), "layers": 4, "gpus": 0}
    return tiny_config(
        base,
        folder / "out",
        dataset={"source": "custom", "path": "data/my claims.csv"},
        models=["tuned"],
        model_registry={"tuned": entry | {"adapter": "data/lora"}, "base": entry},
        formats=["scan"],
        reference="scan",
        format_registry={"scan": {"image": "scan", "label": "Scanned chart", "prompt": "prompts/mine.txt"}},
        diagnosis={"enabled": False},
        variants={
            "terse": {
                "models": ["base"],
                "format_registry": {"scan": {"prompt": "prompts/terse.txt"}},
                "controls": {"enabled": False},
            }
        },
    )


@pytest.fixture(scope="module")
def output(config):
    with chdir(Path(config["output"]).parent):
        with h5py.File(run_models(config) / "activations/tuned/scan.h5", "r+") as file:
            file["response"][:], file["stop_reason"][:] = SAID, ["end"] * len(SAID)
        results_of(config)
        return write_report(config)


@pytest.fixture(scope="module")
def tab(output):
    with opened(output / "report.html") as page:
        yield page


@pytest.fixture
def page(tab, output):
    tab.set_viewport_size(LAPTOP)
    tab.goto((output / "report.html").as_uri())
    return tab


def summaries(config):
    with chdir(Path(config["output"]).parent):
        plan = planned(config)
    pages = {step.task.variant: path for path, step in plan.steps.items() if isinstance(step.task, Page)}
    return {variant: read_files(plan.output / path)[SUMMARY].decode() for variant, path in pages.items()}


def test_the_first_screen_and_the_summary_give_her_own_result(page, config, output):
    row = read_csv(output / "tables/result.csv").iloc[0]
    for text in (first_screen(page, LAPTOP), first_screen(page, PHONE), summaries(config)["main"]):
        assert "tuned on 20 claims in 20 groups" in text
        assert "my claims.csv" in text
        assert f"75.0% (95% interval {100 * row['accuracy_low']:.1f} to {100 * row['accuracy_high']:.1f})" in text
        assert "commoner label scores 60.0%" in text
        assert f"an AUROC of {100 * row['probe_auroc']:.1f} against {100 * row['margin_auroc']:.1f}" in text
        assert "2 of 20" in text, "the notice on unparsed answers"


def test_a_variant_without_controls_gives_its_own_result_and_tests_no_probe(page, config):
    page.get_by_role("link", name="terse", exact=True).click()
    for text in (first_screen(page, PHONE), summaries(config)["terse"]):
        assert "variant terse" in text
        assert "base on 20 claims" in text
        assert "was not tested against the model. The controls were switched off" in text


def test_every_table_and_figure_file_is_reached_by_a_link(page, output):
    reached = set()
    for report in ("report.html", "variants/terse/report.html"):
        page.goto((output / report).as_uri())
        reached |= {Path(url2pathname(urlparse(link).path)) for link in visible_links(page)}
    written = {path for suffix in ("tex", "md", "csv", "pdf", "png") for path in output.rglob(f"*.{suffix}")}
    assert {path for path in written if path.parent.name != "images"} | {output / "claims.html"} <= reached
    assert all(path.is_file() for path in reached)


def test_sent_alone_the_page_has_no_dead_link_and_gives_its_files(page, output, tmp_path):
    alone = Path(shutil.copy(output / "report.html", tmp_path)).as_uri()
    page.goto(alone)
    for link in visible_links(page):
        assert link.startswith("data:") or page.locator(link.removeprefix(alone)).count() == 1
    assert "the claim browser, claims.html, is not available" in page.inner_text("body")
    for path in ("tables/result.tex", "tables/predictions.csv", "figures/protocols.pdf"):
        with page.expect_download() as started:
            page.locator(f"a[download='{Path(path).name}']").click()
        assert started.value.path().read_bytes() == (output / path).read_bytes()


def test_figures_are_readable_on_a_phone_and_the_page_itself_does_not_scroll_sideways(page):
    page.set_viewport_size(PHONE)
    visible_links(page)
    # The PNGs have 200 dots to the inch, and their ticks and legends are set in 8.8 points.
    heights = page.evaluate(
        "[...document.querySelectorAll('figure img')].map(one => 8.8 / 72 * 200 * one.width / one.naturalWidth)"
    )
    assert min(heights) > 10
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]


def test_each_term_is_explained_once_right_after_the_part_that_first_has_it(page):
    visible_links(page)
    parts = page.evaluate(
        """() => [...document.body.children].filter(part => part.tagName !== "NAV").map(part => ({
            text: part.innerText, terms: [...part.querySelectorAll("dt")].map(term => term.innerText)}))"""
    )
    explained = [name for part in parts for name in part["terms"]]
    assert len(explained) == len(set(explained))
    assert {"Probe", "AUROC", "Layer", "Pooling", "Margin", "Holm p", "Group", "Macro-F1", "Fold"} <= set(explained)
    for term in (term for term in TERMS if term.name in explained):
        first = next(n for n, part in enumerate(parts) if re.search(rf"(?i)\b({term.pattern})\b", part["text"]))
        so_far = parts[: next(n for n in range(first, len(parts)) if parts[n]["terms"]) + 1]
        assert any(term.name in part["terms"] for part in so_far), term.name


@pytest.mark.skipif(not shutil.which("pdftotext"), reason="pdftotext is not installed")
def test_printing_opens_the_folded_tables_and_the_settings(page, tmp_path):
    page.pdf(path=tmp_path / "report.pdf", format="A4")
    printed = subprocess.run(["pdftotext", tmp_path / "report.pdf", "-"], capture_output=True, text=True, check=True)
    assert "Paired differences" in printed.stdout
    assert "model_registry:" in printed.stdout


@pytest.mark.parametrize("name", ["examples", "examples_controlled"])
def test_with_one_format_the_error_examples_are_the_models_mistakes(output, name):
    (sample,) = json.loads((output / f"figures/data/{name}.json").read_text())
    assert "model wrong (5 of 5)" in sample["heading"]
    assert {example["claim"] for example in sample["examples"]} == {f"Bar {n} is high." for n in range(15, 20)}


def test_the_run_is_repeated_from_the_pages_text(page, output, tmp_path, monkeypatch):
    """She has the data and the weights. All else comes from the page."""
    shutil.copytree(output.parent / "data", tmp_path / "data")
    monkeypatch.chdir(tmp_path)
    visible_links(page)
    *_, option, settings_file = page.inner_text("#command").split()
    assert option == "--configfile"
    Path(settings_file).write_text(page.inner_text("#settings"))
    for heading in page.locator("h3:has-text('Prompt template')").all():
        path = Path(heading.locator("code").inner_text())
        path.parent.mkdir(exist_ok=True)
        path.write_text(heading.locator("+ pre").inner_text())
    assert hashlib.sha256(Path("data/my claims.csv").read_bytes()).hexdigest()[:16] in page.inner_text("ol")

    repeated = run_models(read_settings([settings_file], []).model_dump(mode="json"))
    names = {path.relative_to(output) for path in output.glob("activations/*/*.h5")}
    assert {path.relative_to(repeated) for path in repeated.glob("activations/*/*.h5")} == names
    for name in names:
        first, again = read_all(output / name), read_all(repeated / name)
        assert list(again["prompt"]) == list(first["prompt"])
        np.testing.assert_allclose(again["margin"], first["margin"], atol=1e-5)

    shown = yaml.safe_load(page.inner_text("#settings"))
    with h5py.File(output / "activations/tuned/scan.h5") as file:
        assert shown["model_registry"]["tuned"]["revision"] == file.attrs["revision"]
        assert shown["variants"]["terse"]["model_registry"]["base"]["revision"] == file.attrs["revision"]
