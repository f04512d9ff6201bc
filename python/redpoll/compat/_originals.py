"""Stand-ins for the modules of other engines, and the way from them to the originals."""

import sys
import threading
import warnings
from collections.abc import Callable
from importlib import import_module
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import ModuleType
from typing import Any

# Each module that programs import, after its package, and the one here whose public names it gets.
_STAND_INS = {
    "onnxruntime": "onnxruntime",
    "onnxruntime.capi": None,
    "onnxruntime.capi._pybind_state": "onnxruntime",
    "onnxruntime.capi.onnxruntime_inference_collection": "onnxruntime",
    "onnxruntime.capi.onnxruntime_pybind11_state": "onnxruntime",
    "ai_edge_litert": None,
    "ai_edge_litert.interpreter": "litert",
    "tflite_runtime": None,
    "tflite_runtime.interpreter": "litert",
}

_stand_ins: dict[str, ModuleType] = {}
_installed: set[str] = set()  # The packages that have an original.
_originals: dict[str, ModuleType] = {}
_settings: dict[tuple[str, str], Callable[[ModuleType], object]] = {}
_loading = threading.RLock()
_falls_back = False


class _StandIn(ModuleType):
    """Whatever it lacks is the original's, which is loaded only then."""

    def __getattr__(self, name: str) -> Any:
        is_probe = name.startswith("__") and name != "__version__"
        if is_probe or (module := original(self.__name__)) is None:
            raise AttributeError(f"Redpoll's {self.__name__} has no attribute {name!r}", name=name, obj=self)
        return getattr(module, name)


def stand_in(falls_back: bool) -> None:
    global _falls_back
    for name in _STAND_INS:
        if sys.modules.get(name) not in (None, _stand_ins.get(name)):
            raise RuntimeError(f"{name} is already imported; call redpoll.compat.install() before that")
    _falls_back = _falls_back or falls_back
    for name, source in _STAND_INS.items():
        if name not in _stand_ins:
            _stand_ins[name] = _make(name, source)
        sys.modules[name] = _stand_ins[name]


def _make(name: str, source: str | None) -> ModuleType:
    package, _, member = name.rpartition(".")
    module = _StandIn(name)
    # With the original's path, its other modules are imported as ever, and find the stand-ins when they look for these.
    spec = find_spec(name)
    if spec is not None and not package:
        _installed.add(name)
    module.__spec__ = spec or ModuleSpec(name, None, is_package=True)
    if spec is not None and spec.has_location:
        module.__file__ = spec.origin
    if module.__spec__.submodule_search_locations is not None:
        module.__path__ = module.__spec__.submodule_search_locations
    if source is not None:
        contents = import_module(f"redpoll.compat.{source}")
        # The original's tools go by its version, to know what it has.
        names = [key for key in contents.__all__ if spec is None or key != "__version__"]
        vars(module).update({key: getattr(contents, key) for key in names})
    if package:
        setattr(_stand_ins[package], member, module)
    return module


def original(name: str) -> ModuleType | None:
    """The module that a stand-in hides. None unless `install` has been called and that module is installed."""
    package = name.partition(".")[0]
    with _loading:
        if package in _installed and package not in _originals:
            _load(package)
    return _originals.get(name)


def _load(package: str) -> None:
    """The originals import one another by name, so the stand-ins make way for that long."""
    names = [name for name in _STAND_INS if name.partition(".")[0] == package]
    try:
        for name in names:
            sys.modules.pop(name, None)
        _originals.update({name: import_module(name) for name in names})
    finally:
        sys.modules.update({name: _stand_ins[name] for name in names})
    for (owner, _), change in _settings.items():
        if owner == package:
            change(_originals[package])


def when_loaded(package: str, setting: str, change: Callable[[ModuleType], object]) -> None:
    """Changes a setting of the original, now or if it is ever loaded."""
    with _loading:
        if package in _originals:
            change(_originals[package])
        else:
            _settings.pop((package, setting), None)  # The order matters, where one undoes another.
            _settings[package, setting] = change


def falls_back(*packages: str) -> bool:
    return _falls_back and not _installed.isdisjoint(packages)


def warn_of_fallback(engine: str, reason: object, stacklevel: int) -> None:
    warnings.warn(f"this model runs on {engine}, because Redpoll refuses it: {reason}", RuntimeWarning, stacklevel + 1)
