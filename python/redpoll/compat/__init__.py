"""The interfaces of other engines, on Redpoll: `redpoll.compat.onnxruntime` and `redpoll.compat.litert`."""

import sys
from importlib import import_module
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec

__all__ = ["install"]

# Each module that programs import, after its package, and the one here whose contents it gets.
_STAND_INS = {
    "onnxruntime": "onnxruntime",
    "onnxruntime.capi": None,
    "onnxruntime.capi.onnxruntime_inference_collection": "onnxruntime",
    "onnxruntime.capi.onnxruntime_pybind11_state": "onnxruntime",
    "ai_edge_litert": None,
    "ai_edge_litert.interpreter": "litert",
    "tflite_runtime": None,
    "tflite_runtime.interpreter": "litert",
}


def install() -> None:
    """Make `onnxruntime`, `ai_edge_litert` and `tflite_runtime` import Redpoll's interfaces, in this process.

    Call it before anything imports them. If something has, this raises RuntimeError and changes nothing.
    """
    loaded = {name: module for name in _STAND_INS if (module := sys.modules.get(name)) is not None}
    for name, module in loaded.items():
        if getattr(module.__spec__, "origin", None) != __name__:
            raise RuntimeError(f"{name} is already imported; call redpoll.compat.install() before that")
    for name, source in _STAND_INS.items():
        if name in loaded:
            continue
        module = sys.modules[name] = module_from_spec(ModuleSpec(name, None, origin=__name__, is_package=True))
        if source is not None:
            contents = import_module(f"{__name__}.{source}")
            vars(module).update({key: getattr(contents, key) for key in contents.__all__}, __all__=contents.__all__)
        package, _, member = name.rpartition(".")
        if package:
            setattr(sys.modules[package], member, module)
