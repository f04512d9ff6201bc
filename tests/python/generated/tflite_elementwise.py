"""TFLite's arithmetic, comparisons, activations and conversions."""

import numpy as np
from flatbuffers import flexbuffers
from tflite_helpers import Model, Tensor, const, result

from .tflite_trials import (
    ANY,
    NUMBERS,
    QUANTIZED,
    REAL,
    Kind,
    broadcastable,
    kind_of,
    maybe_constant,
    model_trial,
    operator_trial,
    packed,
    some_shape,
    steps_for,
    with_special_values,
)
from .trials import generates

FLOATS = "float32 float32 float16 float64"
INTEGERS = "int8 uint8 int16 uint16 int32 uint32"
UNARY = {
    "ABS": f"{NUMBERS} int16",
    "CEIL": FLOATS,
    "COS": FLOATS,
    "ELU": "float32 qint8",
    "EXP": REAL,
    "FLOOR": FLOATS,
    "GELU": REAL,
    "HARD_SWISH": REAL,
    "LEAKY_RELU": REAL,
    "LOG": REAL,
    "LOGICAL_NOT": "bool",
    "LOGISTIC": REAL,
    "NEG": f"{FLOATS} int32 int64",
    "RELU": REAL,
    "RELU6": REAL,
    "RELU_0_TO_1": REAL,
    "RELU_N1_TO_1": REAL,
    "ROUND": FLOATS,
    "RSQRT": REAL,
    "SIGN": f"{FLOATS} int32",
    "SIN": FLOATS,
    "SQRT": REAL,
    "SQUARE": "float32",
    "TANH": REAL,
    "ZEROS_LIKE": "float32 int32 int64",
}


def unit_range(kind, low):
    """The quantization that LiteRT demands of a result between `low` and 1."""
    if kind.scale is None:
        return kind
    if kind.dtype == np.int16:
        return Kind(kind.dtype, 1 / 32768)
    return Kind(kind.dtype, (1 - low) / 256, np.iinfo(kind.dtype).min + (128 if low else 0))


@generates("tflite", *UNARY)
def unary(random, operator, folder):
    kind = kind_of(random, UNARY[operator])
    bounds = (0.2, 2.5) if operator in ("LOG", "RSQRT", "SQRT") and not kind.is_float else ()
    x = with_special_values(random, kind.tensor(random, some_shape(random, 0, 5), *bounds))
    out = kind.spanning(random, 30 if operator == "EXP" else 4)
    if operator in ("LOGISTIC", "TANH"):
        out = unit_range(kind, 0 if operator == "LOGISTIC" else -1)
    if operator in ("ELU", "RELU6"):
        out = kind
    options = {"GELU": {"approximate": random.chance()}, "LEAKY_RELU": {"alpha": random.uniform(-1, 2)}}
    steps = steps_for(kind, operator in ("EXP", "GELU", "LOG", "LOGISTIC", "RSQRT", "TANH"))
    return operator_trial(operator, [x], out.result(), steps=steps, **options.get(operator, {}))


def operands(random, kinds, most_rank=5, bounds=(), second_bounds=(), broadcasts=True):
    shape = some_shape(random, 0, most_rank)
    shapes = [broadcastable(random, shape) if broadcasts and random.chance() else shape for _ in kinds]
    first, second = kinds[0].tensor(random, shapes[0], *bounds), kinds[1].tensor(random, shapes[1], *second_bounds)
    return [first, maybe_constant(random, second)]


def without_zeros(tensor, reach=0):
    is_zero = np.abs(tensor.data.astype(float) - tensor.zero) <= reach
    tensor.data = np.where(is_zero, tensor.data.dtype.type(tensor.zero + reach + 3), tensor.data)


@generates("tflite", "ADD", "SUB", "MUL", "DIV", "SQUARED_DIFFERENCE")
def arithmetic(random, operator, folder):
    kind = kind_of(random, f"{NUMBERS} int16 uint32" if operator in ("ADD", "MUL") else NUMBERS)
    inputs = operands(random, [kind, kind.spanning(random, 4)], 6)
    if operator == "DIV":
        without_zeros(inputs[1])
        # LiteRT's quantized quotient goes wrong for a dividend that is a few steps from 0.
        if kind.scale:
            without_zeros(inputs[0], 4)
    options = {} if operator == "SQUARED_DIFFERENCE" else {"fusedActivationFunction": random.pick(0, 0, 1, 2, 3)}
    # LiteRT takes the bound -1 for the highest uint32.
    if kind.dtype == np.uint32 and options["fusedActivationFunction"] == 2:
        options["fusedActivationFunction"] = 3
    if operator in ("ADD", "SUB"):
        options["potScaleInt16"] = random.chance()
    # LiteRT's own kernels turn an infinite result into the largest float, where its delegate does not.
    inputs[0] = with_special_values(random, inputs[0], (np.nan, 0, -0.0))
    out = kind.spanning(random, 30 if operator == "SQUARED_DIFFERENCE" else 8)
    return operator_trial(operator, inputs, out.result(), steps=steps_for(kind), **options)


