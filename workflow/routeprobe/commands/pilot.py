"""`routeprobe check --pilot`: four claims per format through each model, to see how its answers parse."""

import tempfile
from itertools import groupby
from pathlib import Path

from routeprobe.config.conditions import Role
from routeprobe.core.errors import InputError
from routeprobe.data.dataset import load_source
from routeprobe.extract.job import open_encoder
from routeprobe.extract.measure import measure_prompts
from routeprobe.model.loading.checkpoints import fetch_weights, open_checkpoint
from routeprobe.model.loading.load import choose_placement, load_model
from routeprobe.model.reader import Reader
from routeprobe.plan.planner import Plan

_PER_LABEL = 2


def run_pilot(plan: Plan) -> None:
    if plan.dataset is None:
        raise InputError("--pilot needs the dataset. Fetch it first: routeprobe run downloads")
    images, unparsed, total = load_source(plan.settings)[1], 0, 0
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
                reader, kind = Reader(model, open_encoder(run, checkpoint, Path(folder))), run.settings.answers
                for rows, measured in measure_prompts(reader, prompts, run.generation, placement):
                    for row, response, stop in zip(
                        rows, measured["response"].tolist(), measured["stop_reason"], strict=True
                    ):
                        prompt = prompts[row]
                        text = reader.encoder.text(prompt)
                        answer = kind.parse(text, response)
                        unparsed, total = unparsed + (answer is None), total + 1
                        print(
                            f"  {prompt.claim_id!r}, labelled {kind.names[prompt.label]}: {prompt.text_of('claim')!r}"
                        )
                        print(f"    response{' (cut off)' * (stop == 'length')}: {response!r}")
                        print(f"    parsed as: {answer or 'unparsed'}")
    advice = " If the model uses other words, set `answers`; if it is cut off, raise generation.max_new_tokens."
    print(f"\n{unparsed} of {total} answers are unparsed." + advice * bool(unparsed))
