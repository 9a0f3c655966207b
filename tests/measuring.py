"""Extraction of a few prompts, in the forms that tests compare."""

import numpy as np
from helpers import CPU

from routeprobe.extract import job, measure
from routeprobe.extract.measure import measure_prompts


class ModelWork:
    """Notes the ids of the prompts that a model reads, and how often one is loaded."""

    def __init__(self, monkeypatch):
        self.forget()
        read_claims, load_model = measure.read_claims, job.load_model

        def noted_read(slots, first, openings, batch):
            self.read += [encoded.prompt.claim_id for encoded in batch]
            return read_claims(slots, first, openings, batch)

        def noted_load(*arguments):
            self.loads += 1
            return load_model(*arguments)

        monkeypatch.setattr(measure, "read_claims", noted_read)
        monkeypatch.setattr(job, "load_model", noted_load)

    def forget(self):
        self.read, self.loads = [], 0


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
