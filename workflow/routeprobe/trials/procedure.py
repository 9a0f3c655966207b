"""The trials of one model's answers, and the cause that follows from them.

It asks nothing itself: it looks each request up. So the same code tells a job what is left to ask, and later reads the
causes from the stored replies.
"""

from collections.abc import Callable, Mapping
from itertools import chain
from typing import NamedTuple

from routeprobe.answers.thinking import after_thinking
from routeprobe.asking.responder import Failure, Reply, Request
from routeprobe.config.conditions import CLAIM_ONLY, Condition
from routeprobe.config.settings import Settings
from routeprobe.core.files import digest
from routeprobe.data.records import Claim
from routeprobe.questions.numbers import numbers_in
from routeprobe.questions.programs import Program
from routeprobe.questions.programs.clues import HUES
from routeprobe.questions.programs.grid import number_in
from routeprobe.questions.programs.words import plain_words
from routeprobe.trials.answers import Answer, are_alike, scored
from routeprobe.trials.programs import NOT_FOUND, program_of
from routeprobe.trials.readings import (
    cell_name,
    finished_part,
    gives_answer,
    judged,
    reading_in,
    why_unreadable,
    with_readings,
)
from routeprobe.trials.records import Cause, Exchange, Explained, Outcome, Reading, Trial, TrialName
from routeprobe.trials.requests import Requests

Lookup = Callable[[Request], Reply | Failure]
_LEAST_SAMPLE, _SAMPLED_ONE_IN = 30, 10
_CUT = "the response reached its token limit before it gave an answer"
_BY_READING_AND_TABLE = {
    (Outcome.RIGHT, Outcome.RIGHT): Cause.NOT_COMBINED,
    (Outcome.RIGHT, Outcome.WRONG): Cause.REASONING,
    (Outcome.WRONG, Outcome.RIGHT): Cause.MISREAD,
    (Outcome.WRONG, Outcome.WRONG): Cause.MISREAD_AND_REASONING,
}


class _Tried(NamedTuple):
    trial: Trial
    answer: Answer | None = None


class Procedure:
    """The trials of one model."""

    def __init__(
        self, settings: Settings, requests: Requests, known: Mapping[str, Mapping[str, Answer]], look_up: Lookup
    ) -> None:
        """`known` holds the answers that the study has, by condition and id. Those are not asked for again."""
        self._kind, self._requests, self._known, self._look_up = settings.answers, requests, known, look_up
        self._enlarges = settings.errors.enlarge

    def explain(self, claim: Claim, condition: Condition, answer: Answer) -> Explained:
        """Return an answer with its trials. A right one gets the cause that it would have had, had it been wrong."""
        program = program_of(claim, self._kind)
        untried = without_trials(claim, condition, answer, program, "the response gives no answer to explain")
        if answer.given is None:
            return without_trials(claim, condition, answer, program, _CUT) if answer.is_cut else untried
        read, cells = self._read(claim, condition, program)
        from_readings = self._from_readings(claim, program, read, cells)
        trials = {
            TrialName.READ: read,
            TrialName.FROM_TABLE: _unless_by_colour(self._from_table(claim).trial, claim),
            TrialName.FROM_READINGS: _unless_by_colour(from_readings.trial, claim),
            TrialName.WITHOUT_EVIDENCE: self._as_in_study(claim, CLAIM_ONLY).trial,
            TrialName.ENLARGED: self._enlarged(claim, condition),
            TrialName.FROM_TRANSCRIPTION: self._from_transcription(claim, condition),
        }
        cause, missing = cause_of(trials)
        repeats = from_readings.answer and are_alike(claim, from_readings.answer, answer)
        cells = cells or untried.cells
        return untried._replace(cells=cells, trials=trials, cause=cause, missing=missing, repeats_answer=repeats)

    def _read(self, claim: Claim, condition: Condition, program: Program | None) -> tuple[Trial, tuple[Reading, ...]]:
        if (reason := why_unreadable(program, claim.table)) or program is None:
            return _not_made(reason), ()
        requests = [self._requests.cell(claim, condition, cell_name(cell, claim.table)) for cell in program.cells]
        replies = list(map(self._look_up, requests))
        exchanges, readings = [], []
        for cell, request, reply in zip(program.cells, requests, replies, strict=True):
            if isinstance(reply, Failure):
                return _not_made(reply.reason), ()
            exchanges.append(_exchange(request, reply.text))
            said, is_cut = after_thinking("", reply.text) or "", reply.stop_reason == "length"
            said = finished_part(said, cell.value) if is_cut else said
            readings.append(reading_in(said, cell, request.prompt.text_of("claim")))
            if is_cut and number_in(readings[-1]) is None:
                return Trial(Outcome.NOT_MADE, tuple(exchanges), _CUT), ()
        # A model that does not take the question as one for a value may still see the value.
        if all(number_in(reading) is None for reading in readings):
            return Trial(Outcome.NOT_MADE, tuple(exchanges), "the model gave no number when asked for the cells"), ()
        return Trial(_outcome(gives_answer(program, readings)), tuple(exchanges)), judged(program, readings)

    def _from_table(self, claim: Claim) -> _Tried:
        return self._as_in_study(claim, self._requests.table) if claim.table.rows else _Tried(_NO_TABLE)

    def _from_readings(self, claim: Claim, program: Program | None, read: Trial, cells: tuple[Reading, ...]) -> _Tried:
        if program is None or read.outcome is Outcome.NOT_MADE:
            return _Tried(_not_made(read.why_not_made))
        table = with_readings(claim.table, program, [cell.reading or "" for cell in cells])
        if table == claim.table:
            return self._from_table(claim)
        return self._asked(claim, self._requests.under(claim.model_copy(update={"table": table}), self._requests.table))

    def _enlarged(self, claim: Claim, condition: Condition) -> Trial:
        if not (condition.image and self._enlarges):
            return _not_made("errors.enlarge is off") if condition.image else _NO_IMAGE
        return self._asked(claim, self._requests.enlarged(claim, condition)).trial

    def _from_transcription(self, claim: Claim, condition: Condition) -> Trial:
        if claim.table.rows or not condition.image:
            return _not_made("the true table is there") if claim.table.rows else _NO_IMAGE
        reply = self._look_up(request := self._requests.transcription(claim, condition))
        if isinstance(reply, Failure):
            return _not_made(reply.reason)
        written, text = _exchange(request, reply.text), (after_thinking("", reply.text) or "").strip()
        if len(numbers_in(text)) < 2:
            return Trial(Outcome.NOT_MADE, (written,), "the model's transcription holds no values")
        trial = self._asked(claim, self._requests.on_text(claim, text)).trial
        return trial._replace(exchanges=(written, *trial.exchanges))

    def _as_in_study(self, claim: Claim, condition: Condition) -> _Tried:
        request, known = self._requests.under(claim, condition), self._known.get(condition.name, {}).get(claim.id)
        return _tried(request, known) if known else self._asked(claim, request)

    def _asked(self, claim: Claim, request: Request) -> _Tried:
        if isinstance(reply := self._look_up(request), Failure):
            return _Tried(_not_made(reply.reason))
        return _tried(request, scored(self._kind, claim, reply.text, reply.stop_reason))


