"""What the model is shown for each claim under each condition."""

import random
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from routeprobe.config.conditions import CHAIN_OF_THOUGHT, CLAIM_ONLY, evidence_format, is_mismatched, shows_chart
from routeprobe.config.settings import PromptSettings
from routeprobe.data.records import Claim, Dataset, Table
from routeprobe.errors import InputError
from routeprobe.files import SHIPPED, read_text

_PLACEHOLDER = re.compile(r"\{(claim|table)\}")
_TABLE_MENTION = re.compile(r"\b(?:(T)|t)able(s?\s*\d)")


class Template(NamedTuple):
    system: str
    user: str
    has_caption: bool


class Prompt(NamedTuple):
    claim_id: str
    label: int
    group: str
    paired: bool
    system: str
    parts: tuple[tuple[str, str], ...]
    """The user's turn as (kind, text). The kinds are template, claim, table and caption."""
    image: str | None

    def text_of(self, kind: str) -> str:
        return next((text for part_kind, text in self.parts if part_kind == kind), "")


def load_template(settings: PromptSettings, condition: str) -> Template:
    def read(name: str) -> tuple[Path, str]:
        path = Path(getattr(settings, name) or SHIPPED / f"resources/prompts/{name}.txt")
        return path, read_text(path).strip()

    special = {CLAIM_ONLY: "claim_only", CHAIN_OF_THOUGHT: "chain_of_thought"}
    name = special.get(condition, "chart" if shows_chart(condition) else "table")
    path, user = read(name)
    needed = ["claim", "table"] if name == "table" else ["claim"]
    if sorted(_PLACEHOLDER.findall(user)) != needed:
        wanted = "{claim} once and {table} once" if name == "table" else "{claim} once, and no {table}"
        raise InputError(f"the prompt template {path} should hold {wanted}")
    return Template(read("system")[1], user, settings.chart_captions and shows_chart(condition))


def build_prompts(dataset: Dataset, condition: str, template: Template, seed: int) -> list[Prompt]:
    claims = [claim for claim in dataset.claims if condition == "table" or claim.id in dataset.paired]
    sources = _mismatched_sources(claims, seed) if is_mismatched(condition) else claims
    return [
        _prompt(claim, source, condition, template, claim.id in dataset.paired)
        for claim, source in zip(claims, sources, strict=True)
    ]


def table_text(table: Table, caption: str) -> str:
    def line(name: str, cells: Sequence[str]) -> str:
        return f"{name} : {' | '.join(' '.join(cell.split()) for cell in cells)}"

    rows = [line(f"row {number}", cells) for number, cells in enumerate(table.rows, start=1)]
    heading = [f"Caption: {caption}", ""] if caption else []
    return "\n".join([*heading, "Table Data:", line("col", table.columns), *rows])


def _prompt(claim: Claim, source: Claim, condition: str, template: Template, is_paired: bool) -> Prompt:
    is_chart = shows_chart(condition)
    values = {
        "claim": _as_figure(claim.claim) if is_chart else claim.claim,
        "table": table_text(source.table, source.caption),
    }
    # Splitting the template once keeps a claim's own braces from being read as placeholders.
    pieces = _PLACEHOLDER.split(template.user)
    parts = [(piece, values[piece]) if place % 2 else ("template", piece) for place, piece in enumerate(pieces)]
    if template.has_caption and source.caption:
        parts[:0] = [("template", "Image Caption: "), ("caption", _as_figure(source.caption)), ("template", "\n")]
    image = source.images[str(evidence_format(condition))] if is_chart else None
    label = int(claim.label == "Supported")
    return Prompt(claim.id, label, claim.group, is_paired, template.system, tuple(parts), image)


def _as_figure(text: str) -> str:
    return _TABLE_MENTION.sub(lambda match: ("Figure" if match[1] else "figure") + match[2], text)


def _mismatched_sources(claims: list[Claim], seed: int) -> list[Claim]:
    """For each claim, a claim of another group whose evidence it is shown. Twins share their wrong evidence."""
    tables: dict[str, dict[Table, Claim]] = {}
    for claim in claims:
        tables.setdefault(claim.group, {}).setdefault(claim.table, claim)
    if len(tables) < 2:
        raise InputError("mismatched evidence needs two or more groups. Set controls.enabled to false.")
    # One cycle through all groups is one to one and leaves none with its own evidence.
    cycle = random.Random(f"mismatch/{seed}").sample(list(tables), len(tables))
    donors = {group: list(tables[cycle[place - 1]].values()) for place, group in enumerate(cycle)}
    places = {(group, table): place for group, own in tables.items() for place, table in enumerate(own)}
    return [donors[c.group][places[c.group, c.table] % len(donors[c.group])] for c in claims]
