"""Ways to get states, attention and answers for the same prompts: routeprobe's, and its baselines."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from benchmarks.harness import require
from routeprobe.config.settings import GenerationSettings
from routeprobe.data.prompts.building import Prompt
from routeprobe.extract.capture import keeping_attention
from routeprobe.extract.measure import measure_prompts
from routeprobe.model.attention import IMPLEMENTATION
from routeprobe.model.batching import plan_batches, prepared_ahead
from routeprobe.model.cache import Context
from routeprobe.model.decoding import end_tokens
from routeprobe.model.loading.load import Placement
from routeprobe.model.loading.onednn import use_onednn
from routeprobe.model.reader import Reader
from routeprobe.model.tokens import Encoded, PromptEncoder

Rows = list[dict[str, Any]]


def routeprobe_loop(
    model: Any,
    encoder: PromptEncoder,
    prompts: Sequence[Prompt],
    new_tokens: int,
    placement: Placement,
    features: Path | None = None,
    onednn: bool = True,
) -> Rows:
    """Measure as an extraction job does, starting with no encoded image but those in `features`."""
    model.set_attn_implementation({"text_config": IMPLEMENTATION, "vision_config": "sdpa"})
    generation = GenerationSettings(max_new_tokens=new_tokens) if new_tokens else None
    reader, found = Reader(model, encoder, features), {}
    use_onednn(model, onednn)
    for rows, measured in measure_prompts(reader, prompts, generation, placement):
        found |= {row: {name: values[place] for name, values in measured.items()} for place, row in enumerate(rows)}
    return [found[row] for row in range(len(prompts))]


@torch.inference_mode()
def batch_by_batch_loop(
    model: Any,
    encoder: PromptEncoder,
    prompts: Sequence[Prompt],
    new_tokens: int,
    placement: Placement,
    features: Path | None = None,
    onednn: bool = False,
) -> Rows:
    """Measure whole prompts, with each image encoded once, and each batch ending before the next one starts."""
    model.set_attn_implementation({"text_config": IMPLEMENTATION, "vision_config": "sdpa"})
    reader = Reader(model, encoder, features)
    use_onednn(model, onednn)

    def run(batch: list[Encoded]) -> Rows:
        inputs = reader.collate(batch)
        with _pooling(model, inputs["attention_mask"]) as found, keeping_attention(reader, -1) as attention:
            context = _Shrinking(model, inputs)
        if batch[0].prompt.image:
            is_image = inputs["input_ids"] == encoder.image_token_id
            found["attention/image_mass"] = [(layer * is_image).sum(1) for layer in attention]
        reader.margin(context)
        return _by_row(found, encoder, _step_by_step(reader, context, new_tokens))

    images = [prompt.image for prompt in prompts]
    batches = plan_batches(encoder.lengths(prompts), images, placement.batch_size, placement.batch_tokens)
    results: dict[int, dict[str, Any]] = {}
    for rows, batch in prepared_ahead(batches, lambda row: encoder.encode(prompts[row])):
        results |= zip(rows, run(batch), strict=True)
    return [results[row] for row in range(len(prompts))]


class _Shrinking(Context):
    """The baseline's cache, from which finished rows leave."""

    def keep(self, rows: list[int]) -> None:
        self._cache.batch_select_indices(torch.tensor(rows))
        self._mask, self._positions, self.tokens = self._mask[rows], self._positions[..., rows, :], self.tokens[rows]


def _step_by_step(reader: Reader, context: _Shrinking, new_tokens: int) -> list[list[int]]:
    """The host looks at each token, the cache grows by copying, and finished rows leave the batch."""
    logits = context.logits
    ends, rows = end_tokens(reader.model, reader.encoder), list(range(len(logits)))
    responses: list[list[int]] = [[] for _ in rows]
    for step in range(1, new_tokens + 1):
        tokens = logits.argmax(-1, keepdim=True)
        for row, token in zip(rows, tokens[:, 0].tolist(), strict=True):
            responses[row].append(token)
        going = [place for place, row in enumerate(rows) if responses[row][-1] not in ends]
        if not going or step == new_tokens:
            break
        if len(going) < len(rows):
            context.keep(going)
            rows, tokens = [rows[place] for place in going], tokens[going]
        logits = context.read(tokens)
    return responses


@torch.inference_mode()
def fair_loop(
    model: Any, encoder: PromptEncoder, prompts: Sequence[Prompt], new_tokens: int, size: int, onednn: bool = False
) -> Rows:
    """Measure as a careful user would: `generate` with SDPA on batches of like length, and hooks that pool states.

    It leaves out the attention weights, the forced answer and the lens, which routeprobe's times include.
    """
    model.set_attn_implementation("sdpa")
    use_onednn(model, onednn)
    order = sorted(range(len(prompts)), key=encoder.lengths(prompts).__getitem__)
    results: dict[int, dict[str, Any]] = {}
    for start in range(0, len(order), size):
        rows = order[start : start + size]
        inputs = _left_padded([encoder.encode(prompts[row]).inputs for row in rows], encoder, model.device)
        with _pooling(model, inputs["attention_mask"]) as found:
            tokens = _generate(model, encoder, inputs, new_tokens)
        results |= zip(rows, _by_row(found, encoder, tokens), strict=True)
    return [results[row] for row in range(len(prompts))]


