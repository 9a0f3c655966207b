import re
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import ROOT, run_models, tiny_config

import routeprobe
from routeprobe.commands.run import snakemake_arguments


@pytest.mark.parametrize(
    ("modules", "unwanted"),
    [
        ("routeprobe.cli", "numpy pydantic snakemake"),
        ("routeprobe.plan.wiring", "torch pandas matplotlib sklearn"),
        ("routeprobe.job.client", "numpy pydantic"),
        (
            "routeprobe.job.server, routeprobe.probe.layers, routeprobe.probe.permutations",
            "torch pandas matplotlib sklearn",
        ),
        ("routeprobe.extract.tasks", "torch pandas"),
        ("routeprobe.report.publish", "numpy h5py"),
        ("routeprobe.report.page", "torch"),
    ],
)
def test_light_stages_stay_light(modules, unwanted):
    loaded = subprocess.check_output([sys.executable, "-c", f"import sys, {modules}; print(*sys.modules)"], text=True)
    assert not set(unwanted.split()) & set(loaded.split())


def test_no_stage_imports_the_planner():
    package = ROOT / "workflow/routeprobe"
    users = {
        path.relative_to(package).parts[0] for path in package.rglob("*.py") if "routeprobe.plan" in path.read_text()
    }
    assert users == {"plan", "commands", "job"}


def test_version():
    printed = subprocess.check_output([Path(sys.executable).with_name("routeprobe"), "--version"], text=True)
    assert printed.strip() == f"routeprobe {routeprobe.__version__}"


def test_init_overwrites_nothing(command):
    command("init")
    Path("example/claims.csv").write_text("mine")
    Path("config.yaml").unlink()
    assert re.findall("wrote (.*)", command("init")) == ["config.yaml"]
    assert Path("example/claims.csv").read_text() == "mine"


def test_run_prefers_the_users_copy_of_the_profile(command):
    assert f"--profile={ROOT}/profiles/slurm-a100" in snakemake_arguments(["--profile", "slurm-a100"])
    command("init")
    assert f"--profile={Path.cwd()}/profiles/slurm-a100" in snakemake_arguments(["-n", "--profile=slurm-a100"])


def test_the_docs_python_example_runs(command, tiny):
    command("init")
    dataset = {"source": "custom", "path": "example/claims.csv"}
    config = tiny_config(tiny("idefics3"), "results/study", dataset=dataset, formats=["basic_chart"])
    run_models(
        config | {"models": ["smolvlm-256m"], "model_registry": {"smolvlm-256m": config["model_registry"]["tiny"]}}
    )
    names = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL)), names)
    assert [claim.id for claim in names["claims"]] == list(names["ids"])
    assert names["scores"].shape == (8,)
    assert names["answer"] == "Refuted"
