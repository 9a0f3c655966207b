import hashlib
import re
import subprocess
import sys
from itertools import combinations

import numpy as np
import pytest

from routeprobe.core.errors import InputError
from routeprobe.data.records import NO_TABLE, Table
from routeprobe.data.sets.counterbalance import has_own_sets, in_whole_sets, is_mostly_sets
from routeprobe.data.sets.cutting import count_generated, cut_sets, table_values


def table(name, rows=9):
    body = [
        (f"{name} {row}", f"{10 + row * 37 % 80}.{len(name)}", f"{5 + row * 53 % 90}.{len(name)}%")
        for row in range(rows)
    ]
    return Table(columns=("System", "F1", "Recall"), rows=tuple(body))


TABLES = [table("a" * length) for length in range(1, 6)]


def in_fours(claims):
    return [claims[start : start + 4] for start in range(0, len(claims), 4)]


def is_true(claim):
    """Read the claim as a person would, and look it up."""
    cells = {
        (row[0], column): float(text.rstrip("%"))
        for row in claim.table.rows
        for column, text in zip(claim.table.columns[1:], row[1:], strict=True)
    }
    if match := re.fullmatch(r"(\w+) is (taller|shorter) than (\w+)( in \d+)?\.", claim.claim):
        column = "Height" + (match[4] or "")
        first, word, second = (match[1], column), match[2], (match[3], column)
    elif match := re.fullmatch(r"For (.+), (.+) is (higher|lower) than (.+)\.", claim.claim):
        first, word, second = (match[1], match[2]), match[3], (match[1], match[4])
    else:
        match = re.fullmatch(r"(.+) is (higher|lower) for (.+) than for (.+)\.", claim.claim)
        first, word, second = (match[3], match[1]), match[2], (match[4], match[1])
    return (cells[first] > cells[second]) == (word in ("taller", "higher"))


@pytest.mark.parametrize("tables", [[], TABLES])
@pytest.mark.parametrize("shape", [(4, 1), (2, 1), (3, 2), (1, 2), (12, 3)])
def test_sets_are_crossed_true_to_their_tables_and_of_one_shape(tables, shape):
    claims = cut_sets(tables, 24, shape, seed=1).claims
    assert len({claim.id for claim in claims}) == len(claims) == 96
    assert in_whole_sets(*zip(*((c.group, c.claim, c.table, c.label) for c in claims), strict=True)).all()
    assert all(is_true(claim) == (claim.label == "Supported") for claim in claims)
    assert len({table_values(claim.table) for claim in claims}) == 48
    for four in in_fours(claims):
        first, second = table_values(four[0].table), table_values(four[2].table)
        assert (len(first), len(first[0])) == shape
        (a, b), other = (pair for pair in zip(sum(first, ()), sum(second, ()), strict=True) if pair[0] != pair[1])
        assert other == (b, a)
        assert abs(a - b) >= 0.2 * max(map(max, first))


def test_sets_from_one_table_share_no_row_and_the_rest_is_generated():
    claims, generated = cut_sets(TABLES, 14, (4, 1), seed=0)
    assert generated == 4
    names = [{row[0] for row in four[0].table.rows} for four in in_fours(claims)]
    assert all(not first & second for first, second in combinations(names[:10], 2))
    assert len({min(rows).split()[0] for rows in names[:5]}) == 5
    assert {claim.table.columns[0] for claim in claims[40:]} == {"Tree"}


def test_an_edited_copy_of_a_table_gives_no_second_set():
    first = Table(columns=("Crop", "Yield"), rows=(("Rye", "10"), ("Oats", "50"), ("Rice", "90")))
    edited = Table(columns=first.columns, rows=(*first.rows[:2], ("Rice", "20")))
    assert cut_sets([first, edited], 2, (3, 1), seed=0).generated == 1


def test_sets_depend_on_the_seed_and_not_on_the_order_of_tables():
    sets = cut_sets(TABLES, 12, (4, 1), seed=3)
    assert sets == cut_sets([*reversed(TABLES), TABLES[0]], 12, (4, 1), seed=3)
    assert sets != cut_sets(TABLES, 12, (4, 1), seed=4)


