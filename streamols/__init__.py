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
    from .errors import DataError as DataError
    from .errors import StateError as StateError
    from .models.accumulator import Accumulator as Accumulator
    from .models.grouped import Grouped as Grouped
    from .models.model import from_bytes as from_bytes
    from .models.model import load as load
    from .models.model import merge as merge
    from .models.rolling import rolling as rolling
    from .models.window import Window as Window
    from .solving.analysis import anova as anova
    from .solving.analysis import chow_test as chow_test
    from .solving.fit import Fit as Fit
    from .solving.instruments import iv as iv
    from .solving.panels import pooled as pooled
    from .solving.penalties import elastic_net as elastic_net
    from .solving.penalties import elastic_net_path as elastic_net_path
    from .solving.validation import cross_validate as cross_validate

__version__ = "0.1.0"

# Loaded on first use, because importing numba takes several times as long as importing numpy.
_MODULES = {
    "Accumulator": "models.accumulator",
    "DataError": "errors",
    "Fit": "solving.fit",
    "Grouped": "models.grouped",
    "StateError": "errors",
    "Window": "models.window",
    "anova": "solving.analysis",
    "chow_test": "solving.analysis",
    "cross_validate": "solving.validation",
    "elastic_net": "solving.penalties",
    "elastic_net_path": "solving.penalties",
    "from_bytes": "models.model",
    "iv": "solving.instruments",
    "load": "models.model",
    "merge": "models.model",
    "pooled": "solving.panels",
    "rolling": "models.rolling",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'streamols' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f".{_MODULES[name]}", __name__), name)
    return globals()[name]


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
