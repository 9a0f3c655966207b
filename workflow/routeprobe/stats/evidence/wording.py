"""Could a gain over mismatched evidence be the claim's wording, read more sharply beside an on-topic table?

Mismatched evidence shows the direction in which wording moves the states. A gain that only lengthens it is no proof
that the model compared anything. This check can only withhold a verdict, so it need not be exact.
"""

from collections.abc import Iterable

import numpy as np

from routeprobe.stats.evidence.contrasts import Contrasts
from routeprobe.stats.evidence.swap import swap_statistics
from routeprobe.stats.sign_flips import p_of_largest, signed_sums

MAX_AMPLIFICATION = 3.0
_ALONG_LEVEL, _BEYOND_LEVEL = 0.1, 0.02


def could_be_wording(layers: Iterable[tuple[Contrasts, Contrasts]], signs: np.ndarray) -> bool:
    """Whether the gain lies along the wording's direction, with no sign of more. Layers are (true, mismatched)."""
    along: list[np.ndarray] = []
    beyond: list[np.ndarray] = []
    for true, mismatched in layers:
        gain = true.less(mismatched)
        scale = gain.scales()[1]
        gained, wording = gain.values * scale, mismatched.values * scale
        shared, own = _along_others(wording, gained), _along_others(wording, wording)
        along.append(signed_sums(shared, signs))
        extra = np.clip(shared.sum() / own.sum(), 0, MAX_AMPLIFICATION - 1) if own.sum() > 0 else 0.0
        beyond += swap_statistics(true.less(mismatched, times=1 + extra), signs)
    return p_of_largest(along) < _ALONG_LEVEL and p_of_largest(beyond) >= _BEYOND_LEVEL


def _along_others(rows: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Each row's product with the sum of `others`, its own group left out."""
    return (rows * (others.sum(axis=0) - others)).sum(axis=1)
