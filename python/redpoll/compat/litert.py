"""LiteRT's, and TensorFlow Lite's, Python interface: `from redpoll.compat.litert import Interpreter`."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from enum import Enum
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

import redpoll
from redpoll import _native
from redpoll._info import info_from
from redpoll._model import Source

__all__ = ["Interpreter", "OpResolverType", "SignatureRunner", "load_delegate"]

Details = dict[str, Any]


class OpResolverType(Enum):
    """These choose among LiteRT's kernels for the same operators."""

    AUTO = 0
    BUILTIN = 1
    BUILTIN_REF = 2
    BUILTIN_WITHOUT_DEFAULT_DELEGATES = 3


def load_delegate(library: str, options: Any = None) -> NoReturn:
    """Raises ValueError, which is what programs catch in order to go on without the delegate."""
    raise ValueError(f"Redpoll cannot load the delegate {library}")


@contextlib.contextmanager
def _raising(kind: type[Exception]) -> Iterator[None]:
    try:
        yield
    except (redpoll.Error, OSError) as error:
        raise kind(str(error)) from error


class _Graph:
    """One of the file's graphs, with the current shape of each tensor. Tensors go by their numbers in the file."""

    def __init__(self, source: str | bytes, signature: str) -> None:
        rows, inputs, outputs, self.computed, self.signatures = _native.outline(source, signature)
        self.tensors = [info_from(*row) for row, _ in rows]
        self.marks: list[list[int]] = [marks for _, marks in rows]
        self.shapes: list[Any] = [info.shape for info in self.tensors]
        self.inputs, self.outputs = dict(inputs), dict(outputs)

    def checked(self, index: int) -> int:
        if not 0 <= index < len(self.tensors):
            raise ValueError(f"there is no tensor {index} among {len(self.tensors)}")
        return int(index)

    def details(self, index: int) -> Details:
        info = self.tensors[index]
        q = info.quantization or redpoll.Quantization((), (), 0, 0)
        return {
            "name": info.name,
            "index": index,
            "shape": np.array(self.shapes[index], np.int32),
            "shape_signature": np.array(self.marks[index], np.int32),
            "dtype": np.bytes_ if info.dtype == object else np.dtype(info.dtype).type,
            "quantization": (q.scales[0], q.zero_points[0]) if len(q.scales) == 1 else (0.0, 0),
            "quantization_parameters": {
                "scales": np.array(q.scales, np.float32),
                "zero_points": np.array(q.zero_points, np.int32),
                "quantized_dimension": q.axis,
                "block_size": q.block_size,
            },
            "sparsity_parameters": {},
        }