def _left_padded(batch: Sequence[dict[str, Tensor]], encoder: PromptEncoder, device: torch.device) -> dict[str, Tensor]:
    inputs = {}
    for name, first in batch[0].items():
        if first.shape == batch[0]["input_ids"].shape:
            filler = encoder.tokenizer.pad_token_id if name == "input_ids" else 0
            inputs[name] = pad_sequence([one[name][0] for one in batch], True, filler, padding_side="left")
        else:
            inputs[name] = torch.cat([one[name] for one in batch])
    return {name: value.to(device) for name, value in inputs.items()}


def _generate(model: Any, encoder: PromptEncoder, inputs: dict[str, Tensor], new_tokens: int) -> list[list[int]]:
    tokens = model.generate(
        **inputs,
        do_sample=False,
        max_new_tokens=new_tokens,
        repetition_penalty=1.0,
        use_cache=True,
        eos_token_id=sorted(end_tokens(model, encoder)),
        pad_token_id=encoder.tokenizer.pad_token_id,
    )
    return tokens[:, inputs["input_ids"].shape[1] :].tolist()


@contextmanager
def _pooling(model: Any, mask: Tensor) -> Iterator[dict[str, list[Tensor]]]:
    """By layer, the pooled states of the first pass."""
    decoder, weights = model.get_decoder(), (mask / mask.sum(1, keepdim=True))[:, None]
    found: dict[str, list[Tensor]] = {"hidden/last": [], "hidden/mean": []}

    def pool(layer: int, module: Any, args: tuple[Tensor, ...], output: Tensor | None = None) -> None:
        if len(found["hidden/last"]) == layer:
            states = (args[0] if output is None else output).float()
            found["hidden/last"].append(states[:, -1].clone())
            found["hidden/mean"].append((weights @ states)[:, 0])

    with ExitStack() as hooks:
        for number, layer in enumerate(decoder.layers):
            hooks.enter_context(layer.register_forward_pre_hook(partial(pool, number)))
        hooks.enter_context(decoder.norm.register_forward_hook(partial(pool, len(decoder.layers))))
        yield found


def _by_row(found: dict[str, list[Tensor]], encoder: PromptEncoder, responses: list[list[int]]) -> Rows:
    arrays = {name: torch.stack(layers, dim=1).cpu().numpy() for name, layers in found.items()}
    texts = encoder.tokenizer.batch_decode(responses, skip_special_tokens=True)
    return [
        {name: values[row] for name, values in arrays.items()} | {"response": text} for row, text in enumerate(texts)
    ]


@torch.no_grad()
def plain_loop(model: Any, encoder: PromptEncoder, prompts: Sequence[Prompt], new_tokens: int) -> Rows:
    """Measure one claim at a time with eager attention, keeping every state and weight, and then generate."""
    model.set_attn_implementation("eager")
    use_onednn(model, False)
    rows = []
    for prompt in prompts:
        inputs = {name: value.to(model.device) for name, value in encoder.encode(prompt).inputs.items()}
        output = model(**inputs, output_hidden_states=True, output_attentions=True)
        row = _reduce(output.hidden_states, [layer[0, :, -1] for layer in output.attentions], inputs, encoder)
        del output
        [tokens] = _generate(model, encoder, inputs, new_tokens)
        rows.append(row | {"response": encoder.tokenizer.decode(tokens, skip_special_tokens=True)})
    return rows


def nnsight_loop(model: Any, encoder: PromptEncoder, prompts: Sequence[Prompt]) -> Rows:
    """Measure with one nnsight trace per claim, saving only what is needed and stopping before the output head.

    Attention weights exist only under eager attention, so the decoder uses that. The image encoder keeps SDPA.
    """
    from nnsight import NNsight

    model.set_attn_implementation({"text_config": "eager", "vision_config": "sdpa"})
    use_onednn(model, False)
    wrapped, rows = NNsight(model), []
    decoder = wrapped.model.text_model
    for prompt in prompts:
        inputs, states, weights = encoder.encode(prompt).inputs, [], []
        with torch.no_grad(), wrapped.trace(**inputs, use_cache=False) as tracer:
            for layer in decoder.layers:
                states.append(layer.input.save())
                weights.append(layer.self_attn.output[1][0, :, -1].save())
            states.append(decoder.norm.output.save())
            tracer.stop()
        rows.append(_reduce(states, weights, inputs, encoder))
    return rows


def _reduce(states: Sequence[Tensor], weights: Sequence[Tensor], inputs: Any, encoder: PromptEncoder) -> dict[str, Any]:
    is_image = inputs["input_ids"][0] == encoder.image_token_id
    found = {
        "hidden/last": [layer[0, -1].float() for layer in states],
        "hidden/mean": [layer[0].float().mean(0) for layer in states],
    }
    if is_image.any():
        found["attention/image_mass"] = [layer.float().mean(0)[is_image].sum() for layer in weights]
    return {name: torch.stack(layers).cpu().numpy() for name, layers in found.items()}


def require_agreement(ours: Rows, theirs: Rows, tolerance: float) -> float:
    """Return the largest relative difference. Answers must be equal wherever the tolerance is float32's."""
    gaps = []
    for own, other in zip(ours, theirs, strict=False):
        gaps += [np.linalg.norm(own[n] - other[n]) / np.linalg.norm(other[n]) for n in other if n != "response"]
        if "response" in other and tolerance < 1e-2:
            require(own["response"] == other["response"], f"{own['response']!r} against {other['response']!r}")
    require(max(gaps) < tolerance, f"states or attention differ by {max(gaps)}")
    return float(max(gaps))
