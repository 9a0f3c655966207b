"""A mean over some of the rows, from the resamples of all, so that two such means can be subtracted."""

from dataclasses import replace

import numpy as np

from routeprobe.stats.bootstrap import MIN_GROUPS, Bootstrap, Estimate


def mean_among(
    bootstrap: Bootstrap, values: np.ndarray, members: np.ndarray, groups: np.ndarray, name: str
) -> Estimate:
    """Return the mean of the values that `members` marks, which are called `name`. The arrays are (rows,)."""
    if not members.any():
        return Estimate.missing(f"There are no {name}.")
    total, share = bootstrap.mean(np.where(members, values, 0)), bootstrap.share(members)
    own_groups = len(np.unique(groups[members]))
    reason = f"An interval needs {name} in {MIN_GROUPS} groups or more." if own_groups < MIN_GROUPS else ""
    with np.errstate(invalid="ignore"):  # A resample may hold none of them.
        draws = total.draws / share.draws
    return replace(total, value=total.value / share.value, draws=draws, groups=own_groups, not_made=reason)


def difference_of_means(first: Estimate, second: Estimate) -> Estimate:
    """Return one `mean_among` less another, with the degrees of freedom of the one in fewer groups."""
    return replace(first - second, groups=min(first.groups, second.groups))
