"""Repairs in a study of questions: chosen on drawn sets, and tried on the held-out questions."""

import shutil

import h5py
import numpy as np
import pytest
from helpers import custom, planned, read_all, run_models, run_tasks, table_of, tiny_config
from reference import PlainModel

from routeprobe import repaired
from routeprobe.analyses import outputs_of
from routeprobe.analyses.remedies import compared
from routeprobe.analyses.remedies.source import RemedySource
from routeprobe.analyses.repair import carry_over
from routeprobe.analyses.repair.free_responses import records
from routeprobe.asking.responder import Reply
from routeprobe.config.settings import MAIN
from routeprobe.data.prepare import Prepare
from routeprobe.data.records import Claim, Dataset
from routeprobe.data.split import Split, split_of
from routeprobe.outputs.sections import QUESTION_REMEDIES, QUESTION_REPAIR
from routeprobe.remedies.record import Remedied
from routeprobe.repair.choice import held_out_claims
from routeprobe.repair.job import AskRepaired
from routeprobe.repair.methods import methods
from routeprobe.repair.searches import Searched
from routeprobe.results.questions import QuestionResults
from routeprobe.store.activations import ClaimsView
from routeprobe.store.saved_work import keep_public_file

SEARCH, FILE = "interventions/repair/tiny/sets_read_4x1_table.h5", "repairs/tiny/table.safetensors"


def question(number, kind="read", answer=None):
    values = [10 + number, 30 + number, 55 + number, 80 + number]
    words, right = {
        "read": ("How tall is A?", values[0]),
        "difference": ("What is the difference between D and B?", values[3] - values[1]),
    }[kind]
    rows = [[name, str(value)] for name, value in zip("ABCD", values, strict=True)]
    table = {"table_column_names": ["Tree", "Height"], "table_content_values": rows}
    return {"id": f"q{number}", "question": words, "answer": answer or str(right), **table}


def config_in(folder, model, questions):
    (folder / "table.txt").write_text("{table}\nTell me {question}\nAnswer.")
    return tiny_config(
        model,
        folder / "out",
        dataset=custom(folder / "questions.json", questions),
        formats=["table"],
        prompts={"table": str(folder / "table.txt")},
        diagnosis={"sets": 8},
        errors={"enabled": False},
        interventions={"repair": True},
    )


def results_in(config):
    plan = planned(config)
    return QuestionResults(plan.output, plan.studies[MAIN])


def records_in(config):
    results = results_in(config)
    found = records(results, results.dataset, split_of(results.dataset, results.settings))
    return {record.remedy: record for record in found}


def files_in(config):
    results = results_in(config)
    saved = [one for one in outputs_of(QUESTION_REMEDIES, results.settings) if one.name == "repairs"]
    declared = [*outputs_of(QUESTION_REPAIR, results.settings), *saved]
    return {path: content for one in declared for path, content in one.make(results).files.items()}


def test_the_target_remedies_writes_the_file_that_its_advice_names(tiny, tmp_path):
    assert FILE in planned(config_in(tmp_path, tiny("llava"), [question(0)])).targets()["remedies"]


@pytest.fixture(scope="module")
def study(tiny, tmp_path_factory):
    """The held-out questions ask for a difference, and the others for a value. The model gets all wrong."""
    folder = tmp_path_factory.mktemp("questions")
    plan = planned(config_in(folder, tiny("llava"), list(map(question, range(6)))))
    held_out = split_of(plan.dataset, plan.settings).held_out
    questions = [question(number, "difference" if f"q{number}" in held_out else "read") for number in range(6)]
    config = config_in(folder, tiny("llava"), questions)
    return config, run_models(config), held_out


def copied(study, folder):
    config = study[0] | {"output": str(shutil.copytree(study[1], folder / "out"))}
    for one in planned(config).runs.distinct:
        keep_public_file(one.run)  # As the scheduler does, since copying has cut the hard links.
    return config


def test_the_saved_repairs_write_the_responses_that_are_scored(study, tiny, tmp_path):
    config, _, held_out = study
    found, plan, plain = records_in(config), planned(config), PlainModel(tiny("llava"), tmp_path)
    assert list(found) == list(methods())
    assert not any(isinstance(step.task, AskRepaired) for step in plan.steps.values())
    assert "no setting" in found["back_patching"].not_made
    assert "yes and no" in found["threshold"].not_made
    (path := tmp_path / "saved.safetensors").write_bytes(files_in(config)[FILE])
    prompts = {prompt.claim_id: prompt for prompt in plan.runs.distinct[0].run.prompts(plan.dataset)[0]}
    responses = found["attention_boost"].responses["table"]
    assert responses.keys() == held_out
    with repaired(plain.model, path, "attention_boost"):
        for id, reply in responses.items():
            output = plain.model.generate(**plain.inputs(prompts[id]), do_sample=False, max_new_tokens=3)
            assert reply.text == plain.processor.decode(output[0, reply.prompt_tokens :], skip_special_tokens=True)
    table = table_of(results_in(config), "remedies").set_index("remedy")
    assert table.loc["attention_boost", "n"] == len(held_out)


def test_no_held_out_answer_or_table_reaches_a_choice(study, tmp_path):
    config, output, held_out = study
    assert not ClaimsView(output / "activations/tiny/sets_difference_4x1_table.h5").not_made
    assert set(table_of(results_in(config), "repair")["claims"]) == {"4x1 read sets"}
    dataset, stored = planned(config).dataset, read_all(output / SEARCH)
    is_held_out = {claim.table.key: claim.id in held_out for claim in dataset.claims}
    sides = zip(dataset.sets["read_4x1"], stored["held_out"], strict=True)
    assert {side for claim, side in sides if is_held_out.get(claim.cut_from)} == {True}
    assert stored["held_out"].mean() == 0.5

    # With these answers no held-out error has a known skill.
    changed = [question(n, "difference", "Birch") if f"q{n}" in held_out else question(n) for n in range(6)]
    other = copied(study, tmp_path) | {"dataset": custom(tmp_path / "changed.json", changed)}
    missing = [one.run.path for one in planned(other).runs.missing]
    assert "activations/tiny/table.h5" in missing
    assert SEARCH not in missing, "its fingerprint holds all that it read"
    assert ClaimsView(run_models(other) / SEARCH.replace("read", "difference")).not_made
    assert files_in(other)[FILE] == files_in(config)[FILE]
    assert records_in(other) == records_in(config)


