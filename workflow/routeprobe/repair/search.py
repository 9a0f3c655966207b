"""One run's search: fit probes and try every candidate on the training claims, then score the winners on the rest."""

from collections.abc import Callable, Mapping, Sequence
from itertools import chain

import numpy as np
import torch
from torch import Tensor

from routeprobe.causal.sweep import measure_each, tokens_from
from routeprobe.core.files import write_text
from routeprobe.data.prompts.building import Prompt
from routeprobe.model.loading.load import Placement
from routeprobe.model.reader import Reader
from routeprobe.model.tokens import Encoded
from routeprobe.repair.candidates import best_of, candidates, random_controls
from routeprobe.repair.choice import best_by_method, held_out_claims
from routeprobe.repair.chosen import Answer, Chosen
from routeprobe.repair.landmarks import Landmarks
from routeprobe.repair.methods import Hooked, Readout, Repair, Steering
from routeprobe.repair.probe import Fitted, fit_probe
from routeprobe.repair.replay import Replay, places_of
from routeprobe.repair.weights import answer_direction, weight_sample
from routeprobe.store.activations import MeasuredRows
from routeprobe.store.saved_work import Batches

_CHOSEN = "chosen.json"


class Search:
    def __init__(
        self, checkpoint: str, prompts: Sequence[Prompt], others: Mapping[str, Sequence[Prompt]], seed: int
    ) -> None:
        """`others` are the same claims with other evidence, by the name that their margins are stored under."""
        self._checkpoint, self._prompts, self._others, self._seed = checkpoint, prompts, others, seed
        self._is_held_out = held_out_claims([prompt.group for prompt in prompts], seed)
        self._training = np.flatnonzero(~self._is_held_out).tolist()
        self._row_of = {prompt.claim_id: row for row, prompt in enumerate(prompts)}
        # The only labels that are read.
        self._labels = np.array([prompts[row].label for row in self._training])

    def run(self, reader: Reader, placement: Placement, saved: Batches) -> MeasuredRows:
        # The choice is saved, so that a resumed run scores every held-out claim under the same repairs.
        if not (saved.folder / _CHOSEN).exists():
            fits = self._fit_probes(reader, placement, Batches(saved.folder / "states"))
            direction = answer_direction(reader.model, answer_tokens(reader), fits[-1].probe.centre)
            tried = candidates(fits, direction, has_image=bool(self._prompts[0].image))
            yield from self._try(reader, placement, saved, tried, fits)
            write_text(saved.folder / _CHOSEN, self._choose(reader, saved, tried, fits).model_dump_json())
        yield from self._score(reader, placement, saved)

    def conclusions(self, saved: Batches) -> dict[str, str]:
        return {"chosen": (saved.folder / _CHOSEN).read_text()}

    def _fit_probes(self, reader: Reader, placement: Placement, saved: Batches) -> list[Fitted]:
        def measure(encoded: Encoded) -> dict[str, Tensor]:
            return {"hidden/last": Replay(reader, encoded, [], placement).last_states}

        for rows, measured in self._each(reader, measure, saved, held_out=False):
            saved.save(rows, measured)
        states = self._gather(saved, "hidden/last")
        groups = np.array([self._prompts[row].group for row in self._training])
        return [fit_probe(layer, states[:, layer], self._labels, groups) for layer in range(states.shape[1])]

    def _try(
        self, reader: Reader, placement: Placement, saved: Batches, tried: Sequence[Hooked], fits: Sequence[Fitted]
    ) -> MeasuredRows:
        def measure(encoded: Encoded) -> dict[str, Tensor]:
            place = self._training.index(self._row_of[encoded.prompt.claim_id])
            replay = Replay(reader, encoded, [_left_out(repair, fits, place) for repair in tried], placement)
            return {"held_out": torch.tensor(False), "margin": replay.margin[0], "margin_tried": replay.margins()}

        return self._each(reader, measure, saved, held_out=False)

    def _choose(self, reader: Reader, saved: Batches, tried: Sequence[Hooked], fits: Sequence[Fitted]) -> Chosen:
        plain, margins = self._gather(saved, "margin"), self._gather(saved, "margin_tried").T
        repairs: list[Repair] = [*best_by_method(plain, tried, margins, self._labels)]
        repairs.append(Readout(probe=best_of(fits).probe))
        read = [
            (tuple(tokens_from(encoded, 0)), places_of(reader, encoded))
            for encoded in map(reader.encoder.encode, self._prompts)
        ]
        return Chosen(
            checkpoint=self._checkpoint,
            weight_sample=weight_sample(reader.model),
            answer=answer_tokens(reader),
            landmarks=Landmarks.learn(read, reader.encoder.image_token_id, bool(self._prompts[0].text_of("table"))),
            repairs={repair.method: repair for repair in repairs},
            controls={repair.method: random_controls(repair, tried, fits, self._seed) for repair in repairs},
            tried=list(map(str, tried)),
        )

    def _score(self, reader: Reader, placement: Placement, saved: Batches) -> MeasuredRows:
        chosen = Chosen.model_validate_json((saved.folder / _CHOSEN).read_text())
        repairs, controls = list(chosen.repairs.values()), list(chain(*chosen.controls.values()))

        def measure(encoded: Encoded) -> dict[str, Tensor]:
            replay = Replay(reader, encoded, [*repairs, *controls], placement)
            after, *random = replay.margins().split([len(repairs), *map(len, chosen.controls.values())])
            measured = {"held_out": torch.tensor(True), "margin": replay.margin[0]}
            measured |= {f"margin_repaired/{name}": one for name, one in zip(chosen.repairs, after, strict=True)}
            measured |= {
                f"margin_random/{n}": some for n, some in zip(chosen.controls, random, strict=True) if len(some)
            }
            for kind, prompts in self._others.items():
                other = reader.encoder.encode(prompts[self._row_of[encoded.prompt.claim_id]])
                replay = Replay(reader, other, repairs, placement)
                margins = zip(["none", *chosen.repairs], torch.cat([replay.margin, replay.margins()]), strict=True)
                measured |= {f"margin_{kind}/{name}": margin for name, margin in margins}
            return measured

        return self._each(reader, measure, saved, held_out=True)

    def _each(
        self, reader: Reader, measure: Callable[[Encoded], dict[str, Tensor]], saved: Batches, held_out: bool
    ) -> MeasuredRows:
        """The training or the held-out claims that are not yet saved."""
        skipped = saved.rows().union(np.flatnonzero(self._is_held_out != held_out).tolist())
        return measure_each(reader, self._prompts, measure, skipped)

    def _gather(self, saved: Batches, name: str) -> np.ndarray:
        found = {rows[0]: measured[name][0] for rows, measured in saved if name in measured}
        return np.stack([found[row] for row in self._training])


def answer_tokens(reader: Reader) -> Answer:
    shared, (supported, refuted) = reader.encoder.forced_answer
    return Answer(prefix_length=len(shared), supported=supported[0], refuted=refuted[0])


def _left_out(repair: Hooked, fits: Sequence[Fitted], place: int) -> Hooked:
    """A probe knows the labels of its own training claims, so it would make any steering look good on them.

    Such a claim is steered by its score from the fit without its group instead.
    """
    if not isinstance(repair, Steering):
        return repair
    fixed = {"weights": 0 * repair.probe.weights, "bias": float(fits[repair.probe.layer].left_out[place])}
    return repair.model_copy(update={"probe": repair.probe.model_copy(update=fixed)})
