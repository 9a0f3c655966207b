"""The docs' new family and new repair work as they stand, and what a user adds is known by its source."""

import re
import shutil
import subprocess
import sys
from importlib import import_module

import numpy as np
import pytest
import torch
from helpers import (
    ROOT,
    custom,
    inline_claims,
    make_prompt,
    open_reader,
    planned,
    read_all,
    run_models,
    table_of,
    tiny_config,
)
from measuring import measure_together
from reference import PlainModel

from routeprobe import repaired
from routeprobe.config.settings import MAIN
from routeprobe.extract.self_check import require_faithful
from routeprobe.model.families import families
from routeprobe.model.sites import Site
from routeprobe.repair.methods import methods
from routeprobe.repair.searches import chosen_in
from routeprobe.results.results import Results
from routeprobe.store.activations import ClaimsView

CHART = make_prompt("A is above B.", "wide.png")
REPAIR = "interventions/repair/tiny/basic_chart.h5"


def example(path):
    return re.search(rf"```python\n(# {path}\n.*?)```", (ROOT / "docs/development.md").read_text(), re.DOTALL)[1]


@pytest.fixture
def add(tmp_path, monkeypatch):
    """Put an example where its package looks for modules."""

    def add(path):
        folder, name = path.rsplit("/", 1)
        (tmp_path / "added").mkdir()
        (tmp_path / "added" / name).write_text(example(path))
        package = import_module(f"routeprobe.{folder.replace('/', '.')}")
        monkeypatch.setattr(package, "__path__", [*package.__path__, str(tmp_path / "added")])
        families.cache_clear(), methods.cache_clear()

    yield add
    families.cache_clear(), methods.cache_clear()


@torch.no_grad()
def test_a_family_is_one_file(add, tiny, images):
    assert "attention/map" not in measure_together(open_reader(tiny("glm4v"), images), [CHART])
    add("model/families/glm4v.py")
    reader, plain = open_reader(tiny("glm4v"), images), PlainModel(tiny("glm4v"), images)
    assert require_faithful("tiny", reader, [reader.encoder.encode(CHART)]) == []
    with reader.hooks.record([(Site.PROJECTOR_OUTPUT, 0)]) as recorded:
        measured = measure_together(reader, [CHART])
    expected = plain.measure(CHART)
    np.testing.assert_allclose(
        recorded[Site.PROJECTOR_OUTPUT, 0][0].mean(0), expected["hidden/image_mean"][0], atol=1e-5
    )
    np.testing.assert_allclose(
        measured["attention/map"][0].sum((1, 2), dtype=float), expected["attention/image_mass"], rtol=2e-3
    )


def test_a_repair_is_one_file(add, tiny, tmp_path):
    add("repair/methods/louder_head.py")
    for name, text in {"system": "Check.", "chart": "Is '{claim}' true?"}.items():
        (tmp_path / name).write_text(text)
    config = tiny_config(
        tiny("llava"),
        tmp_path / "out",
        dataset=custom(tmp_path / "claims.json", inline_claims(4)),
        prompts={name: str(tmp_path / name) for name in ("system", "chart")},
        formats=["basic_chart"],
        chain_of_thought=False,
        controls={"enabled": False},
        diagnosis={"enabled": False},
        interventions={"repair": True},
    )
    output, plan = run_models(config), planned(config)
    table = table_of(Results(output, plan.studies[MAIN]), "repair").set_index("method")
    chosen, stored = chosen_in(ClaimsView(output / REPAIR)), read_all(output / REPAIR)
    head, row = chosen.repairs["louder_head"].head, stored["held_out"].argmax()
    assert table.loc["louder_head", "settings"] == f"head {head} of the last layer x4"
    run = next(one.run for one in plan.runs.distinct if one.run.path == REPAIR)
    plain, prompt = PlainModel(tiny("llava"), run.images), run.prompts(plan.dataset)[0][row]
    last = plain.inputs(prompt)["input_ids"].shape[1] - 1

    def louder(_, args):
        args[0][:, last:, 8 * head : 8 * head + 8] *= 4

    with plain.model.get_decoder().layers[-1].self_attn.o_proj.register_forward_pre_hook(louder):
        expected = plain.margin(prompt)
    assert abs(expected - stored["margin"][row]) > 1e-2
    assert stored["margin_repaired/louder_head"][row] == pytest.approx(expected, abs=1e-4)
    (path := tmp_path / "repair.safetensors").write_bytes(chosen.as_safetensors())
    with repaired(plain.model, path, "louder_head"):
        assert plain.margin(prompt) == pytest.approx(expected, abs=1e-4)


def test_what_a_user_adds_is_known_by_its_source(tmp_path):
    package = shutil.copytree(ROOT / "workflow/routeprobe", tmp_path / "routeprobe")
    own, method = "analyses/skip_last.py", "repair/methods/louder_head.py"
    (package / own).write_text(example(own) + "from routeprobe.causal import my_helper\n")
    (package / method).write_text(example(method))
    (package / "causal/my_helper.py").write_text("")
    program = """
from pathlib import Path
from routeprobe.analyses.causal.knockout import KNOCKOUT
from routeprobe.analyses.repair.outputs import REPAIRS
from routeprobe.analyses.skip_last import SKIP
from routeprobe.config.settings import Settings
import sys

def identities():
    return {one.name: one.identity(Settings()) for one in (KNOCKOUT, REPAIRS, SKIP)}

for path in (Path("routeprobe", name) for name in sys.argv[1:]):
    before = identities()
    path.write_text(path.read_text() + "EDITED = True\\n")
    print(*(name for name, identity in identities().items() if identity != before[name]))
"""
    shipped = ["config/methods.py", "outputs/kinds.py", "analyses/diagnosis/claims.py"]
    edited = [own, "causal/my_helper.py", method, *shipped]
    done = subprocess.run([sys.executable, "-c", program, *edited], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout.splitlines() == ["skip_last", "skip_last", "repair", "", "", ""], done.stderr
