"""Random-weight models of real architectures with their real processors, built offline at about 1 MB each."""

import torch
import transformers as tf
from tokenizers.pre_tokenizers import ByteLevel

LAYERS = 4
MAIN_FAMILIES = ["qwen2_5_vl", "internvl", "idefics3"]
FAMILIES = [*MAIN_FAMILIES, "qwen3_vl", "gemma3", "llava"]
NEWER_FAMILIES = ["qwen2_vl", "qwen3_vl_moe", "qwen3_5", "qwen3_5_moe", "gemma4", "mistral3", "llava_onevision"]
UNLISTED_FAMILIES = ["llava_next", "glm4v", "aya_vision", "lfm2_vl"]
"""Those that routeprobe has no file for."""
EXPERTS = {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 16}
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


def _qwen3_vl(config_class=tf.Qwen3VLConfig, **text):
    processor, ids = qwen_processor(tf.Qwen3VLProcessor, tf.Qwen3VLVideoProcessor(), 16, 160 * 160)
    vision = {"depth": 3, "hidden_size": 32, "intermediate_size": 48, "num_heads": 2, "out_hidden_size": 32}
    vision |= {"deepstack_visual_indexes": [0, 1], "num_position_embeddings": 64, "initializer_range": 0.1}
    return config_class(text_config=_qwen_text(processor, **text), vision_config=vision, **ids), processor


def _qwen3_vl_moe(**text):
    return _qwen3_vl(tf.Qwen3VLMoeConfig, **EXPERTS | text)


def _qwen3_5(config_class=tf.Qwen3_5Config, **text):
    processor, ids = qwen_processor(tf.Qwen3VLProcessor, tf.Qwen3VLVideoProcessor(), 16, 160 * 160)
    vision = {"depth": 2, "hidden_size": 32, "intermediate_size": 48, "num_heads": 2, "out_hidden_size": 32}
    vision |= {"num_position_embeddings": 64, "initializer_range": 0.1}
    layers = {"layer_types": ["linear_attention", "full_attention"] * 2, "partial_rotary_factor": 1.0}
    layers |= {f"linear_{part}_head_dim": 8 for part in ("key", "value")}
    layers |= {"linear_num_key_heads": 2, "linear_num_value_heads": 4}
    return config_class(text_config=_qwen_text(processor, **layers | text), vision_config=vision, **ids), processor


def _qwen3_5_moe(**text):
    return _qwen3_5(tf.Qwen3_5MoeConfig, **EXPERTS | {"shared_expert_intermediate_size": 16} | text)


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


def _gemma4(**text):
    """As the small models are: the last layer reads the second's keys, and each has embeddings of its own."""
    names = {"boi": "<|image>", "eoi": "<image|>", "image": "<|image|>", "audio": "<|audio|>"}
    names |= {"boa": "<|audio>", "eoa": "<audio|>"}
    tokenizer = _tokenizer(**{f"{name}_token": token for name, token in names.items()})
    images = tf.Gemma4ImageProcessor(patch_size=8, pooling_kernel_size=2, max_soft_tokens=70)
    processor = tf.Gemma4Processor(
        tf.Gemma4AudioFeatureExtractor(), images, tokenizer, tf.Gemma4VideoProcessor(), _chat_template("<|image|>")
    )
    layers = {"sliding_window": 48, "num_kv_shared_layers": 1, "global_head_dim": 16}
    layers |= {"layer_types": ["sliding_attention", "full_attention"] * 2, "final_logit_softcapping": 3.0}
    layers |= {"vocab_size_per_layer_input": len(tokenizer), "hidden_size_per_layer_input": 8}
    vision = {"num_key_value_heads": 2, "head_dim": 16, "patch_size": 8, "pooling_kernel_size": 2}
    config = tf.Gemma4Config(
        text_config=_text(tokenizer, **layers | text),
        vision_config=VISION | vision | {"position_embedding_size": 160, "initializer_range": 0.1},
        video_token_id=processor.video_token_id,
        **{f"{name}_token_id": getattr(tokenizer, f"{name}_token_id") for name in ("boi", "eoi", "image", "audio")},
    )
    return config, processor


def _mistral3(**text):
    tokenizer = _tokenizer("[IMG]", "[IMG_BREAK]", "[IMG_END]")
    images = tf.PixtralImageProcessor(size={"longest_edge": 96}, patch_size=8)
    processor = tf.PixtralProcessor(images, tokenizer, 8, 2, _chat_template("[IMG]"))
    config = tf.Mistral3Config(
        text_config=_text(tokenizer, **{"model_type": "mistral", "sliding_window": None} | text),
        vision_config=VISION | {"model_type": "pixtral", "image_size": 96, "patch_size": 8, "initializer_range": 0.1},
        image_token_index=processor.image_token_id,
        tie_word_embeddings=False,
    )
    return config, processor


