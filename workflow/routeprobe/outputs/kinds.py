"""The kinds of result that an analysis can declare. The rules, the page and the manifest all come from these.

The Snakefile reads the declarations, so pandas and Matplotlib are imported only once a result is made.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Generic, NamedTuple, TypeVar

from routeprobe.config.settings import Settings
from routeprobe.outputs.columns import Column
from routeprobe.outputs.sections import Section
from routeprobe.results.base import BaseResults, Row

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure as Canvas

Read = TypeVar("Read", bound=BaseResults)
"""What an output is made from: `Results`, or `QuestionResults` in a section on questions."""


class Finding(NamedTuple):
    """A plain statement at the top of a section."""

    subject: str
    statement: str
    details: Sequence[str] = ()
    links: Sequence[tuple[str, str]] = ()
    """Phrases of the statement, in its order, each with the address in the output folder that it leads to."""


class Made(NamedTuple):
    """An output's files, by their paths under `output`, and what the page shows of it."""

    files: dict[str, bytes]
    block: Row | None = None
    """The name of a macro in the page's template, and its arguments."""
    why_empty: str = ""
    folder: Iterable[tuple[str, bytes]] = ()
    """Further paths and contents. Each is made as it is written, as together they may not fit in memory."""


@dataclass(frozen=True, kw_only=True)
class Output(Generic[Read]):
    """Something that an analysis declares: files in one section, with what the page says about them."""

    name: str
    section: Section
    title: str = ""
    caption: str = ""
    """It goes into the user's own paper with the title, so neither speaks of "the paper"."""
    in_paper: str = ""
    """What it corresponds to in Kumar et al., such as "Table 2". Only the page says so."""
    place: float = 100
    """Orders a section on the page."""
    applies: Callable[[Settings], object] = lambda settings: True
    heading: Callable[[Read], str] | None = None
    """Gives the section's heading, where that depends on the results."""
    findings: Callable[[Read], Iterable[Finding]] = lambda results: ()
    notices: Callable[[Read], Iterable[str]] = lambda results: ()
    """What a reader must know before trusting the numbers. They stand at the top of the section."""
    bears_on_result: bool = False
    """Whether the notices qualify the study's own result, and so stand beside that instead."""
    takes_served: bool = False
    """Whether it shows served models even in a section that needs states."""

    @property
    def needs_states(self) -> bool:
        """Whether it is made from the study without its served models."""
        return self.section.needs_states and not self.takes_served

    def paths(self, settings: Settings) -> list[str]:
        """Return its files' paths under `output`, which are known before anything has run."""
        raise NotImplementedError

    def make(self, results: Read) -> Made:
        """Return its files and its block of the page."""
        raise NotImplementedError


@dataclass(frozen=True, kw_only=True)
class Table(Output[Read]):
    """Rows that are written as CSV, and typeset for the page, as Markdown and as LaTeX."""

    rows: Callable[[Read], Iterable[Row]]
    columns: Sequence[Column] = ()
    """Those that are typeset. Without any, there is only the CSV file."""
    shown: Callable[[pd.DataFrame], pd.DataFrame] = lambda table: table
    """The rows that are typeset."""
    is_folded: bool = False
    if_empty: str = ""
    """Why it may have no rows, as a sentence. The page then only lists its files, with this."""
    heads: Sequence[str] = ()
    """The CSV file's columns where it has no rows, for a table of which none is typeset."""

    def paths(self, settings: Settings) -> list[str]:
        return [f"tables/{self.name}.{suffix}" for suffix in (("csv", "md", "tex") if self.columns else ("csv",))]

    def make(self, results: Read) -> Made:
        from routeprobe.core.spreadsheet import as_csv
        from routeprobe.outputs.latex_table import as_latex
        from routeprobe.outputs.published import with_published
        from routeprobe.outputs.typeset import as_markdown, typeset

        table, block = results.table(self.rows), None
        texts = [as_csv(table)]
        if table.empty and self.heads:
            texts = [as_csv(table.reindex(columns=list(self.heads)))]
        elif table.empty and self.if_empty:
            heads = dict.fromkeys(["model", *(column.source for column in self.columns)])
            texts = [as_csv(table.reindex(columns=list(heads))), f"{self.if_empty}\n", f"% {self.if_empty}\n"]
        elif self.columns:
            own, beside = (
                typeset(self.title, self.caption, self.columns, self.shown(rows), results.labels)
                for rows in (table, with_published(self.name, table, results.settings))
            )
            texts += [as_markdown(own), as_latex(self.name, own)]
            block = {"macro": "table", "is_folded": self.is_folded, **beside._asdict()}
        files = {path: text.encode() for path, text in zip(self.paths(results.settings), texts, strict=True)}
        return Made(files, block, self.if_empty if table.empty else "")


@dataclass(frozen=True, kw_only=True)
class FigureData(Output[Read]):
    """The numbers behind a figure, where no table has them."""

    rows: Callable[[Read], Iterable[Row]]

    def paths(self, settings: Settings) -> list[str]:
        return [f"figures/data/{self.name}.csv"]

    def make(self, results: Read) -> Made:
        from routeprobe.core.spreadsheet import as_csv

        return Made({self.paths(results.settings)[0]: as_csv(results.table(self.rows)).encode()})


@dataclass(frozen=True, kw_only=True)
class Records(Output[Read]):
    """Nested data that the page shows through a macro of its own."""

    records: Callable[[Read], Iterable[Row]]
    macro: str

    def paths(self, settings: Settings) -> list[str]:
        return [f"figures/data/{self.name}.json"]

    def make(self, results: Read) -> Made:
        records = list(self.records(results))
        files = {self.paths(results.settings)[0]: json.dumps(records).encode()}
        return Made(files, {"macro": self.macro, "records": records})


@dataclass(frozen=True, kw_only=True)
class Figure(Output[Read]):
    """A drawing that is written as PDF and PNG, and shown on the page."""

    draw: Callable[[Read], Canvas]

    def paths(self, settings: Settings) -> list[str]:
        return figure_paths(self.name)

    def make(self, results: Read) -> Made:
        from matplotlib.text import Text

        canvas, paths = self.draw(results), self.paths(results.settings)
        files = dict(zip(paths, results.style.save(canvas), strict=True))
        # The page explains the terms that stand inside the picture too.
        words = sorted({text.get_text() for text in canvas.findobj(Text)})
        return Made(files, {"macro": "figure", "png": paths[1], "inches": canvas.get_figwidth(), "words": words})


@dataclass(frozen=True, kw_only=True)
class FigurePerModel(Output[Read]):
    """A drawing for each model, which the page only lists."""

    draw: Callable[[Read, str], Canvas]

    def paths(self, settings: Settings) -> list[str]:
        return [path for model in settings.models for path in figure_paths(f"{self.name}_{model}")]

    def make(self, results: Read) -> Made:
        contents = [file for model in results.models for file in results.style.save(self.draw(results, model))]
        return Made(dict(zip(self.paths(results.settings), contents, strict=True)))


def figure_paths(name: str) -> list[str]:
    """Return the paths of a figure's PDF and PNG under `output`."""
    return [f"figures/{name}.pdf", f"figures/{name}.png"]
