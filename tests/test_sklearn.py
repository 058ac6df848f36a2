"""The scikit-learn estimator."""

import numpy as np
import pytest
from sklearn.datasets import load_diabetes, load_linnerud
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.utils.estimator_checks import parametrize_with_checks

from streamols.sklearn import OLSRegressor
from tests.oracles import assert_digits


@parametrize_with_checks([OLSRegressor(), OLSRegressor(alpha=1.0, fit_intercept=False)])
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("load", [load_diabetes, load_linnerud])
@pytest.mark.parametrize(("alpha", "peer"), [(0.0, LinearRegression()), (0.7, Ridge(0.7))])
def test_partial_fits_equal_one_fit_of_the_peer(load, alpha, peer):
    X, y = load(return_X_y=True, as_frame=True)
    w, model = np.random.default_rng(0).random(len(y)), OLSRegressor(alpha)
    for start in range(0, len(y), 7):
        model.partial_fit(X[start : start + 7], y[start : start + 7], w[start : start + 7])
    peer.fit(X, y, w)
    assert_digits(model.coef_, peer.coef_, 9)
    assert_digits(model.intercept_, peer.intercept_, 9)
    assert_digits(model.predict(X), peer.predict(X), 9)


def test_a_failed_fit_leaves_the_estimator_unfitted():
    model = OLSRegressor().fit([[1], [2]], [1, 2])
    with pytest.raises(ValueError, match="negative"):
        model.fit([[1, 1], [2, 0]], [1, 2], [1, -1])
    with pytest.raises(NotFittedError):
        model.predict([[1]])


def test_a_row_outside_the_span_of_the_data_still_gets_a_number():
    model = OLSRegressor().fit([[1, 1], [2, 2], [3, 3]], [2, 4, 6])
    assert model.predict([[1, 0]]) == pytest.approx(model.intercept_ + model.coef_[0])
