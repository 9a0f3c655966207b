"""Transformers tries a checkpoint before any GPU job, and a job on the CPU does not wait for that."""

import shutil

import pytest
from helpers import planned, run_tasks, tiny_config
from safetensors.torch import load_file, save_file

from routeprobe.core.errors import InputError
from routeprobe.extract.tasks import Fetch


def test_weights_that_only_loading_faults_are_refused_once_a_gpu_is_asked_for(tiny, tmp_path):
    folder = shutil.copytree(tiny("llava"), tmp_path / "model")
    weights = load_file(tiny("llava") / "model.safetensors")
    save_file({name: one for name, one in weights.items() if "projector" not in name}, folder / "model.safetensors")
    config = tiny_config(folder, tmp_path / "out", formats=["table"])

    def is_due():
        return any(step.is_due for step in planned(config).steps.values() if isinstance(step.task, Fetch))

    run_tasks(planned(config), Fetch)
    assert not is_due()
    config["model_registry"]["tiny"]["gpus"] = 1
    assert is_due()
    with pytest.raises(InputError, match="are missing and would be random"):
        run_tasks(planned(config), Fetch)
