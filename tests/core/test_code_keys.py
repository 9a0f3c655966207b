"""A key changes with all the code and libraries that decide a task's values, and with nothing else."""

import inspect
import shutil
from importlib import metadata

import pytest

from routeprobe.config.settings import ProbeSettings
from routeprobe.core import code
from routeprobe.probe.grams import KeepGrams
from routeprobe.probe.layers import ProbeLayers
from routeprobe.report.publish import Publish

GRAMS = KeepGrams(output="out", source=("table.h5", "key"), layers=[0], split=None)
FINDER = "import pkgutil\n\ndef found():\n    return pkgutil.walk_packages(__path__)\n"


def forget():
    for function in vars(code).values():
        getattr(function, "cache_clear", lambda: None)()


@pytest.fixture
def package(tmp_path, monkeypatch):
    """An empty package, in the real one's place."""
    monkeypatch.setattr(code, "PACKAGE", tmp_path / "routeprobe")
    forget()
    yield code.PACKAGE
    forget()


def reached(package, task, **more):
    files = {"a/task.py": task, "a/near.py": "", "b/far.py": "", "a/__init__.py": "", "b/__init__.py": ""} | more
    for name, text in files.items():
        (package / name).parent.mkdir(parents=True, exist_ok=True)
        (package / name).write_text(text)
    return {str(path.relative_to(package)) for path in code.source_files("routeprobe.a.task")}


@pytest.mark.parametrize(
    "text",
    [
        "import routeprobe.b.far",
        "import os, routeprobe.b.far as other",
        "from routeprobe.b import far",
        "from routeprobe.b.far import (\n    one,  # (a comment)\n    two,\n)",
        "from routeprobe.b.far import *",
        "from ..b import far",
        "from ..b.far import one",
        "def run():\n    from ..b.far import one",
        "from importlib import import_module\nimport_module('routeprobe.b.far')",
        "from routeprobe.b.far import Kind\nclass Task:\n    field: Kind",
        "from routeprobe.b.far import Kind\ndef make(like: Kind):\n    return Kind()",
    ],
)
def test_each_way_to_import_a_module_is_followed(package, text):
    assert reached(package, text) == {"a/__init__.py", "a/task.py", "b/__init__.py", "b/far.py"}


def test_what_a_neighbour_or_a_parent_package_imports_is_followed(package):
    assert "b/far.py" in reached(package, "from . import near", **{"a/near.py": "import routeprobe.b.far"})
    forget()
    assert "a/near.py" in reached(package, "", **{"a/__init__.py": "from .near import one"})


@pytest.mark.parametrize(
    "text",
    [
        "# from routeprobe.b import far",
        '"""\nfrom routeprobe.b import far\n"""',
        "from routeprobe.b.far import Kind\ndef size(kind: Kind) -> list[Kind]:\n    return 1",
    ],
)
def test_code_that_never_runs_is_left_out(package, text):
    assert reached(package, text) == {"a/__init__.py", "a/task.py"}


@pytest.mark.parametrize(
    ("text", "finder", "is_found"),
    [
        ("from routeprobe.b import found", FINDER, True),
        ("from routeprobe.b.far import one", FINDER, False),
        ("from routeprobe.b.far import one", FINDER + "ALL = found()", True),
    ],
)
def test_modules_that_are_found_by_being_there_count_for_those_who_look(package, text, finder, is_found):
    assert ("b/new.py" in reached(package, text, **{"b/__init__.py": finder, "b/new.py": ""})) == is_found


@pytest.mark.parametrize(
    ("module", "changed"),
    [
        ("config/settings.py", set()),
        ("config/methods.py", set()),
        ("answers/prose.py", set()),
        ("__init__.py", set()),
        ("stats/logistic/solver.py", {ProbeLayers}),
        ("stats/__init__.py", {KeepGrams, ProbeLayers}),
        ("stats/logistic/features.py", {KeepGrams, ProbeLayers}),
    ],
)
def test_an_edit_reaches_the_gram_matrices_only_if_it_can_change_them(package, module, changed):
    shutil.copytree(inspect.getfile(code).removesuffix("core/code.py"), package)
    before = {task: code.code_digest(task.__module__) for task in (KeepGrams, ProbeLayers)}
    (package / module).write_text((package / module).read_text() + "EDITED = True\n")
    forget()
    assert {task for task, digest in before.items() if code.code_digest(task.__module__) != digest} == changed


def test_the_probes_settings_are_only_values():
    assert "def " not in inspect.getsource(ProbeSettings)


@pytest.mark.parametrize(("library", "decides"), [("numpy", True), ("h5py", True), ("torch", False), ("tqdm", False)])
def test_a_key_holds_the_versions_of_the_libraries_that_decide_it(library, decides, monkeypatch, request):
    request.addfinalizer(forget)
    publish = Publish(output="out", archive="archive.zip", folder="", name="paper")
    before, real = (GRAMS.key(), publish.key()), metadata.version
    monkeypatch.setattr(metadata, "version", lambda name: "99.0" if name == library else real(name))
    forget()
    assert (GRAMS.key() != before[0], publish.key()) == (decides, before[1])


def test_every_library_of_the_analyses_is_known_by_its_distribution():
    versions = code.library_versions("routeprobe.report.analyse")
    assert {"scikit-learn", "scipy", "pandas", "statsmodels", "matplotlib"} <= versions.keys()
    assert "absent" not in versions.values()
