"""ONNX's normalizations, and softmax with its relatives."""

import numpy as np

from .onnx_general_trials import reference
from .onnx_layer_trials import any_version, batch, float_type, layer_trial, spoil
from .trials import generates


def epsilon(random):
    return {"epsilon": random.pick(None, 1e-3, 0.5)}


def image(random, dtype, least_rank=1, channels=None):
    shape = [batch(random), channels or random.pick(1, 3, 8), *random.shape(least_rank, 3, 2)]
    return spoil(random, random.array(shape, dtype), [np.nan])


@generates("onnx", "BatchNormalization")
def batch_norm(random, operator, _):
    opset, dtype = any_version(random, operator), float_type(random, np.float64)
    x, trains = image(random, dtype, 0), random.chance(0.3)
    attributes = epsilon(random) | {"momentum": random.pick(None, 0.6)}
    if opset == 7:
        attributes["spatial"] = random.pick(None, 1, 0)
    if opset >= 14:
        attributes["training_mode"] = 1 if trains else random.pick(None, 0)
    shape = x.shape[1:] if attributes.get("spatial") == 0 else x.shape[1:2]
    inputs = [x, *(random.array(shape, dtype) for _ in range(3)), random.array(shape, dtype, 0.1, 2)]
    return layer_trial(random, operator, inputs, opset, attributes, outputs=(3 if opset >= 14 else 5) if trains else 1)


@generates("onnx", "InstanceNormalization")
def instance_norm(random, operator, _):
    x = image(random, float_type(random))
    inputs = [x, random.array(x.shape[1:2], x.dtype), random.array(x.shape[1:2], x.dtype)]
    return layer_trial(random, operator, inputs, any_version(random, operator), epsilon(random))


@generates("onnx", "GroupNormalization")
def group_norm(random, operator, _):
    opset, groups = random.pick(18, 21, 21), random.between(1, 3)
    x = image(random, float_type(random, np.float64), channels=groups * random.between(1, 3))
    shape = [groups if opset == 18 else x.shape[1]]
    inputs = [x, random.array(shape, x.dtype), random.array(shape, x.dtype)]
    attributes = epsilon(random) | {"num_groups": groups, "stash_type": random.pick(None, 1) if opset > 18 else None}
    return layer_trial(random, operator, inputs, opset, attributes, tolerance=4e-3 if x.itemsize == 2 else 1e-4)


@generates("onnx", "LayerNormalization", "RMSNormalization", "SimplifiedLayerNormalization")
def layer_norm(random, operator, _):
    shape, dtype = [*random.shape(0, 3), random.pick(3, 8, 37)], float_type(random, np.float64)
    axis = random.pick(None, random.axis(len(shape)))

    def parameter():
        row = shape[-1 if axis is None else axis :]
        broadcast = [random.pick(n, 1) for n in shape[random.between(0, len(shape) - 1) :]]
        return random.array(random.pick(row, row, broadcast), dtype)

    inputs = [spoil(random, random.array(shape, dtype), [np.nan]), parameter()]
    if operator == "LayerNormalization":
        inputs.append(random.pick(None, parameter()))
        opset, outputs = random.pick(13, 17, 17), random.pick(1, 2, 3, ["y0", "", "y2"])
    else:
        opset, outputs = (23, 1) if operator == "RMSNormalization" else (17, random.between(1, 2))
    attributes = epsilon(random) | {"axis": axis, "stash_type": random.pick(None, 1)}
    return layer_trial(random, operator, inputs, opset, attributes, outputs=outputs)


@generates("onnx", "MeanVarianceNormalization")
def mean_variance_norm(random, operator, _):
    opset = random.pick(1, 9, 13, 29)
    x = random.array(random.shape(4, 4, 3), float_type(random) if opset > 13 else np.float32)
    if opset == 1:
        attributes = {"across_channels": random.pick(None, 0, 1), "normalize_variance": random.pick(None, 0, 1)}
        return layer_trial(random, operator, [x], opset, attributes)
    attributes = {"axes": random.pick(None, [1], [-1, 1], [2, 3], [0, 1, 2, 3])}
    if opset < 29:
        return layer_trial(random, operator, [x], opset, attributes)
    return layer_trial(random, operator, [x], opset, attributes | epsilon(random), peer=reference)


@generates("onnx", "LpNormalization")
def lp_norm(random, operator, _):
    x = random.array(random.shape(1), float_type(random, np.float64))
    x = x.round() if random.chance(0.3) else x
    attributes = {"axis": random.pick(None, random.axis(x.ndim)), "p": random.pick(None, 1, 2)}
    return layer_trial(random, operator, [spoil(random, x)], any_version(random, operator), attributes)


@generates("onnx", "LRN")
def local_response_norm(random, operator, _):
    # ONNX Runtime keeps a running sum, so a NaN would reach all later channels.
    x = 3 * random.array([batch(random), random.between(1, 9), *random.shape(2, 2)], float_type(random))
    attributes = {"size": random.pick(1, 3, 5, 7), "alpha": random.pick(None, 0.3)}
    attributes |= {"beta": random.pick(None, 0.5), "bias": random.pick(None, 2.0)}
    return layer_trial(random, operator, [x], any_version(random, operator), attributes)


@generates("onnx", "Hardmax", "LogSoftmax", "Softmax")
def softmax(random, operator, _):
    shape = [*random.shape(0, 3), random.pick(0, 1, 2, 5, 5, 17, 70)]
    x = random.array(shape, float_type(random, *([] if operator == "Hardmax" else [np.float64]))) * random.pick(1, 30)
    x = spoil(random, x.round() if random.chance(0.3) else x, [-np.inf])
    attributes = {"axis": None if x.ndim > 1 and random.chance() else random.axis(x.ndim)}
    return layer_trial(random, operator, [x], any_version(random, operator), attributes)
