import contextlib
import io
import itertools

import numpy as np
import pytest
from helpers import SCITAB, needs_scitab
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from routeprobe.config.conditions import CHART_FORMATS
from routeprobe.core.files import digest
from routeprobe.data.cells import read_number
from routeprobe.data.charts import draw
from routeprobe.data.charts.spec import MAX_SERIES, Undrawable, chart_spec
from routeprobe.data.records import Table
from routeprobe.data.sources.scitab import read_scitab


def table(*lines):
    header, *rows = (tuple(line.split("|")) for line in lines)
    return Table(columns=header, rows=tuple(rows))


def assert_readable_and_faithful(spec, format):
    figure = draw.chart_figure(spec, format)
    figure.draw_without_rendering()
    axes = figure.axes[0]
    shown = spec.swapped() if format == "swapped_chart" else spec
    low, high = axes.get_ylim()
    ticks = [label for label in axes.get_yticklabels() if low <= label.get_position()[1] <= high]
    legend = axes.get_legend()
    texts = [*axes.texts, *axes.get_xticklabels(), *ticks, *legend.get_texts(), axes.xaxis.label, axes.yaxis.label]
    boxes = [(text.get_text(), text.get_window_extent()) for text in texts if text.get_text()]
    for (first, a), (second, b) in itertools.combinations(boxes, 2):
        assert not a.padded(-0.5).overlaps(b), f"{first!r} overlaps {second!r}"
    for text in filter(lambda text: text.get_text(), axes.texts):
        box = text.get_window_extent()
        assert axes.bbox.padded(1).contains(box.x0, box.y0), text
        assert axes.bbox.padded(1).contains(box.x1, box.y1), text

    def letters(labels):
        return ["".join(label.split()) for label in labels]

    assert letters(text.get_text() for text in legend.get_texts()) == letters(shown.series)
    assert letters(text.get_text() for text in axes.get_xticklabels()) == letters(shown.categories)
    by_series = [[row[index] for row in shown.cells] for index in range(len(shown.series))]
    values = np.array([[np.nan if cell.value is None else cell.value for cell in cells] for cells in by_series])
    printed = [text.get_text() for text in axes.texts]
    if format == "line_chart":
        np.testing.assert_array_equal([line.get_ydata() for line in axes.lines[: len(values)]], values)
        assert sorted(printed) == sorted(cell.text for cells in by_series for cell in cells if cell.value is not None)
    else:
        np.testing.assert_array_equal([bars.datavalues for bars in axes.containers], np.nan_to_num(values))
        assert printed == [cell.text for cells in by_series for cell in cells]


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("12.3%", 12.3),
        ("1.2M", 1.2e6),
        ("−0.4", -0.4),
        ("+ 19.90", 19.9),
        ("71.2±0.3", 71.2),
        ("70.5 (± 2.5)", 70.5),
        ("0.8∗", 0.8),
        ("1,234.5", 1234.5),
        ("07,915", 7915),
        ("0,915", None),
        (".75", 0.75),
        ("3.1E-2", 0.031),
        ("$5", 5),
        ("0,5", None),
        ("1/2", None),
        ("35.2 +6.0%", None),
        ("7-13", None),
        ("1e999", None),
    ],
)
def test_a_cell_is_one_number_or_none(text, value):
    assert read_number(text) == value


def test_labels_join_sections_and_a_second_label_column_and_tell_repeats_apart():
    spec = chart_spec(table("Model|Data|F1|F1", "small|||", "A|web|1|-", "A|web|2|3", "big|big|big|big", "A||4|5"))
    assert spec.categories == ("small: A / web (row 1)", "small: A / web (row 2)", "big: A")
    assert spec.series == ("F1 (column 1)", "F1 (column 2)")
    assert [[cell.value for cell in row] for row in spec.cells] == [[1, None], [2, 3], [4, 5]]


@pytest.mark.parametrize(
    ("lines", "reason"),
    [
        (["a|b", "x"], "rows differ in length"),
        (["a|b", "x|yes"], "no column of numbers"),
        (["a|b", "x|1", "y|1/2"], "'1/2' is not one number"),
        (["a|b", *(f"r{row}|1" for row in range(21))], "more than 20 series"),
        (["a|b", "模型|1"], "font can't set '模'"),
        (["a|b", "\x1b[32mx|1"], "font can't set"),
        (["a|b", "שלום|1"], "font can't set"),
    ],
)
def test_a_table_that_cant_be_drawn_gives_its_reason(lines, reason):
    with pytest.raises(Undrawable, match=reason):
        chart_spec(table(*lines))


def test_every_series_has_its_own_look():
    assert len(set(draw.COLOURS)) == len(set(draw.HATCHES)) == MAX_SERIES


@pytest.mark.parametrize("format", CHART_FORMATS)
def test_text_stays_text_and_drawing_is_repeatable(format):
    spec = chart_spec(table(r"$x^$|_hidden|$\bad{$ 50% &", "<b>é</b>|1|-2", r"\n {a}|0|0"))
    assert_readable_and_faithful(spec, format)
    content = draw.chart_png(spec, format)
    assert content == draw.chart_png(spec, format)
    pixels = np.asarray(Image.open(io.BytesIO(content)).convert("L"))
    assert min(pixels[[0, -1]].min(), pixels[:, [0, -1]].min()) == 255, "something touches the edge"


@st.composite
def tables(draw_value):
    words = st.text("WMil -", min_size=1, max_size=40).map(lambda text: f"x{text}".strip())
    numbers = st.one_of(st.integers(-99, 9999).map(str), st.floats(-1e6, 1e6).map("{:.2f}".format), st.just("5.0"))
    width, height = draw_value(st.integers(1, 8)), draw_value(st.integers(1, 8))
    rows = tuple((draw_value(words), *(draw_value(numbers) for _ in range(width))) for _ in range(height))
    return Table(columns=tuple(draw_value(words) for _ in range(width + 1)), rows=rows)


