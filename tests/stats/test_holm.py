import numpy as np
from statsmodels.stats.multitest import multipletests

from routeprobe.stats.significance import holm


def test_holm_equals_statsmodels_with_ties_and_tests_that_were_not_made():
    p = np.random.default_rng(0).choice([np.nan, 0, 1e-4, 0.002, 0.0021, 0.03, 0.4, 1], (6, 4)).T
    expected, made = p.copy(), ~np.isnan(p)
    expected[made] = multipletests(p[made], method="holm")[1]
    np.testing.assert_array_equal(holm(p), expected)
    np.testing.assert_array_equal(holm([np.nan]), [np.nan])
    assert holm([]).shape == (0,)
