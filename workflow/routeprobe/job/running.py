"""Run one task in this process."""

import json
import os
import sys
import traceback
from contextlib import nullcontext
from functools import cache
from pathlib import Path
from typing import Any

from routeprobe.core.errors import JOB_FAILED, InputError, needing_model_libraries
from routeprobe.core.files import read_text
from routeprobe.core.garbage import collect_young_often
from routeprobe.core.locks import in_turn
from routeprobe.extract.tasks import Measure
from routeprobe.plan.steps import Step


def run_job(tasks: str, output: str, lease: str | None = None) -> int:
    """Run one task, and return the job's exit status. If it fails, its cause is the last thing printed."""
    try:
        step = read_step(tasks, output)
        if isinstance(step.task, Measure):
            collect_young_often()
        turn = in_turn(Path(lease), "Waiting for the model job before this one.") if lease else nullcontext()
        with turn, needing_model_libraries():
            step.task.run(Path(output))
    except (InputError, OSError) as error:
        cause = str(error)
    except Exception as error:
        traceback.print_exc()
        cause = f"{type(error).__name__}: {error}"
    else:
        return 0
    print(f"{JOB_FAILED}{cause}", file=sys.stderr)
    return 1


def read_step(tasks: str, output: str) -> Step:
    """The step that the file of tasks holds for this output."""
    return Step.from_json(_written_steps(Path(tasks).absolute())[os.path.normpath(output)])


@cache  # The file is named by its content.
def _written_steps(path: Path) -> dict[str, Any]:
    return dict(json.loads(read_text(path))["steps"])
