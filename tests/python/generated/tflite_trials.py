"""Trials of TFLite models, against LiteRT."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import OpResolverType
from onnx_helpers import assert_close
from tflite_helpers import Tensor, const, litert, one_operator

from .trials import Trial

# LiteRT's own kernels. Its default delegate needs every result's shape, and is asked for what only it runs.
KERNELS = partial(litert, resolver=OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES)
DELEGATE = partial(litert, resolver=OpResolverType.AUTO)

# Types are named as numpy names them, with a "q" before one that is quantized.
QUANTIZED = "qint8 quint8 qint16"
REAL = f"float32 float32 float32 float16 {QUANTIZED}"
NUMBERS = f"{REAL} int32 int32 int64"
ANY = f"{NUMBERS} bool int8 uint8 int16 uint16 uint32 float64"
SAME, VALID = 0, 1


@dataclass
class Kind:
    """An element type, and its quantization if it has one."""

    dtype: np.dtype
    scale: float | None = None
    zero: int = 0

    @property
    def is_float(self):
        return self.dtype.kind == "f"

    def holding(self, data):
        return Tensor(np.asarray(data, self.dtype), scale=self.scale, zero=self.zero)

    def tensor(self, random, shape, low=None, high=None):
        """The bounds are real numbers. Plain integers are small enough not to overflow."""
        if self.scale is not None and low is not None:
            low, high = int(np.ceil(low / self.scale)) + self.zero, int(high / self.scale) + self.zero
        elif self.scale is None and self.dtype.kind in "iu":
            low, high = (-9, 9) if low is None else (int(np.ceil(low)), int(high))
        return self.holding(random.array(shape, self.dtype, low, high))

    def result(self, shape=None):
        return Tensor(None, self.dtype, self.scale, self.zero, shape=shape and tuple(shape))

    def spanning(self, random, reach):
        """The same type, with a quantization that covers about `reach` on each side of 0."""
        if self.scale is None:
            return self
        limits = np.iinfo(self.dtype)
        zero = 0 if self.dtype == np.int16 else limits.min + 128 + random.between(-20, 20)
        return Kind(self.dtype, float(np.float32(reach * random.uniform(1.5, 2.5) / (limits.max - limits.min))), zero)


def kind_of(random, names, reach=4):
    name = random.pick(*names.split())
    return Kind(np.dtype(name.removeprefix("q")), 1.0 if name.startswith("q") else None).spanning(random, reach)


def type_number(dtype):
    return getattr(schema.TensorType, np.dtype(dtype).name.upper())


def some_shape(random, least_rank=0, most_rank=4):
    """Now and then it is empty."""
    shape = random.shape(least_rank, most_rank)
    if shape and random.chance(0.08):
        shape[random.axis(len(shape))] = 0
    return shape


def broadcastable(random, shape):
    return [1 if random.chance(0.3) else extent for extent in shape[random.pick(0, 0, random.between(0, len(shape))) :]]


def with_special_values(random, tensor, values=(np.nan, np.inf, -np.inf, 0, -0.0, 0.5, -1.5, 2.5)):
    if tensor.data.dtype.kind != "f" or random.chance(0.6):
        return tensor
    special = random.choice(values, tensor.data.shape).astype(tensor.data.dtype)
    return replace(tensor, data=np.where(random.random(tensor.data.shape) < 0.3, special, tensor.data))


def maybe_constant(random, tensor):
    return replace(tensor, is_constant=random.chance() and tensor.data.size > 0)


def indices(random, values, dtypes="int32"):
    """Integers that are a constant or are fed."""
    return maybe_constant(random, Tensor(np.asarray(values, random.pick(*dtypes.split()))))


def packed(codes, bits, **more):
    """A constant of signed integers of at most 8 bits."""
    flat = np.append(codes.ravel(), np.zeros(-codes.size % (8 // bits), codes.dtype)).astype(int) % (1 << bits)
    data = (flat.reshape(-1, 8 // bits) << np.arange(0, 8, bits)).sum(1).astype(np.uint8)
    return const(data, f"INT{bits}", shape=codes.shape, **more)


def model_trial(model, *runs, about="", peer=KERNELS, tolerance=1e-4, steps=0):
    def compare(got, want):
        assert_close(got, want, max(tolerance, 4e-3) if want.dtype == np.float16 else tolerance, steps)

    return Trial(bytes(model), list(runs or [model.main.feeds]), peer, about, compare)


def summary(item):
    if not isinstance(item, Tensor):
        return str(item)
    numbers = "" if item.data is None else f"{item.data.dtype}{list(item.data.shape)}{item.data.ravel()[:8].tolist()}"
    scale = "" if item.scale is None else f" ({np.ravel(item.scale)[:2]}, {item.zero})"
    return f"{'const ' * item.is_constant}{numbers or item.dtype}{scale}"


def operator_trial(
    operator, /, inputs, outputs, runs=None, peer=KERNELS, tolerance=1e-4, steps=0, then=None, **options
):
    """One operator. `runs` makes the feeds of each run from the first's, and `then` adds to the model."""
    outputs = outputs if isinstance(outputs, list) else [outputs]
    model = one_operator(operator.removeprefix("custom."), inputs, outputs, **options)
    if then:
        then(model)
    about = f"{'; '.join(map(summary, inputs))} -> {'; '.join(map(summary, outputs))} {options}"
    feeds = runs(model.main.feeds) if runs else []
    return model_trial(model, *feeds, about=about, peer=peer, tolerance=tolerance, steps=steps)


def steps_for(kind, approximates=False):
    """How far a computed result may be from LiteRT's, which approximates functions of int16 by tables."""
    return 0 if kind.scale is None else 128 if approximates and kind.dtype == np.int16 else 1
