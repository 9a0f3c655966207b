"""Tables as statistical offices publish them: titles, merged headers, units, sections, symbols and footnotes."""

import openpyxl
import pandas as pd
import pytest
from helpers import write_json

from routeprobe import read_claims
from routeprobe.data.charts.spec import Undrawable, chart_spec
from routeprobe.data.records import Table


def sheet(path, lines, merged=""):
    book = openpyxl.Workbook()
    for line in lines:
        book.active.append([cell or None for cell in line.split("|")])
    for cells in merged.split():
        book.active.merge_cells(cells)
    book.save(path)
    return path


def table_in(path):
    claims = write_json(path.with_name("claims.json"), [{"claim": "A wins.", "label": "true", "table": path.name}])
    return read_claims(claims)[0].table


def spec_of(lines):
    header, *rows = (tuple(line.split("|")) for line in lines.split())
    return chart_spec(Table(columns=header, rows=tuple(rows)))


def heights(spec):
    return [[cell.value for cell in row] for row in spec.cells]


COMMUTERS = [
    "Table 2: Commuters by mode, two districts",
    "",
    "Trait|Harbour||Uplands|",
    "|Bus|Bicycle|Bus|Bicycle",
    "|percent|||",
    "Age",
    "   Under 30|41.5|12.2E|30.1|F",
    "   30 and over|28.4|..|x|4.9",
    "Work",
    "   Full-time|33.0|8.7*|25.2|3.1",
    "   Part-time|39.9|9.4|27.6|5.5",
    ".. not available",
    "E use with caution",
    "Source: Travel survey.",
]


@pytest.mark.parametrize("merged", ["A1:E1 A3:A5 B3:C3 D3:E3 B5:E5 A6:E6 A9:E9 A12:E12 A13:E13 A14:E14", "B5:E5"])
def test_a_published_table_is_drawn(merged, tmp_path):
    spec = chart_spec(table_in(sheet(tmp_path / "t.xlsx", COMMUTERS, merged)))
    assert spec.categories == ("Age: Under 30", "Age: 30 and over", "Work: Full-time", "Work: Part-time")
    assert spec.series == ("Harbour / Bus", "Harbour / Bicycle", "Uplands / Bus", "Uplands / Bicycle")
    assert (spec.category_title, spec.series_title) == ("Trait", "percent")
    assert heights(spec)[:3] == [[41.5, 12.2, 30.1, None], [28.4, None, None, 4.9], [33, 8.7, 25.2, 3.1]]


def test_a_merged_cell_holds_for_what_it_covers_and_adds_no_rows_or_columns(tmp_path):
    lines = ["Area||Town|2020|2021", "N||a|1|", "||b|2|3", "", "Inland", "All|||4|5"]
    table = table_in(sheet(tmp_path / "t.xlsx", lines, "A1:B1 A2:B4 D2:E2 A5:E5 A6:C6"))
    assert ["|".join(row) for row in table.rows] == ["N|a|1|1", "N|b|2|3", "Inland|||", "All|All|4|5"]


@pytest.mark.parametrize("name", ["t.csv", "t.xlsx"])
def test_a_pandas_frame_with_levels_is_drawn(name, tmp_path):
    rows = pd.MultiIndex.from_product([["N"], [2020, 2021]], names=["Area", "Year"])
    columns = pd.MultiIndex.from_product([["Sold", "Kept"], ["new", "old"]], names=["Fate", "Age"])
    frame = pd.DataFrame([[1, 2, 3, 4], [5, 6, 7, 8]], rows, columns)
    (frame.to_csv if name == "t.csv" else frame.to_excel)(tmp_path / name)
    spec = chart_spec(table_in(tmp_path / name))
    assert (spec.categories, spec.category_title) == (("N / 2020", "N / 2021"), "Area / Year")
    assert spec.series == ("Sold / new", "Sold / old", "Kept / new", "Kept / old")
    assert heights(spec) == frame.to_numpy().tolist()


@pytest.mark.parametrize(
    ("lines", "series"),
    [
        ("Shop|Sold||Kept| |2018|2019|2018|2019 East|1|2|3|4", "Sold / 2018,Sold / 2019,Kept / 2018,Kept / 2019"),
        ("Shop|Sold|Sold Shop|2018|2019 East|1|2", "2018,2019"),
        ("Net|Hits@k|| |1|3|10 A|0.1|0.2|0.3", "1,3,10"),
        ("|Sold|Sold| Shop|new|old|Staff East|1|2|3", "Sold / new,Sold / old,Staff"),
        ("Tree|Height|Rings |m| Oak|7|90", "Height / m,Rings"),
        ("Tree|Height|Mass Unit|m|kg Oak|7|90", "Height / m,Mass / kg"),
        ("Tree|Height|Rings |m|- Oak|7|90", "Height / m,Rings"),
        ("Tree|Height|Rings |-|- Oak|7|90", "Height,Rings"),
        ("Tree|Height |m Oak|7", "Height / m"),
    ],
)
def test_further_header_rows_name_the_series(lines, series):
    spec = spec_of(lines)
    assert (spec.series, len(spec.categories)) == (tuple(series.split(",")), 1)


def test_a_unit_that_changes_holds_for_the_rows_below_it():
    spec = spec_of("|Men|Women |number|number All|900|800 |percent|percent Young|40|45 Old|60|55")
    assert spec.categories == ("All (number)", "Young (percent)", "Old (percent)")
    assert (spec.series, spec.series_title) == (("Men", "Women"), "")


@pytest.mark.parametrize(
    "lines",
    [
        "|A|B Oak|1|2 |number|percent Elm|3|4",
        "|A|B |percent| |Men| Oak|1|2 |Women| Oak|3|4",
        "||Sold|||Kept| |a|b|c|a|b|c East|1|2|3|4|5|6",
        "Net|Acc|Acc A|failed|failed B|1|2",
        "Club|Date|Date A|1901|1902 B|1950|1988",
    ],
)
def test_a_row_that_could_belong_to_two_things_is_named(lines):
    with pytest.raises(Undrawable, match="header"):
        spec_of(lines)


@pytest.mark.parametrize(
    ("lines", "categories", "series"),
    [
        ("Town|Year|Parks A|1950|4 A|2020|7", "A / 1950,A / 2020", "Parks"),
        ("Town|Parks|opened_in|Pools A|4|1850|1 B|7|-|2", "A / 1850,B / -", "Parks,Pools"),
        ("Town|FiscalYear|Kind|Parks A|2010.0|x|4 B||y|7", "A / 2010.0 / x,B / y", "Parks"),
        ("Town|Parks|Wave A|4|2008 A|7|2011", "A / 2008,A / 2011", "Parks"),
        ("Parks|Year 4|2010 7|2020", "2010,2020", "Parks"),
        ("Town|Pupils|Parks A|1875|4 B|2010|7", "A,B", "Pupils,Parks"),
        ("Town|Sold|Kept A|1990|1500 B|2001|1700", "A,B", "Sold,Kept"),
        ("Net|Window|F1 A|2048|4 B|2048|7", "A,B", "Window,F1"),
        ("Club|Founded A|1901 B|1950", "A,B", "Founded"),
    ],
)
def test_years_label_the_rows_and_counts_stay_values(lines, categories, series):
    spec = spec_of(lines)
    assert (",".join(spec.categories), ",".join(spec.series)) == (categories, series)


def test_a_column_that_could_be_years_or_values_is_named_and_not_guessed():
    with pytest.raises(Undrawable, match="'Height' could hold years or values"):
        spec_of("Peak|Height|Huts A|1980|8 B|2005|7")
