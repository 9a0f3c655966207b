import numpy as np
import pytest
from sklearn import linear_model
from sklearn.model_selection import LeaveOneGroupOut, cross_val_predict

from routeprobe.stats.ridge import Ridge


@pytest.mark.parametrize("has_intercept", [True, False])
@pytest.mark.parametrize("outputs", [(), (3,)])
def test_ridge_equals_scikit_learn_on_new_rows_and_on_left_out_groups_of_any_size(has_intercept, outputs):
    rng, groups = np.random.default_rng(0), np.array(list("abcabdaeecfa"))
    rows, new, targets = rng.normal(size=(12, 20)) + 1, rng.normal(size=(4, 20)), rng.normal(size=(12, *outputs)) + 2
    ridge, reference = Ridge(rows @ rows.T, 0.7, has_intercept), linear_model.Ridge(0.7, fit_intercept=has_intercept)
    duals = ridge.inverse @ targets
    left_out = cross_val_predict(reference, rows, targets, groups=groups, cv=LeaveOneGroupOut())
    np.testing.assert_allclose(targets - ridge.left_out_residuals(duals, groups), left_out)
    predicted = new @ rows.T @ duals + ridge.intercept(targets)
    np.testing.assert_allclose(predicted, reference.fit(rows, targets).predict(new))
