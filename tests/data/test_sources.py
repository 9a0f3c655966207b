import hashlib
import io
import json
import re
import threading
import zipfile
from collections import Counter, defaultdict
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pandas as pd
import pytest
from helpers import (
    SCITAB,
    activations,
    custom,
    inline_claims,
    needs_scitab,
    planned,
    run_models,
    run_tasks,
    tiny_config,
    write_json,
)
from PIL import Image

from routeprobe import open_activations
from routeprobe.config.conditions import CHART_FORMATS
from routeprobe.config.parse import parse_settings
from routeprobe.data.dataset import load_source
from routeprobe.data.prompts.building import build_prompts
from routeprobe.data.prompts.templates import load_template
from routeprobe.data.sources import download
from routeprobe.data.sources.synthetic import generate_claims


def load(source, path=None, **dataset):
    dataset |= {"source": source, "path": path and str(path)}
    return load_source(parse_settings({"dataset": dataset, "diagnosis": {"enabled": False}}))[0]


def prompts(dataset, name, seed=0, source="scitab", **templates):
    settings = parse_settings({"dataset": {"source": source, "seed": seed}, "prompts": templates})
    condition = next(condition for condition in settings.conditions if condition.name == name)
    return build_prompts(
        dataset,
        dataset.paired_claims,
        condition,
        load_template(settings, condition),
        settings.dataset,
        settings.answers,
    )


def record(number, label):
    return {
        "id": number,
        "claim": f"[CONTINUE] Table 3 shows {{table}} at {number}.",
        "label": label,
        "paper_id": f"paper{number // 2}",
        "table_id": "table_1",
        "table_caption": "Table 3: Scores.",
        "table_column_names": ["[EMPTY]", "<bold>F1</bold>"],
        "table_content_values": [["A", number // 2], ["B", "[BOLD] 2.50"]],
    }


def build_archive(path, without=None):
    records = [record(number, ["Refuted", "Supported"][number % 2]) for number in range(8)]
    charted = [r | {f: f"data/scitab_align_plus/{f}/{r['id'] // 2}.jpg" for f in CHART_FORMATS} for r in records[:6]]
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("data/scitab_align_plus/data.json", json.dumps(records))
        archive.writestr("data/scitab_align_plus/data_img.json", json.dumps(charted))
        archive.writestr("../escaped.txt", "must never be written")
        for shade, name in enumerate(sorted({r[format] for r in charted for format in CHART_FORMATS} - {without})):
            content = io.BytesIO()
            Image.new("RGB", (60, 40), (20 * shade, 0, 0)).save(content, "JPEG")
            archive.writestr(name, content.getvalue())
    return path


@pytest.fixture
def server(tmp_path):
    (tmp_path / "served").mkdir()
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path / "served")) as http:
        threading.Thread(target=http.serve_forever, args=[0.01], daemon=True).start()
        yield tmp_path / "served", f"http://127.0.0.1:{http.server_port}"
        http.shutdown()


def test_the_archive_is_downloaded_used_and_then_no_longer_needed(server, tiny, tmp_path):
    archive = build_archive(server[0] / "data.zip")
    config = tiny_config(tiny("llava"), tmp_path / "a/out", dataset={"url": f"{server[1]}/data.zip?dl=1"})
    output = run_models(config)
    with open_activations(activations(config, "basic_chart")) as file:
        assert len(file["label"]) == 6
        shown = bytes(file["evidence"][file["image"].asstr()[0]][:])
        assert shown == zipfile.ZipFile(archive).read("data/scitab_align_plus/basic_chart/0.jpg")
    with open_activations(activations(config, "table")) as file:
        assert file["paired"][:].tolist() == [True] * 6 + [False] * 2
    assert pd.read_csv(output / "data/table_only.csv")["claim_id"].tolist() == [6, 7]
    assert not list(tmp_path.rglob("escaped.txt"))
    assert "holds 8 claims, 6 of them with charts. The paper's has 372 and 162" in planned(config).dataset.notes[0]
    assert not planned(config | {"dataset": {"path": str(archive)}}).runs.missing
    next(output.glob("data/download/*")).unlink()
    assert not planned(config).runs.missing


