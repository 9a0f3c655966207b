"""What the settings say of a model, and the models that are registered."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, JsonValue

from routeprobe.config.values import Count, Location, Natural, Nullable, OptionalLocation, typed
from routeprobe.core.section import Section


class ModelSettings(Section):
    """One entry of `model_registry`."""

    checkpoint: Location
    """A hub name or a folder."""
    layers: Count
    """The decoder's number of layers. It is checked against config.json."""
    gpus: Annotated[Natural | None, Nullable] = None
    """GPUs that the model needs; 0 runs it on the CPU. Unset: one on a cluster, and locally one if there is one."""
    revision: Annotated[str | None, Nullable] = None
    """A hub branch, tag or commit."""
    dtype: Annotated[Literal["bfloat16", "float32"] | None, Nullable] = None
    """Unset: bfloat16 on a GPU and float32 on the CPU."""
    image: Annotated[dict[str, JsonValue], BeforeValidator(typed)] = {}
    """Arguments for the model's image processor, which set the image's size."""
    adapter: OptionalLocation = None
    """A folder with a LoRA adapter for the checkpoint."""


REGISTRY = {
    "qwen2.5-vl-7b": ModelSettings(checkpoint="Qwen/Qwen2.5-VL-7B-Instruct", layers=28, gpus=1),
    "qwen2.5-vl-32b": ModelSettings(checkpoint="Qwen/Qwen2.5-VL-32B-Instruct", layers=64, gpus=2),
    "internvl3-8b": ModelSettings(checkpoint="OpenGVLab/InternVL3-8B-hf", layers=28, gpus=1),
    "smolvlm-256m": ModelSettings(
        checkpoint="HuggingFaceTB/SmolVLM-256M-Instruct", layers=30, image={"do_image_splitting": False}
    ),
    "smolvlm-500m": ModelSettings(
        checkpoint="HuggingFaceTB/SmolVLM-500M-Instruct", layers=32, image={"do_image_splitting": False}
    ),
}
