"""The prompt remedies, from the plan to the table and the recommendation."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import custom, planned, run_models, run_tasks, table_of, tiny_config, write_json
from mock_server import error, serving
from scripted_model import CHARTS, QUESTIONS, image_in, reply, study, values_of

from routeprobe.analyses import declared
from routeprobe.analyses.remedies import advice, compared
from routeprobe.analyses.remedies.source import RemedySource
from routeprobe.asking.responder import Failure, Reply
from routeprobe.config.settings import MAIN
from routeprobe.core.errors import InputError
from routeprobe.core.spreadsheet import read_csv
from routeprobe.data.prepare import Prepare
from routeprobe.data.split import split_of
from routeprobe.extract.tasks import Measure
from routeprobe.plan.remedy_steps import with_remedies_decided
from routeprobe.remedies.job import AskRemedies
from routeprobe.remedies.record import Remedied
from routeprobe.report.analyse import Analyse
from routeprobe.report.publish import Publish
from routeprobe.results.questions import QuestionResults
from routeprobe.results.results import Results

MENDS = {"strict_format": "form", "larger_image": "misread", "transcribe": "not combined", "arithmetic": "reasoning"}
HELD_OUT = CHARTS // 2
QUICK = {"errors": {"enabled": False}, "formats": ["basic_chart"]}


def results_in(plan):
    return (QuestionResults if plan.settings.asks_questions else Results)(plan.output, plan.studies[MAIN])


def answered(config):
    return results_in(run_tasks(planned(config), Prepare, Measure))


def rows(results, format="basic_chart"):
    return table_of(results, "remedies").query("format == @format").set_index("remedy")


def jobs(config):
    return [name for name, step in planned(config).steps.items() if isinstance(step.task, AskRemedies)]


def bodies(seen):
    return sorted(json.dumps(one.body, sort_keys=True) for one in seen)


@pytest.fixture(scope="module")
def mended(tmp_path_factory):
    """The scripted model's settings, its results, what it was asked, and the most that the plan foresaw."""
    with serving(reply) as server:
        config = study(tmp_path_factory.mktemp("mended"), server)
        ((_, most),) = planned(config).remedies.most_requests()
        return config, answered(config), server.take(), most


@pytest.mark.parametrize(("remedy", "cause"), MENDS.items())
def test_each_remedy_fixes_its_own_cause_and_no_other(mended, remedy, cause):
    row = rows(mended[1]).loc[remedy]
    assert (row["n"], row["groups"], row["fixed"], row["broken"]) == (5 * HELD_OUT, HELD_OUT, HELD_OUT, 0)
    assert row[f"fixed_{cause.replace(' ', '_')}"] == HELD_OUT
    assert [row["accuracy_before"], row["accuracy_after"], row["change"]] == pytest.approx([0.2, 0.4, 0.2])
    assert row["change_in_substance"] == pytest.approx(0 if cause == "form" else 0.2)
    assert [row["p"], row["p_holm"]] == pytest.approx([2**-HELD_OUT, 4 * 2**-HELD_OUT])
    assert 0 < row["change_low"] < 0.2 < row["change_high"]
    assert row["helps"]


def test_a_cost_counts_every_request_of_an_answer(mended):
    table, usual = rows(mended[1]), np.mean([len(text.split()) + 7 + 100 + 2 for text in QUESTIONS.values()])
    assert table["tokens_before"].tolist() == pytest.approx([usual] * 4)
    assert table["tokens_after"]["larger_image"] == pytest.approx(usual + 14**2 - 10**2)
    assert table["response_tokens"].tolist() == pytest.approx([2, 2, 4, 2 + 0.8 * 2])
    assert table["fell_back"].tolist() == [0, 0, 0, 4 * HELD_OUT]


def test_a_format_without_an_image_has_two_remedies_not_made(mended):
    table = rows(mended[1], "table")
    assert table["not_made"]["larger_image"] == "Larger image, as the format has no image."
    assert table["p_holm"].isna().tolist() == [False, True, True, False]
    assert table["p_holm"]["arithmetic"] == pytest.approx(2 * 2**-HELD_OUT)
    assert table.loc["strict_format", ["fixed_form", "broken", "change"]].tolist() == [HELD_OUT, HELD_OUT, 0]


