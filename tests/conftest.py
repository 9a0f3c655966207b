from functools import cache

import numpy as np
import pytest
import tiny_models
from helpers import open_reader
from hypothesis import settings
from PIL import Image

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    # The slowest file starts first, so that parallel workers finish together.
    items.sort(key=lambda item: item.path.name != "test_reruns.py")


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """`tiny(family)` is the folder of that family's tiny model."""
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
