"""Track a stream whose coefficients drift, beside river's own linear models."""

import math
import random
from collections.abc import Iterator

from river import evaluate, linear_model, metrics, preprocessing

from streamols.river import OLSRegressor


def drifting_stream(count: int = 20_000) -> Iterator[tuple[dict[str, float], float]]:
    """The noise has a deviation of 0.5, so no model can do better than that."""
    rng = random.Random(0)
    for step in range(count):
        x = {"price": rng.gauss(20, 3), "visits": rng.gauss(500, 80)}
        sensitivity = -2 + math.sin(step / 1500)
        yield x, 60 + sensitivity * (x["price"] - 20) + 0.03 * x["visits"] + rng.gauss(0, 0.5)


def with_constant() -> Iterator[tuple[dict[str, float], float]]:
    """BayesianLinearRegression has no intercept of its own."""
    return ((x | {"one": 1.0}, y) for x, y in drifting_stream())


contenders = [
    ("streamols, half-life 50", OLSRegressor(half_life=50), drifting_stream),
    ("streamols, no forgetting", OLSRegressor(), drifting_stream),
    (
        "LinearRegression, scaled",
        preprocessing.StandardScaler() | linear_model.LinearRegression(),
        drifting_stream,
    ),
    (
        "BayesianLinearRegression, smoothed",
        linear_model.BayesianLinearRegression(smoothing=0.986),
        with_constant,
    ),
]
for name, model, stream in contenders:
    error = evaluate.progressive_val_score(stream(), model, metrics.MAE())
    print(f"{name:<36}mean absolute error {error.get():.3f}")
