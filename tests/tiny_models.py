"""Random-weight models of real architectures with their real processors, built offline at about 1 MB each."""

import torch
import transformers as tf
from tokenizers.pre_tokenizers import ByteLevel

LAYERS = 4
MAIN_FAMILIES = ["qwen2_5_vl", "internvl", "idefics3"]
FAMILIES = [*MAIN_FAMILIES, "qwen3_vl", "gemma3", "llava"]
VISION = {"hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 2, "num_attention_heads": 2}


def _chat_template(image):
    return (
        "{% for message in messages %}<|im_start|>{{ message.role }}\n{% for part in message.content %}"
        "{% if part.type == 'image' %}" + image + "{% else %}{{ part.text }}{% endif %}{% endfor %}<|im_end|>\n"
        "{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
    )


def _tokenizer(*plain, **named):
    vocabulary = {character: id for id, character in enumerate(sorted(ByteLevel.alphabet()))}
    tokenizer = tf.Qwen2Tokenizer(vocab=vocabulary, merges=[], eos_token="<|im_end|>", extra_special_tokens=named)
    tokenizer.add_tokens(["<|im_start|>", *plain], special_tokens=True)
    return tokenizer


def _text(tokenizer, **changes):
    return {
        "vocab_size": len(tokenizer),
        "hidden_size": 32,
        "intermediate_size": 64,
        "num_hidden_layers": LAYERS,
        "num_attention_heads": 4,
        "num_key_value_heads": 2,
        "head_dim": 8,
        "max_position_embeddings": 8192,
        "initializer_range": 0.1,
        "bos_token_id": None,
        "eos_token_id": tokenizer.eos_token_id,
        "pad_token_id": tokenizer.pad_token_id,
    } | changes


def qwen_processor(processor_class, video_processor, patch_size, most_pixels):
    """The processor, and the configuration's four vision token ids."""
    names = {"image": "<|image_pad|>", "video": "<|video_pad|>"}
    names |= {"vision_start": "<|vision_start|>", "vision_end": "<|vision_end|>"}
    tokenizer = _tokenizer(*names.values())
    size = {"shortest_edge": 56 * 56, "longest_edge": most_pixels}
    processor = processor_class(
        tf.Qwen2VLImageProcessor(size=size, patch_size=patch_size),
        tokenizer,
        video_processor,
        chat_template=_chat_template("<|vision_start|><|image_pad|><|vision_end|>"),
    )
    return processor, {f"{name}_token_id": tokenizer.convert_tokens_to_ids(token) for name, token in names.items()}


def _qwen_text(processor, **text):
    rope = {"rope_type": "default", "rope_theta": 1e4, "mrope_section": [2, 1, 1]}
    return _text(processor.tokenizer, rope_parameters=rope, **text)


def _qwen2_5_vl(**text):
    processor, ids = qwen_processor(tf.Qwen2_5_VLProcessor, tf.Qwen2VLVideoProcessor(), 14, 140 * 140)
    vision = {"depth": 2, "hidden_size": 32, "intermediate_size": 48, "num_heads": 2, "out_hidden_size": 32}
    vision |= {"fullatt_block_indexes": [1], "initializer_range": 0.1}
    return tf.Qwen2_5_VLConfig(text_config=_qwen_text(processor, **text), vision_config=vision, **ids), processor


def _qwen2_vl(**text):
    processor, ids = qwen_processor(tf.Qwen2VLProcessor, tf.Qwen2VLVideoProcessor(), 14, 140 * 140)
    vision = {"depth": 2, "embed_dim": 32, "hidden_size": 32, "num_heads": 2, "initializer_range": 0.1}
    return tf.Qwen2VLConfig(text_config=_qwen_text(processor, **text), vision_config=vision, **ids), processor


def _qwen3_vl(**text):
    processor, ids = qwen_processor(tf.Qwen3VLProcessor, tf.Qwen3VLVideoProcessor(), 16, 160 * 160)
    vision = {"depth": 3, "hidden_size": 32, "intermediate_size": 48, "num_heads": 2, "out_hidden_size": 32}
    vision |= {"deepstack_visual_indexes": [0, 1], "num_position_embeddings": 64, "initializer_range": 0.1}
    return tf.Qwen3VLConfig(text_config=_qwen_text(processor, **text), vision_config=vision, **ids), processor


def _internvl(**text):
    tokenizer = _tokenizer(
        start_image_token="<img>", end_image_token="</img>", context_image_token="<IMG_CONTEXT>", video_token="<video>"
    )
    processor = tf.InternVLProcessor(
        tf.GotOcr2ImageProcessor(size={"height": 56, "width": 56}, max_patches=4),
        tokenizer,
        tf.InternVLVideoProcessor(),
        image_seq_length=4,
        chat_template=_chat_template("<IMG_CONTEXT>\n"),
    )
    config = tf.InternVLConfig(
        text_config=_text(tokenizer, model_type="qwen2", **text),
        vision_config=VISION | {"image_size": [56, 56], "patch_size": [14, 14], "initializer_range": 0.1},
        image_token_id=tokenizer.context_image_token_id,
        image_seq_length=4,
    )
    return config, processor


def _idefics3(**text):
    tiles = [f"<row_{row}_col_{column}>" for row in range(1, 7) for column in range(1, 7)]
    tokenizer = _tokenizer("<global-img>", *tiles)
    images = tf.Idefics3ImageProcessor(size={"longest_edge": 64}, max_image_size={"longest_edge": 32})
    processor = tf.Idefics3Processor(images, tokenizer, image_seq_len=4, chat_template=_chat_template("<image>"))
    config = tf.Idefics3Config(
        text_config=_text(tokenizer, model_type="llama", **text),
        vision_config=VISION | {"image_size": 32, "patch_size": 8, "initializer_range": 0.1},
        image_token_id=tokenizer.convert_tokens_to_ids("<image>"),
        pad_token_id=tokenizer.pad_token_id,
        scale_factor=2,
    )
    return config, processor


def _gemma3(**text):
    tokenizer = _tokenizer(boi_token="<start_of_image>", eoi_token="<end_of_image>", image_token="<image_soft_token>")
    images = tf.Gemma3ImageProcessor(size={"height": 32, "width": 32})
    processor = tf.Gemma3Processor(images, tokenizer, _chat_template("<start_of_image>"), image_seq_length=4)
    layers = {"sliding_window": 48, "layer_types": ["sliding_attention", "full_attention"] * 2}
    config = tf.Gemma3Config(
        text_config=_text(tokenizer, query_pre_attn_scalar=4, **layers | text),
        vision_config=VISION | {"image_size": 32, "patch_size": 8},
        mm_tokens_per_image=4,
        boi_token_index=tokenizer.boi_token_id,
        eoi_token_index=tokenizer.eoi_token_id,
        image_token_index=tokenizer.image_token_id,
    )
    return config, processor


def _llava(**text):
    tokenizer = _tokenizer(image_token="<image>")
    images = tf.CLIPImageProcessor(size={"shortest_edge": 32}, crop_size={"height": 32, "width": 32})
    processor = tf.LlavaProcessor(
        images, tokenizer, 8, "default", _chat_template("<image>\n"), num_additional_image_tokens=1
    )
    config = tf.LlavaConfig(
        text_config=_text(tokenizer, **{"model_type": "llama"} | text),
        vision_config=VISION | {"model_type": "clip_vision_model", "image_size": 32, "patch_size": 8},
        image_token_index=tokenizer.image_token_id,
        image_seq_length=16,
    )
    return config, processor


def _llava_next(**text):
    tokenizer = _tokenizer(image_token="<image>")
    grids = {"image_grid_pinpoints": [[32, 64], [64, 32], [64, 64]]}
    images = tf.LlavaNextImageProcessor(size={"shortest_edge": 32}, crop_size={"height": 32, "width": 32}, **grids)
    processor = tf.LlavaNextProcessor(
        images, tokenizer, 8, "default", _chat_template("<image>\n"), num_additional_image_tokens=1
    )
    config = tf.LlavaNextConfig(
        text_config=_text(tokenizer, model_type="llama", **text),
        vision_config=VISION | {"model_type": "clip_vision_model", "image_size": 32, "patch_size": 8},
        image_token_index=tokenizer.image_token_id,
        **grids,
    )
    return config, processor


def always_says(token):
    """An `edit` for `build`: the model repeats this character, or the token with this number."""
    number = token if isinstance(token, int) else sorted(ByteLevel.alphabet()).index(token)

    def edit(model):
        model.get_input_embeddings().weight[:, 0] = 50
        model.get_decoder().norm.weight.fill_(1)
        head = model.get_output_embeddings().weight
        head.zero_()
        head[number, 0] = 1

    return edit


def build(family, folder, seed=0, edit=None, **text):
    """Save a tiny model in `folder`. `text` changes the decoder's configuration, and `edit(model)` its weights."""
    config, processor = globals()[f"_{family}"](**text)
    torch.manual_seed(seed)
    model = tf.AutoModelForImageTextToText.from_config(config)
    with torch.no_grad():
        for weight in model.parameters():
            # Gemma's image projection starts at zero, and norms that are all ones would hide a misplaced norm.
            if weight.std() == 0:
                weight += 0.1 * torch.randn_like(weight)
        if edit:
            edit(model)
    model.generation_config.eos_token_id = processor.tokenizer.eos_token_id
    model.generation_config.repetition_penalty = 1.3  # Must not be inherited.
    model.save_pretrained(folder)
    processor.save_pretrained(folder)
    return folder
