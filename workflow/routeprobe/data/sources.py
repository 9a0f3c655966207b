"""Turn any source into one `Dataset`, with the bytes or the drawing behind each of its images."""

import random
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path

from routeprobe.config.conditions import CHART_FORMATS
from routeprobe.config.settings import DatasetSettings, Settings
from routeprobe.data import synthetic
from routeprobe.data.chart_spec import ChartSpec, Undrawable, chart_spec
from routeprobe.data.custom import read_claims
from routeprobe.data.images import open_header
from routeprobe.data.records import Claim, Dataset, Table
from routeprobe.data.scitab import AlignArchive, read_scitab
from routeprobe.errors import InputError, raise_if_any
from routeprobe.files import digest

DRAWN_PREFIX = "drawn-"


@dataclass
class Images:
    """By file name in the study's image folder. A name is a hash of the image's bytes or of what it draws."""

    to_copy: dict[str, tuple[str, Callable[[], bytes]]] = field(default_factory=dict)
    to_draw: dict[str, tuple[ChartSpec, str]] = field(default_factory=dict)


def load_source(settings: Settings, path: Path | None) -> tuple[Dataset, Images]:
    claims, read_image = _read(settings.dataset, path)
    drawable = cache(_spec_or_reason)
    table_only = {}
    for claim in claims:
        if missing := [format for format in _required_formats(settings) if format not in claim.images]:
            if settings.dataset.source == "scitabalign_plus":
                table_only[claim.id] = f"the dataset has no {missing[0]} for it"
            elif isinstance(reason := drawable(claim.table), str):
                table_only[claim.id] = reason
    paired = [claim for claim in claims if claim.id not in table_only]
    if settings.dataset.limit is not None:
        claims = paired = whole_groups(paired, settings.dataset.limit, settings.dataset.seed)
    _require_both_labels(paired, table_only)

    images, problems = Images(), []

    @cache
    def copied(reference: str) -> str:
        try:
            content = read_image(reference)
            name = f"{digest(content)}.{'png' if open_header(content, reference).format == 'PNG' else 'jpg'}"
        except InputError as error:
            problems.append(str(error))
            return ""
        images.to_copy[name] = (reference, partial(read_image, reference))
        return name

    @cache
    def drawn(table: Table, format: str) -> str:
        spec = chart_spec(table)
        name = f"{DRAWN_PREFIX}{format}-{digest(spec)}.png"
        images.to_draw[name] = (spec, format)
        return name

    def with_image_names(claim: Claim) -> Claim:
        formats = [] if claim.id in table_only else settings.chart_formats
        names = {f: copied(claim.images[f]) if f in claim.images else drawn(claim.table, f) for f in formats}
        return claim.model_copy(update={"images": names})

    named = [with_image_names(claim) for claim in claims]
    raise_if_any("some images can't be used", problems)
    return Dataset(claims=named, paired={claim.id for claim in paired}, table_only=table_only), images


def whole_groups(claims: Sequence[Claim], limit: int, seed: int) -> list[Claim]:
    """A seeded choice of whole groups with at most `limit` claims, in the claims' own order."""
    sizes: dict[str, int] = defaultdict(int)
    for claim in claims:
        sizes[claim.group] += 1
    kept, room = set(), limit
    for group in random.Random(seed).sample(list(sizes), len(sizes)):
        if sizes[group] <= room:
            kept.add(group)
            room -= sizes[group]
    if claims and not kept:
        raise InputError(f"a limit of {limit} claims is below the smallest group, which has {min(sizes.values())}")
    return [claim for claim in claims if claim.group in kept]


def _read(dataset: DatasetSettings, path: Path | None) -> tuple[list[Claim], Callable[[str], bytes]]:
    def read_file(name: str) -> bytes:
        return Path(name).read_bytes()

    if path is None:
        return synthetic.generate_claims(max(dataset.limit or synthetic.DEFAULT_SIZE, 4), dataset.seed), read_file
    if dataset.source == "scitabalign_plus":
        archive = AlignArchive(path)
        return archive.claims(), archive.read
    return (read_scitab(path) if dataset.source == "scitab" else read_claims(path, decimal=dataset.decimal)), read_file


def _required_formats(settings: Settings) -> Sequence[str]:
    # A public dataset keeps one set of claims whichever formats are chosen, so that runs can be compared.
    return settings.chart_formats if settings.dataset.source == "custom" else CHART_FORMATS


def _spec_or_reason(table: Table) -> ChartSpec | str:
    try:
        if any(len(row) != len(table.columns) for row in table.rows):
            return "its rows differ in length"
        return chart_spec(table)
    except Undrawable as reason:
        return str(reason)


def _require_both_labels(paired: list[Claim], table_only: dict[str, str]) -> None:
    supported = sum(claim.label == "Supported" for claim in paired)
    if min(supported, len(paired) - supported) < 2:
        reasons = "".join(f"\n  claim {id} has no chart: {why}" for id, why in list(table_only.items())[:5])
        raise InputError(
            f"a probe needs both classes, with at least two claims in each. Of the claims that have every format, "
            f"{supported} are Supported and {len(paired) - supported} are Refuted.{reasons}"
        )
