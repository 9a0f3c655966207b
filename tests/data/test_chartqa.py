"""ChartQA's own layout, with and without a model, a log and a limit."""

import pytest
import yaml
from helpers import ROOT, write_json
from hub_files import picture

from routeprobe.commands.preview import write_preview
from routeprobe.config.parse import parse_settings
from routeprobe.core.errors import InputError
from routeprobe.data.dataset import load_source

BARS = "How many <b>bars</b> are there?"
TABLES = {"a": b'Year,"Sales, in t"\n2019*,"1,200"\nBoo mer,nan\n2021\n', "b": b'Year,Sales\n"2019,4\n'}


@pytest.fixture
def split(tmp_path):
    folder = tmp_path / "ChartQA Dataset/val"
    for part, charts in (("human", "aab"), ("augmented", "ca")):
        rows = [{"imgname": f"{chart}.png", "query": BARS, "label": f"{part}{n}"} for n, chart in enumerate(charts)]
        write_json(folder / f"val_{part}.json", rows)
    for name in ("png", "tables"):
        (folder / name).mkdir()
    for shade, chart in enumerate("abc"):
        (folder / f"png/{chart}.png").write_bytes(picture(shade))
    for chart, content in TABLES.items():
        (folder / f"tables/{chart}.csv").write_bytes(content)
    return folder


def settings_for(folder, limit=None, **changes):
    config = yaml.safe_load((ROOT / "resources/chartqa.yaml").read_text()) | changes
    config["dataset"] |= {"path": str(folder), "limit": limit}
    return parse_settings(config)


def test_a_split_is_read_with_the_faults_of_its_tables(split):
    dataset = load_source(settings_for(split))[0]
    assert [(one.id, one.group, one.columns["split"]) for one in dataset.claims] == [
        ("human-1", "a", "human"),
        ("human-2", "a", "human"),
        ("human-3", "b", "human"),
        ("augmented-1", "c", "augmented"),
        ("augmented-2", "a", "augmented"),
    ]
    assert dataset.claims[0].table.rows == (("2019*", "1,200"), ("Boo mer", "nan"), ("2021", ""))
    assert list(dataset.table_only) == ["human-3", "augmented-1"]
    assert "for 2 charts, which leaves 2 questions without one" in dataset.notes[0]
    assert (len(dataset.image_names), len(dataset.paired)) == (3, 5)


@pytest.mark.parametrize("text", ["Year;Sales, in t\n2019;4\n", 'A title\nYear,"Sales, in t"\n2019,4\n'])
def test_a_table_that_a_spreadsheet_saved_again_is_the_same(text, split):
    (split / "tables/a.csv").write_text(text)
    table = load_source(settings_for(split))[0].claims[0].table
    assert (table.columns, table.rows) == (("Year", "Sales, in t"), (("2019", "4"),))


def test_a_log_is_matched_before_the_limit_and_needs_no_image(split, tmp_path):
    rows = [{"imgname": f"{chart}.png", "query": BARS, "prediction": chart} for chart in "cb"]
    rows.append({"imgname": "a.png", "query": BARS, "answer": "human0", "prediction": "a"})
    logs = {"models": [], "responses": {"old": str(write_json(tmp_path / "log.json", rows))}}
    (split / "png/b.png").unlink()
    dataset = load_source(settings_for(split, limit=2, **logs))[0]
    assert dataset.logs["old"].responses == {"human-3": "b", "augmented-1": "c"}
    assert ([one.group for one in dataset.claims], dataset.logs["old"].left_out) == (["b", "c"], [])
    assert (dataset.image_names, dataset.table_only) == (set(), {})
    with pytest.raises(InputError, match="val_human.json, row 3, column imgname: the image .*b.png does not exist"):
        load_source(settings_for(split))


def test_a_variant_with_a_model_gets_images(split, tmp_path):
    log = write_json(tmp_path / "log.json", [{"id": "human-1", "prediction": "4"}])
    more = {"models": [], "responses": {"old": str(log)}, "variants": {"local": {"models": ["smolvlm-256m"]}}}
    assert len(load_source(settings_for(split, **more))[0].image_names) == 3


def test_a_wrong_folder_slice_or_row_is_named(split):
    for above in (split.parent, split.parent.parent):
        with pytest.raises(InputError, match="Name the folder of one split: .*ChartQA Dataset/val$"):
            load_source(settings_for(above))
    with pytest.raises(InputError, match="For a single file, use source 'custom'"):
        load_source(settings_for(split / "val_human.json"))
    with pytest.raises(InputError, match="slices: the questions have no column 'topic'. They have: split"):
        load_source(settings_for(split, slices=["topic"]))
    write_json(split / "val_augmented.json", [{"imgname": "a.png", "query": BARS}])
    with pytest.raises(InputError, match="val_augmented.json, row 1, column label: is empty"):
        load_source(settings_for(split))


def test_the_preview_shows_each_chart_with_its_questions(split, tmp_path):
    write_preview(settings_for(split, output=str(tmp_path / "out")))
    page = (tmp_path / "out/preview.html").read_text()
    assert (page.count("<img "), page.count("<table>"), page.count("Answer: <b>")) == (3, 1, 5)
    assert "Question human-3 lacks table, as it has no table." in page
    assert BARS not in page
