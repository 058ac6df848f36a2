"""Exact, fast, mergeable least squares for streams.

>>> import streamols as so
>>> acc = so.Accumulator()
>>> acc.update_many([1, 2, 3, 4, 5], [2, 4, 5, 4, 5])
>>> acc.solve().coef
{'Intercept': 2.2, 'x0': 0.6}
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from streamols.analyses.anova import anova as anova
    from streamols.analyses.chow import chow_test as chow_test
    from streamols.analyses.cross_validation import cross_validate as cross_validate
    from streamols.analyses.elastic_net import elastic_net as elastic_net
    from streamols.analyses.elastic_net import elastic_net_path as elastic_net_path
    from streamols.analyses.pooled import pooled as pooled
    from streamols.analyses.two_stage import iv as iv
    from streamols.data.formula.syntax import FormulaError as FormulaError
    from streamols.errors import DataError as DataError
    from streamols.errors import StateError as StateError
    from streamols.fitting.one_call import fit as fit
    from streamols.models.accumulator import Accumulator as Accumulator
    from streamols.models.grouped import Grouped as Grouped
    from streamols.models.model import from_bytes as from_bytes
    from streamols.models.model import load as load
    from streamols.models.model import merge as merge
    from streamols.models.rolling import rolling as rolling
    from streamols.models.window import Window as Window
    from streamols.results.comparison import table as table
    from streamols.results.fit import Fit as Fit

__version__ = "0.1.0"

# Loaded on first use, because importing numba takes several times as long as importing numpy.
_MODULES = {
    "Accumulator": "models.accumulator",
    "DataError": "errors",
    "Fit": "results.fit",
    "FormulaError": "data.formula.syntax",
    "Grouped": "models.grouped",
    "StateError": "errors",
    "Window": "models.window",
    "anova": "analyses.anova",
    "chow_test": "analyses.chow",
    "cross_validate": "analyses.cross_validation",
    "elastic_net": "analyses.elastic_net",
    "elastic_net_path": "analyses.elastic_net",
    "fit": "fitting.one_call",
    "from_bytes": "models.model",
    "iv": "analyses.two_stage",
    "load": "models.model",
    "merge": "models.model",
    "pooled": "analyses.pooled",
    "rolling": "models.rolling",
    "table": "results.comparison",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'streamols' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f".{_MODULES[name]}", __name__), name)
    return globals()[name]


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
