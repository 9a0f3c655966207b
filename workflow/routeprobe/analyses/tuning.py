"""Tuning as a remedy, the checks by which its adapter was chosen, and the rows that a tuned model has already seen."""

from __future__ import annotations

from collections.abc import Iterator
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

from pydantic import TypeAdapter

from routeprobe.analyses.remedies.source import RemedySource
from routeprobe.asking.responder import Failure
from routeprobe.config.checkpoint import is_hub_name
from routeprobe.config.conditions import Condition
from routeprobe.config.settings import Settings
from routeprobe.config.tuned import COMPARE, Check, TuningNote, note_in
from routeprobe.core import layout
from routeprobe.core.errors import counted
from routeprobe.data.prepare import prepared_dataset
from routeprobe.data.prompts.trial_templates import TrialTemplates
from routeprobe.data.records import Dataset
from routeprobe.data.split import Split
from routeprobe.outputs.columns import FORMAT, Column, count, number
from routeprobe.outputs.kinds import Finding, Table
from routeprobe.outputs.sections import QUESTION_REMEDIES, QUESTION_RESULT, REMEDIES, RESULT
from routeprobe.remedies.record import Remedied, replies_in
from routeprobe.results.base import BaseResults, Row
from routeprobe.results.tuned import tuned_on
from routeprobe.tuning.tuning import TUNING, Tuning, why_not_tuned

if TYPE_CHECKING:
    import pandas as pd

_NO_CAUSE = "A part whose tuning helps need not be the part at fault, so this says nothing of where the chart is lost."
_MORE_MAY_HELP = "That does not rule out a gain from tuning on more data."
_LOADING = """from peft import PeftModel
from transformers import AutoModelForImageTextToText

model = AutoModelForImageTextToText.from_pretrained({checkpoint!r}{revision})
model = PeftModel.from_pretrained(model, {folder!r})"""


class _Outcome(NamedTuple):
    model: str
    condition: Condition
    tuning: Tuning | None = None
    note: TuningNote | None = None
    why_not_made: str = ""

    @property
    def folder(self) -> str:
        return layout.ADAPTER.format(model=self.model, format=self.condition.name)


def is_on(settings: Settings) -> bool:
    """Return whether the study tunes its models."""
    return bool(settings.tuning.enabled)


@lru_cache(maxsize=2)
def _outcomes(results: BaseResults) -> list[_Outcome]:
    dataset, conditions = prepared_dataset(results.output), results.settings.tuned_conditions
    return [_outcome(results, dataset, model, one) for model in results.settings.models for one in conditions]


def _outcome(results: BaseResults, dataset: Dataset | None, model: str, condition: Condition) -> _Outcome:
    planned, outcome = results.study.remedies.get(TUNING), _Outcome(model, condition)
    if planned is None:
        return outcome._replace(why_not_made="only the main study's models are tuned, and not a variant's")
    if dataset is None or (why := why_not_tuned(results.settings, model)):
        return outcome._replace(why_not_made=why if dataset else "the dataset is not on this machine")
    templates = TypeAdapter(TrialTemplates).validate_python(planned.details["templates"])
    files = {name: source.open(results.output) for name, source in results.study.activations[model].items()}
    tuning = Tuning(results.settings, model, condition, templates, dataset, files)
    if note := tuning.note:
        return outcome._replace(tuning=tuning, note=note)
    return outcome._replace(why_not_made=tuning.why_not_made or planned.why_not_asked.get(model, "it has not been run"))


def _described(check: Check) -> str:
    sets = f", with {counted(check.drawn // 4, 'drawn set')}" if check.drawn else ""
    return f"a LoRA on the {check.part}, after {counted(check.step, 'step')}{sets}"


def _none_helped(note: TuningNote) -> str:
    if not note.checks:
        return f"nothing was trained: the untuned model had all {note.validation} validation answers right"
    return (
        f"no tuning helped: the best had {max(check.right for check in note.checks)} of {note.validation} validation "
        f"answers right, and the untuned model {note.right_untuned}"
    )


def records(results: BaseResults, dataset: Dataset, split: Split) -> Iterator[Remedied]:
    """Yield each model's tuning in each format, with the adapter's stored responses."""
    for outcome in _outcomes(results):
        record, tuning, note = (
            Remedied(outcome.model, outcome.condition.name, TUNING, "Tuning"),
            outcome.tuning,
            outcome.note,
        )
        if not (tuning and note):
            yield record._replace(not_made=outcome.why_not_made)
            continue
        record = record._replace(chosen_on="your validation charts")
        if not note.chosen:
            usual = replies_in(results.study.activations[record.model][record.format].open(results.output))
            chosen = f"an adapter that changes nothing, as {_none_helped(note)}"
            yield record._replace(responses={record.format: usual}, fell_back=frozenset(usual), chosen=chosen)
            continue
        replies, entry = tuning.replies(note), results.settings.model_registry[outcome.model]
        unasked = Failure(results.study.remedies[TUNING].why_not_asked.get(outcome.model, "it has not been asked yet"))
        revision = f", revision={tuning.untuned.revision!r}" if is_hub_name(entry.checkpoint) else ""
        yield record._replace(
            responses={
                format: {id: replies.find(request) or unasked for id, request in by_id.items()}
                for format, by_id in tuning.held_out().items()
            },
            chosen=_described(note.chosen),
            deploy=f"Load the folder {outcome.folder} of the study's output with PEFT, and keep your prompts and image "
            "settings. It needs no routeprobe."
            + (" It holds the model's earlier adapter too." if entry.adapter else ""),
            snippets=(_LOADING.format(checkpoint=entry.checkpoint, revision=revision, folder=outcome.folder),),
        )


