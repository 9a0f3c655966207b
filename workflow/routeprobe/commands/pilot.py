"""`routeprobe check --pilot`: four rows of each format through each model, to see how it answers and how fast."""

import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, groupby, zip_longest
from pathlib import Path
from typing import NamedTuple

from routeprobe.answers.kind import AnswerKind
from routeprobe.answers.stated import StatedAnswer
from routeprobe.answers.thinking import after_thinking
from routeprobe.asking.responder import Failure
from routeprobe.commands.duration import Piloted, duration_lines
from routeprobe.config.conditions import Role
from routeprobe.config.models import ModelSettings
from routeprobe.config.settings import ExtractionSettings
from routeprobe.core.errors import InputError
from routeprobe.core.files import write_bytes
from routeprobe.data.prompts.building import Prompt
from routeprobe.data.records import Claim, Dataset
from routeprobe.plan.planner import Plan
from routeprobe.questions.rules import is_right
from routeprobe.questions.types import answer_type, is_right_in_substance
from routeprobe.served.answers import ask
from routeprobe.served.messages import transcript
from routeprobe.store.responses import unparsed_advice
from routeprobe.store.runs import Run
from routeprobe.trials.answers import scored

_PER_FORMAT = 4
_Said = tuple[int, str, str, str]
"""A prompt's place, its text, the response, and why that ended."""


class _Reply(NamedTuple):
    claim: Claim
    prompt: str
    response: str
    stop_reason: str


def run_pilot(plan: Plan) -> None:
    """Print each model's responses to a few claims or questions of each format, and how they are read."""
    if plan.dataset is None:
        raise InputError("--pilot needs the dataset. Fetch it first: routeprobe run downloads")
    runs = [p.run for p in plan.runs.distinct if p.run.condition.role is Role.FORMAT and not p.intervention]
    piloted: dict[str, Piloted] = {}
    if not runs:
        print("\nThe study runs no model, so there is nothing to pilot.")
    elif plan.settings.asks_questions:
        _show_questions(_replies(plan, plan.dataset, runs, piloted))
    else:
        _show_claims(_replies(plan, plan.dataset, runs, piloted), plan.settings.answers.for_claims)
    if piloted:
        print(*duration_lines(plan, plan.dataset, piloted), sep="\n")


def _show_claims(replies: Iterable[tuple[Run, _Reply]], main_kind: AnswerKind) -> None:
    total, unparsed_stops = 0, []
    for run, reply in replies:
        answer = run.settings.answers.for_claims.parse(reply.prompt, reply.response)
        _show(reply, f"labelled {reply.claim.label}", f"parsed as: {answer or 'unparsed'}")
        total += 1
        if answer is None:
            unparsed_stops.append(reply.stop_reason)
    advice = f" {unparsed_advice(unparsed_stops, main_kind)}" if unparsed_stops else ""
    print(f"\n{len(unparsed_stops)} of {total} answers are unparsed.{advice}")


def _show_questions(replies: Iterable[tuple[Run, _Reply]]) -> None:
    scores = []
    for run, reply in replies:
        assert isinstance(run.settings.answers, StatedAnswer)
        said, stated = after_thinking(reply.prompt, reply.response) or "", reply.claim.stated
        scores.append((is_right(run.settings.answers.rule, said, stated), is_right_in_substance(said, stated)))
        by_rule, in_substance = ("right" if score else "wrong" for score in scores[-1])
        _show(reply, f"stated answer {stated.answer!r}", f"{by_rule} by the rule, {in_substance} in substance")
    by_rule_count, in_substance_count = (sum(pair[place] for pair in scores) for place in (0, 1))
    print(f"\n{by_rule_count} of {len(scores)} answers are right by the rule, and {in_substance_count} in substance.")


def _show(reply: _Reply, wanted: str, reading: str) -> None:
    print(f"  {reply.claim.id!r}, {wanted}: {reply.claim.claim!r}")
    print(f"    response{' (cut off)' if reply.stop_reason == 'length' else ''}: {reply.response!r}")
    print(f"    {reading}")


