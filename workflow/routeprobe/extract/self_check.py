"""For a model that the tests don't cover: compare each fast path with a plain pass, and keep those that agree."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from routeprobe.core.errors import InputError
from routeprobe.data.prompts.building import Prompt
from routeprobe.extract.claim_pass import forced_length, read_claims
from routeprobe.extract.openings import Openings
from routeprobe.model.attention import IMPLEMENTATION
from routeprobe.model.batching import with_room
from routeprobe.model.cache import skipping
from routeprobe.model.families import is_tested
from routeprobe.model.fast_paths import FastPath
from routeprobe.model.image_features import on_model
from routeprobe.model.reader import Reader
from routeprobe.model.sites import Site
from routeprobe.model.slow_paths import plain_logits
from routeprobe.model.tokens import Encoded, PromptEncoder

_TOLERANCES = {torch.float32: 1e-3, torch.bfloat16: 0.1}
_REPLY = "It is so."

_Trial = Callable[[Reader, Sequence[Encoded], list[int]], Tensor]
"""Gives the logits after each prompt and after each token of a reply: (prompts, 1 + tokens, vocabulary)."""


def checked_reader(
    name: str, model: Any, encoder: PromptEncoder, prompts: Sequence[Prompt], feature_folder: Path | None = None
) -> Reader:
    """Return a reader whose fast paths are known to be right for such prompts. Print a note on each that is not."""
    reader = Reader(model, encoder, feature_folder)
    if not is_tested(model.config):
        # Images take the more ways to go wrong, and the longest beside the shortest takes padding.
        alike = [prompt for prompt in prompts if prompt.image] or prompts
        by_length = sorted(zip(encoder.lengths(alike), alike, strict=True))
        for note in require_faithful(name, reader, [encoder.encode(by_length[end][1]) for end in (-1, 0)]):
            print(f"routeprobe: {note}", flush=True)
    return reader


@torch.inference_mode()
def require_faithful(name: str, reader: Reader, batch: Sequence[Encoded]) -> list[str]:
    """Turn off each fast path that changes these prompts' logits, and return a note on each.

    A model is refused if they still differ from a plain pass with every fast path off.
    """
    return with_room(len(batch), lambda size: _keep_faithful(name, reader, batch[:size]))


def _keep_faithful(name: str, reader: Reader, batch: Sequence[Encoded]) -> list[str]:
    reply = reader.encoder.tokenizer.encode(_REPLY, add_special_tokens=False)[:4]
    try:
        expected = torch.cat([_plain(reader.model, encoded, reply) for encoded in batch])
    except torch.OutOfMemoryError:
        raise
    except Exception as error:  # A model's own code can raise anything.
        raise InputError(f"{name} can't be measured: its own forward pass fails ({_in_short(error)})") from None
    if not expected.isfinite().all():
        raise InputError(f"{name}: a plain forward pass gives non-finite logits. Check the weights and the dtype.")

    def fault(trial: _Trial) -> str | None:
        try:
            found = trial(reader, batch, reply)
            gap = float(((found - expected).norm(dim=-1) / (expected - expected.mean(-1, True)).norm(dim=-1)).max())
        except torch.OutOfMemoryError:
            raise
        except InputError as error:
            return str(error).removeprefix("this model can't be measured: ")
        except Exception as error:
            return f"it fails with {_in_short(error)}"
        return None if gap <= _TOLERANCES[reader.model.dtype] else f"the logits differ by {gap:.1%} from a plain pass"

    reader.fast_paths, notes = set(), []
    if why := fault(_in_slots):
        raise InputError(f"{name} can't be measured, even with every fast path off: {why}")
    for path, trial in _TRIALS.items():
        reader.fast_paths.add(path)
        lacks_cache = path in (FastPath.SLOTS, FastPath.SKIPPING) and FastPath.CACHE not in reader.fast_paths
        if why := "it needs the cache" if lacks_cache else fault(trial):
            reader.fast_paths.remove(path)
            notes.append(f"{name}: {path} is turned off, as {why}. The results stay right, and take longer.")
    return notes


def _in_short(error: Exception) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split())[:160].rstrip('.')}"


def _plain(model: Any, encoded: Encoded, reply: list[int]) -> Tensor:
    """With the model's own attention, too."""
    inputs = on_model(model, encoded.inputs)
    tokens = torch.cat([inputs["input_ids"], inputs["input_ids"].new_tensor([reply])], dim=1)
    decoder = model.get_decoder()
    decoder.set_attn_implementation("sdpa" if decoder._supports_sdpa else "eager")
    try:
        return plain_logits(model, inputs, tokens, 1 + len(reply))
    finally:
        decoder.set_attn_implementation(IMPLEMENTATION)


def _read_on(reader: Reader, batch: Sequence[Encoded], reply: list[int]) -> Tensor:
    contexts = (reader.prefill(reader.collate([encoded]))[0] for encoded in batch)
    return torch.cat([torch.cat([one.logits[:, None], one.peek(reply)], dim=1) for one in contexts])


def _in_branches(reader: Reader, batch: Sequence[Encoded], reply: list[int]) -> Tensor:
    """As interventions do: go back in a padded batch, and read on in several rows."""
    found = []
    for prompts in [batch] if reader.pads else [[encoded] for encoded in batch]:
        context, _ = reader.prefill(reader.collate(prompts))
        branch = context.branch(context.length - 2, rows=max(2, len(prompts)))
        logits = torch.cat([branch.read(context.tokens[:, -2:])[:, None], branch.peek(reply)], dim=1)
        found.append(logits[-len(prompts) :])
    return torch.cat(found)


def _in_slots(reader: Reader, batch: Sequence[Encoded], reply: list[int]) -> Tensor:
    """As extraction does, and then as decoding does."""
    forced = forced_length([reader.encoder.forced(encoded.prompt) for encoded in batch])
    slots, found = reader.slots(len(batch), max(encoded.length for encoded in batch) + forced + len(reply)), []
    for first in range(0, len(batch), slots.count):
        _, logits = read_claims(slots, 0, Openings(reader), batch[first : first + slots.count])
        steps = [slots.step(torch.full((len(logits), 1), token, device=logits.device)) for token in reply]
        found.append(torch.stack([logits, *steps], dim=1))
    return torch.cat(found)


def _skipping(reader: Reader, batch: Sequence[Encoded], reply: list[int]) -> Tensor:
    """As the repairs do: start from a recorded layer."""
    layer = min(reader.skippable, len(reader.layers) - 1)
    with reader.hooks.record([(Site.LAYER_OUTPUT, layer)]) as recorded:
        _read_on(reader, batch, reply)
    passes = iter(recorded[Site.LAYER_OUTPUT, layer])
    with skipping(reader.layers, layer), reader.hooks.visit(Site.LAYER_OUTPUT, lambda *_: next(passes), [layer]):
        return _read_on(reader, batch, reply)


_TRIALS: dict[FastPath, _Trial] = {
    FastPath.IMAGE_FEATURES: _read_on,
    FastPath.CACHE: _in_branches,
    FastPath.SLOTS: _in_slots,
    FastPath.SKIPPING: _skipping,
}
