import gc
import os
import shutil
import sys
from functools import cache

import numpy as np
import pytest
from filelock import FileLock
from helpers import copy_checkout, inline_claims, open_reader, snakemake, tiny_config, write_json
from hypothesis import settings
from PIL import Image

from routeprobe.cli import main
from routeprobe.data import image_files

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")
# These files start first, so that parallel workers finish together. Only the first waits for the fixture `finished`.
SLOWEST = [
    "test_output_folder.py",
    "test_study.py",
    "test_faults.py",
    "test_reruns.py",
    "test_snakemake.py",
    "test_stored_files.py",
    "test_pages.py",
    "test_docs.py",
    "test_extraction.py",
    "test_report.py",
    "test_devices.py",
    "test_own_study.py",
    "test_kept_grams.py",
    "test_random_edits.py",
    "test_controls.py",
]


def pytest_configure():
    # Hundreds of jobs would each compile the package again.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)


def pytest_collection_finish():
    gc.freeze()  # Later collections then pass over the libraries' objects.


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: SLOWEST.index(item.path.name) if item.path.name in SLOWEST else len(SLOWEST))


@pytest.fixture(scope="session", autouse=True)
def _each_chart_drawn_once():
    """Many studies show the same generated tables. Tests of the drawing call it directly, or run Snakemake."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(image_files, "_chart_png", cache(image_files._chart_png))
        yield


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """`tiny(family)` is the folder of that family's tiny model."""
    import tiny_models

    return cache(lambda family: tiny_models.build(family, tmp_path_factory.mktemp(family)))


@pytest.fixture(scope="session")
def images(tmp_path_factory):
    folder = tmp_path_factory.mktemp("images")
    rng = np.random.default_rng(0)
    for name, size in {"wide.png": (200, 90), "twin.png": (200, 90), "tall.png": (100, 170)}.items():
        Image.fromarray(rng.integers(0, 256, (4, 4, 3), dtype=np.uint8)).resize(size).save(folder / name)
    return folder


@pytest.fixture(scope="session")
def reader(tiny, images):
    return cache(lambda family: open_reader(tiny(family), images))


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """`routeprobe`, in an empty folder. It gives what was printed."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["routeprobe", *map(str, arguments)])
        main()
        return capsys.readouterr().out

    return run


@pytest.fixture(scope="session")
def finished(tmp_path_factory, worker_id, tiny, images):
    """A checkout in which Snakemake has run a whole study. Parallel workers share it."""
    base = tmp_path_factory.getbasetemp()
    folder = (base if worker_id == "master" else base.parent) / "my study"
    with FileLock(folder.with_suffix(".lock")):
        if not (folder / "my results/report.html").exists():
            copy_checkout(folder)
            shutil.copytree(tiny("idefics3"), folder / "my model")
            shutil.copy(images / "wide.png", folder / "own chart.png")
            claims = inline_claims(10)
            for claim in claims[:2]:
                claim["basic_chart"] = "own chart.png"
            for claim in claims[8:]:
                claim["table_content_values"] = [["A", "no number"]]
            write_json(folder / "claims.json", claims)
            config = tiny_config("my model", "my results", dataset={"source": "custom", "path": "claims.json"})
            write_json(folder / "study.yaml", config)
            snakemake(folder, "--configfile", "study.yaml")
    return folder


@pytest.fixture
def study(finished, tmp_path):
    """A copy of the finished study, to change. It runs this checkout's workflow, which starts sooner than a copy."""

    def workflow(folder, names):
        return ["Snakefile", "workflow", "resources", "envs"] if folder == str(finished) else []

    return shutil.copytree(finished, tmp_path / "copy", symlinks=True, ignore=workflow)


@pytest.fixture
def checkout(finished, tmp_path):
    """A copy of the finished study with its own workflow, whose code and templates can be changed too."""
    return shutil.copytree(finished, tmp_path / "copy", symlinks=True)
