"""Start the server for the jobs of one Snakemake run."""

import atexit
import os
import shutil
import socket
import subprocess
import sys
import tempfile

from routeprobe.core.files import PACKAGE
from routeprobe.job.client import ADDRESS

ONE_THREAD = {f"{library}_NUM_THREADS": "1" for library in ("OMP", "OPENBLAS", "MKL")}
"""What Snakemake sets for a job of one thread. Libraries read it as they are imported."""
KEEP_MEMORY = {"MALLOC_MMAP_THRESHOLD_": "33554432", "MALLOC_TRIM_THRESHOLD_": "268435456"}
"""By default glibc returns each layer's arrays to the kernel, and faults them in again for the next."""


def forget_server() -> None:
    """Keep this process's jobs from a server that it inherited. A cluster job must stay inside its allocation."""
    os.environ.pop(ADDRESS, None)


def launch_server() -> None:
    """Start a server that ends with this process, and name it in the environment that jobs inherit."""
    if sys.platform != "linux":  # The system libraries of macOS do not survive a fork.
        return
    folder = tempfile.mkdtemp(prefix="routeprobe-")  # No other user can enter it.
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    with socket.socket(socket.AF_UNIX) as listening:
        try:
            listening.bind(os.path.join(folder, "jobs"))
        except OSError:  # The path is too long, or its file system has no sockets.
            return
        listening.listen()
        search = os.pathsep.join(filter(None, [str(PACKAGE.parent), os.environ.get("PYTHONPATH")]))
        server = subprocess.Popen(
            [sys.executable, "-m", "routeprobe.job.server", str(listening.fileno())],
            stdin=subprocess.PIPE,
            pass_fds=[listening.fileno()],
            env=os.environ | ONE_THREAD | KEEP_MEMORY | {"PYTHONPATH": search},
        )
        os.environ[ADDRESS] = listening.getsockname()
    atexit.register(server.communicate)  # It ends when its input does.