def _replies(
    plan: Plan, dataset: Dataset, runs: Sequence[Run], piloted: dict[str, Piloted]
) -> Iterator[tuple[Run, _Reply]]:
    """Each run's few replies as they come, under a printed heading. `piloted` gains each model that runs here."""
    images = plan.images
    assert images is not None
    for (name, entry), own_runs in groupby(runs, lambda run: (run.model, run.entry)):
        answer = _ask_server if entry.is_served else _loaded(name, entry, plan.settings.extraction, piloted)
        for run in own_runs:
            by_id, claims = {prompt.claim_id: prompt for prompt in run.prompts(dataset)[0]}, _chosen(run, dataset)
            prompts = [by_id[claim.id] for claim in claims]
            print(f"\n{name}, {run.file.stem}:")
            shown = {image: images.makers[image]() for prompt in prompts for image in prompt.images}
            for row, text, response, stop in answer(run, prompts, shown):
                if not entry.is_served:
                    score = scored(run.settings.answers, claims[row], response, stop, text)
                    piloted[name].answers.setdefault(run.path, []).append(score)
                yield run, _Reply(claims[row], text, response, stop)


def _ask_server(run: Run, prompts: list[Prompt], images: dict[str, bytes]) -> Iterator[_Said]:
    """The replies are kept, so the run does not pay for them again. They are known by the study's own image files."""
    for name, content in images.items():
        if not (run.images / name).exists():
            write_bytes(run.images / name, content)
    for row, given in enumerate(ask(run, prompts)):
        if isinstance(given, Failure):
            print(f"  {prompts[row].claim_id!r} got no answer, as {given.reason}.")
        else:
            yield row, transcript(prompts[row]), given.text, given.stop_reason


def _loaded(
    name: str, entry: ModelSettings, extraction: ExtractionSettings, piloted: dict[str, Piloted]
) -> Callable[[Run, list[Prompt], dict[str, bytes]], Iterator[_Said]]:
    from routeprobe.commands.pace import Pace
    from routeprobe.extract.checked_run import open_encoder
    from routeprobe.extract.measure import measure_prompts
    from routeprobe.extract.self_check import checked_reader
    from routeprobe.model.loading.checkpoints import fetch_weights, open_checkpoint
    from routeprobe.model.loading.load import choose_placement, load_model

    placement = choose_placement(name, entry, extraction)
    weights, start = fetch_weights(name, entry), time.perf_counter()
    checkpoint = open_checkpoint(name, entry, weights)
    model = load_model(name, checkpoint, placement)
    # A variant may have the model under other options. The first entry's pace stands for all.
    own = Piloted(Pace(placement), checkpoint.config.get_text_config().hidden_size)
    own.pace.loading = time.perf_counter() - start
    piloted.setdefault(name, own)

    def answer(run: Run, prompts: list[Prompt], images: dict[str, bytes]) -> Iterator[_Said]:
        with tempfile.TemporaryDirectory() as folder:
            for image, content in images.items():
                Path(folder, image).write_bytes(content)
            reader = checked_reader(run.model, model, open_encoder(run, checkpoint, Path(folder)), prompts)
            if not own.written:
                own.pace.warm_up(reader, prompts[0])
            with own.pace.timing(reader, prompts):
                batches = list(measure_prompts(reader, prompts, run.generation, placement))
        own.written[run.path] = [int(count) for _, measured in batches for count in measured["tokens/generated"]]
        for rows, measured in batches:
            for row, response, stop in zip(rows, measured["response"], measured["stop_reason"], strict=True):
                yield row, reader.encoder.text(prompts[row]), str(response), str(stop)

    return answer


def _chosen(run: Run, dataset: Dataset) -> list[Claim]:
    """A few of the run's claims or questions, taken in turn from each label or type of answer."""
    by_sort: dict[str, list[Claim]] = {}
    for one in run.claims(dataset):
        if one.id in dataset.paired:
            sort = answer_type(one.stated).name if run.settings.asks_questions else one.label
            by_sort.setdefault(sort, []).append(one)
    return list(filter(None, chain.from_iterable(zip_longest(*by_sort.values()))))[:_PER_FORMAT]
