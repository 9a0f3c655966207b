"""A file of questions gives the same records however it was saved, or a message that names the row and the cause."""

import pandas as pd
import pyarrow as pa
import pytest
import yaml
from helpers import ROOT, custom, inline_claims, write_json
from hub_files import IMAGE, picture, save_dataset

from routeprobe.config.parse import parse_settings
from routeprobe.core import layout
from routeprobe.core.errors import InputError
from routeprobe.data.dataset import load_source
from routeprobe.data.prepare import Prepare
from routeprobe.data.sources.subject import with_subject

TABLE = {"table_column_names": ["Tree", "Height"], "table_content_values": [["Oak", "12"], ["Elm", "9"]]}
TREES = ["Oak", "Elm", "Ash"]
SAVERS = {
    "q.csv": lambda frame, path: frame.to_csv(path),
    "q.tsv": lambda frame, path: frame.to_csv(path, sep="\t", index=False),
    "q.xlsx": lambda frame, path: frame.to_excel(path, startrow=2),
    "q.parquet": lambda frame, path: frame.to_parquet(path),
    "q.json": lambda frame, path: frame.to_json(path),
    "q.jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
}


def settings_for(path, columns=None, **config):
    dataset = {"source": "custom", "path": str(path), "columns": columns or {}}
    return with_subject(parse_settings({"dataset": dataset} | config))


def load(path, columns=None, **config):
    return load_source(settings_for(path, columns, **config))[0]


def read(folder, rows, **config):
    records = [{"question": f"Which is number {n}?", **TABLE, **row} for n, row in enumerate(rows)]
    return load(write_json(folder / "q.json", records), **{"formats": ["table"]} | config).claims


def stored(*shades):
    return [{"bytes": picture(shade), "path": None} for shade in shades]


@pytest.mark.parametrize("name", SAVERS)
def test_every_kind_of_file_gives_the_same_questions(name, tmp_path):
    answers, options = [["12.50"], ["Oak", "Elm"], ["Elm"], ["[2014,2016]"]], [None, [], TREES, None]
    frame = pd.DataFrame([TABLE] * 4).assign(Question=list("abcd"), Answer=answers, Options=options)
    SAVERS[name](frame, tmp_path / name)
    questions = load(tmp_path / name).claims
    assert [one.label for one in questions] == ["12.50", "[Oak, Elm]", "B", "[2014,2016]"]
    assert [one.options for one in questions] == [(), (), tuple(TREES), ()]
    assert {one.group for one in questions} == {"table 1"}


def test_answers_stay_as_typed(tmp_path):
    typed = [0, 2019, 0.5, False, "47%", "[2014,2016]", "[Oak, Elm]", [1, 2], [7]]
    labels = ["0", "2019", "0.5", "False", "47%", "[2014,2016]", "[Oak, Elm]", "[1, 2]", "7"]
    assert [one.label for one in read(tmp_path, [{"answer": answer} for answer in typed])] == labels


def test_a_decimal_comma_is_warned_of_until_the_settings_declare_it(tmp_path):
    (tmp_path / "q.csv").write_text("question;answer;image;group\na;12,5;a.png;x\nb;5,627;a.png;y\n")
    log = write_json(tmp_path / "log.json", [{"question": "a", "prediction": "12.5"}])
    config = {"models": [], "responses": {"old": str(log)}}
    dataset = load(tmp_path / "q.csv", **config)
    assert [one.label for one in dataset.claims] == ["12,5", "5,627"]
    assert "no rule reads '12,5' as a number (1 answer like it)" in dataset.notes[0]
    assert "one image stands in the groups 'x' and 'y'" in dataset.notes[1]
    config["dataset"] = {"source": "custom", "path": str(tmp_path / "q.csv"), "decimal": ","}
    assert [one.label for one in load(None, **config).claims] == ["12.5", "5.627"]


@pytest.mark.parametrize(("column", "rule"), [("answers", "exact"), ("answer", "anls")])
def test_alternatives_are_also_right(column, rule, tmp_path):
    (one,) = read(tmp_path, [{column: ["Oak", "an oak", "Oak"]}], answers={"rule": rule})
    assert (one.label, one.also_right) == ("Oak", ("an oak",))


@pytest.mark.parametrize(
    ("options", "answers", "letters"),
    [
        (TREES, ["b", "(C)", "A. Oak", "elm"], "BCAB"),
        (TREES, [1, 0, 2], "BAC"),
        (TREES, [1, 3, 2], "ACB"),
        (TREES, ["B", "Ash", 0], "BCA"),
        (["(A) Oak", "(B) Elm"], ["Elm", "(A) Oak"], "BA"),
        ({"B": "Elm", "A": "Oak"}, ["Elm"], "B"),
        ([2, 1, 7], [1, 7], "BC"),
        ([2, 1, 7], [2, 0], "CA"),
        (["0.50", "1.50"], [1.5], "B"),
        (["B", "A", "O"], ["A", "O"], "BC"),
    ],
)
def test_the_whole_file_settles_which_option_is_meant(options, answers, letters, tmp_path):
    questions = read(tmp_path, [{"options": options, "answer": answer} for answer in answers])
    assert "".join(one.label for one in questions) == letters


