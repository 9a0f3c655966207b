"""A lock that works on any shared file system, and that a killed holder gives up."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import SoftFileLease, Timeout

# Lustre and NFS mounts may refuse flock, or honour it on one node only. So a holder keeps renewing a marker file.
LEASE_SECONDS = 20


def acquired(path: Path, waiting: str, seconds: float = -1) -> SoftFileLease:
    """The lock at `path`, held. If another has it, print `waiting`, and raise `Timeout` after `seconds`, if given."""
    path.parent.mkdir(parents=True, exist_ok=True)
    lock = SoftFileLease(path, lease_duration=LEASE_SECONDS, heartbeat_interval=2, thread_local=False)
    try:
        lock.acquire(timeout=0)
    except Timeout:
        print(waiting, flush=True)
        lock.acquire(timeout=seconds)
    return lock


@contextmanager
def in_turn(path: Path, waiting: str) -> Iterator[None]:
    """Hold the lock at `path` for the block, however long it takes to get."""
    lock = acquired(path, waiting)
    try:
        yield
    finally:
        lock.release()
