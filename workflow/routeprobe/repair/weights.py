"""What a repair takes from the weights: the answer's direction, and a sample by which to know the model again."""

from collections.abc import Iterator
from copy import deepcopy
from typing import Any

import numpy as np
import torch
from torch import nn

from routeprobe.model.reader import Reader, label_logits

_SAMPLED = 4
_ROUNDING = 2.0**-6  # The model may be loaded in another precision, and an adapter merged in it.


def answer_direction(reader: Reader, state: np.ndarray) -> np.ndarray:
    """Return the shortest step from a last-layer `state` that, to first order, raises the margin by one nat."""
    model, tokens = reader.model, [ending[0] for ending in reader.encoder.forced_answer.endings]
    with torch.enable_grad():
        point = torch.tensor(state, dtype=model.dtype, device=model.device, requires_grad=True)
        own, foil = label_logits(model, reader.hooks.final_norm(point), tokens)
        gradient = torch.autograd.grad(own - foil, point)[0].double().cpu().numpy()
    return gradient / (gradient @ gradient or 1.0)


def weight_sample(model: Any) -> np.ndarray:
    """Return a few values of every parameter, as (parameters, values). Those of one that is offloaded are NaN.

    An adapter counts as merged, so the sample is the same however it was loaded.
    """
    sample = dict(_sampled(model, "", set()))
    return np.array([sample[name] for name in sorted(sample)], np.float32)


def _sampled(module: Any, prefix: str, seen: set[int]) -> Iterator[tuple[str, list[float]]]:
    if (merged := _merged_copy(module)) is not None:
        module, seen = merged, set()
    for name, parameter in module.named_parameters(recurse=False):
        if id(parameter) not in seen:  # A tied one counts once.
            seen.add(id(parameter))
            places = [(2 * part + 1) * parameter.numel() // (2 * _SAMPLED) for part in range(_SAMPLED)]
            is_known = parameter.numel() and not parameter.is_meta
            yield prefix + name, parameter.detach().reshape(-1)[places].tolist() if is_known else [np.nan] * _SAMPLED
    for name, child in module.named_children():
        yield from _sampled(child, f"{prefix}{name}.", seen)


def _merged_copy(module: Any) -> nn.Module | None:
    """What PEFT's merge would put in the place of one of its layers, or None for any other module."""
    if hasattr(module, "unload_and_optionally_merge_module"):
        return deepcopy(module).unload_and_optionally_merge_module(merge=True, safe_merge=False, adapter_names=None)
    if hasattr(module, "base_layer"):
        (copied := deepcopy(module)).merge()
        return copied.get_base_layer()
    return None


def has_weights(model: Any, sample: np.ndarray) -> bool:
    """Return whether the model gives this sample, up to rounding. Offloaded parameters can't be compared."""
    own = weight_sample(model)
    allowed = _ROUNDING * np.abs(sample).max(axis=1, keepdims=True) + 1e-7
    return own.shape == sample.shape and bool(((np.abs(own - sample) <= allowed) | np.isnan(own - sample)).all())
