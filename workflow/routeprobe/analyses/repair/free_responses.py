"""The repairs as a source of the remedies' table, by their free responses on the study's own held-out data."""

from collections.abc import Iterator

from pydantic import TypeAdapter

from routeprobe.analyses.remedies.source import RemedySource
from routeprobe.analyses.repair.outputs import REPAIRS, charts_of, file_path, searched_files
from routeprobe.asking.responder import Failure
from routeprobe.config.conditions import Condition
from routeprobe.data.prompts.trial_templates import TrialTemplates
from routeprobe.data.records import Dataset
from routeprobe.data.split import Split
from routeprobe.remedies.record import Remedied
from routeprobe.repair.carried import ModelRepairs
from routeprobe.repair.method import Repair
from routeprobe.repair.methods import methods
from routeprobe.repair.searches import SERVED, Searched
from routeprobe.results.base import BaseResults

_SNIPPET = """import routeprobe

with routeprobe.repaired(model, "{path}", method="{name}"):
    output = model.generate(**inputs, do_sample=False, max_new_tokens={limit})"""


def records(results: BaseResults, dataset: Dataset, split: Split) -> Iterator[Remedied]:
    """Yield a record for each model, format, search and method."""
    settings, planned = results.settings, results.study.remedies[REPAIRS.name]
    templates = TypeAdapter(TrialTemplates).validate_python(planned.details["templates"])
    for model in settings.served_models:
        yield from (one for format in settings.intervened for one in _none_made(model, format, SERVED))
    for model in settings.local_models:
        sources = results.study.activations[model]
        answered = {name: sources[name].open(results.output) for name in settings.formats if name in sources}
        repairs = ModelRepairs(settings, model, templates, dataset, answered, searched_files(results, model))
        not_asked = Failure(planned.why_not_asked.get(model, "it has not been asked yet"))
        for format, searches in repairs.searches.items():
            if searches.why_none:
                yield from _none_made(model, format, searches.why_none)
            for search in searches:
                yield from _of_search(results, model, format, search, repairs, not_asked)


def _none_made(model: str, format: Condition, reason: str) -> Iterator[Remedied]:
    for name, method in methods().items():
        yield Remedied(model, format.name, name, method.label, is_ceiling=method.is_ceiling, not_made=reason)


def _of_search(
    results: BaseResults, model: str, format: Condition, search: Searched, repairs: ModelRepairs, not_asked: Failure
) -> Iterator[Remedied]:
    charts, settings = charts_of(results, model, search), results.settings
    for method, kind in methods().items():
        name, repair = search.name_of(method), search.chosen.repairs.get(method)
        carried, limit = repairs.carried(format, search, method), settings.generation.max_new_tokens
        snippet = _SNIPPET.format(path=file_path(model, format), name=name, limit=limit)
        yield Remedied(
            model,
            format.name,
            name,
            kind.label if search.is_first else f"{kind.label}, from {charts['claims']}",
            repairs.responses(carried, not_asked),
            fell_back=carried.not_applied,
            chosen=str(repair or ""),
            chosen_on=f"the training half of {charts['charts']}",
            deploy=_how_to_deploy(repair, settings.asks_questions) if repair else "",
            snippets=() if kind.is_ceiling else (snippet,),
            is_ceiling=kind.is_ceiling,
            not_made=carried.not_made,
        )


def _how_to_deploy(repair: Repair, has_questions: bool) -> str:
    if repair.is_ceiling:
        return "It can't be deployed: a probe answers in the model's place, and the model writes nothing."
    sentences = [
        "Run this in the output folder, with the study's weights and prompt template. The targets remedies and tuning "
        "do not write the file that it names, so first run the study with no target if it is missing."
    ]
    if repair.picks_answer and has_questions:
        sentences.append(
            "It only chooses between yes and no. Ask without it first, and again with it only where the model "
            "answered yes or no, as was done here."
        )
    if repair.needs_spans:
        sentences.append("It needs fixed words of the template on each side of the claim or question, and of a table.")
    return " ".join(sentences)


DECLARED = [RemedySource(applies=REPAIRS.applies, records=records, place=2)]
