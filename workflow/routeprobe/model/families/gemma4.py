"""Gemma 4."""

import torch
from torch import Tensor
from transformers import PreTrainedConfig

from routeprobe.model.attention_maps import View, grid
from routeprobe.model.families import Family
from routeprobe.model.sites import Port, Site
from routeprobe.model.tokens import Encoded, PromptEncoder


class Gemma4(Family):
    """One grid of tokens in the image's own proportions.

    In the small models the last layers read the keys of earlier ones. Each layer there also takes an embedding of the
    token's own input, which no edit of a state replaces.
    """

    model_type = "gemma4"
    tested_decoders = {"gemma4_text"}
    sites = Family.sites | {
        Site.ENCODER_OUTPUT: Port("embed_vision", "input", "inputs_embeds"),
        Site.PROJECTOR_OUTPUT: Port("embed_vision", "output"),
    }

    def views(self, encoder: PromptEncoder, encoded: Encoded, count: int) -> list[View]:
        patches = encoded.inputs["image_position_ids"][0].amax(0) + 1
        columns, rows = (patches // encoder.image_option("pooling_kernel_size")).tolist()
        return grid(count, rows, columns)

    def after_head(self, config: PreTrainedConfig, logits: Tensor) -> Tensor:
        cap = config.get_text_config().final_logit_softcapping
        return logits if cap is None else cap * torch.tanh(logits / cap)


FAMILY = Gemma4()
