"""How long `make test` takes."""

import subprocess
from collections.abc import Iterator
from functools import partial

from benchmarks.harness import Bench, timed
from routeprobe.core.files import SHIPPED


def tests(bench: Bench) -> Iterator[str]:
    """Yield pytest's summary with the time. It stops if a test fails."""
    printed, seconds = timed(partial(subprocess.check_output, ["make", "--silent", "test"], cwd=SHIPPED, text=True))
    yield f"{printed.splitlines()[-1].strip('= ')}: {seconds}"