def test_a_stored_search_is_not_scored_on_the_tables_that_it_chose_on(study, tmp_path):
    config, output, held_out = study
    plan = planned(config)
    with h5py.File(shutil.copy(output / SEARCH, tmp_path / "search.h5"), "r+") as file:
        file["held_out"][:] = ~file["held_out"][:]
    condition = next(one for one in plan.settings.set_conditions if one.skill == "read")
    split = split_of(plan.dataset, plan.settings)
    held_out_groups = {split.groups[id] for id in held_out}
    as_made, turned = (
        Searched(condition, ClaimsView(path), True) for path in (output / SEARCH, tmp_path / "search.h5")
    )
    assert not as_made.groups_seen(plan.dataset, split) & held_out_groups
    assert turned.groups_seen(plan.dataset, split) >= held_out_groups


def test_what_chooses_between_yes_and_no_is_tried_only_where_the_model_said_either(study, tmp_path):
    config = copied(study, tmp_path)
    first, second, third = sorted(study[2])
    with h5py.File(tmp_path / "out/activations/tiny/table.h5", "r+") as file:
        for id, response in {first: "No.", second: "No change"}.items():
            file["response"][file["claim_id"].asstr()[:].tolist().index(id)] = response
    readout = records_in(config)["readout"]
    assert readout.fell_back == {second, third}
    assert readout.responses["table"][second].text == "No change"
    assert readout.responses["table"][first].reason == "it has not been asked yet"
    run_tasks(planned(config), AskRepaired)
    given, usual = records_in(config)["readout"].responses["table"], read_all(study[1] / "activations/tiny/table.h5")
    assert given[first].text in ("Yes", "No")
    # The usual response has to be asked for first, to know that it is a yes or a no.
    read = dict(zip(usual["claim_id"].astype(str), usual["tokens/total"], strict=True))
    assert [given[id].prompt_tokens for id in (first, second)] == [2 * read[first], read[second]]


def test_a_format_without_a_search_says_why(study, tmp_path):
    config = copied(study, tmp_path) | {"diagnosis": {"enabled": False}}
    run_tasks(planned(config), Prepare)
    assert all("diagnosis's sets" in record.not_made for record in records_in(config).values())
    (path := tmp_path / "saved.safetensors").write_bytes(files_in(config)[FILE])
    with pytest.raises(ValueError, match="holds no repair, as .* diagnosis's sets"), repaired(None, path):
        pass


@pytest.mark.parametrize(("barred", "chosen_on"), [(0, 5), (3, 5), (7, 3), (10, 5)])
def test_barred_groups_are_held_out_while_any_other_is_left(barred, chosen_on):
    groups = np.repeat(list("abcdefghij"), 2)
    is_held_out = held_out_claims(groups.tolist(), 0, set(groups[: 2 * barred]))
    assert len(set(groups[~is_held_out])) == chosen_on
    assert is_held_out[: 2 * barred].all() or barred == 10


@pytest.mark.parametrize(
    ("works", "applies", "wrong", "fixed", "expected"),
    [
        (True, 200, 100, 40, "yes"),
        (True, 200, 100, 1, "no"),
        (True, 10, 4, 4, "unclear"),  # It fixes every wrong answer of the few questions that it applies to.
        (True, 200, 4, 4, "unclear"),  # It fixes every wrong answer that there is.
        (False, 200, 100, 40, "no gain to carry"),
        (True, 0, 0, 0, ""),
    ],
)
def test_whether_a_repair_carried_over(study, monkeypatch, works, applies, wrong, fixed, expected):
    """From planted responses to the table and its sentence. On the drawn sets it gains 20 to 40 points, from 50%."""
    results, ids = results_in(study[0]), [f"q{number}" for number in range(200 if applies else 0)]
    questions = [Claim(id=id, claim="Is it?", label="Yes", group=id) for id in ids]
    before, after = (
        {id: Reply("No" if start <= number < wrong else "Yes", "end") for number, id in enumerate(ids)}
        for start in (0, fixed)
    )
    record = Remedied("tiny", "table", "steering", "Steering", {"table": after}, {"table": before})
    source = RemedySource(applies=bool, records=lambda *_: [record._replace(fell_back=frozenset(ids[applies:]))])
    drawn = {"method": "steering", "charts": "", "works": works, "accuracy_before": 0.5}
    drawn |= {"change": 0.3, "change_low": 0.2, "change_high": 0.4}
    monkeypatch.setattr(compared, "declared", lambda kind: [source])
    monkeypatch.setattr(compared, "_dataset_behind", lambda _: Dataset(claims=questions, paired=ids, table_only={}))
    monkeypatch.setattr(compared, "split_of", lambda *_: Split((), (), frozenset(ids), {id: id for id in ids}))
    monkeypatch.setattr(carry_over, "search_rows", lambda *_: [drawn])
    [row], [finding] = carry_over.rows(results), carry_over.findings(results)
    assert row["carried_over"] == expected
    said = {"yes": "” carried over.", "no": "did not carry", "unclear": "can't rule it out", "": "was not tested"}
    assert said.get(expected, expected) in finding.statement