def test_neither_position_nor_order_tells_the_label():
    firsts = cut_sets([], 400, (4, 1), seed=0).claims[::4]
    assert 160 < sum(claim.label == "Supported" for claim in firsts) < 240
    places = [[[row[0] for row in c.table.rows].index(name) for name in c.claim[:-1].split()[::4]] for c in firsts]
    assert 160 < sum(first < second for first, second in places) < 240


@pytest.mark.parametrize("cells", [("80.1", "80.9"), ("0", "0"), ("5", "-"), ("good", "bad"), ("1", "5000")])
def test_tables_with_no_clear_comparison_are_passed_over(cells):
    unusable = Table(columns=("Name", "Score"), rows=(("A", cells[0]), ("B", cells[1])))
    assert cut_sets([unusable, NO_TABLE], 1, (2, 1), seed=0).generated == 1


@pytest.mark.parametrize("shape", [(1, 1), (0, 4), (21, 1), (20, 20)])
def test_impossible_shapes_are_refused(shape):
    with pytest.raises(InputError, match="shape"):
        cut_sets([], 8, shape, seed=0)


def test_table_values():
    assert table_values(Table(columns=("", "a", "b"), rows=(("x", "1,200", "-3%"),))) == ((1200.0, -3.0),)
    assert table_values(Table(columns=("", "a"), rows=(("x", "1"), ("y", "n/a")))) is None
    assert table_values(NO_TABLE) is None


@pytest.mark.parametrize(
    ("groups", "wordings", "evidence", "labels", "expected"),
    [
        ("gggg", "abab", "xxyy", "1001", "1111"),
        ("ghghghgh", "aabbaabb", "xzxzywyw", "10010110", "11111111"),
        ("gggg", "abab", "xxyy", "1010", "0000"),
        ("gggg", "abab", "xxyy", "1100", "0000"),
        ("gggg", "abcd", "xxyy", "1001", "0000"),
        ("gggg", "aabb", "xxyy", "1001", "0000"),
        ("ggggh", "ababa", "xxyyx", "10011", "11110"),
        ("ggggg", "ababa", "xxyyx", "10011", "00000"),
        ("ggg", "aba", "xxy", "100", "000"),
        ("", "", "", "", ""),
    ],
)
def test_which_claims_are_in_whole_sets(groups, wordings, evidence, labels, expected):
    assert in_whole_sets(groups, wordings, evidence, labels).tolist() == [digit == "1" for digit in expected]


@pytest.mark.parametrize(
    ("whole", "groups", "is_mostly", "are_enough"),
    [(39, 40, True, True), (8, 40, False, True), (7, 40, False, False), (3, 4, True, True), (2, 4, False, False)],
)
def test_how_few_whole_sets_are_too_few(whole, groups, is_mostly, are_enough):
    is_whole = np.arange(4 * groups) < 4 * whole
    assert (is_mostly_sets(is_whole), has_own_sets(is_whole)) == (is_mostly, are_enough)


@pytest.mark.parametrize("shape", [(4, 1), (2, 1), (3, 2)])
def test_generated_sets_are_told_from_their_values_alone_even_beside_a_studys_own_trees(shape):
    trees = [claim.table for claim in cut_sets([], 5, shape, seed=9).claims]
    for tables, count in (([], 12), (TABLES, 8), (TABLES, 30), (trees, 12)):
        claims, generated = cut_sets(tables, count, shape, seed=2)
        assert count_generated(tuple(table_values(c.table) for c in claims), shape, 2, "compare") == generated


def test_cutting_loads_no_heavy_library():
    code = "import sys, routeprobe.data.sets.cutting as s; s.cut_sets([], 8, (4, 1), 0); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"pandas", "scipy", "matplotlib"} & set(loaded)


@pytest.mark.parametrize(
    ("shape", "released"),
    [
        ((4, 1), "f8baf05e9cf2fd16"),
        ((2, 1), "832ce38449eca412"),
        ((3, 2), "a027c9dffecf4e6a"),
        ((1, 2), "c44f6fc791f01699"),
    ],
)
def test_comparisons_are_the_sets_that_users_have_stored(shape, released):
    claims = [claim for tables in ([], TABLES) for claim in cut_sets(tables, 40, shape, seed=1).claims]
    fields = [(c.id, c.claim, c.label, c.group, c.table.columns, c.table.rows) for c in claims]
    assert hashlib.sha256(repr(fields).encode()).hexdigest()[:16] == released
