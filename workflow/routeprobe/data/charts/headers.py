"""Join a table's header rows into one name for each column, and keep rows that may be headers from being drawn."""

import re
from itertools import groupby, pairwise
from typing import NamedTuple

from routeprobe.core.errors import quoted
from routeprobe.data.cells import Undrawable, is_missing, is_year, read_number

_ADVICE = "give the table one header and no title"


class Header(NamedTuple):
    """The name of each column, and the text that all columns of values share, such as their unit."""

    names: list[str]
    shared: str = ""


def joined(labels: list[str]) -> str:
    """The levels of a label as one text, with each said once."""
    return " / ".join(dict.fromkeys(filter(None, labels)))


def split_off_header(columns: list[str], rows: list[list[str]], label_count: int) -> tuple[Header, list[list[str]]]:
    """The header with the further header rows joined to it, and the rows below them."""
    levels, body = [columns], list(rows)
    while len(body) > 1 and _continues_header(levels, body, label_count):
        levels.append(body.pop(0))
    # Where the unit changes further down, the first one holds only for its own rows.
    if any(_banner(row, columns, label_count) for row in body):
        while len(levels) > 1 and _banner(levels[-1], columns, label_count):
            body.insert(0, levels.pop())
        body = _with_banners(body, columns, label_count)
    if len(levels) == 1:
        return Header(columns), body
    corner = [next(filter(None, texts), "") for texts in zip(*(row[:label_count] for row in levels), strict=True)]
    # Under several header rows, pandas gives the names of the label columns a row of their own.
    if [place for place, row in enumerate(body) if not any(row[label_count:])] == [0]:
        corner = body.pop(0)[:label_count]
    names = [[text if text.strip("-–—") else "" for text in row] for row in _spread([r[label_count:] for r in levels])]
    own = [level for level in names if len(set(level)) > 1] or names
    shared = joined([level[0] for level in names if level not in own])
    return Header([*corner, *(joined(list(texts)) for texts in zip(*own, strict=True))], shared), body


def require_one_header(columns: list[str], rows: list[list[str]], label_count: int) -> None:
    """Refuse a row of words, or of numbers that may name columns, such as years or the k of Recall@k."""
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
    suspects += [
        place
        for place, row in enumerate(values)
        if any(map(_is_words, row)) and not re.search(r"\d", "".join(row)) and (place == 0 or not any(labels[place]))
    ]
    if suspects:
        shown = quoted(", ".join(dict.fromkeys(filter(None, rows[suspects[0]]))))
        raise Undrawable(f"the row {shown} looks like a second header row or a row of units; {_ADVICE}")


def _is_words(text: str) -> bool:
    return read_number(text) is None and not is_missing(text)


def _has_no_label(row: list[str], columns: list[str], label_count: int) -> bool:
    """Whether the row's label is empty, or is the header's corner merged downwards."""
    return all(text in ("", name) for text, name in zip(row[:label_count], columns, strict=False))


def _continues_header(levels: list[list[str]], rows: list[list[str]], label_count: int) -> bool:
    """Whether the first of the rows is surely part of the header."""
    above, texts = levels[-1][label_count:], rows[0][label_count:]
    values = [row[label_count:] for row in rows]
    numbers = [text for text in texts if read_number(text) is not None]
    next_numbers = next((found for row in values[1:] if (found := [t for t in row if read_number(t) is not None])), [])
    are_years = all(map(is_year, numbers)) and not all(map(is_year, next_numbers))
    are_names = are_years if numbers else any(map(_is_words, texts))
    if _has_no_label(rows[0], levels[0], label_count):
        has_only_dashes = any(texts) and not numbers  # The units of columns that have none.
        return are_names or has_only_dashes or _fills_spans(above, values, any(rows[0][:label_count]))
    if re.fullmatch(r"units?", rows[0][0], re.IGNORECASE):
        return are_names and not numbers
    # With a label of its own it may be a row of values, unless it tells apart columns that share a name.
    has_spans = any(name in ("", before) for before, name in pairwise(above))
    are_plain = all(is_year(text) or re.match(r"[^\W\d]|%", text) for text in texts)
    return are_names and has_spans and are_plain and len(set(texts)) > 1


def _spread(levels: list[list[str]]) -> list[list[str]]:
    """The header rows, with each name also in the empty cells that it spans, as a CSV file has no merged cells."""
    spread: list[list[str]] = []
    for depth, level in enumerate(levels):
        row = list(level)
        # A row that repeats its names has left empty only what is empty.
        if not any(name and name == before for before, name in pairwise(level)):
            for place in range(1, len(row)):
                is_named_below = any(lower[place] for lower in levels[depth + 1 :])
                if not row[place] and is_named_below and all(upper[place] == upper[place - 1] for upper in spread):
                    row[place] = row[place - 1]
            if depth == 0 and row != level and len({*level} - {""}) > 1 and not level[0] and levels[1][0]:
                raise Undrawable(f"it is unclear which columns {quoted(joined(level))} spans in its header; {_ADVICE}")
        spread.append(row)
    return spread


def _banner(row: list[str], columns: list[str], label_count: int) -> str:
    """The unit, year or other heading that stands across the row's values, or nothing."""
    first, *others = row[label_count:]
    is_across = set(others) in ({first}, {""}) or (not others and _is_words(first))
    return (
        first if _has_no_label(row, columns, label_count) and is_across and (_is_words(first) or is_year(first)) else ""
    )


def _with_banners(rows: list[list[str]], columns: list[str], label_count: int) -> list[list[str]]:
    """The rows without the banners, each of which is added to the labels below it."""
    body: list[list[str]] = []
    banners: list[str] = []
    for is_banner, run in groupby(rows, lambda row: bool(_banner(row, columns, label_count))):
        if not is_banner:
            suffix = f" ({', '.join(banners)})" if banners else ""
            body += [[f"{row[0]}{suffix}".strip(), *row[1:]] if any(row[label_count:]) else row for row in run]
            continue
        earlier, banners = banners, [row[label_count] for row in run]
        if len(banners) < len(earlier):
            raise Undrawable(
                f"it is unclear which of the header or units rows {quoted(joined(earlier))} the row "
                f"{quoted(banners[0])} replaces; {_ADVICE}"
            )
    if _banner(rows[-1], columns, label_count):
        raise Undrawable(f"the last row, {quoted(banners[-1])}, has no values")
    return body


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
