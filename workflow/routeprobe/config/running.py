"""The settings of how a model is run."""

from typing import Annotated, Literal

from routeprobe.config.values import (
    Count,
    Nullable,
    Positive,
)
from routeprobe.core.section import Section


class GenerationSettings(Section):
    """How responses are generated."""

    max_new_tokens: Count = 1024
    repetition_penalty: Positive = 1.0
    """Replaces the checkpoint's own penalty. Decoding is always greedy."""
    thinking: Annotated[bool | None, Nullable] = None
    """Whether the chat template lets the model think before it answers. Unset: the template's default."""

    @property
    def recorded(self) -> dict[str, object]:
        """What a model's file records of these settings."""
        return self.model_dump(exclude_none=True)


class ExtractionSettings(Section):
    """How the model jobs use the machine. Changing these extracts nothing again."""

    device: Literal["auto", "cpu"] = "auto"
    """`cpu` runs every model on the CPU, whatever its `gpus`."""
    batch_size: Annotated[Count | None, Nullable] = None
    """Most claims in a batch. Unset: 64 on a GPU and 8 on the CPU."""
    batch_tokens: Annotated[Count | None, Nullable] = None
    """Most prompt tokens in a batch, padding included. Unset: 65,536 on a GPU and 1,024 on the CPU."""
    jobs_per_model: Count = 1
    """How many jobs share a model's work. Each loads the model once, and takes one shard of every condition."""
