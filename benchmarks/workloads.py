"""Chart claims, and random-weight models of Qwen2.5-VL's architecture, that need no study and no download."""

import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
import transformers as tf
from PIL import Image
from tests.tiny_models import qwen_processor

from routeprobe.core.files import SHIPPED
from routeprobe.data.charts.draw import chart_png
from routeprobe.data.charts.spec import chart_spec
from routeprobe.data.prompts.building import Prompt
from routeprobe.data.sources.synthetic import generate_claims

Shape = tuple[dict[str, Any], dict[str, Any]]
"""The decoder's and the image encoder's configuration."""

QWEN_7B: Shape = (
    {"hidden_size": 3584, "intermediate_size": 18944, "num_hidden_layers": 28, "vocab_size": 152064}
    | {"num_attention_heads": 28, "num_key_value_heads": 4},
    {"depth": 32, "hidden_size": 1280, "intermediate_size": 3420, "num_heads": 16},
)
# A quarter of the width and half the depth, in both parts, so that their shares of the work stay about the same.
QWEN_SCALED: Shape = (
    {"hidden_size": 896, "intermediate_size": 4736, "num_hidden_layers": 14, "vocab_size": 19008}
    | {"num_attention_heads": 7, "num_key_value_heads": 1},
    {"depth": 16, "hidden_size": 320, "intermediate_size": 855, "num_heads": 4, "fullatt_block_indexes": [7, 15]},
)
QWEN_TINY: Shape = (
    {"hidden_size": 128, "intermediate_size": 64, "num_hidden_layers": 2, "vocab_size": 1024}
    | {"num_attention_heads": 1, "num_key_value_heads": 1},
    {"depth": 1, "hidden_size": 32, "intermediate_size": 32, "num_heads": 2},
)


def chart_prompts(count: int, per_chart: int, folder: Path, user: str | None = None) -> list[Prompt]:
    """Synthetic claims on charts of 1000 x 600 pixels, in the shipped prompt unless `user` is another template."""
    system, shipped = ((SHIPPED / f"resources/prompts/{name}.txt").read_text().strip() for name in ("system", "chart"))
    before, after = (user or shipped).split("{claim}")
    claims, prompts = generate_claims(4 * (count // 4 + 1), seed=0), []
    for number, claim in enumerate(claims[:count]):
        image = f"{number // per_chart}.png"
        if number % per_chart == 0:
            drawn = chart_png(chart_spec(claim.table), "basic_chart")
            Image.open(io.BytesIO(drawn)).resize((1000, 600)).save(folder / image)
        # A set's four claims have only two wordings, so each is made distinct.
        parts = (("template", before), ("claim", f"{'ABCD'[number % 4]}. {claim.claim}"), ("template", after))
        prompts.append(Prompt(claim.id, int(claim.label == "Supported"), claim.group, True, system, parts, image))
    return prompts


def random_qwen(shape: Shape, prompts: Sequence[Prompt], pixels: int, device: str, dtype: str) -> tuple[Any, Any]:
    """The model and its processor, whose tokenizer learns the prompts' words so that they have a usual length."""
    videos = tf.Qwen2VLVideoProcessor()
    bytewise, names = qwen_processor(tf.Qwen2_5_VLProcessor, videos, 14, pixels)
    texts = [f"system user assistant\n{p.system}\n{''.join(text for _, text in p.parts)}" for p in prompts]
    tokenizer = bytewise.tokenizer.train_new_from_iterator(texts, 1000, show_progress=False)
    processor = tf.Qwen2_5_VLProcessor(bytewise.image_processor, tokenizer, videos, bytewise.chat_template)
    ids = {name: tokenizer.convert_tokens_to_ids(bytewise.tokenizer.decode(old)) for name, old in names.items()}
    rope = {"rope_type": "default", "rope_theta": 1e6, "mrope_section": [16, 24, 24]}
    text = shape[0] | {"rope_parameters": rope, "bos_token_id": None, "eos_token_id": None}
    vision = shape[1] | {"out_hidden_size": text["hidden_size"]}
    torch.manual_seed(0)
    with torch.device(device):
        config = tf.Qwen2_5_VLConfig(text_config=text, vision_config=vision, **ids)
        return tf.AutoModelForImageTextToText.from_config(config, dtype=getattr(torch, dtype)).eval(), processor