def _llava_onevision(**text):
    tokenizer = _tokenizer(image_token="<image>", video_token="<video>")
    grids = {"image_grid_pinpoints": [[32, 64], [64, 32], [64, 96], [96, 64]]}
    images = tf.LlavaOnevisionImageProcessor(size={"height": 32, "width": 32}, **grids)
    processor = tf.LlavaOnevisionProcessor(
        images, tokenizer, tf.LlavaOnevisionVideoProcessor(), 4, "full", _chat_template("<image>\n")
    )
    config = tf.LlavaOnevisionConfig(
        text_config=_text(tokenizer, model_type="qwen2", **text),
        vision_config=VISION | {"model_type": "siglip_vision_model", "image_size": 32, "patch_size": 16},
        image_token_index=tokenizer.image_token_id,
        video_token_index=tokenizer.video_token_id,
        **grids,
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


def _glm4v(**text):
    ends = (("start", "begin"), ("end", "end"))
    marks = {f"{kind}_{end}": f"<|{word}_of_{kind}|>" for kind in ("image", "video") for end, word in ends}
    marks |= {"image": "<|image|>", "video": "<|video|>"}
    tokenizer = _tokenizer(*marks.values())
    processor = tf.Glm4vProcessor(
        tf.Glm4vImageProcessor(size={"shortest_edge": 56 * 56, "longest_edge": 2 * 140 * 140}),
        tokenizer,
        tf.Glm4vVideoProcessor(),
        _chat_template("<|begin_of_image|><|image|><|end_of_image|>"),
    )
    vision = {"depth": 2, "hidden_size": 32, "intermediate_size": 48, "num_heads": 2, "out_hidden_size": 32}
    ids = {f"{name}_token_id": tokenizer.convert_tokens_to_ids(token) for name, token in marks.items()}
    vision |= {"image_size": 112, "initializer_range": 0.1}
    return tf.Glm4vConfig(text_config=_qwen_text(processor, **text), vision_config=vision, **ids), processor


def _aya_vision(**text):
    tokenizer = _tokenizer("<image>", "<|START_OF_IMG|>", "<|END_OF_IMG|>", "<|IMG_PATCH|>")
    images = tf.GotOcr2ImageProcessor(size={"height": 32, "width": 32}, max_patches=2)
    processor = tf.AyaVisionProcessor(images, tokenizer, 16, 32, chat_template=_chat_template("<image>"))
    layers = {"sliding_window": 48, "layer_types": ["sliding_attention", "full_attention"] * 2, "logit_scale": 0.5}
    config = tf.AyaVisionConfig(
        text_config=_text(tokenizer, model_type="cohere2", **layers | text),
        vision_config=VISION | {"model_type": "siglip_vision_model", "image_size": 32, "patch_size": 8},
        image_token_index=processor.image_token_id,
    )
    return config, processor


def _lfm2_vl(**text):
    tokenizer = _tokenizer("<|image_start|>", "<|image_end|>", image_token="<image>")
    sizes = {"min_image_tokens": 4, "max_image_tokens": 8, "encoder_patch_size": 8, "do_image_splitting": False}
    processor = tf.Lfm2VlProcessor(tf.Lfm2VlImageProcessor(**sizes), tokenizer, _chat_template("<image>"))
    layers = {"layer_types": ["conv", "full_attention"] * 2, "block_auto_adjust_ff_dim": False}
    config = tf.Lfm2VlConfig(
        text_config=_text(tokenizer, model_type="lfm2", **layers | text),
        vision_config=VISION | {"model_type": "siglip2_vision_model", "patch_size": 8, "num_patches": 16},
        image_token_id=tokenizer.image_token_id,
        projector_hidden_size=32,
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


def with_thinking_switch(folder):
    """Make a saved model's template open a think block under `enable_thinking`, and close it too if that is false."""
    template = folder / "chat_template.jinja"
    empty = "{% if enable_thinking is defined and message.role == 'assistant' %}<think>\n\n</think>\n\n{% endif %}"
    text = template.read_text().replace("{{ message.role }}\n", "{{ message.role }}\n" + empty)
    switch = "{% if add_generation_prompt and enable_thinking is defined %}{{ '<think>\\n' }}"
    template.write_text(text + switch + "{% if not enable_thinking %}{{ '\\n</think>\\n\\n' }}{% endif %}{% endif %}")
    return folder


def build(family, folder, seed=0, edit=None, **text):
    """Save a tiny model in `folder`. `text` changes the decoder's configuration, and `edit(model)` its weights."""
    config, processor = globals()[f"_{family}"](**text)
    torch.manual_seed(seed)
    model = tf.AutoModelForImageTextToText.from_config(config)
    with torch.no_grad():
        for name, weight in model.named_parameters():
            if name.endswith("A_log"):  # As it starts, a recurrent state would forget within a token or two.
                weight -= 6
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
