"""How kernels are compiled and cached.

No kernel uses fast-math, which would delete the compensation, and none allocates: callers pass
the work space in. That lets them run without reference counts and without the GIL.
"""

import contextlib
import weakref
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any, Generic, ParamSpec, TypeVar, cast

import numba
import numba.extending
import numpy as np
from numba import types
from numba.core.dispatcher import Dispatcher
from numba.core.typing import Signature

from streamols.kernels.disk_cache import KernelCache, sources_checksum
from streamols.kernels.gate import DTYPES, Gate, Parameter, parameters_of

Arguments = ParamSpec("Arguments")
Returned = TypeVar("Returned")

# A function that only kernels call. Its operands may be vectors, whose types only numba knows.
Compiled = Callable[..., Any]
# What an intrinsic's definition returns: its signature, and the function that emits its code.
Lowering = tuple[Signature, Callable[..., object]]

_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}

# numba notices a change only in a kernel's own file, so the cache is keyed on all of them.
_SOURCES = sources_checksum(Path(__file__).parent)
_BUILD = f"{_SOURCES:08x}{'_checked' if numba.config.BOUNDSCHECK else ''}"


class Borrowed(types.Opaque):
    """The type of an entry point's `object` parameter, which is passed as it is."""


_NUMBA_TYPES = {
    int: types.intp,
    float: types.float64,
    bool: types.boolean,
    object: Borrowed("borrowed"),
}


def _cached(function: Callable[..., object], *, nogil: bool) -> Dispatcher:
    """numba's dispatcher for a function, cached on disk wherever a folder is writable."""
    function.__qualname__ += f"_{_BUILD}"
    dispatcher = numba.njit(nogil=nogil, **_OPTIONS)(function)
    with contextlib.suppress(RuntimeError):  # there is no such folder
        dispatcher._cache = KernelCache(function)
    return dispatcher


def kernel(function: Callable[Arguments, Returned]) -> Callable[Arguments, Returned]:
    """Compile a function that Python calls. Every call goes through its `Gate`."""
    gate = Gate(function, parameters_of(function))
    dispatcher = _cached(function, nogil=True)

    @wraps(function)
    def call(*arguments: object) -> Returned:
        gate.check(*arguments)
        return dispatcher(*arguments)

    return cast("Callable[Arguments, Returned]", call)


class EntryPoint(Generic[Arguments, Returned]):
    """A per-event kernel, compiled for its declared types alone.

    It keeps the GIL, and neither numba nor the gate looks at the arguments of a call: each would
    cost more than the work. The arrays are checked once instead, by `bind`.
    """

    def __init__(self, function: Callable[Arguments, Returned]) -> None:
        parameters = parameters_of(function)
        lasting = [each for each in parameters if each.kind not in _NUMBA_TYPES or each.conditions]
        self._gate = Gate(function, lasting)
        self._signature = tuple(map(_numba_type, parameters))
        self._dispatcher = _cached(function, nogil=False)
        self._compiled: Callable[Arguments, Returned] | None = None

    def bind(self, **lasting: object) -> Callable[Arguments, Returned]:
        """Check the arguments that have declarations, and return the function to call with them.

        Bind again whenever one of them is replaced.
        """
        self._gate.check(**lasting)
        if self._compiled is None:
            # The dispatcher keeps the compiled function alive. Callers get a weak proxy, so that a
            # walk over a model's references, such as river's count of its memory, stops here and
            # does not go on through all of numba.
            self._compiled = weakref.proxy(self._dispatcher.compile(self._signature))
        return self._compiled


def _numba_type(parameter: Parameter) -> types.Type:
    if parameter.kind in DTYPES:
        element = numba.from_dtype(np.dtype(DTYPES[parameter.kind]))
        return types.Array(element, len(parameter.sizes), "A" if parameter.any_stride else "C")
    return _NUMBA_TYPES[parameter.kind]


def entry_point(function: Callable[Arguments, Returned]) -> EntryPoint[Arguments, Returned]:
    """Compile a kernel that takes Python objects, and is called for each event."""
    return EntryPoint(function)


def intrinsic(definition: Callable[..., Lowering]) -> Compiled:
    """Define a function by the instructions that it emits. Its first argument is numba's own."""
    return numba.extending.intrinsic(definition)


def helper(function: Callable[..., object]) -> Compiled:
    """Compile a function that only kernels call."""
    return numba.njit(no_cpython_wrapper=True, **_OPTIONS)(function)


def anywhere(function: Callable[Arguments, Returned]) -> Callable[Arguments, Returned]:
    """Let kernels call a function that stays plain Python for every other caller."""
    return numba.extending.register_jitable(forceinline=True, **_OPTIONS)(function)


def inlined(function: Callable[..., object]) -> Compiled:
    """Compile a helper so small that calling it would cost more than running it."""
    return numba.njit(no_cpython_wrapper=True, forceinline=True, **_OPTIONS)(function)
