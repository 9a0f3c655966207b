"""Train a LoRA on each part, with and without drawn sets, and keep the step that does best on the validation rows."""

import math
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from pickle import UnpicklingError
from statistics import fmean
from typing import Any

import torch
from tqdm import tqdm

from routeprobe.asking.responder import Reply
from routeprobe.config.tuned import Check
from routeprobe.core.errors import counted
from routeprobe.core.files import atomic
from routeprobe.data.prompts.building import Prompt
from routeprobe.model.loading.load import Placement
from routeprobe.model.reader import Reader
from routeprobe.trials.answers import scored
from routeprobe.trials.local import LocalResponder
from routeprobe.tuning.examples import Examples, batches
from routeprobe.tuning.features import Kept, TunedFeatures
from routeprobe.tuning.lora import Factors, Lora, Weights, lora_on
from routeprobe.tuning.training import Trainer, checkpointing, rate_for, share_of_rate
from routeprobe.tuning.tuning import Tuning

_MOST_STEPS_UNCHECKED, _LEAST_CHECKS = 50, 3
_LEARNT, _PATIENCE = 0.01, 2
_SPARE_TOKENS = 16
_BETAS = 0.9, 0.95
"""Adam must soon forget the large gradients with which the form of the answer is learnt, or later steps are tiny."""
_DIVERGED = 1e9
"""Stands for a loss that is not finite, which JSON can't hold."""


@dataclass
class Progress:
    """How far a search has come. It is saved at every check."""

    checks: list[Check] = field(default_factory=list)
    best: Weights = field(default_factory=dict)
    """The weights of the best of all checks."""
    weights: Weights = field(default_factory=dict)
    optimizer: dict[str, Any] = field(default_factory=dict)
    """With `weights`, as they were at the last check."""

    @classmethod
    def read(cls, path: Path) -> "Progress":
        """Return what was saved there. Where that is missing or damaged, the search starts again."""
        with suppress(FileNotFoundError, RuntimeError, EOFError, UnpicklingError):
            saved = torch.load(path, "cpu", weights_only=True)
            return cls(**saved | {"checks": [Check(*check) for check in saved["checks"]]})
        return cls()

    def write(self, path: Path) -> None:
        """Save it, whole or not at all."""
        with atomic(path) as scratch, scratch.open("wb") as file:
            torch.save(vars(self) | {"checks": list(map(tuple, self.checks))}, file)

    @property
    def best_check(self) -> Check | None:
        """The first of the best checks."""
        return max(self.checks, key=lambda check: check.merit, default=None)


class Search:
    """The LoRAs of one tuning. Its reader answers with whichever is on the model."""

    def __init__(self, tuning: Tuning, reader: Reader, placement: Placement, earlier: Factors) -> None:
        """`earlier` is the adapter that the model came with, which has been taken off."""
        self._tuning, self._reader, self._placement, self._earlier = tuning, reader, placement, earlier
        self._settings, kept = tuning.settings.tuning, Kept()
        reader.features = self._features = TunedFeatures(reader.hooks, reader.features, kept)
        self._examples = Examples(reader, kept)
        self._trainer = Trainer(reader, self._examples, placement)
        self.responder = LocalResponder(lambda: (reader, placement), tuning.settings.generation)
        self.rate = self._settings.rate or rate_for(reader.model)
        self.path = tuning.folder / "progress.pt"
        self.progress = Progress.read(self.path)

    def lora(self, part: str) -> AbstractContextManager[Lora]:
        """Return a block in which the model has a new LoRA on this part."""
        self._features.part = part
        return lora_on(self._reader.model, part, self._settings.rank, self._earlier, self._tuning.settings.dataset.seed)

    def train(self, part: str, drawn: Sequence[Prompt]) -> None:
        """Train this part on the training rows and the drawn ones, from where an earlier job left it."""
        tuning, steps, progress = self._tuning, self._settings.steps, self.progress

        def own_checks() -> list[Check]:
            return [check for check in progress.checks if (check.part, check.drawn) == (part, len(drawn))]

        if _has_ended(own_checks(), steps):
            return
        own = [tuning.requests.under(claim, tuning.condition).prompt for claim in tuning.training]
        done, every = (
            max((c.step for c in own_checks()), default=0),
            min(_MOST_STEPS_UNCHECKED, -(-steps // _LEAST_CHECKS)),
        )
        left = islice(batches(own, drawn, self._settings.batch, tuning.settings.dataset.seed), done, steps)
        title = f"{tuning.model} {tuning.condition.name}, {part}" + (" with drawn sets" if drawn else "")
        # A CPU's batches are small, and there the second pass would cost more than the memory does.
        saving: Callable[[Any], AbstractContextManager[None]] = checkpointing if self._placement.gpus else nullcontext
        with self.lora(part) as lora, saving(self._reader.model):
            optimizer, losses = torch.optim.Adam(lora.trained.values(), betas=_BETAS, foreach=False), []
            if done:
                lora.set_weights(progress.weights)
                optimizer.load_state_dict(progress.optimizer)
            for step, batch in enumerate(tqdm(left, title, steps, initial=done, unit="step", mininterval=2), done + 1):
                losses.append(self._trainer.step(optimizer, batch, self.rate * share_of_rate(step, steps)))
                if step % every and step < steps and math.isfinite(losses[-1]):
                    continue
                check = Check(part, len(drawn), step, *self._validated(), _bounded(fmean(losses)))
                self._keep(check, lora, optimizer)
                right = f"{check.right} of {len(tuning.validation)} validation answers right"
                print(f"routeprobe: {title}: {right} after {counted(step, 'step')}", flush=True)
                losses.clear()
                if _has_ended(own_checks(), steps):
                    break

    def _keep(self, check: Check, lora: Lora, optimizer: torch.optim.Optimizer) -> None:
        progress = self.progress
        progress.checks.append(check)
        progress.weights, progress.optimizer = lora.weights(), optimizer.state_dict()
        if progress.best_check is check:
            progress.best = progress.weights
        progress.write(self.path)
        progress.optimizer = {}

    def _validated(self) -> tuple[int, float]:
        """How many free responses are right by the study's rule, and the loss of the right ones."""
        tuning = self._tuning
        requests = [tuning.requests.under(claim, tuning.condition) for claim in tuning.validation]
        if not math.isfinite(loss := self._trainer.loss([request.prompt for request in requests])):
            return 0, _DIVERGED
        # A model that has not learnt to answer at once would cost a whole response at every check.
        limit = max(self._examples.size(request.prompt)[1] for request in requests) + _SPARE_TOKENS
        brief = [request._replace(max_new_tokens=min(limit, request.max_new_tokens)) for request in requests]
        right = sum(
            scored(tuning.settings.answers, tuning.validation[place], reply.text, reply.stop_reason).is_right
            for place, reply in self.responder.respond(brief)
            if isinstance(reply, Reply)
        )
        return right, loss


def _bounded(loss: float) -> float:
    return loss if math.isfinite(loss) else _DIVERGED


def _has_ended(checks: list[Check], steps: int) -> bool:
    """It ends early if it diverges, or once the training rows are learnt and the validation rows gain no more."""
    if not checks:
        return False
    last, best = checks[-1], max(checks, key=lambda check: check.merit)
    is_stale = last.training_loss < _LEARNT and best not in checks[-_PATIENCE:]
    return last.step >= steps or is_stale or _DIVERGED in (last.loss, last.training_loss)