def test_options_may_stand_in_columns(tmp_path):
    rows = [{"A": "Oak", "B": "Elm", "C": "Ash", "answer": "C"}, {"A": "None", "B": "All", "C": None, "answer": "A"}]
    assert [one.options for one in read(tmp_path, rows)] == [tuple(TREES), ("None", "All")]


@pytest.mark.parametrize(
    ("options", "answers", "message"),
    [
        (TREES, [1, 2], r"row 1, column answer: '1' may mean option B \(as a count from 0\) or option A"),
        ([2, 1, 7], [2], "row 1, column answer: '2' may mean"),
        (TREES, [0, 0, 1, 3], "row 4, column answer: '3' names none of the 3 options"),
        ([10, 20, 30], [20, 3], "row 2, column answer: '3' names none"),
        (TREES, ["A", "D"], "row 2, column answer: 'D' names none"),
        (TREES, ["A. Elm"], "names none"),
        (["Oak", "Oak", "Elm"], ["Oak"], "may mean option A .* or option B"),
        (TREES, [["A", "B"]], "names several options"),
        (["Oak"], ["A"], "row 1, column options: a choice needs 2 to 26 options"),
        (["Oak", "", "Ash"], ["A"], "option B is empty"),
        ("Oak|Elm", ["A"], "row 1, column options: should be a list"),
        (None, ["7", " "], "row 2, column answer: is empty"),
        (None, [float("nan")], "row 1, column answer: is empty"),
        (None, [{"text": "7"}], "row 1, column answer: should be text"),
    ],
)
def test_a_bad_row_is_named_with_its_cause(options, answers, message, tmp_path):
    with pytest.raises(InputError, match=message):
        read(tmp_path, [{"options": options, "answer": answer} for answer in answers])


@pytest.mark.parametrize("columns", [None, {"question": "query", "answer": "label", "image": "image"}])
def test_chartqa_as_the_hub_has_it(columns, tmp_path):
    rows = {"image": pa.array(stored(0, 0, 99), IMAGE), "query": list("abc"), "label": [["14"], ["[a,b]"], ["No"]]}
    path = save_dataset(tmp_path / "q.parquet", rows | {"kind": [0, 0, 1]}, kind=["human", "machine"])
    dataset, images = load_source(settings_for(path, columns, slices=["kind"]))
    assert [(one.claim, one.label, one.columns["kind"], one.group) for one in dataset.claims] == [
        ("a", "14", "human", "evidence 1"),
        ("b", "[a,b]", "human", "evidence 1"),
        ("c", "No", "machine", "evidence 2"),
    ]
    assert images.makers[dataset.claims[2].images["basic_chart"]]() == picture(99)
    assert "No question has the format table, so it is not run. For question 1, it has no table." in dataset.notes


@pytest.mark.parametrize("models", [[], ["smolvlm-256m"]])
def test_a_log_that_names_charts_matches_images_without_names(models, tmp_path):
    rows = {"type": ["human"] * 2, "question": ["a", "b"], "answer": ["1", "2"], "image": pa.array(stored(0, 9), IMAGE)}
    log = write_json(tmp_path / "log.json", [{"imgname": "7.png", "query": "b", "prediction": "3"}])
    dataset = load(save_dataset(tmp_path / "q.parquet", rows), models=models, responses={"old": str(log)})
    assert dataset.logs["old"].responses == {"2": "3"}
    assert len(dataset.image_names) == 2 * len(models)


def test_the_worked_settings_read_scienceqa(tmp_path):
    rows = {"image": pa.array([*stored(0), None], IMAGE), "question": ["a", "b"], "choices": [["2", "0"], TREES]}
    rows |= {"answer": pa.array([0, 2], pa.int8()), "hint": ["Look.", ""], "subject": ["maths", "botany"]}
    config = yaml.safe_load((ROOT / "resources/scienceqa.yaml").read_text())
    config["dataset"]["path"] = str(save_dataset(tmp_path / "q.parquet", rows))
    dataset = load_source(parse_settings(config))[0]
    assert [(one.with_hint, one.label) for one in dataset.claims] == [("Context: Look.\na", "A"), ("b", "C")]
    assert list(dataset.table_only) == ["2"]