def rows(results: BaseResults) -> Iterator[Row]:
    """Yield a row for each check of each LoRA that was trained."""
    for outcome in _outcomes(results):
        for check in note.checks if (note := outcome.note) else ():
            assert note
            yield {
                "model": outcome.model,
                "format": outcome.condition.name,
                "part": check.part,
                "training_rows": note.training,
                "drawn_rows": check.drawn,
                "drawn_skills": ", ".join(note.skills) if check.drawn else "",
                "rate": note.rate,
                "step": check.step,
                "training_loss": check.training_loss,
                "validation_rows": note.validation,
                "validation_loss": check.loss,
                "validation_accuracy": check.right / note.validation,
                "untuned_accuracy": note.right_untuned / note.validation,
                "is_chosen": check == note.chosen,
            }


def _best_steps(table: pd.DataFrame) -> pd.DataFrame:
    ranked = table.sort_values(["validation_accuracy", "validation_loss"], ascending=[False, True], kind="stable")
    best = ranked.drop_duplicates(["model", "format", "part", "drawn_rows"]).sort_index()
    return best.assign(kept=best["is_chosen"].map({True: "Yes", False: "No"}))


def findings(results: BaseResults) -> Iterator[Finding]:
    """Yield what came of each tuning, with the line of settings that diagnoses the tuned model."""
    for outcome in _outcomes(results):
        if (note := outcome.note) is None:
            continue
        subject = f"{outcome.model}, tuning on {results.labels[outcome.condition.name]}"
        if note.chosen is None:
            statement = f"N{_none_helped(note)[1:]}. So {outcome.folder} changes nothing."
            yield Finding(subject, statement, [_MORE_MAY_HELP, *note.remarks])
            continue
        statement = (
            f"{outcome.folder} holds {_described(note.chosen)}. For its diagnosis and error budget beside the untuned "
            f"model's, on the held-out charts alone, add the line “{COMPARE}” to the settings and run again."
        )
        choice = (
            f"It had {note.chosen.right} of {note.validation} validation answers right, and the untuned model "
            f"{note.right_untuned}. It was chosen by that count, so only its score on the held-out charts is evidence."
        )
        yield Finding(subject, statement, [choice, _NO_CAUSE, *note.remarks])


def _has_tuned_model(settings: Settings) -> bool:
    adapters = {settings.model_registry[model].adapter for model in settings.models}
    return any(map(note_in, adapters - set(settings.dataset.unseen_by)))


def _seen_rows(results: BaseResults) -> Iterator[Row]:
    return ({"model": model, "id": id} for model in results.settings.models for id in sorted(tuned_on(results, model)))


def _seen_notices(results: BaseResults) -> Iterator[str]:
    noun = "question" if results.settings.asks_questions else "claim"
    for model in results.settings.models:
        if seen := tuned_on(results, model):
            yield (
                f"Warning: {model} was tuned on the evidence of {counted(len(seen), noun)} of this study, which "
                "tables/tuned_on lists. Only tables/error_changes leaves them out, so its other scores are too high. "
                f"For a fair comparison, name its adapter in dataset.unseen_by, or use “{COMPARE}”."
            )


DECLARED = [
    RemedySource(applies=is_on, records=records, place=3),
    *(
        Table(
            name=TUNING,
            section=section,
            applies=is_on,
            is_folded=True,
            title="How the adapter was chosen",
            caption="Each LoRA at its best step, by the share (%) of free responses that are right on the validation "
            "groups and then by their loss. Drawn rows are those of counterbalanced sets that were added. These scores "
            f"made the choice, so they are no evidence for it. {_NO_CAUSE}",
            if_empty="No model was tuned.",
            rows=rows,
            shown=_best_steps,
            findings=findings,
            columns=[
                *(FORMAT, Column("Part", "part", None), Column("Own rows", "training_rows", count)),
                *(Column("Drawn rows", "drawn_rows", count), Column("Step", "step", count)),
                *(Column("Untuned", "untuned_accuracy"), Column("Tuned", "validation_accuracy")),
                *(Column("Loss", "validation_loss", number), Column("Kept", "kept", None)),
            ],
        )
        for section in (REMEDIES, QUESTION_REMEDIES)
    ),
    *(
        Table(
            name="tuned_on",
            section=section,
            applies=_has_tuned_model,
            title="The rows on whose evidence a model was tuned",
            rows=_seen_rows,
            heads=("model", "id"),
            notices=_seen_notices,
            bears_on_result=True,
        )
        for section in (RESULT, QUESTION_RESULT)
    ),
]
