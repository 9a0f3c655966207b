"""The revision of each variant's models, which the main page pins in the settings that it shows."""

from collections.abc import Iterator

from routeprobe.outputs.kinds import Records
from routeprobe.outputs.sections import COMPARISON
from routeprobe.results.results import Results, Row


def records(results: Results) -> Iterator[Row]:
    """Yield a record per variant and model."""
    for variant, study in results.study.variants.items():
        for model, sources in study.activations.items():
            revision = next(iter(sources.values())).open(results.output).attributes["revision"]
            yield {"variant": variant, "model": model, "revision": revision}


DECLARED = [
    Records(
        name="revisions",
        title="The revisions of the variants' models",
        section=COMPARISON,
        applies=lambda settings: settings.variants,
        macro="revisions",
        records=records,
    )
]
