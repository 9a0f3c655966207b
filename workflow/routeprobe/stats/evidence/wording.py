"""Could a gain over mismatched evidence be the claim's wording, read more sharply beside an on-topic table?

Mismatched evidence shows the direction in which wording moves the states. A gain that only lengthens it is no proof
that the model compared anything. This check can only withhold a verdict, so it need not be exact.
"""

from collections.abc import Iterable

import numpy as np

from routeprobe.stats.evidence.contrasts import Contrasts
from routeprobe.stats.evidence.pooled_probe import held_out_readings
from routeprobe.stats.evidence.swap import swap_statistics
from routeprobe.stats.sign_flips import between_groups, p_of_largest, signed_sums

MAX_AMPLIFICATION = 3.0
# Both poolings can raise a false verdict, so each is held to well under half of the verdict's level.
_ALONG_LEVEL, _BEYOND_LEVEL = 0.15, 0.01
# A network bends a direction as it lengthens it. With enough groups that bend is significant, though it is small.
_LEAST_SHARE_BEYOND = 0.25


def could_be_wording(layers: Iterable[tuple[Contrasts, Contrasts]], signs: np.ndarray) -> bool:
    """Return whether the gain lies along the wording's direction, with no sign of much more.

    `layers` are (true, mismatched), and `signs` is (vectors, groups).
    """
    along: list[np.ndarray] = []
    beyond: list[np.ndarray] = []
    whole_gain = left_over = 0.0
    for true, mismatched in layers:
        gain = true.less(mismatched)
        scale = gain.scales()[1]
        gained, wording = gain.values * scale, mismatched.values * scale
        # A ridge probe, as in the signal test. Plain products would miss what that test finds under loud directions.
        shared, own = held_out_readings(wording, gained), held_out_readings(wording, wording)
        along.append(signed_sums(shared, signs))
        extra = np.clip(shared.sum() / own.sum(), 0, MAX_AMPLIFICATION - 1) if own.sum() > 0 else 0.0
        beyond += swap_statistics(true.less(mismatched, times=1 + extra), signs)
        whole_gain += _common_part(gained)
        left_over += _common_part(gained - extra * wording)
    is_more = p_of_largest(beyond) < _BEYOND_LEVEL and left_over >= _LEAST_SHARE_BEYOND * whole_gain > 0
    return p_of_largest(along) < _ALONG_LEVEL and not is_more


def _common_part(rows: np.ndarray) -> float:
    """Return the sum of different groups' products, which grows with their mean's squared length and not with noise."""
    return float(between_groups(rows @ rows.T).sum())
