"""What one value is. The twin has it exchanged with another, so both numbers stand in both charts."""

import random
from itertools import permutations

from routeprobe.data.records import Table
from routeprobe.data.sets.edits import Edit, Values, clear_gap, exchanged, lines_of

TOPIC = "readings of one value"


def edit(table: Table, values: Values, rng: random.Random) -> Edit | None:
    """Return an exchange of two values that are clearly apart, or None if no two are."""
    line, least = rng.choice(lines_of(table, values)), clear_gap(values)
    pairs = [
        (a, b) for a, b in permutations(range(len(line.values)), 2) if abs(line.values[a] - line.values[b]) >= least
    ]
    if not pairs:
        return None
    named, other = rng.choice(pairs)
    own, others = (f"{line.measure} for {line.names[named]} is {line.texts[place]}." for place in (named, other))
    twin = exchanged(table, line.places[named], line.places[other])
    return Edit(twin, (own, others), is_first_true=True, needs=(line.places[named],))
