"""ONNX's standard quantized operators."""

import ml_dtypes
import numpy as np
from onnx import TensorProto, helper
from onnx_helpers import one_node

from .onnx_general_trials import reference, type_code
from .onnx_layer_trials import any_version, batch, layer_trial, spoil
from .onnx_trials import model_trial
from .onnx_windows import any_window, channel_counts, conv_attributes, without_negative_pads
from .trials import generates

FLOAT8 = [ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e4m3fnuz, ml_dtypes.float8_e5m2, ml_dtypes.float8_e5m2fnuz]
STORED_SINCE = {10: [np.int8, np.uint8] * 2, 19: FLOAT8, 21: [np.int16, np.uint16, ml_dtypes.int4, ml_dtypes.uint4]}
STORED_SINCE |= {23: [ml_dtypes.float4_e2m1fn], 25: [ml_dtypes.int2, ml_dtypes.uint2]}
# The weights and the bytes of a block.
PACKED = {"q4_0": (32, 18), "q4_1": (32, 20), "q5_0": (32, 22), "q5_1": (32, 24), "q8_0": (32, 34), "q8_1": (32, 36)}
PACKED |= {"q2_k": (256, 84), "q3_k": (256, 110), "q4_k": (256, 144), "q5_k": (256, 176), "q6_k": (256, 210)}
PACKED |= {"q8_k": (256, 292), "iq4_nl": (32, 18), "iq4_xs": (256, 136), "tq1_0": (256, 54), "tq2_0": (256, 66)}
PACKED |= {"mxfp4": (32, 17), "nvfp4": (64, 36), "q1_0": (128, 18), "q2_0": (64, 18)}


def is_float(dtype):
    return "float" in np.dtype(dtype).name


def codes(random, shape, dtype):
    if is_float(dtype):
        return random.array(shape, dtype)
    limits = ml_dtypes.iinfo(dtype)
    return np.asarray(random.integers(limits.min, limits.max, shape, endpoint=True)).astype(dtype)


def scales(random, shape, dtype=np.float32):
    """Powers of two make ties."""
    return random.pick(random.array(shape, dtype, 0.01, 0.2), np.full(shape, 0.125, dtype))