BINARY = {
    "ATAN2": FLOATS,
    "BITWISE_XOR": INTEGERS,
    "FLOOR_DIV": "float32 int8 int16 int32",
    "FLOOR_MOD": "float32 int8 int16 int32 int64",
    "LOGICAL_AND": "bool",
    "LOGICAL_OR": "bool",
    "MAXIMUM": f"{NUMBERS} int8 int16",
    "MINIMUM": f"{NUMBERS} int8 int16",
    "POW": "float32 int32",
    "PRELU": REAL,
    "RIGHT_SHIFT": INTEGERS,
    "STABLEHLO_ADD": f"{FLOATS} {INTEGERS} int64 bool",
    "STABLEHLO_AND": f"{INTEGERS} int64 bool",
    "STABLEHLO_MAXIMUM": f"{FLOATS} {INTEGERS} int64 bool",
    "STABLEHLO_MINIMUM": f"{FLOATS} {INTEGERS} int64 bool",
    "STABLEHLO_MULTIPLY": f"{FLOATS} {INTEGERS} int64 bool",
    "STABLEHLO_SHIFT_LEFT": "int8 int16 int32",
}


@generates("tflite", *BINARY)
def binary(random, operator, folder):
    kind = kind_of(random, BINARY[operator])
    second_bounds = {"POW": (0, 5), "RIGHT_SHIFT": (-3, 40), "STABLEHLO_SHIFT_LEFT": (0, 31)}.get(operator, ())
    broadcasts = operator != "ATAN2" and not operator.startswith("STABLEHLO")
    bounds = (-120, 120) if kind.scale is None and operator != "POW" else ()
    # The slopes of int16 activations are int8.
    second = kind_of(random, "qint8", 1) if operator == "PRELU" and kind.dtype == np.int16 else kind
    inputs = operands(random, [kind, second], 5, bounds, second_bounds, broadcasts)
    if operator.startswith("FLOOR"):
        without_zeros(inputs[1])
    if operator in ("ATAN2", "POW"):
        inputs = [with_special_values(random, x) for x in inputs]
    return operator_trial(operator, inputs, kind.result(), steps=steps_for(kind) if operator == "PRELU" else 0)


@generates("tflite", "EQUAL", "NOT_EQUAL", "GREATER", "GREATER_EQUAL", "LESS", "LESS_EQUAL")
def comparison(random, operator, folder):
    # LiteRT's NOT_EQUAL writes nothing for plain int16.
    # It tells quantized values apart only if they differ by 1/256, so the steps are larger than that.
    kind = kind_of(random, f"{NUMBERS} bool" + " int16" * (operator != "NOT_EQUAL"), random.uniform(200, 400))
    kind = kind.spanning(random, 4) if kind.dtype.itemsize == 1 else kind
    bounds = (-4 * kind.scale, 4 * kind.scale) if kind.scale else ()
    inputs = [with_special_values(random, x) for x in operands(random, [kind, kind], 5, bounds, bounds)]
    return operator_trial(operator, inputs, result(bool))


@generates("tflite", "ADD_N")
def add_n(random, operator, folder):
    kind, shape = kind_of(random, "float32 int32"), some_shape(random)
    return operator_trial(operator, [kind.tensor(random, shape) for _ in range(random.between(2, 5))], kind.result())


@generates("tflite", "SELECT", "SELECT_V2")
def select(random, operator, folder):
    kind, shape = kind_of(random, ANY), some_shape(random, 0, 5)
    shapes = [random.pick(shape, shape[:1], []), shape, shape]
    if operator == "SELECT_V2":
        shapes = [broadcastable(random, shape) for _ in shapes]
    # Where each operand has one element, LiteRT keeps the declared shape.
    values = [with_special_values(random, kind.tensor(random, each)) for each in shapes[1:]]
    return operator_trial(
        operator, [Tensor(random.array(shapes[0], bool)), *values], kind.result([1] * max(map(len, shapes)))
    )


@generates("tflite", "CAST")
def cast(random, operator, folder):
    types = f"{FLOATS} {INTEGERS} int64 bool"
    source, target = kind_of(random, types), kind_of(random, types)
    shape = some_shape(random)
    x = source.holding(random.array(shape, source.dtype))
    if source.is_float:
        edges = [sign * 2.0**bits - less for sign in (1, -1) for bits in (7, 8, 15, 16, 31, 32, 63) for less in (0, 1)]
        with np.errstate(over="ignore"):
            x = source.holding(x.data * random.pick(1, 100, 3e4, 3e9, 1e19))
            x = with_special_values(random, with_special_values(random, x, edges))
    if random.chance(0.1):
        bits = random.pick(2, 4)
        x = packed(random.array(random.shape(1), np.int8) >> (8 - bits), bits)
        target = Kind(np.dtype(np.float32))
    return operator_trial(operator, [x], target.result(), tolerance=0)


