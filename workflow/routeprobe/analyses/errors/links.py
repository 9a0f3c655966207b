"""Links from the report's counts to their answers in the browser."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from urllib.parse import urlencode

from routeprobe.analyses.browser.page import PAGE
from routeprobe.outputs.kinds import Made, Read, Table
from routeprobe.results.base import Row


def address(model: str, format: str, **filters: str) -> str:
    """Return the address of the browser's view of these answers."""
    return f"{PAGE}#{urlencode({'model': model, 'format': format} | filters)}"


@dataclass(frozen=True, kw_only=True)
class LinkedTable(Table[Read]):
    """A table whose cells are links on the page."""

    links: Callable[[Row], Mapping[str, str]]
    """A row's addresses, by the source of their columns."""

    def make(self, results: Read) -> Made:
        """Return the table's files, and its block with an address or None for each cell."""
        made = super().make(results)
        if made.block is None:
            return made
        links = [
            [[self.links(row).get(column.source) for column in self.columns] for row in part.to_dict("records")]
            for _, part in self.shown(results.table(self.rows)).groupby("model", sort=False)
        ]
        return made._replace(block=made.block | {"links": links})
