import csv
import io
import json

import numpy as np
import pytest
from helpers import SCITAB, inline_claims, needs_scitab, write_json
from PIL import Image

from routeprobe import read_claims
from routeprobe.data.images import decode_image
from routeprobe.data.records import NO_TABLE
from routeprobe.data.sources.custom import ReadOptions, read_claims_file

CLAIMS = [
    ["id", "claim", "label", "table"],
    ["007", 'Café, "noir"; 模型\nwins.', "Supported", "my tables/t 1.csv"],
    ["NA", "=1+1", "Refuted", "my tables/t 1.csv"],
]
TABLE = [["Name", "Score", "Size"], ["NA", "1.10", "12"], ["Zoë, J.", "-0.5%", "1234.5"]]


def save(path, rows, separator=",", ending="\n", before="", encoding="utf-8"):
    text = io.StringIO()
    csv.writer(text, delimiter=separator, lineterminator=ending).writerows(rows)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes((before + text.getvalue()).encode(encoding))
    return path


def read(folder, claims=CLAIMS, table=TABLE, decimal=None, **style):
    save(folder / "my tables/t 1.csv", table, **style)
    return read_claims(save(folder / "claims.csv", claims, **style), decimal=decimal)


def test_text_stays_as_typed(tmp_path):
    first, second = read(tmp_path)
    assert (first.id, first.claim, first.label) == ("007", CLAIMS[1][1], "Supported")
    assert (second.id, second.claim, second.label) == ("NA", "=1+1", "Refuted")
    assert first.group == second.group
    assert [list(first.table.columns), *map(list, first.table.rows)] == TABLE


STYLES = {
    "byte-order mark": {"encoding": "utf-8-sig"},
    "CRLF": {"ending": "\r\n"},
    "semicolons": {"separator": ";"},
    "tabs": {"separator": "\t"},
    "title": {"before": "Results of May\n\n"},
    "padded title": {"before": "Results, May;;\n;;\n", "separator": ";"},
    "separator hint": {"before": "sep=;\n", "separator": ";"},
    "empty rows": {
        "claims": [CLAIMS[0], [], CLAIMS[1], [""] * 4, CLAIMS[2]],
        "table": [*TABLE[:2], [""] * 3, TABLE[2]],
    },
    "empty columns": {"claims": [["", *row, ""] for row in CLAIMS], "table": [["", *row, ""] for row in TABLE]},
    "headers": {"claims": [[" ID", "Claim ", "LABEL", "Table"], *CLAIMS[1:]]},
    "decimal commas": {"separator": ";", "table": [TABLE[0], ["NA", "1,10", "12"], ["Zoë, J.", "-0,5%", "1234,5"]]},
    "quoted decimal commas": {"table": [TABLE[0], ["NA", "1,10", "12"], ["Zoë, J.", "-0,5%", "1 234,5"]]},
    "backslashes": {"claims": [[cell.replace("/", "\\") for cell in row] for row in CLAIMS]},
}


@pytest.mark.parametrize("style", STYLES)
def test_a_file_as_people_save_it_equals_the_clean_one(style, tmp_path):
    assert read(tmp_path / "saved", **STYLES[style]) == read(tmp_path / "clean")


@pytest.mark.parametrize("pair", [("supports", "REFUTED"), ("true", "0"), ("1", "False"), (" Yes", "refutes")])
def test_label_spellings(pair, tmp_path):
    claims = [CLAIMS[0], *([*row[:2], label, row[3]] for row, label in zip(CLAIMS[1:], pair, strict=True))]
    assert [claim.label for claim in read(tmp_path, claims)] == ["Supported", "Refuted"]


def test_json_json_lines_and_inline_csv_agree(tmp_path):
    records = inline_claims(4)
    records[0]["label"], records[1]["label"] = False, 1
    lines = "\ufeff" + "\r\n\r\n".join(json.dumps(record).replace('"3"', "3") for record in records)
    (tmp_path / "claims.jsonl").write_text(lines)
    cells = [[json.dumps(value) if isinstance(value, list) else value for value in r.values()] for r in records]
    expected = read_claims(write_json(tmp_path / "claims.json", records))
    assert (
        read_claims(tmp_path / "claims.jsonl")
        == read_claims(save(tmp_path / "c.csv", [records[0], *cells]))
        == expected
    )
    assert [claim.group for claim in expected] == ["table 1", "table 1", "table 2", "table 2"]


def test_json_numbers_stay_as_typed(tmp_path):
    (tmp_path / "claims.json").write_text(json.dumps(inline_claims(2)).replace('"3"', "1.10"))
    assert read_claims(tmp_path / "claims.json")[0].table.rows[1] == ("B", "1.10")


