"""What a repair takes from the weights: the answer's direction, and a sample by which to know the model again."""

from typing import Any

import numpy as np
import torch

from routeprobe.model.families import decoder_parts, label_logits
from routeprobe.repair.chosen import Answer

_SAMPLED = 4
_ROUNDING = 2.0**-6  # The model may be loaded in another precision, and an adapter merged in it.


def answer_direction(model: Any, answer: Answer, state: np.ndarray) -> np.ndarray:
    """The shortest step from a last-layer `state` that, to first order, raises the margin by one nat."""
    norm = decoder_parts(model)[1]
    with torch.enable_grad():
        point = torch.tensor(state, dtype=model.dtype, device=model.device, requires_grad=True)
        supported, refuted = label_logits(model, norm(point), [answer.supported, answer.refuted])
        gradient = torch.autograd.grad(supported - refuted, point)[0].double().cpu().numpy()
    return gradient / (gradient @ gradient or 1.0)


def weight_sample(model: Any) -> np.ndarray:
    """A few values of every parameter, as (parameters, values). Those of one that is offloaded are NaN."""
    sample = []
    for _, parameter in sorted(model.named_parameters()):
        places = [(2 * part + 1) * parameter.numel() // (2 * _SAMPLED) for part in range(_SAMPLED)]
        is_unknown = parameter.is_meta or not parameter.numel()
        sample.append([np.nan] * _SAMPLED if is_unknown else parameter.detach().reshape(-1)[places].float().tolist())
    return np.array(sample, np.float32)


def has_weights(model: Any, sample: np.ndarray) -> bool:
    own = weight_sample(model)
    allowed = _ROUNDING * np.abs(sample).max(axis=1, keepdims=True) + 1e-7
    return own.shape == sample.shape and not (np.abs(own - sample) > allowed).any()
