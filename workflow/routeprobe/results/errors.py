"""Each wrong answer with its cause, read from the stored replies. Claims and questions give the same records."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import lru_cache

from routeprobe.config.conditions import Condition
from routeprobe.data.prepare import prepared_dataset
from routeprobe.data.records import Claim, Dataset
from routeprobe.results.base import BaseResults
from routeprobe.results.questions import LOGGED, QuestionResults
from routeprobe.store.activations import ClaimsView
from routeprobe.trials.answers import Answer, answers_in, are_alike, scored
from routeprobe.trials.model_trials import ModelTrials, is_read_by_trials
from routeprobe.trials.procedure import without_trials
from routeprobe.trials.programs import NOT_FOUND, program_for, program_of
from routeprobe.trials.records import Explained, Explanations, StandIn

NO_DATASET = "the dataset is not on this machine"
NO_STAND_IN = "a log has no weights, and errors.stand_ins names no model for it"
_SEVERAL = 2


@lru_cache(maxsize=4)
def explanations(results: BaseResults) -> list[Explanations]:
    """Return those of each model in each format, then those of each log. There are none where the trials are off."""
    return _Explainer(results).all() if results.study.trials else []


class _Explainer:
    def __init__(self, results: BaseResults) -> None:
        self._results, self._settings, self._kind = results, results.settings, results.settings.answers
        wanted = {condition.name for condition in results.study.conditions if is_read_by_trials(condition)}
        self._files = {
            model: {name: source.open(results.output) for name, source in sources.items() if name in wanted}
            for model, sources in results.study.activations.items()
        }
        self._dataset = self._dataset_of_files()
        self._claims = {claim.id: claim for claim in self._dataset.claims} if self._dataset else self._claims_in_files()
        self._answers: dict[tuple[str, Condition], Mapping[str, Answer]] = {}
        self._tried: dict[tuple[str, Condition], Mapping[str, Explained]] = {}

    def all(self) -> list[Explanations]:
        found = [one for model in self._files for one in self._of_model(model)]
        if not (self._dataset and self._settings.asks_questions):
            return found
        found += [self._of_log(name, log.responses) for name, log in self._dataset.logs.items()]
        doubts = self._doubts()
        return [one._replace(wrong=[row._replace(doubt=doubts.get(row.id, "")) for row in one.wrong]) for one in found]

    def _of_model(self, model: str) -> Iterator[Explanations]:
        planned, files = self._results.study.trials, self._files[model]
        assert planned
        trials = self._dataset and ModelTrials(self._settings, model, planned.templates, self._dataset, files)
        for condition in (one for one in self._settings.format_conditions if one.name in files):
            if trials:
                answers = trials.answers[condition.name]
                tried = trials.explained(condition, planned.why_not_asked.get(model, ""))
            else:
                answers, tried = answers_in(files[condition.name], self._claims, self._kind), {}
            self._tried[model, condition] = tried
            yield self._joined(model, condition, answers, tried, NO_DATASET)

    def _of_log(self, name: str, responses: Mapping[str, str]) -> Explanations:
        """A log's answer takes its stand-in's trials only where that gave the same answer."""
        answers = {id: scored(self._kind, one, responses[id]) for id, one in self._claims.items() if id in responses}
        if (model := self._settings.errors.stand_ins.get(name)) is None:
            return self._joined(name, LOGGED, answers, {}, NO_STAND_IN)
        own = self._answers.get((model, LOGGED), {})
        alike = {id: are_alike(self._claims[id], one, own[id]) for id, one in answers.items() if id in own}
        wrong = [is_alike for id, is_alike in alike.items() if not answers[id].is_right_in_substance]
        tried = {id: one for id, one in self._tried.get((model, LOGGED), {}).items() if alike.get(id)}
        joined = self._joined(name, LOGGED, answers, tried, f"its stand-in, {model}, did not give this answer")
        return joined._replace(stand_in=StandIn(model, len(alike), sum(alike.values()), len(wrong), sum(wrong)))

    def _joined(
        self, name: str, condition: Condition, answers: Mapping[str, Answer], tried: Mapping[str, Explained], why: str
    ) -> Explanations:
        """`why` says what is missing for a wrong answer that is not among those `tried`."""
        self._answers[name, condition] = answers
        wrong, sample, form_sample, skills = [], [], [], {}
        for id, answer in answers.items():
            program = program_of(self._claims[id], self._kind)
            skills[id] = program.skill if program else NOT_FOUND
            if answer.is_right:
                if answer.is_right_in_substance and id in tried:
                    sample.append(tried[id]._replace(response=answer.response, is_sample=True))
            elif id in tried and not answer.is_right_in_substance:
                wrong.append(tried[id]._replace(response=answer.response, is_sample=False))
            else:
                wrong.append(without_trials(self._claims[id], condition, answer, program, why))
                if id in tried:
                    form_sample.append(tried[id]._replace(is_sample=True))
        groups = {id: self._claims[id].group for id in answers}
        return Explanations(name, condition, groups, skills, wrong, sample, form_sample=tuple(form_sample))

    def _doubts(self) -> dict[str, str]:
        """By id, an answer that both the table and several models give, where the table can't give the stated one."""
        given: dict[str, list[tuple[str, Answer]]] = defaultdict(list)
        for (name, _), answers in self._answers.items():
            for id, answer in answers.items():
                if answer.given and not answer.is_right_in_substance:
                    given[id].append((self._settings.errors.stand_ins.get(name, name), answer))
        doubts = {}
        for id, answers_given in given.items():
            claim = self._claims[id]
            for _, answer in answers_given if program_of(claim, self._kind) is None else ():
                models = {model for model, other in answers_given if are_alike(claim, answer, other)}
                rival = claim.stated._replace(answer=str(answer.given).rstrip("."), also_right=())
                if len(models) >= _SEVERAL and program_for(rival, claim.table):
                    doubts[id] = rival.answer
                    break
        return doubts

    def _dataset_of_files(self) -> Dataset | None:
        """Activations may have been copied here without the dataset, or beside another."""
        if isinstance(self._results, QuestionResults):
            return self._results.dataset
        dataset = prepared_dataset(self._results.output)
        labels = {claim.id: claim.label for claim in dataset.claims} if dataset else {}
        return dataset if all(labels.get(id) == one.label for id, one in self._claims_in_files().items()) else None

    def _claims_in_files(self) -> dict[str, Claim]:
        labels, files = self._kind.for_claims.labels, (file for own in self._files.values() for file in own.values())
        return {
            id: Claim(id=id, claim=words, label=labels[code], group=group)
            for file in files
            for id, words, code, group in _columns(file, "claim_id", "claim", "label", "group")
        }


def _columns(file: ClaimsView, *names: str) -> Iterator[tuple[str, str, int, str]]:
    return zip(*(file.read(name).tolist() for name in names), strict=True)
