"""Install into clean environments outside the checkout, and run a whole study in an empty folder."""

import os
import shutil
import subprocess
import sys

import pytest
from helpers import ROOT, jobs_in, write_json

pytestmark = pytest.mark.install


def run(*command, folder=None):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(
        command, cwd=folder, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )
    assert done.returncode == 0, done.stdout[-4000:]
    return done.stdout


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    folder = tmp_path_factory.mktemp("environment")
    run(sys.executable, "-m", "venv", folder)
    yield folder / "bin"
    shutil.rmtree(folder)  # Several GB.


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_package_runs_a_study(source, environment, tiny, tmp_path):
    if source == "wheel":
        run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--no-build-isolation", "--wheel-dir", tmp_path, ROOT)
    package = next(tmp_path.glob("*.whl")) if source == "wheel" else f"git+{ROOT.as_uri()}"
    # The second install keeps the first one's dependencies, which only the package's own metadata brought.
    run(environment / "pip", "uninstall", "--yes", "routeprobe")
    run(environment / "pip", "install", "--no-compile", "--constraint", ROOT / "envs/requirements.txt", package)
    folder = tmp_path / "empty folder"
    folder.mkdir()
    planned = jobs_in(run(environment / "routeprobe", "run", "--profile", "slurm-a100", "--dry-run", folder=folder))
    assert (len(planned["extract"]), len(planned["link_activations"])) == (3, 51)
    run(environment / "routeprobe", "init", folder=folder)
    registry = {"mine": {"checkpoint": str(tiny("gemma3")), "layers": 4}}
    formats = ["table", "basic_chart"] if source == "wheel" else ["table"]
    settings = {"models": ["mine"], "model_registry": registry, "formats": formats, "diagnosis": {"sets": 2}}
    write_json(folder / "mine.yaml", settings | {"controls": {"enabled": source == "wheel"}})
    assert "To run: " in run(environment / "routeprobe", "check", "--configfile", "mine.yaml", folder=folder)
    run(environment / "routeprobe", "run", "--max-threads", "1", "--configfile", "mine.yaml", folder=folder)
    assert "mine on 8 claims in 4 groups" in (folder / "results/study/report.html").read_text()
