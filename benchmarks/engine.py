"""What sharing evidence and decoding in slots save on the CPU, and extraction beside a careful user's own code.

routeprobe runs linear layers through oneDNN, and a baseline could do so too. So each is timed both without and with it.
"""

import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.harness import Seconds, timed
from benchmarks.loops import Rows, batch_by_batch_loop, fair_loop, require_agreement, routeprobe_loop
from benchmarks.workloads import QWEN_SCALED, chart_prompts, random_qwen
from routeprobe.config.models import ModelSettings
from routeprobe.config.settings import ExtractionSettings
from routeprobe.model.loading.checkpoints import locate, open_checkpoint
from routeprobe.model.loading.load import choose_placement, load_model
from routeprobe.model.loading.onednn import has_onednn
from routeprobe.model.tokens import PromptEncoder

SMOLVLM = ModelSettings(checkpoint="HuggingFaceTB/SmolVLM-256M-Instruct", layers=30)
CPU = choose_placement("the benchmark", SMOLVLM, ExtractionSettings(device="cpu"))
# To each shipped prompt, SmolVLM answers with one word.
OPEN_QUESTION = "Someone says: {claim} What does the chart show? Explain."


def shared_evidence() -> Iterator[str]:
    """Time four claims on one large chart, without responses."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        prompts = chart_prompts(4, 4, folder)
        model, processor = random_qwen(QWEN_SCALED, prompts, 10**6, "cpu", "float32")
        work = model, PromptEncoder(processor, model.config.image_token_id, {}, folder), prompts, 0, CPU
        ours, seconds = timed(routeprobe_loop, *work)
        yield f"Qwen2.5-VL-7B's shape scaled down, image encoder included: {_sizes(ours)}"
        yield from _beside("whole prompts", ours, seconds, partial(batch_by_batch_loop, *work))

        work = *_smolvlm(folder, is_tiled=True), prompts, 0, CPU, folder / "features"
        _, at_first = timed(routeprobe_loop, *work)
        ours, seconds = timed(routeprobe_loop, *work)
        yield f"SmolVLM-256M with tiles, after {at_first.cpu - seconds.cpu:.1f} CPU s to encode them: {_sizes(ours)}"
        yield from _beside("whole prompts", ours, seconds, partial(batch_by_batch_loop, *work))


def decoding(claims: int = 24, new_tokens: int = 96) -> Iterator[str]:
    """Time responses of many lengths, on charts that are already encoded."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        prompts, (model, encoder) = chart_prompts(claims, 4, folder, OPEN_QUESTION), _smolvlm(folder)
        routeprobe_loop(model, encoder, prompts[::4], 0, CPU, folder / "features")
        work = model, encoder, prompts, new_tokens, CPU, folder / "features"
        ours, seconds = timed(routeprobe_loop, *work)
        counts = [int(row["tokens/generated"]) for row in ours]
        yield f"SmolVLM-256M: {_sizes(ours)}; responses of {min(counts)} to {max(counts)} tokens, {sum(counts)} in all"
        yield from _beside("batch by batch", ours, seconds, partial(batch_by_batch_loop, *work))


def fair_baseline(claims: int = 16, new_tokens: int = 64) -> Iterator[str]:
    """Time four claims to a chart, from pixels to responses, with the same kernels on both sides."""
    with tempfile.TemporaryDirectory() as name:
        prompts, (model, encoder) = chart_prompts(claims, 4, Path(name)), _smolvlm(Path(name))
        routeprobe_loop(model, encoder, prompts[:1], 1, CPU)  # Reads the weights from disk.
        work = model, encoder, prompts, new_tokens
        for onednn in (False, True) if has_onednn() else (False,):
            ours, seconds = timed(partial(routeprobe_loop, *work, CPU, onednn=onednn))
            theirs, slower = timed(fair_loop, *work, CPU.batch_size, onednn)
            if not onednn:
                yield f"SmolVLM-256M: {_sizes(ours)}; {sum(row['tokens/generated'] for row in ours)} tokens generated"
            yield (
                f"both {'with' if onednn else 'without'} oneDNN: {seconds} against {slower} for batched generate with "
                f"hooks: {slower.cpu / seconds.cpu:.2f}x, within {require_agreement(ours, theirs, 1e-4):.0e}"
            )


def _smolvlm(images: Path, is_tiled: bool = False) -> tuple[Any, PromptEncoder]:
    checkpoint = open_checkpoint("smolvlm", SMOLVLM, locate("smolvlm", SMOLVLM))
    options = {"do_image_splitting": is_tiled}
    encoder = PromptEncoder(checkpoint.processor, checkpoint.config.image_token_id, options, images)
    return load_model("smolvlm", checkpoint, CPU), encoder


def _sizes(rows: Rows) -> str:
    longest = max(row["tokens/total"] for row in rows)
    return f"{len(rows)} claims of up to {longest} tokens, {rows[0]['tokens/image']} of them the image's"


def _beside(name: str, ours: Rows, seconds: Seconds, baseline: Callable[..., Rows]) -> Iterator[str]:
    for onednn in (False, True) if has_onednn() else (False,):
        theirs, slower = timed(partial(baseline, onednn=onednn))
        gap, kernels = require_agreement(ours, theirs, 1e-4), ", with oneDNN too" if onednn else ""
        yield f"{seconds} against {slower} for {name}{kernels}: {slower.cpu / seconds.cpu:.2f}x, within {gap:.0e}"