@settings(max_examples=20)
@given(tables(), st.sampled_from(CHART_FORMATS))
def test_any_drawable_table_is_readable(any_table, format):
    assert_readable_and_faithful(chart_spec(any_table), format)


@needs_scitab
def test_scitab_keeps_its_charts():
    specs = []
    for claim in read_scitab(SCITAB):
        with contextlib.suppress(Undrawable):
            specs.append(chart_spec(claim.table))
    # A spec's hash names its image, so any change here costs users their GPU hours.
    assert (len(specs), digest(specs)) == (658, "60fee7bfff51ba5e")
    for spec, format in zip(list(dict.fromkeys(specs))[::9], itertools.cycle(CHART_FORMATS)):
        assert_readable_and_faithful(spec, format)


def heights(spec):
    return [cell.value for row in spec.cells for cell in row]


@pytest.mark.parametrize(
    "rows",
    [
        "Peru|2 Chad| Laos|4 Fiji|3",
        "Chad| Peru|2 Laos|4",
        "Peru|2 Laos|4 Chad|",
        "Peru|2 Chad| Mali| Laos|4",
        "Peru|2 Chad| Laos|4 Fiji|3 Mali| Cuba|1 Oman|5",
        "Chad| Peru|2 Mali| Laos|4",
        "2019|2 2020| 2021|4",
    ],
)
def test_a_row_of_missing_values_is_a_label_without_bars(rows):
    spec = chart_spec(table("Place|Rate", *rows.split()))
    labels, values = zip(*(row.split("|") for row in rows.split()), strict=True)
    assert spec.categories == labels
    assert heights(spec) == [float(value) if value else None for value in values]
    for format in CHART_FORMATS:
        assert_readable_and_faithful(spec, format)


@pytest.mark.parametrize(
    ("rows", "categories"),
    [
        ("Asia| Laos|1 Oman|2 Africa| Chad|3 Mali|4", "Asia: Laos,Asia: Oman,Africa: Chad,Africa: Mali"),
        ("dry| A|1 wet| A|2", "dry: A,wet: A"),
        ("A|1 Baselines| B|2", "A,Baselines: B"),
        ("Asia|Asia Laos|1 Oman| Iraq|2", "Asia: Laos,Asia: Oman,Asia: Iraq"),
    ],
)
def test_a_heading_that_the_table_shows_names_its_rows(rows, categories):
    assert chart_spec(table("Name|Rate", *rows.split())).categories == tuple(categories.split(","))


@pytest.mark.parametrize(
    "lines",
    [
        "Shop|Sold|Kept Year|2019|2020 East|1|2",
        "Net|Hits|Hits|Hits k|1|3|10 A|0.1|0.2|0.3",
        "Net|Dev|Dev|Test|Test shots|0|5|0|5 A|11|12|13|14",
        "Drug|Dose| mg|0.5|2.5 A|7|3",
        "Shop|2016|2017 East|1|2 Stall|2018|2019 West|3|4",
    ],
)
def test_a_second_header_row_is_never_drawn_as_values(lines):
    with pytest.raises(Undrawable, match="second header row"):
        chart_spec(table(*lines.split()))


@pytest.mark.parametrize(
    ("lines", "values"),
    [
        (["Gas|Temp", "A|290 K", "B|4 K"], [290, 4]),
        (["Gas|Boiling point|Mass", "A|90K|32"], [90, 32]),
        (["Gas|Reading", "A|290 K", "B|4 K"], [290, 4]),
        (["Salt|Concentration", "A|0.5 M", "B|2 M"], [0.5, 2]),
        (["Line|Size", "A|64 B", "B|128 B"], [64, 128]),
        (["Line|Number of bytes", "A|48 B", "B|96 B"], [48, 96]),
        (["Net|Params", "A|7 B", "B|350 M", "C|90 K"], [7e9, 3.5e8, 9e4]),
        (["Net|Size", "A|7B", "B|350M"], [7e9, 3.5e8]),
        (["Firm|Worth", "A|$2 B", "B|$900 K"], [2e9, 9e5]),
        (["Town|People", "A|1.2 M", "B|800 K"], [1.2e6, 8e5]),
        (["Town|People", "A|12 500", "B|900"], [12500, 900]),
        (["Town|People", "A|12\u202f500", "B|1'200"], [12500, 1200]),
        (["Club|Founded|Closed", "A|1901|1902", "B|1950|1988"], [1901, 1902, 1950, 1988]),
    ],
)
def test_a_value_is_drawn_at_the_height_that_its_table_means(lines, values):
    assert heights(chart_spec(table(*lines))) == values


@pytest.mark.parametrize(
    ("lines", "reason"),
    [
        (["Part|Size", "A|256 B", "B|4 K", "C|2 M"], "B of '256 B' could be a unit"),
        (["Part|Size", "A|900B", "B|4K"], "B of '900B' could be a unit"),
        (["Part|Cache", "A|48B", "B|2M"], "B of '48B' could be a unit"),
        (["Part|Reading|Load", "A|300 K|5000"], "K of '300 K' could be a unit"),
        (["Set|Split", "A|700 300", "B|600 400"], "no column of numbers"),
        (["Net|F1|Widths", "A|0.5|128,256"], "'128,256' is not one number"),
        (["Town|Rate", "A|1", "Other regions:|"], "has no values"),
    ],
)
def test_a_value_that_could_mean_two_things_is_not_drawn(lines, reason):
    with pytest.raises(Undrawable, match=reason):
        chart_spec(table(*lines))
