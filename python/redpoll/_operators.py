import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import DTypeLike, NDArray

from redpoll._errors import InputError
from redpoll._info import TensorInfo, info_from


class OperatorLike(Protocol):
    @property
    def shape_rule(self) -> Callable[[list[Any], dict[str, Any]], Any]: ...
    @property
    def kernel(self) -> Callable[[list[Any], dict[str, Any]], Any]: ...


@dataclass(frozen=True)
class Operator:
    """A custom operator, for `load`. Any other object with these two members serves too.

    `shape_rule(inputs, attributes)` gets a TensorInfo for each input, and returns a list with a TensorInfo or a pair
    (dtype, shape) for each output. An extent is a number, the name of an input's size, or None if the kernel decides.
    `kernel(inputs, attributes)` gets a read-only array for each input, and returns a list of arrays, or the only one.
    An input that the node leaves out is None.
    """

    shape_rule: Callable[[list[Any], dict[str, Any]], Any]
    kernel: Callable[[list[Any], dict[str, Any]], Any]


@dataclass(frozen=True)
class Adapter:
    """Stands between an operator and the extension, which takes each type by its name."""

    given: OperatorLike

    def shape_rule(self, rows: list[Any], attributes: dict[str, NDArray[Any]]) -> list[tuple[str, Any]]:
        outputs = self.given.shape_rule([row and info_from(*row) for row in rows], _plain(attributes))
        return [_promised(output) for output in ([outputs] if isinstance(outputs, TensorInfo) else outputs)]

    def kernel(self, inputs: list[Any], attributes: dict[str, NDArray[Any]]) -> list[tuple[str, NDArray[Any]]]:
        outputs = self.given.kernel(inputs, _plain(attributes))
        listed = outputs if isinstance(outputs, list | tuple) else [outputs]
        if any(output is None for output in listed):
            raise TypeError("it must return arrays, not None")
        return [(_type_name(array.dtype), array) for array in map(np.asarray, listed)]


def adapters_for(operators: Mapping[str, OperatorLike]) -> dict[str, Adapter]:
    for name, given in operators.items():
        if not isinstance(name, str):
            raise InputError(f"an operator's name must be text, but is {name!r}")
        if not all(callable(getattr(given, part, None)) for part in ("shape_rule", "kernel")):
            raise InputError(f"operator '{name}' needs a shape_rule and a kernel, as redpoll.Operator has")
    return {name: Adapter(given) for name, given in operators.items()}


def _plain(attributes: dict[str, NDArray[Any]]) -> dict[str, Any]:
    """Numbers, strings and lists of them are Python's own."""
    return {
        name: array.tolist() if array.ndim <= 1 and array.dtype in (np.int64, np.float64, object) else array
        for name, array in attributes.items()
    }


def _promised(output: Any) -> tuple[str, list[int | str] | None]:
    match output:
        case TensorInfo(dtype=dtype, shape=shape) | (dtype, shape) if dtype is not None:
            return _type_name(dtype), None if shape is None else [_extent(extent) for extent in shape]
    raise TypeError(f"it must return a list with a TensorInfo or a pair (dtype, shape) for each output, not {output!r}")


def _extent(extent: Any) -> int | str:
    return "" if extent is None else extent if isinstance(extent, str) else operator.index(extent)


def _type_name(dtype: DTypeLike) -> str:
    return "string" if np.dtype(dtype).kind in "OSUT" else np.dtype(dtype).name
