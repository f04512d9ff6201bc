"""LiteRT's, and TensorFlow Lite's, Python interface: `from redpoll.compat.litert import Interpreter`."""

import contextlib
import functools
import mmap
import os
from collections.abc import Callable, Iterator, Sequence
from enum import Enum
from types import ModuleType
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

import redpoll
from redpoll import _native
from redpoll._model import Source, _count
from redpoll.compat import _originals
from redpoll.compat._litert_subgraph import Arrays, Details, Subgraph

__all__ = ["Interpreter", "OpResolverType", "SignatureRunner", "load_delegate"]

_PACKAGES = "ai_edge_litert", "tflite_runtime"

_Method = TypeVar("_Method", bound=Callable[..., Any])


class OpResolverType(Enum):
    """These choose among LiteRT's kernels for the same operators."""

    AUTO = 0
    BUILTIN = 1
    BUILTIN_REF = 2
    BUILTIN_WITHOUT_DEFAULT_DELEGATES = 3


class _SignatureError(ValueError, RuntimeError):
    """A signature's runner raises either in LiteRT, by how far it has got."""


class _MappedFile(mmap.mmap):
    """Parts of a model are read when they are first used, and as in LiteRT its file may be deleted before that."""

    @classmethod
    def of(cls, path: str | os.PathLike[str]) -> "_MappedFile":
        with open(path, "rb") as file:
            return cls(file.fileno(), 0, access=mmap.ACCESS_READ)

    def __reduce__(self) -> tuple[Any, ...]:
        return bytes, (self[:],)


def _fallback() -> ModuleType | None:
    """The original's module, if it is to run what Redpoll refuses."""
    package = next((package for package in _PACKAGES if _originals.falls_back(package)), None)
    return None if package is None else _originals.original(f"{package}.interpreter")


def load_delegate(library: str, options: Any = None) -> Any:
    """Raises ValueError, which is what programs catch in order to go on without the delegate."""
    if (litert := _fallback()) is None:
        raise ValueError(f"Redpoll cannot load the delegate {library}")
    return litert.load_delegate(library, options)


@contextlib.contextmanager
def _raising(kind: type[Exception]) -> Iterator[None]:
    try:
        yield
    except (redpoll.Error, OSError) as error:
        raise kind(str(error)) from error


def _passed_on(method: _Method) -> _Method:
    """An interpreter that has fallen back leaves this method to the original's."""

    @functools.wraps(method)
    def choose(interpreter: "Interpreter", *arguments: Any, **keywords: Any) -> Any:
        if interpreter._original is None:
            return method(interpreter, *arguments, **keywords)
        return getattr(interpreter._original, method.__name__)(*arguments, **keywords)

    return cast(_Method, choose)


def _write(graph: Subgraph, index: int, value: Any) -> None:
    target, array = graph.array(index), np.asarray(value)
    if array.dtype.kind in "SU":
        array = array.astype(object)
    if (array.dtype, array.shape) != (target.dtype, target.shape):
        own, given = (f"{x.dtype}{list(x.shape)}" for x in (target, array))
        raise ValueError(f"input '{graph.tensors[index].name}' is {own}, but is given {given}")
    target[...] = array


