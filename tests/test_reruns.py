"""What Snakemake plans or runs after each kind of change, starting from one study that it really ran."""

import json
import os
import shutil

import pandas as pd
import pytest
import yaml
from helpers import copy_checkout, inline_claims, jobs_in, snakemake, tiny_config, write_json

SUMMARIES = {f"{section}_{kind}" for section in ("paper", "control", "causal") for kind in ("tables", "figures")}
SUMMARIES |= {"page", "all"}
FITS = {"probe", "inner_folds", "permute"}
CHARTS = {"basic_chart", "basic_chart_cot", "basic_chart_mismatched"}
EVERY_CONDITION = CHARTS | {"table", "table_mismatched", "claim_only"}
PROBE_TABLE = "my results/tables/probe_layers.csv"


@pytest.fixture(scope="module")
def finished(tmp_path_factory, tiny, images):
    folder = copy_checkout(tmp_path_factory.mktemp("my study"))
    shutil.copytree(tiny("idefics3"), folder / "my model")
    shutil.copy(images / "wide.png", folder / "own chart.png")
    claims = inline_claims(10)
    for claim in claims[:2]:
        claim["basic_chart"] = "own chart.png"
    for claim in claims[8:]:
        claim["table_content_values"] = [["A", "no number"]]
    write_json(folder / "claims.json", claims)
    config = tiny_config("my model", "my results", dataset={"source": "custom", "path": "claims.json"})
    write_json(folder / "study.yaml", config)
    snakemake(folder, "--configfile", "study.yaml")
    return folder


@pytest.fixture
def study(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "copy", symlinks=True)


def change(folder, **sections):
    config = yaml.safe_load((folder / "study.yaml").read_text())
    for name, value in sections.items():
        config[name] = config.get(name, {}) | value if isinstance(value, dict) else value
    write_json(folder / "study.yaml", config)


def plan(folder, *arguments):
    return jobs_in(snakemake(folder, *arguments, "--configfile", "study.yaml", "--dry-run"))


def run(folder, *targets):
    return jobs_in(snakemake(folder, *targets, "--configfile", "study.yaml"))


def conditions(jobs, rule="extract"):
    return {job["condition"] for job in jobs.get(rule, [])}


def append(path, text):
    path.write_text(path.read_text() + text)


def test_nothing_changed_runs_nothing(study):
    assert plan(study) == {}
    shutil.rmtree(study / ".snakemake")
    assert plan(study) == {}


def test_a_fresh_checkout_and_a_whole_number_run_nothing(study):
    copy_checkout(study)
    change(study, probe={"C": 1}, generation={"repetition_penalty": 1})
    assert plan(study) == {}


def test_touched_files_extract_nothing(study):
    for path in study.rglob("*"):
        os.utime(path)
    assert "extract" not in plan(study)


def test_resources_and_the_profile_extract_nothing(study):
    registry = {"tiny": {"checkpoint": "my model", "layers": 4, "gpus": 2}}
    change(study, model_registry=registry, extraction={"batch_size": 2})
    assert set(plan(study, "--profile", "slurm-a100", "--set-resources", "extract:mem_mb=1")) == {"page", "all"}


@pytest.mark.parametrize("probe", [{"C": "1e-4"}, {"solver": "lbfgs"}, {"standardize": True}])
def test_probe_settings_rerun_the_probes_and_what_follows(study, probe):
    change(study, probe=probe)
    jobs = plan(study)
    assert set(jobs) == SUMMARIES - {"causal_tables", "causal_figures"} | FITS
    assert conditions(jobs, "probe") == EVERY_CONDITION


def test_tables_follow_the_probe_settings_there_and_back_without_snakemakes_records(study):
    before = (study / PROBE_TABLE).read_text()
    change(study, probe={"C": 0.001})
    shutil.rmtree(study / ".snakemake")
    assert set(run(study, PROBE_TABLE)) == {"probe", "paper_tables"}
    assert (study / PROBE_TABLE).read_text() != before
    change(study, probe={"C": 1.0})
    assert not {"extract", *FITS} & set(plan(study))
    shutil.rmtree(study / ".snakemake")
    assert set(run(study, PROBE_TABLE)) == {"paper_tables"}
    assert (study / PROBE_TABLE).read_text() == before


def test_more_permutations_refit_nothing_else(study):
    change(study, controls={"permutations": 11})
    assert set(plan(study)) == {"permute", "control_tables", "control_figures", "page", "all"}


def test_an_intervention_reruns_no_extraction_or_probe(study):
    change(study, interventions={"knockout": True, "patching": True})
    jobs = plan(study)
    assert set(jobs) == {"intervene", "causal_tables", "causal_figures", "page", "all"}
    assert len(jobs["intervene"]) == 3


def test_one_more_format_runs_only_its_jobs(study):
    # The user's own bar chart stays, and the line chart is drawn beside it.
    change(study, formats=["line_chart", "table", "basic_chart"])
    jobs = plan(study)
    assert conditions(jobs) == conditions(jobs, "probe") == {"line_chart", "line_chart_mismatched"}
    assert set(jobs) == SUMMARIES | {"prepare", "extract", *FITS}


