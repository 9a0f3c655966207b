"""A model with its tokenizer: run prompts through it, and read the forced answer."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from routeprobe.core.errors import InputError
from routeprobe.model.cache import Context, Slots
from routeprobe.model.families import family_of, skippable_layers
from routeprobe.model.fast_paths import FastPath
from routeprobe.model.hooks import Hooks
from routeprobe.model.image_features import ImageFeatures, on_model
from routeprobe.model.loading.onednn import use_onednn
from routeprobe.model.slow_paths import OneSlot, Rereading
from routeprobe.model.tokens import Encoded, PromptEncoder


class Reader:
    """A loaded model, with its `encoder` for prompts and its `hooks` for the sites inside it."""

    def __init__(self, model: Any, encoder: PromptEncoder, feature_folder: Path | None = None) -> None:
        self.model, self.encoder, self.hooks = model, encoder, Hooks(model)
        self.family, self.layers = self.hooks.family, self.hooks.layers
        use_onednn(model)
        self.features = ImageFeatures(self.hooks, feature_folder)
        self.fast_paths = set(FastPath)
        """Those in use. `extract.self_check` takes out any that changes the model's numbers."""

    @property
    def pads(self) -> bool:
        """Whether `collate` can join several prompts."""
        return self.fast_paths >= {FastPath.IMAGE_FEATURES, FastPath.CACHE}

    @property
    def skippable(self) -> int:
        """The most layers that `skipping` may leave out."""
        return skippable_layers(self.model.config) if FastPath.SKIPPING in self.fast_paths else 0

    def slots(self, count: int, capacity: int) -> Slots:
        """Return `count` slots of `capacity` tokens, or one where the model can't take batches."""
        return Slots(self.model, count, capacity) if FastPath.SLOTS in self.fast_paths else OneSlot()

    def collate(self, batch: Sequence[Encoded]) -> dict[str, Any]:
        """Return the model's arguments for a batch, with encoded images in place of pixels."""
        if len(batch) > 1 and not self.pads:
            raise InputError("this model gives other numbers for a padded batch, so it has to read prompts one by one")
        inputs: dict[str, Any] = {}
        reuses_images = FastPath.IMAGE_FEATURES in self.fast_paths
        for name, first in batch[0].inputs.items():
            values = [encoded.inputs[name] for encoded in batch]
            if first.shape == batch[0].inputs["input_ids"].shape:
                filler = (self.encoder.tokenizer.pad_token_id or 0) if name == "input_ids" else 0
                inputs[name] = pad_sequence([value[0] for value in values], True, filler, padding_side="left")
            elif not (reuses_images and name.startswith("pixel_")):
                inputs[name] = torch.cat(values)
        inputs = on_model(self.model, inputs)
        if FastPath.CACHE in self.fast_paths:
            inputs["position_ids"] = self.family.position_ids(self.model, inputs)
        if batch[0].prompt.image and reuses_images:
            inputs["mm_encoder_outputs"] = {"image": self.features(batch)}
        return inputs

    def prefill(self, inputs: dict[str, Any]) -> tuple[Context, Tensor]:
        """Read the prompts. Return their context and the next token's logits, (batch, vocabulary)."""
        context = Context(self.model, inputs) if FastPath.CACHE in self.fast_paths else Rereading(self.hooks, inputs)
        return context, context.logits

    def margin(self, context: Context, lead: Sequence[int] = ()) -> Tensor:
        """Return the forced answer's margin after the context and `lead`, (batch,). The context stays as it is."""
        answer = self.encoder.forced_answer
        tokens = [*lead, *answer.shared]
        # With nothing to read, the last token is read again, so that an intervention reaches the answer's position.
        branch = context.branch(context.length if tokens else context.length - 1)
        return answer.margin(branch.read(tokens or context.tokens[:, -1:]), branch.peek)


def label_logits(model: Any, normed: Tensor, tokens: Sequence[int]) -> Tensor:
    """Return the logits of a few tokens alone, from normed states, in float32: (..., tokens)."""
    return family_of(model.config).after_head(model.config, _head_logits(model, normed, tokens))


def _head_logits(model: Any, normed: Tensor, tokens: Sequence[int]) -> Tensor:
    head = model.get_output_embeddings()
    if not isinstance(head, nn.Linear) or not head.weight.is_floating_point():
        # The `weight` of an adapter's layer or a quantised one is not what it multiplies by.
        return head(normed)[..., list(tokens)].float()
    weight = head.weight[list(tokens)].float()
    logits = normed.to(weight.device).float() @ weight.T
    return logits if head.bias is None else logits + head.bias[list(tokens)]
