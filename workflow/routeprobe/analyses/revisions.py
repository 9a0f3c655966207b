"""The revision of each variant's models, which the main page pins in the settings that it shows."""

from collections.abc import Iterator

from routeprobe.outputs.kinds import Records
from routeprobe.outputs.sections import COMPARISON, QUESTION_COMPARISON
from routeprobe.results.base import BaseResults, Row


def records(results: BaseResults) -> Iterator[Row]:
    """Yield a record per variant and model."""
    for variant, study in results.study.variants.items():
        for model, sources in study.activations.items():
            revision = next(iter(sources.values())).open(results.output).attributes["revision"]
            yield {"variant": variant, "model": model, "revision": revision}


DECLARED = [
    Records(
        name="revisions",
        title="The revisions of the variants' models",
        section=section,
        applies=lambda settings: settings.variants,
        macro="revisions",
        records=records,
    )
    for section in (COMPARISON, QUESTION_COMPARISON)
]
