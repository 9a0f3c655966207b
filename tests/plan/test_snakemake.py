"""Snakemake's own commands, on a finished study."""

import os
import re
import shutil
import subprocess
import sys
from collections import Counter

import pytest
import yaml
from helpers import ROOT, change, dry_run, jobs_in, planned, real_run, snakemake, wildcards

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
    drawn = Counter(re.findall(r'label = "(\w+)', ask(study, "--dag")))
    assert (drawn["extract"], drawn["link_activations"]) == (1, 8)
    row = next(line for line in ask(study, "--summary").splitlines() if line.startswith(TABLE))
    assert row.endswith("update pending" if is_fresh else "no update")


def test_the_rules_name_every_input_of_the_plan(study, monkeypatch):
    change(study, interventions={"knockout": True}, variants={"weak": {"probe": {"C": 3}}})
    monkeypatch.chdir(study)
    steps = planned(yaml.safe_load((study / "study.yaml").read_text())).steps.values()
    makers = {path: step.outputs[0] for step in steps for path in step.outputs}
    edges = {(makers[path], step.outputs[0]) for step in steps for path in step.inputs}
    graph = ask(study, "--dag")
    ends = set(re.findall(r'(\d+)\[label = "(?:start|all)"', graph))
    assert len([edge for edge in re.findall(r"(\d+) -> (\d+)", graph) if ends.isdisjoint(edge)]) == len(edges)


def test_a_run_ends_with_the_finding_also_when_nothing_had_to_run(study):
    command = [sys.executable, "-c", "from routeprobe.cli import main; main()", "run", "--configfile", "study.yaml"]
    options = {"cwd": study, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True, "check": True}
    (study / "my results/report.html").unlink()
    for said in ("Publishing the report", "Nothing to be done"):
        before, ending = subprocess.run(command, **options).stdout.split("\nResult of tiny on 8 claims")
        assert said in before
        assert "steps" not in ending
        assert ending.endswith("\nThe report is my results/report.html\n")


def test_a_failure_ends_with_its_cause(study):
    shutil.rmtree(study / "my results")
    (study / "my model/model.safetensors").write_bytes(b"not weights")
    *_, cause, log = ask(study, "downloads", check=False).splitlines()
    assert re.match(r"routeprobe: a job failed: .*model\.safetensors", cause)
    assert cause in (study / log.removeprefix("Its log is ")).read_text()


def test_the_first_releases_rule_names_are_still_targets(study):
    shutil.rmtree(study / "my results/tables")
    names = [f"{part}_{kind}" for part in ("paper", "control", "causal") for kind in ("tables", "figures")]
    assert {"publish_paper", "publish_controls", "publish_page"} <= set(dry_run(study, "page", *names))


def test_forced_extractions_are_scheduled_and_load_no_model(study):
    before = (study / TABLE).read_bytes()
    assert "extract" in dry_run(study, "--forcerun", "extract")
    assert "extract" not in dry_run(study, "--forceall", "--profile", "slurm-a100"), "saved work waits for no GPU"
    assert wildcards(real_run(study, "--force", TABLE)) == {"table"}
    printed = ask(study, TABLE, "--forceall")
    assert "extract" in jobs_in(printed)
    assert "claim/s" not in printed
    assert (study / TABLE).read_bytes() == before


def test_deleting_all_output_keeps_the_model_work(study):
    shutil.rmtree(study / "my results/activations/tiny/.saved")  # As where the files were copied from a cluster.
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
    more = "use rule probe from second as second_probe with:\n    threads: 1\n\n"
    (study / "Snakefile").write_text(modules + more + both)
    shutil.rmtree(study / "profiles/default")  # An importer has Snakemake's own triggers.
    jobs = jobs_in(snakemake(study, "--dry-run"))
    assert not [rule for rule in jobs if rule.startswith("first")]
    assert wildcards(jobs, "second_link_activations") == {"table", "table_mismatched", "claim_only", "sets_4x1_table"}
    assert "second_extract" in jobs_in(snakemake(study, "other/activations/tiny/claim_only.h5"))
    assert [path.name for path in study.glob("other/activations/tiny/*.h5")] == ["claim_only.h5"]
    assert jobs_in(snakemake(study, "other/activations/tiny/claim_only.h5", "--dry-run")) == {}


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
