"""Choose devices and precision, and load the weights."""

import os
import re
from typing import Any, NamedTuple

import torch
from accelerate import infer_auto_device_map
from accelerate.utils import get_balanced_memory

from routeprobe.config.model_size import SHARE_FOR_WEIGHTS, gpus_for, weight_bytes
from routeprobe.config.models import ModelSettings
from routeprobe.config.settings import ExtractionSettings
from routeprobe.core.errors import InputError
from routeprobe.model.attention import IMPLEMENTATION
from routeprobe.model.loading.checkpoints import Checkpoint, outline, quantised_bytes
from routeprobe.model.loading.heap import keep_freed_memory
from routeprobe.model.loading.weights import read_weights


class Placement(NamedTuple):
    """Where a model runs, in which precision, and in how large batches."""

    gpus: int
    dtype: str
    batch_size: int
    batch_tokens: int


def choose_placement(name: str, model: ModelSettings, extraction: ExtractionSettings) -> Placement:
    """The model's placement on this machine, which must have the GPUs that it asks for."""
    visible = torch.cuda.device_count()
    if extraction.device == "cpu":
        gpus = 0
    elif model.gpus is None and visible > 1 and (size := weight_bytes(model)):
        _require_usable_driver()
        gpus = min(visible, gpus_for(size, torch.cuda.mem_get_info(0)[1]))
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
    """The model on its devices, ready to read prompts."""
    dtype = getattr(torch, placement.dtype)
    options: dict[str, Any] = {"device_map": {"": "cpu"}}
    if placement.gpus:
        free = {gpu: int(torch.cuda.mem_get_info(gpu)[0] * SHARE_FOR_WEIGHTS) for gpu in range(placement.gpus)}
        options = device_options(name, checkpoint, dtype, free)
    # cuDNN's attention builds a plan for each new key length, and so at every step of decoding.
    torch.backends.cuda.enable_cudnn_sdp(False)
    attention = {"text_config": IMPLEMENTATION}
    model = read_weights(
        name, checkpoint.folder, checkpoint.adapter, dtype=dtype, attn_implementation=attention, **options
    )
    if placement.gpus and not all(weight.is_cuda for weight in model.parameters()):
        raise _spills(name, model.get_memory_footprint(), free)
    if not placement.gpus:
        keep_freed_memory()
    return model.eval()


def device_options(name: str, checkpoint: Checkpoint, dtype: torch.dtype, free_bytes: dict[int, int]) -> dict[str, Any]:
    """The arguments of `from_pretrained` that spread the model over the GPUs. One that can't fit is refused."""
    if (size := quantised_bytes(name, checkpoint)) is None:
        return {"device_map": shard(name, checkpoint.config, dtype, free_bytes)}
    if size > sum(free_bytes.values()):
        raise _spills(name, size, free_bytes)
    # Only its quantiser knows how large each module is.
    return {"device_map": "balanced", "max_memory": free_bytes}


def shard(name: str, config: Any, dtype: torch.dtype, free_bytes: dict[int, int]) -> dict[str, Any]:
    """A device map that spreads a model of one precision evenly over the GPUs, made before a weight is read."""
    empty = outline(config, dtype)
    options = {"no_split_module_classes": list(empty._no_split_modules), "dtype": dtype}
    memory = get_balanced_memory(empty, dict(free_bytes), **options)
    device_map = dict(infer_auto_device_map(empty, memory, **options))
    if {"cpu", "disk"} & set(device_map.values()):
        raise _spills(name, empty.num_parameters() * dtype.itemsize, free_bytes)
    return device_map


def _spills(name: str, size: int, free_bytes: dict[int, int]) -> InputError:
    return InputError(
        f"{name} would spill to the CPU: its weights take {size / 1e9:.1f} GB, "
        f"and {len(free_bytes)} GPU(s) have room for {sum(free_bytes.values()) / 1e9:.1f} GB. "
        f"Raise model_registry.{name}.gpus, or use larger GPUs."
    )
