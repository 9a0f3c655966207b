"""For a family that the tests don't cover: compare batching and cache reuse with the model's own plain pass."""

from collections.abc import Sequence

import torch

from routeprobe.core.errors import InputError
from routeprobe.extract.claim_pass import forced_length, read_claims
from routeprobe.extract.openings import Openings
from routeprobe.model.cache import Slots
from routeprobe.model.reader import Reader
from routeprobe.model.tokens import Encoded

_TOLERANCES = {torch.float32: 1e-3, torch.bfloat16: 0.1}


@torch.inference_mode()
def require_faithful(name: str, reader: Reader, batch: Sequence[Encoded]) -> None:
    """Refuse a model whose logits for these prompts differ between the workflow's passes and a plain one."""
    model = reader.model
    try:
        context, _ = reader.prefill(reader.collate(batch))
        # Interventions rely on branches, so the last token is read again in one.
        continued = context.branch(context.length - 1).read(context.tokens[:, -1:])
        del context
        forced = [reader.encoder.forced(encoded.prompt) for encoded in batch]
        capacity = max(encoded.length for encoded in batch) + forced_length(forced)
        _, in_slots = read_claims(Slots(model, len(batch), capacity), 0, Openings(reader), batch)
    except (InputError, torch.OutOfMemoryError):
        raise
    except (TypeError, AttributeError, IndexError, KeyError, ValueError, RuntimeError) as error:
        raise InputError(f"{name} can't be measured: its decoder is not a standard one ({error})") from None
    for logits, encoded in zip(torch.stack([continued, in_slots], dim=1), batch, strict=True):
        inputs = {
            key: value.to(model.device, model.dtype if value.is_floating_point() else None)
            for key, value in encoded.inputs.items()
        }
        plain = model(**inputs, logits_to_keep=1).logits[0, -1].float().to(logits.device)
        gap = float((logits - plain).norm(dim=1).max() / (plain - plain.mean()).norm())
        if not gap <= _TOLERANCES[model.dtype]:
            raise InputError(
                f"{name} can't be measured: batched and cached, its logits differ by {gap:.1%} from a plain pass"
            )