def cause_of(trials: Mapping[TrialName, Trial]) -> tuple[Cause, str]:
    """The cause of an answer that is wrong in substance, and what is missing if the trials show none."""
    read, table, own = (trials[n] for n in (TrialName.READ, TrialName.FROM_TABLE, TrialName.FROM_TRANSCRIPTION))
    if cause := _BY_READING_AND_TABLE.get((read.outcome, table.outcome)):
        return cause, ""
    if own.outcome is Outcome.RIGHT:
        return Cause.NOT_COMBINED, ""
    reasons = [read.why_not_made, table.why_not_made]
    if table == _NO_TABLE and own != _NO_IMAGE:
        reasons.append(own.why_not_made or "the answer from the model's own transcription was wrong too")
    return Cause.UNEXPLAINED, ", and ".join(dict.fromkeys(filter(None, reasons)))


def without_trials(claim: Claim, condition: Condition, answer: Answer, program: Program | None, why: str) -> Explained:
    """An answer on which no trial was made, for this reason. Only `form` can be known of it."""
    is_form, image = answer.is_right_in_substance and not answer.is_right, condition.image or ""
    return Explained(
        id=claim.id,
        group=claim.group,
        question=claim.claim,
        stated=claim.label,
        response=answer.response,
        images=(claim.images[image], *claim.further_images.get(image, ())) if image in claim.images else (),
        skill=program.skill if program else NOT_FOUND,
        formula=program.formula if program else "",
        cells=tuple(Reading(*cell) for cell in program.cells) if program else (),
        trials=dict.fromkeys(TrialName, _not_made("the answer is right in substance" if is_form else why)),
        cause=Cause.FORM if is_form else Cause.UNEXPLAINED,
        missing="" if is_form else why,
        is_sample=answer.is_right,
    )


def sample_of(answers: Mapping[str, Answer], settings: Settings) -> set[str]:
    """The ids of the right answers that get the trials too. An edit to other rows hardly changes the choice."""
    right = [id for id, answer in answers.items() if answer.is_right_in_substance]
    right.sort(key=lambda id: digest([settings.dataset.seed, id]))
    return set(right[: sample_size(len(right), settings)])


def sample_size(right: int, settings: Settings) -> int:
    """How many of so many right answers get the trials, at most."""
    return max(_LEAST_SAMPLE, right // _SAMPLED_ONE_IN) if settings.errors.sample is None else settings.errors.sample


def _unless_by_colour(trial: Trial, claim: Claim) -> Trial:
    """A trial on the table, which shows nothing by failing if the question points at a colour that the table lacks."""
    named = set(plain_words(claim.claim)).intersection(HUES.split("|"))
    shown = (word for cell in chain(claim.table.columns, *claim.table.rows) for word in plain_words(cell))
    if trial.outcome is Outcome.WRONG and named and named.difference(shown):
        return Trial(Outcome.NOT_MADE, trial.exchanges, "the question names a colour, which the table does not show")
    return trial


def _tried(request: Request, answer: Answer) -> _Tried:
    exchanges = (_exchange(request, answer.response),)
    if answer.given is None and answer.is_cut:
        return _Tried(Trial(Outcome.NOT_MADE, exchanges, _CUT))
    return _Tried(Trial(_outcome(answer.is_right_in_substance), exchanges), answer)


def _exchange(request: Request, response: str) -> Exchange:
    return Exchange("".join(text for _, text in request.prompt.parts), response, bool(request.prompt.images))


def _outcome(is_right: bool) -> Outcome:
    return Outcome.RIGHT if is_right else Outcome.WRONG


def _not_made(why: str) -> Trial:
    return Trial(Outcome.NOT_MADE, why_not_made=why)


_NO_TABLE, _NO_IMAGE = _not_made("there is no table"), _not_made("there is no image")
