"""The search for heads beside nnsight's loop over them, and the floor beside bfloat16's real rounding."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from benchmarks.harness import MODEL, Bench, planned, require, run_tasks, timed
from routeprobe.causal.floor import null_edits
from routeprobe.causal.head_search import chosen_heads, search_heads
from routeprobe.causal.sweep import edited_margins
from routeprobe.causal.twins import sets_in
from routeprobe.config.settings import ExtractionSettings
from routeprobe.data.prepare import Prepare, prepared_dataset
from routeprobe.data.prompts.building import Prompt
from routeprobe.extract.checked_run import open_encoder
from routeprobe.model.loading.checkpoints import locate, open_checkpoint
from routeprobe.model.loading.load import Placement, choose_placement, load_model
from routeprobe.model.loading.onednn import use_onednn
from routeprobe.model.reader import Reader
from routeprobe.model.sites import Site
from routeprobe.store.saved_work import Batches

SAMPLED_RANKS = (0, 1, 15)
"""The places among the exact heads of those that nnsight patches."""
FLOOR_CLAIMS = 12


def _open(bench: Bench, format: str, claims: int, dtype: str) -> tuple[Reader, Placement, list[Prompt]]:
    """The model, and its prompts for some counterbalanced sets."""
    dataset = {"source": "comparisons", "limit": claims}
    plan = planned({"output": str(bench.scratch / format), "dataset": dataset, "models": [MODEL], "formats": [format]})
    run_tasks(plan, Prepare)
    run = next(one.run for one in plan.runs.distinct if one.run.condition.name == format)
    checkpoint = open_checkpoint(MODEL, run.entry, locate(MODEL, run.entry))
    placement = choose_placement(MODEL, run.entry, ExtractionSettings(device="cpu"))._replace(dtype=dtype)
    reader = Reader(load_model(MODEL, checkpoint, placement), open_encoder(run, checkpoint, run.images))
    return reader, placement, run.prompts(prepared_dataset(plan.output))[0]


class _NnsightPrompt:
    """A prompt with each forced answer, as a batch of two. Its image is encoded once, outside the timing."""

    def __init__(self, reader: Reader, wrapped: Any, prompt: Prompt) -> None:
        encoded, (shared, self._endings) = reader.encoder.encode(prompt), reader.encoder.forced_answer
        with reader.hooks.record([(Site.LAYER_INPUT, 1)]) as recorded:
            reader.prefill(reader.collate([encoded]))
        answers = reader.model.get_input_embeddings()(torch.tensor([shared + end[:-1] for end in self._endings]))
        self._embeddings = torch.cat([recorded[Site.LAYER_INPUT, 1][0].expand(2, -1, -1), answers], dim=1)
        self._wrapped, self._start = wrapped, encoded.evidence.stop
        self._width = reader.model.config.text_config.head_dim

    def _trace(self) -> Any:
        return self._wrapped.trace(
            inputs_embeds=self._embeddings, use_cache=False, logits_to_keep=len(self._endings[0])
        )

    def _margin(self, logits: Tensor) -> float:
        first, second = logits.log_softmax(-1).gather(2, torch.tensor(self._endings)[..., None]).sum((1, 2))
        return float(first - second)

    def plain(self) -> tuple[float, list[Tensor]]:
        """The margin, and each layer's input to `o_proj`."""
        outputs = []
        with self._trace():
            for layer in self._wrapped.model.text_model.layers:
                outputs.append(layer.self_attn.o_proj.input.save())
            logits = self._wrapped.lm_head.output.save()
        return self._margin(logits), outputs

    def patched(self, twin_outputs: Sequence[Tensor], layer: int, head: int) -> float:
        """The margin with one head's output taken from the twin's."""
        part = np.s_[:, self._start :, head * self._width : (head + 1) * self._width]
        with self._trace():
            self._wrapped.model.text_model.layers[layer - 1].self_attn.o_proj.input[part] = twin_outputs[layer - 1][
                part
            ]
            logits = self._wrapped.lm_head.output.save()
        return self._margin(logits)


