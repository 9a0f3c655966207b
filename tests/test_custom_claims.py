import csv
import io
import json

import numpy as np
import pytest
from helpers import inline_claims, write_json
from PIL import Image

from routeprobe import read_claims
from routeprobe.data.images import decode_image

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
    save(tmp_path / "ragged.csv", [["a", "b", "c"], ["x", "1", "2"], ["y", "3"]])
    save(tmp_path / "unclear.csv", [["a", "b"], ["x", "1,234"]], separator=";")
    rows = [["1", "A.", "maybe", "ragged.csv"], ["1", "B.", "true", "unclear.csv"], ["3", "", "true", "lost.csv"]]
    with pytest.raises(ValueError, match="can't be read") as raised:
        read_claims(save(tmp_path / "claims.csv", [CLAIMS[0], *rows]))
    for problem in (
        "claims.csv, row 2, column label: 'maybe'",
        "claims.csv, row 3, column id: '1' repeats row 2",
        "claims.csv, row 4, column claim: is empty",
        "claims.csv, row 4, column table: ",
        "ragged.csv, row 3, column 3: 2 cells under 3 headers",
        "unclear.csv, row 2, column 2: '1,234' could be read two ways",
    ):
        assert problem in str(raised.value)


@pytest.mark.parametrize(
    ("other", "decimal", "expected"),
    [("2.5", None, "1,234"), ("2,5", None, "1.234"), ("2", ",", "1.234"), ("2", ".", "1,234")],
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
        encoded(clear.convert("LA")),
        encoded(Image.fromarray(np.asarray(upright).astype(np.uint16) * 257)),
        encoded(upright.convert("CMYK"), "JPEG", quality=100),
        encoded(upright.rotate(90, expand=True), "JPEG", quality=100, exif=exif),
    ):
        np.testing.assert_allclose(np.asarray(decode_image(content, "x"), int), upright.convert("RGB"), atol=2)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (lambda: b"<svg/>", "not a PNG or JPEG"),
        (lambda: encoded(Image.effect_noise((64, 64), 50))[:300], "is damaged"),
        (lambda: encoded(Image.new("1", (8000, 8000))), "limit of 50,000,000 pixels"),
    ],
)
def test_a_bad_image_is_named(content, message):
    with pytest.raises(ValueError, match=f"chart.png .*{message}"):
        decode_image(content(), "chart.png")
