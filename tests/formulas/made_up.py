"""Made-up rows for the tests of formulas, and short ways to fit them."""

import numpy as np
import pandas as pd

import streamols as so
from streamols.estimators.new_rows import NewRows
from streamols.kernels.ldl.doubled import Doubled


def made_up_rows(count=300, seed=0):
    """Numbers x, z and u, unbalanced categories a, b and c, a whole number k, and a positive y."""
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame(
        {
            "x": rng.uniform(1, 9, count),
            "z": rng.normal(size=count),
            "u": rng.normal(size=count),
            "a": rng.choice(["p", "q", "r"], count, p=[0.2, 0.5, 0.3]),
            "b": rng.choice(["m", "n"], count, p=[0.6, 0.4]),
            "c": rng.choice(["e", "f", "g"], count),
            "k": rng.integers(4, size=count),
            "w": rng.uniform(0.5, 2, count),
        }
    )
    signal = 0.2 * rows["x"] * (rows["a"] == "q") + 0.3 * rows["z"]
    return rows.assign(y=np.exp(signal + rng.normal(0, 0.4, count)))


def in_one_table(model, rows):
    model.update_many(rows)
    return model


def event_by_event(model, rows):
    for row in pd.DataFrame(rows).to_dict("records"):
        model.update(row)
    return model


FEEDS = [in_one_table, event_by_event]


def fitted(formula, rows, **options):
    return in_one_table(so.Accumulator(formula=formula, **options), rows)


def design_matrix(fit, rows):
    """The value of each of a fit's terms in each row, whether or not the term is aliased."""
    design = fit.estimate.design
    new_rows = NewRows(design, rows)
    units = Doubled.of(np.eye(len(design.names)))
    columns = [new_rows.combine(units[at, None]) for at in range(len(design.names))]
    return np.column_stack(columns)[:, design.shown]
