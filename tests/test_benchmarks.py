from benchmarks import edits, gpu
from benchmarks.__main__ import ROWS
from benchmarks.harness import Bench
from helpers import ROOT


def test_the_gpu_benchmark_agrees_with_its_reference_in_small(capsys):
    gpu.main(["--small"])
    printed = capsys.readouterr().out
    assert printed.count("claims/s over 4 claims") == 2
    assert float(printed.split("within ")[1].split()[0]) < 1e-4


def test_the_manual_names_every_row():
    manual = (ROOT / "docs/performance.md").read_text()
    assert [name for name in ROWS if f"`{name}`" not in manual] == []


def test_the_counts_after_an_edit_need_no_real_activations(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    [line] = edits.edit(Bench(tmp_path), count=8)
    # One claim in each of six conditions, of which the two with mismatched evidence generate nothing.
    assert line.startswith("one claim edited among 8: 6 prompts read, 4 responses, 1 model loads")
    assert "from nothing: 48 prompts read, 32 responses" in line
