"""The operators of com.microsoft that ONNX Runtime's quantizers write."""

import ml_dtypes
import numpy as np

from .onnx_microsoft_fused import broadcastable, maybe, microsoft, window
from .onnx_trials import node_trial

f32, i8, u8, i32 = np.float32, np.int8, np.uint8, np.int32


def scale(random, shape=None, around=0.05):
    """One for the whole tensor, unless it has a shape."""
    return random.array(random.pick([], [], [1]) if shape is None else shape, f32, around / 4, around * 2)


def scaling(random, dtype, around=0.05, optional=False):
    return [scale(random, [], around), None if optional and random.chance(0.3) else random.array([], dtype)]


def weights(random, shape, dtype):
    """Without VNNI, ONNX Runtime's products saturate unless signed weights have seven bits."""
    return random.array(shape, dtype, *((-64, 63) if dtype == i8 else ()))


def byte_types(random):
    """Of the activations and the weights."""
    return random.pick((u8, u8), (u8, i8), (i8, i8))


@microsoft("QuantizeLinear", "DequantizeLinear")
def conversions(random, operator, folder):
    dtype = random.pick(u8, i8, np.uint16, np.int16, ml_dtypes.int4, ml_dtypes.uint4, i32)
    shape = random.shape(2, 4)
    axis = random.pick(None, random.axis(len(shape)))
    channels = random.pick([], [1], [shape[1 if axis is None else axis]])
    limits = ml_dtypes.iinfo(dtype)
    zero = maybe(random, random.array(channels, i32, *((0, 0) if dtype == i32 else (limits.min, limits.max))))
    parameters = [scale(random, channels), None if zero is None else zero.astype(dtype)]
    is_narrow = limits.bits == 4  # ONNX Runtime's Python package takes and gives no such arrays.
    if "Dequantize" in operator:
        x = random.array(shape, i32, limits.min, limits.max).astype(dtype)
        constants = [0, 2] if is_narrow else []
    else:
        x, constants = random.array(shape) * f32(random.pick(1, 10, 1e4)), []
        x.flat[0] = random.pick(0, np.inf, -np.inf, np.nan, 3e38)
    return node_trial(random, operator, [x, *parameters], attributes={"axis": axis}, constants=constants)


@microsoft("MatMulIntegerToFloat", "DynamicQuantizeMatMul")
def product_to_float(random, operator, folder):
    m, k, n = random.pick(random.shape(3, 3, 1, 20), random.shape(3, 3, 0, 3), [3, 3, 3])
    batch = random.shape(0, 2, 1, 3)
    own_batch = random.pick([], [], batch)
    x_type, w_type = byte_types(random)
    columns = [*own_batch, 1, n] if own_batch else [n]
    w = weights(random, [*own_batch, k, n], w_type)
    w_zero = maybe(random, random.array(random.pick([], [1], columns), w_type))
    # The optimizer fuses whatever the product was multiplied by, and takes the two scales in either order.
    w_scale = random.pick([], [1], columns, columns, broadcastable(random, [*batch, m, n]))
    x_scale = random.pick([], [], [1], [n], [m, 1], broadcastable(random, [*batch, m, n]))
    # ONNX Runtime multiplies the bias too by a scale that its kernel cannot take, and forgets it if k is 0.
    is_plain = x_scale in ([], [1]) and w_scale in ([], [1], columns) and not own_batch
    bias = maybe(random, random.array(n)) if is_plain and k > 0 else None
    rows = [*batch, m] if batch or w_scale not in ([], [1]) or not is_plain or random.chance(0.8) else []
    if "Dynamic" in operator:
        x = random.array([*rows, k]) * f32(random.pick(1, 1, 0)) + f32(random.pick(0, 0, 5, -5))
        return node_trial(random, operator, [x, w, scale(random, w_scale), w_zero, bias])
    scales = [scale(random, x_scale), scale(random, w_scale)]
    x_zero = maybe(random, random.array(random.pick([], [1]), x_type))
    return node_trial(random, operator, [random.array([*rows, k], x_type), w, *scales, x_zero, w_zero, bias])


