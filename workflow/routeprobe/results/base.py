"""What the results of claims and those of questions share: tables that are made once, labels and a look."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from routeprobe.config.conditions import Condition
from routeprobe.config.poolings import PROBED_POOLINGS
from routeprobe.core.errors import InputError
from routeprobe.store.activations import ClaimsView, have_same_weights
from routeprobe.store.study import Study

if TYPE_CHECKING:
    import pandas as pd

    from routeprobe.results.style import Style

Row = dict[str, Any]


class BaseResults:
    """All that a table or a figure needs of a study, whether it is one of claims or of questions."""

    def __init__(self, output: Path, study: Study) -> None:
        self.output, self.study, self.settings = output, study, study.settings
        self.models, self.formats = self.settings.models, self.settings.format_conditions
        self._tables: dict[object, pd.DataFrame] = {}

    @property
    def reference(self) -> Condition | None:
        """The format that others are compared with, or None where the study does not have it."""
        return reference if (reference := self.settings.reference_condition) in self.formats else None

    def table(self, rows: Callable[[Self], Iterable[Row]]) -> pd.DataFrame:
        """Return these rows as a table, made once for its own file and for every figure that shows it."""
        import pandas as pd

        if rows not in self._tables:
            self._tables[rows] = pd.DataFrame(rows(self))
        return self._tables[rows]

    @cached_property
    def labels(self) -> dict[str, str]:
        """How conditions and poolings are called in figures and typeset tables."""
        conditions = [*self.study.conditions, self.settings.reference_condition]
        return {one.name: one.label for one in PROBED_POOLINGS} | {one.name: one.label for one in conditions}

    @cached_property
    def style(self) -> Style:
        """The look of this study's figures."""
        from routeprobe.results.style import Style

        return Style([format.name for format in self.formats], self.labels)


def require_same_weights(one: ClaimsView, other: ClaimsView) -> None:
    """Refuse two files of a model that different weights made."""
    if not have_same_weights(one.attributes, other.attributes):
        raise InputError(
            f"{one.path} and {other.path} come from different revisions of the model. "
            "Set its `revision` in model_registry, or delete the older files."
        )
