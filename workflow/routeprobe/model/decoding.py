"""Greedy decoding in slots. The host looks at the tokens only every few steps, and then frees the finished slots."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from statistics import median_low
from typing import Any

import torch
from torch import Tensor

from routeprobe.config.settings import GenerationSettings
from routeprobe.model.cache import Slots
from routeprobe.model.reader import Reader
from routeprobe.model.tokens import Encoded, PromptEncoder

_MOST_STEPS_UNSEEN = 8
_NOT_FINITE = -1


@dataclass
class Response:
    """The tokens that were generated for one row so far, and why they ended."""

    row: int
    claim_id: str
    tokens: list[int] = field(default_factory=list)
    stop_reason: str | None = None


class Decoder:
    """Generates the responses to the prompts in some slots."""

    def __init__(
        self, reader: Reader, slots: Slots, settings: GenerationSettings, at_end: Callable[[int, Response], None]
    ) -> None:
        """`at_end` gets each finished response with its slot, before that is freed."""
        self._at_end = at_end
        self._slots, self._settings, self._device = slots, settings, reader.model.device
        self._end_tokens = end_tokens(reader.model, reader.encoder)
        self.running: list[Response] = []
        """By slot. They fill the first slots, so that a step runs on a slice of the cache and on no empty slot."""
        self._seen: Tensor | None = None
        """(slots, vocabulary), under a repetition penalty."""

    def start(self, rows: Sequence[int], batch: Sequence[Encoded], logits: Tensor) -> list[Response]:
        """Take on prompts that were just read into the next free slots. Return those that end at once."""
        first = len(self.running)
        if self._settings.repetition_penalty != 1:
            if self._seen is None:
                self._seen = logits.new_zeros(self._slots.count, logits.shape[1], dtype=torch.bool)
            for seen, encoded in zip(self._seen[first:], batch, strict=False):
                ids = encoded.inputs["input_ids"][0].to(seen.device)
                seen.zero_()[ids[ids < len(seen)]] = True  # An image token may lie outside the vocabulary.
        self.running += [Response(row, one.prompt.claim_id) for row, one in zip(rows, batch, strict=True)]
        return self._look(first, self._choose(first, logits))

    def advance(self) -> list[Response]:
        """Take some steps without waiting for the device. Return the responses that ended."""
        counts = [len(response.tokens) for response in self.running]
        # Steps past a response's end are wasted, so short responses are looked at sooner.
        steps = min(max(1, median_low(counts) // 2), _MOST_STEPS_UNSEEN, self._settings.max_new_tokens - max(counts))
        tokens, chosen = torch.tensor([response.tokens[-1:] for response in self.running], device=self._device), []
        for _ in range(steps):
            tokens = self._choose(0, self._slots.step(tokens.clamp(min=0)))
            chosen.append(tokens)
        return self._look(0, torch.cat(chosen, dim=1))

    def _choose(self, first: int, logits: Tensor) -> Tensor:
        is_finite = logits.isfinite().all(-1, keepdim=True)
        if self._seen is None:
            tokens = logits.argmax(-1, keepdim=True)
        else:
            seen, penalty = self._seen[first : first + len(logits)], self._settings.repetition_penalty
            penalised = torch.where(logits < 0, logits * penalty, logits / penalty)
            tokens = torch.where(seen, penalised, logits).argmax(-1, keepdim=True)
            seen.scatter_(1, tokens, True)
        return tokens.masked_fill(~is_finite, _NOT_FINITE)

    def _look(self, first: int, chosen: Tensor) -> list[Response]:
        for response, tokens in zip(self.running[first:], chosen.tolist(), strict=True):
            self._append(response, tokens)
        ended = [response for response in self.running if response.stop_reason]
        for slot in reversed(range(len(self.running))):
            if self.running[slot].stop_reason:
                self._at_end(slot, self.running[slot])
                self._free(slot)
        return ended

    def _append(self, response: Response, tokens: list[int]) -> None:
        for token in tokens:
            if token == _NOT_FINITE:
                raise FloatingPointError(f"non-finite logits while generating for claim {response.claim_id}")
            response.tokens.append(token)
            if token in self._end_tokens:
                response.stop_reason = "end"
                return
        if len(response.tokens) == self._settings.max_new_tokens:
            response.stop_reason = "length"

    def _free(self, slot: int) -> None:
        """The last response moves into the gap."""
        moved, source = self.running.pop(), len(self.running)
        if slot != source:
            self.running[slot] = moved
            self._slots.move(source, slot)
            if self._seen is not None:
                self._seen[slot] = self._seen[source]


def end_tokens(model: Any, encoder: PromptEncoder) -> set[int]:
    """Return the tokens that end a response, by the model's settings, its tokenizer and its chat template."""
    declared = model.generation_config.eos_token_id
    return encoder.end_tokens | set(declared if isinstance(declared, list) else [declared]) - {None}
