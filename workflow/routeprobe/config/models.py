"""What the settings say of a model, and the models that are registered."""

import re
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import BeforeValidator, Field, JsonValue, model_validator

from routeprobe.config.values import Count, Location, Natural, Nullable, OptionalLocation, OptionalText, Positive, typed
from routeprobe.core.section import Section

# Some keys would pass for a variable's name, but those are long and in mixed case.
_VARIABLE = re.compile(r"[A-Z_][A-Z0-9_]*|[A-Za-z_][A-Za-z0-9_]{0,23}")
_FOR_WEIGHTS, _FOR_SERVERS = ("dtype", "image", "adapter"), ("api_key_variable", "request")
_OUR_PARAMETERS = ("model", "messages", "stream", "n")


def _as_parameters(value: object) -> object:
    """Snakemake's --config delivers every nested value as a string, which a server would refuse."""
    if isinstance(value, dict):
        return {name: _as_parameters(item) for name, item in value.items()}
    if isinstance(value, str) and re.fullmatch(r"-?\d+\.\d+", value):
        return float(value)
    return None if value == "null" else typed(value)


class ModelSettings(Section):
    """One entry of `model_registry`."""

    checkpoint: Location
    """A hub name or a folder. With `endpoint`, the name by which the server knows the model."""
    layers: Annotated[Count | None, Nullable] = None
    """The decoder's number of layers. Unset: what its config.json says."""
    gpus: Annotated[Natural | None, Nullable] = None
    """GPUs that the model needs; 0 runs it on the CPU. Unset: as many as its weights need, if they are there."""
    revision: Annotated[str | None, Nullable] = None
    """A hub branch, tag or commit. For a served model, a label for its weights, which stands in for `endpoint`."""
    dtype: Annotated[Literal["bfloat16", "float32"] | None, Nullable] = None
    """Unset: bfloat16 on a GPU and float32 on the CPU."""
    image: Annotated[dict[str, JsonValue], BeforeValidator(typed)] = {}
    """Arguments for the model's image processor, which set the image's size."""
    adapter: OptionalLocation = None
    """A folder with a LoRA adapter for the checkpoint."""
    endpoint: OptionalText = None
    """The address of an OpenAI-compatible server that runs the model, such as http://localhost:8000/v1."""
    api_key_variable: OptionalText = None
    """The environment variable that holds the server's key. Unset: no key is sent."""
    concurrency: Annotated[Count, Field(le=256)] = 8
    """Most requests that the server has at once."""
    timeout: Positive = 180
    """Seconds to wait for the server's reply to one request."""
    request: Annotated[dict[str, JsonValue], BeforeValidator(_as_parameters)] = {}
    """Further parameters of each request to the server. A null one is not sent."""

    # A fault that is found here is reported without its value, which might be a key.
    @model_validator(mode="after")
    def _is_local_or_served(self) -> Self:
        if self.endpoint is None:
            for name in filter(self.__getattribute__, _FOR_SERVERS):
                raise ValueError(f"`{name}` is for a served model, and this entry has no `endpoint`")
            return self
        for name in filter(self.__getattribute__, _FOR_WEIGHTS):
            raise ValueError(f"`{name}` is the server's to choose, so an entry with `endpoint` can't have it")
        if not _is_plain_address(self.endpoint):
            raise ValueError(
                "`endpoint` should be an address such as http://localhost:8000/v1, with no user, password or query. "
                "A key belongs in the environment variable that `api_key_variable` names."
            )
        if self.api_key_variable and not _VARIABLE.fullmatch(self.api_key_variable):
            raise ValueError("`api_key_variable` is the name of a variable, such as OPENAI_API_KEY, and never the key")
        for name in self.request.keys() & set(_OUR_PARAMETERS):
            raise ValueError(f"`request` can't set {name}")
        return self

    @property
    def is_served(self) -> bool:
        """Whether a server runs the model, which then gives responses and no states."""
        return self.endpoint is not None

    @property
    def origin(self) -> str | None:
        """What tells apart two models of one name: the revision, or without one a served model's address."""
        return self.revision if self.endpoint is None else (self.revision or self.endpoint).rstrip("/")

    @property
    def layer_count(self) -> int:
        """`layers`, which the plan has filled in for each model that runs here."""
        assert self.layers is not None, f"the layers of {self.checkpoint} are not known"
        return self.layers


def _is_plain_address(text: str) -> bool:
    try:
        address = urlsplit(text)
        is_http = address.scheme in ("http", "https") and bool(address.hostname) and address.port != 0
    except ValueError:
        return False
    return is_http and not re.search(r"[@?#\s]", text)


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
ADDED_LATER = {"smolvlm-500m"}
"""Names that a study may have had for a model of its own, which must not inherit these entries' settings."""
