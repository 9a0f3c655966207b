"""Put a LoRA on one part of a model, take it off again, and save it as PEFT does."""

import shutil
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from peft import LoraConfig, get_peft_model, set_peft_model_state_dict
from peft.tuners.lora import Linear, LoraLayer
from peft.utils import CONFIG_NAME, SAFETENSORS_WEIGHTS_NAME
from safetensors.torch import load_file
from torch import Tensor

from routeprobe.config.adapter import extra_weight_files
from routeprobe.tuning.parts import targets

Weights = dict[str, Tensor]
Factors = Mapping[str, tuple[Tensor, Tensor]]
"""By linear layer, A and B such that an adapter adds B A to its matrix."""

_SCALE = 2
_NAME = "default"
_KEEPS_THE_BASE = {"true", "false", "gaussian", "eva", "orthogonal"}
_PROCESSOR_FILES = "chat_template* *token* *processor_config.json vocab.* merges.txt spiece.model tekken.json".split()


def why_not_continued(model: Any, folder: Path) -> str:
    """Return a clause that says why the model's own adapter can't become part of a new one, or nothing."""
    config, layers = model.peft_config[_NAME], [one for one in model.modules() if isinstance(one, LoraLayer)]
    is_plain = (
        all(type(layer) is Linear and not layer.lora_variant for layer in layers)
        and str(config.init_lora_weights).lower() in _KEEPS_THE_BASE
        and config.bias == "none"
        and not (config.modules_to_save or config.trainable_token_indices or config.lora_bias)
        and not extra_weight_files(folder)
    )
    return "" if is_plain else "its `adapter` is more than a plain LoRA, so it must be merged into a checkpoint first"


def take_off_adapter(model: Any) -> Factors:
    """Remove the plain LoRA that the model was loaded with, and return it."""
    layers = {name: layer for name, layer in model.named_modules() if isinstance(layer, LoraLayer)}
    factors = {
        name: (
            layer.lora_A[_NAME].weight.detach().float(),
            layer.scaling[_NAME] * layer.lora_B[_NAME].weight.detach().float(),
        )
        for name, layer in layers.items()
    }
    if layers:
        model.delete_adapter(_NAME)
    for name, layer in layers.items():
        model.set_submodule(name, layer.get_base_layer())
    return factors


class Lora:
    """A LoRA that is on a model. `trained` holds the weights of its part, by name."""

    def __init__(self, model: Any, part: str, rank: int, earlier: Factors, seed: int) -> None:
        """It starts by changing nothing. It holds the `earlier` adapter too, so that its folder needs no other."""
        layers, matrices = targets(model, part)
        ranks = {name: len(first) + rank * (name in layers) for name, (first, _) in earlier.items()}
        config = LoraConfig(
            r=rank,
            lora_alpha=_SCALE * rank,
            target_modules=sorted({*layers, *earlier}),
            target_parameters=matrices or None,
            rank_pattern=ranks,
            alpha_pattern={name: _SCALE * own for name, own in ranks.items()},
        )
        with torch.random.fork_rng(devices=[]), warnings.catch_warnings(action="ignore"):
            torch.default_generator.manual_seed(seed)
            self._peft = get_peft_model(model, config)
        for name, (first, second) in earlier.items():
            layer = model.get_submodule(name)
            layer.lora_A[_NAME].weight.data[: len(first)] = first
            layer.lora_B[_NAME].weight.data[:, : len(first)] = second / _SCALE
            if name not in layers:
                layer.requires_grad_(False)
        self.trained = {name: weight for name, weight in model.named_parameters() if weight.requires_grad}

    def weights(self) -> Weights:
        """Return a copy of the trained weights, on the CPU."""
        return {name: weight.detach().cpu().clone() for name, weight in self.trained.items()}

    def set_weights(self, weights: Weights) -> None:
        """Give it these weights."""
        for name, weight in weights.items():
            self.trained[name].data.copy_(weight)

    def load(self, path: Path) -> None:
        """Give it the weights in a file that `save` wrote."""
        set_peft_model_state_dict(self._peft, load_file(path))

    def save(self, folder: Path, checkpoint: str, earlier: Path | None) -> None:
        """Write PEFT's files, and those of the processor that the `earlier` adapter's folder holds."""
        self._peft.peft_config[_NAME].base_model_name_or_path = checkpoint
        self._peft.save_pretrained(folder, save_embedding_layers=False)
        # safetensors lets only the owner read its file, and a server may run as another user.
        shutil.copymode(folder / CONFIG_NAME, folder / SAFETENSORS_WEIGHTS_NAME)
        for path in (path for pattern in _PROCESSOR_FILES for path in (earlier.glob(pattern) if earlier else ())):
            if path.is_file():
                shutil.copyfile(path, folder / path.name)

    def remove(self) -> None:
        """Leave the model as it was without it."""
        self._peft.unload()


@contextmanager
def lora_on(model: Any, part: str, rank: int, earlier: Factors, seed: int) -> Iterator[Lora]:
    """Yield a new LoRA on this part of the model, for the block."""
    lora = Lora(model, part, rank, earlier, seed)
    try:
        yield lora
    finally:
        lora.remove()
