"""The tables of a study of questions, from planted responses, against plain loops and other libraries."""

import json

import h5py
import numpy as np
import pytest
from helpers import ROOT, activations, custom, planned, run_models, run_tasks, table_of, tiny_config, write_json
from scipy.stats import binomtest
from statsmodels.api import OLS
from statsmodels.stats.multitest import multipletests
from statsmodels.stats.proportion import proportion_confint

from routeprobe.analyses import outputs_of
from routeprobe.config.settings import MAIN
from routeprobe.core.errors import InputError
from routeprobe.data.prepare import Prepare
from routeprobe.outputs.kinds import Figure
from routeprobe.outputs.sections import QUESTION_COMPARISON, QUESTION_RESULT, QUESTION_SCORES, QUESTION_SLICES, SECTIONS
from routeprobe.results.questions import QuestionResults

LOGS = ROOT.parent / "shared/data/chartqa/logs"
CHARTS = 30
# A response, whether the rule passes it, and whether it is right in substance.
NUMBER = {"right": ("47", True, True), "form": ("47%", False, True), "wrong": ("12", False, False)}
YEAR = {"right": ("2014", True, True), "form": ("In 2014.", False, True), "wrong": ("2015", True, False)}
MEASURES = {"accuracy": 1, "accuracy_in_substance": 2}


def questions_of(charts):
    """Two about each chart: a value that its table holds, and a year that it does not."""
    return [
        {
            "id": f"{kind}{chart}",
            "question": question,
            "answer": answer,
            "group": f"chart {chart}",
            "table_column_names": ["Tree", "Share"],
            "table_content_values": [["Oak", "47"], ["Elm", str(chart + 60)]],
            "split": "odd" if chart % 2 else "rare" if chart == 0 else "",
        }
        for chart in range(charts)
        for kind, question, answer in (("n", "What is the share of Oak?", "47"), ("y", "When was it made?", "2014"))
    ]


def drawn(ids, seed):
    """By id, a planted response with its two scores. A chart's questions go alike."""
    outcomes = np.random.default_rng(seed).choice(list(NUMBER), CHARTS)
    return {id: (NUMBER if id[0] == "n" else YEAR)[outcomes[int(id[1:])]] for id in ids}


def results_for(config):
    plan = run_tasks(planned(config), Prepare)
    variants = {name: study for name, study in plan.studies.items() if name != MAIN}
    return QuestionResults(plan.output, plan.studies[MAIN].model_copy(update={"variants": variants}))


def findings_of(results, section):
    found = [one for output in outputs_of(section, results.settings) for one in output.findings(results)]
    return "\n".join(line for one in found for line in (f"{one.subject}: {one.statement}", *one.details))


def clustered_interval(values, groups):
    fit = OLS(np.array(values, float), np.ones(len(values))).fit(
        cov_type="cluster", cov_kwds={"groups": np.array(groups)}, use_t=True
    )
    return fit.conf_int()[0]


def check_pair(row, first, second, names):
    """A row against the planted answers of its two sides."""
    shared = [id for id in first if id in second]
    one, other = ([side[id][MEASURES[row["measure"]]] for id in shared] for side in (first, second))
    b = sum(x and not y for x, y in zip(one, other, strict=True))
    c = sum(y and not x for x, y in zip(one, other, strict=True))
    assert (row["n"], row["b"], row["c"]) == (len(shared), b, c)
    assert [row[name] for name in names] == pytest.approx([np.mean(one), np.mean(other), (b - c) / len(shared)])
    assert row["p"] == pytest.approx(binomtest(b, b + c).pvalue if b + c else 1)
    return np.array(one, int) - other, [int(id[1:]) for id in shared]


