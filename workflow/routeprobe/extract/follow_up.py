"""Ask a model for its final answer, where none can be read from its response."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial

import numpy as np
import torch

from routeprobe.answers.kind import AnswerKind
from routeprobe.answers.thinking import with_thinking_closed
from routeprobe.data.prompts.building import Prompt
from routeprobe.model.batching import alone
from routeprobe.model.reader import Reader
from routeprobe.model.tokens import Encoded
from routeprobe.store.activations import MeasuredRows
from routeprobe.store.responses import FOLLOW_UP_MARGIN


def follow_up_margins(
    reader: Reader,
    kind: AnswerKind,
    prompts: Sequence[Prompt],
    responses: Sequence[str] | Mapping[int, str],
    rows: Iterable[int],
) -> MeasuredRows:
    """Each row's forced margin after its prompt, its own response and the kind's question, in the model's own turn."""
    encoder = reader.encoder
    for row in rows:
        encoded = encoder.encode(prompts[row])
        text = with_thinking_closed(encoded.text, responses[row]) + kind.follow_up_question
        # A response may spell out the image's placeholder, which has no embedding of its own.
        lead = [id for id in encoder.tokenizer.encode(text, add_special_tokens=False) if id != encoder.image_token_id]
        margin = alone(partial(_margin_after, reader, encoded, lead))
        if not np.isfinite(margin).all():
            raise FloatingPointError(f"a non-finite margin in the follow-up of claim {prompts[row].claim_id}")
        yield [row], {FOLLOW_UP_MARGIN: margin}


@torch.inference_mode()
def _margin_after(reader: Reader, encoded: Encoded, lead: list[int]) -> np.ndarray:
    return reader.margin(reader.prefill(reader.collate([encoded]))[0], lead).cpu().numpy()
