"""Read an ordinary checkpoint's files without torch or Transformers, which take seconds to import.

This can only clear a checkpoint. Whatever is wrong or unusual is a `Doubt`, and Transformers then decides.
"""

import json
import math
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NoReturn

from jinja2 import Template
from jinja2.sandbox import ImmutableSandboxedEnvironment

from routeprobe.config.checkpoint import is_hub_name, read_checkpoint_config, require_layer_count
from routeprobe.config.model_size import parameter_count
from routeprobe.config.models import ModelSettings
from routeprobe.core.errors import MODEL_LIBRARIES
from routeprobe.core.files import read_text
from routeprobe.model.loading.files import weight_files

TESTED_DECODERS = {
    **{name: {f"{name}_text"} for name in ("gemma3", "gemma4", "qwen2_vl", "qwen2_5_vl")},
    **{name: {f"{name}_text"} for name in ("qwen3_vl", "qwen3_vl_moe", "qwen3_5", "qwen3_5_moe")},
    "idefics3": {"llama"},
    "internvl": {"qwen2"},
    "llava": {"llama", "mistral"},
    "llava_onevision": {"qwen2"},
    "mistral3": {"mistral", "ministral3"},
}
"""The families that can be read here. A test holds each to its own file, which imports torch."""
_LEAST_CONTEXT = 2048
"""The lowest default of those decoders."""
_MAY_BE_REFUSED = ("quantization_config", "attn_logit_softcapping", "cross_attention_layers", "is_encoder_decoder")
_PROCESSOR_FILES = ("preprocessor_config.json", "processor_config.json", "chat_template.json")


class Doubt(Exception):
    """Only Transformers can tell whether the model will run. The message is a clause that says why."""


@contextmanager
def doubting(why: str) -> Iterator[None]:
    """A block in which any fault is a `Doubt`."""
    try:
        yield
    except Doubt:
        raise
    except Exception as error:  # A file can hold anything, and a template is a program.
        raise Doubt(why) from error


def require(is_ordinary: object, why: str) -> None:
    """Raise a `Doubt` unless something is as usual."""
    if not is_ordinary:
        raise Doubt(why)


