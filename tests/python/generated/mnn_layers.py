"""MNN's normalizations, matrix products and recurrent layers."""

import numpy as np
from mnn_helpers import blob

from .mnn_trials import C4, PLAIN_LAYOUTS, image, ints, node_trial, numbers, tensor
from .trials import generates, without_peer

# MNN's sigmoid and tanh have about four digits.
APPROXIMATE = 2e-3

without_peer("mnn", "MNN's package has no kernel", "BatchNorm", "Dropout", "InstanceNorm", "Moments")


@generates("mnn", "Scale")
def scale(random, operator, folder):
    x = random.array(random.shape(2, 5, 1, 9))
    channels = x.shape[1]
    bias = random.pick(None, numbers(random, channels))
    fields = {"channels": channels, "scaleData": numbers(random, channels), "biasData": bias}
    return node_trial(random, folder, operator, [x], (operator, fields), C4)


@generates("mnn", "LayerNorm")
def layer_norm(random, operator, folder):
    x = random.array(random.shape(1, 5, 2))
    first = random.between(0, x.ndim - 1)
    last = random.pick(x.ndim, random.between(first + 1, x.ndim))
    axes = [axis - x.ndim for axis in range(first, last)] if random.chance() else list(range(first, last))
    fields = {"axis": axes, "epsilon": random.pick(1e-5, 0.1), "useRMSNorm": random.chance(0.3)}
    if random.chance(0.7):
        fields |= {name: numbers(random, *x.shape[first:last]) for name in ("gamma", "beta")}
    elif x.ndim > 1 and random.chance():
        fields |= {"axis": [-1], "group": x.shape[1]}
    layout = random.pick(*PLAIN_LAYOUTS)
    return node_trial(random, folder, operator, [x], (operator, fields), layout, tolerance=1e-3)


@generates("mnn", "Normalize")
def normalize(random, operator, folder):
    x = image(random, C4)
    fields = {"acrossSpatial": random.between(0, 1), "eps": 0.01, "scale": numbers(random, x.shape[1])}
    return node_trial(random, folder, operator, [x], (operator, fields), random.pick("NCHW", C4))


@generates("mnn", "LRN")
def local_response(random, operator, folder):
    fields = {"regionType": random.between(0, 1), "localSize": random.between(1, 5), "alpha": 0.7, "beta": 0.75}
    fields["bias"] = random.pick(None, 2)
    return node_trial(random, folder, operator, [image(random, C4)], (operator, fields), random.pick("NCHW", C4))


@generates("mnn", "Softmax")
def softmax(random, operator, folder):
    layout, x = tensor(random, 1, 5)
    options = ("Axis", {"axis": random.axis(x.ndim)})
    return node_trial(random, folder, operator, [random.array(x.shape) * 3], options, layout, tolerance=1e-3)


@generates("mnn", "CosineSimilarity")
def cosine_similarity(random, operator, folder):
    shape = random.shape(2, 4, 2)
    operands = [random.array(shape), random.array(shape), ints(1)]
    return node_trial(random, folder, operator, operands, constants=[2], tolerance=1e-3)


@generates("mnn", "MatMul", "BatchMatMul")
def matmul(random, operator, folder):
    rows, depth, columns = random.shape(3, 3, 1, 9)
    batch, flags = random.shape(0, 2, 1, 3), [random.chance(0.3), random.chance(0.3)]
    operands = []
    for matrix, is_transposed in zip(([rows, depth], [depth, columns]), flags, strict=True):
        own = [random.pick(1, extent) for extent in batch][random.between(0, len(batch)) :]
        shape = own + (matrix[::-1] if is_transposed else matrix)
        operands.append(random.array([depth] if not is_transposed and random.chance(0.15) else shape))
    if operator == "BatchMatMul":
        options = ("BatchMatMulParam", dict(zip(("adjX", "adjY"), flags, strict=True)))
    else:
        options = (operator, dict(zip(("transposeA", "transposeB"), flags, strict=True)))
        if operands[1].ndim > 1 and random.chance(0.3):
            operands.append(random.array([columns]))
    return node_trial(random, folder, operator, operands, options, random.pick(*PLAIN_LAYOUTS))


