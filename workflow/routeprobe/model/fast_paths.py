"""The ways in which routeprobe saves work over a plain forward pass. Each can be turned off for a model."""

from enum import StrEnum


class FastPath(StrEnum):
    """A saving, named as the user reads it. The last two need `CACHE`."""

    IMAGE_FEATURES = "encoding each image once"
    CACHE = "going on from a cache"
    SLOTS = "reading and answering prompts in batches"
    SKIPPING = "skipping the layers below a repair"
