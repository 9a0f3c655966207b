"""Tell a table's rows of values from its headings, and from further header rows."""

import re
from itertools import pairwise

from routeprobe.core.errors import quoted
from routeprobe.data.cells import Undrawable, is_missing, is_year, read_number

_NAMES_A_SECTION = re.compile(
    r":$|^(?:panel|part|section) \w\b|^(?:train|test|dev|validation|ours)$|\b(?:baselines|models|methods|modules"
    r"|networks|systems|variants|approaches|ablations|results|features|tasks|datasets|settings|countries|work)$",
    re.IGNORECASE,
)


def split_off_sections(rows: list[list[str]]) -> tuple[list[str], list[list[str]]]:
    """The rows of values, and for each the heading that it stands under."""
    rows = [row for row in rows if any(row)]
    empty_rows_are_headings = _empty_rows_are_headings(rows)
    sections, body = [], []
    section, is_used = "", True
    for row in rows:
        if _spans(row) or (_is_empty(row) and (empty_rows_are_headings or row[0].endswith(":"))):
            section, is_used = (row[0] if is_used else f"{section}: {row[0]}"), False
        else:
            sections.append(section)
            body.append(row)
            is_used = True
    ends_in_a_note = rows and _is_empty(rows[-1]) and (":" in rows[-1][0] or len(rows[-1][0].split()) > 4)
    if not is_used or ends_in_a_note:
        raise Undrawable(f"the last row, {quoted(rows[-1][0])}, has no values")
    return sections, body


def _is_empty(row: list[str]) -> bool:
    return not any(row[1:])


def _spans(row: list[str]) -> bool:
    """A merged cell is often exported as the same text in each column."""
    is_words = read_number(row[0]) is None and not is_missing(row[0])
    return is_words and set(filter(None, row[1:])) == {row[0]}


def _empty_rows_are_headings(rows: list[list[str]]) -> bool:
    """A label with no values is a heading or a row of missing values.

    Drawn as a label with no bars it is true to either, so it becomes a heading only where the table shows that.
    """
    starts = [place for place, row in enumerate(rows) if _is_empty(row) or _spans(row)]
    sections = [rows[start + 1 : stop] for start, stop in pairwise([*starts, len(rows)])]
    named = [_NAMES_A_SECTION.search(row[0]) is not None for row in rows if _is_empty(row)]
    if all(named):
        return True
    if len(sections) < 2 or not all(sections):
        return False
    labels = [{row[0] for row in section} - {""} for section in sections]
    if starts[0] == 0 and all(earlier & later for earlier, later in pairwise(labels)):
        return True
    if min(map(len, sections)) < 2:
        return False
    has_gaps = any(not cell for section in sections for row in section for cell in row[1:])
    return 2 * sum(named) >= len(named) or (starts[0] == 0 and not has_gaps)


def require_one_header(columns: list[str], rows: list[list[str]], label_count: int) -> None:
    """Numbers that name columns, such as years or the k of Recall@k, must not be drawn as values."""
    if len(rows) < 2:
        return
    labels, values = [row[:label_count] for row in rows], [row[label_count:] for row in rows]
    suspects = []
    is_unlabelled = any(values[0]) and not any(labels[0]) and any(labels[1])
    if is_unlabelled or _fills_spans(columns[label_count:], values, labels[0] == columns[:label_count] != labels[1]):
        suspects.append(0)
    # Tables that are stacked have such a row further down.
    if len(with_years := [place for place, row in enumerate(values) if any(map(is_year, row))]) == 1:
        suspects += [place for place in with_years if _counts_years(values[place])]
    if suspects:
        shown = quoted(", ".join(filter(None, rows[suspects[0]])))
        raise Undrawable(f"the row {shown} looks like a second header row; give the table one header and no title")


def _counts_years(texts: list[str]) -> bool:
    if len(texts) < 2 or not all(map(is_year, texts)):
        return False
    steps = {int(later) - int(earlier) for earlier, later in pairwise(dict.fromkeys(texts))}
    return len(steps) == 1 and abs(steps.pop()) in (1, 2, 5, 10)


def _fills_spans(names: list[str], values: list[list[str]], repeats_the_corner: bool) -> bool:
    """Whether the first row names the columns that share a header, which is repeated or left empty above them."""
    spans: list[list[str]] = []
    for place, (name, text) in enumerate(zip(names, values[0], strict=True)):
        if place == 0 or name not in ("", names[place - 1]):
            spans.append([])
        spans[-1].append(text)
    spans = [span for span in spans if len(span) > 1]
    texts = [text for span in spans for text in span]
    numbers = [[number for text in span if (number := read_number(text)) is not None] for span in spans]
    if not any(names) or not spans or sum(map(len, numbers)) < len(texts):
        return False
    if all(map(is_year, texts)) or (len(spans) > 1 and all(span == spans[0] for span in spans)):
        return True
    is_whole = not any("." in text for text in texts) and any("." in text for row in values[1:] for text in row)
    return (is_whole or repeats_the_corner or "" in names) and all(a < b for span in numbers for a, b in pairwise(span))
