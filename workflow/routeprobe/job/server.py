"""Import each job's libraries once, and fork for the job: `python -m routeprobe.job.server SOCKET_DESCRIPTOR`.

It runs no task itself and never imports torch, so every job starts from the same state.
"""

import gc
import json
import os
import select
import signal
import socket
import sys
import threading
from contextlib import suppress
from importlib import import_module
from typing import Any, NoReturn

from routeprobe.core.garbage import collect_rarely
from routeprobe.core.task import name_of
from routeprobe.job.client import STARTED
from routeprobe.job.launch import ONE_THREAD
from routeprobe.job.running import read_step, run_job

_ANALYSE = "routeprobe.report.analyse:Analyse"
# What a kind of task imports only as it runs.
_IMPORTED_LATE = {
    "routeprobe.data.prepare:Prepare": ["pandas", "routeprobe.data.charts.draw"],
    _ANALYSE: [
        "routeprobe.results.style",
        "matplotlib.backends.backend_agg",
        "matplotlib.backends.backend_pdf",
    ],
}


def serve(listening: socket.socket) -> None:
    """Take jobs until standard input ends, as it does when Snakemake ends or is killed."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # A job stops when its client does.
    while sys.stdin not in select.select([sys.stdin, listening], [], [])[0]:
        with listening.accept()[0] as client:
            streams: list[int] = []
            # A job that is not started here runs in its client, which then reports any fault in it.
            with suppress(Exception):
                streams = socket.recv_fds(client, 1, 2)[1]
                with client.makefile() as sent:
                    request = json.loads(sent.readline())
                if _can_run(request):
                    _import_for(request["arguments"])
                    if os.fork() == 0:
                        listening.close()
                        _run_forked(client, streams, request)
            for stream in streams:
                os.close(stream)
        _reap(os.WNOHANG)
    listening.close()
    _reap(0)


def _can_run(request: dict[str, Any]) -> bool:
    """Whether a fork is as good as the job's own process. A job that names a lease, as a model's does, gets its own."""
    return (
        len(request["arguments"]) == 2
        and (request["python"], request["folder"]) == (sys.executable, os.getcwd())
        and all(request["variables"].get(name) == os.environ.get(name) for name in ("PYTHONPATH", *ONE_THREAD))
    )


def _import_for(arguments: list[str]) -> None:
    task = name_of(read_step(*arguments).task)
    for module in _IMPORTED_LATE.get(task, []):
        import_module(module)
    if task == _ANALYSE:
        import_module("routeprobe.analyses").all_outputs()
    gc.freeze()  # A collection in the fork would copy every page that it visits.


def _run_forked(client: socket.socket, streams: list[int], request: dict[str, Any]) -> NoReturn:
    try:
        for stream, own in zip(streams, (sys.stdout, sys.stderr), strict=True):
            os.dup2(stream, own.fileno())
        os.environ.clear()
        os.environ.update(request["variables"])
        signal.signal(signal.SIGTERM, lambda *_: sys.exit())  # So that half-written files are removed.
        threading.Thread(target=_stop_with, args=[client], daemon=True).start()
        client.sendall(STARTED)
        status = run_job(*request["arguments"])
        sys.stdout.flush()
        sys.stderr.flush()
        client.sendall(bytes([status]))
    finally:
        os._exit(0)


def _stop_with(client: socket.socket) -> None:
    with suppress(OSError):
        client.recv(1)
    os.kill(os.getpid(), signal.SIGTERM)


def _reap(options: int) -> None:
    with suppress(ChildProcessError):
        while os.waitpid(-1, options)[0]:
            pass


if __name__ == "__main__":
    collect_rarely()
    serve(socket.socket(fileno=int(sys.argv[1])))
