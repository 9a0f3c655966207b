"""A random-weight model of Qwen2.5-VL-7B's shape, in bf16 on one GPU, beside two baselines. Nothing is downloaded."""

import argparse
import tempfile
from collections.abc import Callable
from pathlib import Path

import torch

from benchmarks.harness import timed
from benchmarks.loops import Rows, fair_loop, plain_loop, require_agreement, routeprobe_loop
from benchmarks.workloads import QWEN_7B, QWEN_TINY, chart_prompts, random_qwen
from routeprobe.config.models import ModelSettings
from routeprobe.config.settings import ExtractionSettings
from routeprobe.model.loading.load import choose_placement
from routeprobe.model.tokens import PromptEncoder


def _measured(name: str, loop: Callable[[], Rows], is_small: bool, over: str = "over") -> tuple[Rows, float]:
    if not is_small:
        torch.cuda.reset_peak_memory_stats()
    rows, (_, seconds) = timed(loop)
    peak = "" if is_small else f", peak {torch.cuda.max_memory_allocated() / 1e9:.1f} GB"
    print(f"{name}: {len(rows) / seconds:.3f} claims/s {over} {len(rows)} claims{peak}", flush=True)
    return rows, len(rows) / seconds


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--small", action="store_true", help="a tiny model and a few claims on the CPU")
    parser.add_argument("--plain-claims", type=int, default=12, help="how many claims the slow plain loop is timed on")
    parser.add_argument("--per-chart", type=int, default=4, choices=(1, 2, 4), help="how many claims share a chart")
    parser.add_argument("--batch-size", type=int, help="for routeprobe and the fair baseline; lower it on a small GPU")
    options = parser.parse_args(arguments)
    small = options.small
    claims, new_tokens, shape, pixels = (4, 4, QWEN_TINY, 20_000) if small else (162, 256, QWEN_7B, 10**6)
    placement = choose_placement(
        "the benchmark",
        ModelSettings(checkpoint="none", layers=28, gpus=int(not small)),
        ExtractionSettings(batch_size=options.batch_size),
    )
    with tempfile.TemporaryDirectory() as folder:
        prompts = chart_prompts(claims, options.per_chart, Path(folder))
        model, processor = random_qwen(shape, prompts, pixels, "cpu" if small else "cuda", placement.dtype)
        encoder = PromptEncoder(processor, model.config.image_token_id, {}, Path(folder))
        work = model, encoder, prompts, new_tokens
        routeprobe_loop(model, encoder, prompts[:1], 2, placement)
        ours, rate = _measured("routeprobe", lambda: routeprobe_loop(*work, placement), small)
        fair_loop(model, encoder, prompts[:1], 2, 1)
        fair = _measured("batched generate", lambda: fair_loop(*work, placement.batch_size), small, "over the same")
        sample = prompts[: options.plain_claims]
        plain = _measured("plain loop", lambda: plain_loop(model, encoder, sample, new_tokens), small)
    device = "the CPU" if small else torch.cuda.get_device_name()
    for name, (theirs, slower) in {"the plain loop": plain, "batched generate, the fair baseline": fair}.items():
        gap = require_agreement(ours, theirs, 1e-4 if small else 0.1)
        print(f"{rate / slower:.1f} times as fast as {name}, on {device}, and within {gap:.1e} of its results")


if __name__ == "__main__":
    main()
