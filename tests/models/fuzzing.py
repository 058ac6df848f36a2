"""Damaged states with right checksums, opened and used under a cap on memory and time.

`python -m tests.models.fuzzing ROUNDS` prints how many were refused and how many were usable.
It needs Linux.
"""

import faulthandler
import json
import random
import resource
import sys
import warnings
from pathlib import Path

import numpy as np

import streamols as so
from streamols.state.saved import envelope

SECONDS_EACH, MORE_BYTES = 10, 1 << 29
ODD_VALUES = [None, True, -1, 0, 1, 2, 2**31, 2**70, 1.5, "", "text", "x", "window", "grouped"]
ODD_VALUES += ["ntty", "ucy", [], [[]], {}, {"float": "nan"}, {"float": "1e-320"}, [0] * 99]
ODD_NUMBERS = [np.nan, np.inf, -np.inf, -1.0, 0.0, 1.0, 2.0, 0.5, 7e9, 1e19, 1e300, 1e-300]
OPTIONS = ["intercept", "sparse", "weights", "half_life", "robust", "categories"]
OPTIONS += ["formula", "where", "dot"]
ODD_VALUES += ["arm", "low", "x:arm", "x > 0", "y ~ .", "~ x * arm", "abs(y) ~ arm * x + I(x % 1)"]


def damaged_json(item, rng):
    if isinstance(item, dict | list) and item and rng.random() < 0.85:
        key = rng.choice(list(item) if isinstance(item, dict) else range(len(item)))
        if (chance := rng.random()) < 0.1:
            del item[key]
        elif chance < 0.2 and isinstance(item, list):
            item += [item[key]] * rng.choice([1, 5000])
        else:
            item[key] = damaged_json(item[key], rng)
        return item
    return json.loads(json.dumps(rng.choice(ODD_VALUES)))


def damaged(data, rng):
    version, text, numbers = envelope.unpack(data)
    header, numbers = json.loads(text), numbers.copy()
    if (chance := rng.random()) < 0.4:
        header = damaged_json(header, rng)
    elif chance < 0.5:
        header["options" if version == 1 else "description"][rng.choice(OPTIONS)] = rng.choice(
            ODD_VALUES
        )
    elif chance < 0.55:
        numbers = np.resize(numbers, rng.randrange(2 * len(numbers)))
    else:
        for _ in range(rng.choice([1, 1, 3])):
            numbers[rng.randrange(len(numbers))] = rng.choice(ODD_NUMBERS)
    return b"".join(envelope.seal(version, header, [numbers]))


def use(model):
    """What a user would do with a state. Any step may refuse it."""
    model, row = so.from_bytes(model.to_bytes()), {"x": 2.5, "arm": "b"}
    if isinstance(model, so.Grouped):
        model.solve().to_frame()
        model = model.total()
    fit = model.solve()
    assert len(fit.beta) == len(fit.stderr) == len(fit.terms)
    str(fit.summary())
    json.dumps(fit.to_dict(), allow_nan=False)
    fit.forecast(row)
    model.update(row, 3.0, t=8 if model.state().schema.timed else None)
    (model if isinstance(model, so.Window) else model + model).solve()


def is_usable(data):
    try:
        model = so.from_bytes(data)
    except so.StateError:
        return False
    try:
        use(model)
    except ValueError as error:
        assert type(error) in (so.DataError, so.StateError)
        return False
    return True


def main(rounds):
    warnings.simplefilter("ignore", RuntimeWarning)
    states = [path.read_bytes() for path in sorted(Path(__file__).parent.glob("states/*.ols"))]
    assert all(map(is_usable, states))  # which also compiles, before the caps
    pages = int(Path("/proc/self/statm").read_text().split()[0])
    resource.setrlimit(resource.RLIMIT_AS, (pages * resource.getpagesize() + MORE_BYTES,) * 2)
    usable = 0
    for seed in range(rounds):
        faulthandler.dump_traceback_later(SECONDS_EACH, exit=True)
        print(f"seed {seed}", end="\r", file=sys.stderr)
        usable += is_usable(damaged(states[seed % len(states)], random.Random(seed)))
    print(rounds - usable, usable)


if __name__ == "__main__":
    main(int(sys.argv[1]))