class PlainCheckpoint:
    """A checkpoint of a tested family whose files agree. It stands in for its processor in a `ChatTemplate`."""

    def __init__(self, name: str, entry: ModelSettings, folder: Path) -> None:
        require(all(map(find_spec, MODEL_LIBRARIES)), "a library is missing")
        require(not entry.adapter, "it has an adapter")
        with doubting("its config.json is unusual"):
            self._config = read_checkpoint_config(folder)
            self._text = self._config.get("text_config") or self._config
            self._check_config(name, entry)
            self.parameters = parameter_count(self._config)
            self.width: int = self._text.get("hidden_size", 4096)
            self.context: int = self._text.get("max_position_embeddings", _LEAST_CONTEXT)
        with doubting("its tokenizer or processor is unusual"):
            self._read_processor(entry, folder)
        if not is_hub_name(entry.checkpoint):
            with doubting("its weights are unusual"):
                self._check_weights(_shapes(name, folder))

    @property
    def model_type(self) -> str:
        """As in config.json."""
        return str(self._config["model_type"])

    def ids(self, text: str) -> list[int]:
        """Return a text's tokens, with none added."""
        return list(self._tokenizer.encode(text, add_special_tokens=False).ids)

    def count_added(self, text: str) -> int:
        """Return how many of a text's tokens were added to the vocabulary, as an image's placeholder is."""
        added = self._tokenizer.get_added_tokens_decoder()
        return sum(id in added for id in self.ids(text))

    def apply_chat_template(self, messages: list[dict[str, Any]], **values: object) -> str:
        """Return the messages in the chat template."""
        return self._template.render(self._named_tokens | values, messages=messages)

    def image_tokens(self, width: int, height: int) -> int:
        """Return about how many tokens an image of this size takes."""
        own, size = self._processor, self._processor.get("size") or {}
        if "merge_size" in own:  # A grid in the image's proportions, within limits on its pixels.
            least, most = own.get("min_pixels") or size["shortest_edge"], own.get("max_pixels") or size["longest_edge"]
            return int(min(max(width * height, least), most) / (own["patch_size"] * own["merge_size"]) ** 2)
        if self.model_type == "mistral3":
            side = self._config["vision_config"]["patch_size"] * self._config.get("spatial_merge_size", 2)
            return int(width * height * min(1, size["longest_edge"] / max(width, height)) ** 2 / side**2)
        names = ("max_soft_tokens", "image_seq_length", "image_seq_len", "num_image_tokens")
        each = next(filter(None, map(own.get, names)), None) or self._config.get("image_seq_length", 576)
        return int(each * self._tiles(width, height))

    def _tiles(self, width: int, height: int) -> float:
        """With the whole image, which follows its tiles."""
        own = self._processor
        if own.get("do_image_splitting"):
            along = own["size"]["longest_edge"] / own["max_image_size"]["longest_edge"]
            return 1 + math.ceil(along) * math.ceil(along * min(width, height) / max(width, height))
        if self.model_type == "internvl":  # It chooses its tiles by the image's proportions, and mostly takes many.
            return 1 + math.ceil(0.75 * own.get("max_patches", 12))
        if grids := own.get("image_grid_pinpoints"):  # It takes the least grid that holds it, and drops the padding.
            scales = sorted(min(rows / height, columns / width) for rows, columns in grids)
            scale = next((one for one in scales if one >= 1), scales[-1])
            return 1 + float(width * height * scale**2 / own["size"]["height"] ** 2)
        return 5 if own.get("do_pan_and_scan") else 1

    def _check_config(self, name: str, entry: ModelSettings) -> None:
        tested = TESTED_DECODERS.get(self.model_type)
        is_flat = self._text is self._config and self.model_type in ("qwen2_vl", "qwen2_5_vl")
        require(tested and (is_flat or self._text.get("model_type") in tested), "it may not be of a tested family")
        for key in _MAY_BE_REFUSED:
            require(not (self._config.get(key) or self._text.get(key)), f"its config.json has {key}")
        require(self._text.get("is_causal", True), "its text tokens may attend to later ones")
        require_layer_count(name, entry, self._text.get("num_hidden_layers"))

    def _read_processor(self, entry: ModelSettings, folder: Path) -> None:
        from tokenizers import Tokenizer

        self._tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        self._tokenizer.no_truncation()
        words = self._tokenizer.get_vocab_size(with_added_tokens=False)
        require(words <= self._text.get("vocab_size", words), "its tokenizer has more tokens than its weights")
        named = {key: one for key, one in _read(folder / "tokenizer_config.json").items() if key.endswith("_token")}
        self._named_tokens = {
            key: one["content"] if isinstance(one, dict) else one for key, one in named.items() if one
        }
        saved = {key: one for file in _PROCESSOR_FILES for key, one in _read(folder / file).items() if one is not None}
        saved |= saved.get("image_processor", {})
        require("image_processor_type" in saved, "it may have no image processor")
        options = {*saved, *(("min_pixels", "max_pixels") if "merge_size" in saved else ())}
        require(entry.image.keys() <= options, "its processor may lack an `image` option")
        self._processor: dict[str, Any] = saved | entry.image
        own = folder / "chat_template.jinja"
        self.chat_template: str = read_text(own) if own.exists() else saved["chat_template"]
        require(self._template, "it has no chat template")

    @cached_property
    def _template(self) -> Template:
        environment = ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
        )
        # Transformers' own tag marks the assistant's text for training, and writes nothing.
        text = re.sub(r"({%-?\s*(?:end)?)generation(\s*-?%})", r"\1with\2", self.chat_template)
        return environment.from_string(text, {"raise_exception": _refuse, "strftime_now": datetime.now().strftime})

    def _check_weights(self, shapes: dict[str, list[int]]) -> None:
        why, text = "its weights may not be those of its config.json", self._text
        (embedding,) = (name for name in shapes if name.endswith(".embed_tokens.weight"))
        decoder, (words, width) = embedding.removesuffix("embed_tokens.weight"), shapes[embedding]
        require([words, width] == [text.get("vocab_size", words), text.get("hidden_size", width)], why)
        inner = shapes.get(f"{decoder}layers.0.mlp.up_proj.weight", [None])[0]
        require(inner in (None, text.get("intermediate_size", inner)) and f"{decoder}norm.weight" in shapes, why)
        is_tied = self._config.get("tie_word_embeddings", text.get("tie_word_embeddings", "gemma" in self.model_type))
        require(is_tied or any(name.endswith("lm_head.weight") for name in shapes), why)
        stacks: dict[str, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
        for found in filter(None, map(re.compile(r"(.*?(?:layers?|blocks))\.(\d+)\.(.+)").fullmatch, shapes)):
            stacks[found[1]][found[2]].add(found[3])
        depth = len(stacks[f"{decoder}layers"])
        require(len(stacks) > 1 and depth == text.get("num_hidden_layers", depth), why)
        for layers in stacks.values():  # A layer that lacks some of another's weights may have lost them.
            require(not any(one < other for one in layers.values() for other in layers.values()), why)
        self.parameters, self.width = sum(map(math.prod, shapes.values())), width


def _shapes(name: str, folder: Path) -> dict[str, list[int]]:
    from safetensors import safe_open

    files = [safe_open(path, "numpy") for path in weight_files(name, folder)]
    return {key: file.get_slice(key).get_shape() for file in files for key in file.keys()}  # noqa: SIM118


def _read(path: Path) -> dict[str, Any]:
    return dict(json.loads(read_text(path))) if path.exists() else {}


def _refuse(message: str) -> NoReturn:
    raise ValueError(message)