IDS = [question["id"] for question in questions_of(CHARTS)]
SAID = {
    "whole": drawn(IDS, 0),
    "part": drawn(IDS[::-1][:45], 1),
    "perfect": {id: (NUMBER if id[0] == "n" else YEAR)["right"] for id in IDS[:20]},
}


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    folder = tmp_path_factory.mktemp("logs")
    rows = {name: [{"id": id, "prediction": one[0]} for id, one in said.items()] for name, said in SAID.items()}
    rows["part"].append({"id": "unknown", "prediction": "1"})
    return {
        "output": str(folder / "out"),
        "dataset": custom(folder / "questions.json", questions_of(CHARTS)),
        "models": [],
        "responses": {name: str(write_json(folder / f"{name}.json", own)) for name, own in rows.items()},
        "slices": ["split"],
        "variants": {"strict": {"answers": {"rule": "exact"}}},
    }


@pytest.fixture(scope="module")
def logs(config):
    return results_for(config)


def test_every_question_and_answer_has_its_row_in_the_datasets_order(logs):
    questions = table_of(logs, "questions")
    assert questions["id"].tolist() == IDS
    assert questions["skill"].tolist() == ["read", ""] * CHARTS
    assert list(map(json.loads, questions["cells"][:2])) == [[{"row": "Oak", "column": "Share", "value": "47"}], []]
    found = table_of(logs, "answers")[["model", "format", "id", "response", "is_right", "is_right_in_substance"]]
    wanted = [(name, "basic_chart", id, *said[id]) for name, said in SAID.items() for id in IDS if id in said]
    assert list(found.itertuples(index=False, name=None)) == wanted
    assert table_of(logs, "left_out")[["model", "row", "question"]].values.tolist() == [["part", "row 46", "unknown"]]


@pytest.mark.parametrize("name", ["whole", "part"])
def test_both_scores_have_intervals_over_charts_and_their_disagreements_are_counted(logs, name):
    row, said = table_of(logs, "result").set_index("model").loc[name], SAID[name]
    for measure, place in MEASURES.items():
        marks = [one[place] for one in said.values()]
        assert row[measure] == pytest.approx(np.mean(marks))
        wanted = clustered_interval(marks, [int(id[1:]) for id in said])
        assert [row[f"{measure}_low"], row[f"{measure}_high"]] == pytest.approx(wanted, abs=0.01)
    responses = [one[0] for one in said.values()]
    assert row["wrong_only_in_form"] == responses.count("47%") + responses.count("In 2014.") > 0
    assert row["passed_though_wrong"] == row["passed_wrong_years"] == responses.count("2015") > 0


def test_a_perfect_score_is_not_called_certain(logs):
    row = table_of(logs, "result").set_index("model").loc["perfect"]
    assert [row["accuracy_low"], row["accuracy_high"]] == pytest.approx(proportion_confint(10, 10, method="beta"))


def test_skills_types_and_slices_each_part_a_logs_answers(logs):
    numbers, years = IDS[::2], IDS[1::2]
    odd = [id for id in IDS if int(id[1:]) % 2]
    for name, column, parts in (
        ("accuracy_by_skill", "skill", {"read": numbers, "not found": years}),
        ("accuracy_by_type", "answer_type", {"number": numbers, "year": years}),
        ("slices", "value", {"(empty)": [id for id in IDS[2:] if id not in odd], "odd": odd, "rare": IDS[:2]}),
    ):
        rows = table_of(logs, name).query("model == 'whole'").set_index(column)
        assert rows["n"].to_dict() == {value: len(ids) for value, ids in parts.items()}
        for measure, place in MEASURES.items():
            wanted = [np.mean([SAID["whole"][id][place] for id in ids]) for ids in parts.values()]
            assert rows[measure].tolist() == pytest.approx(wanted)
    assert rows["accuracy_low"].isna().tolist() == (rows["not_made"] != "").tolist() == [False, False, True]


