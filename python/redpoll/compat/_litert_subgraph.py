"""One subgraph of a TFLite file, as LiteRT's interpreter holds it."""

import contextlib
import mmap
from typing import Any

import numpy as np
from numpy.typing import NDArray

import redpoll
from redpoll import _native
from redpoll._info import info_from

Arrays = dict[str, NDArray[Any]]
Details = dict[str, Any]


def _with_bytes(array: NDArray[Any]) -> NDArray[Any]:
    """LiteRT gives strings as bytes."""
    if array.dtype != object:
        return array
    encoded: NDArray[Any] = np.vectorize(lambda string: string.encode(errors="surrogateescape"), [object])(array)
    return encoded


class Subgraph:
    """Tensors go by their numbers in the file. `variables` are the resource variables that any run has changed."""

    def __init__(
        self, source: bytes | mmap.mmap, number: int, threads: int, keeps_all: bool, variables: Arrays
    ) -> None:
        self._source, self._number, self._threads, self._variables = source, number, threads, variables
        outline = _native.outline(source, "", number)
        self.signatures: list[str] = outline["signatures"]
        self.siblings: int = outline["subgraphs"]
        self.steps = outline["steps"]
        self.tensors = [info_from(*row) for row, _, _ in outline["tensors"]]
        self.marks: list[list[int]] = [marks for _, marks, _ in outline["tensors"]]
        self.inputs: list[int] = [index for _, index in outline["inputs"]]
        self.outputs: list[int] = [index for _, index in outline["outputs"]]
        self._constants = {index for index, (_, _, is_constant) in enumerate(outline["tensors"]) if is_constant}
        self._shapes: list[Any] = [info.shape for info in self.tensors]
        computed = [index for _, _, outputs, _ in self.steps for index in outputs] if keeps_all else []
        self._results = {self.tensors[index].name: index for index in self.outputs + computed}
        self._keeps_all = keeps_all
        self._arrays: dict[int, NDArray[Any]] = {}
        self._session: _native.Session | None = None
        self._resources: Arrays = {}  # The first value of each that the session uses.
        self._changed: list[str] = []  # Those of them that are its inputs and outputs.
        self.is_allocated = False
        self._is_resized = False

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_session": None}

    def checked(self, index: int) -> int:
        if not 0 <= index < len(self.tensors):
            raise ValueError(f"there is no tensor {index} among {len(self.tensors)}")
        return int(index)

    def details(self, index: int) -> Details:
        info = self.tensors[self.checked(index)]
        q = info.quantization or redpoll.Quantization((), (), 0, 0)
        return {
            "name": info.name,
            "index": int(index),
            "shape": np.array(self._shapes[index], np.int32),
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

    def resize(self, index: int, shape: tuple[int, ...]) -> None:
        if shape != self._shapes[index]:
            self._shapes[index] = shape
            self.is_allocated, self._is_resized = False, True

    def allocate(self, finds_shapes: bool) -> None:
        """Raises redpoll.Error if the inputs cannot have their shapes."""
        if self.is_allocated:
            return
        for index in [*self.inputs, *self._results.values()]:
            if min(self._shapes[index], default=0) < 0:
                raise redpoll.InputError(f"'{self.tensors[index].name}' cannot have the shape {self._shapes[index]}")
            dtype = self.tensors[index].dtype
            self._arrays[index] = np.full(self._shapes[index], b"" if dtype == np.dtype(object) else 0, dtype)
        if self._is_resized and finds_shapes:
            # A run shows the outputs' new shapes. If zeros cannot be run, the first real inputs will.
            with contextlib.suppress(redpoll.InputError):
                self._run()
        self.reset_layers()
        self.is_allocated = True

    def array(self, index: int) -> NDArray[Any]:
        if not self.is_allocated:
            raise ValueError("call allocate_tensors() first")
        if self.checked(index) in self._constants and index not in self._arrays:
            (self._arrays[index],) = map(_with_bytes, self._open([self.tensors[index].name], []).run({}).values())
        if index not in self._arrays:
            raise ValueError(f"tensor {index} is not kept; experimental_preserve_all_tensors keeps it")
        return self._arrays[index]

    def invoke(self) -> None:
        self._variables |= self._run()

    def reset_layers(self) -> None:
        """The state of recurrent layers, which LiteRT calls variable tensors. Resource variables are never reset."""
        if self._session is not None:
            self._session.reset_state()

    def load(self) -> None:
        """Builds the graph for any sizes that it can take."""
        self._adopt(self._build({}))

    def _build(self, inputs: Arrays) -> _native.Session:
        """Only the types and shapes of these and of the variables count."""
        arrays = self._variables | inputs
        given = [(name, "string" if x.dtype == object else x.dtype.name, x.shape) for name, x in arrays.items()]
        return self._open(list(self._results) if self._keeps_all else [], given)

    def _open(self, outputs: list[str], given: list[Any]) -> _native.Session:
        return _native.Session(
            self._source, self._threads, 0, outputs, False, "", False, subgraph=self._number, given=given
        )

    def _adopt(self, session: _native.Session) -> None:
        self._session = session
        self._resources = session.resources()
        self._changed = [row[0] for row in session.inputs() if row[0] in self._resources]

    def _run(self) -> Arrays:
        """Returns the variables that it has changed."""
        feeds = {self.tensors[index].name: self._arrays[index] for index in self.inputs}
        # A variable that this subgraph only reads is a constant of it, until another changes it.
        if self._session is None or any(name in self._variables for name in self._resources.keys() - self._changed):
            self.load()
        try:
            results = self._run_session(feeds)
        except redpoll.InputError:
            if not self._is_resized and not self._variables:
                raise
            # Building it for these very shapes fails only if they are at fault. If they are not, the values may be.
            before = self._session
            assert before is not None
            self._adopt(self._build(feeds))
            try:
                results = self._run_session(feeds)
            except redpoll.InputError:
                self._adopt(before)
                raise
        for name, index in self._results.items():
            self._arrays[index] = _with_bytes(results[name])
            self._shapes[index] = results[name].shape
        return {name: results[name] for name in self._changed}

    def _run_session(self, feeds: Arrays) -> Arrays:
        assert self._session is not None
        return self._session.run(
            feeds | {name: self._variables.get(name, self._resources[name]) for name in self._changed}
        )
