"""One pass over what follows some claims' openings gives their states, attention and forced answer."""

from collections.abc import Sequence

import torch
from torch import Tensor

from routeprobe.extract.capture import (
    image_attention,
    keeping_attention,
    pooled_states,
    pooling_members,
    summing_states,
)
from routeprobe.extract.openings import Openings
from routeprobe.model.attention_maps import attention_map
from routeprobe.model.families import label_logits
from routeprobe.model.hooks import on_states
from routeprobe.model.reader import Reader
from routeprobe.model.slots import Slots
from routeprobe.model.tokens import Encoded, ForcedAnswer


def forced_length(answer: ForcedAnswer) -> int:
    """The places that a forced answer takes in a slot."""
    return len(answer.shared) + max(map(len, answer.endings)) - 1


def read_claims(
    slots: Slots, first: int, openings: Openings, batch: Sequence[Encoded]
) -> tuple[list[dict[str, Tensor]], Tensor]:
    """Read prompts into the slots from `first` on. Gives each one's measures, and the next token's logits."""
    reader, answer = slots.reader, slots.reader.encoder.forced_answer
    starts, opening_sums = zip(*(_open(slots, first + n, openings, one) for n, one in enumerate(batch)), strict=True)
    # The forced answer rides along, as far as Supported's last token.
    forced = [*answer.shared, *answer.endings[0][:-1]]
    tokens, places, members = _lay_out(reader, batch, starts, forced)
    last = -1 - len(forced)
    at_answer: list[Tensor] = []

    def keep(layer: int, states: Tensor) -> None:
        at_answer.append(states[:, last + len(answer.shared)].to(reader.model.device, copy=True))

    with summing_states(reader, members) as sums, keeping_attention(reader, last) as rows, on_states(reader, keep):
        logits = slots.read(first, tokens, places, int(places.max()) + 1, len(forced) + 1)
    answer_logits = logits[:, len(answer.shared) :]
    margins = _margin(slots, first, batch, answer_logits).cpu()
    lenses = _logit_lens(reader, torch.stack(at_answer, dim=1), answer_logits[:, 0]).cpu()
    totals, attention = (torch.stack(opening_sums) + torch.stack(sums, dim=2)).cpu(), torch.stack(rows, dim=1).cpu()
    claims = [
        _reduce(reader, encoded, totals[n], attention[n, :, : encoded.length])
        | {"margin": margins[n], "lens": lenses[n]}
        for n, encoded in enumerate(batch)
    ]
    return claims, logits[:, 0]


def _open(slots: Slots, slot: int, openings: Openings, encoded: Encoded) -> tuple[int, Tensor]:
    opening = openings(encoded)
    slots.fill(slot, opening.context)
    return opening.context.length, opening.sums


def _lay_out(
    reader: Reader, batch: Sequence[Encoded], starts: Sequence[int], forced: list[int]
) -> tuple[Tensor, Tensor, Tensor]:
    """Each row's tokens from its start on, their places, and the poolings that they count in.

    Rows end together. A shorter one is padded with copies of its first token at that token's own place, which write
    the same keys and values, and count in no pooling.
    """
    width = max(encoded.length - start for encoded, start in zip(batch, starts, strict=True))
    tokens, places, members = [], [], []
    for encoded, start in zip(batch, starts, strict=True):
        ids = encoded.inputs["input_ids"][0]
        counted = torch.arange(encoded.length - width, encoded.length + len(forced))
        places.append(counted.clamp(min=start))
        tokens.append(torch.cat([ids, ids.new_tensor(forced)])[places[-1]])
        own = pooling_members(ids == reader.encoder.image_token_id)[:, start:]
        members.append(torch.nn.functional.pad(own, (width - own.shape[1], len(forced))))
    return torch.stack(tokens), torch.stack(places), torch.stack(members)


def _reduce(reader: Reader, encoded: Encoded, sums: Tensor, attention: Tensor) -> dict[str, Tensor]:
    is_image = encoded.inputs["input_ids"][0] == reader.encoder.image_token_id
    found = pooled_states(sums, is_image)
    found |= {"tokens/total": torch.tensor(encoded.length), "tokens/image": is_image.sum()}
    if is_image.any():
        found |= image_attention(attention, is_image)
        found |= attention_map(reader.model.config.model_type, reader.encoder, encoded, attention[:, is_image])
    return found


def _margin(slots: Slots, first: int, batch: Sequence[Encoded], for_supported: Tensor) -> Tensor:
    """As `Reader.margin`, given the logits that predict each of Supported's tokens."""
    shared, (supported, refuted) = slots.reader.encoder.forced_answer
    for_refuted = for_supported[:, :1]
    if count := len(refuted) - 1:
        places = torch.tensor([[encoded.length + len(shared)] for encoded in batch]) + torch.arange(count)
        later = slots.read(first, torch.tensor([refuted[:-1]] * len(batch)), places, int(places.max()) + 1, count)
        for_refuted = torch.cat([for_refuted, later], dim=1)
    return _log_probability(for_supported, supported) - _log_probability(for_refuted, refuted)


def _log_probability(logits: Tensor, tokens: list[int]) -> Tensor:
    return logits.log_softmax(-1)[:, range(len(tokens)), tokens].sum(-1)


def _logit_lens(reader: Reader, states: Tensor, logits: Tensor) -> Tensor:
    """By layer, the logit gap between the labels' first tokens. NaN where the head alone is not the model's output."""
    tokens = [ending[0] for ending in reader.encoder.forced_answer.endings]
    lens = label_logits(reader.model, reader.final_norm(states), tokens).to(logits.device)
    tolerance = max(4 * torch.finfo(states.dtype).eps, 1e-3)
    if not torch.allclose(lens[:, -1], logits[:, tokens], rtol=tolerance, atol=tolerance):
        return torch.full_like(lens[..., 0], torch.nan)
    return lens[..., 0] - lens[..., 1]
