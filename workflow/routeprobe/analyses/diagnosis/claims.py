"""The diagnosis in a study of claims: on its own counterbalanced sets, or else on drawn ones."""

from collections.abc import Iterator

from routeprobe.analyses.diagnosis.shown import (
    COLUMNS,
    STAGES_CAPTION,
    Diagnosis,
    DiagnosisTable,
    detail,
    diagnosed,
    heading_of,
    shown,
    stages_figure,
    subject_of,
    with_origins,
)
from routeprobe.config.settings import Settings
from routeprobe.diagnosis.origin import OWN
from routeprobe.diagnosis.rule import USED
from routeprobe.diagnosis.wording import plain_statement
from routeprobe.outputs.columns import Column
from routeprobe.outputs.kinds import Finding
from routeprobe.outputs.sections import DIAGNOSIS
from routeprobe.results.results import Results, Row
from routeprobe.results.sets import NoSets, sets_of
from routeprobe.store.responses import unparsed_warning


def applies(settings: Settings) -> bool:
    """Return whether the study has a diagnosis."""
    return settings.diagnosis.enabled


def rows(results: Results) -> Iterator[Row]:
    """Yield a row for each model, format, skill and shape of set."""
    for cell in results.cells(results.formats):
        own = results.bootstrap.accuracy(cell.answers).columns("own_accuracy")
        yield from (diagnosed(results, cell.names, sets, own) for sets in sets_of(results, cell))


def diagnoses(results: Results) -> list[Diagnosis]:
    """Return the table's rows with the origins of their sets."""
    origins = (sets.origin for cell in results.cells(results.formats) for sets in sets_of(results, cell))
    return with_origins(results.table(rows), origins)


def findings(results: Results) -> Iterator[Finding]:
    """Yield a finding for each model. It leads with a diagnosed format other than the reference, if there is one."""
    everything, reference = diagnoses(results), results.settings.reference
    for model in dict.fromkeys(one.row["model"] for one in everything):
        own = [one for one in everything if one.row["model"] == model]
        first = min(own, key=lambda one: (not one.is_made, one.row["format"] == reference)).row
        # Of that format's skills, one that fails says more.
        alike = [one for one in own if all(one.row[name] == first[name] for name in ("format", "shape"))]
        lead = min(alike, key=lambda one: (not one.is_made, one.row["diagnosis"] == USED))
        details = [detail(results, one) for one in own]
        yield Finding(f"{model}, {subject_of(results, lead)}", plain_statement(*lead), details)


def notices(results: Results) -> Iterator[str]:
    """Yield a warning for each format in which many answers on the drawn sets are unparsed."""
    for cell in results.cells(results.formats):
        for sets in sets_of(results, cell):
            if isinstance(sets, NoSets) or sets.origin.kind == OWN:
                continue
            if warning := unparsed_warning(sets.claims, results.settings.answers.for_claims):
                which = f"{sets.origin.name} ({sets.shape} sets, {sets.origin.skill})"
                yield f"{cell.model}, {cell.condition.label}, on {which}: {warning}"


FIGURE = stages_figure(DIAGNOSIS, applies, diagnoses)
TABLE = DiagnosisTable(
    name="diagnosis",
    section=DIAGNOSIS,
    place=2,
    applies=applies,
    title="The five stages",
    caption=f"{STAGES_CAPTION} The last column is the model's accuracy on all of the study's own claims, where an "
    "unparsed answer counts as wrong.",
    rows=rows,
    diagnoses=diagnoses,
    shown=shown,
    heading=lambda results: heading_of(diagnoses(results)),
    findings=findings,
    notices=notices,
    columns=[*COLUMNS, Column("Own claims", "own_accuracy")],
)
DECLARED = [FIGURE, TABLE]