def test_one_message_lists_every_problem_with_its_place(tmp_path):
    save(tmp_path / "ragged.csv", [["a", "b", "c"], ["x", "1", "2"], ["y", "3", "4", "5"]])
    save(tmp_path / "unclear.csv", [["a", "b"], ["x", "1,234"]], separator=";")
    rows = [["1", "A.", "maybe", "ragged.csv"], ["1", "B.", "true", "unclear.csv"], ["3", "", "true", "lost.csv"]]
    with pytest.raises(ValueError, match="can't be read") as raised:
        read_claims(save(tmp_path / "claims.csv", [CLAIMS[0], *rows]))
    for problem in (
        "claims.csv, row 2, column label: 'maybe'",
        "claims.csv, row 3, column id: '1' repeats row 2",
        "claims.csv, row 4, column claim: is empty",
        "claims.csv, row 4, column table: ",
        "ragged.csv, row 3, column 4: 4 cells under 3 headers",
        "unclear.csv, row 2, column 2: '1,234' could be read two ways",
    ):
        assert problem in str(raised.value)


@pytest.mark.parametrize(
    ("other", "decimal", "expected"),
    [("2.5", None, "1,234"), ("12,5", None, "1.234"), ("2", ",", "1.234"), ("2", ".", "1,234")],
)
def test_the_table_or_a_setting_settles_a_comma(other, decimal, expected, tmp_path):
    table = [["a", "b"], ["x", "1,234"], ["y", other]]
    assert read(tmp_path, table=table, decimal=decimal)[0].table.rows[0][1] == expected


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"encoding": "utf-16"}, "not UTF-8"),
        ({"claims": [["text", "label"], ["A.", "1"]]}, "no header row with the columns"),
        ({"claims": [CLAIMS[0]]}, "holds no claims"),
        ({"claims": [[*CLAIMS[0], "Label"], [*CLAIMS[1], "0"]]}, "column label: stands twice"),
        ({"claims": [CLAIMS[0], ["1", "A", " B.", "1", "t.csv"]]}, "row 2, column 5: a cell has no header"),
        ({"table": [["a", "b"], ["x", "0,5"], ["y", "0.5"]]}, "'0,5' has a decimal comma"),
        ({"table": [["a", "b\0"], ["x", "1"]]}, "holds a NUL"),
        ({"table": [["a", "b"], *[["x", "1"]] * 5001]}, "limit of 10,000 cells"),
        ({"claims": [CLAIMS[0], *[CLAIMS[2]] * 50_001]}, "limit of 50,000"),
        ({"claims": [CLAIMS[0], ["1", "x" * 20_001, "1", CLAIMS[1][3]]]}, "limit of 20,000 characters"),
    ],
)
def test_a_wrong_or_oversized_file_is_refused(changes, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        read(tmp_path, **changes)


def test_an_open_quote_swallows_no_rows(tmp_path):
    (tmp_path / "claims.csv").write_text('claim,label,table\n"A,1,t.csv\nB,0,t.csv\n')
    with pytest.raises(ValueError, match="row 2: .*quote"):
        read_claims(tmp_path / "claims.csv")


def encoded(image, format="PNG", **options):
    content = io.BytesIO()
    image.save(content, format, **options)
    return content.getvalue()


def test_images_are_read_as_a_person_sees_them():
    upright = Image.new("L", (16, 8), 255)
    upright.paste(128, (0, 0, 8, 8))
    clear = Image.new("RGBA", (16, 8), (0, 0, 0, 0))
    clear.paste((128, 128, 128, 255), (0, 0, 8, 8))
    exif = Image.Exif()
    exif[0x0112] = 6
    for content in (
        encoded(upright),
        encoded(clear),
        encoded(clear, "WEBP", lossless=True),
        encoded(clear.convert("LA")),
        encoded(Image.fromarray(np.asarray(upright).astype(np.uint16) * 257)),
        encoded(upright.convert("CMYK"), "JPEG", quality=100),
        encoded(upright.rotate(90, expand=True), "JPEG", quality=100, exif=exif),
    ):
        np.testing.assert_allclose(np.asarray(decode_image(content, "x"), int), upright.convert("RGB"), atol=2)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (lambda: b"<svg/>", "not a PNG, JPEG or WebP"),
        (lambda: encoded(Image.effect_noise((64, 64), 50))[:300], "is damaged"),
        (lambda: encoded(Image.new("1", (8000, 8000))), "limit of 50,000,000 pixels"),
    ],
)
def test_a_bad_image_is_named(content, message):
    with pytest.raises(ValueError, match=f"chart.png .*{message}"):
        decode_image(content(), "chart.png")


def read_file(folder, records, **options):
    return read_claims_file(write_json(folder / "claims.json", records), ReadOptions(**options))


def refusal(folder, records, **options):
    with pytest.raises(ValueError, match="claims.json") as raised:
        read_file(folder, records, **options)
    return str(raised.value).replace(f"{folder}/", "")


def bare_claims(*fields):
    return [{"claim": "A wins.", "label": "true"} | own for own in fields]


def test_unknown_columns_are_kept_and_named_with_the_nearest_known_name(tmp_path):
    extra = {"chart": "a.png", "group_id": "007", "Captoin": "x", " Claim Type ": "NA", "tags": ["a"]}
    claims, (note,), _ = read_file(tmp_path, inline_claims(2, **extra))
    assert claims[0].columns == {
        "chart": "a.png",
        "group_id": "007",
        "Captoin": "x",
        "Claim Type": "NA",
        "tags": '["a"]',
    }
    assert note.partition(" To show the images in 'chart'")[0].endswith(
        "'chart' (did you mean 'basic_chart'?), 'group_id' (did you mean 'group'?), "
        "'Captoin' (did you mean 'caption'?), 'Claim Type', 'tags'."
    )


