"""Ask a model for its final answer, where none can be read from its response."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np
import torch

from routeprobe.answers.kind import UNPARSED, AnswerKind
from routeprobe.answers.thinking import with_thinking_closed
from routeprobe.core.errors import InputError
from routeprobe.core.files import digest
from routeprobe.data.prompts.building import Prompt
from routeprobe.extract.checked_run import CheckedRun
from routeprobe.extract.reuse import Reusable
from routeprobe.model.batching import alone
from routeprobe.model.reader import Reader
from routeprobe.model.tokens import Encoded
from routeprobe.store.activations import (
    ClaimsView,
    MeasuredRows,
    Measurements,
    as_attributes,
    extend_activations,
    have_same_weights,
)
from routeprobe.store.made_with import MADE_WITH
from routeprobe.store.responses import FOLLOW_UP_MARGIN, answers
from routeprobe.store.runs import FOLLOW_UP


def add_follow_ups(work: CheckedRun, source: Path, path: Path) -> None:
    """Write a copy of the finished file `source` that also has the follow-up of each unparsed response."""
    claims, kind = ClaimsView(source, paired_only=False), work.run.settings.answers.for_claims
    if not have_same_weights(claims.attributes, work.attributes(work.parts)):
        raise InputError(
            f"the responses in {work.run.file} come from revision {claims.attributes['revision']} of the model. "
            "To follow them up, set that `revision` in model_registry."
        )
    responses, known = claims.read("response").tolist(), _followed_up(work, work.known(work.parts))
    unread = np.flatnonzero(answers(claims, kind) == UNPARSED).tolist()
    reused = [([row], known[row, responses[row]]) for row in unread if (row, responses[row]) in known]
    batches = work.batches(work.parts | {"responses": digest(responses)}, work.setup | {"versions": None})
    done = batches.rows().union(rows[0] for rows, _ in reused)
    if left := [row for row in unread if row not in done]:
        asked = follow_up_margins(work.reader, kind, work.prompts, responses, left)
        work.save(batches, work.recorded(asked, FOLLOW_UP), len(unread), len(unread) - len(left))
    count = len(responses)
    blank = {FOLLOW_UP_MARGIN: np.full(count, np.nan, np.float32), f"{MADE_WITH}/{FOLLOW_UP}": np.full(count, "")}
    fingerprint = claims.json_attribute("fingerprint") | {FOLLOW_UP: work.parts[FOLLOW_UP]}
    rows = chain([(list(range(count)), blank)], reused, batches)
    extend_activations(source, path, rows, as_attributes({"fingerprint": fingerprint}))
    batches.remove()


def follow_up_rows(work: CheckedRun, known: Reusable, rows: Sequence[int]) -> None:
    """Save the follow-ups of a shard, whose responses are in no file of this run yet."""
    kind, saved = work.run.settings.answers.for_claims, work.unfinished.follow_ups
    files = {path: ClaimsView(path, False).read("response") for path in {path for path, _ in known.responses.values()}}
    said = {row: text.replace("\0", "\ufffd") for row, text in work.unfinished.batches.column("response").items()}
    said |= {row: files[path][place] for row, (path, place) in known.responses.items()}
    codes = {row: kind.score(kind.parse(work.texts[row], said[row]), work.prompts[row].label) for row in rows}
    unread, done = [row for row in rows if codes[row] == UNPARSED], _followed_up(work, known)
    if left := [row for row in unread if (row, said[row]) not in done]:
        asked = work.recorded(follow_up_margins(work.reader, kind, work.prompts, said, left), FOLLOW_UP)
        with_responses = ((one, found | {"response": np.array([said[one[0]]])}) for one, found in asked)
        work.save(saved, with_responses, len(unread), len(unread) - len(left))


def _followed_up(work: CheckedRun, known: Reusable) -> dict[tuple[int, str], Measurements]:
    """The follow-ups that files hold or shards have saved, by row and by the response that they followed."""
    saved = work.unfinished.follow_ups
    saved.remove_damaged()
    return {(row, found.pop("response").item()): found for (row,), found in saved} | known.follow_ups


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
