"""The states and the forced answer at the token before the answer, from the slot in which a model has reasoned."""

import json
from collections.abc import Sequence
from functools import cache

import numpy as np
import torch

from routeprobe.answers.thinking import is_turned_off
from routeprobe.data.prompts.building import Prompt
from routeprobe.extract.capture import summing_states
from routeprobe.extract.claim_pass import forced_length, forced_margin
from routeprobe.model.cache import Slots
from routeprobe.model.decoding import end_tokens
from routeprobe.model.reader import Reader
from routeprobe.model.reasoning import reasoning_in
from routeprobe.model.tokens import Encoded
from routeprobe.store import thinking
from routeprobe.store.activations import Measurements


class AfterReasoning:
    """Measures responses that think. One that does not takes no pass of the model."""

    def __init__(self, reader: Reader, slots: Slots) -> None:
        self._reader, self._slots = reader, slots
        self._end_tokens = end_tokens(reader.model, reader.encoder)
        self._encoder_after = cache(reader.encoder.after_reasoning)
        self._prompts: dict[int, tuple[Prompt, str, int]] = {}
        """By row, each with its text and its length."""

    def expect(self, slot: int, row: int, encoded: Encoded) -> None:
        """Note a prompt that was just read into a slot."""
        if not is_turned_off(encoded.text):
            self._prompts[row] = encoded.prompt, encoded.text, encoded.length
            self._slots.mark(slot)

    def measure(self, slot: int, row: int, response: Sequence[int]) -> Measurements:
        """Return one claim's values, or none. The slot can't go on with its response afterwards."""
        if row not in self._prompts:
            return {}
        (prompt, text, length), encoder = self._prompts.pop(row), self._reader.encoder
        if (reasoning := reasoning_in(encoder, text, response, self._end_tokens)) is None:
            return {}
        tokens, slots, used = reasoning.own + reasoning.added, self._slots, range(slot, slot + 1)
        answer = self._encoder_after(encoder.decode(tokens)[-1:].isspace()).forced(prompt)
        slots.reserve(length + len(tokens) + forced_length([answer]))
        unread = tokens[slots.rewind(slot, length + max(0, len(reasoning.own) - 1)) - length :]
        ahead, foil = [*answer.shared, *answer.endings[0][:-1]], answer.endings[1][:-1]
        is_last = torch.arange(len(unread) + len(ahead)) == len(unread) - 1
        with summing_states(self._reader, is_last[None, None]) as states:
            logits = slots.read(used, [torch.tensor(unread)], [ahead])
        along_foil = slots.peek(used, [foil], after=[len(answer.shared)]) if foil else logits[:, :0]
        return {
            thinking.STATES: torch.stack(states)[:, 0, 0].cpu().numpy(),
            thinking.MARGIN: forced_margin(answer, logits[:, len(answer.shared) :], along_foil)[0].cpu().numpy(),
            thinking.STATUS: np.array(thinking.CUT_OFF if reasoning.is_cut else thinking.FINISHED),
            thinking.LENGTH: np.array(len(reasoning.own)),
            thinking.TOKEN_IDS: np.array(json.dumps(list(response))),
        }
