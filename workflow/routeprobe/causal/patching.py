"""Put one run's states into another at each layer, and read the forced answer."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from routeprobe.causal.floor import null_edits
from routeprobe.causal.routes import from_last_token
from routeprobe.causal.sweep import edited_margins, in_chunks, tokens_from
from routeprobe.data.prompts.building import Prompt
from routeprobe.model.cache import Context
from routeprobe.model.loading.load import Placement
from routeprobe.model.reader import Reader
from routeprobe.model.sites import Site, SiteEdit
from routeprobe.model.tokens import Encoded


def patcher(
    prompts: Sequence[Prompt], references: Sequence[Prompt], layers: Sequence[int]
) -> Callable[[Reader, Encoded, Placement], dict[str, Tensor]]:
    """Return the function that patches one of these prompts. `references` are their claims in the reference format."""
    by_id, twins = {prompt.claim_id: prompt for prompt in references}, find_twins(prompts)

    def patch(reader: Reader, chart: Encoded, placement: Placement) -> dict[str, Tensor]:
        twin, encode = twins.get(chart.prompt.claim_id), reader.encoder.encode
        donors = encode(by_id[chart.prompt.claim_id]), twin and encode(twin)
        return _patch_claim(reader, chart, *donors, layers, placement)

    return patch


def find_twins(prompts: Sequence[Prompt]) -> dict[str, Prompt]:
    """Return by claim id the prompt of its group with the same words, another chart and the opposite label."""
    by_wording = {(prompt.group, prompt.parts, prompt.label): prompt for prompt in prompts}
    twins = {prompt: by_wording.get((prompt.group, prompt.parts, 1 - prompt.label)) for prompt in prompts}
    return {prompt.claim_id: twin for prompt, twin in twins.items() if twin and twin.image != prompt.image}


def _patch_claim(
    reader: Reader, chart: Encoded, table: Encoded, twin: Encoded | None, layers: Sequence[int], placement: Placement
) -> dict[str, Tensor]:
    context, _ = reader.prefill(reader.collate([chart]))
    results = {"margin": reader.margin(context)[0], "has_twin": torch.tensor(False)}
    results["margin_donor/table"], results["margin_patched/table"] = patch_last_token(
        reader, chart, context, table, layers, placement
    )
    results["margin_donor/twin"], results["margin_patched/twin"] = torch.zeros(()), torch.zeros(len(layers))
    results["margin_null/table"] = _null_margin(reader, context, chart.length - 1, placement)
    results["margin_null/twin"] = torch.zeros(())
    # States can be exchanged only between images that take up the same tokens.
    if twin is not None and torch.equal(twin.inputs["input_ids"], chart.inputs["input_ids"]):
        results["has_twin"] = torch.tensor(True)
        results["margin_donor/twin"], results["margin_patched/twin"] = patch_image(
            reader, chart, context, twin, layers, placement
        )
        results["margin_null/twin"] = _null_margin(reader, context, chart.evidence.stop, placement)
    return results


def _null_margin(reader: Reader, context: Context, start: int, placement: Placement) -> Tensor:
    return edited_margins(reader, context, start, [null_edits(reader, start)], placement)[0]


def patch_last_token(
    reader: Reader, recipient: Encoded, context: Context, donor: Encoded, layers: Sequence[int], placement: Placement
) -> tuple[Tensor, Tensor]:
    """Return the donor's margin, and by layer the recipient's with the donor's states from the last token on."""
    donor_context, _ = reader.prefill(reader.collate([donor]))
    with reader.hooks.record((Site.LAYER_OUTPUT, layer) for layer in layers) as recorded:
        donor_margin = reader.margin(donor_context.branch(donor.length - 1), tokens_from(donor, -1))[0]
    tokens = from_last_token(recipient)

    def patch(layer: int) -> SiteEdit:
        # A margin takes several passes, which come in the same order for donor and recipient.
        passes = iter(recorded[Site.LAYER_OUTPUT, layer])
        return SiteEdit(Site.LAYER_OUTPUT, layer, tokens, lambda _: next(passes)[0])

    def run(chunk: Sequence[int]) -> Tensor:
        with reader.hooks.edit([[patch(layer)] for layer in chunk]):
            return reader.margin(context.branch(tokens.start, len(chunk)), tokens_from(recipient, -1))

    return donor_margin, in_chunks(layers, run, recipient.length, tokens.start, placement)


def patch_image(
    reader: Reader, recipient: Encoded, context: Context, donor: Encoded, layers: Sequence[int], placement: Placement
) -> tuple[Tensor, Tensor]:
    """Return the donor's margin, and by layer the recipient's with the donor's image-token states.

    Nothing before the image differs, so from the patched layer on its states stay the donor's. The text after it
    therefore reads what the model remembers of the donor in those layers, and no image token runs again.
    """
    donor_context, _ = reader.prefill(reader.collate([donor]))
    stop = recipient.evidence.stop

    def run(chunk: Sequence[int]) -> Tensor:
        mixed = context.branch(stop, len(chunk))
        mixed.take_from(donor_context, torch.tensor(chunk))
        return reader.margin(mixed, tokens_from(recipient, stop))

    return reader.margin(donor_context)[0], in_chunks(layers, run, recipient.length, stop, placement)