def test_logs_are_compared_on_the_questions_that_they_share(logs):
    table = table_of(logs, "comparison")
    rows = table.query("variant == 'main'")
    assert rows[["model", "baseline_model"]].values.tolist() == [["part", "whole"]] * 2 + [["perfect", "whole"]] * 2
    for _, row in rows.iterrows():
        differences, charts = check_pair(
            row, SAID[row["model"]], SAID["whole"], ("value", "baseline_value", "difference")
        )
        wanted = clustered_interval(differences, charts)
        assert [row["difference_low"], row["difference_high"]] == pytest.approx(wanted, abs=0.02)
    for _, family in table.groupby("measure"):
        assert family["p_holm"].tolist() == pytest.approx(multipletests(family["p"], method="holm")[1])
    # The exact rule takes away only the wrong years that the relaxed one passes.
    strict = table.query("variant == 'strict' and model == 'whole' and baseline_model == 'whole'")
    assert strict[["b", "c"]].values.tolist() == [[0, [one[0] for one in SAID["whole"].values()].count("2015")], [0, 0]]


def test_logs_with_no_question_in_common_are_not_compared(config, tmp_path):
    apart = {name: [{"id": id, "prediction": "47"}] for name, id in (("one", "n0"), ("other", "n1"))}
    responses = {name: str(write_json(tmp_path / f"{name}.json", rows)) for name, rows in apart.items()}
    results = results_for(config | {"output": str(tmp_path / "out"), "responses": responses, "variants": {}})
    table = table_of(results, "comparison")
    assert table[["difference", "p", "p_holm"]].isna().all(axis=None)
    assert set(table["not_made"]) == {"The two answered no question in common."}
    assert "not made" in findings_of(results, QUESTION_COMPARISON)


def test_a_dataset_that_changed_since_the_plan_is_refused(logs):
    with pytest.raises(InputError, match="changed after this run was planned"):
        QuestionResults(logs.output, logs.study.model_copy(update={"dataset_key": "another"}))


def test_no_section_serves_both_claims_and_questions(logs):
    assert len({section.name for section in SECTIONS}) == len(SECTIONS)
    assert all(section.is_on_questions for section in SECTIONS if outputs_of(section, logs.settings))
    claims = planned({"dataset": {"source": "synthetic", "limit": 8}, "output": str(logs.output / "claims")}).settings
    assert not any(section.is_on_questions for section in SECTIONS if outputs_of(section, claims))


@pytest.mark.skipif(not LOGS.exists(), reason="the logs are not in ../shared/data/chartqa")
@pytest.mark.parametrize(
    ("file", "count", "score"),
    [("qwen2.5-vl-7b.json", 2500, "87.84"), ("InternVL2_1B_ChartQA_TEST.xlsx", 1000, "71.90")],
)
def test_the_real_logs_give_their_published_scores(tmp_path, file, count, score):
    results = results_for({"output": str(tmp_path), "models": [], "responses": {"log": str(LOGS / file)}})
    assert table_of(results, "result")["n"].item() == count
    assert f"by the rule “relaxed”: {score}% (95% interval" in findings_of(results, QUESTION_RESULT)


CHOICES = [
    {"id": f"c{number}", "question": "Which tree is it?", "options": ["Oak", "Elm", "Ash"], "answer": "B"}
    for number in range(5)
]
# Turned, the options are Ash, Oak and Elm. So: the same option twice, the same letter, a third, and no pick.
PICKS = {"basic_chart": ["B", "A", "B", "A", "B"], "basic_chart_turned": ["C", "Oak", "B", "C", "Hmm"]}
OPEN = IDS[:16]
PLANTED = {"table": drawn(OPEN[2:], 2), "basic_chart": drawn(OPEN, 3), "claim_only": drawn(OPEN, 4)}


