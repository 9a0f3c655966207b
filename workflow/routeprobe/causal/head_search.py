"""One run's search for heads: estimate them all, patch the strongest one by one, then patch the top ones together."""

import json
from collections.abc import Callable, Sequence

import numpy as np
from tqdm import tqdm

from routeprobe.causal.heads import Head, all_heads, estimate_heads, patch_heads, read_heads
from routeprobe.causal.twins import Measured, Openings, Reading, measure_sets, sets_in
from routeprobe.core.files import write_text
from routeprobe.data.prompts.building import Prompt
from routeprobe.model.loading.load import Placement
from routeprobe.model.reader import Reader
from routeprobe.model.tokens import Encoded
from routeprobe.store.activations import MeasuredRows
from routeprobe.store.saved_work import Batches

EXACT = 32
_TOGETHER = (1, 4, 16)
_ESTIMATES = ("margin_estimate", "margin_estimate_on_path")
_CHOSEN = "chosen.json"
_Measure = Callable[[Reading, Reading], Measured]


def search_heads(
    prompts: Sequence[Prompt], seed: int, reader: Reader, placement: Placement, saved: Batches
) -> MeasuredRows:
    """Yield the sets that are not yet saved. The first two rounds keep their work in folders of their own."""
    sets, heads = _Sets(prompts, reader, placement), all_heads(reader)
    estimates = sets.kept("estimates", _estimates, saved)
    # Either estimate can miss a head that the other finds.
    strength = np.maximum(*(np.abs(sets.towards_twin(estimates, name, len(heads)).sum(0)) for name in _ESTIMATES))
    exact = _highest(strength, EXACT)

    def one_by_one(own: Reading, twin: Reading) -> Measured:
        swept = patch_heads(own, twin, [[], *([heads[one]] for one in exact)])
        return {"margin": own.margin, "margin_twin": twin.margin, "margin_null": swept[0], "margin_patched": swept[1:]}

    patched = sets.kept("exact", one_by_one, saved)
    changes = sets.towards_twin(estimates, _ESTIMATES[0], len(heads))
    changes[:, exact] = sets.towards_twin(patched, "margin_patched", len(exact)) - sets.towards_twin(
        patched, "margin", 1
    )
    sizes = [size for size in _TOGETHER if 2 * size <= len(heads)] or [1]
    # Each half of the sets is scored with the heads that do most in the other.
    top = [[heads[one] for one in _highest(changes[sets.halves != half].sum(0), sizes[-1])] for half in (0, 1)]
    write_text(saved.folder / _CHOSEN, json.dumps({"heads": heads, "exact": exact, "sizes": sizes, "top": top}))

    def together(own: Reading, twin: Reading) -> Measured:
        row = sets.row_of[own.encoded.prompt.claim_id]
        # Each claim draws its own, so that the interval covers the draw too.
        drawn: list[Head] = [heads[one] for one in np.random.default_rng([seed, 6, row]).permutation(len(heads))]
        swept = patch_heads(own, twin, [chosen[:size] for chosen in (top[sets.halves[row]], drawn) for size in sizes])
        return {"margin_top": swept[: len(sizes)], "margin_random": swept[len(sizes) :]}

    earlier = {rows[0]: measured for rows, measured in estimates}
    for rows, measured in patched:
        earlier[rows[0]] |= measured
    for rows, measured in sets.each(together, saved):
        yield rows, earlier[rows[0]] | measured | {"half": sets.halves[rows]}


def chosen_heads(saved: Batches) -> dict[str, str]:
    """Return the attribute that lists the heads, those that are exact, and each half's top ones."""
    return {"chosen": (saved.folder / _CHOSEN).read_text()}


def _estimates(own: Reading, twin: Reading) -> Measured:
    return dict(zip(_ESTIMATES, estimate_heads(own, twin), strict=True))


def _highest(values: np.ndarray, count: int) -> list[int]:
    return [int(place) for place in np.argsort(-values, kind="stable")[:count]]


class _Sets:
    """A run's sets, in two halves, and the rounds over them."""

    def __init__(self, prompts: Sequence[Prompt], reader: Reader, placement: Placement) -> None:
        self._prompts, self._reader, self._placement = prompts, reader, placement
        self.row_of = {prompt.claim_id: row for row, prompt in enumerate(prompts)}
        self.halves = np.zeros(len(prompts), int)
        for rows in sets_in(prompts)[1::2]:
            self.halves[rows] = 1

    def each(self, measure: _Measure, saved: Batches) -> MeasuredRows:
        """The sets that are not yet saved, with what `measure` gives for each prompt beside its twin."""
        openings = Openings(self._reader)

        def both_ways(first: Encoded, second: Encoded) -> list[Measured]:
            one, other = (read_heads(self._reader, encoded, self._placement, openings) for encoded in (first, second))
            return [measure(one, other), measure(other, one)]

        return measure_sets(self._reader, self._prompts, both_ways, saved.rows())

    def kept(self, name: str, measure: _Measure, saved: Batches) -> Batches:
        """A whole round, which is kept in the folder `name` among the saved work."""
        kept = Batches(saved.folder / name)
        done = len(kept.rows())
        with tqdm(total=len(self._prompts), initial=done, desc=f"heads, {name}", unit="claim", mininterval=2) as bar:
            for rows, measured in self.each(measure, kept):
                kept.save(rows, measured)
                bar.update(len(rows))
        return kept

    def towards_twin(self, kept: Batches, name: str, width: int) -> np.ndarray:
        """A round's values, signed towards the twin's label, as (claims, width). They are 0 without a twin."""
        values = np.zeros((len(self._prompts), width))
        for rows, measured in kept:
            if name in measured:
                values[rows] = measured[name].reshape(len(rows), width)
        return values * np.array([[1 - 2 * prompt.label] for prompt in self._prompts])
