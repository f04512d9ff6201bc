"""ONNX Runtime's options. Those that only tune it are accepted; those that change results are refused."""

from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, NoReturn

from redpoll import UnsupportedError

# The beginnings of the names of configuration entries that affect nothing but speed, memory or logging.
_TUNING = (
    "memory.",
    "optimization.disable_specified_optimizers",
    "session.disable_aot_function_inlining",
    "session.disable_prepacking",
    "session.dynamic_block_base",
    "session.force_spinning_stop",
    "session.inter_op",
    "session.intra_op",
    "session.use_device_allocator_for_initializers",
    "session.use_env_allocators",
)
# Entries that affect results, with the value that describes what Redpoll does.
_FIXED = {
    "mlas.enable_gemm_fastmath_arm64_bfloat16": "0",
    "optimization.enable_gelu_approximation": "0",
    "session.disable_quant_qdq": "0",
    "session.load_model_format": "ONNX",
    "session.set_denormal_as_zero": "1",
    "session.x64quantprecision": "1",
}


def check_entry(key: str, value: str) -> str:
    if not key.startswith(_TUNING) and _FIXED.get(key) != value:
        raise UnsupportedError(f"Redpoll cannot honour the configuration entry {key}={value}")
    return value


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
class SessionOptions:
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
    _entries: dict[str, str] = field(default_factory=dict, repr=False)

    def add_session_config_entry(self, key: str, value: str) -> None:
        self._entries[key] = check_entry(key, value)

    def get_session_config_entry(self, key: str) -> str:
        return self._entries[key]

    def add_free_dimension_override_by_name(self, name: str, value: int) -> None:
        """Fixing a size makes Redpoll no faster, so every size still runs."""

    add_free_dimension_override_by_denotation = add_free_dimension_override_by_name

    def register_custom_ops_library(self, *arguments: Any) -> NoReturn:
        raise UnsupportedError("Redpoll cannot load libraries of custom operators")

    def add_initializer(self, *arguments: Any) -> NoReturn:
        raise UnsupportedError("Redpoll cannot replace a model's initializers")

    add_external_initializers = add_initializer


@dataclass(slots=True)
class RunOptions:
    terminate: bool = False
    only_execute_path_to_fetches: bool = False
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    _entries: dict[str, str] = field(default_factory=dict, repr=False)

    def add_run_config_entry(self, key: str, value: str) -> None:
        self._entries[key] = check_entry(key, value)

    def get_run_config_entry(self, key: str) -> str:
        return self._entries[key]
