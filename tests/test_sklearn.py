"""The scikit-learn estimator."""

import pickle
import pickletools
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_diabetes, load_linnerud
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.utils.estimator_checks import parametrize_with_checks

from streamols.sklearn import OLSRegressor, load_old_pickle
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


def test_a_pickle_names_only_public_paths_and_predicts_as_before():
    X, y = load_linnerud(return_X_y=True, as_frame=True)
    model = OLSRegressor(0.7).fit(X, y).set_params(alpha=900.0)
    data = pickle.dumps(model, protocol=2)  # which writes each name as one piece of text
    named = {name for code, name, _ in pickletools.genops(data) if code.name == "GLOBAL"}
    assert {name for name in named if name.startswith("streamols")} == {
        "streamols.sklearn OLSRegressor",
        "streamols.models.model from_bytes",
    }
    assert np.array_equal(pickle.loads(data).predict(X), model.predict(X))


def test_a_pickle_of_the_first_release_opens_and_learns_on():
    X, y = pd.DataFrame({"a": [1.0, 2, 3, 4, 5], "b": [1.0, 0, 0, 1, 3]}), [2, 4, 5, 4, 5]
    opened = load_old_pickle(Path(__file__).parent / "pickles" / "sklearn-0.1.0.pickle")
    ridge, pipeline = pickle.loads(pickle.dumps(opened))
    assert_digits(pipeline.predict(X), LinearRegression().fit(X, y).predict(X), 12)
    assert_digits(ridge.predict(X), Ridge(0.5).fit(X, y).predict(X), 12)
    assert_digits(ridge.partial_fit(X, y).coef_, Ridge(0.25).fit(X, y).coef_, 12)


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.parametrize("part", ["X", "y", "sample_weight"])
def test_a_sorted_part_or_a_masked_value_is_refused(method, part):
    x = pd.Series([3.0, 1.0, 2.0, 4.0])
    parts = {"X": x.to_frame("x"), "y": 2 * x, "sample_weight": x}
    learn = getattr(OLSRegressor(), method)
    with pytest.raises(ValueError, match="in another order"):
        learn(**parts | {part: parts[part].iloc[::-1]})
    masked = np.ma.masked_greater(parts[part].to_numpy(), 3.5)
    for values in (masked, list(masked)):
        with pytest.raises(ValueError, match="NaN"):
            learn(**parts | {part: values})
    assert learn(**parts | {part: np.ma.array(parts[part])}).coef_ == pytest.approx([2])


def test_a_masked_value_is_not_predicted_from():
    model = OLSRegressor().fit([[1], [2]], [2, 4])
    with pytest.raises(ValueError, match="NaN"):
        model.predict(np.ma.masked_equal([[1], [-999]], -999))
