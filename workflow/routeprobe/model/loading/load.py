"""Choose devices and precision, and load the weights."""

import os
import re
from typing import Any, NamedTuple

import torch
from accelerate import infer_auto_device_map
from accelerate.utils import get_balanced_memory

from routeprobe.config.settings import ExtractionSettings, ModelSettings
from routeprobe.core.errors import InputError
from routeprobe.model.attention import IMPLEMENTATION
from routeprobe.model.loading.checkpoints import Checkpoint, outline
from routeprobe.model.loading.weights import read_weights

_SHARE_FOR_WEIGHTS = 0.92


class Placement(NamedTuple):
    gpus: int
    dtype: str
    batch_size: int
    batch_tokens: int


def choose_placement(name: str, model: ModelSettings, extraction: ExtractionSettings) -> Placement:
    visible = torch.cuda.device_count()
    if extraction.device == "cpu":
        gpus = 0
    elif model.gpus is None:
        gpus = int(visible > 0 or "SLURM_GPUS" in os.environ)
    else:
        gpus = model.gpus
    if gpus:
        _require_usable_driver()
    if visible < gpus:
        raise InputError(
            f"{name} asked for {gpus} GPU(s), but this job sees {visible} (torch {torch.__version__}, "
            f"CUDA_VISIBLE_DEVICES={os.environ.get('CUDA_VISIBLE_DEVICES', 'unset')}). Check the profile. "
            "To run on the CPU, set extraction.device to cpu."
        )
    dtype, size, tokens = ("bfloat16", 64, 65_536) if gpus else ("float32", 8, 1024)
    return Placement(gpus, model.dtype or dtype, extraction.batch_size or size, extraction.batch_tokens or tokens)


def _require_usable_driver() -> None:
    # With an old driver the devices can still be counted, and only the first real call fails.
    try:
        torch.cuda.mem_get_info(0)
    except (RuntimeError, AssertionError) as error:
        if not re.search("driver.*(too old|insufficient)", str(error), re.IGNORECASE):
            return
        found = re.search(r"found version (\d+)", str(error))
        major, minor = divmod(int(found[1]) // 10, 100) if found else (None, None)
        supported = f"CUDA {major}.{minor}" if found else "the CUDA version that nvidia-smi shows"
        build = "cu126" if major == 12 else "older"
        raise InputError(
            f"the NVIDIA driver is too old for torch {torch.__version__}, which is built for CUDA "
            f"{torch.version.cuda}. Install the {build} build of torch and torchvision, one that runs on {supported}; "
            "PyTorch's Get Started page gives the command. Or have the driver updated."
        ) from None


def load_model(name: str, checkpoint: Checkpoint, placement: Placement) -> Any:
    dtype = getattr(torch, placement.dtype)
    device_map: dict[str, Any] = {"": "cpu"}
    if placement.gpus:
        free = {gpu: int(torch.cuda.mem_get_info(gpu)[0] * _SHARE_FOR_WEIGHTS) for gpu in range(placement.gpus)}
        device_map = shard(name, checkpoint.config, dtype, free)
    attention = {"text_config": IMPLEMENTATION}
    return read_weights(
        name, checkpoint.folder, checkpoint.adapter, dtype=dtype, device_map=device_map, attn_implementation=attention
    ).eval()


def shard(name: str, config: Any, dtype: torch.dtype, free_bytes: dict[int, int]) -> dict[str, Any]:
    """Spread the model evenly over the GPUs, or refuse before a weight is read."""
    empty = outline(config, dtype)
    options = {"no_split_module_classes": list(empty._no_split_modules), "dtype": dtype}
    memory = get_balanced_memory(empty, dict(free_bytes), **options)
    device_map = dict(infer_auto_device_map(empty, memory, **options))
    if {"cpu", "disk"} & set(device_map.values()):
        raise InputError(
            f"{name} would spill to the CPU: its weights take {empty.num_parameters() * dtype.itemsize / 1e9:.1f} GB, "
            f"and {len(free_bytes)} GPU(s) have room for {sum(free_bytes.values()) / 1e9:.1f} GB. "
            f"Raise model_registry.{name}.gpus, or use larger GPUs."
        )
    return device_map
