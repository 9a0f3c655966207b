"""Real runs of Snakemake, each forked from one process that has imported the libraries and read the package.

That is most of a dry run. A copy of the checkout imports and reads its own package, as it may have been edited.
"""

import atexit
import gc
import json
import os
import runpy
import subprocess
import sys
import tempfile
from functools import cache
from importlib import import_module

LIBRARIES = "snakemake.cli snakemake.report snakemake.workflow requests smart_open yte"


def run(arguments, folder, variables):
    """The exit status of `python -m snakemake`, and all that it printed."""
    with tempfile.NamedTemporaryFile("w+") as printed:
        parent = _parent()
        print(json.dumps([arguments, str(folder), variables, printed.name]), file=parent.stdin, flush=True)
        return int(parent.stdout.readline()), printed.read()


@cache
def _parent():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    parent = subprocess.Popen([sys.executable, "-P", __file__], **pipes)
    atexit.register(parent.communicate)
    return parent


def _read_package():
    from routeprobe.analyses import all_outputs
    from routeprobe.core.code import code_digest
    from routeprobe.plan import schedule  # Not `wiring`, which notes the environment as it is imported.

    all_outputs()
    code_digest(schedule.__name__)


def _forget_package():
    for name in [name for name in sys.modules if name.partition(".")[0] == "routeprobe"]:
        del sys.modules[name]


def _fork_for_each_request():
    """Return only in a fork, with its request."""
    for line in sys.stdin:
        if (child := os.fork()) == 0:
            return json.loads(line)
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
    sys.exit()


if __name__ == "__main__":
    gc.disable()
    for library in LIBRARIES.split():
        import_module(library)
    _read_package()
    gc.freeze()
    gc.enable()
    sys.argv[1:], folder, variables, printed = _fork_for_each_request()
    os.chdir(folder)
    if os.path.exists("workflow/routeprobe"):
        _forget_package()
    os.environ.clear()
    os.environ.update(variables)
    os.dup2(os.open(os.devnull, os.O_RDONLY), sys.stdin.fileno())
    os.dup2(os.open(printed, os.O_WRONLY), sys.stdout.fileno())
    os.dup2(sys.stdout.fileno(), sys.stderr.fileno())
    runpy.run_module("snakemake", run_name="__main__", alter_sys=True)
