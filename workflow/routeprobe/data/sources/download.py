"""Download a public dataset."""

import zipfile
from pathlib import Path

from routeprobe.core.errors import InputError
from routeprobe.core.files import atomic
from routeprobe.core.task import Task

SOURCES = {
    "scitab": (
        "https://raw.githubusercontent.com/XinyuanLu00/SciTab/217cfbd71ebf39ba26a0938f0d87a9fce560e0fe/dataset/sci_tab.json",
        "sha256:883843572567e6e2457870c349be83dfc2392fe4d13d89317d06ccf908d21573",
    ),
    # Its authors publish no hash.
    "scitabalign_plus": (
        "https://www.dropbox.com/scl/fi/j4dhzkei8o7ycv56g5nsk/data.zip?rlkey=9fa3x1jz2nnsrggpc2j50v89d&dl=1",
        None,
    ),
}


class Download(Task):
    """The task that fetches a public dataset, from `url` if that is set."""

    source: str
    url: str | None

    def run(self, target: Path) -> None:
        """Fetch the file, and check it by its hash where one is known."""
        import pooch

        default_url, known_hash = SOURCES[self.source]
        url = self.url or default_url
        try:
            with atomic(target) as scratch:
                pooch.retrieve(url, known_hash, fname=scratch.name, path=scratch.parent)
                if known_hash is None and not zipfile.is_zipfile(scratch):
                    raise ValueError("what came is not a zip archive")
        except (OSError, ValueError) as error:
            raise InputError(
                f"{self.source} could not be downloaded: {error}\n"
                f"  Fetch {url} by hand, and set dataset.path to the file."
            ) from None
