"""The sizes past which leave-one-out is refused, and Gram matrices are not kept."""

from routeprobe.config.settings import ProbeSettings
from routeprobe.core.errors import InputError

MAX_LEAVE_ONE_OUT = 3000
# Gram matrices grow with the square of the claims. At this size they take about as much disk as a 7B model's states.
MAX_KEPT_BYTES = 4_000_000


def require_practical(claim_count: int, probe: ProbeSettings) -> None:
    """Refuse leave-one-out on more claims than it can finish."""
    if probe.folds is None and claim_count > MAX_LEAVE_ONE_OUT:
        raise InputError(
            f"leave-one-out is limited to {MAX_LEAVE_ONE_OUT:,} claims, and the dataset has {claim_count:,}. "
            "Set probe.folds (10 is usual), or dataset.limit."
        )


def is_worth_keeping(claim_count: int, triangles: int) -> bool:
    """Return whether so many halves of Gram matrices, those of one pooling at one layer, are small enough."""
    return 4 * claim_count * (claim_count + 1) * triangles <= MAX_KEPT_BYTES
