"""Every kind of set, with its labels worked out again from the claims' words and the tables' text."""

import re
from collections import Counter
from decimal import Decimal
from itertools import pairwise

import pytest

from routeprobe.config.conditions import SET_SKILLS
from routeprobe.data.records import Table
from routeprobe.data.sets.choice import with_most_errors
from routeprobe.data.sets.cutting import count_generated, cut_sets, table_values

TABLES = [
    Table(
        columns=("Region", "Change", "Share", "Cost"),
        rows=tuple(
            (f"{name}{row}", f"{row * 37 % 80 - 30}.{n}", f"{5 + n + row * 53 % 90}%", f"${20 + n + row * 29 % 70}.50")
            for row in range(13)
        ),
    )
    for n, name in enumerate("ABC", start=1)
]


def number(text):
    return Decimal(text.strip("$%"))


def line(table, measure):
    """By name, the numbers of a column, or of the only row."""
    if len(table.rows) == 1:
        assert table.rows[0][0] == measure
        return dict(zip(table.columns[1:], map(number, table.rows[0][1:]), strict=True))
    return {row[0]: number(row[table.columns.index(measure)]) for row in table.rows}


def is_true(skill, claim, table):
    if skill == "read":
        measure, name, value = re.fullmatch(r"(.+) for (.+) is (\S+)\.", claim).groups()
        return line(table, measure)[name] == number(value)
    if skill == "extreme":
        measure, word, name = re.fullmatch(r"(.+) is (highest|lowest) for (.+)\.", claim).groups()
        values = line(table, measure)
        own = values.pop(name)
        return all(own > other if word == "highest" else own < other for other in values.values())
    if skill == "count":
        measure, level, count = re.fullmatch(r"The number of values of (.+) above (\S+) is (\d+)\.", claim).groups()
        assert number(level) not in line(table, measure).values()
        return sum(value > number(level) for value in line(table, measure).values()) == int(count)
    if skill == "difference":
        measure, first, second, gap = re.fullmatch(r"(.+) for (.+) minus that for (.+) is (\S+)\.", claim).groups()
        values = line(table, measure)
        assert values[first] > values[second], "a comparison must not settle it"
        return values[first] - values[second] == number(gap)
    measure, word, start, end = re.fullmatch(r"(.+) (rises|falls) from (\d+) to (\d+)\.", claim).groups()
    values = line(table, measure)
    assert int(start) < int(end)
    steps = [later - earlier for earlier, later in pairwise(values[year] for year in sorted(values))]
    assert min(steps) >= 0 or max(steps) <= 0
    return (values[end] > values[start]) == (word == "rises")


@pytest.mark.parametrize("skill", SET_SKILLS[1:])
@pytest.mark.parametrize(
    ("tables", "shape"), [([], (4, 1)), ([], (2, 1)), ([], (1, 3)), ([], (20, 2)), (TABLES, (4, 1)), (TABLES, (3, 2))]
)
def test_labels_follow_from_the_tables_and_from_neither_wording_nor_chart_alone(skill, tables, shape):
    claims, generated = cut_sets(tables, 12, shape, seed=3, skill=skill)
    assert len(claims) == 48
    assert (generated < 12) == bool(tables)
    assert [is_true(skill, one.claim, one.table) for one in claims] == [one.label == "Supported" for one in claims]
    values = tuple(table_values(claim.table) for claim in claims)
    for alone in ([claim.claim for claim in claims], values):
        true, false = (
            Counter(x for x, c in zip(alone, claims, strict=True) if c.label == label)
            for label in ("Supported", "Refuted")
        )
        assert true == false
    assert len(set(values)) == 24
    assert {(len(one), len(one[0])) for one in values} == {shape}
    assert count_generated(values, shape, 3, skill) == generated


@pytest.mark.parametrize(
    ("errors", "chosen"),
    [
        ({"count": 8, "read": 2}, ["count"]),
        ({"read": 5, "count": 4, "trend": 1}, ["read", "count"]),
        ({"sum": 2, "ratio": 2, "read": 1, "": 50}, ["difference"]),
        (dict.fromkeys(SET_SKILLS, 1), ["compare", "count", "difference"]),
        ({"": 3}, ["compare"]),
        ({}, []),
    ],
)
def test_the_skills_with_most_errors_are_chosen(errors, chosen):
    assert with_most_errors(Counter(errors).elements(), SET_SKILLS) == chosen