def test_of_equal_gains_the_cheapest_is_recommended_with_its_prompt(mended):
    table, asked = rows(mended[1]), {seen.text for seen in mended[2]}
    assert table.index[table["is_recommended"]].tolist() == [table["token_ratio"].idxmin()] == ["transcribe"]
    finding = list(advice.findings(mended[1]))[1]
    assert finding.statement.startswith("Use “Transcribe first”. On 40 held-out questions in 8 groups")
    first, second = list(advice.deployments(mended[1]))[1]["snippets"]
    transcription = table_of(mended[1], "remedy_answers").query("remedy == 'transcribe'")["working"].iloc[0]
    assert {first, second.format(question=QUESTIONS["form"], transcription=transcription)} <= asked


def test_the_harm_is_the_change_in_the_other_format(mended):
    on_charts, on_tables = rows(mended[1]), rows(mended[1], "table")
    assert on_charts["other_change"]["arithmetic"] == on_tables["change"]["arithmetic"] == pytest.approx(0.2)
    assert on_charts["other_format"].fillna("").tolist() == ["table", "", "", "table"]


def test_nothing_is_asked_twice_or_again(mended):
    config, _, seen, most = mended
    assert len(set(bodies(seen))) == len(seen)
    # A chart's five questions get two remedies on its table and four on its image, which is transcribed once.
    assert most == (5 * 6 + 1) * HELD_OUT
    assert not jobs(config)
    assert not jobs(config | {"answers": {"rule": "exact"}})


def test_the_section_is_published_and_keeps_the_remedies_on(mended):
    config, plan = mended[0], planned(mended[0])
    unset = {name: value for name, value in config.items() if name != "remedies"}
    assert not planned(unset).settings.tries_remedies
    for path, step in plan.steps.items():
        if isinstance(step.task, Analyse | Publish) and "remedies" in path + step.inputs[0]:
            step.task.run(plan.output / path)
    answers = read_csv(plan.output / "tables/remedy_answers.csv").query("format == 'basic_chart'")
    assert answers.groupby("remedy")["is_right"].mean().tolist() == pytest.approx([0.4] * 4)
    assert (plan.output / "figures/remedies.png").exists()
    assert planned(unset).settings.remedies.enabled


def test_no_request_depends_on_a_stated_answer_or_a_true_table(tmp_path):
    with serving(reply) as server:
        config = study(tmp_path, server, charts=6, **QUICK)
        first, asked = answered(config), bodies(server.take())
        path = Path(config["dataset"]["path"])
        changed = [
            row | {"answer": "Yes", "table_content_values": [[row["basic_chart"], "1"], ["Yew", "2"]]}
            for row in json.loads(path.read_text())
        ]
        write_json(path, changed)
        second = answered(config | {"output": str(tmp_path / "other")})
        assert bodies(server.take()) == asked
    given = [table_of(one, "remedy_answers")[["remedy", "id", "response", "fell_back"]] for one in (first, second)]
    assert given[0].equals(given[1])
    assert set(given[0]["id"]) == split_of(first.dataset, first.settings).held_out
    assert "too few to judge" in next(advice.findings(first)).statement
    assert rows(first)["p_holm"].isna().all()


def test_a_failed_request_is_no_wrong_answer_and_is_asked_again(tmp_path):
    def flaky(seen):
        return error(500) if "answer only" in seen.text and QUESTIONS["right"] in seen.text else reply(seen)

    with serving(flaky) as server:
        config = study(tmp_path, server, charts=4, **QUICK, remedies={"enabled": True, "only": ["strict_format"]})
        results = answered(config)
        assert rows(results)[["n", "failed", "broken"]].to_numpy().tolist() == [[8, 2, 0]]
        assert "is scored without 2 of 10 held-out answers" in next(advice.notices(results))
        server.reply, _ = reply, server.take()
        again = answered(config)
        assert len(server.take()) == 2
        assert rows(again)[["n", "failed"]].to_numpy().tolist() == [[10, 0]]
        assert again.study.remedies["prompts"].key != results.study.remedies["prompts"].key


