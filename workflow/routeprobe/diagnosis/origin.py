"""Which charts a diagnosis is about, as counts and in words. It holds for those charts, and for no others."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from routeprobe.config.conditions import CHART_FORMATS, Condition
from routeprobe.config.settings import Settings
from routeprobe.core.errors import counted, quoted
from routeprobe.data.image_files import DRAWN_PREFIX
from routeprobe.data.sets.counterbalance import MIN_SETS
from routeprobe.data.sets.kinds import set_kind

OWN, CUT, GENERATED, MIXED = "own", "cut", "generated", "mixed"


class Origin(NamedTuple):
    """Where the sets of one diagnosis come from: the study's own claims, or else what routeprobe drew."""

    own: int = 0
    left_out: tuple[str, ...] = ()
    """The study's groups that are not whole sets."""
    cut: int = 0
    generated: int = 0
    evidence: str = "charts"
    """What the drawn sets show."""
    replaces_images: bool = False
    """Whether the study has images of its own in this format, which the drawn sets don't show."""
    skill: str = ""
    """The kind of the sets, where routeprobe made them."""
    noun: str = "claims"
    """What the study itself holds: claims or questions."""

    @property
    def topic(self) -> str:
        """What the claims are, in the plural."""
        return set_kind(self.skill).TOPIC if self.skill else "sets"

    @property
    def kind(self) -> str:
        """`OWN`, `CUT`, `GENERATED` or `MIXED`."""
        if self.cut and self.generated:
            return MIXED
        return CUT if self.cut else GENERATED if self.generated else OWN

    @property
    def name(self) -> str:
        """A few words that can follow "on"."""
        return {
            OWN: "the study's own sets",
            CUT: f"{self.evidence} cut from the study's tables",
            GENERATED: f"generated {self.evidence}",
            MIXED: f"cut and generated {self.evidence}",
        }[self.kind]

    @property
    def phrase(self) -> str:
        """The full description, with the counts. It can follow "on"."""
        if self.kind == OWN and self.left_out:
            return f"the study's own counterbalanced sets ({self.own} whole, {len(self.left_out)} left out)"
        if self.kind == OWN:
            return f"the study's own {counted(self.own, 'counterbalanced set')}"
        verb = "drew" if self.evidence == "charts" else "made"
        how = {
            CUT: f"{verb} from cuts of the study's tables",
            GENERATED: "generated",
            MIXED: f"{verb} ({self.cut} from cuts of the study's tables, {self.generated} generated)",
        }[self.kind]
        instead = " in place of the study's own images" if self.replaces_images else ""
        return f"{counted(self.cut + self.generated, 'set')} of {self.evidence} that routeprobe {how}{instead}"

    @property
    def caution(self) -> str:
        """The sentence that must go with a result on these sets, or nothing where they are all of the study."""
        if self.kind != OWN:
            return f"A result on {self.name} does not explain the model's errors on the study's own {self.noun}."
        if not self.left_out:
            return ""
        names = ", ".join(map(quoted, self.left_out[:3])) + (" and more" if len(self.left_out) > 3 else "")
        return (
            f"The diagnosis leaves out {counted(len(self.left_out), 'group')} ({names}), since a whole set is two "
            "claims by two pieces of evidence, with the labels crossed."
        )


def of_own_sets(groups: np.ndarray, is_whole: np.ndarray) -> Origin:
    """Return the origin of a study's whole sets, given each claim's group and whether that is whole, as (claims,)."""
    return Origin(own=len(set(groups[is_whole])), left_out=tuple(dict.fromkeys(groups[~is_whole].tolist())))


def of_drawn_sets(
    settings: Settings, condition: Condition, own_images: Iterable[str], count: int, generated: int
) -> Origin:
    """Return the origin of a condition's sets. They stand in for a format that shows the files `own_images`."""
    return Origin(
        cut=count - generated,
        generated=generated,
        evidence="charts" if condition.image in CHART_FORMATS else "tables",
        replaces_images=any(name and not name.startswith(DRAWN_PREFIX) for name in own_images),
        skill=condition.skill,
        noun="questions" if settings.asks_questions else "claims",
    )


def merged(origins: Sequence[Origin]) -> list[Origin]:
    """Return one origin for each that differs by more than its format, so that a title names each once."""
    alike: dict[Origin, list[Origin]] = {}
    for origin in origins:
        alike.setdefault(origin._replace(evidence="", replaces_images=False), []).append(origin)
    return [
        shared._replace(
            evidence=" and ".join(dict.fromkeys(one.evidence for one in formats)),
            replaces_images=any(one.replaces_images for one in formats),
        )
        for shared, formats in alike.items()
    ]


def why_not_own(origin: Origin) -> str:
    """Return the sentence that says why a study's own claims, with these whole sets, can't be diagnosed."""
    if not origin.own:
        return "The study's own claims are not counterbalanced sets."
    groups = origin.own + len(origin.left_out)
    return f"Whole counterbalanced sets are only {origin.own} of the study's {groups} groups; {MIN_SETS} are needed."
