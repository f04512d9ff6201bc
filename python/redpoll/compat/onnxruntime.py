"""ONNX Runtime's Python interface: `import redpoll.compat.onnxruntime as ort`."""

import operator
import os
import threading
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn

import redpoll
from redpoll._model import Source
from redpoll.compat import _originals
from redpoll.compat._ort_engines import PROVIDER, ModelMetadata, NodeArg, OriginalEngine, OwnEngine
from redpoll.compat._ort_options import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
)
from redpoll.compat._ort_values import IOBinding, OrtValue

__all__ = [
    "EPFail",
    "EngineError",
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
    "NoModel",
    "NoSuchFile",
    "NodeArg",
    "NotImplemented",
    "OrtValue",
    "RunOptions",
    "RuntimeException",
    "SessionOptions",
    "__version__",
    "disable_telemetry_events",
    "enable_telemetry_events",
    "get_all_providers",
    "get_available_providers",
    "get_build_info",
    "get_device",
    "get_version_string",
    "has_collective_ops",
    "preload_dlls",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
    "set_global_thread_pool_sizes",
    "set_seed",
]

# The release whose interface this follows. Libraries compare it with the least that they need.
__version__ = "1.32.0"

Fail = RuntimeException = redpoll.Error
InvalidArgument = redpoll.InputError
InvalidGraph = InvalidProtobuf = NoModel = redpoll.ModelError
NoSuchFile = FileNotFoundError
NotImplemented = redpoll.UnsupportedError


class EPFail(redpoll.Error):
    """Only a model that has fallen back raises this."""


class EngineError(redpoll.Error):
    """Only a model that has fallen back raises this."""


_switching = threading.Lock()

Providers = Sequence[str | tuple[str, Any]]


class InferenceSession:
    def __init__(
        self,
        path_or_bytes: Source,
        sess_options: SessionOptions | None = None,
        providers: Providers | None = None,
        provider_options: Any = None,
        **kwargs: Any,
    ) -> None:
        self._source = os.fspath(
            bytes(path_or_bytes) if isinstance(path_or_bytes, bytearray | memoryview) else path_or_bytes
        )
        # Libraries read these private members of the original.
        self._model_path = self._source if isinstance(self._source, str) else None
        self._model_bytes = self._source if isinstance(self._source, bytes) else None
        self._sess_options = sess_options or SessionOptions()
        self._keywords = {"providers": providers, "provider_options": provider_options, **kwargs}
        self._engine: OwnEngine | OriginalEngine
        try:
            self._engine = self._own_engine()
        except redpoll.Error as error:
            if not _originals.falls_back("onnxruntime"):
                raise
            self._fall_back(error)

    def _own_engine(self) -> OwnEngine:
        options = self._sess_options
        if reason := getattr(options, "_refusal", ""):
            raise redpoll.UnsupportedError(reason)
        if options.enable_profiling:
            raise redpoll.UnsupportedError("enable_profiling is not supported; use redpoll.load(...).profile(feeds)")
        _check_providers(self._keywords["providers"])
        if options.optimized_model_filepath and _originals.original("onnxruntime") is None:
            raise redpoll.UnsupportedError("Redpoll writes no optimized model; leave optimized_model_filepath empty")
        if options.optimized_model_filepath:
            self._original_engine()  # Writing the file is not running the model, and the original's tools rely on it.
        return OwnEngine(self._source, options.intra_op_num_threads)

    def _original_engine(self) -> OriginalEngine:
        ort = _originals.original("onnxruntime")
        assert ort is not None
        return OriginalEngine(ort, self._source, self._sess_options, **self._keywords)

    def _fall_back(self, reason: Exception) -> None:
        """If the original refuses too, its error is the one to see, and there is nothing to warn of."""
        with _switching:
            if not isinstance(getattr(self, "_engine", None), OriginalEngine):
                self._engine = self._original_engine()
                _originals.warn_of_fallback("ONNX Runtime", reason, stacklevel=3)

    def run(
        self, output_names: Sequence[str] | None, input_feed: Mapping[str, Any], run_options: RunOptions | None = None
    ) -> list[Any]:
        feeds = {name: value.numpy() if isinstance(value, OrtValue) else value for name, value in input_feed.items()}
        try:
            return self._engine.run(output_names, feeds, run_options)
        except redpoll.UnsupportedError as error:  # Part of a graph may be built only when a run gets there.
            if not _originals.falls_back("onnxruntime"):
                raise
            self._fall_back(error)
        return self._engine.run(output_names, feeds, run_options)

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        callback: Callable[[list[Any], Any, str], object],
        user_data: Any,
        run_options: RunOptions | None = None,
    ) -> None:
        """Another thread calls `callback` with the results, `user_data`, and the message of any failure."""

        def work(feeds: dict[str, Any]) -> None:
            try:
                results, message = self.run(output_names, feeds, run_options), ""
            except Exception as error:
                results, message = [], str(error)
            callback(results, user_data, message)

        threading.Thread(target=work, args=[dict(input_feed)]).start()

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

    def create_ortvalue_from_shape_and_type(
        self, shape: Sequence[int], element_type: Any, device_type: str, device_id: int = 0, vendor_id: int = -1
    ) -> OrtValue:
        return OrtValue.ortvalue_from_shape_and_type(shape, element_type, device_type)

    def get_inputs(self) -> list[NodeArg]:
        return self._engine.get_inputs()

    def get_outputs(self) -> list[NodeArg]:
        return self._engine.get_outputs()

    def get_overridable_initializers(self) -> list[NodeArg]:
        return self._engine.get_overridable_initializers()

    def get_modelmeta(self) -> ModelMetadata:
        return self._engine.get_modelmeta()

    def get_session_options(self) -> SessionOptions:
        return self._sess_options

    def get_providers(self) -> list[str]:
        return self._engine.get_providers()

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return self._engine.get_provider_options()

    _providers = property(get_providers)
    _provider_options = property(get_provider_options)

    def set_providers(self, providers: Providers | None = None, provider_options: Any = None) -> None:
        self._keywords |= {"providers": providers, "provider_options": provider_options}
        if isinstance(self._engine, OriginalEngine):
            self._engine.set_providers(providers, provider_options)
            return
        try:
            _check_providers(providers)
        except redpoll.UnsupportedError as error:
            self._fall_back(error)

    def end_profiling(self) -> str:
        return self._engine.end_profiling()

    def disable_fallback(self) -> None:
        """This is about one provider taking another's place, and Redpoll has only one."""

    enable_fallback = disable_fallback


