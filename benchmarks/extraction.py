"""SmolVLM-256M on SciTab: extraction's speed, memory and scaling, and the cost of a knockout sweep."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import torch

from benchmarks.harness import MODEL, Bench, Seconds, planned, require, run_tasks, timed, with_peak_gb
from benchmarks.loops import Rows, nnsight_loop, plain_loop, require_agreement, routeprobe_loop
from routeprobe.causal.knockout import knock_out, sliding_windows
from routeprobe.config.settings import ExtractionSettings
from routeprobe.data.prepare import Prepare, prepared_dataset
from routeprobe.data.prompts.building import Prompt
from routeprobe.data.sources.download import Download
from routeprobe.extract.checked_run import open_encoder
from routeprobe.extract.tasks import Fetch, Measure
from routeprobe.model.loading.checkpoints import locate, open_checkpoint
from routeprobe.model.loading.load import Placement, choose_placement, load_model
from routeprobe.model.reader import Reader
from routeprobe.model.tokens import PromptEncoder

SAMPLE, NEW_TOKENS = 20, 64


def _load(bench: Bench, condition: str) -> tuple[Any, PromptEncoder, Placement, list[Prompt]]:
    """The model, and its prompts for a sample of SciTab's groups."""
    config = bench.real_config | {"output": str(bench.scratch / "sample"), "formats": ["table", "basic_chart"]}
    config |= {"dataset": config["dataset"] | {"limit": SAMPLE}, "diagnosis": {"enabled": False}}
    run_tasks(plan := planned(config), Download, Prepare)
    run = next(one.run for one in plan.runs.distinct if one.run.condition.name == condition)
    checkpoint = open_checkpoint(MODEL, run.entry, locate(MODEL, run.entry))
    placement = choose_placement(MODEL, run.entry, ExtractionSettings(device="cpu"))
    [prompts] = run.prompts(prepared_dataset(plan.output))
    return load_model(MODEL, checkpoint, placement), open_encoder(run, checkpoint, run.images), placement, prompts


def beside_plain_loop(bench: Bench) -> Iterator[str]:
    """Time extraction with responses beside a plain loop over the claims."""
    yield _beside(bench, NEW_TOKENS, lambda *work: plain_loop(*work, NEW_TOKENS))


def beside_nnsight(bench: Bench) -> Iterator[str]:
    """Time extraction without responses beside nnsight."""
    yield _beside(bench, 0, nnsight_loop)


def _beside(bench: Bench, new_tokens: int, baseline: Callable[..., Rows]) -> str:
    model, encoder, placement, prompts = _load(bench, "basic_chart")
    routeprobe_loop(model, encoder, prompts[:1], 1, placement)  # Reads the weights from disk.
    ours, seconds = timed(routeprobe_loop, model, encoder, prompts, new_tokens, placement)
    theirs, slower = timed(baseline, model, encoder, prompts)
    return (
        f"{len(prompts)} claims on {len({prompt.image for prompt in prompts})} charts: {seconds} against {slower}, "
        f"{slower.cpu / seconds.cpu:.2f}x, within {require_agreement(ours, theirs, 1e-4):.0e}"
    )


def _long_prompt(bench: Bench, is_plain: bool) -> Rows:
    model, encoder, placement, (prompt, *_) = _load(bench, "basic_chart")
    prompts = [prompt._replace(parts=(*prompt.parts, ("template", " data" * (4000 - encoder.lengths([prompt])[0]))))]
    return (
        plain_loop(model, encoder, prompts, 2) if is_plain else routeprobe_loop(model, encoder, prompts, 2, placement)
    )


def memory(bench: Bench) -> Iterator[str]:
    """Compare peak memory on a long prompt with the plain loop's, which needs about 21 GB."""
    (ours, peak), (theirs, higher) = (with_peak_gb(_long_prompt, bench, is_plain) for is_plain in (False, True))
    require_agreement(ours, theirs, 1e-4)
    yield f"{ours[0]['tokens/total']} tokens: {peak:.2f} GB against {higher:.2f} GB, or {peak / higher:.0%}"


def _whole_job(folder: Path, claims: int) -> Seconds:
    config = {"output": str(folder), "dataset": {"source": "synthetic", "limit": claims}, "formats": ["table"]}
    plan = planned(config | {"models": [MODEL], "generation": {"max_new_tokens": 4}})
    run_tasks(plan, Prepare, Fetch)
    run = next(one.run for one in plan.runs.distinct if one.run.condition.name == "claim_only")
    return timed(Measure(output=folder, runs=[run]).run, run.file)[1]


def scaling(bench: Bench) -> Iterator[str]:
    """Time a whole job, with its peak memory, at two numbers of claims."""
    for claims in (16, 160):
        seconds, peak = with_peak_gb(_whole_job, bench.scratch / f"scaling-{claims}", claims)
        yield f"a claim-only job of {claims} claims: {seconds}, peak {peak:.2f} GB"


@torch.inference_mode()
def knockout(bench: Bench) -> Iterator[str]:
    """Time a knockout sweep beside a whole pass for each of its windows."""
    for condition in ("basic_chart", "table"):
        model, encoder, placement, prompts = _load(bench, condition)
        reader, encoded = Reader(model, encoder), encoder.encode(prompts[0])
        windows = sliding_windows(len(reader.layers), 5, 2)
        answer = torch.tensor([encoder.forced_answer.shared])
        whole = {
            **encoded.inputs,
            "input_ids": torch.cat([encoded.inputs["input_ids"], answer], 1),
            "attention_mask": None,
        }
        one_pass = min(timed(partial(model, **whole, logits_to_keep=1))[1].cpu for _ in range(3))
        swept, seconds = timed(knock_out, reader, encoded, windows, placement)
        unblocked = reader.margin(reader.prefill(reader.collate([encoded]))[0])
        require(
            abs(swept["margin_unblocked/claim_to_evidence"] - unblocked) < 1e-3, "an empty knockout moved the margin"
        )
        yield (
            f"{condition}, 3 x {len(windows)} windows: {seconds} against {3 * len(windows) * one_pass:.1f} CPU s "
            f"for a whole pass each (from one pass), {seconds.cpu / (3 * len(windows) * one_pass):.0%} of the cost"
        )