@generates("mnn", "InnerProduct")
def inner_product(random, operator, folder):
    # MNN adds the bias to the first row alone, and gives no extent to the axes after the second.
    depth, filters = random.shape(2, 2, 1, 9)
    fields = {"outputCount": filters, "biasTerm": 1, "axis": 1, "weightSize": depth * filters}
    fields |= {"weight": numbers(random, filters, depth), "bias": numbers(random, filters)}
    return node_trial(random, folder, operator, [random.array([1, depth])], (operator, fields))


@generates("mnn", "Det")
def determinant(random, operator, folder):
    size = random.between(1, 5)
    return node_trial(random, folder, operator, [random.array([*random.shape(0, 2), size, size])], tolerance=1e-3)


@generates("mnn", "Stft")
def stft(random, operator, folder):
    length = random.between(2, 20)
    signal = random.array([random.between(1, 2), length + random.between(0, 30), 1])
    operands = [signal, ints(random.between(1, 7)), random.array([length])]
    return node_trial(random, folder, operator, operands, ("StftParam", {"abs": random.chance()}), tolerance=1e-3)


@generates("mnn", "Attention")
def attention(random, operator, folder):
    length, shared, size = random.between(1, 9), random.between(1, 2), random.pick(8, 16, 32)
    heads = shared * random.between(1, 3)
    operands = [random.array([1, length, count, size]) for count in (heads, shared, shared)]
    if random.chance():
        operands.append(random.array([1, 1, length, length]))
    # Only MNN's engine for language models passes attnScale on to the kernel.
    options = ("AttentionParam", {"kv_cache": False})
    return node_trial(random, folder, operator, operands, options, tolerance=APPROXIMATE)


def sequence(random):
    """The steps, and the sizes of the batch, the features, the state and the directions."""
    steps = random.array(random.shape(3, 3, 1, 4))
    return steps, *steps.shape[1:], random.between(1, 6), random.between(1, 2)


@generates("mnn", "LSTM", "RNN")
def layer(random, operator, folder):
    steps, batch, features, width, directions = sequence(random)
    gates, states = (4 * width, 2) if operator == "LSTM" else (width, 1)
    shapes = [[gates, features], [gates, width], [gates], *[[batch, width]] * random.pick(0, states)]
    operands = [steps, *(random.array([directions, *shape]) / 2 for shape in shapes)]
    options = ("LSTM", {"outputCount": width})
    return node_trial(random, folder, operator, operands, options, outputs=1 + states, tolerance=APPROXIMATE)


@generates("mnn", "LSTM")
def caffe_lstm(random, operator, folder):
    steps, _, features, width, _ = sequence(random)
    sizes = {"weightI": features * width * 4, "weightH": width * width * 4, "bias": width * 4}
    if random.chance():
        sizes = {"weightI": sum(sizes.values()) + width * 4}
    fields = {name: blob(numbers(random, size)) for name, size in sizes.items()}
    fields |= {"outputCount": width, "clippingThreshold": random.pick(0, 5)}
    return node_trial(random, folder, operator, [steps[:, :, None]], (operator, fields), tolerance=APPROXIMATE)


@generates("mnn", "RNNSequenceGRU")
def gru(random, operator, folder):
    steps, batch, features, width, directions = sequence(random)
    rows = features + width
    shapes = [[rows, 2 * width], [1, 2 * width], [rows, width], [1, width], [1, 3 * width]] * directions
    shapes += random.pick([], [[directions, batch, width]])
    outputs = random.between(1, 3 - directions)
    fields = {"numUnits": width, "isBidirectionalRNN": directions == 2, "linearBeforeReset": random.chance()}
    # MNN gives the last state for only one direction.
    fields["keepAllOutputs"] = outputs == 2 or directions == 2 or random.chance()
    operands = [steps, *(random.array(shape) / 2 for shape in shapes)]
    return node_trial(random, folder, operator, operands, ("RNNParam", fields), outputs=outputs, tolerance=APPROXIMATE)


@generates("mnn", "LSTMBlockCell")
def lstm_cell(random, operator, folder):
    _, batch, features, width, _ = sequence(random)
    shapes = [[batch, features], *[[batch, width]] * 2, [features + width, 4 * width], *[[width]] * 3, [4 * width]]
    fields = {"cell_clip": random.pick(-1, 0.5), "forget_bias": random.pick(0, 1), "use_peephole": random.chance()}
    # MNN takes the first weight of each peephole for all.
    operands = [random.array(shape) if shape != [width] else np.full(shape, random.normal()) for shape in shapes]
    return node_trial(random, folder, operator, operands, (operator, fields), outputs=7, tolerance=APPROXIMATE)
