"""Whether a value is the highest or the lowest. The twin has those two exchanged."""

import random

from routeprobe.data.records import Table
from routeprobe.data.sets.edits import Edit, Values, exchanged, lines_of

TOPIC = "claims about the highest and the lowest value"


def edit(table: Table, values: Values, rng: random.Random) -> Edit | None:
    """Return an exchange of the two extremes, or None unless each is clearly apart from its runner-up."""
    line = rng.choice(lines_of(table, values))
    ranked = sorted(line.values)
    if min(ranked[1] - ranked[0], ranked[-1] - ranked[-2]) < line.gap:
        return None
    low, high = line.values.index(ranked[0]), line.values.index(ranked[-1])
    named = rng.choice([low, high])
    highest, lowest = (f"{line.measure} is {word} for {line.names[named]}." for word in ("highest", "lowest"))
    twin = exchanged(table, line.places[low], line.places[high])
    return Edit(twin, (highest, lowest), named == high, needs=line.places)
