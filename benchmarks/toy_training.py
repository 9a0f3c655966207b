"""Train a toy LLaVA on fresh random charts. Heads that are not saved ask for the steps of the comparison."""

from collections.abc import Callable
from itertools import permutations, product
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from benchmarks.toy_charts import CHART_PROMPT, CLAIM, TREES, draw
from benchmarks.toy_llava import pixel_values
from routeprobe.answers.binary import BINARY

BATCH = 32
_QUESTIONS = list(product(permutations(range(len(TREES)), 2), ("higher", "lower")))


class Pass(NamedTuple):
    """A batch as the model read it, with each part of the loss that a healthy model is trained on."""

    labels: Tensor
    margins: Tensor
    opening: Tensor
    """The logits of the reply's first token."""
    later_attention: Tensor
    """By layer: how much the tokens after the claim attend to the image and the claim."""
    computing: Tensor
    routing: Tensor
    closing: Tensor
    """The losses for the values and label at the claim's end, the label at the last token, and the reply's end."""


class Trainer(nn.Module):
    """A toy model with its auxiliary heads and its stream of examples."""

    def __init__(self, model: Any, processor: Any, seed: int) -> None:
        super().__init__()
        self.model, self._seed, self._rng = model, seed, np.random.default_rng(seed)
        width = model.config.text_config.hidden_size
        self.values_head, self.claim_head, self.last_head = (nn.Linear(width, outputs) for outputs in (2, 1, 1))
        self.token = processor.tokenizer.get_vocab()
        self._processor = processor
        self._prompts = torch.cat([_prompt_ids(processor, pair, word) for pair, word in _QUESTIONS])
        self._claim_end = self._prompts[0].tolist().index(self.token["."])

    def restart_examples(self) -> None:
        """Makes what follows the same whether the model was just trained or loaded."""
        self._rng = np.random.default_rng([self._seed, 1])

    def fit(self, loss_of: Callable[[Pass], Tensor], steps: int, rate: float) -> None:
        """Train on fresh batches."""
        optimise(self, lambda: loss_of(self.read(BATCH)), steps, rate)

    def read(self, count: int) -> Pass:
        """Return the pass of the model over this many fresh examples."""
        questions, pixels, compared, labels = self._examples(count)
        false, true = (self.token[label] for label in BINARY.labels)
        reply = torch.tensor([self.token["<ans>"], false, self.token["</ans>"], self.token["<end>"]]).repeat(count, 1)
        reply[labels > 0, 1] = true
        output = self.model(
            input_ids=torch.cat([self._prompts[questions], reply[:, :-1]], dim=1),
            pixel_values=pixels,
            output_hidden_states=True,
            output_attentions=True,
            use_cache=False,
        )
        last, end, logits = self._prompts.shape[1] - 1, self._claim_end, output.logits

        def state(layer: int, place: int) -> Tensor:
            hidden = output.hidden_states[layer][:, place]
            return functional.rms_norm(hidden, hidden.shape[-1:])

        return Pass(
            labels=labels,
            margins=logits[:, last + 1, true] - logits[:, last + 1, false],
            opening=logits[:, last],
            later_attention=torch.stack(
                [weights[:, :, end + 1 : last + 2, 1 : end + 1].sum(-1).mean() for weights in output.attentions]
            ),
            computing=functional.mse_loss(self.values_head(state(2, end)), 4 * compared - 2.5)
            + functional.binary_cross_entropy_with_logits(self.claim_head(state(3, end))[:, 0], labels),
            routing=functional.binary_cross_entropy_with_logits(self.last_head(state(-1, last))[:, 0], labels),
            closing=functional.cross_entropy(logits[:, last + 2 :].transpose(1, 2), reply[:, 2:])
            - logits[:, last + 1].log_softmax(-1)[:, [true, false]].logsumexp(-1).mean(),
        )

    def _examples(self, count: int) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        questions, values = self._rng.integers(len(_QUESTIONS), size=count), self._rng.uniform(10, 99, (count, 4))
        pairs = np.array([_QUESTIONS[question][0] for question in questions])
        says_higher = np.array([_QUESTIONS[question][1] == "higher" for question in questions])
        compared = np.take_along_axis(values / values.max(axis=1, keepdims=True), pairs, axis=1)
        labels = (compared[:, 0] > compared[:, 1]) == says_higher
        pixels = pixel_values(self._processor, draw(values))
        return torch.from_numpy(questions), pixels, torch.tensor(compared).float(), torch.tensor(labels).float()


def optimise(module: nn.Module, next_loss: Callable[[], Tensor], steps: int, rate: float) -> None:
    """Train the module, with a rate that warms up and then falls."""
    optimizer = torch.optim.AdamW(module.parameters(), rate, betas=(0.9, 0.98), fused=True)
    for step in range(steps):
        optimizer.param_groups[0]["lr"] = rate * min(1, (step + 1) / 30, 3 * (1 - step / steps))
        optimizer.zero_grad()
        next_loss().backward()
        nn.utils.clip_grad_norm_(module.parameters(), 1.0)
        optimizer.step()


def _prompt_ids(processor: Any, pair: tuple[int, ...], word: str) -> Tensor:
    text = CHART_PROMPT.format(claim=CLAIM.format(word=word, first=TREES[pair[0]], second=TREES[pair[1]]))
    messages = [{"role": "user", "content": [{"type": "image"}, {"type": "text", "text": text}]}]
    chat = processor.apply_chat_template(messages, add_generation_prompt=True, tokenize=False)
    return processor(text=[chat], images=[draw(np.ones((1, 4)))[0]], return_tensors="pt")["input_ids"]
