"""ONNX's operators that work element by element."""

import ml_dtypes
import numpy as np
import onnx
from onnx_helpers import parse

from .onnx_general_trials import (
    BFLOAT16,
    SPECIAL,
    any_shape,
    assert_near,
    broadcastable,
    general_trial,
    is_float,
    pick_opset,
    pick_type,
    reference,
    small,
    type_code,
    with_special,
)
from .onnx_trials import model_trial
from .trials import generates

FUNCTIONS = """Abs Acos Acosh Asin Asinh Atan Atanh BitwiseNot Ceil Celu Cos Cosh Elu Erf Exp Expm1 Floor Gelu
    HardSigmoid HardSwish IsInf IsNaN LeakyRelu Log Log1p Mish Neg Not Reciprocal Relu Round Selu Shrink Sigmoid Sign
    Sin Sinh Softplus Softsign Sqrt Swish Tan Tanh ThresholdedRelu"""
BINARY = """Add And BitShift BitwiseAnd BitwiseOr BitwiseXor Div Equal Greater GreaterOrEqual Less LessOrEqual Mod Mul
    Or Sub Xor"""
NARROW = (
    "FLOAT8E4M3FN",
    "FLOAT8E4M3FNUZ",
    "FLOAT8E5M2",
    "FLOAT8E5M2FNUZ",
    "FLOAT8E8M0",
    "INT4",
    "UINT4",
    "INT2",
    "UINT2",
)
WORDS = {"approximate": ("none", "tanh"), "direction": ("LEFT", "RIGHT")}


def any_attributes(random, operator, opset):
    """Each is absent, has its default or has another value."""
    attributes = {}
    for name, attribute in sorted(onnx.defs.get_schema(operator, opset).attributes.items()):
        if attribute.type == onnx.AttributeProto.FLOAT:
            attributes[name] = random.pick(None, attribute.default_value.f, random.uniform(0.1, 3), -0.75)
        elif attribute.required or random.chance(0.7):
            attributes[name] = random.pick(*WORDS.get(name, (0, 1)))
    return attributes


@generates("onnx", *FUNCTIONS.split())
def function(random, operator, _):
    opset = pick_opset(random, operator)
    dtype = pick_type(random, operator, opset)
    extremes = (1e-30, -1e-30, 88.5, -88.5, 1e30, -1e30) if dtype.itemsize > 2 else ()
    x = with_special(random, random.array(any_shape(random), dtype), SPECIAL + extremes)
    if operator == "Shrink" and not is_float(dtype):  # ONNX Runtime rounds integers to float32.
        x = random.array(x.shape, dtype, -100, 100)
    return general_trial(random, operator, [x], opset, any_attributes(random, operator, opset), compare=assert_near)


@generates("onnx", *BINARY.split())
def binary(random, operator, _):
    opset = pick_opset(random, operator)
    dtype, shape = pick_type(random, operator, opset), any_shape(random)
    draw = random.pick(random.array, lambda *array: small(random, *array, bound=3))
    x, y = (with_special(random, draw(broadcastable(random, shape), dtype)) for _ in range(2))
    if dtype.kind in "iu" and random.chance(0.3):  # Neighbours that no float tells apart.
        x, y = (random.array(z.shape, dtype, np.iinfo(dtype).max - 3) for z in (x, y))
    attributes = any_attributes(random, operator, opset)
    if operator in ("Div", "Mod") and not is_float(dtype):
        y[y == 0] = 7
    if operator == "Mod" and is_float(dtype) and opset < 28:
        attributes["fmod"] = 1
    if operator == "BitShift":
        y = random.array(y.shape, dtype, -2, 70)
    return general_trial(random, operator, [x, y], opset, attributes, compare=assert_near)


@generates("onnx", "Max", "Mean", "Min", "Sum")
def variadic(random, operator, _):
    opset = pick_opset(random, operator)
    dtype, shape = pick_type(random, operator, opset), any_shape(random)
    shapes = [broadcastable(random, shape) if opset >= 8 else shape for _ in range(random.between(1, 4))]
    return general_trial(random, operator, [with_special(random, random.array(s, dtype)) for s in shapes], opset)


@generates("onnx", "Pow")
def power(random, operator, _):
    opset = pick_opset(random, operator)
    dtype, shape = pick_type(random, operator, opset), any_shape(random)
    other = pick_type(random, operator, opset, 1) if opset >= 12 and random.chance() else dtype
    x = with_special(random, small(random, broadcastable(random, shape), dtype))
    exponents = (0, 1, 2, 3, 4) + ((-1, -2, 0.5, -0.5, 1.25) if is_float(dtype) and other.kind != "u" else ())
    if not is_float(dtype) and is_float(other):
        x, exponents = np.asarray(np.abs(x)), (*exponents, 0.5, 1.25)
    y = np.asarray(random.choice(exponents, random.pick([], broadcastable(random, shape)))).astype(other)
    return general_trial(random, operator, [x, y], opset, compare=assert_near)


