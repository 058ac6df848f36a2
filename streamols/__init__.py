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
    from .solving.fit import Fit as Fit

__version__ = "0.1.0"

# Loaded on first use, because importing numba takes several times as long as importing numpy.
_MODULES = {
    "Accumulator": "models.accumulator",
    "DataError": "errors",
    "Fit": "solving.fit",
    "Grouped": "models.grouped",
    "StateError": "errors",
    "Window": "models.window",
    "from_bytes": "models.model",
    "load": "models.model",
    "merge": "models.model",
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
