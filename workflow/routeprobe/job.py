"""The one command that every rule runs: `python -m routeprobe.job TASKS OUTPUT [LEASE]`.

It runs the task that the file TASKS holds for OUTPUT. Jobs that name the same LEASE run one at a time.
"""

import json
import os
import sys
import traceback
from contextlib import nullcontext
from pathlib import Path

from routeprobe.core.errors import JOB_FAILED, InputError
from routeprobe.core.files import read_text
from routeprobe.core.locks import in_turn
from routeprobe.plan.steps import Step


def main(tasks: str, output: str, lease: str | None = None) -> None:
    """Run one task. If it fails, its cause is the last thing printed."""
    try:
        step = Step.from_json(json.loads(read_text(Path(tasks)))["steps"][os.path.normpath(output)])
        with in_turn(Path(lease), "Waiting for the model job before this one.") if lease else nullcontext():
            step.task.run(Path(output))
    except (InputError, OSError) as error:
        sys.exit(f"{JOB_FAILED}{error}")
    except Exception as error:
        traceback.print_exc()
        sys.exit(f"{JOB_FAILED}{type(error).__name__}: {error}")


if __name__ == "__main__":
    main(*sys.argv[1:])