class SignatureRunner:
    def __init__(self, interpreter: "Interpreter", signature_key: str) -> None:
        with _raising(ValueError):
            outline = _native.outline(interpreter._source, signature_key, 0)
        self._graph = interpreter._subgraph(outline["subgraph"])
        self._inputs: dict[str, int] = dict(sorted(outline["inputs"]))
        self._outputs: dict[str, int] = dict(sorted(outline["outputs"]))

    def __call__(self, **kwargs: Any) -> Arrays:
        if kwargs.keys() != self._inputs.keys():
            raise ValueError(f"the signature's inputs are {list(self._inputs)}, but it is given {list(kwargs)}")
        graph = self._graph
        # Python's own numbers and lists have no element type, so they take the input's.
        arrays = {
            index: np.asarray(kwargs[name], None if hasattr(kwargs[name], "dtype") else graph.tensors[index].dtype)
            for name, index in self._inputs.items()
        }
        with _raising(_SignatureError):
            for index, array in arrays.items():
                graph.resize(index, array.shape)
            graph.allocate(finds_shapes=False)
            for index, array in arrays.items():
                _write(graph, index, array)
            graph.invoke()
        return {name: graph.array(index).copy() for name, index in self._outputs.items()}

    def get_input_details(self) -> dict[str, Details]:
        return {name: self._graph.details(index) for name, index in self._inputs.items()}

    def get_output_details(self) -> dict[str, Details]:
        return {name: self._graph.details(index) for name, index in self._outputs.items()}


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
        experimental_compress_quantization_zero_points: bool = False,
        experimental_disable_delegate_node_fusion: bool = False,
        experimental_force_delegate_node_profiling: bool = False,
    ) -> None:
        source = model_content if model_path is None else model_path
        if source is None or (model_path is not None and model_content is not None):
            raise ValueError("give either model_path or model_content")
        self.experimental_compress_quantization_zero_points = experimental_compress_quantization_zero_points
        self._keeps_all = experimental_preserve_all_tensors
        self._variables: Arrays = {}
        self._subgraphs: dict[int, Subgraph] = {}
        self._runners: dict[str, SignatureRunner] = {}
        self._original: Any = None
        with _raising(ValueError):
            self._source = _MappedFile.of(source) if isinstance(source, str | os.PathLike) else bytes(source)
            self._threads = _count("num_threads", None if num_threads == -1 else num_threads or None, 31)
            try:
                self._load(bool(experimental_delegates))
            except redpoll.Error as error:
                if (litert := _fallback()) is None:
                    raise
                resolver = litert.OpResolverType[experimental_op_resolver_type.name]
                self._original = litert.Interpreter(
                    model_path, model_content, experimental_delegates, num_threads, resolver, self._keeps_all
                )
                _originals.warn_of_fallback("LiteRT", error, stacklevel=2)

    def _load(self, has_delegates: bool) -> None:
        if has_delegates:
            raise redpoll.UnsupportedError("Redpoll cannot use delegates")
        graphs = [self._subgraph(0)]
        if _originals.falls_back(*_PACKAGES):  # Signatures share their variables, so all must run on one engine.
            graphs += [self.get_signature_runner(name)._graph for name in graphs[0].signatures]
        for graph in dict.fromkeys(graphs):
            graph.load()

    def _subgraph(self, number: int) -> Subgraph:
        if number not in self._subgraphs:
            self._subgraphs[number] = Subgraph(self._source, number, self._threads, self._keeps_all, self._variables)
        return self._subgraphs[number]

    def _checked_subgraph(self, number: int) -> Subgraph:
        if not 0 <= number < self.num_subgraphs():
            raise ValueError(f"there is no subgraph {number} among {self.num_subgraphs()}")
        with _raising(ValueError):
            return self._subgraph(int(number))

    def _input(self, index: int) -> int:
        if self._subgraph(0).checked(index) not in self._subgraph(0).inputs:
            raise ValueError(f"tensor {index} is no input, and Redpoll cannot change any other")
        return int(index)

    @_passed_on
    def num_subgraphs(self) -> int:
        return self._subgraph(0).siblings

    @_passed_on
    def get_input_details(self) -> list[Details]:
        return [self._subgraph(0).details(index) for index in self._subgraph(0).inputs]

    @_passed_on
    def get_output_details(self) -> list[Details]:
        return [self._subgraph(0).details(index) for index in self._subgraph(0).outputs]

    @_passed_on
    def get_tensor_details(self, subgraph_index: int = 0) -> list[Details]:
        graph = self._checked_subgraph(subgraph_index)
        return [graph.details(index) for index in range(len(graph.tensors))]

    @_passed_on
    def _get_tensor_details(self, tensor_index: int, subgraph_index: int = 0) -> Details:
        return self._checked_subgraph(subgraph_index).details(tensor_index)

    @_passed_on
    def _get_op_details(self, op_index: int) -> Details:
        graph = self._subgraph(0)
        if not 0 <= op_index < len(graph.steps):
            raise ValueError(f"there is no operator {op_index} among {len(graph.steps)}")
        name, inputs, outputs, omitted = graph.steps[op_index]
        places = list(inputs)
        for place in omitted:
            places.insert(place, -1)
        return {
            "index": int(op_index),
            "op_name": name.removeprefix("custom."),
            "inputs": np.array(places, np.int32),
            "outputs": np.array(outputs, np.int32),
            "operand_types": [graph.details(index)["dtype"] for index in inputs],
            "result_types": [graph.details(index)["dtype"] for index in outputs],
        }

    @_passed_on
    def _get_ops_details(self) -> list[Details]:
        return [self._get_op_details(index) for index in range(len(self._subgraph(0).steps))]

    @_passed_on
    def resize_tensor_input(self, input_index: int, tensor_size: Sequence[int], strict: bool = False) -> None:
        index, shape = self._input(input_index), tuple(map(int, tensor_size))
        marks = self._subgraph(0).marks[index]
        if strict and (len(marks) != len(shape) or any(m not in (-1, s) for m, s in zip(marks, shape, strict=True))):
            raise RuntimeError(f"a strict resize to {list(shape)} does not fit the shape {marks}")
        self._subgraph(0).resize(index, shape)

    @_passed_on
    def allocate_tensors(self) -> None:
        with _raising(RuntimeError):
            self._subgraph(0).allocate(finds_shapes=True)

    @_passed_on
    def set_tensor(self, tensor_index: int, value: Any) -> None:
        _write(self._subgraph(0), self._input(tensor_index), value)

    @_passed_on
    def get_tensor(self, tensor_index: int, subgraph_index: int = 0) -> NDArray[Any]:
        return self._checked_subgraph(subgraph_index).array(tensor_index).copy()

    @_passed_on
    def tensor(self, tensor_index: int) -> Callable[[], NDArray[Any]]:
        """A function that gives the tensor itself, to read or to write in place."""
        return lambda: self._subgraph(0).array(tensor_index)

    @_passed_on
    def invoke(self) -> None:
        if not self._subgraph(0).is_allocated:
            raise RuntimeError("call allocate_tensors() before invoke()")
        with _raising(RuntimeError):
            self._subgraph(0).invoke()

    @_passed_on
    def reset_all_variables(self) -> None:
        self._subgraph(0).reset_layers()

    @_passed_on
    def _get_full_signature_list(self) -> dict[str, dict[str, dict[str, int]]]:
        runners = {name: self.get_signature_runner(name) for name in self._subgraph(0).signatures}
        return {name: {"inputs": dict(r._inputs), "outputs": dict(r._outputs)} for name, r in runners.items()}

    @_passed_on
    def get_signature_list(self) -> dict[str, dict[str, list[str]]]:
        signatures = self._get_full_signature_list().items()
        return {name: {side: list(ports) for side, ports in sides.items()} for name, sides in signatures}

    @_passed_on
    def get_signature_runner(self, signature_key: str | None = None) -> SignatureRunner:
        signatures = self._subgraph(0).signatures
        if signature_key is None and len(signatures) == 1:
            signature_key = signatures[0]
        if signature_key is None or signature_key not in signatures:
            raise ValueError(f"name one of the model's signatures, {signatures}, and not {signature_key!r}")
        if signature_key not in self._runners:
            self._runners[signature_key] = SignatureRunner(self, signature_key)
        return self._runners[signature_key]
