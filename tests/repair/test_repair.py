"""The repair's search in a study, from the claims to the table and the saved file."""

import re
import shutil
from itertools import product

import h5py
import numpy as np
import pytest
from helpers import inline_claims, planned, read_all, run_models, run_tasks, table_of, tiny_config, write_json
from reference import PlainModel

from routeprobe import repaired
from routeprobe.analyses import outputs_of
from routeprobe.analyses.repair.free_responses import records
from routeprobe.analyses.repair.outputs import REPAIRS, TRIED_ON_OWN_DATA
from routeprobe.analyses.repair.scores import method_rows
from routeprobe.asking.responder import Reply
from routeprobe.config.parse import parse_settings
from routeprobe.config.settings import MAIN
from routeprobe.data.split import split_of
from routeprobe.extract.tasks import Measure
from routeprobe.outputs.sections import REMEDIES, REPAIR
from routeprobe.repair import search
from routeprobe.repair.job import AskRepaired
from routeprobe.repair.methods import methods
from routeprobe.results.results import Results
from routeprobe.store.activations import ClaimsView
from routeprobe.store.saved_work import Batches, keep_public_file

FILE = "interventions/repair/tiny/basic_chart.h5"
ON = {"repair": True, "formats": ["basic_chart"]}


def config_in(folder, model, claims):
    for name, text in {
        "system": "Check.",
        "chart": "Is '{claim}' true?",
        "table": "{table}\nIs '{claim}' true?",
    }.items():
        (folder / name).write_text(text)
    return tiny_config(
        model,
        folder / "out",
        dataset={"source": "custom", "path": str(write_json(folder / "claims.json", claims))},
        prompts={name: str(folder / name) for name in ("system", "chart", "table")},
        answers={"supported": "Y", "refuted": "N", "prefix": "<"},
        chain_of_thought=False,
        controls={"enabled": False},
        generation={"max_new_tokens": 1},
        interventions=ON,
    )


def results_in(config):
    plan = planned(config)
    return Results(plan.output, plan.studies[MAIN])


@pytest.fixture(scope="module")
def study(tiny, tmp_path_factory):
    config = config_in(tmp_path_factory.mktemp("repair"), tiny("llava"), inline_claims(10))
    return config, run_models(config)


@pytest.fixture
def copied(study, tmp_path):
    """The finished study, but for its repair of the own claims."""
    config = study[0] | {"output": str(shutil.copytree(study[1], tmp_path / "out"))}
    (tmp_path / "out" / FILE).unlink()
    shutil.rmtree(tmp_path / "out/interventions/repair/tiny/.saved/basic_chart")
    for one in planned(config).runs.distinct:
        keep_public_file(one.run)  # As the scheduler does, since copying has cut the hard links.
    return config


def test_the_outputs_and_a_notebook_with_the_workflows_margins(study, tiny):
    config, output = study
    results = results_in(config)
    saved = [one for one in outputs_of(REMEDIES, results.settings) if one.name == "repairs"]
    declared = [*outputs_of(REPAIR, results.settings), *saved]
    assert "repairs/tiny/basic_chart.safetensors" in planned(config).targets()["remedies"]
    files = {path: content for one in declared for path, content in one.make(results).files.items()}
    assert {"tables/repair.csv", "figures/repair.png", "repairs/tiny/basic_chart.safetensors"} <= files.keys()
    finding = next(finding for one in declared for finding in one.findings(results))
    assert finding.statement.startswith("On the study's own claims: The repairs can't be judged")
    assert "charts that routeprobe" in finding.details[0]
    table = table_of(results, "repair")
    assert list(zip(table["claims"], table["method"], strict=True)) == list(product(["4x1 sets", "own"], methods()))
    path = output / "notebook.safetensors"
    path.write_bytes(files["repairs/tiny/basic_chart.safetensors"])
    plan, stored = planned(config), read_all(output / FILE)
    run = next(one.run for one in plan.runs.distinct if one.run.path == FILE)
    plain, held_out = PlainModel(tiny("llava"), run.images, ("<Y", "<N")), np.flatnonzero(stored["held_out"])
    own, mismatched, reference = run.prompts(plan.dataset)
    default = table[table["is_default"]]["method"].iloc[-1]
    for method in [None, *list(methods())[:-1]]:
        shown = {"repaired": own, "mismatched": mismatched} | (
            {"reference": reference} if method in ("steering", "back_patching") else {}
        )
        for kind, prompts in shown.items():
            with repaired(plain.model, path, method):
                margins = [plain.margin(prompts[row]) for row in held_out]
            np.testing.assert_allclose(margins, stored[f"margin_{kind}/{method or default}"][held_out], atol=1e-3)