def conversion(random, operator, *more_types):
    """The operator set, the tensor's shape, the stored type, the scales, the zero points and the attributes."""
    opset, shape = any_version(random, operator), random.shape(0, 4, random.pick(1, 1, 1, 0), 7)
    stored = random.pick(*(t for since, types in STORED_SINCE.items() if since <= opset for t in types), *more_types)
    attributes, spread = {}, random.pick([], [], [1])
    if opset >= 13 and shape and random.chance(0.7):
        axis = random.axis(len(shape))
        attributes["axis"], spread = None if axis == 1 else axis, [shape[axis]]
        if opset >= 21 and random.chance():
            attributes["block_size"], spread = random.between(1, 4), list(shape)
            spread[axis] = -(-shape[axis] // attributes["block_size"])
    zeros = np.zeros(spread, stored) if is_float(stored) or stored == np.int32 else codes(random, spread, stored)
    real = random.pick(np.float32, np.float32, np.float16) if opset >= 19 else np.float32
    return opset, shape, stored, scales(random, spread, real), zeros, attributes


def peer_for(stored):
    return {"peer": reference} if stored == ml_dtypes.float4_e2m1fn else {}


@generates("onnx", "QuantizeLinear")
def quantize(random, operator, _):
    opset, shape, stored, scale, zeros, attributes = conversion(random, operator)
    x = np.asarray(np.round(random.array(shape) * random.pick(8, 100, 100, 5000)) / 16).astype(scale.dtype)
    if opset >= 19:
        attributes["saturate"] = random.pick(None, 1, 0 if scale.itemsize == 4 else 1)
    if opset >= 21 and random.chance(0.3):
        zeros, attributes["output_dtype"] = random.pick(None, zeros), type_code(stored)
    elif stored == np.uint8 and random.chance():
        zeros = None
    given = {name: value for name, value in attributes.items() if value is not None}
    is_narrow = np.dtype(stored).kind not in "iu"
    constants = [i for i in (1, 2) if is_narrow or random.chance()]
    model, feeds = one_node(operator, [spoil(random, x, [np.inf, -np.inf]), scale, zeros], 1, opset, constants, given)
    if is_narrow:  # ONNX Runtime hands no such array to Python.
        model.graph.node[0].output[0] = "narrow"
        model.graph.node.append(helper.make_node("Cast", ["narrow"], ["y0"], to=TensorProto.FLOAT))
    # Without saturation, ONNX Runtime departs from the specification just beyond the range of an 8-bit float.
    peer = {"peer": reference} if stored in FLOAT8 and attributes["saturate"] == 0 else peer_for(stored)
    return model_trial(model, feeds, tolerance=0, **peer)


@generates("onnx", "DequantizeLinear")
def dequantize(random, operator, _):
    opset, shape, stored, scale, zeros, attributes = conversion(random, operator, np.int32)
    if opset >= 23:
        attributes["output_dtype"] = random.pick(None, None, TensorProto.FLOAT, TensorProto.FLOAT16)
    inputs = [codes(random, shape, stored), scale, random.pick(None, zeros)]
    constants = [0, 2] if np.dtype(stored).kind not in "iu" or random.chance() else []
    is_half = scale.itemsize == 2 or attributes.get("output_dtype") == TensorProto.FLOAT16
    comparison = {"tolerance": 1e-3 if is_half else 1e-6} | peer_for(stored)
    return layer_trial(random, operator, inputs, opset, attributes, constants=constants, **comparison)


def assert_same_weights(got, want):
    """But for those with a subnormal scale, which counts as zero."""
    assert (got.dtype, got.shape) == (want.dtype, want.shape)
    np.testing.assert_allclose(got.astype(float), want.astype(float), rtol=0, atol=2e-36)


@generates("onnx", "DequantizePacked")
def dequantize_packed(random, operator, _):
    name = random.pick(*PACKED)
    (weights, size), rows, blocks = PACKED[name], random.shape(0, 2, random.pick(1, 1, 1, 0), 3), random.between(1, 2)
    x = random.array([int(np.prod(rows)) * blocks * size], np.uint8)
    attributes = {"format": f"gguf:{name}", "shape": [*rows, blocks * weights]}
    attributes["output_dtype"] = random.pick(None, TensorProto.FLOAT16, TensorProto.BFLOAT16, TensorProto.DOUBLE)
    trial = layer_trial(random, operator, [x], 29, attributes, constants=random.pick([], [0]), peer=reference)
    trial.compare = assert_same_weights
    return trial


@generates("onnx", "DynamicQuantizeLinear")
def dynamic_quantize(random, operator, _):
    x = random.array(random.shape(0, 3, random.pick(1, 1, 1, 0), 9)) * random.pick(0, 1e-3, 1, 1, 100)
    x = np.asarray(random.pick(x, x, np.abs(x), -np.abs(x), np.round(x)), np.float32)
    return layer_trial(random, operator, [x], 11, outputs=3, tolerance=1e-6)


def byte_type(random):
    return random.pick(np.uint8, np.int8)


def weights_for(random, x, shape):
    """Without VNNI, ONNX Runtime's sums of two products of mixed signs saturate, unless the weights are small."""
    dtype = byte_type(random)
    return random.array(shape, dtype) // (1 if dtype == x.dtype else 4)


@generates("onnx", "ConvInteger", "QLinearConv")
def integer_conv(random, operator, _):
    window, (groups, depth, filters) = without_negative_pads(any_window(random)), channel_counts(random)
    x = random.array([batch(random), groups * depth, *window.image(random)], byte_type(random))
    weights = weights_for(random, x, [groups * filters, depth, *window.taps])
    spread = random.pick([], [1], [groups * filters])
    x_zero, weight_zero = random.array(random.pick([], [1]), x.dtype), random.array(spread, weights.dtype)
    attributes = conv_attributes(random, window, groups)
    if operator == "ConvInteger":
        inputs = [x, weights, random.pick(None, x_zero), random.pick(None, weight_zero)]
        return layer_trial(random, operator, inputs, 10, attributes)
    weight_zero[...] = random.pick(0, weight_zero.flat[0])  # ONNX Runtime needs them all the same.
    inputs = [x, scales(random, []), x_zero, weights, scales(random, spread), weight_zero]
    inputs += [scales(random, []) * 64, random.array([], x.dtype)]
    inputs.append(random.pick(None, random.array([groups * filters], np.int32, -9000, 9000)))
    return layer_trial(random, operator, inputs, 10, attributes)


@generates("onnx", "MatMulInteger", "QLinearMatMul")
def integer_matmul(random, operator, _):
    m, k, n, stack = random.pick(0, 1, 2, 7), random.pick(1, 4, 33), random.pick(1, 2, 7, 20), random.shape(0, 2, 1, 3)
    x = random.array(random.pick([k], [m, k], [*stack, m, k], [*stack, m, k]), byte_type(random))
    y = weights_for(random, x, random.pick([k], [k, n], [k, n], [*stack, k, n], [1, k, n]))
    columns = random.pick([], [1], [] if y.ndim == 1 else [n] if y.ndim == 2 else [*y.shape[:-2], 1, n])
    x_zero, y_zero = random.array(random.pick([], [1]), x.dtype), random.array(columns, y.dtype)
    if operator == "MatMulInteger":
        return layer_trial(random, operator, [x, y, random.pick(None, x_zero), random.pick(None, y_zero)], 10)
    inputs = [x, scales(random, x_zero.shape), x_zero, y, scales(random, columns), y_zero]
    inputs += [scales(random, x_zero.shape) * 64, random.array(x_zero.shape, x.dtype)]
    return layer_trial(random, operator, inputs, any_version(random, operator))
