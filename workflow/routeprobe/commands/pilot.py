"""`routeprobe check --pilot`: four claims per format through each model, to see how its answers parse."""

import tempfile
from itertools import groupby
from pathlib import Path

from routeprobe.config.conditions import Role
from routeprobe.core.errors import InputError
from routeprobe.data.dataset import load_source
from routeprobe.data.prompts.building import Prompt
from routeprobe.extract.job import open_encoder
from routeprobe.extract.measure import measure_prompts
from routeprobe.model.loading.checkpoints import fetch_weights, open_checkpoint
from routeprobe.model.loading.load import Placement, choose_placement, load_model
from routeprobe.model.reader import Reader
from routeprobe.plan.planner import Plan
from routeprobe.store.responses import unparsed_advice
from routeprobe.store.runs import Run

_PER_LABEL = 2


def run_pilot(plan: Plan) -> None:
    """Print each model's responses to a few claims of each format, and how they are read."""
    if plan.dataset is None:
        raise InputError("--pilot needs the dataset. Fetch it first: routeprobe run downloads")
    images, total, unparsed_stops = load_source(plan.settings)[1], 0, []
    runs = [p.run for p in plan.runs.distinct if p.run.condition.role is Role.FORMAT and not p.intervention]
    for (name, entry), own_runs in groupby(runs, lambda run: (run.model, run.entry)):
        placement = choose_placement(name, entry, plan.settings.extraction)
        checkpoint = open_checkpoint(name, entry, fetch_weights(name, entry))
        model = load_model(name, checkpoint, placement)
        for run in own_runs:
            paired = [prompt for prompt in run.prompts(plan.dataset)[0] if prompt.paired]
            prompts = [p for label in (1, 0) for p in [one for one in paired if one.label == label][:_PER_LABEL]]
            print(f"\n{name}, {run.file.stem}:")
            with tempfile.TemporaryDirectory() as folder:
                for image in {prompt.image for prompt in prompts if prompt.image}:
                    Path(folder, image).write_bytes(images.makers[image]())
                reader = Reader(model, open_encoder(run, checkpoint, Path(folder)))
                unparsed_stops += _show_responses(run, reader, prompts, placement)
            total += len(prompts)
    advice = f" {unparsed_advice(unparsed_stops, plan.settings.answers)}" if unparsed_stops else ""
    print(f"\n{len(unparsed_stops)} of {total} answers are unparsed.{advice}")


def _show_responses(run: Run, reader: Reader, prompts: list[Prompt], placement: Placement) -> list[str]:
    """Print the responses, and return how each unparsed one ended."""
    kind, unparsed_stops = run.settings.answers, []
    for rows, measured in measure_prompts(reader, prompts, run.generation, placement):
        for row, response, stop in zip(rows, measured["response"].tolist(), measured["stop_reason"], strict=True):
            prompt = prompts[row]
            answer = kind.parse(reader.encoder.text(prompt), response)
            print(f"  {prompt.claim_id!r}, labelled {kind.labels[prompt.label]}: {prompt.text_of('claim')!r}")
            print(f"    response{' (cut off)' if stop == 'length' else ''}: {response!r}")
            print(f"    parsed as: {answer or 'unparsed'}")
            if answer is None:
                unparsed_stops.append(str(stop))
    return unparsed_stops
