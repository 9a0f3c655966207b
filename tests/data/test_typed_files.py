import datetime

import numpy as np
import openpyxl
import pandas as pd
import pytest
from helpers import inline_claims, write_json

from routeprobe import read_claims
from routeprobe.data.sources.custom import ReadOptions, read_claims_file


def workbook(path, rows, formats=None, further_sheet=False):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for place, number_format in (formats or {}).items():
        book.active[place].number_format = number_format
    if further_sheet:
        book.create_sheet("Notes").append(["x"])
    book.save(path)
    return path


def table_in(path, **options):
    claims = write_json(path.parent / "claims.json", [{"claim": "A wins.", "label": 1, "table": path.name}])
    return read_claims(claims, **options)[0].table


def test_a_workbook_gives_the_same_claims_as_csv(tmp_path):
    (tmp_path / "t.csv").write_text("Town,2020\nNA,12\n007,\nAyr,0.3\n")
    (tmp_path / "c.csv").write_text("id,claim,label,table,year\n7,A.,1,t.csv,2020\n007,B.,0,t.csv,\n")
    workbook(tmp_path / "t.xlsx", [["Rain"], [], ["Town", 2020], ["NA", 12.0], ["007"], ["Ayr", 0.1 + 0.2]])
    rows = [["id", "Claim", "label", "table", "year"], [7, "A.", True, "t.xlsx", 2020.0], ["007", "B.", 0, "t.xlsx"]]
    claims, notes, _ = read_claims_file(workbook(tmp_path / "c.xlsx", rows, further_sheet=True), ReadOptions())
    assert claims == read_claims(tmp_path / "c.csv")
    assert "only 'Sheet' was read" in notes[0]


@pytest.mark.parametrize("decimal", [None, ","])
@pytest.mark.parametrize(
    ("value", "number_format", "text"),
    [
        (1.234, "General", "1.234"),
        (1.1, "0.00", "1.10"),
        (2.5, "0", "3"),
        (1.5, "0.0#", "1.5"),
        (0.125, "0.0%", "12.5%"),
        (1234, "#,##0", "1,234"),
        (7, "000", "007"),
        (-5, '"$"#,##0.00', "-$5.00"),
        (-5, "#,##0_);[Red](#,##0)", "(5)"),
        (-5, "0;[Red]0", "-5"),
        (9.5, "#,##0.00\\ [$€-407]", "9.50 €"),
        (1234.5, '_("$"* #,##0.00_);_("$"* \\(#,##0.00\\);_("$"* "-"??_);_(@_)', "$1,234.50"),
        (2_500_000, '0.0,,"M"', "2.5M"),
        (0.00123, "0.00E+00", "1.23E-03"),
        (0.5, "# ?/?", "0.5"),
        (datetime.date(2021, 3, 4), "mm-dd-yy", "2021-03-04"),
        (datetime.date(2021, 3, 4), "mmm-yy", "Mar-21"),
        (datetime.time(9, 30), "h:mm", "09:30"),
        ("#N/A", "General", "#N/A"),
    ],
)
def test_a_cell_is_what_the_spreadsheet_shows(value, number_format, text, decimal, tmp_path):
    path = workbook(tmp_path / "t.xlsx", [["a", "b"], ["x", value]], {"B2": number_format})
    assert table_in(path, decimal=decimal).rows == (("x", text),)


def test_parquet_claims_equal_json_ones(tmp_path):
    records = inline_claims(4, year=2020)
    records[0]["year"] = None
    pd.DataFrame(records).to_parquet(tmp_path / "c.parquet")
    assert read_claims(tmp_path / "c.parquet") == read_claims(write_json(tmp_path / "c.json", records))


def test_a_parquet_table_keeps_its_row_labels_and_short_numbers(tmp_path):
    columns = {"n": [12, None], "share": np.array([0.1, 2], "float32"), "day": pd.to_datetime(["2021-03-04", None])}
    pd.DataFrame(columns, index=["NA", "007"]).to_parquet(tmp_path / "t.parquet")
    table = table_in(tmp_path / "t.parquet")
    assert table.columns == ("", "n", "share", "day")
    assert table.rows == (("NA", "12", "0.1", "2021-03-04"), ("007", "", "2", ""))


@pytest.mark.parametrize(
    ("name", "save", "message"),
    [
        ("t.xlsx", lambda path: path.write_text("a,b"), "is not an Excel workbook"),
        ("t.parquet", lambda path: path.write_text("a,b"), "is not a Parquet file"),
        ("t.xls", lambda path: path.write_text("a,b"), r"should be a CSV, TSV, \.xlsx"),
        ("t.xlsx", lambda path: None, "No such file"),
        ("t.xlsx", lambda path: workbook(path, []), "needs a header and a row"),
        ("t.xlsx", lambda path: workbook(path, [["a", "b"], ["x", "=1+1"]]), "cell B2: a formula has no saved result"),
        ("t.xlsx", lambda path: workbook(path, [[1] * 101] * 100), "limit of 10,000 cells"),
        ("t.parquet", lambda path: pd.DataFrame({"a": np.zeros(10**6)}).to_parquet(path), "limit of 10,000 cells"),
    ],
)
def test_a_file_that_cant_be_read_is_named(name, save, message, tmp_path):
    save(tmp_path / name)
    with pytest.raises(ValueError, match=f"{name}.*{message}"):
        table_in(tmp_path / name)


def test_data_behind_a_cover_sheet_is_refused_with_the_cause(tmp_path):
    with pytest.raises(ValueError, match=r"first row is 'Exported today'. Only a workbook's first sheet is read.$"):
        read_claims(workbook(tmp_path / "c.xlsx", [["Exported today"]], further_sheet=True))
    with pytest.raises(ValueError, match=r"only 'Sheet' was read.*move the table's sheet to the front"):
        table_in(workbook(tmp_path / "t.xlsx", [["Exported today"]], further_sheet=True))
