"""The one gate between Python and the kernels.

Kernels read memory without looking, so an array of the wrong dtype, layout or length would give
wrong figures and no error. Every array therefore declares its element type and the size of each
axis, and the gate checks them before the kernel runs:

    def merge_all(
        out: Annotated[Floats, "record_size(k)"],
        records: Annotated[Floats, "slots", "record_size(k)"],
        factors: Annotated[Floats, "slots"],
        k: int,
        space: Annotated[Floats, ">= 9 * k"],
    )

A size is an expression in the parameters and the module's names, and `>=` makes it a minimum. A new
name, such as `slots`, takes its value from the first axis that has it. An array must be aligned,
and C-contiguous unless it is marked `ANY_STRIDE`. `Requires` adds a condition to any parameter. The
fields of a NamedTuple are declared in the same way, in terms of each other.

The declarations are turned into the source of one plain function, as `dataclasses` does with
fields, because interpreting them at each call would cost more than a small kernel does.
"""

import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Annotated, Any, NamedTuple, NoReturn, get_args, get_origin, get_type_hints

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]

DTYPES: dict[object, str] = {Floats: "float64", Ints: "int64", Bools: "bool"}

# Only for an array that its kernel reads by indexing, and never through `simd/memory.py`.
ANY_STRIDE = object()

_PLAIN = (int, float, bool)


class GateError(TypeError):
    """A kernel was offered an argument that it did not declare. It is a bug in streamols."""


@dataclass(frozen=True)
class Requires:
    """A condition on a kernel's arguments, as an expression."""

    condition: str


class Parameter(NamedTuple):
    """What a parameter's annotation declares."""

    name: str
    kind: Any
    sizes: list[str]
    conditions: list[str]
    any_stride: bool


def parameters_of(owner: Callable[..., object]) -> list[Parameter]:
    """The declarations of a function's parameters, or of a NamedTuple's fields."""
    hints = get_type_hints(owner, include_extras=True)
    if isinstance(owner, type):
        names = list(hints)
    else:
        names = list(owner.__code__.co_varnames[: owner.__code__.co_argcount])
    parameters = []
    for name in names:
        kind = hints.get(name)
        notes: list[object] = []
        if get_origin(kind) is Annotated:
            kind, *notes = get_args(kind)
        sizes = [note for note in notes if isinstance(note, str)]
        conditions = [note.condition for note in notes if isinstance(note, Requires)]
        parameters.append(Parameter(name, kind, sizes, conditions, ANY_STRIDE in notes))
    return parameters


def _is_named_tuple(kind: object) -> bool:
    return isinstance(kind, type) and issubclass(kind, tuple) and hasattr(kind, "_fields")


def _is_plain(kind: object) -> bool:
    """Whether a type is a number, or a tuple of them."""
    if get_origin(kind) is tuple:
        return all(item is ... or item in _PLAIN for item in get_args(kind))
    return kind in _PLAIN


def _describe(value: object) -> str:
    if isinstance(value, np.ndarray):
        return f"an array of {value.dtype} with shape {value.shape} and strides {value.strides}"
    if isinstance(value, tuple):
        return f"a {type(value).__name__}"
    return repr(value)


class Gate:
    """The checks that the `parameters` of `owner` declare. An undeclared one is refused at once."""

    def __init__(self, owner: Callable[..., object], parameters: list[Parameter]) -> None:
        self._name = owner.__name__
        self._module = owner.__module__
        self._parameters = parameters
        self._inner: dict[str, Gate] = {}
        for parameter in parameters:
            is_declared_array = parameter.kind in DTYPES and bool(parameter.sizes)
            if _is_named_tuple(parameter.kind):
                self._inner[parameter.name] = _gate_of_fields(parameter.kind)
            elif not (is_declared_array or _is_plain(parameter.kind)):
                raise GateError(
                    f"{self._name} does not declare {parameter.name}; annotate it as a number, "
                    'a NamedTuple, or an array such as Annotated[Floats, "rows"]'
                )

    @cached_property
    def check(self) -> Callable[..., None]:
        """A function of the same parameters, which raises unless they are as declared."""
        names = [parameter.name for parameter in self._parameters]
        lines = [f"def _check({', '.join(names)}):", *self._statements(set(names)), "return"]
        scope = {
            **vars(sys.modules[self._module]),
            **{f"_{dtype}": np.dtype(dtype) for dtype in DTYPES.values()},
            **{f"_check_{name}": gate.check for name, gate in self._inner.items()},
            "_ndarray": np.ndarray,
            "_refuse": self._refuse,
        }
        exec(compile("\n    ".join(lines), f"<gate of {self._name}>", "exec"), scope)
        return scope["_check"]

    def _statements(self, known: set[str]) -> list[str]:
        """Types come first and name the sizes, then sizes, so each step can trust the last."""
        types: list[str] = []
        sizes: list[str] = []
        conditions: list[str] = []
        for parameter in self._parameters:
            name = parameter.name
            if name in self._inner:
                types.append(f"_check_{name}(*{name})")
            if parameter.sizes:
                types.append(_insist(name, *_type_test(parameter)))
            for axis, size in enumerate(parameter.sizes):
                length = f"{name}.shape[{axis}]"
                if size.isidentifier() and size.islower() and size not in known:
                    known.add(size)
                    types.append(f"{size} = {length}")
                elif size.startswith(">="):
                    sizes.append(_insist(name, f"{length} >= ({size[2:].strip()})"))
                else:
                    sizes.append(_insist(name, f"{length} == ({size})"))
            conditions += [_insist(name, condition) for condition in parameter.conditions]
        return types + sizes + conditions

    def _refuse(self, name: str, wanted: str, arguments: Mapping[str, object]) -> NoReturn:
        raise GateError(
            f"{self._name} needs {wanted}, but {name} is {_describe(arguments[name])}; "
            "this is a bug in streamols, so please report it"
        )


@cache
def _gate_of_fields(named_tuple: type) -> Gate:
    return Gate(named_tuple, parameters_of(named_tuple))


def _type_test(array: Parameter) -> tuple[str, str]:
    """The test of an array's element type and layout, and the same in words."""
    name = array.name
    dtype = DTYPES[array.kind]
    tests = [
        f"isinstance({name}, _ndarray)",
        f"{name}.dtype == _{dtype}",
        f"{name}.ndim == {len(array.sizes)}",
        f"(_flags := {name}.flags).aligned",
    ]
    layout = "aligned"
    if not array.any_stride:
        tests.append("_flags.c_contiguous")
        layout = "aligned, C-contiguous"
    return " and ".join(tests), f"an {layout} {len(array.sizes)}-D array of {dtype}"


def _insist(name: str, test: str, words: str | None = None) -> str:
    """The statement that refuses the argument `name` unless `test` holds."""
    return f"if not ({test}): _refuse({name!r}, {words or test!r}, locals())"
