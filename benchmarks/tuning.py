"""Tune trained models whose faults are known, and score each adapter with plain PEFT on charts of no study."""

import argparse
import json
import time
from collections.abc import Sequence
from pathlib import Path

import torch
from peft import PeftModel
from PIL import Image
from transformers import AutoModelForImageTextToText, AutoProcessor

from benchmarks.diagnosis import FORMAT, write_settings
from benchmarks.faulty_models import KNOWN, train_models
from benchmarks.toy_charts import CHART_PROMPT, write_claims
from routeprobe import parse_answer
from routeprobe.config.parse import parse_settings
from routeprobe.config.settings import TuningSettings
from routeprobe.config.tuned import adapter_folder, note_in
from routeprobe.data.prepare import Prepare
from routeprobe.extract.tasks import Fetch, Link, Measure
from routeprobe.plan.planner import Plan

FAULTS = ("indifferent", "cut_off", "scrambled", "blind")
_FRESH_SETS, _FRESH_SEED = 150, 10_000


@torch.inference_mode()
def accuracy(checkpoint: Path, adapter: Path | None, claims: Path) -> float:
    """Return the share of right responses that `generate` gives. No part of routeprobe touches the model."""
    model, processor = (
        AutoModelForImageTextToText.from_pretrained(checkpoint),
        AutoProcessor.from_pretrained(checkpoint),
    )
    model = PeftModel.from_pretrained(model, adapter) if adapter else model
    records = list(map(json.loads, claims.read_text().splitlines()))
    parts = ([{"type": "image"}, {"type": "text", "text": CHART_PROMPT.format(claim=one["claim"])}] for one in records)
    texts = [
        processor.apply_chat_template([{"role": "user", "content": one}], add_generation_prompt=True) for one in parts
    ]
    inputs = processor(
        text=texts, images=[Image.open(claims.parent / one[FORMAT]) for one in records], return_tensors="pt"
    )
    tokens = model.generate(**inputs, max_new_tokens=4, do_sample=False)[:, inputs["input_ids"].shape[1] :]
    said = processor.batch_decode(tokens, skip_special_tokens=True)
    return sum(parse_answer(text) == one["label"] for text, one in zip(said, records, strict=True)) / len(records)


def main(arguments: Sequence[str] | None = None) -> None:
    """Tune each model with the default settings, and print its accuracy before and after."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks.tuning", description=__doc__)
    parser.add_argument("--folder", type=Path, default=Path("results/faulty"), help="keeps the models and the studies")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--sets", type=int, default=400, help="of the study; three eighths of them are trained on")
    parser.add_argument("--faults", nargs="+", default=FAULTS, choices=[fault.__name__ for fault in KNOWN])
    parser.add_argument("--steps", type=int, default=TuningSettings().steps)
    options = parser.parse_args(arguments)
    folder = options.folder.resolve()
    fresh = write_claims(folder / "tuning-fresh", _FRESH_SETS, _FRESH_SEED)
    for name in options.faults:
        [checkpoint] = train_models(folder / "models", options.seed, {f: KNOWN[f] for f in KNOWN if f.__name__ == name})
        config = write_settings(folder / f"tuning-{options.sets}", [checkpoint], options.sets, options.seed)
        config |= {
            "tuning": {"enabled": True, "steps": options.steps},
            "errors": {"enabled": False},
            "diagnosis": {"enabled": False},
        }
        plan, began = Plan(parse_settings(config)), time.process_time()
        for path, step in plan.steps.items():
            if step.is_due and isinstance(step.task, Prepare | Fetch | Measure | Link):
                step.task.run(plan.output / path)
        adapter, seconds = adapter_folder(plan.settings, checkpoint.name, FORMAT), time.process_time() - began
        note = note_in(adapter)
        before, after = (accuracy(checkpoint, one, fresh) for one in (None, adapter))
        tried = ", ".join(dict.fromkeys(check.part + " with sets" * bool(check.drawn) for check in note.checks))
        kept = f"{note.chosen.part}, {note.chosen.drawn} drawn rows, step {note.chosen.step}" if note.chosen else "none"
        print(f"{checkpoint.name}: {before:.3f} to {after:.3f}. Tried: {tried}. Kept: {kept}. {seconds:.0f} CPU s")


if __name__ == "__main__":
    main()
