"""One pass over what follows some claims' openings gives their states, attention and forced answer."""

from collections.abc import Sequence
from itertools import groupby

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
from routeprobe.model.cache import Slots
from routeprobe.model.forced import ForcedAnswer
from routeprobe.model.reader import Reader, label_logits
from routeprobe.model.sites import Site
from routeprobe.model.tokens import Encoded


def forced_length(answers: Sequence[ForcedAnswer]) -> int:
    """Return the number of places that forced answers take in a slot, where any of them may share a pass."""
    return max(len(one.shared) for one in answers) + max(len(end) for one in answers for end in one.endings) - 1


def read_claims(
    slots: Slots, first: int, openings: Openings, batch: Sequence[Encoded]
) -> tuple[list[dict[str, Tensor]], Tensor]:
    """Read prompts into the slots from `first` on. Return each one's measures, and the next token's logits."""
    reader = openings.reader
    answers, used = [reader.encoder.forced(one.prompt) for one in batch], range(first, first + len(batch))
    opened = [_open(slots, slot, openings, encoded) for slot, encoded in zip(used, batch, strict=True)]
    starts, opening_sums = zip(*opened, strict=True)
    rests = [encoded.inputs["input_ids"][0, start:] for encoded, start in zip(batch, starts, strict=True)]
    # The first forced answer rides along, as far as its last token.
    aheads, shared = [[*one.shared, *one.endings[0][:-1]] for one in answers], [len(one.shared) for one in answers]
    most_ahead, device, at_answer = max(map(len, aheads)), reader.model.device, []
    last = -1 - most_ahead
    parting = torch.tensor([range(len(batch)), [last + count for count in shared]], device=device)

    def keep(layer: int, states: Tensor) -> None:
        at_answer.append(states[tuple(parting.to(states.device))].to(device))

    with (
        summing_states(reader, _members(reader, batch, starts, most_ahead)) as sums,
        keeping_attention(reader, last) as rows,
        reader.hooks.visit(Site.LAYER_OUTPUT, keep),
    ):
        logits = slots.read(used, rests, aheads)
    foils = [one.endings[1][:-1] for one in answers]
    along_foils = slots.peek(used, foils, after=shared) if any(foils) else logits[:, :0]
    margins, lenses = _forced_measures(reader, answers, logits, along_foils, torch.stack(at_answer, dim=1))
    totals, attention = (torch.stack(opening_sums) + torch.stack(sums, dim=2)).cpu(), torch.stack(rows, dim=1).cpu()
    claims = [
        _reduce(reader, encoded, totals[n], attention[n, :, : encoded.length])
        | {"margin": margins[n], "lens": lenses[n]}
        for n, encoded in enumerate(batch)
    ]
    return claims, logits[:, 0]


def _forced_measures(
    reader: Reader, answers: Sequence[ForcedAnswer], logits: Tensor, along_foils: Tensor, states: Tensor
) -> tuple[Tensor, Tensor]:
    """The margins, (batch,), and the lenses, (batch, layers + 1). Claims all have one answer, and so go together."""
    margins, lenses = [], []
    for answer, alike in groupby(range(len(answers)), answers.__getitem__):
        start, *others = alike
        rows, shared = slice(start, start + 1 + len(others)), len(answer.shared)
        margins.append(forced_margin(answer, logits[rows, shared:], along_foils[rows]))
        lenses.append(_logit_lens(reader, answer, states[rows], logits[rows, shared]))
    return torch.cat(margins).cpu(), torch.cat(lenses).cpu()


def forced_margin(answer: ForcedAnswer, logits: Tensor, along_foil: Tensor) -> Tensor:
    """Return the margins, (batch,). `logits` are those after the shared tokens, and then along the first answer."""

    def peek(tokens: list[int]) -> Tensor:
        return (logits[:, 1:] if tokens == answer.endings[0][:-1] else along_foil)[:, : len(tokens)]

    return answer.margin(logits[:, 0], peek)


def _open(slots: Slots, slot: int, openings: Openings, encoded: Encoded) -> tuple[int, Tensor]:
    opening = openings(encoded)
    slots.fill(slot, opening.context)
    return opening.context.length, opening.sums


def _members(reader: Reader, batch: Sequence[Encoded], starts: Sequence[int], ahead: int) -> Tensor:
    """The poolings that the pass's tokens count in: (batch, poolings, tokens). Padding and those ahead are in none."""
    own = [
        pooling_members(encoded.inputs["input_ids"][0] == reader.encoder.image_token_id)[:, start:]
        for encoded, start in zip(batch, starts, strict=True)
    ]
    width = max(members.shape[1] for members in own)
    return torch.stack([torch.nn.functional.pad(members, (width - members.shape[1], ahead)) for members in own])


def _reduce(reader: Reader, encoded: Encoded, sums: Tensor, attention: Tensor) -> dict[str, Tensor]:
    is_image = encoded.inputs["input_ids"][0] == reader.encoder.image_token_id
    found = pooled_states(sums, is_image)
    found |= {"tokens/total": torch.tensor(encoded.length), "tokens/image": is_image.sum()}
    if is_image.any():
        found |= image_attention(attention, is_image)
        if (views := reader.family.views(reader.encoder, encoded, int(is_image.sum()))) is not None:
            # A map lies over one image.
            found["attention/map"] = attention_map(
                [] if encoded.prompt.further_images else views, attention[:, is_image]
            )
    return found


def _logit_lens(reader: Reader, answer: ForcedAnswer, states: Tensor, logits: Tensor) -> Tensor:
    """By layer, the logit gap between the endings' first tokens. NaN where the head alone is not the model's output."""
    tokens = [ending[0] for ending in answer.endings]
    lens = label_logits(reader.model, reader.hooks.final_norm(states), tokens).to(logits.device)
    tolerance = max(4 * torch.finfo(states.dtype).eps, 1e-3)
    if not torch.allclose(lens[:, -1], logits[:, tokens], rtol=tolerance, atol=tolerance):
        return torch.full_like(lens[..., 0], torch.nan)
    return lens[..., 0] - lens[..., 1]
