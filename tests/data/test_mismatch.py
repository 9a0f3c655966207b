"""The deal of mismatched evidence follows from the evidence and the seed, or is that of a stored study."""

import random
from collections import Counter

import pytest

from routeprobe.config.conditions import BUILT_IN_FORMATS, Format
from routeprobe.data.prompts.mismatch import deal_by_rows, mismatched_sources
from routeprobe.data.records import Claim, Table

TABLE, CHART = BUILT_IN_FORMATS["table"], BUILT_IN_FORMATS["basic_chart"]
BOTH = Format("both", "Both", image="basic_chart", text="notes")


def claim(group, table, words, caption=""):
    return Claim(
        id=f"{group} {table} {words}",
        claim=f"{words} of {group}",
        label="Supported" if (table + words) % 2 else "Refuted",
        group=str(group),
        table=Table(columns=("Score",), rows=((str(table),),)),
        caption=caption,
        columns={"notes": f"notes {table % 3}"},
        images={"basic_chart": f"{table}.png"},
    )


def sets(groups):
    return [claim(group, 2 * group + side, words) for group in groups for side in (0, 1) for words in (0, 1)]


def untidy(rng):
    """Groups of any size, with tables that stand in several and under several captions."""
    return [claim(rng.randrange(9), rng.randrange(7), words, rng.choice("ab")) for words in range(24)]


def dealt(claims, format=TABLE, seed=0, deal=None):
    """By wording and own table, all that a claim is shown."""
    sources = mismatched_sources(claims, format, seed, deal or {})
    return {(own.claim, own.table): (s.table, s.caption, s.images) for own, s in zip(claims, sources, strict=True)}


@pytest.mark.parametrize("format", [TABLE, CHART, BOTH])
@pytest.mark.parametrize("is_kept", [False, True])
def test_order_ids_labels_and_names_play_no_part(format, is_kept):
    for rng in map(random.Random, range(10)):
        claims = untidy(rng)
        deal = deal_by_rows(claims, format, 0) if is_kept else {}
        names = {str(group): str(rng.random()) for group in range(9)}
        changed = [
            one.model_copy(update={"id": str(rng.random()), "label": "Refuted", "group": names[one.group]})
            for one in rng.sample(claims, len(claims))
        ]
        shown = dealt(claims, format, deal=deal)
        assert dealt(changed, format, deal=deal) == shown
        assert all(own != table for (_, own), (table, *_) in shown.items())


@pytest.mark.parametrize("is_kept", [False, True])
def test_a_new_group_changes_what_one_other_is_shown(is_kept):
    claims = sets(range(20))
    deal = deal_by_rows(claims, TABLE, 0) if is_kept else {}
    before, moved = dealt(claims, deal=deal), set()
    for new in range(20, 30):
        after = dealt(sets([new]) + claims, deal=deal)
        [group] = {one.group for one in claims if after[one.claim, one.table] != before[one.claim, one.table]}
        moved.add(group)
    assert len(moved) > 4


def test_sets_exchange_their_tables_one_to_one_and_alike_in_every_format():
    claims = sets(range(12))
    owner = {one.table: one.group for one in claims}
    shown = dealt(claims)
    assert shown == dealt(claims, CHART)
    assert Counter(table for table, *_ in shown.values()) == Counter(one.table for one in claims)
    assert len({(own, table) for (_, own), (table, *_) in shown.items()}) == len(owner)
    donors = {(owner[own], owner[table]) for (_, own), (table, *_) in shown.items()}
    assert len(donors) == 12
    assert all(group != donor for group, donor in donors)


def test_over_seeds_a_claim_gets_each_other_table_about_as_often():
    claims = sets(range(4))
    counts = Counter(mismatched_sources(claims, TABLE, seed, {})[0].table for seed in range(600))
    assert len(counts) == 6
    assert all(70 < count < 130 for count in counts.values())  # 100, with a standard deviation of 9.


def as_earlier_releases_dealt(claims, format, seed):
    def shown(one):
        return (one.images[format.image], one.columns["notes"]) if format is BOTH else (one.table,)

    pieces = {}
    for one in claims:
        pieces.setdefault(one.group, {}).setdefault(shown(one), one)
    ring = random.Random(f"mismatch/{seed}").sample(list(pieces), len(pieces))
    for one in claims:
        donors, place = [], list(pieces[one.group]).index(shown(one))
        for step in range(1, len(ring) + 1):
            own = list(pieces[ring[ring.index(one.group) - step]].values())
            donors += own[place % len(own) :] + own[: place % len(own)]
        yield next(d for d in donors if all(a != b for a, b in zip(shown(d), shown(one), strict=True)))


@pytest.mark.parametrize("format", [TABLE, CHART, BOTH])
def test_the_deal_by_rows_is_that_of_earlier_releases(format):
    for seed in range(20):
        claims = untidy(random.Random(seed))
        found = mismatched_sources(claims, format, seed, deal_by_rows(claims, format, seed))
        assert found == list(as_earlier_releases_dealt(claims, format, seed))
