"""By how much one value exceeds another. The twin has the lower one changed, and it is still the lower."""

import random

from routeprobe.data.records import Table
from routeprobe.data.sets.edits import Edit, Values, clear_gap, lines_of, notation_of, with_cells

TOPIC = "differences of two values"


def edit(table: Table, values: Values, rng: random.Random) -> Edit | None:
    """Return a clear change of the difference, or None if the numbers that were picked give none."""
    line, least = rng.choice(lines_of(table, values)), clear_gap(values)
    if not (notation := notation_of(line)):
        return None
    lower, higher = sorted(rng.sample(range(len(line.values)), 2), key=line.values.__getitem__)
    old, top = line.values[lower], line.values[higher]
    new = round(rng.uniform(min(*line.values, top / 10), top), notation.decimals)
    # In both charts the same value is plainly the higher, so comparing the two does not settle a claim.
    if abs(new - old) < least or top - max(old, new) < least / 2:
        return None
    subject = f"{line.measure} for {line.names[higher]} minus that for {line.names[lower]}"
    before, after = (f"{subject} is {notation.written(top - value)}." for value in (old, new))
    twin = with_cells(table, {line.places[lower]: notation.written(new)})
    return Edit(twin, (before, after), is_first_true=True, needs=(line.places[higher], line.places[lower]))
