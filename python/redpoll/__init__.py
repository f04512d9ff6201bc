"""Redpoll runs the neural network file that you already have, fast."""

from redpoll._errors import Error, InputError, LimitError, ModelError, UnsupportedError
from redpoll._model import Model, Quantization, TensorInfo, load
from redpoll._native import version as __version__

__all__ = [
    "Error",
    "InputError",
    "LimitError",
    "Model",
    "ModelError",
    "Quantization",
    "TensorInfo",
    "UnsupportedError",
    "__version__",
    "load",
]

# Pickles and tracebacks then hold the public names, which stay when the private modules change.
for _public in (Error, InputError, LimitError, Model, ModelError, Quantization, TensorInfo, UnsupportedError, load):
    _public.__module__ = __name__
