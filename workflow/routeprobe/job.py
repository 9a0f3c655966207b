"""The one command that every rule runs: `python -m routeprobe.job FILE`, where the file holds a task."""

import json
import shlex
import sys
from pathlib import Path

from routeprobe.core.errors import exit_with_message
from routeprobe.core.files import read_text
from routeprobe.core.task import import_named

if __name__ == "__main__":
    # As the log's first line, this runs the job by hand.
    print(f"python -m routeprobe.job {shlex.quote(sys.argv[1])}", flush=True)
    with exit_with_message():
        job = json.loads(read_text(Path(sys.argv[1])))
        import_named(job["task_class"]).model_validate(job["task"]).run(Path(job["outputs"][0]))