def _check_providers(providers: Providers | None) -> None:
    """As in ONNX Runtime, a provider that is absent gives a warning, and the processor takes its place."""
    for provider in providers or []:
        if (name := provider if isinstance(provider, str) else provider[0]) == PROVIDER:
            continue
        ort = _originals.original("onnxruntime") if _originals.falls_back("onnxruntime") else None
        if ort is not None and name in ort.get_available_providers():
            raise redpoll.UnsupportedError(f"Redpoll does not have the provider {name!r}")
        warnings.warn(f"the provider {name!r} is not available; Redpoll has {PROVIDER!r}", stacklevel=4)


def get_available_providers() -> list[str]:
    return [PROVIDER]


get_all_providers = get_available_providers


def get_device() -> str:
    return "CPU"


def get_version_string() -> str:
    return __version__


def get_build_info() -> str:
    return f"Redpoll {redpoll.__version__}"


def has_collective_ops() -> bool:
    return False


def preload_dlls(cuda: bool = True, cudnn: bool = True, msvc: bool = True, directory: str | None = None) -> None:
    """Redpoll needs none of them."""


def _setting(name: str) -> Callable[..., None]:
    """Redpoll has no telemetry and no log, and one pool of threads. So these matter only to the original."""

    def change(*arguments: Any, **keywords: Any) -> None:
        _originals.when_loaded("onnxruntime", name, operator.methodcaller(name, *arguments, **keywords))

    return change


disable_telemetry_events = _setting("disable_telemetry_events")
enable_telemetry_events = _setting("enable_telemetry_events")
set_default_logger_severity = _setting("set_default_logger_severity")
set_default_logger_verbosity = _setting("set_default_logger_verbosity")
set_global_thread_pool_sizes = _setting("set_global_thread_pool_sizes")


def set_seed(seed: int) -> NoReturn:
    raise redpoll.UnsupportedError("Redpoll has no global seed; give the model's random nodes a seed attribute")
