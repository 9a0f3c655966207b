"""Whether values rise or fall over the years. They are put in rising order, and the twin has them reversed."""

import random
from itertools import pairwise

from routeprobe.data.cells import is_year
from routeprobe.data.records import Table
from routeprobe.data.sets.edits import Edit, Values, clear_gap, lines_of, with_cells

TOPIC = "claims about a rise or a fall"


def edit(table: Table, values: Values, rng: random.Random) -> Edit | None:
    """Return the values in both orders, or None if the first and the last would not be clearly apart."""
    table = _over_years(table, rng.randrange(1990, 2005))
    line = rng.choice(lines_of(table, values))
    if max(line.values) - min(line.values) < clear_gap(values):
        return None
    texts = [text for _, text in sorted(zip(line.values, line.texts, strict=True))]
    rising, falling = (with_cells(table, dict(zip(line.places, order, strict=True))) for order in (texts, texts[::-1]))
    rises, falls = (f"{line.measure} {word} from {line.names[0]} to {line.names[-1]}." for word in ("rises", "falls"))
    ends = line.places[0], line.places[-1]
    return Edit(falling, (rises, falls), is_first_true=True, in_place_of_table=rising, needs=ends)


def _over_years(table: Table, start: int) -> Table:
    """The table with rising years along its lines: its own if it has such, since other names have no direction."""
    is_one_row = len(table.rows) == 1
    names = table.columns[1:] if is_one_row else [row[0] for row in table.rows]
    if all(map(is_year, names)) and all(earlier < later for earlier, later in pairwise(names)):
        return table
    years = [str(start + place) for place in range(len(names))]
    if is_one_row:
        return Table(columns=(table.columns[0], *years), rows=table.rows)
    # A heading that names a year of its own would contradict the rows.
    headings = [
        f"Series {place}" if any(map(is_year, name.split())) else name for place, name in enumerate(table.columns)
    ]
    rows = tuple((year, *row[1:]) for year, row in zip(years, table.rows, strict=True))
    return Table(columns=("Year", *headings[1:]), rows=rows)
