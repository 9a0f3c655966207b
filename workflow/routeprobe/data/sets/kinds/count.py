"""How many values lie above a level. The twin has one value moved across it."""

import random

from routeprobe.data.records import Table
from routeprobe.data.sets.edits import Edit, Values, clear_gap, lines_of, notation_of, with_cells

TOPIC = "counts of the values above a level"


def edit(table: Table, values: Values, rng: random.Random) -> Edit | None:
    """Return such a move, or None where no level lies clear of all the values."""
    line = rng.choice(lines_of(table, values))
    ranked = sorted(line.values)
    splits = [place for place in range(1, len(ranked)) if ranked[place] - ranked[place - 1] >= line.gap]
    if not splits or not (notation := notation_of(line)):
        return None
    split, moved = rng.choice(splits), rng.randrange(len(ranked))
    below, above = ranked[:split], ranked[split:]
    level = round((below[-1] + above[0]) / 2, notation.decimals)
    rises = line.values[moved] < level
    side = above if rises else below
    new = round(rng.uniform(side[0], side[-1]), notation.decimals)
    if not below[-1] < level < above[0] or abs(new - line.values[moved]) < clear_gap(values):
        return None
    before, after = (
        f"The number of values of {line.measure} above {notation.written(level)} is {count}."
        for count in (len(above), len(above) + (1 if rises else -1))
    )
    twin = with_cells(table, {line.places[moved]: notation.written(new)})
    return Edit(twin, (before, after), is_first_true=True, needs=line.places)
