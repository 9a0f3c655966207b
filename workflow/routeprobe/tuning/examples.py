"""What a model is taught: each prompt with its right response as tokens, the order of the batches, and their loss."""

import random
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import count, islice
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from routeprobe.answers.thinking import with_thinking_closed
from routeprobe.data.prompts.building import Prompt
from routeprobe.model.decoding import end_tokens
from routeprobe.model.reader import Reader
from routeprobe.model.tokens import Encoded
from routeprobe.tuning.features import Kept

_SIDE_BY_SIDE = 4


class Target(NamedTuple):
    """A right response."""

    tokens: list[int]
    turn: int
    """The place of the first token in which it differs from the wrong one."""
    foil: int
    """The wrong one's token there."""


class Examples:
    """Turns prompts into a model's inputs and targets."""

    def __init__(self, reader: Reader, kept: Kept) -> None:
        self._reader, self._kept, encoder = reader, kept, reader.encoder
        self._ends = end_tokens(reader.model, encoder)
        self._end = encoder.end_of_turn or sorted(self._ends)[:1]
        tag = re.fullmatch(r"\s*<(\w+)>(\s*)", encoder.answer_prefix)
        self._closing = self._known_tokens(f"{tag[2]}</{tag[1]}>") if tag else []
        self._texts: dict[Prompt, tuple[Encoded, Target]] = {}

    def target(self, prompt: Prompt) -> Target:
        """Return the right response: any think block closed, the prefix, the answer, its closing tag and the end."""
        encoder = self._reader.encoder
        thought = with_thinking_closed(encoder.text(prompt), "")
        forced = (encoder.after_reasoning(ends_in_blank=True) if thought else encoder).forced(prompt)
        before = [*(self._known_tokens(f"{thought}\n\n") if thought else []), *forced.shared]
        right, wrong = forced.endings[1 - prompt.label], forced.endings[prompt.label]
        after = [] if right[-1] in self._ends else [*self._closing, *self._end]
        return Target([*before, *right, *after], len(before), wrong[0])

    def size(self, prompt: Prompt) -> tuple[int, int]:
        """Return how many tokens the model reads for the prompt, and how many of its predictions count."""
        encoded, target = self._text(prompt)
        return encoded.length, len(target.tokens)

    def loss(self, prompts: Sequence[Prompt]) -> Tensor:
        """Return the rows' summed loss. No logits are computed but those of the targets.

        A row's loss is its tokens' mean cross-entropy, plus that of the choice between the answer and its foil. Without
        the second, the tokens that every response has would outweigh the one that depends on the chart.
        """
        batch, targets = list(map(self._with_pixels, prompts)), [self._text(prompt)[1] for prompt in prompts]
        longest = max(len(target.tokens) for target in targets)
        output = self._reader.model(**self._reader.collate(batch), use_cache=False, logits_to_keep=longest)
        losses = []
        for row, (tokens, turn, foil) in zip(output.logits, targets, strict=True):
            logits = row[-len(tokens) :].float()
            whole = functional.cross_entropy(logits, torch.tensor(tokens, device=logits.device))
            losses.append(whole + functional.softplus(logits[turn, foil] - logits[turn, tokens[turn]]))
        return torch.stack(losses).sum()

    def _text(self, prompt: Prompt) -> tuple[Encoded, Target]:
        """The prompt without its pixels, followed by all of its target but the last token; and the target."""
        if prompt not in self._texts:
            encoded, target = self._reader.encoder.encode(prompt), self.target(prompt)
            ids, inputs = encoded.inputs["input_ids"], {}
            for name, value in encoded.inputs.items():
                if value.shape == ids.shape:
                    inputs[name] = functional.pad(
                        value, (0, len(target.tokens) - 1), value=int(name == "attention_mask")
                    )
            inputs["input_ids"][0, ids.shape[1] :] = torch.tensor(target.tokens[:-1])
            self._texts[prompt] = encoded._replace(inputs=inputs), target
            self._kept.get(prompt.images, lambda: _pixels(encoded))
        return self._texts[prompt]

    def _with_pixels(self, prompt: Prompt) -> Encoded:
        encoded, _ = self._text(prompt)
        pixels = self._kept.get(prompt.images, lambda: _pixels(self._reader.encoder.encode(prompt)))
        return encoded._replace(inputs=encoded.inputs | pixels)

    def _known_tokens(self, text: str) -> list[int]:
        """The text's tokens, or none where a small vocabulary lacks it."""
        encoder = self._reader.encoder
        try:
            tokens = encoder.ids(text)
        except Exception:  # A tokenizer raises a bare Exception for a word that it lacks.
            return []
        return [] if encoder.tokenizer.unk_token_id in tokens else tokens


def _pixels(encoded: Encoded) -> dict[str, Tensor]:
    return {name: value for name, value in encoded.inputs.items() if value.shape != encoded.inputs["input_ids"].shape}


def batches(own: Sequence[Prompt], drawn: Sequence[Prompt], size: int, seed: int) -> Iterator[list[Prompt]]:
    """Yield batches without end. Drawn sets take their share of the rows, but never more than half."""
    share = min(0.5, len(drawn) / (len(own) + len(drawn)))
    own_rows, drawn_rows = _shuffled(own, f"own/{seed}"), _shuffled(drawn, f"drawn/{seed}")
    for step in count():
        taken = int(share * size * (step + 1)) - int(share * size * step)
        yield [*islice(own_rows, size - taken), *islice(drawn_rows, taken)]


def _shuffled(prompts: Sequence[Prompt], seed: str) -> Iterator[Prompt]:
    """A few rows of a group stay side by side, so that a set's crossed labels meet in a step and share images."""
    rng, groups = random.Random(seed), defaultdict(list)
    for prompt in prompts:
        groups[prompt.group].append(prompt)
    while True:
        mixed = [rng.sample(rows, len(rows)) for rows in groups.values()]
        runs = [rows[start : start + _SIDE_BY_SIDE] for rows in mixed for start in range(0, len(rows), _SIDE_BY_SIDE)]
        rng.shuffle(runs)
        yield from (prompt for run in runs for prompt in run)