@generates("tflite", "BITCAST")
def bitcast(random, operator, folder):
    source, target = kind_of(random, f"{INTEGERS} float32 int64"), kind_of(random, f"{INTEGERS} int64 uint64")
    parts = target.dtype.itemsize // source.dtype.itemsize
    shape = some_shape(random) + [parts] * (parts > 1)
    return operator_trial(operator, [Tensor(random.array(shape, source.dtype))], target.result())


def per_channel(random, tensor, shape):
    if shape and min(shape) > 0 and random.chance(0.4):
        tensor.axis = random.between(0, len(shape) - 1)
        tensor.scale = tensor.scale * random.uniform(0.5, 2, shape[tensor.axis])
        tensor.zero = tensor.zero + random.integers(-5, 5, shape[tensor.axis]) * (tensor.zero != 0)
        tensor.shape = tuple(shape)
    return tensor


@generates("tflite", "QUANTIZE")
def quantize(random, operator, folder):
    source, target = kind_of(random, f"float32 float32 int32 {QUANTIZED}"), kind_of(random, QUANTIZED)
    shape = some_shape(random)
    if source.dtype == np.int32:
        source = Kind(source.dtype, 10 ** random.uniform(-8, -2), random.pick(0, 0, 77))
    if source.dtype == np.int16 and random.chance(0.3):
        target = Kind(np.dtype(np.int32), source.scale * random.uniform(0.01, 2))
    out = per_channel(random, target.result(), shape) if source.is_float else target.result()
    return operator_trial(operator, [source.tensor(random, shape, -6, 6)], out, steps=1)


@generates("tflite", "QUANTIZE")
def through_four_bits(random, operator, folder):
    model, x, name = Model(), random.array(random.shape(1)), random.pick("INT4", "UINT4")
    codes = model.main.op(operator, [x], result(name, random.uniform(0.1, 0.5), random.between(0, 7)))
    model.main.returns(model.main.op("DEQUANTIZE", [codes]))
    return model_trial(model, about=f"{name} {x.shape}")


@generates("tflite", "DEQUANTIZE")
def dequantize(random, operator, folder):
    kind, shape = kind_of(random, f"float16 {QUANTIZED}"), some_shape(random)
    x = maybe_constant(random, kind.tensor(random, shape))
    if kind.dtype == np.int8 and x.is_constant and shape and random.chance():
        bits = random.pick(2, 4)
        x = packed(x.data >> (8 - bits), bits, scale=kind.scale, zero=random.pick(0, 1, -1))
    elif kind.dtype.itemsize == 1:
        x = per_channel(random, x, shape)
    return operator_trial(operator, [x], result())


@generates("tflite", "FAKE_QUANT")
def fake_quant(random, operator, folder):
    low = random.uniform(-3, 0.5)
    options = {"min": low, "max": low + random.uniform(0.5, 5), "numBits": random.between(2, 16)}
    return operator_trial(operator, [Tensor(random.array(some_shape(random)))], result(), **options)


@generates("tflite", "custom.NumericVerify")
def verify(random, operator, folder):
    kind, shape = kind_of(random, f"float16 {QUANTIZED}"), random.shape()
    options = flexbuffers.Dumps({"tolerance": random.pick(0.0, 1e6), "log_if_failed": random.chance()})
    return operator_trial(operator, [kind.tensor(random, shape), Tensor(random.array(shape))], result(), custom=options)


@generates("tflite", "MUL", "RFFT2D", "REAL", "IMAG", "COMPLEX_ABS")
def complex_numbers(random, operator, folder):
    model, x = Model(), random.array(random.shape(2, 4, 1, 9))
    lengths = [random.pick(1, 2, 4, 8), random.pick(2, 4, 8, 16)]
    if operator == "RFFT2D" or random.chance():
        z = model.main.op("RFFT2D", [x, maybe_constant(random, Tensor(np.int32(lengths)))], np.complex64)
    else:
        z = model.main.op("CAST", [x], np.complex64)
    if operator == "MUL":
        z = model.main.op(
            "MUL", [z, random.pick(z, const(np.complex64([1 - 2j])))], np.complex64, fusedActivationFunction=0
        )
    parts = ("REAL", "IMAG", "CAST") if operator in ("MUL", "RFFT2D") else [operator]
    model.main.returns(*[model.main.op(part, [z]) for part in parts])
    return model_trial(model, about=f"{x.shape} {lengths}")
