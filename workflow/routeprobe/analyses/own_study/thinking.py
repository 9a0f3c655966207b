"""Say where a variant that sets `generation.thinking` has changed nothing."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np

from routeprobe.answers.thinking import thinks
from routeprobe.config.settings import MAIN
from routeprobe.results.base import BaseResults
from routeprobe.store.activations import ClaimsView

_LENGTH_TOLERANCE = 0.2
"""A server's replies to one request vary a little, and thinking changes their length by far more."""


def notices(results: BaseResults) -> Iterator[str]:
    """Yield a warning for each model that is run alike in two variants whose `generation.thinking` differs."""
    studies, format = {MAIN: results.study} | results.study.variants, results.settings.formats[0]
    for model in dict.fromkeys(model for study in studies.values() for model in study.activations):
        sources = {name: study.activations.get(model, {}).get(format) for name, study in studies.items()}
        files = {name: source.open(results.output) for name, source in sources.items() if source}
        settings = {name: file.json_attribute("decoding").get("thinking") for name, file in files.items()}
        for one, other in combinations(files, 2):
            if settings[one] == settings[other] or not _are_alike(files[one], files[other]):
                continue
            said = f"generation.thinking differs between {one} and {other}, but {model}"
            if files[one].has_states:
                yield f"{said} gets the same prompts in both, as the setting is its template's default."
            else:
                default = ", or the setting is its default" if None in (settings[one], settings[other]) else ""
                yield (
                    f"{said} has prompts and replies of the same lengths in both. Its server seems to ignore "
                    f"chat_template_kwargs{default}. If it has a switch of its own, set that in the entry's `request`."
                )


def _are_alike(one: ClaimsView, other: ClaimsView) -> bool:
    ids = one.read("claim_id"), other.read("claim_id")
    files = one.only(np.isin(*ids)), other.only(np.isin(*ids[::-1]))
    if not all(np.array_equal(files[0].read(name), files[1].read(name)) for name in ("prompt", "tokens/total")):
        return False
    first, second = (any(map(thinks, file.read("prompt"), file.read("response"))) for file in files)
    shorter, longer = sorted(file.read("tokens/generated").sum() for file in files)
    return one.has_states or (first == second and bool(longer <= (1 + _LENGTH_TOLERANCE) * shorter))