@generates("onnx", "PRelu")
def prelu(random, operator, _):
    opset = pick_opset(random, operator)
    dtype, shape = pick_type(random, operator, opset), any_shape(random)
    inputs = [with_special(random, small(random, shape, dtype)), small(random, broadcastable(random, shape), dtype)]
    return general_trial(random, operator, inputs, opset, compare=assert_near)


@generates("onnx", "GeGLU", "SwiGLU")
def gated(random, operator, _):
    opset = pick_opset(random, operator)
    dtype, shape = pick_type(random, operator, opset), any_shape(random)
    inputs = [random.array(shape, dtype), random.array(shape, dtype)]
    return general_trial(random, operator, inputs, opset, any_attributes(random, operator, opset))


@generates("onnx", "Clip")
def clip(random, operator, _):
    opset = pick_opset(random, operator)
    dtype = pick_type(random, operator, opset)
    x = with_special(random, small(random, any_shape(random), dtype))
    if opset == 11 and dtype == np.float16:  # ONNX Runtime takes the default bounds of float32.
        x = np.asarray(x.clip(-1000, 1000))
    bounds = [random.pick(None, small(random, [], dtype), small(random, [], dtype)) for _ in range(2)]
    if opset >= 11:
        return general_trial(random, operator, [x, *bounds], opset, compare=assert_near)
    attributes = {name: float(bound) for name, bound in zip(("min", "max"), bounds, strict=True) if bound is not None}
    return general_trial(random, operator, [x], opset, attributes, compare=assert_near)


@generates("onnx", "Where")
def where(random, operator, _):
    opset = pick_opset(random, operator)
    dtype, shape = pick_type(random, operator, opset, 1), any_shape(random)
    inputs = [with_special(random, random.array(broadcastable(random, shape), t)) for t in (bool, dtype, dtype)]
    return general_trial(random, operator, inputs, opset, compare=assert_near)


@generates("onnx", "Cast", "CastLike")
def cast(random, operator, _):
    opset = pick_opset(random, operator)
    source, target = pick_type(random, operator, opset), pick_type(random, operator, opset)
    if is_float(source) and target.kind in "iu":  # Floats out of range have no defined result.
        x = random.array(any_shape(random), source, -0.9 if target.kind == "u" else -120, 120)
    else:
        x = with_special(random, random.array(any_shape(random), source))
    inputs, attributes = ([x], {"to": type_code(target)}) if operator == "Cast" else ([x, np.zeros(2, target)], {})
    peer = reference if target == BFLOAT16 else None
    return general_trial(random, operator, inputs, opset, attributes, peer=peer, compare=assert_equal)


def assert_equal(got, want, tolerance):
    assert_near(got, want, tolerance=0)


@generates("onnx", "Cast")
def cast_through_narrow_type(random, operator, _):
    name = random.pick(*NARROW)
    code = getattr(onnx.TensorProto, name)
    dtype, attributes = onnx.helper.tensor_dtype_to_np_dtype(code), f"to = {code}"
    if "INT" in name:
        limits = ml_dtypes.iinfo(dtype)
        halves = random.array([40], np.int32, 2 * limits.min, 2 * limits.max) / 2
        x = random.pick(random.array([40], np.int32), np.float32(halves), np.float32(halves * 0.9))
    else:
        x = with_special(random, np.float32(random.array([40]) * 10.0 ** random.integers(-6, 7, 40)))
        saturate, largest = random.between(0, 1), float(ml_dtypes.finfo(dtype).max)
        if not saturate:  # ONNX Runtime gives other results than the specification just beyond the range.
            x[(np.abs(x) > largest) & (np.abs(x) < 2 * largest)] = largest
        attributes += f", saturate = {saturate}"
    if name == "FLOAT8E8M0":
        x = np.abs(x).clip(1e-30)  # The least of this type is subnormal in float32.
        attributes += f', round_mode = "{random.pick("up", "down", "nearest")}"'
    source = "float" if x.dtype == np.float32 else "int32"
    graph = f"g ({source}[n] x) => (float[n] y) {{ narrow = Cast<{attributes}>(x) y = Cast<to = 1>(narrow) }}"
    trial = model_trial(parse(graph, random.pick(19, 21, 24, 25, 28)), {"x": x})
    trial.compare = np.testing.assert_array_equal
    return trial


@generates("onnx", "BitCast")
def bit_cast(random, operator, _):
    bits = random.pick(8, 16, 32, 64)
    types = [np.dtype(f"{kind}{bits}") for kind in ("int", "uint", "float") if (kind, bits) != ("float", 8)]
    x = random.array(any_shape(random), random.pick(*types))
    attributes = {"to": type_code(random.pick(*types))}
    return general_trial(random, operator, [x], pick_opset(random, operator), attributes, compare=assert_equal)
