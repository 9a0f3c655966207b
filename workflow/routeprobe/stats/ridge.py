"""Ridge regression from the rows' inner products, where one inverse serves all targets and all left-out fits."""

import numpy as np

PENALTIES = (1e-4, 3e-3, 0.1, 3.0)
"""Those that a probe chooses from, as shares of a standardised state's mean squared length."""
_BFLOAT16_RESOLUTION = 2.0**-9


class Ridge:
    """A ridge regression on the rows whose inner products are `products`, (rows, rows).

    `inverse @ targets` are the dual weights: a new row's prediction is its products with the rows times those, plus
    the intercept. Targets are (rows,) or (rows, outputs).
    """

    def __init__(self, products: np.ndarray, penalty: float, has_intercept: bool = True) -> None:
        self.inverse = np.linalg.inv(products + penalty * np.eye(len(products)))
        self._to_intercept = np.zeros(len(products))
        if has_intercept:
            totals = self.inverse.sum(axis=0)
            self._to_intercept = totals / totals.sum()
            self.inverse -= np.outer(totals, self._to_intercept)

    def intercept(self, targets: np.ndarray) -> np.ndarray:
        """Return each output's intercept, which is not penalised."""
        return self._to_intercept @ targets

    def left_out_residuals(self, duals: np.ndarray, groups: np.ndarray) -> np.ndarray:
        """Return each row's target less its prediction by the fit without its group, in the shape of `duals`."""
        _, codes, sizes = np.unique(groups, return_inverse=True, return_counts=True)
        order, columns = np.argsort(codes, kind="stable"), duals.reshape(len(duals), -1)
        residuals = np.empty(columns.shape)
        for size in np.unique(sizes):  # Groups of one size are solved in one call.
            rows = order[sizes[codes[order]] == size].reshape(-1, size)
            residuals[rows] = np.linalg.solve(self.inverse[rows[:, :, None], rows[:, None]], columns[rows])
        return residuals.reshape(duals.shape)


def without_traces(states: np.ndarray) -> np.ndarray:
    """Return one token's states, (claims, width), with zero for features that vary too little to outlast bfloat16.

    Standardising would turn a trace of a millionth into a clear signal, though the model can make no use of it. This
    does not suit a mean over many tokens, where a small change may be a large one in a single token.
    """
    # The median is not moved by the few massive features that many models have.
    least = _BFLOAT16_RESOLUTION * np.median(np.abs(states[::4]))
    with np.errstate(invalid="ignore"):  # The probe refuses what is not finite.
        return np.where(states.std(axis=0, dtype=float) <= least, 0, states)