def _with_bytes(results: dict[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
    """LiteRT gives strings as bytes."""
    encode = np.vectorize(lambda string: string.encode(errors="surrogateescape"), [object])
    return {name: encode(array) if array.dtype == object else array for name, array in results.items()}


class SignatureRunner:
    def __init__(self, model: redpoll.Model, graph: _Graph) -> None:
        self._model = model
        self._graph = graph

    def __call__(self, **inputs: Any) -> dict[str, Any]:
        with _raising(ValueError):
            results = _with_bytes(self._model.run(inputs))
        for ports, arrays in (self._graph.inputs, inputs), (self._graph.outputs, results):
            for name, index in ports.items():
                self._graph.shapes[index] = np.shape(arrays[name])
        return results

    def get_input_details(self) -> dict[str, Details]:
        return {name: self._graph.details(index) for name, index in self._graph.inputs.items()}

    def get_output_details(self) -> dict[str, Details]:
        return {name: self._graph.details(index) for name, index in self._graph.outputs.items()}


class Interpreter:
    def __init__(
        self,
        model_path: Source | None = None,
        model_content: bytes | None = None,
        experimental_delegates: Sequence[Any] | None = None,
        num_threads: int | None = None,
        experimental_op_resolver_type: OpResolverType = OpResolverType.AUTO,
        experimental_preserve_all_tensors: bool = False,
        experimental_disable_delegate_clustering: bool = False,
        experimental_default_delegate_latest_features: bool = False,
    ) -> None:
        if experimental_delegates:
            raise ValueError("Redpoll cannot use delegates")
        source = model_content if model_path is None else model_path
        if source is None or (model_path is not None and model_content is not None):
            raise ValueError("give either model_path or model_content")
        self._threads = None if num_threads == -1 else num_threads or None
        with _raising(ValueError):
            self._model = redpoll.load(source, self._threads)
            self._graph = graph = _Graph(self._model._source, "")
            self._results = dict(graph.outputs)
            if experimental_preserve_all_tensors:
                self._results |= {graph.tensors[index].name: index for index in graph.computed}
                self._model = redpoll.load(source, self._threads, outputs=self._results)
        self._arrays: dict[int, NDArray[Any]] = {}
        self._runners: dict[str, SignatureRunner] = {}
        self._is_allocated = False
        self._is_resized = False

    def get_input_details(self) -> list[Details]:
        return [self._graph.details(index) for index in self._graph.inputs.values()]

    def get_output_details(self) -> list[Details]:
        return [self._graph.details(index) for index in self._graph.outputs.values()]

    def get_tensor_details(self) -> list[Details]:
        return [self._graph.details(index) for index in range(len(self._graph.tensors))]

    def resize_tensor_input(self, input_index: int, tensor_size: Sequence[int], strict: bool = False) -> None:
        index, shape = self._input(input_index), tuple(map(int, tensor_size))
        marks = self._graph.marks[index]
        if strict and (len(marks) != len(shape) or any(m not in (-1, s) for m, s in zip(marks, shape, strict=True))):
            raise RuntimeError(f"a strict resize to {list(shape)} does not fit the shape {marks}")
        if shape != self._graph.shapes[index]:
            self._graph.shapes[index] = shape
            self._is_allocated, self._is_resized = False, True

    def allocate_tensors(self) -> None:
        if self._is_allocated:
            return
        graph = self._graph
        for index in [*graph.inputs.values(), *self._results.values()]:
            dtype = graph.tensors[index].dtype
            self._arrays[index] = np.full(graph.shapes[index], b"" if dtype == np.dtype(object) else 0, dtype)
        if self._is_resized:
            # A run shows the outputs' new shapes. If zeros cannot be run, the first real inputs will.
            with contextlib.suppress(redpoll.InputError):
                self._run()
        self._model.reset_state()
        self._is_allocated = True

    def set_tensor(self, tensor_index: int, value: Any) -> None:
        target, array = self._array(self._input(tensor_index)), np.asarray(value)
        if array.dtype.kind in "SU":
            array = array.astype(object)
        if (array.dtype, array.shape) != (target.dtype, target.shape):
            own, given = (f"{x.dtype}{list(x.shape)}" for x in (target, array))
            raise ValueError(f"input '{self._graph.tensors[tensor_index].name}' is {own}, but is given {given}")
        target[...] = array

    def get_tensor(self, tensor_index: int) -> NDArray[Any]:
        return self._array(tensor_index).copy()

    def tensor(self, tensor_index: int) -> Callable[[], NDArray[Any]]:
        """A function that gives the tensor itself, to read or to write in place."""
        return lambda: self._array(tensor_index)

    def invoke(self) -> None:
        if not self._is_allocated:
            raise RuntimeError("call allocate_tensors() before invoke()")
        with _raising(RuntimeError):
            self._run()

    def reset_all_variables(self) -> None:
        for model in [self._model, *(runner._model for runner in self._runners.values())]:
            model.reset_state()

    def get_signature_list(self) -> dict[str, dict[str, list[str]]]:
        graphs = {name: _Graph(self._model._source, name) for name in self._graph.signatures}
        return {name: {"inputs": sorted(g.inputs), "outputs": sorted(g.outputs)} for name, g in graphs.items()}

    def get_signature_runner(self, signature_key: str | None = None) -> SignatureRunner:
        if signature_key is None:
            if len(self._graph.signatures) != 1:
                raise ValueError(f"name one of the model's signatures: {self._graph.signatures}")
            signature_key = self._graph.signatures[0]
        if signature_key not in self._runners:
            with _raising(ValueError):
                model = redpoll.load(self._model._source, self._threads, signature=signature_key)
            if model._session.has_state() and any(r._model._session.has_state() for r in self._runners.values()):
                raise ValueError("Redpoll cannot share variables among signatures")
            self._runners[signature_key] = SignatureRunner(model, _Graph(model._source, signature_key))
        return self._runners[signature_key]

    def _run(self) -> None:
        results = _with_bytes(
            self._model.run({name: self._arrays[index] for name, index in self._graph.inputs.items()})
        )
        for name, index in self._results.items():
            self._arrays[index] = results[name]
            self._graph.shapes[index] = results[name].shape

    def _input(self, index: int) -> int:
        if self._graph.checked(index) not in self._graph.inputs.values():
            raise ValueError(f"tensor {index} is no input, and Redpoll cannot change any other")
        return int(index)

    def _array(self, index: int) -> NDArray[Any]:
        if not self._is_allocated:
            raise ValueError("call allocate_tensors() first")
        if self._graph.checked(index) not in self._arrays:
            raise ValueError(f"tensor {index} is not kept; experimental_preserve_all_tensors keeps all but constants")
        return self._arrays[index]