@microsoft("QGemm")
def quantized_gemm(random, operator, folder):
    m, k, n = random.pick(random.shape(3, 3, 1, 20), [3, 3, 3])
    x_type, w_type = byte_types(random)
    attributes = {"transA": random.pick(None, 0, 1), "transB": random.pick(None, 0, 1), "alpha": maybe(random, 0.6)}
    columns = random.pick([], [1], [n])
    inputs = [random.array([k, m] if attributes["transA"] else [m, k], x_type), *scaling(random, x_type)]
    inputs += [weights(random, [n, k] if attributes["transB"] else [k, n], w_type), scale(random, columns)]
    inputs += [
        random.array(columns, w_type),
        maybe(random, random.array(broadcastable(random, [m, n]), i32, -9999, 9999)),
    ]
    if random.chance():
        inputs += scaling(random, x_type, random.pick(1e-5, 0.1, 2), optional=True)
    return node_trial(random, operator, inputs, attributes=attributes, steps=1)


@microsoft("MatMulInteger16")
def product_of_int16(random, operator, folder):
    (m, k, n), batch = random.shape(3, 3, 1, 9), random.shape(0, 2, 1, 3)
    shapes = [*batch, m, k], [*broadcastable(random, batch), k, n]
    return node_trial(random, operator, [random.array(shape, np.int16) for shape in shapes])


@microsoft("QLinearConv")
def quantized_conv(random, operator, folder):
    rank, groups = random.between(1, 3), random.pick(1, 1, 2, 3)
    attributes, image = window(random, rank)
    attributes |= {"group": groups, "channels_last": random.pick(None, 0, 1, 1)}
    filters, depth = groups * random.between(1, 3), random.between(1, 3)
    x_type, w_type = byte_types(random)
    shape = [2, *image, groups * depth] if attributes["channels_last"] else [2, groups * depth, *image]
    columns = random.pick([], [filters])
    inputs = [random.array(shape, x_type), *scaling(random, x_type)]
    inputs += [weights(random, [filters, depth, *attributes["kernel_shape"]], w_type), scale(random, columns)]
    inputs += [np.full(columns, 0 if w_type == i8 else 120, w_type), *scaling(random, x_type, 1)]
    inputs.append(maybe(random, random.array(filters, i32, -9999, 9999)))
    return node_trial(random, operator, inputs, attributes=attributes, steps=1)


@microsoft("QLinearAdd", "QLinearMul")
def quantized_binary(random, operator, folder):
    dtype, shape = random.pick(u8, i8), random.shape(0, 4, random.pick(0, 1, 1, 1))
    inputs = []
    for _ in range(2):
        inputs += [random.array(broadcastable(random, shape), dtype), *scaling(random, dtype)]
    return node_trial(random, operator, inputs + scaling(random, dtype, random.pick(1e-5, 1e-3, 0.1, 0.1)), steps=1)


@microsoft("QLinearLeakyRelu", "QLinearSigmoid")
def quantized_unary(random, operator, folder):
    dtype = random.pick(u8, i8)
    inputs = [random.array(random.shape(), dtype), *scaling(random, dtype, optional=True)]
    inputs += scaling(random, dtype, random.pick(1e-5, 0.004, 0.05), optional=True)
    attributes = {"alpha": random.pick(None, 0.3, -2.0)} if "Leaky" in operator else {}
    return node_trial(random, operator, inputs, attributes=attributes, steps=1)


@microsoft("QLinearSoftmax")
def quantized_softmax(random, operator, folder):
    dtype, shape = random.pick(u8, i8), random.shape(1)
    inputs = [random.array(shape, dtype), *scaling(random, dtype, random.pick(0.01, 0.1, 2), optional=True)]
    inputs += [f32(random.pick(1 / 256, 1 / 255, 0.01, 0.002)), dtype(np.iinfo(dtype).min + random.pick(0, 0, 9))]
    attributes = {"axis": maybe(random, random.axis(len(shape))), "opset": random.pick(1, 11, 13, 21)}
    return node_trial(random, operator, inputs, attributes=attributes, steps=1)


