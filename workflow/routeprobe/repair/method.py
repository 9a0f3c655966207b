"""What a repair method must say. Planning reads the methods, so they use tensors without importing torch."""

from collections.abc import Sequence
from typing import ClassVar, NamedTuple, Self

import numpy as np
from pydantic import BaseModel

from routeprobe.model.sites import SiteEdit
from routeprobe.repair.landmarks import Places
from routeprobe.repair.probe import Fitted
from routeprobe.stats.auroc import auroc, predictions

_RANDOM_PAIRS = 4


class Answer(BaseModel):
    """Where the two forced answers part. Saved files fix the fields' names."""

    prefix_length: int
    """The number of tokens between the prompt and the first one in which the two answers differ."""
    supported: int
    refuted: int

    @property
    def tokens(self) -> tuple[int, int]:
        """That first token of label 1, and of label 0."""
        return self.supported, self.refuted


class Scene(NamedTuple):
    """What a repair acts on: one prompt, in a model with `depth` layers."""

    places: Places
    answer: Answer
    depth: int
    recurrent: tuple[int, ...] = ()
    """The layers that have no attention to edit."""

    @property
    def last_token(self) -> range:
        """The position of the prompt's last token."""
        return range(self.places.length - 1, self.places.length)

    @property
    def at_answer(self) -> range:
        """The position whose logits choose between the answers."""
        place = self.places.length - 1 + self.answer.prefix_length
        return range(place, place + 1)


class Training(NamedTuple):
    """What a method may learn from, which is the training claims alone."""

    labels: np.ndarray
    fits: Sequence[Fitted]
    """A probe on the last token for each layer, from the embeddings on."""
    answer_direction: np.ndarray
    """The step from a last-layer state that raises the margin by one nat: (width,)."""
    has_image: bool

    @property
    def depth(self) -> int:
        """The number of the model's layers."""
        return len(self.fits) - 1

    @property
    def best_fit(self) -> Fitted:
        """The probe with the least error on left-out groups."""
        return min(self.fits, key=lambda fit: fit.error)


class Repair(BaseModel):
    """A method at one setting. Its fields are what is saved, and `str` gives the table's `settings`."""

    method: str
    """The method's name in tables and files, which each class gives as the default."""
    label: ClassVar[str]
    place: ClassVar[float] = 100
    """Orders the methods in tables, and breaks ties between them."""
    stage: ClassVar[str | None] = None
    """The stage of the diagnosis whose fault calls for it."""
    needs_spans: ClassVar[bool] = False
    """Whether it has to know where the claim and the evidence are."""
    is_ceiling: ClassVar[bool] = False
    """Whether it only shows what a repair could reach, and changes nothing in the model."""
    version: ClassVar[int | None] = None
    """Of a built-in method's values, which a test holds to it. One without a version is known by its source."""

    @classmethod
    def candidates(cls, training: Training) -> Sequence[Self]:
        """Return the settings to try on each training claim, the gentlest first. Each costs a part of a pass."""
        return []

    def edits(self, scene: Scene) -> Sequence[SiteEdit]:
        """Return its changes to the model for one prompt."""
        return []

    def controls(self, training: Training, rng: np.random.Generator) -> Sequence[Self]:
        """Return changes of the same strength that should not help."""
        return []

    @classmethod
    def choose(cls, training: Training, plain: np.ndarray, margins: np.ndarray) -> tuple[Self, np.ndarray] | None:
        """Return the best setting with its margins, given those without a repair and those of (candidates, claims).

        The most accurate wins. Where a bias hides every gain, the AUROC still tells the settings apart.
        """
        if not (tried := cls.candidates(training)):
            return None
        labels = training.labels
        ranking = auroc(labels, margins) if np.ptp(labels) else np.zeros(len(tried))
        best = max(range(len(tried)), key=lambda place: (accuracy(margins[place], labels), ranking[place]))
        return tried[best], margins[best]

    def on_training_claim(self, training: Training, claim: int) -> Self:
        """Return the setting as it is tried on a training claim, whose own label it must not have learnt from."""
        return self

    def known_margin(self, plain: float, last_states: np.ndarray) -> float | None:
        """Return its margin where that follows from the plain one and the last token's (layers + 1, width)."""
        return None

    @property
    def picks_answer(self) -> bool:
        """Whether all that it does is to choose between the two forced answers, where they part."""
        return self.is_ceiling

    def is_idle(self, has_image: bool) -> bool:
        """Return whether it is sure to change nothing, so that the model need not be asked again."""
        return False

    @classmethod
    def remark(cls, settings: str) -> str:
        """Return what the report's sentence must add about how these settings work."""
        return ""


def accuracy(margins: np.ndarray, labels: np.ndarray) -> float:
    """Return the share of the forced answers that are right."""
    return float((predictions(margins) == labels).mean())


def random_directions(rng: np.random.Generator, width: int) -> np.ndarray:
    """Return (directions, width), each with its opposite, since any direction leans a little to one answer."""
    drawn = rng.normal(size=(_RANDOM_PAIRS, width))
    return np.concatenate([drawn, -drawn])
