"""Work that outlives a job: the batches of an unfinished run, and every finished file."""

import shutil
import zipfile
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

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
    """Where the run's public file is kept, or will be if it was copied here."""
    return _kept_copy(run) or run.saved_folder / f"{file_digest(run.file)}.h5"


def is_kept(run: Run) -> bool:
    """Whether nothing would be lost if the run's public file were deleted."""
    return not run.file.exists() or _kept_copy(run) is not None


def keep_public_file(run: Run) -> None:
    """Give the run's public file a second name among the saved ones, before Snakemake can delete it."""
    if not is_kept(run):
        link_or_copy(run.file, saved_name(run))


def _kept_copy(run: Run) -> Path | None:
    alike = [path for path in run.saved_folder.glob("*.h5") if path.stat().st_size == run.file.stat().st_size]
    linked = next((path for path in alike if path.samefile(run.file)), None)
    return linked or next((path for path in alike if file_digest(path) == file_digest(run.file)), None)


class Batches:
    """The saved batches of an unfinished run. Iterating gives each with the rows that it fills."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def rows(self) -> set[int]:
        """The rows that are saved. A batch that was cut short is removed first."""
        self.remove_damaged()
        return {row for rows, _ in self for row in rows}

    def remove_damaged(self) -> None:
        """Delete the batches that were cut short."""
        for path in filter(is_damaged, self.folder.glob("*.npz")):
            path.unlink(missing_ok=True)

    def column(self, name: str) -> dict[int, Any]:
        """By saved row, its entry of one array. It reads no other, changes nothing, and passes over what is damaged."""
        return {row: entry for path in sorted(self.folder.glob("*.npz")) for row, entry in _column(path, name).items()}

    def discard(self, rows: Collection[int]) -> None:
        """Delete the batches that hold one of these rows."""
        for path in self.folder.glob("*.npz") if rows else ():
            if _column(path, "rows").keys() & rows:
                path.unlink(missing_ok=True)

    def save(self, rows: Sequence[int], measurements: Measurements) -> None:
        """Write one batch, whole or not at all. Each of its arrays has an entry for each of `rows`."""
        write_arrays(self.folder / f"{rows[0]:06}.npz", measurements | {"rows": np.array(rows)})

    def __iter__(self) -> MeasuredRows:
        for path in sorted(self.folder.glob("*.npz")):
            batch = read_arrays(path)
            yield batch.pop("rows").tolist(), batch

    def remove(self) -> None:
        """Delete the batches, once their file has been written."""
        shutil.rmtree(self.folder, ignore_errors=True)


def _column(path: Path, name: str) -> dict[int, Any]:
    with suppress(FileNotFoundError, zipfile.BadZipFile, ValueError, EOFError), path.open("rb") as file:
        batch = np.load(file)
        return dict(zip(batch["rows"].tolist(), batch[name].tolist(), strict=True))
    return {}
