"""Snakemake's own commands, on a finished study."""

import os
import re
import shutil

import pytest
import yaml
from helpers import ROOT, dry_run, jobs_in, real_run, snakemake, wildcards

TABLE = "my results/activations/tiny/table.h5"


def ask(folder, *arguments, **options):
    return snakemake(folder, *arguments, "--configfile", "study.yaml", **options)


@pytest.mark.parametrize("is_fresh", [False, True], ids=["finished", "fresh"])
def test_the_whole_study_is_on_view(study, is_fresh):
    if is_fresh:
        shutil.rmtree(study / "my results")
    rules = {"prepare", "fetch_model", "extract", "probe", "inner_folds", "permute", "analyse", "render"}
    assert rules <= set(ask(study, "--list-rules").split())
    assert rules <= set(re.findall(r'label = "(\w+)', ask(study, "--rulegraph")))
    assert len(re.findall(r'label = "extract', ask(study, "--dag"))) == 8
    row = next(line for line in ask(study, "--summary").splitlines() if line.startswith(TABLE))
    assert row.endswith("update pending" if is_fresh else "no update")


def test_the_first_releases_rule_names_are_still_targets(study):
    shutil.rmtree(study / "my results/tables")
    names = [f"{part}_{kind}" for part in ("paper", "control", "causal") for kind in ("tables", "figures")]
    assert {"publish_paper", "publish_controls", "publish_page"} <= set(dry_run(study, "page", *names))


def test_forced_extractions_are_scheduled_and_load_no_model(study):
    before = (study / TABLE).read_bytes()
    assert len(dry_run(study, "--forcerun", "extract")["extract"]) == 8
    assert len(dry_run(study, "--forceall")["extract"]) == 8
    assert wildcards(real_run(study, "--force", TABLE)) == {"table"}
    assert "extract" in real_run(study, TABLE, "--forceall")
    assert "claim/s" not in (study / "my results/logs/extract/tiny/table.log").read_text()
    assert (study / TABLE).read_bytes() == before


def test_deleting_all_output_keeps_the_model_work(study):
    ask(study, "--delete-all-output")
    assert not (study / "my results/report.html").exists()
    assert "claim/s" not in ask(study, TABLE)
    assert (study / TABLE).exists()


def test_a_truncated_file_is_refused_by_name_and_does_not_stop_an_unlock(study):
    os.truncate(study / TABLE, 5000)
    printed = ask(study, check=False)
    assert "activations/tiny/table.h5 is truncated" in printed
    assert "Traceback" not in printed
    assert "Unlocked" in ask(study, "--unlock")


def test_the_workflow_is_imported_twice(study):
    config = yaml.safe_load((study / "study.yaml").read_text())
    configs = {"first": config, "second": config | {"output": "other", "formats": ["table"]}}
    modules = "".join(
        f"module {name}:\n    snakefile: {str(ROOT / 'Snakefile')!r}\n    config: {one!r}\n\n"
        f"use rule * from {name} as {name}_*\n\n"
        for name, one in configs.items()
    )
    both = "rule both:\n    default_target: True\n    input: rules.first_all.input, rules.second_all.input\n"
    (study / "Snakefile").write_text(modules + both)
    jobs = jobs_in(snakemake(study, "--dry-run"))
    assert not [rule for rule in jobs if rule.startswith("first")]
    assert wildcards(jobs, "second_extract") == {"table", "table_mismatched", "claim_only", "sets_4x1_table"}
    snakemake(study, "other/data/claims.json")
    assert (study / "other/data/claims.json").exists()


def test_snakemakes_own_report_has_captions(study):
    ask(study, "--report", "own.html")
    page = (study / "own.html").read_text()
    assert "auroc_by_layer.png" in page
    assert "The diagnosis names the largest fall" in page


def test_the_model_is_loaded_once_and_formats_run_before_baselines(finished):
    logs = [path.read_text() for path in finished.glob("my results/logs/extract/tiny/*.log")]
    (log,) = [log for log in logs if "claim/s" in log]
    order = list(dict.fromkeys(re.findall(r"tiny (\w+) \(\d of 8\)", log)))
    assert (order[:2], len(order)) == (["table", "basic_chart"], 8)
    assert re.search(r"answers are unparsed.*The commonest are", log)