@pytest.mark.parametrize("form", ["stored", "list", "printed", "numbered"])
def test_several_images_keep_their_order_and_link_groups(form, tmp_path):
    shades, path = [(10, 20, 30), (30,), (40,)], tmp_path / "q.parquet"
    for shade in (10, 20, 30, 40):
        (tmp_path / f"{shade}.png").write_bytes(picture(shade))
    names = [[f"{shade}.png" for shade in row] for row in shades]
    cells = {
        "stored": {"images": pa.array([stored(*row) for row in shades], pa.list_(IMAGE))},
        "list": {"images": names},
        "printed": {"image": list(map(str, names))},
        "numbered": {f"image_{n + 1}": [(row + [None] * 2)[n] for row in names] for n in range(3)},
    }[form]
    dataset, images = load_source(settings_for(save_dataset(path, {"question": [*"abc"], "answer": [*"123"]} | cells)))
    assert [images.makers[name]() for name in dataset.claims[0].all_images] == list(map(picture, shades[0]))
    assert [one.group for one in dataset.claims] == ["evidence 1", "evidence 1", "evidence 2"]
    assert len(dataset.image_names) == 4


def test_only_a_model_needs_the_images(tmp_path):
    names = {"a": "x/1.png", "b": "./x\\1.png", "c": "2.png"}
    rows = [{"question": q, "answer": 1, "image": name} for q, name in names.items()]
    path, log = write_json(tmp_path / "q.json", rows), [{"question": "a", "prediction": "1"}]
    dataset = load(path, models=[], responses={"old": str(write_json(tmp_path / "log.json", log))})
    assert [one.group for one in dataset.claims] == ["evidence 1", "evidence 1", "evidence 2"]
    assert (dataset.image_names, dataset.claims[1].image_sources) == (set(), ("1.png",))
    with pytest.raises(InputError, match="row 1, column image: the image .*1.png can't be read"):
        load(path)


def test_each_format_runs_on_the_questions_that_have_it(tmp_path):
    (tmp_path / "a.png").write_bytes(picture(0))
    rows = [{"question": "a", "answer": 1} | more for more in (TABLE, {"image": "a.png"}, {})]
    settings = settings_for(write_json(tmp_path / "q.json", rows))
    dataset = load_source(settings)[0]
    under = {c.name: "".join(one.id for one in dataset.questions_under(c)) for c in settings.conditions[:3]}
    assert under == {"table": "1", "basic_chart": "12", "claim_only": "123"}
    assert dataset.claims[0].images["basic_chart"].startswith("drawn-")
    assert dataset.table_only["2"] == "table, as it has no table"
    assert any("For 1 question, the format basic_chart shows a chart that routeprobe drew" in n for n in dataset.notes)


def test_questions_without_evidence_are_refused_with_the_setting_that_mends_it(tmp_path):
    (tmp_path / "a.png").write_bytes(picture(0))
    path = write_json(tmp_path / "q.json", [{"question": "a", "answer": 1, "figure": "a.png"}])
    with pytest.raises(InputError, match='no question has the evidence .*`columns: {image: "figure"}`'):
        load(path)
    assert len(load(path, {"image": "figure"}).image_names) == 1


def test_columns_name_the_fields_of_questions_and_of_claims(tmp_path):
    path = write_json(tmp_path / "q.json", [{"text": "a", "answer": "long", "gold": "7", "topic": "t", **TABLE}])
    (one,) = load(path, {"question": "Text", "answer": "gold", "group": "topic"}, slices=["topic"]).claims
    assert (one.claim, one.label, one.group, one.columns["topic"]) == ("a", "7", "t", "t")
    with pytest.raises(InputError, match="dataset.columns.gold: .* no column 'answers'.*Did you mean `answers: gold`"):
        load(path, {"question": "text", "gold": "answers"})
    pd.DataFrame(inline_claims(4)).rename(columns={"claim": "question", "label": "gold"}).to_csv(tmp_path / "c.csv")
    config = {"diagnosis": {"enabled": False}}
    renamed = load(tmp_path / "c.csv", {"claim": "question", "label": "gold"}, **config)
    assert renamed.claims == load(write_json(tmp_path / "c.json", inline_claims(4)), **config).claims


@pytest.mark.parametrize(
    ("header", "asks"),
    [
        ("claim,label,question,answer", False),
        ("claim,question", False),
        ("Question\nclaim;label", False),
        ('"query","label"', True),
        ("question,gold", True),
    ],
)
def test_the_header_tells_questions_from_claims(header, asks, tmp_path):
    (tmp_path / "q.csv").write_text(f"{header}\n")
    assert settings_for(tmp_path / "q.csv").asks_questions == asks


def test_the_prepared_dataset_tells_where_the_file_is_gone(tmp_path):
    dataset = custom(tmp_path / "q.json", [{"question": "a", "answer": 1, **TABLE}])
    given = parse_settings({"dataset": dataset, "output": str(tmp_path), "formats": ["table"]})
    Prepare(output=tmp_path, settings=with_subject(given)).run(tmp_path / layout.CLAIMS)
    (tmp_path / "q.json").unlink()
    assert with_subject(given).asks_questions