@pytest.mark.parametrize("inside", [".", "data", "data/scitab_align_plus"])
def test_the_archives_folder_equals_the_archive(inside, tmp_path):
    zipfile.ZipFile(build_archive(tmp_path / "data.zip")).extractall(tmp_path / "unpacked")
    assert load("scitabalign_plus", tmp_path / "unpacked" / inside) == load("scitabalign_plus", tmp_path / "data.zip")


def test_a_missing_image_is_named(tmp_path):
    name = "data/scitab_align_plus/line_chart/1.jpg"
    with pytest.raises(ValueError, match=f"has no file {name}"):
        load("scitabalign_plus", build_archive(tmp_path / "data.zip", without=name))


@pytest.mark.parametrize(
    ("source", "name", "cause"),
    [("scitab", "absent", "404"), ("scitab", "page", "hash"), ("scitabalign_plus", "page", "not a zip")],
)
def test_a_failed_download_says_how_to_supply_the_file(source, name, cause, server, tmp_path):
    (server[0] / "page").write_text("<html>Please sign in</html>")
    plan = planned({"output": str(tmp_path / "out"), "dataset": {"source": source, "url": f"{server[1]}/{name}"}})
    with pytest.raises(ValueError, match=f"(?s){cause}.*by hand, and set dataset.path"):
        run_tasks(plan, download.Download)
    assert not list(plan.output.glob("data/download/*"))


@needs_scitab
def test_scitabs_hash_and_limit():
    assert download.SOURCES["scitab"][1] == f"sha256:{hashlib.sha256(SCITAB.read_bytes()).hexdigest()}"
    whole, limited = load("scitab", SCITAB), load("scitab", SCITAB.parent, limit=162)
    assert len(limited.claims) == len(limited.paired) == 162
    sizes = Counter(claim.group for claim in whole.claims if claim.id in whole.paired)
    assert all(sizes[group] == size for group, size in Counter(claim.group for claim in limited.claims).items())


def test_prompts_are_the_papers(tmp_path):
    labels = ["refutes", "supports", "refutes", "supports", "not enough info"]
    dataset = load("scitab", write_json(tmp_path / "sci_tab.json", [record(*pair) for pair in enumerate(labels)]))

    def text(condition, **settings):
        return "".join(text for _, text in prompts(dataset, condition, **settings)[0].parts)

    request = (
        "predict the label for this claim: '{} 3 shows {{table}} at 0.'; the label can be Supported or Refuted. Think "
        "step by step before answering. Please format your final answer within brackets as follows: "
        "<ans> YOUR ANSWER </ans>"
    )
    table = "Caption: Table 3: Scores.\n\nTable Data:\ncol :  | F1\nrow 1 : A | 0\nrow 2 : B | 2.50"
    assert len(dataset.claims) == 4
    assert text("table") == f"Table Information: {table}\n\nUse the provided table, " + request.format("Table")
    assert text("claim_only") == "Use the provided information, " + request.format("Table")
    assert text("line_chart") == "Use the provided image, " + request.format("Figure")
    assert text("line_chart", chart_captions=True) == "Image Caption: Figure 3: Scores.\n" + text("line_chart")
    assert text("basic_chart_cot").startswith("Step 1: Carefully examine the chart.")