@torch.no_grad()
def beside_nnsight(bench: Bench) -> Iterator[str]:
    """Time the whole search on one set, and a sample of nnsight's loop over all heads, whose effects must agree."""
    from nnsight import NNsight

    reader, placement, prompts = _open(bench, "basic_chart", 4, "float32")
    for prompt in prompts:
        reader.collate([reader.encoder.encode(prompt)])  # Encodes the charts, for both sides.
    saved = Batches(bench.scratch / "heads")
    [(rows, ours)], seconds = timed(lambda: list(search_heads(prompts, 0, reader, placement, saved)))
    chosen = json.loads(chosen_heads(saved)["chosen"])

    wrapped, sampled = NNsight(reader.model), [chosen["heads"][chosen["exact"][rank]] for rank in SAMPLED_RANKS]
    theirs = [_NnsightPrompt(reader, wrapped, prompts[row]) for row in sets_in(prompts)[0]]
    plain, plain_seconds = timed(lambda: [one.plain() for one in theirs])
    patched, loop_seconds = timed(
        lambda: [[one.patched(plain[row ^ 1][1], *head) for head in sampled] for row, one in enumerate(theirs)]
    )
    own, signs = np.array([margin for margin, _ in plain]), np.array([1 - 2 * prompts[row].label for row in rows])
    their_changes = np.array(patched) - own[:, None]
    changes = ours["margin_patched"] - ours["margin"][:, None]
    apart = np.abs(changes[:, SAMPLED_RANKS] - their_changes).max()
    require(apart < 1e-3, f"the patched margins differ by {apart}")
    effects = signs @ changes[:, SAMPLED_RANKS] / (signs @ (ours["margin_twin"] - ours["margin"]))
    their_effects = signs @ their_changes / (signs @ (own[[1, 0, 3, 2]] - own))
    use_onednn(reader.model, False)
    _, own_kernels = timed(lambda: [theirs[0].patched(plain[1][1], *head) for head in sampled])
    loops = own_kernels.cpu * len(theirs), loop_seconds.cpu
    alone, helped = (plain_seconds.cpu + loop * len(chosen["heads"]) / len(sampled) for loop in loops)
    yield (
        f"{len(chosen['heads'])} heads on one set: {seconds} against {alone:.0f} CPU s, {alone / seconds.cpu:.1f}x, "
        f"or {helped / seconds.cpu:.1f}x if nnsight is given oneDNN. Its times are scaled up from {len(sampled)} heads"
    )
    yield f"changes of up to {np.abs(their_changes).max():.3f} nats agree within {apart:.0e}"
    yield f"the effects are {effects}, and {their_effects} by nnsight"
    agreement = np.corrcoef(changes.ravel(), ours["margin_estimate"][:, chosen["exact"]].ravel())[0, 1]
    yield f"over claims and exact heads, the estimates have a correlation of {agreement:.3f} with the exact changes"


@torch.no_grad()
def floor(bench: Bench) -> Iterator[str]:
    """Measure the floor in both precisions, beside the distance between their margins."""
    plain = {}
    for dtype in ("float32", "bfloat16"):
        reader, placement, prompts = _open(bench, "table", FLOOR_CLAIMS, dtype)
        margins = []
        for encoded in map(reader.encoder.encode, prompts):
            context, start = reader.prefill(reader.collate([encoded]))[0], encoded.evidence.stop
            alone = edited_margins(reader, context, start, [[]], placement)
            margins.append(
                torch.cat([alone, edited_margins(reader, context, start, [[], null_edits(reader, start)], placement)])
            )
        plain[dtype], in_batch, null = torch.stack(margins).T
        yield (
            f"{dtype}, {len(prompts)} claims: the floor is {_rms(null - plain[dtype]):.2g} nats, and another batch "
            f"shape alone moves margins by {_rms(in_batch - plain[dtype]):.2g}"
        )
    yield f"bfloat16's margins are {_rms(plain['bfloat16'] - plain['float32']):.2g} nats from float32's"


def _rms(values: Tensor) -> float:
    return float(values.square().mean().sqrt())
