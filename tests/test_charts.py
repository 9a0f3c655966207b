import io
import itertools

import numpy as np
import pytest
from helpers import SCITAB, needs_scitab
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from routeprobe.config.conditions import CHART_FORMATS
from routeprobe.config.settings import parse_settings
from routeprobe.data import draw
from routeprobe.data.cells import read_number
from routeprobe.data.chart_spec import MAX_SERIES, Undrawable, chart_spec
from routeprobe.data.records import Table
from routeprobe.data.sources import load_source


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
def test_scitab_gives_enough_readable_charts():
    dataset, images = load_source(parse_settings({"dataset": {"source": "scitab"}}), SCITAB)
    assert len(dataset.claims) == 457 + 411
    assert len(dataset.paired) >= 400
    assert set(dataset.table_only) == {claim.id for claim in dataset.claims} - dataset.paired
    for spec, format in list(images.to_draw.values())[::33]:
        assert_readable_and_faithful(spec, format)
