"""Redpoll runs the neural network file that you already have, fast."""

from redpoll import compat
from redpoll._devices import DeviceInfo, devices
from redpoll._errors import Error, InputError, LimitError, ModelError, UnsupportedError
from redpoll._info import Quantization, TensorInfo
from redpoll._language import LanguageModel, Sequence
from redpoll._model import Model, load
from redpoll._native import Cancellation
from redpoll._native import version as __version__
from redpoll._operators import Operator
from redpoll._profile import Profile, StepProfile

__all__ = [
    "Cancellation",
    "DeviceInfo",
    "Error",
    "InputError",
    "LanguageModel",
    "LimitError",
    "Model",
    "ModelError",
    "Operator",
    "Profile",
    "Quantization",
    "Sequence",
    "StepProfile",
    "TensorInfo",
    "UnsupportedError",
    "__version__",
    "compat",
    "devices",
    "load",
]

# Pickles and tracebacks then hold the public names, which stay when the private modules change.
for _public in (globals()[name] for name in __all__ if name not in ("__version__", "compat")):
    _public.__module__ = __name__
