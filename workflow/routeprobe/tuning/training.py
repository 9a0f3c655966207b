"""The steps that train one LoRA. Nothing in them is random, so a run that is resumed gives the same weights."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import torch
from accelerate import Accelerator
from torch import Tensor
from transformers.modeling_layers import GradientCheckpointingLayer

from routeprobe.data.prompts.building import Prompt
from routeprobe.model.batching import Room
from routeprobe.model.loading.load import Placement
from routeprobe.model.reader import Reader
from routeprobe.tuning.examples import Examples

_RATE, _AT_WIDTH = 1e-3, 64
_WARM_UP, _COOL_DOWN = 0.05, 0.3
_LONGEST_GRADIENT = 1.0
_READ_PER_TRAINED_TOKEN = 4
"""A GPU's `batch_tokens` are for passes without gradients, in which so many tokens take the memory of one here."""


def rate_for(model: Any) -> float:
    """Return the learning rate for a model of this width: 0.001 at 64, and 0.00013 at a 7B model's 3,584.

    Adam moves every weight by about the rate. To keep that a like share of a weight's size, the rate falls as the
    width's square root. At three times this, a model that starts at chance learns to ignore its input and stays there.
    """
    return float(_RATE * (_AT_WIDTH / model.config.get_text_config().hidden_size) ** 0.5)


def share_of_rate(step: int, steps: int) -> float:
    """Return the share of the rate that a step gets, counted from 1. It rises, stays, and falls towards nothing."""
    return min(1.0, step / max(1.0, _WARM_UP * steps), (steps - step + 1) / max(1.0, _COOL_DOWN * steps))


@contextmanager
def checkpointing(model: Any) -> Iterator[None]:
    """Keep only each layer's input for the backward pass, and compute the rest again. Dropout stays off."""
    if not model.supports_gradient_checkpointing:
        yield
        return
    layers = [module for module in model.modules() if isinstance(module, GradientCheckpointingLayer)]
    model.activation_checkpointing_enable({"use_reentrant": False, "preserve_rng_state": False})
    model.disable_input_require_grads()  # It would send gradients through the frozen parts.
    for layer in layers:
        layer.training = True
    try:
        yield
    finally:
        model.activation_checkpointing_disable()
        model.eval()


class Trainer:
    """Takes a batch in as few passes as fit in memory, and adds up their gradients."""

    def __init__(self, reader: Reader, examples: Examples, placement: Placement) -> None:
        self._examples = examples
        self._tokens = placement.batch_tokens // (_READ_PER_TRAINED_TOKEN if placement.gpus else 1)
        self._room = Room(placement.batch_size if reader.pads else 1)
        self._accelerator = Accelerator(device_placement=False, mixed_precision="no", gradient_accumulation_steps=1)

    def step(self, optimizer: torch.optim.Optimizer, batch: Sequence[Prompt], rate: float) -> float:
        """Take one step, and return the batch's mean loss before it."""
        [group] = optimizer.param_groups
        loss = self._mean_loss(batch, optimizer.zero_grad, self._accelerator.backward)
        torch.nn.utils.clip_grad_norm_(group["params"], _LONGEST_GRADIENT, foreach=False)
        group["lr"] = rate
        optimizer.step()
        optimizer.zero_grad()
        return loss

    @torch.no_grad()
    def loss(self, prompts: Sequence[Prompt]) -> float:
        """Return the rows' mean loss."""
        return self._mean_loss(prompts, lambda: None, lambda loss: None)

    def _mean_loss(self, prompts: Sequence[Prompt], begin: Callable[[], None], use: Callable[[Tensor], None]) -> float:
        longest = max(self._examples.size(prompt)[0] for prompt in prompts)

        def of_pass(part: Sequence[Prompt]) -> float:
            loss = self._examples.loss(part) / len(prompts)
            use(loss)
            return loss.item()

        while True:
            begin()
            size = max(1, min(self._room.size, len(prompts), self._tokens // longest))
            with suppress(torch.OutOfMemoryError):
                mean = sum(of_pass(prompts[start : start + size]) for start in range(0, len(prompts), size))
                self._room.note_progress()
                return mean
            self._room.size = size
            self._room.shrink()
