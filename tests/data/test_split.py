"""The split on which remedies are chosen and scored."""

import pytest

from routeprobe.config.parse import parse_settings
from routeprobe.data.records import Claim, Dataset, Table
from routeprobe.data.selection import whole_groups
from routeprobe.data.split import held_out_half, split_of


def claim(number, **fields):
    table = Table(columns=("Name", "Value"), rows=(("A", str(number // 2)),))
    return Claim(
        **{"id": f"c{number}", "claim": "?", "label": "Refuted", "group": f"g{number // 2}", "table": table} | fields
    )


def split(claims, **config):
    dataset = Dataset(claims=claims, paired={one.id for one in claims}, table_only={})
    return split_of(dataset, parse_settings(config))


CLAIMS = [claim(number) for number in range(160)]


def test_half_is_held_out_whatever_the_labels_and_the_seed_decides_which():
    sides = split(CLAIMS)
    assert list(map(len, sides[:3])) == [60, 20, 80]
    assert len(frozenset.union(*sides[:3])) == 160
    assert split([one.model_copy(update={"label": "Supported"}) for one in CLAIMS]) == sides
    assert split(CLAIMS, dataset={"seed": 1}).held_out != sides.held_out


def test_the_repair_search_keeps_its_sides():
    searched, held_out = whole_groups(CLAIMS, 64, 0), split(CLAIMS).held_out
    assert [one.id in held_out for one in searched] == held_out_half([one.group for one in searched], 0).tolist()


@pytest.mark.parametrize("seed", range(5))
def test_a_chart_under_two_group_names_is_on_one_side(seed):
    # Each table is in two groups, and pairs of those share an image too.
    claims = [claim(n, group=f"g{n}", images={"photo": f"{n // 4}.png"} if n % 2 else {}) for n in range(160)]
    sides = split(claims, dataset={"seed": seed})
    assert len(set(sides.groups.values())) == 40
    for side in sides[:3]:
        assert side
        assert all(len({f"c{n}" in side for n in range(start, start + 4)}) == 1 for start in range(0, 160, 4))


def test_one_group_holds_nothing_out():
    assert split(CLAIMS[:2])[:3] == ({"c0", "c1"}, set(), set())
