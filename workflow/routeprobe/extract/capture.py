"""Reduce states and attention on the device, layer by layer, so that no state per token is kept."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

from routeprobe.config.poolings import POOLINGS
from routeprobe.core.errors import InputError
from routeprobe.model.attention import observing
from routeprobe.model.reader import Reader
from routeprobe.model.sites import Site


def pooling_members(is_image: Tensor) -> Tensor:
    """Return which of one prompt's tokens each pooling averages: (poolings, tokens)."""
    is_last = torch.arange(len(is_image)) == len(is_image) - 1
    masks = torch.ones_like(is_image)[None], is_image[None], is_last[None]
    return torch.cat([pooling.members(*masks) for pooling in POOLINGS])


def pooled_states(sums: Tensor, is_image: Tensor) -> dict[str, Tensor]:
    """Return one claim's means by dataset name, from its sums: (poolings, layers + 1, width)."""
    counts = pooling_members(is_image).sum(1)
    return {
        f"hidden/{pooling.name}": total / count
        for pooling, total, count in zip(POOLINGS, sums, counts, strict=True)
        if is_image.any() or not pooling.needs_image
    }


@contextmanager
def summing_states(reader: Reader, members: Tensor) -> Iterator[list[Tensor]]:
    """Sum one pass's states over `members`, (batch, poolings, tokens). Each layer adds (batch, poolings, width)."""
    weights = members.to(reader.model.device, torch.float32)
    sums: list[Tensor] = []

    def add(layer: int, states: Tensor) -> None:
        if states.shape[:-1] != weights[:, 0].shape:
            raise InputError("this model can't be measured: its decoder does not hold one state per token")
        if layer == len(reader.layers):
            states = reader.hooks.final_norm(states)  # As Transformers returns the last layer.
        sums.append((weights.to(states.device) @ states.float()).to(weights.device))

    with reader.hooks.visit(Site.LAYER_OUTPUT, add):
        yield sums
    _require_once_a_layer(len(sums) - 1, len(reader.layers))


@contextmanager
def keeping_attention(reader: Reader, query: int) -> Iterator[list[Tensor]]:
    """Keep one query's attention in one pass. Each layer adds (batch, keys), which is NaN for a recurrent one."""
    device = reader.model.device
    rows: list[Tensor] = []
    with observing(lambda row: rows.append(row.to(device)), query):
        yield rows
    _require_once_a_layer(len(rows), len(reader.hooks.attending))
    for layer in reader.hooks.recurrent:
        rows.insert(layer - 1, torch.full_like(rows[0], torch.nan))


def _require_once_a_layer(count: int, layers: int) -> None:
    if count != layers:
        raise InputError("this model can't be measured: not every layer runs softmax attention exactly once")


def image_attention(rows: Tensor, is_image: Tensor) -> dict[str, Tensor]:
    """Return one claim's measures of attention to its image, each (layers,), from weights of (layers, tokens).

    Gini and CV are NaN where a sliding window hides the whole image.
    """
    rows = rows.double()
    image = rows[:, is_image]
    count, mass = image.shape[1], image.sum(1)
    ranks = torch.arange(1, count + 1)
    mass_without_first = rows[:, 1:][:, is_image[1:]].sum(1) / rows[:, 1:].sum(1)
    measures = {
        "image_mass": mass,
        "image_ratio": mass / is_image.double().mean(),
        "image_ratio_no_sink": mass_without_first / is_image[1:].double().mean(),
        "gini": ((2 * ranks - count - 1) * image.sort().values).sum(1) / (count * mass),
        "cv": image.std(1, correction=0) / image.mean(1),
    }
    return {f"attention/{name}": values.float() for name, values in measures.items()}
