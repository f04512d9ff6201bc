"""TFLite's convolutions, products, pooling and resizing."""

from dataclasses import replace

import numpy as np
from tflite_helpers import Tensor, const, result

from .tflite_trials import (
    DELEGATE,
    QUANTIZED,
    REAL,
    SAME,
    VALID,
    broadcastable,
    indices,
    kind_of,
    maybe_constant,
    operator_trial,
    packed,
    steps_for,
    type_number,
)
from .trials import generates

# LiteRT rounds the activations of a dynamic-range operator to 8 bits.
DYNAMIC_RANGE = 0.04


class Layer:
    """Weights and a bias for activations of some kind. Floats may have quantized weights."""

    def __init__(self, random, shape, axis=0, kinds=f"float32 float32 {QUANTIZED}", widths=(8,), mixes=True):
        self.kind = kind = kind_of(random, kinds)
        self.is_dynamic = kind.is_float and mixes and random.chance()
        self.out = kind.spanning(random, 8)
        units, depth = shape[axis], max(np.prod(shape) // shape[axis], 1)
        self.bias = const(random.array([units]))
        if kind.is_float and not self.is_dynamic:
            self.weights = maybe_constant(random, Tensor(random.array(shape)))
            return
        bits = 8 if kind.dtype == np.uint8 else random.pick(*widths)
        is_per_channel = kind.dtype != np.uint8 and random.chance()
        scale = np.float32(random.uniform(1, 3, units if is_per_channel else 1) / depth**0.5 / 2 ** (bits - 1))
        codes = random.array(shape, np.int8, -127) >> (8 - bits)
        if kind.dtype == np.uint8:
            self.weights = const(codes.view(np.uint8), scale=scale, zero=random.between(100, 150))
        else:
            self.weights = packed(codes, bits, scale=scale, axis=axis)
        if not kind.is_float:
            unit = scale * np.float32(kind.scale)
            dtype = random.pick(np.int32, np.int64) if kind.dtype == np.int16 else np.int32
            self.bias = const((self.bias.data / unit).astype(dtype), scale=unit)

    def trial(self, random, operator, inputs, **options):
        options.setdefault("fusedActivationFunction", random.pick(0, 0, 1, 2, 3))
        if self.kind.dtype == np.int16 and operator != "DEPTHWISE_CONV_2D" and random.chance():
            options["quantizedBiasType"] = type_number(self.bias.data.dtype)
        tolerance = 1e-4
        if self.is_dynamic:
            # The error is a share of the largest sum, which an activation would hide.
            options["fusedActivationFunction"], tolerance = 0, DYNAMIC_RANGE
            self.bias.data[0] = 3
        return operator_trial(
            operator, inputs, self.out.result(), tolerance=tolerance, steps=steps_for(self.kind), **options
        )


def window(random, axes="HW", dilates=True):
    """The options, the taps, and the extents of an image that holds a window."""
    options = {"padding": random.pick(SAME, VALID)}
    taps, extents = [random.between(1, 4) for _ in axes], []
    for axis, count in zip(axes, taps, strict=True):
        options[f"stride{axis}"] = random.pick(1, 1, 2, 3)
        dilation = random.pick(1, 1, 2, 3) if dilates else 1
        if dilates:
            options[f"dilation{axis}Factor"] = dilation
        extents.append(random.between(1, 5) + (count - 1) * dilation * (options["padding"] == VALID))
    return options, taps, extents


@generates("tflite", "CONV_2D")
def conv(random, operator, folder):
    options, taps, extents = window(random)
    groups, channels = random.pick(1, 1, 2, 3), random.pick(1, 3, 8, 17)
    layer = Layer(random, [groups * random.between(1, 5), *taps, channels], widths=(8, 8, 4))
    x = layer.kind.tensor(random, [random.between(1, 2), *extents, groups * channels])
    return layer.trial(random, operator, [x, layer.weights, layer.bias], **options)


@generates("tflite", "DEPTHWISE_CONV_2D")
def depthwise(random, operator, folder):
    options, taps, extents = window(random)
    channels, multiplier = random.pick(1, 3, 8, 17), random.pick(1, 1, 2, 3)
    layer = Layer(random, [1, *taps, channels * multiplier], 3, widths=(8, 8, 4))
    # For int16 activations, LiteRT reads int4 weights as if they were int8.
    if layer.kind.dtype == np.int16 and layer.weights.dtype == "INT4":
        return depthwise(random, operator, folder)
    x = layer.kind.tensor(random, [random.between(1, 2), *extents, channels])
    return layer.trial(random, operator, [x, layer.weights, layer.bias], depthMultiplier=multiplier, **options)


@generates("tflite", "CONV_3D")
def conv_3d(random, operator, folder):
    options, taps, extents = window(random, "DHW")
    layer = Layer(random, [*taps, random.between(1, 3), random.between(1, 4)], 4, "float32", mixes=False)
    x = layer.kind.tensor(random, [random.between(1, 2), *extents, layer.weights.data.shape[3]])
    return layer.trial(random, operator, [x, layer.weights, layer.bias][: random.between(2, 3)], **options)


@generates("tflite", "TRANSPOSE_CONV", "CONV_3D_TRANSPOSE")
def transpose_conv(random, operator, folder):
    axes = "HW" if operator == "TRANSPOSE_CONV" else "DHW"
    options, taps, extents = window(random, axes, dilates=len(axes) == 3)
    batch, channels, filters = random.between(1, 2), random.between(1, 5), random.between(1, 4)
    given = []
    for axis, count, extent in zip(axes, taps, extents, strict=True):
        span = (count - 1) * options.get(f"dilation{axis}Factor", 1) if options["padding"] == VALID else 0
        given.append(-((span - extent) // options[f"stride{axis}"]))
    if len(axes) == 2:
        layer = Layer(random, [filters, *taps, channels])
    else:
        layer = Layer(random, [*taps, filters, channels], 3, "float32", mixes=False)
    x = layer.kind.tensor(random, [batch, *given, channels])
    inputs = [indices(random, [batch, *extents, filters]), layer.weights, x, layer.bias]
    return layer.trial(random, operator, inputs[: 4 if layer.is_dynamic else random.between(3, 4)], **options)


@generates("tflite", "FULLY_CONNECTED")
def fully_connected(random, operator, folder):
    depth, keeps = random.pick(1, 5, 8, 32, 70), random.chance()
    layer = Layer(random, [random.pick(1, 3, 8, 20), depth], widths=(8, 8, 4, 2))
    shape = [*random.shape(0, 3, 1, 3), depth]
    x = layer.kind.tensor(random, shape if keeps or random.chance() else [2, int(np.prod(shape))])
    bias = layer.bias if layer.is_dynamic or random.chance(0.7) else None
    options = {"keepNumDims": keeps, "asymmetricQuantizeInputs": random.chance()}
    return layer.trial(random, operator, [x, layer.weights, bias], **options)


def in_blocks(random, rows, bits):
    block, count = random.pick(32, 64, 128), random.between(1, 3)
    height = random.pick(1, 1, rows if rows % 2 else 2)
    scales = random.array([rows // height, count], np.float16, 0.01, 0.1)
    blocks = scales, block if height == 1 and random.chance(0.8) else [height, block]
    return packed(random.array([rows, block * count], np.int8) >> (8 - bits), bits, blocks=blocks)


@generates("tflite", "DEQUANTIZE")
def blockwise(random, operator, folder):
    block, bits = random.shape(1, 3, 1, 4), random.pick(2, 4, 8)
    scales = random.array([random.between(1, 3) for _ in block], random.pick(np.float16, np.float32), 0.01, 0.1)
    codes = random.array(np.multiply(block, scales.shape), np.int8) >> (8 - bits)
    return operator_trial(operator, [packed(codes, bits, blocks=(scales, block))], result())


@generates("tflite", "FULLY_CONNECTED")
def blockwise_product(random, operator, folder):
    weights = in_blocks(random, random.pick(4, 8, 21), 4)
    shape = [*random.shape(1, 2, 1, 3), weights.shape[1]]
    inputs = [Tensor(random.array(shape)), weights, random.pick(None, const(random.array(weights.shape[:1])))]
    out = result(shape=(*shape[:-1], weights.shape[0]))
    return operator_trial(operator, inputs, out, peer=DELEGATE, tolerance=DYNAMIC_RANGE, keepNumDims=True)


@generates("tflite", "EMBEDDING_LOOKUP")
def embedding(random, operator, folder):
    rows, bits = random.between(1, 6), random.pick(2, 4, 8)
    shape, out = [rows, *random.shape(0, 1), random.pick(4, 8, 20)], result(random.pick(np.float32, np.float16))
    scale, codes = random.uniform(0.01, 0.1, random.pick(1, rows)), random.array(shape, np.int8) >> (8 - bits)
    table = packed(codes, bits, scale=scale)
    if bits < 8 and random.chance():
        table = in_blocks(random, rows, bits)
    elif random.chance(0.3):
        kind = kind_of(random, f"{REAL} int32")
        table, out = maybe_constant(random, kind.tensor(random, shape)), kind.result()
    return operator_trial(operator, [indices(random, random.integers(0, rows, random.between(0, 5))), table], out)


@generates("tflite", "BATCH_MATMUL")
def batch_matmul(random, operator, folder):
    batch, (rows, depth, columns) = random.shape(0, 3, 1, 3), [random.pick(1, 2, 5, 17) for _ in range(3)]
    options = {"adjX": random.chance(), "adjY": random.chance(), "asymmetricQuantizeInputs": random.chance()}
    left = [*broadcastable(random, batch), *([depth, rows] if options["adjX"] else [rows, depth])]
    right = [*broadcastable(random, batch), *([columns, depth] if options["adjY"] else [depth, columns])]
    kind = kind_of(random, "float32 float32 int8 qint8 qint8 qint16")
    other, out, tolerance = kind.spanning(random, 1), kind.spanning(random, 10), 1e-4
    if kind.dtype == np.int8 and (kind.scale is None or random.chance(0.3)):
        out = kind_of(random, "int32")
    elif kind.dtype != np.int8 and random.chance(0.3):
        other, tolerance = replace(kind_of(random, "qint8", 1), zero=0), DYNAMIC_RANGE
    # With floats and int8, LiteRT finds the right scales for only one axis of batches.
    if kind.is_float and not other.is_float:
        left, right = batch[:1] + left[-2:], random.pick(batch[:1], []) + right[-2:]
    bounds = (-128, 127) if kind.dtype == np.int8 and kind.scale is None else ()
    inputs = [kind.tensor(random, left, *bounds), maybe_constant(random, other.tensor(random, right, *bounds))]
    return operator_trial(operator, inputs, out.result(), tolerance=tolerance, steps=steps_for(out), **options)


@generates("tflite", "AVERAGE_POOL_2D", "MAX_POOL_2D", "L2_POOL_2D")
def pool(random, operator, folder):
    options, (height, width), extents = window(random, dilates=False)
    kind = kind_of(random, "float32" if operator == "L2_POOL_2D" else REAL)
    x = kind.tensor(random, [random.between(1, 2), *extents, random.pick(1, 3, 17)])
    options |= {"filterHeight": height, "filterWidth": width, "fusedActivationFunction": random.pick(0, 0, 1, 2, 3)}
    return operator_trial(operator, [x], kind.result(), steps=steps_for(kind), **options)


@generates("tflite", "RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR")
def resize(random, operator, folder):
    kind, mode = kind_of(random, REAL), random.between(0, 2)
    extents, size = ([random.between(1, most), random.between(1, 4)] for most in (60, 150))
    if random.chance(0.3):
        extents[0], size[0] = random.pick((14, 46), (26, 22), (2, 82), (300, 511), (6, 74), (2, 47))
    # With its step rounded up to ten bits, LiteRT can read beyond an int16 image that it enlarges greatly.
    if kind.dtype == np.int16:
        size[0] = min(size[0], 20 * extents[0], 140)
    order = random.pick(1, -1)
    x = kind.tensor(random, [random.between(1, 2), *extents[::order], random.pick(1, 3)])
    steps = steps_for(kind) if operator == "RESIZE_BILINEAR" else 0
    options = {"alignCorners": mode == 1, "halfPixelCenters": mode == 2, "steps": steps}
    if operator == "RESIZE_BILINEAR" and kind.dtype == np.int8:
        # LiteRT's own kernel rounds the positions to ten bits, and its delegate does not.
        out = kind.result([len(x.data), *size[::order], x.data.shape[3]])
        return operator_trial(operator, [x, const(size[::order])], out, peer=DELEGATE, **options)
    return operator_trial(operator, [x, indices(random, size[::order])], kind.result(), **options)
