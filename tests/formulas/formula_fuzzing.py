"""Random and damaged formulas and filters, read and used under a cap on memory and time.

`python -m tests.formulas.formula_fuzzing ROUNDS` prints how many were refused and how many were
usable. It needs Linux.
"""

import faulthandler
import random
import re
import resource
import sys
import warnings
from pathlib import Path

import numpy as np

import streamols as so
from streamols.data.formula.syntax import FormulaError

SECONDS_EACH = 10
MORE_BYTES = 1 << 29
ROWS = {
    "x": [1.0, 2.0, 3.5, 4.0, None, 6.0],
    "z": [0.0, -1.0, 2.0, 0.5, 1.0, 3.0],
    "t": [1e9, 1.1e9, 1.2e9, 1.3e9, 1.4e9, 1.5e9],
    "a": ["p", "q", "p", None, "q", "q"],
    "y": [2.0, 4.0, 5.0, 4.0, 5.0, 7.0],
}
FORMULAS = [
    "log(y) ~ log(x) * a + C(z > 0) - 1",
    "c(y, z) ~ (x + a + `t`) ** 2 - x:a",
    "y ~ bs(x, knots=[2, 5], lower_bound=0, upper_bound=10):a",
    "y ~ poly(x, 2, center=3) + fourier(t, period='1d', terms=2)",
    "y ~ hour(t, tz='Europe/Oslo'):a + I(-x ** 2 % 3 // 1) + {x / 2}",
    "y ~ . + (a in ['p', 'q']) + 0",
    "y ~ a | x ~ z + t",
]
FILTERS = ["x > 1 and not (a == 'p' or z in [0, -1])", "t >= '2001-01-01' or month(t) != 3"]
_WORD = r"'[^']*'|\*\*|//|[=!<>]=|\w+|\S"
WORDS = sorted(set(re.findall(_WORD, " ".join(FORMULAS + FILTERS))))
WORDS += ["1e308", "1e999", "0.5", "-0", "''", "'", '"', "\\", "``", "\x00", "\x1b[2J", "\ud800"]
WORDS += [
    "²",
    "٣",
    "True",
    "^",
    "&",
    ";",
    "lambda",
    "__import__",
    "exp",
    "df",
    "raw",
    "degree",
    "\n",
]
NAMES = ["x", "z", "t", "a", "y", "0", "1", "2", "1e308", "'p'", "(x)", "[]", "(z > 0)", "log(z)"]

# Enormous texts, which must be settled within the same caps as any other.
ENORMOUS = [
    "y ~ " + "1" * 99_000 + "x",
    "y ~ " + "(" * 99_000,
    "y ~ I(" + "-" * 99_000 + "x)",
    "y ~ I(" + "x+" * 49_000 + "x)",
    "y ~ I(" + "x**" * 30_000 + "x)",
    "y ~ " + "*".join(f"x{n}" for n in range(10_000)),
    "y ~ (" + "+".join(f"x{n}" for n in range(1000)) + ") ** 8",
    "y ~ " + ":".join(f"fourier(t, {n}, 100)" for n in range(1, 9)),
    "y ~ " + "+".join(f"fourier(t, {n}, 100)" for n in range(1, 4000)),
    "+".join(f"y{n}" for n in range(14_000)) + " ~ x",
    "y ~ x" + " " * 1_000_000,
]


def random_text(good, rng):
    if rng.random() < 0.15:
        return " ".join(rng.choices(WORDS, k=rng.randrange(9)))
    words = re.findall(_WORD, rng.choice(good))
    for _ in range(rng.choice([1, 1, 2, 4])):
        at = rng.randrange(len(words))
        if words[at] in NAMES and rng.random() < 0.7:
            words[at] = rng.choice(NAMES)
        else:
            words[at : at + rng.choice([0, 1, 1, 2])] = rng.choices(WORDS, k=rng.choice([0, 1, 1]))
    return " ".join(words).replace("` t `", "`t`")


def use(model):
    model.add(model.screen(ROWS))
    row = {name: values[0] for name, values in ROWS.items()}
    model.update(row)
    fit = so.from_bytes(model.to_bytes()).solve(target=model.targets[0])
    str(fit.summary())
    np.testing.assert_allclose(fit.predict(row), fit.predict(ROWS)[0])


def is_usable(formula, where=None):
    try:
        model = so.Accumulator(formula=formula, where=where)
    except FormulaError as error:
        text, start, stop = error.place
        assert 0 <= start <= stop <= len(text)
        assert (where or formula).startswith(text) or formula == text
        lines = str(error).split("\n")
        assert len(lines) == 3 and lines[2].endswith("^")
        assert all(line.isprintable() and len(line) < 1000 for line in lines), lines
        return False
    try:
        use(model)
    except so.DataError:
        return False
    except ValueError as error:
        assert re.search("instrument|endogenous", str(error)), error
        return False
    return True


def main(rounds):
    warnings.simplefilter("error")
    assert all(map(is_usable, FORMULAS))  # which also compiles, before the caps
    assert all(is_usable("y ~ x", where) for where in FILTERS)
    pages = int(Path("/proc/self/statm").read_text().split()[0])
    resource.setrlimit(resource.RLIMIT_AS, (pages * resource.getpagesize() + MORE_BYTES,) * 2)
    for text in ENORMOUS:
        faulthandler.dump_traceback_later(SECONDS_EACH, exit=True)
        assert not is_usable(text)
    usable = 0
    for seed in range(rounds):
        faulthandler.dump_traceback_later(SECONDS_EACH, exit=True)
        rng = random.Random(seed)
        texts = [random_text(FORMULAS, rng)] if seed % 4 else ["y ~ x", random_text(FILTERS, rng)]
        try:
            usable += is_usable(*texts)
        except Exception as error:
            error.add_note(f"seed {seed}: {texts!r}")
            raise
    print(rounds - usable, usable)


if __name__ == "__main__":
    main(int(sys.argv[1]))
