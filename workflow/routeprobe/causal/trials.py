"""The work that an intervention hands to a model job."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from routeprobe.data.prompts.building import Prompt
from routeprobe.store.activations import MeasuredRows

if TYPE_CHECKING:
    from torch import Tensor

    from routeprobe.model.loading.load import Placement
    from routeprobe.model.reader import Reader
    from routeprobe.model.tokens import Encoded
    from routeprobe.store.saved_work import Batches


class Trials(NamedTuple):
    """One run of an intervention, and the attributes of its file."""

    run: Callable[[Reader, Placement, Batches], MeasuredRows]
    """Yields rows with their measurements, but for those already saved. Work in progress may go in their folder."""
    attributes: dict[str, Any]
    conclusions: Callable[[Batches], Mapping[str, Any]] = lambda saved: {}
    """Further attributes, which are known once every row is saved."""


def claim_by_claim(
    prompts: Sequence[Prompt], measure: Callable[[Reader, Encoded, Placement], dict[str, Tensor]], **attributes: Any
) -> Trials:
    """Return trials that store what `measure` gives for each prompt, by dataset name."""

    def run(reader: Reader, placement: Placement, saved: Batches) -> MeasuredRows:
        from routeprobe.causal.sweep import measure_each

        return measure_each(reader, prompts, lambda encoded: measure(reader, encoded, placement), saved.rows())

    return Trials(run, attributes)
