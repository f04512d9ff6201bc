"""ONNX Runtime's options. Those that only tune it are accepted; those that change results are refused."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, fields
from enum import IntEnum
from types import ModuleType
from typing import Any

from redpoll import UnsupportedError
from redpoll._native import honours_entry
from redpoll.compat import _originals
from redpoll.compat._ort_values import OrtValue


class GraphOptimizationLevel(IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(IntEnum):
    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


@dataclass(slots=True)
class _Options:
    """It remembers its calls, so that they can be made again on the original's options."""

    _entries: dict[str, str] = field(default_factory=dict, init=False, repr=False)
    _calls: list[tuple[str, tuple[Any, ...]]] = field(default_factory=list, init=False, repr=False)
    _refusal: str = field(default="", init=False, repr=False)  # Why only the original can honour them.

    def _refuse(self, reason: str) -> None:
        if not _originals.falls_back("onnxruntime"):
            raise UnsupportedError(reason)
        self._refusal = self._refusal or reason

    def _add_entry(self, method: str, key: str, value: str) -> None:
        if not honours_entry(key, value):
            self._refuse(f"Redpoll cannot honour the configuration entry {key}={value}")
        self._entries[key] = value
        self._calls.append((method, (key, value)))

    def _entry(self, key: str) -> str:
        if key not in self._entries:
            raise _NoEntryError(f"there is no configuration entry {key}")
        return self._entries[key]

    def _copy_into(self, target: Any, ort: ModuleType) -> Any:
        for name in (each.name for each in fields(self) if each.init):
            setattr(target, name, for_original(getattr(self, name), ort))
        for method, arguments in self._calls:
            getattr(target, method)(*for_original(list(arguments), ort))
        return target


class _NoEntryError(KeyError, RuntimeError):
    pass


def for_original(value: Any, ort: ModuleType) -> Any:
    """The same, made of the original's own classes."""
    if isinstance(value, list):
        return [for_original(item, ort) for item in value]
    if isinstance(value, IntEnum):
        return getattr(getattr(ort, type(value).__name__), value.name)
    if isinstance(value, OrtValue):
        # The original only borrows an initializer, so this must last as long as the value does.
        value._original = value._original or ort.OrtValue.ortvalue_from_numpy(value.numpy())
        return value._original
    if isinstance(value, _Options):
        return value._copy_into(ort.RunOptions() if isinstance(value, RunOptions) else ort.SessionOptions(), ort)
    return value


def _refused(method: str, reason: str) -> Callable[..., None]:
    def refuse(options: _Options, *arguments: Any) -> None:
        options._refuse(reason)
        options._calls.append((method, arguments))

    return refuse


@dataclass(slots=True)
class SessionOptions(_Options):
    intra_op_num_threads: int = 0
    inter_op_num_threads: int = 0
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    use_deterministic_compute: bool = False
    use_per_session_threads: bool = True
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    enable_profiling: bool = False
    profile_file_prefix: str = "onnxruntime_profile_"
    optimized_model_filepath: str = ""

    def add_session_config_entry(self, key: str, value: str) -> None:
        self._add_entry("add_session_config_entry", key, value)

    def get_session_config_entry(self, key: str) -> str:
        return self._entry(key)

    def add_free_dimension_override_by_name(self, name: str, value: int) -> None:
        """Fixing a size makes Redpoll no faster, so every size still runs."""
        self._calls.append(("add_free_dimension_override_by_name", (name, value)))

    def add_free_dimension_override_by_denotation(self, name: str, value: int) -> None:
        self._calls.append(("add_free_dimension_override_by_denotation", (name, value)))

    def has_providers(self) -> bool:
        return any(method.startswith("add_provider") for method, _ in self._calls)

    register_custom_ops_library = _refused(
        "register_custom_ops_library", "Redpoll cannot load libraries of custom operators"
    )
    add_initializer = _refused("add_initializer", "Redpoll cannot replace a model's initializers")
    add_external_initializers = _refused("add_external_initializers", "Redpoll cannot replace a model's initializers")
    add_external_initializers_from_files_in_memory = _refused(
        "add_external_initializers_from_files_in_memory", "Redpoll reads external data only from files"
    )
    add_provider = _refused("add_provider", "Redpoll has no execution providers")
    add_provider_for_devices = _refused("add_provider_for_devices", "Redpoll has no execution providers")
    set_provider_selection_policy = _refused("set_provider_selection_policy", "Redpoll has no execution providers")


@dataclass(slots=True)
class RunOptions(_Options):
    terminate: bool = False
    only_execute_path_to_fetches: bool = False
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    # What stops each run that has these options now.
    _stops: set[Callable[[], None]] = field(default_factory=set, init=False, repr=False, compare=False)

    def __setattr__(self, name: str, value: Any) -> None:
        object.__setattr__(self, name, value)
        if name == "terminate" and value:
            for stop in list(getattr(self, "_stops", ())):
                stop()

    @contextmanager
    def _stopping_with(self, stop: Callable[[], None]) -> Iterator[None]:
        self._stops.add(stop)
        try:
            if self.terminate:
                stop()
            yield
        finally:
            self._stops.discard(stop)

    def add_run_config_entry(self, key: str, value: str) -> None:
        self._add_entry("add_run_config_entry", key, value)

    def get_run_config_entry(self, key: str) -> str:
        return self._entry(key)

    add_active_adapter = _refused("add_active_adapter", "Redpoll cannot apply adapters")
