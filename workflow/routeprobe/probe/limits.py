"""The sizes at which leave-one-out is refused, and those at which Gram matrices are kept."""

from routeprobe.config.settings import ProbeSettings
from routeprobe.core.errors import InputError

MAX_LEAVE_ONE_OUT = 3000
# The Gram matrices of narrower states are made again about as fast as they are read.
MIN_KEPT_WIDTH = 1024
# They grow with the square of the claims. This is for one pooling at one layer.
MAX_KEPT_BYTES = 1_500_000
_BYTES_PER_PRODUCT = 3


def require_practical(claim_count: int, probe: ProbeSettings) -> None:
    """Refuse leave-one-out on more claims than it can finish."""
    if probe.folds is None and claim_count > MAX_LEAVE_ONE_OUT:
        raise InputError(
            f"leave-one-out is limited to {MAX_LEAVE_ONE_OUT:,} claims, and the dataset has {claim_count:,}. "
            "Set probe.folds (10 is usual), or dataset.limit."
        )


def kept_bytes(claim_count: int, width: int, matrices: int) -> int:
    """Return about what so many Gram matrices of one pooling at one layer take, or 0 where they are not kept."""
    size = _BYTES_PER_PRODUCT * claim_count * (claim_count + 1) // 2 * matrices
    return size if width >= max(MIN_KEPT_WIDTH, claim_count) and size <= MAX_KEPT_BYTES else 0
