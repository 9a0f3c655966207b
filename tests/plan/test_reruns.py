"""What Snakemake plans after each kind of change, starting from one study that it really ran."""

import json
import os
import shutil

import pytest
from helpers import change, copy_checkout, dry_run, jobs_in, real_run, snakemake, wildcards, write_json
from PIL import Image

CHARTS = {"basic_chart", "basic_chart_cot", "basic_chart_mismatched"}
OWN_CLAIMS = CHARTS | {"table", "table_mismatched", "claim_only"}
SETS = {"sets_4x1_table", "sets_4x1_basic_chart"}
FITS = {"probe", "inner_folds", "permute", "transfer"}


def work(jobs):
    """The rules that come before the tables and figures."""
    return {
        rule for rule in jobs if rule not in ("all", "start", "analyse", "render") and not rule.startswith("publish_")
    }


def sections(jobs):
    return wildcards(jobs, "analyse", "section")


def append(path, text):
    path.write_text(path.read_text() + text)


def test_nothing_changed_a_fresh_checkout_or_a_whole_number_runs_nothing(checkout):
    assert dry_run(checkout) == {}
    shutil.rmtree(checkout / ".snakemake")
    copy_checkout(checkout)
    change(checkout, probe={"C": 1}, generation={"repetition_penalty": 1})
    assert dry_run(checkout) == {}


def test_touched_files_extract_nothing(checkout):
    for path in checkout.rglob("*"):
        os.utime(path)
    assert "extract" not in dry_run(checkout)


def test_resources_the_profile_and_moved_inputs_extract_nothing(study):
    (study / "my model").rename(study / "moved")
    (study / "claims.json").rename(study / "moved.json")
    registry = {"tiny": {"checkpoint": "moved", "layers": 4, "gpus": 2}}
    change(study, model_registry=registry, extraction={"batch_size": 2}, dataset={"path": "moved.json"})
    assert not work(dry_run(study, "--profile", "slurm-a100", "--set-resources", "extract:mem_mb=1"))


@pytest.mark.parametrize("probe", [{"C": "1e-4"}, {"solver": "lbfgs"}])
def test_probe_settings_rerun_the_probes_and_what_follows(study, probe):
    change(study, probe=probe)
    jobs = dry_run(study)
    assert work(jobs) <= FITS
    assert wildcards(jobs, "probe") == OWN_CLAIMS
    assert {"paper", "controls"} <= sections(jobs)
    assert "diagnosis" not in sections(jobs)


def test_a_sweep_over_c_runs_no_model_job(study):
    change(study, variants={f"c{C}": {"probe": {"C": C}} for C in (0.001, 0.01, 0.1, 10, 100)})
    jobs = dry_run(study)
    assert work(jobs) <= FITS
    assert len(jobs["probe"]) == 5 * len(OWN_CLAIMS)


def test_more_permutations_refit_nothing_else(study):
    change(study, controls={"permutations": 11})
    jobs = dry_run(study)
    assert (work(jobs), sections(jobs)) == ({"permute"}, {"controls"})


def test_an_intervention_reruns_no_extraction_or_probe(study):
    change(study, interventions={"knockout": True, "patching": True})
    jobs = dry_run(study)
    assert (work(jobs), sections(jobs), len(jobs["intervene"])) == ({"intervene", "link_intervention"}, {"causal"}, 1)
    assert len(jobs["link_intervention"]) == 3


def test_a_job_that_is_due_runs_though_those_between_it_and_another_do_not(study):
    (study / "my results/data/table_only.csv").unlink()
    (study / "my results/tables/mcnemar.md").write_text("cut sh")
    assert set(dry_run(study, "my results/tables/mcnemar.md")) == {"start", "prepare", "publish_paper"}


def test_deleted_gram_matrices_are_made_again_only_for_a_new_fit(study):
    shutil.rmtree(study / "my results/store/gram")
    assert dry_run(study) == {}
    change(study, probe={"C": 3})
    assert len(dry_run(study)["gram"]) == len(OWN_CLAIMS)


def test_a_model_measures_only_what_the_targets_need(study):
    for path in study.glob("my results/activations/tiny/**/sets_*"):
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    assert not work(dry_run(study, "paper")) - {"paper"}
    printed = snakemake(study, "my results/activations/tiny/sets_4x1_table.h5", "--configfile", "study.yaml", "-n")
    assert "Running tiny: states and answers on sets_4x1_table\n" in printed


def test_the_paper_alone_fits_no_inner_folds(study):
    change(study, probe={"C": 3})
    assert work(dry_run(study, "paper")) == {"probe", "paper"}
    assert "inner_folds" in dry_run(study, "paper", "paper_tables")


