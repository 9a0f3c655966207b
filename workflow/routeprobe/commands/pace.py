"""How fast a model works on this machine, timed while the pilot's prompts go through it."""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from enum import Enum, auto
from functools import cache
from statistics import fmean, median_low
from typing import Any, NamedTuple

import torch

from routeprobe.asking.responder import Request
from routeprobe.core.errors import InputError
from routeprobe.data.prompts.building import Prompt
from routeprobe.extract.measure import measure_prompts
from routeprobe.model.batching import CACHED_PER_NEW_TOKEN
from routeprobe.model.fast_paths import FastPath
from routeprobe.model.loading.load import Placement
from routeprobe.model.reader import Reader
from routeprobe.model.tokens import PromptEncoder
from routeprobe.trials.enlarging import enlarging_options
from routeprobe.trials.requests import ENLARGEMENT

_SHARE_OF_SLOTS_FILLED = 0.75
"""Waiting prompts are let in half a batch at a time."""


class _Work(Enum):
    PREPARING = auto()
    ENCODING = auto()
    READING = auto()
    STEPPING = auto()


class _Lap(NamedTuple):
    size: int
    """Of prompts that were prepared, of tokens that were read, or of rows that took a step."""
    seconds: float


class Pace:
    """The times of one model's pilot, and what they come to for other requests."""

    def __init__(self, placement: Placement) -> None:
        self.placement = placement
        self.loading = 0.0
        """Seconds until the model had read its first prompt."""
        self.has_fast_paths = True
        self._laps: dict[_Work, list[_Lap]] = defaultdict(list)
        self._now: tuple[_Work, int, float] | None = None
        self._image_tokens: list[float] = []
        self._enlarging: dict[float, float] = {}
        """By scale, how many times as many tokens an image takes."""

    def warm_up(self, reader: Reader, prompt: Prompt) -> None:
        """Read a few words, which counts as loading. The first pass also fetches the weights and sets kernels up."""
        start, short = time.perf_counter(), prompt._replace(parts=(("claim", "Why not?"),), image=None)
        list(measure_prompts(reader, [short], None, self.placement))
        self.loading += time.perf_counter() - start

    @contextmanager
    def timing(self, reader: Reader, prompts: Sequence[Prompt]) -> Iterator[None]:
        """A block in which the reader answers these prompts. Each moment counts for the work that began last."""

        def before_pass(layer: Any, arguments: tuple[torch.Tensor, ...]) -> None:
            rows, tokens = arguments[0].shape[:2]
            self._begin(_Work.STEPPING if tokens == 1 else _Work.READING, rows * tokens)

        @contextmanager
        def encoding(encoded: Any) -> Iterator[None]:
            self._begin(_Work.ENCODING, len(encoded.prompt.images))
            yield

        reader.features.around_encoding = encoding
        self._begin(_Work.PREPARING, len(prompts))
        with reader.layers[0].register_forward_pre_hook(before_pass):
            yield
        self._begin(None, 0)
        self._note_sizes(reader.encoder, prompts)
        self.has_fast_paths &= reader.fast_paths >= {FastPath.IMAGE_FEATURES, FastPath.CACHE, FastPath.SLOTS}

    def __str__(self) -> str:
        image = f"{self._per_image:.2g} s for an image, " if self._per_image else ""
        return (
            f"{self.loading:.2g} s to load, {image}{1 / self._per(_Work.READING):,.0f} tokens read per second, and "
            f"{self._step.seconds:.2g} s for a step of decoding"
        )

    def seconds(self, requests: Sequence[tuple[Request, float]], encoded: set[tuple[str, float]]) -> float:
        """Return the time for these requests, each with the tokens that it will write.

        `encoded` holds the images, with their scales, that need no encoding. It gains these.
        """
        if not requests:
            return 0
        openings: dict[object, float] = {}
        rests, longest, images = 0, 0.0, 0.0
        for (prompt, limit, scale, _), _ in requests:
            claim = [kind for kind, _ in prompt.parts].index("claim")
            before, rest = prompt.parts[:claim], sum(self._count(text) for _, text in prompt.parts[claim:])
            growth = self._enlarging.get(scale, 1) if prompt.images else 1
            opening: float = self._around + self._count(prompt.system) + sum(self._count(text) for _, text in before)
            opening += growth * len(prompt.images) * fmean(self._image_tokens or [0])
            openings[prompt.system, prompt.images, scale, before] = opening
            rests, longest = rests + rest, max(longest, opening + rest + limit)
            images += growth * sum((name, scale) not in encoded for name in prompt.images)
            encoded.update((name, scale) for name in prompt.images)
        reading = (sum(openings.values()) + rests) * self._per(_Work.READING)
        decoding = self._decoding([tokens for _, tokens in requests], longest)
        return len(requests) * self._per(_Work.PREPARING) + images * self._per_image + reading + decoding

    def _decoding(self, written: list[float], capacity: float) -> float:
        placement, steps = self.placement, [max(0, tokens - 1) for tokens in written]  # Reading gives the first token.
        slots = min(placement.batch_size, len(steps), CACHED_PER_NEW_TOKEN * placement.batch_tokens // capacity)
        rows = max(1, _SHARE_OF_SLOTS_FILLED * slots)
        # A GPU's step waits for the weights, whatever the rows. A CPU's lies between that and a cost for each row.
        seconds = self._step.seconds * (1 if placement.gpus else (rows / self._step.size) ** 0.5)
        return float(max(max(steps), sum(steps) / rows) * seconds)

    @property
    def _step(self) -> _Lap:
        """A mean step. Where the pilot took none, its shortest pass stands for one."""
        laps = self._laps[_Work.STEPPING] or [_Lap(1, min(lap.seconds for lap in self._laps[_Work.READING]))]
        return _Lap(round(fmean(lap.size for lap in laps)), fmean(lap.seconds for lap in laps))

    @property
    def _per_image(self) -> float:
        """The median, as the first image also sets the encoder's kernels up."""
        return median_low([lap.seconds / lap.size for lap in self._laps[_Work.ENCODING]] or [0])

    def _per(self, work: _Work) -> float:
        return sum(lap.seconds for lap in self._laps[work]) / sum(lap.size for lap in self._laps[work])

    def _begin(self, work: _Work | None, count: int) -> None:
        for gpu in range(self.placement.gpus):
            torch.cuda.synchronize(gpu)
        now = time.perf_counter()
        if self._now:
            self._laps[self._now[0]].append(_Lap(self._now[1], now - self._now[2]))
        self._now = (work, count, now) if work else None

    def _note_sizes(self, encoder: PromptEncoder, prompts: Sequence[Prompt]) -> None:
        self._count = cache(lambda text: len(encoder.tokenizer.encode(text, add_special_tokens=False, verbose=False)))
        own = [self._count(one.system) + sum(self._count(text) for _, text in one.parts) for one in prompts]
        self._around = max(0, self._count(encoder.text(prompts[0])) - own[0])
        for prompt, text, length in zip(prompts, own, encoder.lengths(prompts), strict=True):
            if prompt.images:
                self._image_tokens.append(max(1, length - text - self._around) / len(prompt.images))
        if prompts[0].images and ENLARGEMENT not in self._enlarging:
            larger = encoder.enlarged(ENLARGEMENT, enlarging_options(encoder.image_option, ENLARGEMENT))
            with suppress(InputError):
                more = larger.lengths(prompts[:1])[0] - encoder.lengths(prompts[:1])[0]
                self._enlarging[ENLARGEMENT] = 1 + more / len(prompts[0].images) / self._image_tokens[-1]
