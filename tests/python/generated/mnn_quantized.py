"""MNN's operators on integer tensors."""

import numpy as np
from mnn_helpers import declare, graph, op

from .mnn_trials import C4, floats, image, net_trial, node_trial
from .mnn_windows import size_for, window
from .trials import generates, without_peer

without_peer(
    "mnn",
    "MNN's package has no kernel",
    *("EltwiseInt8", "QuantizedAdd", "QuantizedAvgPool", "QuantizedDepthwiseConv2D"),
    *("QuantizedLogistic", "QuantizedSoftmax", "TfQuantizedConv2D"),
)


def conversion(kind, tensor, scales, **fields):
    return op(kind, [tensor], [tensor + 1], "QuantizedFloatParam", tensorScale=list(map(float, scales)), **fields)


@generates("mnn", "FloatToInt8", "Int8ToFloat")
def round_trip(random, operator, folder):
    x = image(random, C4, batch=1)  # MNN misplaces the scales of the channels in a batch.
    scales = random.uniform(10, 90, random.pick(1, x.shape[1]))
    zero = random.pick(
        {}, {"zeroPoint": random.between(-20, 20)}, {"floatzeros": [random.between(-20, 20)] * len(scales)}
    )
    bounds = random.pick({}, {"clampMin": -127}, {"clampMin": -64, "clampMax": 63, "nbits": 7})
    ops = [
        declare(0, x, random.pick("NCHW", C4)),
        conversion("FloatToInt8", 0, scales, **zero, **bounds),
        conversion("Int8ToFloat", 1, 1 / scales, **zero),
    ]
    return net_trial(folder, graph(ops, [2]), {"t0": x})


@generates("mnn", "ConvInt8", "DepthwiseConvInt8")
def convolution(random, operator, folder):
    common, channels = window(random), random.between(1, 9)
    filters, depth = (random.between(1, 9), channels) if operator == "ConvInt8" else (channels, 1)
    common |= {"inputCount": channels, "outputCount": filters, "group": channels // depth, "relu": random.chance()}
    taps = depth * common["kernelX"] * common["kernelY"]
    arrays = {
        # Without VNNI, MNN's sums of two products of larger weights saturate.
        "weight": random.array([filters * taps], np.int8, -63, 63).tolist(),
        "bias": random.array([filters], np.int32, -2000, 2000).tolist(),
        "scale": (random.uniform(0.02, 0.04, filters) / taps**0.5).tolist(),
    }
    x = image(random, C4, channels, size_for(random, common))
    ops = [
        declare(0, x, C4),
        conversion("FloatToInt8", 0, [30]),
        op(operator, [1], [2], "Convolution2D", common=common, symmetricQuan=arrays),
        conversion("Int8ToFloat", 2, [1]),
        op("Cast", [3], [4], "CastParam", dstT="DT_INT32"),
    ]
    return net_trial(folder, graph(ops, [4]), {"t0": x}, steps=1)


@generates("mnn", "DynamicQuant")
def dynamic(random, operator, folder):
    x = random.array(random.shape(1, 4, 2))
    # On x86, MNN keeps int8 values with 128 added, which only its own conversion takes away.
    ops = [declare(0, x), op(operator, [0], [1, 2, 3]), conversion("Int8ToFloat", 1, [1]) | {"outputIndexes": [4]}]
    return net_trial(folder, graph(ops, [4, 2, 3]), {"t0": x}, tolerance=0.01)


@generates("mnn", "Dequantize")
def dequantize(random, operator, folder):
    x = random.array(random.shape(1), np.uint8)
    fields = {"type": "DT_QUINT8", "mode": random.pick("MIN_COMBINED", "MIN_FIRST", "SCALED")}
    operands = [x, floats(random.uniform(-3, 0)), floats(random.uniform(1, 5))]
    if random.chance():
        scale = {"scale": random.uniform(0.01, 1), "zeroPoint": random.between(0, 255)}
        operands, fields = [x], fields | {"modelFormat": "TFLITE", "inputQuantizedParam": scale}
    return node_trial(random, folder, operator, operands, (operator, fields))