def test_one_more_format_runs_only_its_jobs(study):
    # The user's own bar chart stays, and the line chart is drawn beside it.
    change(study, formats=["line_chart", "table", "basic_chart"])
    jobs = dry_run(study)
    assert (
        wildcards(jobs, "probe") == wildcards(jobs) - {"sets_4x1_line_chart"} == {"line_chart", "line_chart_mismatched"}
    )


def test_one_more_model_runs_only_its_jobs(study, tiny):
    change(study, models=["tiny", "other"], model_registry={"other": {"checkpoint": str(tiny("llava")), "layers": 4}})
    jobs = dry_run(study)
    assert work(jobs) >= {"fetch_model", "extract", *FITS}
    assert (len(jobs["extract"]), len(jobs["fetch_model"]), len(jobs["gram"])) == (1, 1, len(OWN_CLAIMS))
    assert wildcards(jobs, name="model") == wildcards(jobs, "probe", "model") == {"other"}


def edit_claim(number, **fields):
    def edit(folder):
        claims = json.loads((folder / "claims.json").read_text())
        claims[number] |= fields
        write_json(folder / "claims.json", claims)

    return edit


def test_a_column_and_its_slices_run_no_model_job_and_no_probe(study):
    edit_claim(0, kind="hard")(study)
    change(study, slices=["kind"])
    jobs = dry_run(study)
    assert (work(jobs), sections(jobs)) == ({"prepare"}, {"slices", "predictions", "browser"})


def retrain(folder):
    weights = folder / "my model/model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-4] + b"\0\0\0\1")


def resize_images(folder):
    entry = {"checkpoint": "my model", "layers": 4, "gpus": 0, "image": {"do_image_splitting": False}}
    change(folder, model_registry={"tiny": entry})


EDITS = {
    "the table's template": (
        lambda f: append(copy_checkout(f) / "resources/prompts/table.txt", "Hm."),
        {"table", "table_mismatched", "sets_4x1_table"},
    ),
    "the image size": (resize_images, CHARTS | {"sets_4x1_basic_chart"}),
    "the answer's length": (
        lambda f: change(f, generation={"max_new_tokens": 4}),
        {"table", "basic_chart", "basic_chart_cot", "claim_only", *SETS},
    ),
    "the weights": (retrain, OWN_CLAIMS | SETS),
    "a claim": (edit_claim(3, claim="Other words."), OWN_CLAIMS),
    "a table-only claim": (edit_claim(9, claim="Other words."), {"table"}),
    "the user's image": (lambda f: Image.new("RGB", (50, 50), "red").save(f / "own chart.png"), CHARTS),
}


@pytest.mark.parametrize("name", EDITS)
def test_an_edit_reruns_exactly_the_extractions_that_it_affects(study, name):
    edit, affected = EDITS[name]
    edit(study)
    shutil.rmtree(study / ".snakemake")
    jobs = dry_run(study)
    assert (len(jobs["extract"]), wildcards(jobs), wildcards(jobs, "probe")) == (1, affected, affected - SETS)


@pytest.mark.parametrize(
    ("module", "rerun", "spared"),
    [
        ("data/charts/draw.py", {"prepare"}, {"extract", "probe"}),
        ("stats/logistic/solver.py", {*FITS, "analyse"}, {"extract"}),
        ("config/poolings.py", {*FITS, "analyse"}, {"extract"}),
        ("config/settings.py", {"analyse"}, {"extract", "gram", *FITS}),
        ("answers/prose.py", {"analyse"}, {"extract", "probe"}),
        ("report/page.html", {"render"}, {"extract", "probe", "analyse"}),
    ],
)
def test_a_cpu_stages_code_reruns_it(checkout, module, rerun, spared):
    append(checkout / "workflow/routeprobe" / module, "# edited\n")
    rules = set(dry_run(checkout))
    assert rerun <= rules
    assert not spared & rules


def test_new_pixels_from_new_drawing_code_are_noticed(checkout):
    append(checkout / "workflow/routeprobe/data/charts/draw.py", "COLOURS.reverse()\n")
    printed = snakemake(checkout, "my results/data/claims.json", "--configfile", "study.yaml")
    assert "Run again to extract from the new ones" in printed
    assert wildcards(dry_run(checkout)) == CHARTS | {"sets_4x1_basic_chart"}


def test_downloads_fetches_only_what_a_model_job_needs(study, tmp_path):
    assert not work(dry_run(study, "downloads")) - {"downloads"}
    shutil.rmtree(study / "my results")
    assert set(real_run(study, "downloads")) == {"start", "fetch_model", "downloads"}
    assert "fetch_model" not in dry_run(study)
    papers = jobs_in(snakemake(tmp_path, "downloads", "--dry-run"))
    assert {rule: len(jobs) for rule, jobs in papers.items()} == {
        "start": 1,
        "download": 1,
        "fetch_model": 3,
        "downloads": 1,
    }
