"""Put one run's states into another at each layer, and read the forced answer."""

from collections import defaultdict, deque
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from routeprobe.causal.sweep import in_chunks, tokens_from
from routeprobe.data.prompts.building import Prompt
from routeprobe.model.hooks import on_states
from routeprobe.model.loading.load import Placement
from routeprobe.model.reader import Context, Reader
from routeprobe.model.tokens import Encoded


def patcher(
    prompts: Sequence[Prompt], references: Sequence[Prompt], layers: Sequence[int]
) -> Callable[[Reader, Encoded, Placement], dict[str, Tensor]]:
    """`references` are the same claims in the reference format."""
    by_id, twins = {prompt.claim_id: prompt for prompt in references}, find_twins(prompts)

    def patch(reader: Reader, chart: Encoded, placement: Placement) -> dict[str, Tensor]:
        twin, encode = twins.get(chart.prompt.claim_id), reader.encoder.encode
        donors = encode(by_id[chart.prompt.claim_id]), twin and encode(twin)
        return _patch_claim(reader, chart, *donors, torch.tensor(layers), placement)

    return patch


def find_twins(prompts: Sequence[Prompt]) -> dict[str, Prompt]:
    """By claim id, the prompt of its group with the same words, another chart and the opposite label."""
    by_wording = {(prompt.group, prompt.parts, prompt.label): prompt for prompt in prompts}
    twins = {prompt: by_wording.get((prompt.group, prompt.parts, 1 - prompt.label)) for prompt in prompts}
    return {prompt.claim_id: twin for prompt, twin in twins.items() if twin and twin.image != prompt.image}


def _patch_claim(
    reader: Reader, chart: Encoded, table: Encoded, twin: Encoded | None, layers: Tensor, placement: Placement
) -> dict[str, Tensor]:
    context, _ = reader.prefill(reader.collate([chart]))
    results = {"margin": reader.margin(context)[0], "has_twin": torch.tensor(False)}
    results["margin_donor/table"], results["margin_patched/table"] = patch_last_token(
        reader, chart, context, table, layers, placement
    )
    results["margin_donor/twin"], results["margin_patched/twin"] = torch.zeros(()), torch.zeros(len(layers))
    # States can be exchanged only between images that take up the same tokens.
    if twin is not None and torch.equal(twin.inputs["input_ids"], chart.inputs["input_ids"]):
        results["has_twin"] = torch.tensor(True)
        results["margin_donor/twin"], results["margin_patched/twin"] = patch_image(
            reader, chart, context, twin, layers, placement
        )
    return results


def patch_last_token(
    reader: Reader, recipient: Encoded, context: Context, donor: Encoded, layers: Tensor, placement: Placement
) -> tuple[Tensor, Tensor]:
    """The donor's margin, and by layer the recipient's with the donor's last-token and forced-answer states."""
    donor_context, _ = reader.prefill(reader.collate([donor]))
    donor_context.rewind(donor.length - 1)
    recorded: dict[int, list[Tensor]] = defaultdict(list)
    with on_states(reader, lambda layer, states: recorded[layer].append(states)):
        donor_margin = reader.margin(donor_context, tokens_from(donor, -1))[0]

    def run(chunk: Tensor) -> Tensor:
        # A margin takes several passes, which come in the same order for donor and recipient.
        passes = {layer: deque(states) for layer, states in recorded.items()}

        def patch(layer: int, states: Tensor) -> Tensor:
            return torch.where((chunk == layer).to(states.device)[:, None, None], passes[layer].popleft(), states)

        with on_states(reader, patch):
            return reader.margin(context.copies(len(chunk), recipient.length - 1), tokens_from(recipient, -1))

    return donor_margin, in_chunks(layers, run, recipient, recipient.length - 1, placement)


def patch_image(
    reader: Reader, recipient: Encoded, context: Context, donor: Encoded, layers: Tensor, placement: Placement
) -> tuple[Tensor, Tensor]:
    """The donor's margin, and by layer the recipient's with the donor's image-token states.

    Nothing before the image differs, so from the patched layer on its states stay the donor's. The text after it
    therefore reads the donor's keys and values in those layers, and no image token has to run again.
    """
    donor_context, _ = reader.prefill(reader.collate([donor]))
    stop = recipient.evidence.stop

    def run(chunk: Tensor) -> Tensor:
        mixed = context.copies(len(chunk), stop)
        for number, (own, given) in enumerate(zip(mixed.cache.layers, donor_context.cache.layers, strict=True)):
            patched = (chunk <= number).to(own.keys.device)
            own.keys[patched], own.values[patched] = given.keys[:, :, :stop], given.values[:, :, :stop]
        return reader.margin(mixed, tokens_from(recipient, stop))

    return reader.margin(donor_context)[0], in_chunks(layers, run, recipient, stop, placement)