def test_claims_in_own_templates_with_no_gain_say_how_much_data_it_takes(tmp_path):
    def claims(chart):
        return [
            {"id": f"c{chart}", "claim": f"Oak is tall ({chart}).", "label": "Refuted" if chart % 2 else "Supported"}
        ]

    def says_yes(seen):
        chart = image_in(seen) and image_in(seen).getpixel((0, 0))[0]
        is_mended = "arithmetic" in seen.text and chart < 8
        return f"{values_of(chart)['Oak']} {'<' if chart % 2 else '>'} 50" if is_mended else "Yes"

    (tmp_path / "chart.txt").write_text("True? {claim} Verdict:")
    with serving(says_yes) as server:
        own = {"prompts": {"chart": str(tmp_path / "chart.txt")}, "chain_of_thought": False}
        own |= {"answers": {"supported": "Yes", "refuted": "No", "prefix": ""}, "controls": {"enabled": False}}
        results = answered(study(tmp_path, server, rows_of=claims, **QUICK, **own))
    table = rows(results)
    assert table["not_made"]["larger_image"] == "Larger image, as the server gives a larger image no more tokens."
    assert table["fell_back"]["transcribe"] == HELD_OUT
    assert table["change"]["transcribe"] == 0
    assert table["fixed"]["arithmetic"] == sum(
        f"c{n}" in set(table_of(results, "remedy_answers")["id"]) for n in (1, 3, 5, 7)
    )
    assert table["deploy"]["strict_format"].endswith(
        "True? {claim}\nYour answer must be Yes or No, in exactly that wording, even if you are unsure.\nVerdict:"
    )
    (finding,) = advice.findings(results)
    assert finding.statement.startswith("No remedy is shown to help on 8 held-out claims in 8 groups.")
    assert "would show it about four times in five" in finding.details[0]
    assert not table["is_recommended"].any()


def test_a_local_model_gets_every_remedy_and_its_processors_options(tiny, images, tmp_path):
    folder = shutil.copytree(images, tmp_path / "data")
    questions = [{"question": "How tall is it?", "answer": "7", "image": name} for name in ("wide.png", "tall.png")]
    config = tiny_config(tiny("idefics3"), tmp_path / "out", **QUICK, remedies={"enabled": True})
    config |= {"dataset": custom(folder / "questions.json", questions), "diagnosis": {"enabled": False}}
    config["remedies"]["only"] = ["strict_format", "larger_image", "arithmetic"]
    assert [name.split("/")[1] for name in jobs(config)] == ["intervene"]
    run_models(config)
    table = rows(results_in(planned(config)))
    assert table["n"].tolist() == [1, 1, 1]
    assert (table["token_ratio"] > 1).all()
    assert not jobs(config)
    assert "images_kwargs={'do_image_splitting': True" in table["deploy"]["larger_image"]


def test_bad_settings_are_named(mended):
    with pytest.raises(InputError, match="unknown remedy 'louder'; there are strict_format, "):
        planned(mended[0] | {"remedies": {"enabled": True, "only": ["louder"]}})
    with pytest.raises(InputError, match="a log can't be asked"):
        with_remedies_decided(mended[1].settings.model_copy(update={"models": []}), is_target=True)


def test_any_source_joins_the_tests_on_held_out_rows_alone(mended, monkeypatch):
    def records(results, dataset, split):
        right = {one.id: Reply(one.label, "end") for one in dataset.claims}
        wrong = dict.fromkeys(right, Reply("1", "end"))
        yield Remedied("served", "basic_chart", "oracle", "Oracle", {"basic_chart": right}, is_ceiling=True)
        some = {id: wrong[id] if id.startswith("form") else one for id, one in right.items()}
        yield Remedied("served", "basic_chart", "harmful", "Harmful", {"basic_chart": some, "table": wrong})

    sources = [*declared(RemedySource), RemedySource(applies=bool, records=records)]
    monkeypatch.setattr(compared, "declared", lambda kind: sources)
    results = results_in(planned(mended[0]))
    table = rows(results)
    assert table["n"].tolist() == [5 * HELD_OUT] * 6
    assert table["p_holm"].tolist() == pytest.approx([6 * 2**-HELD_OUT] * 6)
    assert table.index[table["is_recommended"]].tolist() == ["harmful"]
    details = " ".join(list(advice.findings(results))[1].details)
    assert "Table fares worst with it: -60.0 points" in details
    assert "That is a harm" in details
    assert "Oracle would change accuracy by +80.0 points" in details


def test_a_gain_on_the_few_rows_that_did_not_fail_is_weighed_over_all(mended, monkeypatch):
    def records(results, dataset, split):
        for name, kinds in (("few", ("form",)), ("most", ("form", "misread", "right"))):
            given = {
                one.id: Reply(one.label, "end") if one.id.startswith(kinds) else Failure("it is too long")
                for one in dataset.claims
            }
            yield Remedied("served", "basic_chart", name, name, {"basic_chart": given})

    monkeypatch.setattr(compared, "declared", lambda kind: [RemedySource(applies=bool, records=records)])
    table = rows(results := results_in(planned(mended[0])))
    assert table["change"].tolist() == pytest.approx([1, 2 / 3])
    assert table["is_recommended"].tolist() == [False, True]
    assert "leaves out 16 held-out questions for which its request failed" in next(advice.findings(results)).details[1]
