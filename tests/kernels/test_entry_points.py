"""A model that holds a compiled entry point does not seem to hold all of numba."""

from streamols.river import OLSRegressor


def test_river_counts_only_the_models_own_memory():
    model = OLSRegressor()
    for step in range(10):
        model.learn_one({"x": float(step)}, 2.0 * step)
        model.predict_one({"x": 1.0})
    assert model._raw_memory_usage < 200_000