def test_named_columns_keep_the_settings_names_and_need_no_table(tmp_path):
    Image.new("L", (4, 4)).save(tmp_path / "a.png")
    records = bare_claims({"Page Scan": "a.png", "PASSAGE": "Oak is 4.", "kind": "007"}, {"Page Scan": ""})
    named = {"image_columns": ["page_scan"], "text_columns": ["Passage"], "other_columns": ["Kind", "label"]}
    (first, second), notes, _ = read_file(tmp_path, records, **named)
    assert (first.table, first.images) == (NO_TABLE, {"page_scan": str(tmp_path / "a.png")})
    assert first.columns == {"Passage": "Oak is 4.", "Kind": "007", "label": "true"}
    assert (second.images, second.columns["Passage"], notes) == ({}, "", [])


@pytest.mark.parametrize(
    ("fields", "options", "message"),
    [
        ({"Page": "x"}, {"text_columns": ["scan"]}, "has no column 'scan'. Its columns are: claim, label, Page."),
        ({}, {"needs_table": True}, "has no column 'table'"),
        ({"table": ""}, {"needs_table": True}, "row 1, column table: is empty"),
        ({"table_column_names": ["a", "b"]}, {}, "a table needs both"),
        ({"scan": "lost.png"}, {"image_columns": ["scan"]}, "column scan: the image lost.png can't be read"),
        ({"basic_chart": "https://example.org/a.png"}, {}, "download the file"),
        ({"table": {"rows": [["cell"] * 9] * 99}}, {}, "column table: should be text"),
        ({"table": "a,b\n" * 999}, {}, "column table: should name a file"),
        ({"table": "x" * 999}, {}, "column table: should name a file"),
        ({"label": "perhaps " * 999}, {}, "dataset.skip_labels"),
    ],
)
def test_a_refusal_is_short_and_names_the_cause(fields, options, message, tmp_path):
    text = refusal(tmp_path, bare_claims(fields), **options)
    assert message in text
    assert len(text) < 220


def test_one_problem_on_many_rows_is_one_line_with_a_count(tmp_path):
    records = bare_claims(*({"label": "unsure", "table": f"{n:x}z.csv", "id": "same"} for n in range(900)))
    _, labels, tables, ids = refusal(tmp_path, records).splitlines()
    assert labels.endswith("(900 like this; the next is at row 2, column label)")
    assert "can't be read: No such file or directory (900 like this" in tables
    assert "'same' repeats row 1 (899 like this" in ids


def test_skipped_labels_are_counted_and_move_no_ids(tmp_path):
    records = bare_claims({"label": "Not Enough Info", "table": "lost.csv"}, {}, {"label": "not_enough_info"})
    claims, notes, _ = read_file(tmp_path, records, skip_labels=["not enough info", "2"])
    assert [claim.id for claim in claims] == ["2"]
    assert notes == [
        "dataset.skip_labels left out 2 claims labelled 'not enough info'.",
        "dataset.skip_labels left out 0 claims labelled '2'.",
    ]


@needs_scitab
def test_scitabs_own_file_is_read_as_a_custom_one():
    claims, notes, _ = read_claims_file(SCITAB, ReadOptions(decimal=".", skip_labels=["not enough info"]))
    assert len(claims) == 868
    assert "356 claims" in notes[0]


def test_claims_that_share_any_evidence_are_one_group(tmp_path):
    for name, shade in {"a.png": 0, "copy.png": 0, "b.png": 9}.items():
        Image.new("L", (4, 4), shade).save(tmp_path / name)
    records = bare_claims(
        {"scan": "a.png"},
        {"text": "T"},
        {"scan": "b.png"},
        {"scan": "copy.png", "text": "T"},
        {},
        {},
        {"text": "U", "group": "mine"},
        {"text": "U"},
    )
    claims = read_file(tmp_path, records, image_columns=["scan"], text_columns=["text"]).claims
    assert [claim.group for claim in claims] == [*(f"evidence {n}" for n in (1, 1, 2, 1, 3, 4)), "mine", "mine"]


def test_joining_two_tables_renames_no_other_group(tmp_path):
    Image.new("L", (4, 4)).save(tmp_path / "a.png")
    records = inline_claims(6)
    records[0]["basic_chart"] = records[2]["basic_chart"] = "a.png"
    assert [claim.group for claim in read_file(tmp_path, records).claims] == ["table 1"] * 4 + ["table 3"] * 2


def test_the_claims_file_falls_back_on_the_separator_setting(tmp_path):
    (tmp_path / "claims.csv").write_text("claim#label\nA, B; C.#1\n")
    assert read_claims(tmp_path / "claims.csv", separator="#")[0].claim == "A, B; C."
    with pytest.raises(ValueError, match="dataset.separator"):
        read_claims(tmp_path / "claims.csv")
