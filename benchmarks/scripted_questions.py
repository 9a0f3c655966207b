"""A generated split in ChartQA's layout, and a scripted model whose faults on it are known."""

import json
import random
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw, PngImagePlugin

from routeprobe.asking.responder import Reply, Request
from routeprobe.config.poolings import PAPER_POOLINGS
from routeprobe.data.prompts.building import Prompt
from routeprobe.extract.description import described, provenance
from routeprobe.served.messages import transcript
from routeprobe.store.activations import MeasuredRows, as_attributes, write_activations
from routeprobe.store.runs import Run, planned_dataset
from routeprobe.trials.records import Cause

LAYERS, WIDTH, GRID = 28, 3584, 32
IMAGE_BYTES = 40_000
_BATCH = 100
_TREES = ["Oak", "Elm", "Ash", "Fir"]
_FAULTS = [Cause.FORM, Cause.MISREAD, Cause.NOT_COMBINED, Cause.REASONING, *[None] * 28]
_READ = "What is the value of "


class Question(NamedTuple):
    """A question with what was planted in it."""

    chart: int
    heights: dict[str, int]
    text: str
    answer: str
    skill: str
    fault: Cause | None

    def response(self, format: str) -> str:
        """What the scripted model says. With no evidence it is always wrong, and on a table only in reasoning."""
        is_verdict = self.answer in ("Yes", "No")
        if format == "basic_chart" and self.fault is Cause.FORM:
            return f"{self.answer}, it is so." if is_verdict else f"It is {self.answer}."
        if (format == "basic_chart" and not self.fault) or (format == "table" and self.fault is not Cause.REASONING):
            return self.answer
        return {"Yes": "No", "No": "Yes"}.get(self.answer, "1000")


def generated(count: int) -> dict[str, Question]:
    """The questions by id, two to a chart. One chart in eight brings on a fault."""
    rng, questions = random.Random(0), []
    for chart in range(count // 2):
        heights = dict(zip(_TREES, rng.sample(range(10, 99), len(_TREES)), strict=True))
        (one, own), (other, others) = rng.sample(list(heights.items()), 2)
        asked = [
            (f"What is the height of {one}?", str(own), "read"),
            (f"What is the difference between {one} and {other}?", str(abs(own - others)), "difference"),
            (f"Is {one} higher than {other}?", "Yes" if own > others else "No", "compare"),
            ("Which tree has the highest value?", max(heights, key=heights.__getitem__), "extreme"),
        ]
        fault = rng.choice(_FAULTS)
        questions += [Question(chart, heights, *question, fault) for question in rng.sample(asked, 2)]
    return {f"human-{number}": question for number, question in enumerate(questions, start=1)}


def write_split(folder: Path, questions: Sequence[Question]) -> None:
    """Write the split `test` and the scripted model's log on it. An image is small, and padded to `IMAGE_BYTES`."""
    for name in ("tables", "png"):
        (folder / "test" / name).mkdir(parents=True)
    for chart, heights in {one.chart: one.heights for one in questions}.items():
        lines = ["Tree,Height", *(f"{tree},{height}" for tree, height in heights.items())]
        (folder / f"test/tables/{chart}.csv").write_text("\n".join(lines))
        picture, padding = Image.new("L", (130, 100), "white"), PngImagePlugin.PngInfo()
        for place, height in enumerate(heights.values()):
            ImageDraw.Draw(picture).rectangle((10 + 30 * place, 100 - height, 30 + 30 * place, 100), "grey")
        padding.add_text("Comment", str(chart).ljust(IMAGE_BYTES))
        picture.save(folder / f"test/png/{chart}.png", pnginfo=padding)
    rows = [{"imgname": f"{one.chart}.png", "query": one.text, "label": one.answer} for one in questions]
    (folder / "test/test_human.json").write_text(json.dumps(rows))
    log = [row | {"prediction": one.response("basic_chart")} for row, one in zip(rows, questions, strict=True)]
    (folder / "log.json").write_text(json.dumps(log))


class ScriptedModel:
    """Stands in for a model of Qwen2.5-VL-7B's shape. To spare the disk, it keeps one layer's states."""

    def __init__(self, questions: dict[str, Question]) -> None:
        self._questions = questions

    def save(self, run: Run) -> None:
        """Write the run's file as a model's job does."""
        dataset, fingerprint = planned_dataset(run)
        prompts = run.prompts(dataset)[0]
        attributes = provenance(run, "a script", "") | {"revision": "scripted", "dtype": "bfloat16"}
        attributes["versions"] = {"torch": "none", "transformers": "none"}
        rows = chain(described(run, dataset, prompts, list(map(transcript, prompts))), self._measured(run, prompts))
        images = ((name, (run.images / name).read_bytes()) for name in {one.image for one in prompts if one.image})
        path = run.saved_folder / f"{run.key}.h5"
        write_activations(path, len(prompts), rows, as_attributes(attributes | {"fingerprint": fingerprint}), images)

    def respond(self, requests: Sequence[Request]) -> Iterator[tuple[int, Reply]]:
        """Yield the reply to each trial. A misread chart has its bars in the opposite order, and far too long."""
        for place, request in enumerate(requests):
            question, asked = self._questions[request.prompt.claim_id], request.prompt.text_of("claim")
            if height := question.heights.get(asked.removeprefix(_READ).removesuffix("?")):
                is_misread = question.fault is Cause.MISREAD and request.prompt.image
                yield place, Reply(str(500 - 3 * height if is_misread else height), "end")
            else:
                yield place, Reply(question.response("basic_chart"), "end")

    def _measured(self, run: Run, prompts: Sequence[Prompt]) -> MeasuredRows:
        """Noise, but for the states on a chart, which show whether the answer is yes. Only those are wide."""
        rng, has_image = np.random.default_rng(0), bool(run.condition.image)
        maps = (rng.random((_BATCH, LAYERS, GRID, GRID)) ** 8).astype(np.float16)
        for start in range(0, len(prompts), _BATCH):
            asked = [self._questions[prompt.claim_id] for prompt in prompts[start : start + _BATCH]]
            count, states = len(asked), rng.random((len(asked), 1, WIDTH if has_image else 100), np.float32)
            states[:, 0, :100] += has_image * np.array([[one.answer == "Yes"] for one in asked])
            lens = rng.standard_normal((count, LAYERS + 1), np.float32)
            values = {f"hidden/{pooling}": states for pooling in PAPER_POOLINGS} | {"lens": lens, "margin": lens[:, -1]}
            values["response"] = np.array([one.response(run.condition.name) for one in asked])
            same = {"stop_reason": "end", "tokens/generated": 2, "tokens/total": 700, "tokens/image": 600 * has_image}
            values |= {name: np.full(count, value) for name, value in same.items()}
            if has_image:
                names = ("image_mass", "image_ratio", "image_ratio_no_sink", "gini", "cv")
                values |= {f"attention/{name}": rng.random((count, LAYERS), np.float32) for name in names}
                values["attention/map"] = maps[:count]
            yield list(range(start, start + count)), values
