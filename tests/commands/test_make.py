"""Which Python the Makefile makes its environment with."""

import shutil
import subprocess

import pytest
from helpers import ROOT

# It answers the Makefile's two questions, and says when it is asked for an environment.
PYTHON = """#!/bin/sh
case $2 in
  *version_info*) echo {version} ;;
  *ensurepip*) exit {lacks_venv} ;;
  venv) echo "made with $0"; exit 1 ;;
esac
"""


@pytest.mark.parametrize(
    ("pythons", "arguments", "said"),
    [
        ({"python3": "3.13", "python3.11": "3.11"}, [], "bin/python3\n"),
        ({"python3": "3.10", "python3.12": "3.12"}, [], "bin/python3.12\n"),
        ({"python3": "3.14", "python3.11": "3.11"}, [], "bin/python3.11\n"),
        ({"python3": "3.12 without venv", "python3.11": "3.11"}, [], "bin/python3.11\n"),
        ({"python3": "3.12", "my python": "3.11"}, ["PYTHON=my python"], "bin/my python\n"),
        ({"python3": "3.12 without venv"}, [], "sudo apt install python3.12-venv"),
        ({"python3": "3.10"}, [], "needs Python 3.11, 3.12 or 3.13, and found none"),
        ({}, [], "needs Python 3.11, 3.12 or 3.13, and found none"),
    ],
)
def test_a_supported_python_is_used_or_its_lack_is_explained(pythons, arguments, said, tmp_path):
    (tmp_path / "bin").mkdir()
    for name in ("make", "sh", "sed"):
        (tmp_path / "bin" / name).symlink_to(shutil.which(name))
    for name in ("Makefile", "envs", "pyproject.toml"):
        (tmp_path / name).symlink_to(ROOT / name)
    for name, kind in pythons.items():
        (tmp_path / "bin" / name).write_text(PYTHON.format(version=kind[:4], lacks_venv=int("without" in kind)))
        (tmp_path / "bin" / name).chmod(0o755)
    options = {"cwd": tmp_path, "env": {"PATH": str(tmp_path / "bin")}, "capture_output": True, "text": True}
    done = subprocess.run(["make", "demo", *arguments], **options)
    assert said in done.stdout + done.stderr
    assert "pip install" not in done.stdout
