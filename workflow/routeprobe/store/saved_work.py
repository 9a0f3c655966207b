"""Work that outlives a job: the batches of an unfinished run, and every finished file."""

import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from routeprobe.core.digests import file_digest
from routeprobe.core.errors import InputError
from routeprobe.core.files import link_or_copy
from routeprobe.store.activations import MeasuredRows, Measurements
from routeprobe.store.keyed import is_damaged, read_arrays, write_arrays
from routeprobe.store.runs import Run, matches, recorded_fingerprint


def find_saved(run: Run) -> Path | None:
    """The newest whole file that was made as the run is planned."""
    for path in sorted(run.saved_folder.glob("*.h5"), key=lambda path: -path.stat().st_mtime_ns):
        with suppress(InputError):
            if matches(recorded_fingerprint(path), run.planned):
                return path
    return None


def saved_name(run: Run) -> Path:
    """Where the run's public file is kept. One that was copied here has to be linked there first."""
    linked = (path for path in run.saved_folder.glob("*.h5") if path.samefile(run.file))
    return next(linked, None) or run.saved_folder / f"{file_digest(run.file)}.h5"


def keep_public_file(run: Run) -> None:
    """Before Snakemake can delete it."""
    if not run.file.exists():
        return
    saved = saved_name(run)
    if not (saved.exists() and (saved.samefile(run.file) or file_digest(saved) == saved.stem)):
        link_or_copy(run.file, saved)


class Batches:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def rows(self) -> set[int]:
        for path in filter(is_damaged, self.folder.glob("*.npz")):
            path.unlink()
        return {row for rows, _ in self for row in rows}

    def save(self, rows: Sequence[int], measurements: Measurements) -> None:
        write_arrays(self.folder / f"{rows[0]:06}.npz", measurements | {"rows": np.array(rows)})

    def __iter__(self) -> MeasuredRows:
        for path in sorted(self.folder.glob("*.npz")):
            batch = read_arrays(path)
            yield batch.pop("rows").tolist(), batch

    def remove(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)
