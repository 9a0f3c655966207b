"""A random-weight model of Qwen2.5-VL-7B's shape, in bf16 on one GPU, beside the plain loop. Nothing is downloaded."""

import argparse
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import transformers as tf
from PIL import Image
from tests.tiny_models import qwen_processor

from benchmarks.harness import timed
from benchmarks.loops import Rows, plain_loop, require_agreement, routeprobe_loop
from routeprobe.config.settings import ExtractionSettings, ModelSettings, parse_settings
from routeprobe.data.draw import chart_png
from routeprobe.data.prompts import Prompt, build_prompts, load_template
from routeprobe.data.sources import load_source
from routeprobe.extract.loading import choose_placement
from routeprobe.extract.tokens import PromptEncoder

TEXT = {"hidden_size": 3584, "intermediate_size": 18944, "num_hidden_layers": 28, "vocab_size": 152064}
TEXT |= {"num_attention_heads": 28, "num_key_value_heads": 4}
VISION = {"depth": 32, "hidden_size": 1280, "intermediate_size": 3420, "num_heads": 16, "out_hidden_size": 3584}
SMALL_TEXT = TEXT | {"hidden_size": 128, "intermediate_size": 64, "num_hidden_layers": 2, "vocab_size": 264}
SMALL_TEXT |= {"num_attention_heads": 1, "num_key_value_heads": 1}
SMALL_VISION = {"depth": 1, "hidden_size": 32, "intermediate_size": 32, "num_heads": 2, "out_hidden_size": 128}


def _build(is_small: bool, dtype: torch.dtype) -> tuple[Any, Any]:
    processor, ids = qwen_processor(
        tf.Qwen2_5_VLProcessor, tf.Qwen2VLVideoProcessor(), 14, 20_000 if is_small else 10**6
    )
    rope = {"rope_type": "default", "rope_theta": 1e6, "mrope_section": [16, 24, 24]}
    text = (SMALL_TEXT if is_small else TEXT) | {"rope_parameters": rope, "bos_token_id": None, "eos_token_id": None}
    config = tf.Qwen2_5_VLConfig(text_config=text, vision_config=SMALL_VISION if is_small else VISION, **ids)
    torch.manual_seed(0)
    with torch.device("cpu" if is_small else "cuda"):
        model = tf.AutoModelForImageTextToText.from_config(config, dtype=dtype).eval()
    # With an end token that can't be produced, every answer runs to its full length.
    model.generation_config.eos_token_id = model.generation_config.pad_token_id = text["vocab_size"]
    return model, processor


def _chart_prompts(count: int, folder: Path) -> list[Prompt]:
    """Twins share a chart of 1000 x 600 pixels."""
    settings = parse_settings({"dataset": {"source": "synthetic", "limit": count + 3}, "formats": ["basic_chart"]})
    dataset, images = load_source(settings, None)
    for name, chart in images.to_draw.items():
        (folder / name).write_bytes(chart_png(*chart))
        Image.open(folder / name).resize((1000, 600)).save(folder / name)
    return build_prompts(dataset, "basic_chart", load_template(settings.prompts, "basic_chart"), seed=0)[:count]


def _measured(name: str, loop: Callable[[], Rows], is_small: bool) -> tuple[Rows, float]:
    if not is_small:
        torch.cuda.reset_peak_memory_stats()
    rows, seconds = timed(loop)
    peak = "" if is_small else f", peak {torch.cuda.max_memory_allocated() / 1e9:.1f} GB"
    print(f"{name}: {len(rows) / seconds:.3f} claims/s over {len(rows)} claims{peak}", flush=True)
    return rows, len(rows) / seconds


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--small", action="store_true", help="a tiny model and a few claims on the CPU")
    parser.add_argument("--plain-claims", type=int, default=12, help="how many claims the slow plain loop is timed on")
    options = parser.parse_args(arguments)
    claims, new_tokens = (4, 4) if options.small else (162, 256)
    placement = choose_placement(
        "the benchmark", ModelSettings(checkpoint="none", layers=28, gpus=int(not options.small)), ExtractionSettings()
    )
    model, processor = _build(options.small, getattr(torch, placement.dtype))
    with tempfile.TemporaryDirectory() as folder:
        prompts = _chart_prompts(claims, Path(folder))
        encoder = PromptEncoder(processor, model.config.image_token_id, {}, Path(folder))
        routeprobe_loop(model, encoder, prompts[:1], 2, placement)
        ours, rate = _measured(
            "routeprobe", lambda: routeprobe_loop(model, encoder, prompts, new_tokens, placement), options.small
        )
        sample = prompts[: options.plain_claims]
        theirs, slower = _measured("plain loop", lambda: plain_loop(model, encoder, sample, new_tokens), options.small)
    gap = require_agreement(ours, theirs, 1e-4 if options.small else 0.1)
    device = "the CPU" if options.small else torch.cuda.get_device_name()
    print(f"{rate / slower:.1f} times faster on {device}; states and attention within {gap:.1e} of the plain loop's")


if __name__ == "__main__":
    main()
