"""ONNX Runtime's wrappers around arrays, for the processor's own memory."""

import copy
import ctypes
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from redpoll import InputError, UnsupportedError

# ONNX's element types that numpy has, by their numbers.
_DTYPES = dict(enumerate(["float32", "uint8", "int8", "uint16", "int16", "int32", "int64", "object", "bool"], 1))
_DTYPES |= dict(enumerate(["float16", "float64", "uint32", "uint64", "complex64", "complex128", "bfloat16"], 10))


def type_name(dtype: np.dtype[Any] | None) -> str:
    name = "undefined" if dtype is None else dtype.name.replace("_", "")
    return f"tensor({ {'float32': 'float', 'float64': 'double', 'object': 'string'}.get(name, name) })"


def _check_device(device_type: str) -> None:
    if device_type.lower() != "cpu":
        raise UnsupportedError(f"the device {device_type!r} is not supported; there is 'cpu'")


def _dtype_of(element_type: DTypeLike | int) -> np.dtype[Any]:
    if not isinstance(element_type, int):
        return np.dtype(element_type)
    if element_type not in _DTYPES:
        raise UnsupportedError(f"an OrtValue cannot have ONNX's element type {element_type}")
    import ml_dtypes

    return np.dtype(getattr(ml_dtypes, _DTYPES[element_type], _DTYPES[element_type]))


def _array_at(address: int, element_type: DTypeLike | int, shape: Sequence[int]) -> NDArray[Any]:
    dtype = _dtype_of(element_type)
    size = math.prod(shape) * dtype.itemsize
    if size > 0 and address == 0:
        raise InputError("a buffer's address is null")
    return np.ctypeslib.as_array((ctypes.c_byte * size).from_address(address)).view(dtype).reshape(shape)


class OrtValue:
    def __init__(self, array: Any) -> None:
        self._array = array  # Or a list, a dict or None, for a result that is no tensor.
        self._original: Any = None

    @classmethod
    def ortvalue_from_numpy(
        cls, numpy_obj: NDArray[Any], device_type: str = "cpu", device_id: int = 0, vendor_id: int = -1
    ) -> "OrtValue":
        _check_device(device_type)
        return cls(np.asarray(numpy_obj, order="C"))

    @classmethod
    def ortvalue_from_numpy_with_onnx_type(cls, data: NDArray[Any], onnx_element_type: int) -> "OrtValue":
        return cls.ortvalue_from_numpy(data.view(_dtype_of(onnx_element_type)))

    @classmethod
    def ortvalue_from_shape_and_type(
        cls,
        shape: Sequence[int],
        element_type: DTypeLike | int,
        device_type: str = "cpu",
        device_id: int = 0,
        vendor_id: int = -1,
        memory_info: Any = None,
    ) -> "OrtValue":
        device = device_type if memory_info is None else memory_info.name
        return cls.ortvalue_from_numpy(np.zeros(shape, _dtype_of(element_type)), device)

    @classmethod
    def from_dlpack(cls, data: Any) -> "OrtValue":
        return cls.ortvalue_from_numpy(np.from_dlpack(data))

    def numpy(self) -> Any:
        return self._array

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self._array, dtype) if copy else np.asarray(self._array, dtype)

    def __dlpack__(self, **options: Any) -> Any:
        return self._array.__dlpack__(**options)

    def __dlpack_device__(self) -> Any:
        return self._array.__dlpack_device__()

    def data_ptr(self) -> int:
        return int(self._array.ctypes.data) if self._array.size > 0 else 0

    def shape(self) -> list[int]:
        return list(self._array.shape)

    def data_type(self) -> str:
        if self.is_tensor_sequence():
            return f"seq({type_name(self._array[0].dtype if self._array else None)})"
        return type_name(self._array.dtype)

    def element_type(self) -> int:
        return next((number for number, name in _DTYPES.items() if name == self._array.dtype.name), 0)

    def tensor_size_in_bytes(self) -> int:
        return int(self._array.nbytes)

    def device_name(self) -> str:
        return "cpu"

    def has_value(self) -> bool:
        return self._array is not None

    def is_tensor(self) -> bool:
        return isinstance(self._array, np.ndarray)

    def is_tensor_sequence(self) -> bool:
        return isinstance(self._array, list) and all(isinstance(item, np.ndarray) for item in self._array)

    def is_sparse_tensor(self) -> bool:
        return False

    def update_inplace(self, data: Any = None, *, np_arr: Any = None) -> None:
        """Older releases of ONNX Runtime call the argument `np_arr`."""
        source = np.asarray(np_arr if data is None else data)
        if (source.dtype, source.shape) != (self._array.dtype, self._array.shape):
            given, own = (f"{array.dtype}{list(array.shape)}" for array in (source, self._array))
            raise InputError(f"{given} cannot be written into {own}")
        self._array[...] = source


class IOBinding:
    def __init__(self, session: object = None) -> None:
        self._inputs: dict[str, Any] = {}
        self._outputs: dict[str, OrtValue | None] = {}
        self._results: list[OrtValue] = []

    def bind_cpu_input(self, name: str, arr_on_cpu: NDArray[Any]) -> None:
        self._inputs[name] = arr_on_cpu

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        self._inputs[name] = ortvalue

    def bind_input(
        self, name: str, device_type: str, device_id: int, element_type: Any, shape: Sequence[int], buffer_ptr: int
    ) -> None:
        _check_device(device_type)
        self._inputs[name] = _array_at(buffer_ptr, element_type, shape)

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
        if buffer_ptr is not None and (element_type is None or shape is None):
            raise ValueError("a buffer needs its element_type and its shape")
        self._outputs[name] = None if buffer_ptr is None else OrtValue(_array_at(buffer_ptr, element_type, shape))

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
        return [copy.deepcopy(value.numpy()) for value in self._results]

    def _receive(self, arrays: list[Any]) -> None:
        self._results = []
        for target, array in zip(self._outputs.values(), arrays, strict=True):
            if target is not None:
                target.update_inplace(array)
            self._results.append(target or OrtValue(array))
