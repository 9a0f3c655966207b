"""What an activation file holds of responses that think. A file without any has none of these datasets."""

import h5py
import numpy as np

from routeprobe.answers.thinking import thinks
from routeprobe.config.poolings import BEFORE_ANSWER

GROUP, STATES = "thinking", f"hidden/{BEFORE_ANSWER.name}"
MARGIN, STATUS, LENGTH, TOKEN_IDS = (f"{GROUP}/{name}" for name in ("margin", "status", "length", "token_ids"))
FINISHED, CUT_OFF, NONE = "finished", "cut off", "none"


def thinking_rows(file: h5py.File) -> np.ndarray:
    """Whether each row's response thinks, as (claims,)."""
    return np.array(list(map(thinks, file["prompt"].asstr()[:], file["response"].asstr()[:])), bool)


def fill_unthinking_rows(file: h5py.File) -> None:
    """Give a response that does not think the prompt's last token, which is the one before its answer."""
    if GROUP not in file:
        return
    is_blank = file[STATUS].asstr()[:] == ""
    if (is_blank & thinking_rows(file)).any():  # An earlier release began this run, and did not measure them.
        del file[GROUP], file[STATES]
        return
    for row in np.flatnonzero(is_blank):
        file[STATES][:, row], file[MARGIN][row] = file["hidden/last"][:, row], file["margin"][row]
        file[STATUS][row] = NONE