@pytest.fixture(scope="module")
def model(tmp_path_factory, tiny, images):
    """The first chart and the choices have no table. A log answers the choices."""
    folder = tmp_path_factory.mktemp("model")
    questions = questions_of(8) + CHOICES
    for question in questions[:2]:
        del question["table_column_names"], question["table_content_values"]
    questions = [question | {"basic_chart": str(images / "tall.png")} for question in questions]
    log = write_json(folder / "log.json", [{"id": choice["id"], "prediction": "B"} for choice in CHOICES])
    config = tiny_config(
        tiny("llava"),
        folder / "out",
        dataset=custom(folder / "questions.json", questions),
        responses={"log": str(log)},
        generation={"max_new_tokens": 1},
    )
    run_models(config)
    for condition in (*PLANTED, "basic_chart_turned"):
        said = {id: one[0] for id, one in PLANTED.get(condition, {}).items()}
        said |= {f"c{number}": pick for number, pick in enumerate(PICKS.get(condition, []))}
        with h5py.File(activations(config, condition), "r+") as file:
            ids = file["claim_id"].asstr()[:]
            file["response"][:] = [said.get(id, "") for id in ids]
            file["stop_reason"][:] = ["length" if (condition, id) == ("table", "n1") else "end" for id in ids]
    return results_for(config)


def test_gaps_and_gains_are_paired_overall_and_by_skill(model):
    gaps = table_of(model, "gaps")
    assert gaps["skill"].tolist()[::2] == ["all", "read", "not found"]
    for _, row in gaps.iterrows():
        kinds = {"all": "ny", "read": "n", "not found": "y"}[row["skill"]]
        table = {id: one for id, one in PLANTED["table"].items() if id[0] in kinds}
        check_pair(row, table, PLANTED["basic_chart"], ("reference_accuracy", "accuracy", "gap"))
    for _, row in table_of(model, "gains").query("format == 'table' and skill == 'all'").iterrows():
        check_pair(row, PLANTED["table"], PLANTED["claim_only"], ("accuracy", "no_evidence_accuracy", "gain"))
    skills = gaps.query("measure == 'accuracy' and skill != 'all'")
    assert skills["p_holm"].tolist() == pytest.approx(multipletests(skills["p"], method="holm")[1])
    assert f"Gap, Table less Chart: {100 * gaps['gap'][0]:+z.1f} points" in findings_of(model, QUESTION_RESULT)


def test_turned_choices_are_scored_as_they_were_shown(model):
    (row,) = table_of(model, "turned_options").to_dict("records")
    names = ("n", "follows_option", "follows_letter", "neither", "unread")
    assert [row[name] for name in names] == pytest.approx([5, 0.4, 0.2, 0.4, 1])
    turned = table_of(model, "answers").query("format == 'basic_chart_turned'")
    assert turned["is_right"].tolist() == [True, False, False, True, False]
    assert set(table_of(model, "result")["format"]) == {"table", "basic_chart", "claim_only"}
    assert "log: not made, as a log can't be asked again" in findings_of(model, QUESTION_SCORES)


def test_cut_off_and_empty_responses_and_a_partial_log_are_noticed(model):
    notices = "\n".join(text for one in outputs_of(QUESTION_RESULT, model.settings) for text in one.notices(model))
    assert "scored as they stand: Table (1 of 14)." in notices
    assert "count as wrong: No evidence (5 of 21)." in notices
    assert "The log log answers 5 of the 21 questions" in notices


def test_the_figures_plot_their_tables_numbers(model, logs):
    for results, section, name, table, column in (
        (model, QUESTION_SCORES, "gaps", table_of(model, "gaps").query("measure == 'accuracy'"), "gap"),
        (logs, QUESTION_SLICES, "slices", table_of(logs, "slices").query("model == 'whole'"), "accuracy"),
    ):
        outputs = outputs_of(section, results.settings)
        axes = next(one for one in outputs if isinstance(one, Figure) and one.name == name).draw(results).axes[0]
        assert list(axes.lines[0].get_xdata()) == pytest.approx((100 * table[column]).tolist())
        assert [f"(n = {n})" in axes.get_yticklabels()[row].get_text() for row, n in enumerate(table["n"])] == [
            True
        ] * 3