def test_flipping_the_held_out_labels_changes_no_answer(study, copied, tmp_path):
    before, claims = read_all(study[1] / FILE), inline_claims(10)
    for row in np.flatnonzero(before["held_out"]):
        claims[row]["label"] = "Refuted" if claims[row]["label"] == "Supported" else "Supported"
    config = copied | {"dataset": {"source": "custom", "path": str(write_json(tmp_path / "flipped.json", claims))}}
    after = read_all(run_models(config) / FILE)
    assert np.array_equal(after["label"] != before["label"], before["held_out"])
    for name in before.keys() - {"label"}:
        np.testing.assert_array_equal(after[name], before[name], name)


def test_a_search_that_is_stopped_again_and_again_repeats_nothing(study, copied, monkeypatch):
    class Stopped(Exception):
        pass

    def save_and_stop(*arguments):
        save(*arguments)
        saves.append(1)
        # Among the probes' states, at the last training claim, among the held-out ones, and after the very last.
        if len(saves) in (2, 12, 13, 16):
            raise Stopped

    save, replay, saves, passes = Batches.save, search.Replay, [], []
    monkeypatch.setattr(Batches, "save", save_and_stop)
    monkeypatch.setattr(search, "Replay", lambda *arguments: passes.append(1) or replay(*arguments))
    for _ in range(4):
        with pytest.raises(Stopped):
            run_tasks(planned(copied), Measure)
    resumed = run_tasks(planned(copied), Measure).output / FILE
    assert len(passes) == 6 * 2 + 4 * 3
    np.testing.assert_equal(read_all(resumed), read_all(study[1] / FILE))
    assert ClaimsView(resumed).attributes["chosen"] == ClaimsView(study[1] / FILE).attributes["chosen"]


def test_turning_it_on_changes_no_other_job(study):
    on, off = (set(planned(study[0] | {"interventions": ON | {"repair": wanted}}).steps) for wanted in (True, False))
    assert all("/page/" in path for path in off - on)
    assert all(re.search("repair|remed|/page/|/intervene/", path) for path in on - off)
    assert not planned(study[0] | {"interventions": {}}).runs.missing
    fewer = planned(study[0] | {"interventions": ON | {"claims": 8}})
    assert [one.run.path for one in fewer.runs.missing] == [FILE]


def test_each_searchs_winners_answer_the_held_out_claims_in_every_format(study):
    results, dataset = results_in(study[0]), planned(study[0]).dataset
    split = split_of(dataset, results.settings)
    found = {record.remedy: record for record in records(results, dataset, split)}
    assert list(found) == [*methods(), *(f"{method}_4x1_sets" for method in methods())]
    assert "no held-out response begins with that prefix" in found["threshold"].not_made
    for name in ("attention_boost", "back_patching_4x1_sets", "readout"):
        assert list(found[name].responses) == ["table", "basic_chart"]
        for replies in found[name].responses.values():
            assert {id for id, reply in replies.items() if isinstance(reply, Reply)} == split.held_out
    stored = read_all(study[1] / FILE)
    said = dict(zip(ClaimsView(study[1] / FILE).read("claim_id"), stored["margin_repaired/readout"], strict=True))
    for id, reply in found["readout"].responses["basic_chart"].items():
        assert reply.text == ("<Y" if said[id] > 0 else "<N")


