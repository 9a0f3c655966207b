"""An untrained LLaVA of about a megabyte, and its processor."""

import numpy as np
import torch
import transformers as tf
from tokenizers import Tokenizer, models, pre_tokenizers

from benchmarks.toy_charts import CHART_PROMPT, CLAIM, PIXELS, TREES
from routeprobe.answers.binary import BINARY

DECODERS = (("llama", 4, 64), ("qwen2", 5, 48), ("mistral", 4, 80))
"""Type, layers and width. Seeds take them in turn."""
_PATCH = 8
_CHAT = (
    "{% for message in messages %}<user> {% for part in message.content %}"
    "{% if part.type == 'image' %}<image> {% else %}{{ part.text }}{% endif %}{% endfor %}"
    "{% endfor %}{% if add_generation_prompt %} <assistant>{% endif %}"
)


def new_processor(further_text: str = "") -> tf.LlavaProcessor:
    """Return a processor in which a word is a token, which keeps a prompt to about thirty."""
    claim = CLAIM.format(word="higher lower", first="", second="")
    text = " ".join([claim, CHART_PROMPT.format(claim=""), *TREES, further_text])
    words = "<unk> <pad> <end> <user> <assistant> <image> <ans> </ans>".split()
    words += [*reversed(BINARY.labels), "Unsure", ".", "?"]
    words += text.replace(".", "").replace("?", "").split()
    backend = Tokenizer(models.WordLevel({word: id for id, word in enumerate(dict.fromkeys(words))}, "<unk>"))
    backend.pre_tokenizer = pre_tokenizers.Sequence(
        [pre_tokenizers.WhitespaceSplit(), *(pre_tokenizers.Split(mark, "isolated") for mark in ".?")]
    )
    tokenizer = tf.PreTrainedTokenizerFast(
        tokenizer_object=backend,
        unk_token="<unk>",
        pad_token="<pad>",
        eos_token="<end>",
        extra_special_tokens={"image_token": "<image>"},
    )
    images = tf.CLIPImageProcessor(size={"shortest_edge": PIXELS}, crop_size={"height": PIXELS, "width": PIXELS})
    return tf.LlavaProcessor(images, tokenizer, _PATCH, "default", _CHAT, num_additional_image_tokens=1)


def pixel_values(processor: tf.LlavaProcessor, charts: np.ndarray) -> torch.Tensor:
    """Return what the processor would make of these drawn charts, in far less time."""
    images = processor.image_processor
    scaled = (torch.from_numpy(charts) / 255 - torch.tensor(images.image_mean)) / torch.tensor(images.image_std)
    return scaled.permute(0, 3, 1, 2)


def new_model(tokenizer: tf.PreTrainedTokenizerFast, seed: int) -> tf.PreTrainedModel:
    """Return an untrained model, with the decoder whose turn it is for this seed."""
    kind, layers, width = DECODERS[seed % len(DECODERS)]
    text = {
        "model_type": kind,
        "vocab_size": len(tokenizer),
        "hidden_size": width,
        "intermediate_size": 2 * width,
        "num_hidden_layers": layers,
        "num_attention_heads": 4,
        "num_key_value_heads": 4,
        "head_dim": width // 4,
        "max_position_embeddings": 256,
        "initializer_range": 0.08,
        "bos_token_id": None,
        "eos_token_id": tokenizer.eos_token_id,
        "pad_token_id": tokenizer.pad_token_id,
    }
    vision = {
        "model_type": "clip_vision_model",
        "hidden_size": 32,
        "intermediate_size": 64,
        "num_hidden_layers": 1,
        "num_attention_heads": 2,
        "image_size": PIXELS,
        "patch_size": _PATCH,
    }
    config = tf.LlavaConfig(
        text_config=text,
        vision_config=vision,
        vision_feature_layer=-1,
        image_token_index=tokenizer.image_token_id,
        image_seq_length=(PIXELS // _PATCH) ** 2,
    )
    tf.set_seed(seed)
    # Eager attention returns its weights, which one fault is trained on.
    model = tf.AutoModelForImageTextToText.from_config(config, attn_implementation="eager")
    model.generation_config.eos_token_id = tokenizer.eos_token_id
    return model
