"""A source of remedies, which any module of the analyses may declare."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from routeprobe.config.settings import Settings
from routeprobe.data.records import Dataset
from routeprobe.data.split import Split
from routeprobe.remedies.record import Remedied
from routeprobe.results.base import BaseResults


@dataclass(frozen=True, kw_only=True)
class RemedySource:
    """Gives rows of `tables/remedies`. The scoring, the tests and the recommendation are done for it."""

    applies: Callable[[Settings], object]
    records: Callable[[BaseResults, Dataset, Split], Iterable[Remedied]]
    place: float = 100
    """Orders its rows among those of one model and format."""
