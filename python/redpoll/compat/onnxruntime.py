"""ONNX Runtime's Python interface: `import redpoll.compat.onnxruntime as ort`."""

import re
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

import redpoll
from redpoll._info import info_from
from redpoll._model import Source
from redpoll.compat._ort_options import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
)
from redpoll.compat._ort_values import IOBinding, OrtValue, type_name

__all__ = [
    "ExecutionMode",
    "ExecutionOrder",
    "Fail",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "InvalidArgument",
    "InvalidGraph",
    "InvalidProtobuf",
    "ModelMetadata",
    "NoSuchFile",
    "NodeArg",
    "NotImplemented",
    "OrtValue",
    "RunOptions",
    "RuntimeException",
    "SessionOptions",
    "__version__",
    "disable_telemetry_events",
    "get_all_providers",
    "get_available_providers",
    "get_device",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
    "set_seed",
]

# The release whose interface this follows. Libraries compare it with the least that they need.
__version__ = "1.22.0"

Fail = RuntimeException = redpoll.Error
InvalidArgument = redpoll.InputError
InvalidGraph = InvalidProtobuf = redpoll.ModelError
NoSuchFile = FileNotFoundError
NotImplemented = redpoll.UnsupportedError

_PROVIDER = "CPUExecutionProvider"


@dataclass(frozen=True)
class NodeArg:
    name: str
    type: str
    shape: list[int | str | None]


@dataclass(frozen=True)
class ModelMetadata:
    producer_name: str
    graph_name: str
    domain: str
    description: str
    graph_description: str
    version: int
    custom_metadata_map: dict[str, str]


class InferenceSession:
    def __init__(
        self,
        path_or_bytes: Source,
        sess_options: SessionOptions | None = None,
        providers: Sequence[str | tuple[str, Any]] | None = None,
        provider_options: Any = None,
        *,
        disabled_optimizers: Any = None,
        enable_fallback: Any = None,
    ) -> None:
        self._options = sess_options or SessionOptions()
        if self._options.optimized_model_filepath:
            raise redpoll.UnsupportedError("Redpoll writes no optimized model; leave optimized_model_filepath empty")
        if self._options.enable_profiling:
            raise redpoll.UnsupportedError("enable_profiling is not supported; use redpoll.load(...).profile(feeds)")
        self.set_providers(providers)
        self._model = redpoll.load(path_or_bytes, max(self._options.intra_op_num_threads, 0) or None)

    def run(
        self, output_names: Sequence[str] | None, input_feed: Mapping[str, Any], run_options: RunOptions | None = None
    ) -> list[Any]:
        if run_options is not None and run_options.terminate:
            raise Fail("the run options ask to terminate")
        results = self._model.run({k: v.numpy() if isinstance(v, OrtValue) else v for k, v in input_feed.items()})
        try:
            return [results[name] for name in output_names or results]
        except KeyError as name:
            raise InvalidArgument(f"the model has no output {name}; its outputs are {list(results)}") from None

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        return [OrtValue(array) for array in self.run(output_names, input_dict_ort_values, run_options)]

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run_with_iobinding(self, iobinding: IOBinding, run_options: RunOptions | None = None) -> None:
        if not iobinding._outputs:
            raise InvalidArgument("no output is bound")
        iobinding._receive(self.run(list(iobinding._outputs), iobinding._inputs, run_options))

    def get_inputs(self) -> list[NodeArg]:
        return [_node_arg(info) for info in self._model.inputs]

    def get_outputs(self) -> list[NodeArg]:
        return [_node_arg(info) for info in self._model.outputs]

    def get_overridable_initializers(self) -> list[NodeArg]:
        return [_node_arg(info_from(*row)) for row in self._model._session.feeds()[len(self._model.inputs) :]]

    def get_modelmeta(self) -> ModelMetadata:
        return _metadata(self._model)

    def get_session_options(self) -> SessionOptions:
        return self._options

    def get_providers(self) -> list[str]:
        return [_PROVIDER]

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return {_PROVIDER: {}}

    def set_providers(
        self, providers: Sequence[str | tuple[str, Any]] | None = None, provider_options: Any = None
    ) -> None:
        """As in ONNX Runtime, a provider that is absent gives a warning, and the processor takes its place."""
        for provider in providers or []:
            if (name := provider if isinstance(provider, str) else provider[0]) != _PROVIDER:
                warnings.warn(f"the provider {name!r} is not available; Redpoll has {_PROVIDER!r}", stacklevel=2)

    def disable_fallback(self) -> None:
        """With one provider, there is nothing to fall back to."""

    enable_fallback = disable_fallback


def get_available_providers() -> list[str]:
    return [_PROVIDER]


get_all_providers = get_available_providers


def get_device() -> str:
    return "CPU"


def disable_telemetry_events() -> None:
    """Redpoll has no telemetry."""


def set_default_logger_severity(level: int) -> None:
    """Redpoll writes no log."""


set_default_logger_verbosity = set_default_logger_severity


def set_seed(seed: int) -> NoReturn:
    raise redpoll.UnsupportedError("Redpoll has no global seed; give the model's random nodes a seed attribute")


def _node_arg(info: redpoll.TensorInfo) -> NodeArg:
    name = type_name(info.dtype)
    if info.key_dtype is not None:
        name = f"map({type_name(info.key_dtype).removeprefix('tensor(').removesuffix(')')},{name})"
    if info.is_sequence:
        name = f"seq({name})"
    # Redpoll numbers the sizes that the file leaves unnamed.
    shape = [
        None if isinstance(extent, str) and re.fullmatch(r"s\d+", extent) else extent for extent in info.shape or ()
    ]
    return NodeArg(info.name, f"optional({name})" if info.is_optional else name, shape)


def _metadata(model: "redpoll.Model") -> ModelMetadata:
    standard, custom = (
        {key: value if isinstance(value, str) else value.decode(errors="replace") for key, value in entries.items()}
        for entries in (model._session.standard_metadata(), model.metadata)
    )
    producer, graph, domain, description, graph_description = (
        standard.get(key, "") for key in ("producer", "graph", "domain", "description", "graph description")
    )
    version = int(standard.get("version", 2**63 - 1))
    return ModelMetadata(producer, graph, domain, description, graph_description, version, custom)