def test_a_search_of_an_earlier_release_is_tried_on_the_own_claims_only_when_remedies_are_asked_for(study, tmp_path):
    def asks(**changes):
        plan = planned(study[0] | {"output": str(output)} | changes)
        assert not plan.runs.missing
        return any(isinstance(step.task, AskRepaired) for step in plan.steps.values())

    output = shutil.copytree(study[1], tmp_path / "out")
    assert not asks()
    shutil.rmtree(output / "replies")
    for one in planned(study[0] | {"output": str(output)}).runs.distinct:
        if one.run.searches_repairs:
            with h5py.File(one.run.file, "r+") as file:
                del file.attrs[TRIED_ON_OWN_DATA]
    assert not asks()
    assert asks(remedies={"enabled": True})


def planted_rows(study, folder, right, labels=(1, 0) * 11):
    """By method, the rows for ten held-out groups of two. A margin is right for the first so many claims."""
    labels = np.array(labels)
    with h5py.File(folder / "planted.h5", "w") as file:
        file.attrs.update(ClaimsView(study[1] / FILE).attributes)
        file.update(label=labels, group=np.arange(22) // 2, paired=np.ones(22, bool), held_out=np.arange(22) < 20)
        for name, counts in right.items():
            file[name] = np.where(np.arange(22) < np.array(counts)[..., None], 1, -1) * (labels - 0.5)
    return {row["method"]: row for row in method_rows(results_in(study[0]), ClaimsView(folder / "planted.h5"))}


def test_a_gain_that_was_not_tested_against_mismatched_evidence_does_not_work(study, tmp_path):
    right = {"margin": 1, "margin_repaired/threshold": 19}
    threshold = planted_rows(study, tmp_path, right, labels=[1] * 19 + [0] * 3)["threshold"]
    assert threshold["p_holm"] < 0.01
    assert np.isnan(threshold["p_mismatched"])
    assert not threshold["works"]
    assert "mismatched evidence" in threshold["not_made"]


def test_the_columns_on_planted_margins(study, tmp_path):
    right = {"margin": 4, "margin_mismatched/none": 10, "margin_reference/none": 20, "margin_random/steering": [4, 10]}
    right |= {"margin_repaired/steering": 20, "margin_mismatched/steering": 6, "margin_reference/steering": 17}
    right |= {"margin_repaired/threshold": 16, "margin_mismatched/threshold": 16, "margin_reference/threshold": 20}
    rows = planted_rows(study, tmp_path, right)
    expected = {
        "n": 20,
        "accuracy_before": 0.2,
        "accuracy_after": 1,
        "p": 2**-8,  # Eight groups gain, and none loses.
        "p_holm": 2 * 2**-8,
        "p_mismatched": 2**-7,
        "accuracy_random": 0.35,
        "accuracy_mismatched": 0.3,
        "mismatched_change": -0.2,
        "reference_change": -0.15,
        "gap_closed": 1,
        "works": True,
    }
    assert {name: rows["steering"][name] for name in expected} == pytest.approx(expected)
    assert rows["steering"]["change_low"] == pytest.approx(0.8 - 2.262 * (0.8 * 0.2 / 9) ** 0.5, abs=0.02)
    assert (rows["threshold"]["p_holm"], rows["threshold"]["gap_closed"]) == pytest.approx((2**-6, 0.75))
    assert not rows["threshold"]["works"], "wrong evidence gains as much"
    assert np.isnan(rows["back_patching"]["accuracy_after"])
    assert not rows["back_patching"]["works"]
    assert (rows["steering"]["not_made"], rows["back_patching"]["not_made"][:28]) == (
        "",
        "Back-patching has no setting",
    )


def test_the_reference_is_shown_only_where_it_exists(tiny, tmp_path):
    def shown(**changes):
        settings = parse_settings(config_in(tmp_path, tiny("llava"), []) | changes)
        return [[other.name for other in REPAIRS.also_shown(settings, one)[1:]] for one in REPAIRS.conditions(settings)]

    assert shown() == [["table"], ["table"]]
    assert shown(formats=["basic_chart"]) == [[], []]
    scanned = {"formats": ["basic_chart", "scan"], "reference": "scan", "format_registry": {"scan": {"image": "scan"}}}
    assert shown(**scanned) == [[], ["scan"]]
