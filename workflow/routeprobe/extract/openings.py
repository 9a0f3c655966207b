"""A prompt's opening is all that comes before its claim. Claims with the same opening share one pass over it."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from routeprobe.core.files import digest
from routeprobe.data.prompts.building import Prompt
from routeprobe.extract.capture import pooling_members, summing_states
from routeprobe.model.batching import plan_batches
from routeprobe.model.cache import Context
from routeprobe.model.reader import Reader
from routeprobe.model.tokens import Encoded, PromptEncoder


class Opening(NamedTuple):
    """An opening that the model has read."""

    key: str
    context: Context
    tokens: Tensor
    members: Tensor
    """Boolean, (poolings, tokens)."""
    sums: Tensor
    """Its tokens' part of each pooling: (poolings, layers + 1, width)."""


class Openings:
    """Gives each prompt's opening. Claims come in the order of their openings, so it keeps only the latest."""

    def __init__(self, reader: Reader) -> None:
        self.reader = reader
        self._latest: Opening | None = None

    def __call__(self, encoded: Encoded) -> Opening:
        key, tokens = opening_key(encoded.prompt), encoded.inputs["input_ids"][0]
        members = pooling_members(tokens == self.reader.encoder.image_token_id)
        if self._latest is None or not _starts(self._latest, key, tokens, members):
            self._latest = None  # Its memory is free for the next one.
            self._latest = self._read(encoded, key, members)
        return self._latest

    def _read(self, encoded: Encoded, key: str, members: Tensor) -> Opening:
        """Alone, so that it needs no padding and its numbers depend on no other claim."""
        reader, ids = self.reader, encoded.inputs["input_ids"]
        image_places = (ids[0] == reader.encoder.image_token_id).nonzero()[:, 0].tolist()
        # The token before a claim may merge with another claim's first. Positions count on from a text token.
        length = max(1, encoded.claim.start - 1, *(place + 2 for place in image_places[-1:]))
        cut = {name: value[:, :length] if value.shape == ids.shape else value for name, value in encoded.inputs.items()}
        inputs = reader.collate([encoded._replace(inputs=cut)])
        with summing_states(reader, members[None, :, :length]) as sums:
            context, _ = reader.prefill(inputs)
        return Opening(key, context, ids[0, :length], members[:, :length], torch.stack(sums, dim=2)[0])


def _starts(opening: Opening, key: str, tokens: Tensor, members: Tensor) -> bool:
    length = len(opening.tokens)
    return (
        opening.key == key
        and length < len(tokens)
        and torch.equal(opening.tokens, tokens[:length])
        and torch.equal(opening.members, members[:, :length])
    )


def opening_key(prompt: Prompt) -> str:
    """Return a hash that prompts with the same opening share."""
    return digest([prompt.system, prompt.image, prompt.parts[: _claim_part(prompt)], *prompt.further_images])


def _claim_part(prompt: Prompt) -> int:
    return [kind for kind, _ in prompt.parts].index("claim")


def plan_passes(
    encoder: PromptEncoder, prompts: Sequence[Prompt], lengths: Sequence[int], size: int, tokens: int
) -> list[list[int]]:
    """Return the rows to read together. Openings count nothing against `tokens`, as each has a pass of its own."""
    keys = [opening_key(prompt) for prompt in prompts]
    evidence = [prompt.image or key for prompt, key in zip(prompts, keys, strict=True)]
    rests = ("".join(text for _, text in prompt.parts[_claim_part(prompt) :]) for prompt in prompts)
    costs = [len(encoder.tokenizer.encode(text, verbose=False)) for text in rests]
    return plan_batches(lengths, evidence, size, tokens, keys, costs)
