"""Hand a job to the run's server. Every job imports this, so it imports next to nothing."""

import json
import os
import socket
import sys

from routeprobe.core.errors import JOB_FAILED

ADDRESS = "ROUTEPROBE_SERVER"
"""The environment variable that holds the path of the server's socket."""
STARTED = b"+"


def hand_over(arguments: list[str]) -> int | None:
    """The job's exit status once the server has run it, or None if no server takes it."""
    if ADDRESS not in os.environ:
        return None
    request = {"arguments": arguments, "python": sys.executable, "folder": os.getcwd(), "variables": dict(os.environ)}
    with socket.socket(socket.AF_UNIX) as server:
        try:
            server.connect(os.environ[ADDRESS])
            socket.send_fds(server, [b"?"], [sys.stdout.fileno(), sys.stderr.fileno()])
            server.sendall(json.dumps(request).encode() + b"\n")
            if server.recv(1) != STARTED:
                return None
        except OSError:
            return None
        if status := server.recv(1):
            return status[0]
    print(f"{JOB_FAILED}its process was killed, perhaps for lack of memory.", file=sys.stderr)
    return 1
