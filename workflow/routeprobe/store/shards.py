"""How a run's rows are split into shards, and what they leave beside their batches for the job that joins them."""

import heapq
import json
import shutil
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from routeprobe.core.files import digest, write_text
from routeprobe.data.prompts.building import Prompt
from routeprobe.store.image_states import PARTS, States
from routeprobe.store.keyed import read_arrays, write_arrays
from routeprobe.store.runs import Fingerprint, Run, deciding_parts
from routeprobe.store.saved_work import Batches

_NOTE = "begun.json"


def shard_of_rows(prompts: Sequence[Prompt], count: int) -> list[int]:
    """Each row's shard, from 0. Rows on one image or text stay together, and with no evidence those of one group."""
    evidence = [prompt.image or prompt.text_of("table") or prompt.group for prompt in prompts]
    loads, shards = [(0, shard) for shard in range(min(count, len(prompts)))], {}
    for one, size in Counter(evidence).most_common():
        load, shards[one] = loads[0]
        heapq.heapreplace(loads, (load + size, shards[one]))
    return [shards[one] for one in evidence]


class Begun(NamedTuple):
    """How an extraction was begun, which neither the plan nor a job without its GPU can work out."""

    device: str
    dtype: str


class Unfinished:
    """What is kept of an unfinished extraction besides its batches. No part depends on the number of shards."""

    def __init__(self, folder: Path) -> None:
        """The folder's name ends with that of the batches' folder."""
        self.folder = folder
        self.batches = Batches(folder.with_name(folder.name.rpartition("-")[2]))
        self.follow_ups = Batches(folder / "follow_ups")
        """Each row also has the `response` that it followed."""
        self._finished = Batches(folder / "finished")

    @classmethod
    def of(cls, run: Run, parts: Fingerprint, batches: Batches) -> "Unfinished":
        """That of the run with this fingerprint and these batches."""
        return cls(run.saved_folder / f"{_stem(parts)}-{batches.folder.name}")

    @classmethod
    def find(cls, run: Run, parts: Fingerprint) -> list["Unfinished"]:
        """Those with this fingerprint, on whatever device. The one that was last worked on comes first."""
        notes = sorted(run.saved_folder.glob(f"{_stem(parts)}-*/{_NOTE}"), key=lambda path: -path.stat().st_mtime_ns)
        return [cls(note.parent) for note in notes]

    def begin(self, begun: Begun) -> None:
        """Note that a job is working on it."""
        write_text(self.folder / _NOTE, json.dumps(begun._asdict()))

    @property
    def begun(self) -> Begun:
        """What `begin` noted."""
        return Begun(**json.loads((self.folder / _NOTE).read_text()))

    def finish(self, rows: Sequence[int], image_states: Mapping[str, States]) -> None:
        """Note that a shard has nothing left to do for these rows, and keep the states of their images."""
        arrays = {"rows": np.array(rows, int), "image": np.array(list(image_states), str)}
        arrays |= {part: np.array([states[part] for states in image_states.values()]) for part in PARTS}
        write_arrays(self._finished.folder / f"{digest(list(rows))}.npz", arrays)

    def finished_rows(self) -> set[int]:
        """The rows for which a shard had nothing left to do."""
        return set(self._finished.column("rows"))

    def image_states(self, names: Collection[str | None]) -> dict[str, States]:
        """The states that finished shards kept of these images."""
        self._finished.remove_damaged()
        return {
            name: {part: arrays[part][place].copy() for part in PARTS}
            for arrays in map(read_arrays, self._finished.folder.glob("*.npz"))
            for place, name in enumerate(arrays["image"].tolist())
            if name in names
        }

    def reopen(self) -> None:
        """Count no shard as finished, so that the next run looks for what is missing."""
        self._finished.remove()

    def remove(self) -> None:
        """Delete it and its batches, once the run's file has been written."""
        self.batches.remove()
        shutil.rmtree(self.folder, ignore_errors=True)


def _stem(parts: Fingerprint) -> str:
    # A plan knows no hash of charts that are still to be drawn.
    return f"unfinished-{digest(deciding_parts(parts) | {'drawings': ''})}"
