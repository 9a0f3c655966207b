"""Compare the activation files of two output folders."""

from pathlib import Path

import numpy as np
from helpers import read_all

from routeprobe import open_activations


def assert_same_files(expected, found):
    """The files are equal but for rounding, and `found` keeps nothing else under `activations/`."""
    names, others = (
        {path.relative_to(one) for path in Path(one).glob("activations/*/*.h5")} for one in (expected, found)
    )
    assert names == others != set()
    assert [path for path in Path(found).glob("activations/*/.saved/*/*") if path.suffix != ".h5"] == []
    for name in names:
        assert _attributes(found / name) == _attributes(expected / name)
        ours, theirs = read_all(found / name), read_all(expected / name)
        assert ours.keys() == theirs.keys()
        for measure, values in theirs.items():
            if values.dtype.kind == "f":
                # Other neighbours in a batch move float32 in its last digits, and so float16 in its last.
                tolerance = 1e-3 if values.dtype == np.float16 else 2e-5
                np.testing.assert_allclose(ours[measure], values, atol=tolerance, err_msg=measure)
            elif measure != "batch_size":
                np.testing.assert_array_equal(ours[measure], values, err_msg=measure)


def _attributes(path):
    with open_activations(path) as file:
        return {name: str(value) for name, value in file.attrs.items() if name != "created"}