def test_one_more_model_runs_only_its_jobs(study, tiny):
    change(study, models=["tiny", "other"], model_registry={"other": {"checkpoint": str(tiny("llava")), "layers": 4}})
    jobs = plan(study)
    assert set(jobs) == SUMMARIES | {"fetch_model", "extract", *FITS}
    assert {job["model"] for rule in set(jobs) - SUMMARIES for job in jobs[rule]} == {"other"}


def edit_claim(number, **fields):
    def edit(folder):
        claims = json.loads((folder / "claims.json").read_text())
        claims[number] |= fields
        write_json(folder / "claims.json", claims)

    return edit


def replace_image(pattern):
    def edit(folder):
        from PIL import Image

        Image.new("RGB", (50, 50), "red").save(next(folder.glob(pattern)))

    return edit


def retrain(folder):
    weights = folder / "my model/model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-4] + b"\0\0\0\1")


def resize_images(folder):
    entry = {"checkpoint": "my model", "layers": 4, "gpus": 0, "image": {"do_image_splitting": False}}
    change(folder, model_registry={"tiny": entry})


EDITS = {
    "the table's template": (lambda f: append(f / "resources/prompts/table.txt", "Hm."), {"table", "table_mismatched"}),
    "the CoT template": (lambda f: append(f / "resources/prompts/chain_of_thought.txt", "Hm."), {"basic_chart_cot"}),
    "the image size": (resize_images, CHARTS),
    "the answer's length": (
        lambda f: change(f, generation={"max_new_tokens": 4}),
        {"table", "basic_chart", "basic_chart_cot", "claim_only"},
    ),
    "the weights": (retrain, EVERY_CONDITION),
    "a claim": (edit_claim(3, claim="Other words."), EVERY_CONDITION),
    "a table-only claim": (edit_claim(9, claim="Other words."), {"table"}),
    "the user's image": (replace_image("own chart.png"), CHARTS),
    "a drawn image": (replace_image("my results/data/images/drawn-*"), CHARTS),
}


@pytest.mark.parametrize("name", EDITS)
def test_an_edit_reruns_exactly_the_extractions_that_it_affects(study, name):
    edit, affected = EDITS[name]
    edit(study)
    shutil.rmtree(study / ".snakemake")
    jobs = plan(study)
    assert conditions(jobs) == conditions(jobs, "probe") == affected


@pytest.mark.parametrize(
    ("module", "rules"),
    [
        ("data/draw.py", {"prepare", "all"}),
        ("probe/solver.py", SUMMARIES | FITS),
        ("stats/answers.py", SUMMARIES),
        ("report/page.html", {rule for rule in SUMMARIES if not rule.endswith("_tables")}),
    ],
)
def test_a_cpu_stages_code_reruns_it_and_what_follows(study, module, rules):
    append(study / "workflow/routeprobe" / module, "# edited\n")
    assert set(plan(study)) == rules


def test_new_pixels_from_new_drawing_code_are_noticed(study):
    append(study / "workflow/routeprobe/data/draw.py", "COLOURS.reverse()\n")
    assert "Run again to extract from the new ones" in snakemake(study, "--configfile", "study.yaml")
    assert conditions(plan(study)) == CHARTS


def test_copied_activations_are_probed_with_no_weights_or_data(finished, tmp_path):
    shutil.copytree(
        finished / "my results/activations", tmp_path / "my results/activations", ignore=lambda *_: [".saved"]
    )
    shutil.copy(finished / "study.yaml", tmp_path)
    assert set(run(tmp_path)) == SUMMARIES | FITS
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / PROBE_TABLE), pd.read_csv(finished / PROBE_TABLE))
    change(tmp_path, dataset={"path": "mistyped.json"})
    assert "mistyped.json does not exist" in snakemake(tmp_path, "--configfile", "study.yaml", check=False)


def test_downloads_fetches_only_what_a_model_job_needs(study, tmp_path):
    assert set(plan(study, "downloads")) == {"downloads"}
    shutil.rmtree(study / "my results")
    assert set(run(study, "downloads")) == {"fetch_model", "downloads"}
    assert "fetch_model" not in plan(study)
    papers = jobs_in(snakemake(tmp_path, "downloads", "--dry-run"))
    assert {rule: len(jobs) for rule, jobs in papers.items()} == {"download": 1, "fetch_model": 3, "downloads": 1}


def test_a_truncated_file_is_refused_by_name(study):
    os.truncate(study / "my results/activations/tiny/table.h5", 5000)
    printed = snakemake(study, "--configfile", "study.yaml", check=False)
    assert "activations/tiny/table.h5 is truncated" in printed
    assert "Traceback" not in printed


def test_snakemakes_own_report_works(study):
    snakemake(study, "--configfile", "study.yaml", "--report", "report.html")
    assert "auroc_by_layer.png" in (study / "report.html").read_text()


def test_local_model_jobs_never_overlap(finished):
    log = max((finished / ".snakemake/log").iterdir()).read_text()
    running = most = 0
    for line in log.splitlines():
        running += (line == "localrule extract:") - line.endswith("(Rule: extract)")
        most = max(most, running)
    assert most == 1
    assert "model_jobs" in log.split("Provided resources:")[1].splitlines()[0]
    assert "extract tiny table: 100%" in (finished / "my results/logs/extract/tiny/table.log").read_text()
