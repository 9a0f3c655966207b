"""Extraction of a few prompts, in the forms that tests compare."""

import numpy as np
from helpers import CPU

from routeprobe.extract.measure import measure_prompts


def by_row(results):
    """Each row's own measurements, from what `measure_prompts` yields."""
    found = {}
    for rows, measured in results:
        assert not set(rows) & set(found)
        found |= {row: {name: values[place] for name, values in measured.items()} for place, row in enumerate(rows)}
    return found


def measure_together(reader, prompts, generation=None):
    """By name, (prompts, ...), from one pass over them all."""
    found = by_row(measure_prompts(reader, prompts, generation, CPU._replace(batch_size=32, batch_tokens=65_536)))
    names = set(found[0]) - {"batch_size"}
    return {name: np.stack([found[row][name] for row in range(len(prompts))]) for name in names}
