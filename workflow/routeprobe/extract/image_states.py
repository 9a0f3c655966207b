"""Pool the encoder's and the projector's outputs while a model encodes its images anyway."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial

import torch
from torch import Tensor
from torch.nn.functional import adaptive_avg_pool1d, adaptive_avg_pool2d

from routeprobe.core.errors import InputError
from routeprobe.data.prompts.building import Prompt
from routeprobe.model.attention_maps import View
from routeprobe.model.fast_paths import FastPath
from routeprobe.model.image_features import encode_image, on_model
from routeprobe.model.reader import Reader
from routeprobe.model.sites import Site
from routeprobe.model.tokens import Encoded
from routeprobe.store.image_states import PARTS, SIDE, States

_SITES = dict(zip(PARTS, (Site.ENCODER_OUTPUT, Site.PROJECTOR_OUTPUT), strict=True))
_POINTS = [(site, 0) for site in _SITES.values()]


class ImageStates:
    """One run's pooled outputs, in `by_image` under each image's name."""

    def __init__(self) -> None:
        self.by_image: dict[str, States] = {}

    def watch(self, reader: Reader) -> None:
        """Keep those of each image that the reader encodes from now on."""
        if _has_sites(reader):
            reader.features.around_encoding = partial(self._keeping, reader)

    def missing(self, prompts: Sequence[Prompt]) -> list[Prompt]:
        """Return a prompt for each image that has none yet."""
        return list({one.image: one for one in prompts if one.image and one.image not in self.by_image}.values())

    @torch.inference_mode()
    def complete(self, reader: Reader, prompts: Sequence[Prompt]) -> None:
        """Encode the images that came from a cache, or whose claims were measured by an earlier job."""
        for encoded in map(reader.encoder.encode, self.missing(prompts) if _has_sites(reader) else ()):
            with self._keeping(reader, encoded):
                if FastPath.IMAGE_FEATURES in reader.fast_paths:
                    encode_image(reader.model, encoded.inputs)
                else:
                    reader.model(**on_model(reader.model, encoded.inputs), logits_to_keep=1)

    @contextmanager
    def _keeping(self, reader: Reader, encoded: Encoded) -> Iterator[None]:
        with reader.hooks.record(_POINTS) as recording:
            yield
        if encoded.prompt.image and all(recording.values()):
            states = {}
            for part, site in _SITES.items():
                rows = torch.cat([values.reshape(-1, values.shape[-1]) for values in recording[site, 0]]).float()
                views = reader.family.site_views(reader.model, reader.encoder, encoded, site, len(rows))
                states[part] = pooled(rows, views).cpu().numpy()
            self.by_image[encoded.prompt.image] = states


def pooled(rows: Tensor, views: Sequence[View]) -> Tensor:
    """Return the mean of the rows, (rows, width), and then each cell's: (1 + SIDE * SIDE, width).

    Where it is not known how the rows cover the image, the cells are equal runs of rows.
    """
    if views:
        cells = adaptive_avg_pool2d(rows[views[0].tokens.to(rows.device)].permute(2, 0, 1), SIDE).flatten(1)
    else:
        cells = adaptive_avg_pool1d(rows.T, SIDE * SIDE)
    return torch.cat([rows.mean(0, keepdim=True), cells.T])


def _has_sites(reader: Reader) -> bool:
    try:
        with reader.hooks.record(_POINTS):
            return True
    except InputError:
        return False
