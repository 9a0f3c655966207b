import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import tiny_models
from helpers import ROOT, run_models, tiny_config, write_json

import routeprobe
from routeprobe.cli import main
from routeprobe.commands.run import snakemake_arguments


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["routeprobe", *arguments])
        main()
        return capsys.readouterr().out

    return run


def own_model(folder):
    entry = {"checkpoint": str(folder), "layers": 4}
    return str(write_json(Path("mine.yaml"), {"models": ["mine"], "model_registry": {"mine": entry}}))


@pytest.mark.parametrize(
    ("modules", "unwanted"),
    [
        ("routeprobe.cli", "numpy pydantic snakemake"),
        ("routeprobe.plan.wiring", "torch pandas matplotlib sklearn"),
        ("routeprobe.job, routeprobe.probe.job, routeprobe.probe.permutations", "torch pandas matplotlib sklearn"),
        ("routeprobe.stats.controls, routeprobe.report.page", "torch"),
    ],
)
def test_light_stages_stay_light(modules, unwanted):
    loaded = subprocess.check_output([sys.executable, "-c", f"import sys, {modules}; print(*sys.modules)"], text=True)
    assert not set(unwanted.split()) & set(loaded.split())


def test_version():
    printed = subprocess.check_output([Path(sys.executable).with_name("routeprobe"), "--version"], text=True)
    assert printed.strip() == f"routeprobe {routeprobe.__version__}"


def test_init_overwrites_nothing(command):
    command("init")
    Path("example/claims.csv").write_text("mine")
    Path("config.yaml").unlink()
    assert re.findall("wrote (.*)", command("init")) == ["config.yaml"]
    assert Path("example/claims.csv").read_text() == "mine"


def test_check_says_what_will_run(command, tiny):
    command("init")
    printed = command("check", "--configfile", own_model(tiny("qwen3_vl")), "--config", "formats=[table,line_chart]")
    assert re.search(r"line_chart +8 +4 +4 +4\n", printed)
    assert "5 extraction, 0 intervention, 5 probe, 3 inner-fold, 3 permutation" in printed
    assert "Disk space: about 0.1 MB" in printed
    assert not Path("results").exists()


def test_check_lists_the_problems_of_data_and_model_together(command, tiny):
    command("init")
    folder = shutil.copytree(tiny("llava"), "model")
    Path(folder, "model.safetensors").unlink()
    Path("example/tables/harvest.csv").unlink()
    with pytest.raises(SystemExit, match="(?s)row 2, column table: .*harvest.csv.*model holds no weights"):
        command("check", "--configfile", own_model(folder))


def test_check_finds_a_prompt_past_the_context(command, tmp_path):
    command("init")
    folder = tiny_models.build("llava", tmp_path / "short", max_position_embeddings=400)
    with pytest.raises(SystemExit, match="context of 400 tokens"):
        command("check", "--configfile", own_model(folder))


def test_check_names_a_broken_config_file(command):
    Path("broken.yaml").write_text("probe:\n\tC: 1")
    with pytest.raises(SystemExit, match="broken.yaml"):
        command("check", "--configfile", "broken.yaml")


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
