"""One run's search: fit probes and try every candidate on the training claims, then score the winners on the rest."""

import json
from collections.abc import Callable, Collection, Mapping, Sequence
from itertools import chain
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from routeprobe.causal.sweep import measure_each, tokens_from
from routeprobe.core.files import write_text
from routeprobe.data.prompts.building import Prompt
from routeprobe.model.loading.load import Placement
from routeprobe.model.reader import Reader
from routeprobe.model.tokens import Encoded
from routeprobe.repair.choice import all_candidates, best_by_method, held_out_claims
from routeprobe.repair.chosen import Chosen
from routeprobe.repair.landmarks import Landmarks
from routeprobe.repair.method import Training
from routeprobe.repair.probe import fit_probe
from routeprobe.repair.replay import Replay, answer_tokens, places_of
from routeprobe.repair.weights import answer_direction, weight_sample
from routeprobe.store.activations import MeasuredRows
from routeprobe.store.saved_work import Batches

_CHOSEN, _HELD_OUT = "chosen.json", "held_out.json"


class Search:
    """The search for one model and one list of prompts, which can stop and go on after any claim."""

    def __init__(
        self,
        checkpoint: str,
        prompts: Sequence[Prompt],
        others: Mapping[str, Sequence[Prompt]],
        seed: int,
        barred: Collection[str] = (),
    ) -> None:
        """`others` are the same claims with other evidence, by the name that their margins are stored under.

        `barred` are the groups that should have no part in the choice.
        """
        self._checkpoint, self._prompts, self._others, self._seed = checkpoint, prompts, others, seed
        self._is_held_out = held_out_claims([prompt.group for prompt in prompts], seed, barred)
        self._row_of = {prompt.claim_id: row for row, prompt in enumerate(prompts)}

    def run(self, reader: Reader, placement: Placement, saved: Batches) -> MeasuredRows:
        """Yield the rows that are not yet saved: the training claims', and then the held-out claims'."""
        self._divide(saved.folder / _HELD_OUT)
        # The choice is saved, so that a resumed run scores every held-out claim under the same repairs.
        if not (saved.folder / _CHOSEN).exists():
            training = self._learn(reader, placement, Batches(saved.folder / "states"))
            yield from self._try(reader, placement, saved, training)
            write_text(saved.folder / _CHOSEN, self._choose(reader, saved, training).model_dump_json())
        yield from self._score(reader, placement, saved)

    def conclusions(self, saved: Batches) -> dict[str, str]:
        """Return the attribute that holds what was chosen."""
        return {"chosen": (saved.folder / _CHOSEN).read_text()}

    def _divide(self, path: Path) -> None:
        """A resumed search keeps its sides, though the settings may bar other groups by now."""
        if not path.exists():
            sides = self._is_held_out
            if any(path.parent.rglob("*.npz")):  # An earlier release began it, and barred no group.
                sides = held_out_claims([prompt.group for prompt in self._prompts], self._seed)
            write_text(path, json.dumps(sides.tolist()))
        self._is_held_out = np.array(json.loads(path.read_text()))
        self._training_rows = np.flatnonzero(~self._is_held_out).tolist()
        # The only labels that are read.
        self._labels = np.array([self._prompts[row].label for row in self._training_rows])

    def _learn(self, reader: Reader, placement: Placement, saved: Batches) -> Training:
        def measure(encoded: Encoded) -> dict[str, Tensor]:
            return {"hidden/last": Replay(reader, encoded, [], placement).last_states}

        for rows, measured in self._each(reader, measure, saved, held_out=False):
            saved.save(rows, measured)
        states = self._gather(saved, "hidden/last")
        groups = np.array([self._prompts[row].group for row in self._training_rows])
        fits = [fit_probe(layer, states[:, layer], self._labels, groups) for layer in range(states.shape[1])]
        direction = answer_direction(reader, fits[-1].probe.centre)
        return Training(self._labels, fits, direction, has_image=bool(self._prompts[0].image))

    def _try(self, reader: Reader, placement: Placement, saved: Batches, training: Training) -> MeasuredRows:
        tried = all_candidates(training)

        def measure(encoded: Encoded) -> dict[str, Tensor]:
            claim = self._training_rows.index(self._row_of[encoded.prompt.claim_id])
            replay = Replay(reader, encoded, [one.on_training_claim(training, claim) for one in tried], placement)
            return {"held_out": torch.tensor(False), "margin": replay.margin[0], "margin_tried": replay.margins()}

        return self._each(reader, measure, saved, held_out=False)

    def _choose(self, reader: Reader, saved: Batches, training: Training) -> Chosen:
        repairs = best_by_method(training, self._gather(saved, "margin"), self._gather(saved, "margin_tried").T)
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
            controls={
                one.method: list(one.controls(training, np.random.default_rng([self._seed, 5]))) for one in repairs
            },
            tried=list(map(str, all_candidates(training))),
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
        return np.stack([found[row] for row in self._training_rows])
