"""Install into a clean environment outside the checkout, and run whole studies in empty folders.

The environment has the newest Python, and the newest releases that pyproject.toml allows. The tests share it, in order.
"""

import os
import shutil
import subprocess
import sys

import pandas as pd
import pytest
from helpers import ROOT, jobs_in, write_json

pytestmark = pytest.mark.install
NEWEST = "3.13"


def run(*command, folder=None, check=True):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(
        command, cwd=folder, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )
    assert (done.returncode == 0) == check, done.stdout[-4000:]
    return done.stdout


@pytest.fixture(scope="module")
def newest_python():
    """Its command, or nothing where it is absent."""
    command = ["sh", ROOT / "envs/find_python.sh", f"python{NEWEST}"]
    return subprocess.run(command, capture_output=True, text=True).stdout.strip()


@pytest.fixture(scope="module")
def environment(tmp_path_factory, newest_python):
    folder = tmp_path_factory.mktemp("environment")
    run(newest_python or sys.executable, "-m", "venv", folder)
    yield folder / "bin"
    shutil.rmtree(folder)  # Several GB.


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--no-build-isolation", "--wheel-dir", folder, ROOT)
    return next(folder.glob("*.whl"))


def own_model(tiny, **more):
    registry = {"mine": {"checkpoint": str(tiny("gemma3")), "layers": 4}}
    return {"models": ["mine"], "model_registry": registry, "diagnosis": {"sets": 2}} | more


def test_the_environment_has_the_newest_python(environment, newest_python):
    if not newest_python:
        pytest.skip(f"python{NEWEST} is not on the PATH, so the other tests use Python {sys.version.split()[0]}")
    assert run(environment / "python", "--version").startswith(f"Python {NEWEST}.")


def test_without_torch_logs_and_stored_files_are_analysed_and_a_model_says_what_it_needs(
    environment, wheel, tiny, tmp_path
):
    requirements = run(environment / "python", ROOT / "envs/without_torch.py").splitlines()
    run(environment / "pip", "install", "--no-compile", *requirements)
    run(environment / "pip", "install", "--no-deps", wheel)
    assert "No module named 'torch'" in run(environment / "python", "-c", "import torch", check=False)
    routeprobe = environment / "routeprobe"

    rows = [{"imgname": f"{n}.png", "query": "How tall?", "answer": "4", "prediction": str(n)} for n in range(10)]
    run(routeprobe, "explain", write_json(tmp_path / "log.json", rows), folder=tmp_path)
    assert pd.read_csv(tmp_path / "results/log/tables/answers.csv")["is_right"].sum() == 1

    stored = ROOT / "tests/stored/second-release"
    folder = shutil.copytree(stored, tmp_path / "stored")
    run(routeprobe, "run", "--max-threads", "1", "--configfile", "settings.yaml", folder=folder)
    before, after = (pd.read_csv(one / "output/tables/probe_layers.csv") for one in (stored, folder))
    pd.testing.assert_frame_equal(after[before.columns], before, rtol=0, atol=1e-6)
    assert (folder / "output/report.html").exists()

    write_json(tmp_path / "config.yaml", own_model(tiny, dataset={"source": "synthetic", "limit": 8}))
    for command in (["check"], ["run", "downloads"]):
        printed = run(routeprobe, *command, folder=tmp_path, check=False)
        assert "which is not installed. In routeprobe's checkout, run `make install`" in printed
        assert "Traceback" not in printed


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_package_runs_a_study(source, environment, wheel, tiny, tmp_path):
    # Each install keeps the dependencies of the one before, which only the package's own metadata brought.
    run(environment / "pip", "uninstall", "--yes", "routeprobe")
    run(environment / "pip", "install", "--no-compile", wheel if source == "wheel" else f"git+{ROOT.as_uri()}")
    folder = tmp_path / "empty folder"
    folder.mkdir()
    planned = jobs_in(run(environment / "routeprobe", "run", "--profile", "slurm-a100", "--dry-run", folder=folder))
    assert (len(planned["extract"]), len(planned["link_activations"])) == (3, 51)
    run(environment / "routeprobe", "init", folder=folder)
    formats = ["table", "basic_chart"] if source == "wheel" else ["table"]
    write_json(folder / "mine.yaml", own_model(tiny, formats=formats, controls={"enabled": source == "wheel"}))
    assert "To run: " in run(environment / "routeprobe", "check", "--configfile", "mine.yaml", folder=folder)
    run(environment / "routeprobe", "run", "--max-threads", "1", "--configfile", "mine.yaml", folder=folder)
    assert "mine on 8 claims in 4 groups" in (folder / "results/study/report.html").read_text()
