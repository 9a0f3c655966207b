"""Which of a study's models routeprobe tuned, from which base, and on which of the study's rows."""

from routeprobe.config.tuned import note_in
from routeprobe.data.prepare import prepared_dataset
from routeprobe.data.unseen import seen_ids
from routeprobe.results.base import BaseResults


def base_of(results: BaseResults, model: str) -> str | None:
    """Return the name of the model that this one was tuned from, if routeprobe tuned it."""
    entry = results.settings.model_registry.get(model)
    return note.model if entry and (note := note_in(entry.adapter)) else None


def tuned_on(results: BaseResults, model: str) -> set[str]:
    """Return the ids whose evidence the model's adapter was trained or chosen on."""
    entry = results.settings.model_registry.get(model)
    if entry and (note := note_in(entry.adapter)) and (dataset := prepared_dataset(results.output)):
        return seen_ids(dataset.claims, note.seen)
    return set()
