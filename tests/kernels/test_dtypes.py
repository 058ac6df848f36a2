"""Every dtype and layout, for every argument of every model, gives the figures of float64."""

from itertools import product

import numpy as np
import pytest

import streamols as so

ROWS = 43
DTYPES = "f2 f4 f8 g i1 i2 i4 i8 u1 u2 u4 u8 ? >f4 >f8 >i4 >i8 O".split()  # noqa: SIM905
NARROW_FLOATS = ["f2", "f4", ">f4"]


def strided(values):
    return np.repeat(values, 2, axis=-1)[..., ::2]


def reversed_in_memory(values):
    return np.flip(np.flip(values).copy())


def broadcast(values):
    return np.broadcast_to(values[:1], values.shape)


def unaligned(values):
    if values.dtype.hasobject:
        return values
    return np.frombuffer(bytearray(b" " + values.tobytes()), values.dtype, offset=1).reshape(
        values.shape
    )


def read_only(values):
    values = values.copy()
    values.flags.writeable = False
    return values


LAYOUTS = [
    np.ascontiguousarray,
    np.asfortranarray,
    strided,
    reversed_in_memory,
    broadcast,
    unaligned,
    read_only,
]


def table():
    """Whole numbers that every dtype holds. The weights' squares overflow the narrow ones."""
    rng = np.random.default_rng(0)
    columns = {
        "X": rng.integers(0, 6, (ROWS, 4)) * 25,
        "y": rng.integers(0, 6, ROWS) * 25,
        "w": np.append(127, rng.integers(0, 4, ROWS - 1) * 41),
        "t": np.arange(ROWS) * 3,
        "keys": rng.integers(0, 2, ROWS),
    }
    return {name: values.astype(np.float64) for name, values in columns.items()}


def figures_of(fit):
    return [fit.beta, list(fit.stderr.values()), fit.r2, fit.nobs]


def in_batches(model, X, y, w, t):
    model.update_many(X, y, w, t=t)
    return figures_of(model.solve())


def accumulator(X, y, w, t, keys, **options):
    return in_batches(so.Accumulator(**options), X, y, w, t)


def count_window(X, y, w, t, keys, **options):
    return in_batches(so.Window(size=30, **options), X, y, w, t)


def time_window(X, y, w, t, keys, **options):
    return in_batches(so.Window(duration=100, **options), X, y, w, t)


def events(X, y, w, t, keys, **options):
    model = so.Accumulator(**options)
    for row in range(12):
        model.update(X[row], y[row], w[row], t=t[row])
    return figures_of(model.solve())


def grouped(X, y, w, t, keys, **options):
    model = so.Grouped(**options)
    model.update_many(keys, X, y, w, t=t)
    fits = model.solve()
    return [fits.beta, fits.stderr, fits.r2, fits.nobs]


def rolling(X, y, w, t, keys, **options):
    path = so.rolling(X, y, w=w, t=t, by=keys, duration=100, **options)
    return [path.beta, path.stderr, path.forecast, path.nobs]


OPTIONS = {
    "plain": {},
    "robust": {"robust": True},
    "half-life": {"half_life": 40},
    "frequency": {"weights": "frequency"},
    "robust frequency": {"robust": True, "weights": "frequency"},
}
MODELS = [accumulator, count_window, time_window, events, grouped, rolling]
CASES = [
    (model, option)
    for model, option in product(MODELS, OPTIONS)
    if model in (accumulator, events, grouped) or "robust" not in option
]


def check(figures, arguments, forms, skipped=()):
    """Send each argument in each form, and compare with the same values as plain float64."""
    expected = {}
    for name, (dtype, layout) in product(arguments, forms):
        if (name, dtype) in skipped:
            continue
        columns = table()
        given = layout(columns[name].astype(dtype))
        plain = np.array(given, np.float64, order="C")
        values = (name, plain.tobytes())
        if values not in expected:
            expected[values] = np.concatenate(figures(**columns | {name: plain}), axis=None)
        found = np.concatenate(figures(**columns | {name: given}), axis=None)
        is_same = np.allclose(found, expected[values], rtol=1e-12, atol=0, equal_nan=True)
        assert is_same, (name, dtype, layout.__name__)


@pytest.mark.parametrize(("model", "option"), CASES)
def test_every_dtype_and_layout_gives_the_figures_of_float64(model, option):
    # Kernels read four dtypes in place, so the layout matters most to them. The rest are copied.
    rng = np.random.default_rng(CASES.index((model, option)))
    forms = list(product(["f8", "f4", "i8", "i4"], LAYOUTS))
    forms += [(dtype, rng.choice(LAYOUTS)) for dtype in DTYPES]
    arguments = ["X", "y", "w", "t"]
    if model in (grouped, rolling):
        arguments.append("keys")
    check(lambda **columns: model(**columns, **OPTIONS[option]), arguments, forms)


@pytest.fixture(scope="module")
def predictions():
    model = so.Accumulator()
    model.update_many(table()["X"], table()["y"])
    fit = model.solve()
    return lambda X, y, w, t, keys: [*fit.forecast(X, w=w), fit.residuals(X, y), fit.leverage(X)]


def test_predictions_for_every_dtype_and_layout(predictions):
    check(predictions, ["X", "y", "w"], list(product(DTYPES, LAYOUTS)))


@pytest.mark.parametrize("dtype", ["f2", "f4"])
def test_narrow_weights_give_the_robust_errors_of_statsmodels(dtype):
    import statsmodels.api as sm

    columns = table()
    X, y, w = columns["X"], columns["y"], (300 + columns["w"] / 7).astype(dtype)
    model = so.Accumulator(robust=True)
    model.update_many(X, y, w)
    oracle = sm.WLS(y, sm.add_constant(X), w.astype(np.float64)).fit(cov_type="HC1")
    assert list(model.solve(cov="HC1").stderr.values()) == pytest.approx(oracle.bse, rel=1e-10)