def test_prompts_are_the_benchmarks_own(tmp_path):
    dataset = load("scitabalign_plus", build_archive(tmp_path / "data.zip"))

    def text(condition, **settings):
        return "".join(text for _, text in prompts(dataset, condition, source="scitabalign_plus", **settings)[0].parts)

    request = (
        "predict the label for this claim: '[CONTINUE] {} 3 shows {{table}} at 0.'; the label can be Supported or "
        "Refuted. Think step by step before answering. Please format your final answer within brackets as follows: "
        "<ans> YOUR ANSWER </ans>"
    )
    table = "Caption: Table 3: Scores.\n\nTable Data:\n"
    table += "col : [EMPTY] | <bold>F1</bold>\nrow 1 : A | 0\nrow 2 : B | [BOLD] 2.50"
    assert text("table") == f"Table Information:\n{table}\n\n\nUse the provided table, " + request.format("Table")
    assert text("line_chart") == "Use the provided image, " + request.format("Figure")
    assert text("line_chart", chart_captions=True) == "Image Caption:\nFigure 3: Scores.\n\n" + text("line_chart")


@pytest.mark.parametrize("seed", range(5))
def test_a_table_in_several_groups_is_warned_about_and_is_never_its_own_mismatch(seed, tmp_path):
    claims = inline_claims(16)
    for number, claim in enumerate(claims):
        claim |= {"group": f"g{number // 2}", "table_content_values": [["A", str(number // 2 % 2)], ["B", "3"]]}
    dataset = load(**custom(tmp_path / "claims.json", claims))
    assert any("stands in more than one group, in 2 cases" in note for note in dataset.notes)
    for format in ("table", "basic_chart"):
        for own, wrong in zip(prompts(dataset, format), prompts(dataset, f"{format}_mismatched", seed), strict=True):
            assert (own.image, own.text_of("table")) != (wrong.image, wrong.text_of("table"))


@pytest.mark.parametrize("seed", range(3))
def test_mismatched_evidence_is_one_to_one_and_shared_by_twins(seed):
    dataset = load("synthetic", limit=40)
    true, wrong = prompts(dataset, "basic_chart"), prompts(dataset, "basic_chart_mismatched", seed)
    owner = {prompt.image: prompt.group for prompt in true}
    pairs = {(mine.image, theirs.image) for mine, theirs in zip(true, wrong, strict=True)}
    assert len(pairs) == len(owner) == len({theirs for _, theirs in pairs})
    assert all(owner[prompt.image] != prompt.group for prompt in wrong)
    assert [prompt._replace(image=None) for prompt in true] == [prompt._replace(image=None) for prompt in wrong]


def holds(claim):
    """Check a synthetic claim from its words and its table's text alone."""
    cells = {row[0]: dict(zip(claim.table.columns[1:], map(float, row[1:]), strict=True)) for row in claim.table.rows}
    if found := re.fullmatch(r"(\w+) has a (higher|lower) (\w+) than (\w+)\.", claim.claim):
        return "comparison", (cells[found[1]][found[3]] > cells[found[4]][found[3]]) == (found[2] == "higher")
    if found := re.fullmatch(r"(\w+) has the (highest|lowest) (\w+)\.", claim.claim):
        return "extreme", (max if found[2] == "highest" else min)(cells, key=lambda n: cells[n][found[3]]) == found[1]
    if found := re.fullmatch(r"The (\w+) of (\w+) is (above|below) (\d+)\.", claim.claim):
        return "threshold", (cells[found[2]][found[1]] > int(found[4])) == (found[3] == "above")
    found = re.fullmatch(r"(\w+) (rises|falls) from (\d+) to (\d+)\.", claim.claim)
    return "trend", (cells[found[1]][found[4]] > cells[found[1]][found[3]]) == (found[2] == "rises")


def test_synthetic_claims_are_true_to_their_numbers_and_counterbalanced():
    claims = generate_claims(800, seed=1)
    assert claims == generate_claims(800, seed=1) != generate_claims(800, seed=2)
    assert all(holds(claim)[1] == (claim.label == "Supported") for claim in claims)
    assert len({holds(claim)[0] for claim in claims}) == 4
    for view in (lambda claim: claim.claim, lambda claim: claim.table):
        labels = defaultdict(list)
        for claim in claims:
            labels[claim.group, view(claim)].append(claim.label)
        assert all(sorted(pair) == ["Refuted", "Supported"] for pair in labels.values())
