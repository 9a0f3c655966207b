"""Whether a job may get a GPU, as far as can be told without torch, and for how long."""

import os
import shutil
from pathlib import Path

from routeprobe.plan.command_line import may_submit
from routeprobe.store.runs import Run

MOST_HOURS_PER_GPU = 3
"""The longest that a model job's first attempt asks a cluster for."""
_DRIVERS = ("/dev/nvidiactl", "/dev/kfd", "/dev/dxg")
"""NVIDIA's, AMD's, and that of Windows' Linux."""


def may_have_gpu() -> bool:
    """Whether this machine has a GPU's driver, or was given a GPU by SLURM."""
    return any(Path(driver).exists() for driver in _DRIVERS) or "SLURM_GPUS" in os.environ


def may_use_gpu(run: Run) -> bool:
    """Whether the run's model may be put on a GPU, here or on a cluster."""
    if run.settings.extraction.device == "cpu" or run.entry.gpus == 0:
        return False
    return bool(run.entry.gpus or may_have_gpu() or shutil.which("sbatch") or may_submit())
