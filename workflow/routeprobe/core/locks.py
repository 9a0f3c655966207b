"""A lock that works on any shared file system, and that a killed holder gives up."""

from pathlib import Path

from filelock import SoftFileLease, Timeout

# Lustre and NFS mounts may refuse flock, or honour it on one node only. So a holder keeps renewing a marker file.
LEASE_SECONDS = 20


def lease(path: Path) -> SoftFileLease:
    path.parent.mkdir(parents=True, exist_ok=True)
    return SoftFileLease(path, lease_duration=LEASE_SECONDS, heartbeat_interval=2, thread_local=False)


def acquired_within(lock: SoftFileLease, seconds: float) -> bool:
    try:
        lock.acquire(timeout=seconds)
    except Timeout:
        return False
    return True
