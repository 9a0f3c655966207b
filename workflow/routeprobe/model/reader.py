"""Run a batch of prompts through the model once, then continue from its key-value cache."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from transformers import DynamicCache

from routeprobe.model import families
from routeprobe.model.image_features import ImageFeatures
from routeprobe.model.loading.onednn import use_onednn
from routeprobe.model.tokens import Encoded, PromptEncoder


@dataclass
class Context:
    """The tokens that a batch has read. They are padded on the left, so all rows end together."""

    cache: Any
    mask: Tensor
    positions: Tensor
    """Position ids, (..., batch, tokens). They outlast a rewind, since after Qwen's image they jump."""
    tokens: Tensor

    @property
    def length(self) -> int:
        return self.mask.shape[1]

    def rewind(self, length: int) -> None:
        self.cache.crop(length - self.length)
        self.mask, self.tokens = self.mask[:, :length], self.tokens[:, :length]

    def keep_rows(self, rows: Tensor) -> None:
        for layer in self.cache.layers:
            layer.batch_select_indices(rows.to(layer.keys.device))
        self.mask, self.positions, self.tokens = self.mask[rows], self.positions[..., rows, :], self.tokens[rows]

    def copies(self, count: int, length: int) -> "Context":
        """A context of one row as `count` rows, each cut to `length` tokens."""
        layers = [
            (layer.keys[:, :, :length].expand(count, -1, -1, -1), layer.values[:, :, :length].expand(count, -1, -1, -1))
            for layer in self.cache.layers
        ]
        rows = torch.zeros(count, dtype=torch.long, device=self.mask.device)
        mask, tokens = self.mask[rows, :length], self.tokens[rows, :length]
        return Context(DynamicCache(layers), mask, self.positions[..., rows, :], tokens)

    def copy(self) -> "Context":
        return replace(self, cache=DynamicCache([(layer.keys, layer.values) for layer in self.cache.layers]))


class Reader:
    def __init__(self, model: Any, encoder: PromptEncoder, feature_folder: Path | None = None) -> None:
        self.model, self.encoder = model, encoder
        self.layers, self.final_norm = families.decoder_parts(model)
        use_onednn(model)
        self._features = ImageFeatures(model, feature_folder)

    def collate(self, batch: Sequence[Encoded]) -> dict[str, Any]:
        """The model's arguments, with encoded images in place of pixels."""
        inputs: dict[str, Any] = {}
        for name, first in batch[0].inputs.items():
            values = [encoded.inputs[name] for encoded in batch]
            if first.shape == batch[0].inputs["input_ids"].shape:
                filler = (self.encoder.tokenizer.pad_token_id or 0) if name == "input_ids" else 0
                inputs[name] = pad_sequence([value[0] for value in values], True, filler, padding_side="left")
            elif not name.startswith("pixel_"):
                inputs[name] = torch.cat(values)
        inputs = {name: value.to(self.model.device) for name, value in inputs.items()}
        inputs["position_ids"] = families.position_ids(self.model, inputs)
        if batch[0].prompt.image:
            inputs["mm_encoder_outputs"] = {"image": families.join_features([self._features(one) for one in batch])}
        return inputs

    def prefill(self, inputs: dict[str, Any]) -> tuple[Context, Tensor]:
        """Read the prompts. Also gives the next token's logits."""
        # A cache built without the configuration keeps all tokens of sliding layers too, so it can be rewound.
        context = Context(DynamicCache(), inputs["attention_mask"], inputs["position_ids"], inputs["input_ids"])
        logits = self.model(**inputs, cache=context.cache, use_cache=True, logits_to_keep=1).logits
        return context, logits[:, -1].float()

    def extend(self, context: Context, tokens: Tensor | Sequence[int], logits_to_keep: int = 1) -> Tensor:
        """Read more text: one list for all rows, or (batch, tokens)."""
        tokens = torch.as_tensor(tokens, device=context.mask.device).expand(len(context.mask), -1)
        places = torch.arange(context.length, context.length + tokens.shape[1], device=tokens.device)
        known = places.clamp(max=context.positions.shape[-1] - 1)
        positions = context.positions[..., known] + (places - known)
        context.mask = torch.cat([context.mask, torch.ones_like(tokens)], dim=1)
        context.tokens = torch.cat([context.tokens, tokens], dim=1)
        logits: Tensor = self.model(
            input_ids=tokens,
            attention_mask=context.mask,
            position_ids=positions,
            cache=context.cache,
            use_cache=True,
            logits_to_keep=logits_to_keep,
        ).logits
        return logits.float().to(tokens.device)

    def open_answer(self, context: Context, lead: Sequence[int] = ()) -> Tensor:
        """Read `lead` and the start of a forced answer. Gives the logits at the answer position."""
        if tokens := [*lead, *self.encoder.forced_answer.shared]:
            return self.extend(context, tokens)[:, -1]
        # With no prefix, the answer position is the context's last token, which is read again.
        last = context.tokens[:, -1:]
        context.rewind(context.length - 1)
        return self.extend(context, last)[:, -1]

    def close_answer(self, context: Context, logits: Tensor) -> Tensor:
        """log P(Supported) - log P(Refuted), each summed over all of the label's tokens."""
        length, totals = context.length, []
        for ending in self.encoder.forced_answer.endings:
            steps = [logits[:, None]]
            if len(ending) > 1:
                steps.append(self.extend(context, ending[:-1], len(ending) - 1))
                context.rewind(length)
            totals.append(torch.cat(steps, dim=1).log_softmax(-1)[:, range(len(ending)), ending].sum(-1))
        return totals[0] - totals[1]

    def margin(self, context: Context, lead: Sequence[int] = ()) -> Tensor:
        """The forced answer's margin. The context is left as it was."""
        if not lead and not self.encoder.forced_answer.shared:
            context = context.copy()  # Its last token is read again, perhaps under an intervention.
        length = context.length
        margin = self.close_answer(context, self.open_answer(context, lead))
        context.rewind(length)
        return margin
