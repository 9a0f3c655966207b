"""Three ways to get states, attention and answers for the same prompts: routeprobe's, a plain loop's and nnsight's."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from benchmarks.harness import require
from routeprobe.config.settings import GenerationSettings
from routeprobe.data.prompts import Prompt
from routeprobe.extract.attention import IMPLEMENTATION
from routeprobe.extract.batching import plan_batches, run_batches
from routeprobe.extract.loading import Placement
from routeprobe.extract.measure import measure_batch
from routeprobe.extract.reader import Reader
from routeprobe.extract.tokens import PromptEncoder

Rows = list[dict[str, Any]]


def routeprobe_loop(
    model: Any, encoder: PromptEncoder, prompts: Sequence[Prompt], new_tokens: int, placement: Placement
) -> Rows:
    """As an extraction job runs, starting with no encoded image."""
    model.set_attn_implementation({"text_config": IMPLEMENTATION, "vision_config": "sdpa"})
    reader, generation = Reader(model, encoder), GenerationSettings(max_new_tokens=new_tokens) if new_tokens else None
    batches = plan_batches(
        encoder.lengths(prompts), [p.image for p in prompts], placement.batch_size, placement.batch_tokens
    )
    found = {}
    for rows, measured in run_batches(
        batches, lambda row: encoder.encode(prompts[row]), lambda b: measure_batch(reader, b, generation)
    ):
        found |= {row: {name: values[place] for name, values in measured.items()} for place, row in enumerate(rows)}
    return [found[row] for row in range(len(prompts))]


@torch.no_grad()
def plain_loop(model: Any, encoder: PromptEncoder, prompts: Sequence[Prompt], new_tokens: int) -> Rows:
    model.set_attn_implementation("eager")
    rows = []
    for prompt in prompts:
        inputs = {name: value.to(model.device) for name, value in encoder.encode(prompt).inputs.items()}
        output = model(**inputs, output_hidden_states=True, output_attentions=True)
        row = _reduce(output.hidden_states, [layer[0, :, -1] for layer in output.attentions], inputs, encoder)
        del output
        tokens = model.generate(
            **inputs, do_sample=False, max_new_tokens=new_tokens, repetition_penalty=1.0, use_cache=True
        )
        rows.append(
            row
            | {
                "response": encoder.tokenizer.decode(
                    tokens[0, inputs["input_ids"].shape[1] :], skip_special_tokens=True
                )
            }
        )
    return rows


def nnsight_loop(model: Any, encoder: PromptEncoder, prompts: Sequence[Prompt]) -> Rows:
    """One trace per claim without gradients, saving only what is needed and stopping before the output head.

    Attention weights exist only under eager attention, so the decoder uses that. The image encoder keeps SDPA.
    """
    from nnsight import NNsight

    model.set_attn_implementation({"text_config": "eager", "vision_config": "sdpa"})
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


def _reduce(
    states: Sequence[torch.Tensor], weights: Sequence[torch.Tensor], inputs: Any, encoder: PromptEncoder
) -> dict[str, Any]:
    is_image = inputs["input_ids"][0] == encoder.image_token_id
    found = {
        "hidden/last": [layer[0, -1].float() for layer in states],
        "hidden/mean": [layer[0].float().mean(0) for layer in states],
    }
    if is_image.any():
        found["attention/image_mass"] = [layer.float().mean(0)[is_image].sum() for layer in weights]
    return {name: torch.stack(layers).cpu().numpy() for name, layers in found.items()}


def require_agreement(ours: Rows, theirs: Rows, tolerance: float) -> float:
    """The largest relative difference. Answers must be equal wherever the tolerance is float32's."""
    gaps = []
    for own, other in zip(ours, theirs, strict=False):
        gaps += [np.linalg.norm(own[n] - other[n]) / np.linalg.norm(other[n]) for n in other if n != "response"]
        if "response" in other and tolerance < 1e-2:
            require(own["response"] == other["response"], f"{own['response']!r} against {other['response']!r}")
    require(max(gaps) < tolerance, f"states or attention differ by {max(gaps)}")
    return float(max(gaps))
