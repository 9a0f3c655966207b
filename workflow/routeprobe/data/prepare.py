"""Write the claims and their images where the model jobs read them."""

from pathlib import Path

from routeprobe.config.settings import Settings
from routeprobe.core import layout
from routeprobe.core.code import code_digest
from routeprobe.core.digests import file_digest
from routeprobe.core.errors import counted
from routeprobe.core.files import digest, write_bytes, write_text
from routeprobe.core.task import Task
from routeprobe.data.dataset import load_source
from routeprobe.data.image_files import DRAWN_PREFIX, is_whole
from routeprobe.data.records import Dataset


class Prepare(Task):
    """The task that writes the dataset, its images and the list of claims that lack a format."""

    settings: Settings

    def run(self, target: Path) -> None:
        """Write the dataset to `target`, after the images that are missing."""
        import pandas as pd
        from tqdm import tqdm

        from routeprobe.core.spreadsheet import write_csv

        dataset, images = load_source(self.settings)
        folder, drawn_by = self.output / layout.IMAGES, self.output / layout.IMAGES / ".drawn-by"
        drawing_code = code_digest("routeprobe.data.charts.draw", "routeprobe.data.charts.table_picture")
        earlier = {}
        if not (drawn_by.exists() and drawn_by.read_text() == drawing_code):
            for path in folder.glob(f"{DRAWN_PREFIX}*.png"):
                earlier[path.name] = file_digest(path) if is_whole(path) else None
                path.unlink()
            write_text(drawn_by, drawing_code)
        missing = [name for name in sorted(dataset.image_names) if not is_whole(folder / name)]
        for name in tqdm(missing, desc="images", mininterval=2, disable=not missing):
            write_bytes(folder / name, images.makers[name]())
        if any(earlier.get(name) not in (None, file_digest(folder / name)) for name in missing):
            print("routeprobe: new drawing code changed the charts. Run again to extract from the new ones.")

        reasons = pd.DataFrame(dataset.table_only.items(), columns=["claim_id", "reason"])
        write_csv(self.output / layout.TABLE_ONLY, reasons)
        write_text(target, dataset.model_dump_json())
        write_text(self._stamp, self._state(dataset))
        size = f"{len(dataset.claims)} claims, {len(dataset.paired)} of them in every format"
        print(counted(len(dataset.claims), "question") if self.settings.asks_questions else size)
        for note in dataset.notes:
            print(note)

    def is_done(self, dataset: Dataset) -> bool:
        """Whether the output folder holds this dataset with all its images."""
        return (
            all(path.exists() for path in (self._stamp, *self._files))
            and self._stamp.read_text() == self._state(dataset)
            and all(is_whole(self.output / layout.IMAGES / name) for name in dataset.image_names)
        )

    @property
    def _stamp(self) -> Path:
        return self.output / "data/.key"

    @property
    def _files(self) -> list[Path]:
        return [self.output / layout.CLAIMS, self.output / layout.TABLE_ONLY]

    def _state(self, dataset: Dataset) -> str:
        return digest([code_digest(__name__), dataset.model_dump_json(), *map(file_digest, self._files)])


def prepared_dataset(output: Path) -> Dataset | None:
    """The dataset in an output folder, or None where it has none that can be read."""
    try:
        return Dataset.model_validate_json((output / layout.CLAIMS).read_bytes())
    except (FileNotFoundError, ValueError):
        return None
