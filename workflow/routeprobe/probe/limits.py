"""The size past which leave-one-out is refused."""

from routeprobe.config.settings import ProbeSettings
from routeprobe.errors import InputError

MAX_LEAVE_ONE_OUT = 3000


def require_practical(claim_count: int, probe: ProbeSettings) -> None:
    if probe.folds is None and claim_count > MAX_LEAVE_ONE_OUT:
        raise InputError(
            f"leave-one-out is limited to {MAX_LEAVE_ONE_OUT:,} claims, and the dataset has {claim_count:,}. "
            "Set probe.folds (10 is usual), or dataset.limit."
        )
