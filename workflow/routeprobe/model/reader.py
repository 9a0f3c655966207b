"""A model with its tokenizer: run prompts through it, and read the forced answer."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from routeprobe.model.cache import Context
from routeprobe.model.hooks import Hooks
from routeprobe.model.image_features import ImageFeatures
from routeprobe.model.loading.onednn import use_onednn
from routeprobe.model.tokens import Encoded, PromptEncoder


class Reader:
    """A loaded model, with its `encoder` for prompts and its `hooks` for the sites inside it."""

    def __init__(self, model: Any, encoder: PromptEncoder, feature_folder: Path | None = None) -> None:
        self.model, self.encoder, self.hooks = model, encoder, Hooks(model)
        self.family, self.layers = self.hooks.family, self.hooks.layers
        use_onednn(model)
        self._features = ImageFeatures(self.hooks, feature_folder)

    def collate(self, batch: Sequence[Encoded]) -> dict[str, Any]:
        """Return the model's arguments for a batch, with encoded images in place of pixels."""
        inputs: dict[str, Any] = {}
        for name, first in batch[0].inputs.items():
            values = [encoded.inputs[name] for encoded in batch]
            if first.shape == batch[0].inputs["input_ids"].shape:
                filler = (self.encoder.tokenizer.pad_token_id or 0) if name == "input_ids" else 0
                inputs[name] = pad_sequence([value[0] for value in values], True, filler, padding_side="left")
            elif not name.startswith("pixel_"):
                inputs[name] = torch.cat(values)
        inputs = {name: value.to(self.model.device) for name, value in inputs.items()}
        inputs["position_ids"] = self.family.position_ids(self.model, inputs)
        if batch[0].prompt.image:
            inputs["mm_encoder_outputs"] = {"image": self._features(batch)}
        return inputs

    def prefill(self, inputs: dict[str, Any]) -> tuple[Context, Tensor]:
        """Read the prompts. Return their context and the next token's logits, (batch, vocabulary)."""
        context = Context(self.model, inputs)
        return context, context.logits

    def margin(self, context: Context, lead: Sequence[int] = ()) -> Tensor:
        """Return the forced answer's margin after the context and `lead`, (batch,). The context stays as it is."""
        answer = self.encoder.forced_answer
        tokens = [*lead, *answer.shared]
        # With nothing to read, the last token is read again, so that an intervention reaches the answer's position.
        branch = context.branch(context.length if tokens else context.length - 1)
        return answer.margin(branch.read(tokens or context.tokens[:, -1:]), branch.peek)


def label_logits(model: Any, normed: Tensor, tokens: Sequence[int]) -> Tensor:
    """Return the output head's logits for a few tokens alone, in float32: (..., tokens)."""
    head = model.get_output_embeddings()
    if not isinstance(head, nn.Linear) or not head.weight.is_floating_point():
        # The `weight` of an adapter's layer or a quantised one is not what it multiplies by.
        return head(normed)[..., list(tokens)].float()
    weight = head.weight[list(tokens)].float()
    logits = normed.to(weight.device).float() @ weight.T
    return logits if head.bias is None else logits + head.bias[list(tokens)]
