"""ONNX Runtime's wrappers around arrays, for the processor's own memory."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from redpoll import InputError, UnsupportedError


def type_name(dtype: np.dtype[Any] | None) -> str:
    name = "undefined" if dtype is None else dtype.name.replace("_", "")
    return f"tensor({ {'float32': 'float', 'float64': 'double', 'object': 'string'}.get(name, name) })"


def _check_device(device_type: str) -> None:
    if device_type != "cpu":
        raise UnsupportedError(f"the device {device_type!r} is not supported; there is 'cpu'")


class OrtValue:
    def __init__(self, array: NDArray[Any]) -> None:
        self._array = array

    @classmethod
    def ortvalue_from_numpy(cls, numpy_obj: NDArray[Any], device_type: str = "cpu", device_id: int = 0) -> "OrtValue":
        _check_device(device_type)
        return cls(numpy_obj)

    @classmethod
    def ortvalue_from_shape_and_type(
        cls, shape: list[int], element_type: DTypeLike, device_type: str = "cpu", device_id: int = 0
    ) -> "OrtValue":
        return cls.ortvalue_from_numpy(np.zeros(shape, element_type), device_type)

    def numpy(self) -> NDArray[Any]:
        return self._array

    def shape(self) -> list[int]:
        return list(self._array.shape)

    def data_type(self) -> str:
        return type_name(self._array.dtype)

    def device_name(self) -> str:
        return "cpu"

    def is_tensor(self) -> bool:
        return isinstance(self._array, np.ndarray)

    def update_inplace(self, np_arr: NDArray[Any]) -> None:
        if (np_arr.dtype, np_arr.shape) != (self._array.dtype, self._array.shape):
            given, own = (f"{array.dtype}{list(array.shape)}" for array in (np_arr, self._array))
            raise InputError(f"{given} cannot be written into {own}")
        self._array[...] = np_arr


class IOBinding:
    def __init__(self, session: object = None) -> None:
        self._inputs: dict[str, Any] = {}
        self._outputs: dict[str, OrtValue | None] = {}
        self._results: list[OrtValue] = []

    def bind_cpu_input(self, name: str, arr_on_cpu: NDArray[Any]) -> None:
        self._inputs[name] = arr_on_cpu

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        self._inputs[name] = ortvalue

    def bind_input(self, *arguments: Any, **keywords: Any) -> None:
        raise UnsupportedError("Redpoll cannot bind an address; use bind_cpu_input or bind_ortvalue_input")

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: Any = None,
        shape: Any = None,
        buffer_ptr: int | None = None,
    ) -> None:
        _check_device(device_type)
        if buffer_ptr is not None:
            raise UnsupportedError("Redpoll cannot bind an address; use bind_ortvalue_output")
        self._outputs[name] = None

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        self._outputs[name] = ortvalue

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        self._outputs.clear()

    def synchronize_inputs(self) -> None:
        """The processor's memory needs no waiting for."""

    synchronize_outputs = synchronize_inputs

    def get_outputs(self) -> list[OrtValue]:
        return list(self._results)

    def copy_outputs_to_cpu(self) -> list[NDArray[Any]]:
        return [value.numpy().copy() for value in self._results]

    def _receive(self, arrays: list[Any]) -> None:
        self._results = []
        for target, array in zip(self._outputs.values(), arrays, strict=True):
            if target is not None:
                target.update_inplace(array)
            self._results.append(target or OrtValue(array))