@microsoft("QLinearAveragePool", "QLinearGlobalAveragePool", "NhwcMaxPool")
def quantized_pool(random, operator, folder):
    dtype, is_max = random.pick(u8, i8), "Max" in operator
    attributes, image = window(random, random.between(1, 3), dilated=is_max)
    attributes = {} if "Global" in operator else attributes | {"ceil_mode": random.pick(None, 0, 1)}
    if "SAME" in str(attributes.get("auto_pad")) and attributes["strides"]:
        # Where SAME needs less than no padding, ONNX Runtime moves the windows inwards.
        attributes["strides"] = np.minimum(attributes["strides"], np.add(attributes["kernel_shape"], 1)).tolist()
    batch, channels = random.shape(2, 2, 1, 3)
    if is_max:
        return node_trial(random, operator, [random.array([batch, *image, channels], dtype)], attributes=attributes)
    if "Global" not in operator:
        attributes["count_include_pad"] = random.pick(None, 0, 1)
    attributes["channels_last"] = random.pick(None, 0, 1)
    x = random.array([batch, *image, channels] if attributes["channels_last"] else [batch, channels, *image], dtype)
    parameters = [*scaling(random, dtype), *scaling(random, dtype)]
    return node_trial(random, operator, [x, *parameters], attributes=attributes, steps=1)


@microsoft("QLinearConcat")
def quantized_concat(random, operator, folder):
    dtype, shape = random.pick(u8, i8), random.shape(1)
    axis, inputs = random.axis(len(shape)), scaling(random, dtype)
    for _ in range(random.between(1, 4)):
        shape[axis] = random.between(0, 4)
        inputs += [random.array(shape, dtype), *random.pick(inputs[:2], scaling(random, dtype))]
    return node_trial(random, operator, inputs, attributes={"axis": axis}, steps=1)


@microsoft("QLinearWhere")
def quantized_where(random, operator, folder):
    dtype, shape = random.pick(u8, i8), random.shape()
    inputs, result = [random.array(broadcastable(random, shape), bool)], scaling(random, dtype)
    for _ in range(2):
        inputs += [random.array(broadcastable(random, shape), dtype), *random.pick(result, scaling(random, dtype))]
    return node_trial(random, operator, inputs + result, steps=1)


@microsoft("DynamicQuantizeLSTM")
def quantized_lstm(random, operator, folder):
    steps, batch, depth, width = random.pick(1, random.between(2, 6)), *random.shape(3, 3, 1, 6)
    batch = random.pick(1, batch)
    direction, dtype = random.pick(None, "forward", "reverse", "bidirectional"), random.pick(u8, i8)
    count = 2 if direction == "bidirectional" else 1
    attributes = {"hidden_size": width, "direction": direction, "clip": maybe(random, 1.5)}
    attributes |= {
        "input_forget": maybe(random, 1),
        "activations": maybe(random, ["Sigmoid", "Softsign", "Tanh"] * count),
    }
    inputs = [random.array([steps, batch, depth])]
    inputs += [weights(random, [count, size, 4 * width], dtype) for size in (depth, width)]
    inputs += [maybe(random, random.array([count, 8 * width])), maybe(random, random.array(batch, i32, 0, steps))]
    inputs += [maybe(random, random.array([count, batch, width], f32, -1, 1)) for _ in range(2)]
    inputs.append(maybe(random, random.array([count, 3 * width])))
    for _ in range(2):
        shape = random.pick([count], [count, 4 * width])
        inputs += [scale(random, shape, 0.004), np.full(shape, 0 if dtype == i8 else 131, dtype)]
    outputs = [name if random.chance(0.8) else "" for name in ("y", "h")] + ["c"]
    # ONNX Runtime rounds the states of several rows together, as many as its threads leave to each.
    return node_trial(random, operator, inputs, outputs, attributes=attributes, tolerance=0.01 if batch > 1 else 1e-3)
