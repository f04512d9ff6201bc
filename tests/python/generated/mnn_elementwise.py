"""MNN's elementwise operators, and those that make a tensor from little."""

import numpy as np
from mnn_helpers import blob, declare, graph, op

from .mnn_trials import C4, PLAIN_LAYOUTS, floats, image, ints, net_trial, node_trial, numbers, other_layout, tensor
from .trials import generates, without_peer

# MNN's exponential, and the functions that are made of it, have about four digits.
APPROXIMATE = 1e-3
DOMAINS = {
    **dict.fromkeys(["SQRT", "RSQRT", "LOG", "LOG1P", "RECIPROCAL"], (0.01, 9)),
    **dict.fromkeys(["ASIN", "ACOS", "ATANH", "ERFINV", "TAN"], (-0.99, 0.99)),
    "ACOSH": (1, 9),
    **dict.fromkeys(["ABS", "NEG", "SQUARE", "SIGN", "FLOOR", "CEIL", "ROUND", "EXP", "SIN", "COS", "ATAN"], (-6, 6)),
    **dict.fromkeys(["BNLL", "SINH", "ASINH", "COSH", "ERF", "ERFC", "EXPM1", "SIGMOID", "TANH", "SILU"], (-6, 6)),
    **dict.fromkeys(["HARDSWISH", "GELU", "GELU_STANDARD"], (-6, 6)),
}
ARITHMETIC = ["ADD", "SUB", "MUL", "REALDIV", "MINIMUM", "MAXIMUM", "FLOORDIV", "FLOORMOD", "MOD", "SquaredDifference"]
COMPARISONS = ["GREATER", "GREATER_EQUAL", "LESS", "LESS_EQUAL", "EQUAL", "NOTEQUAL"]
ON_BITS = ["BITWISE_AND", "BITWISE_OR", "BITWISE_XOR", "LOGICALOR", "LOGICALXOR", "LEFTSHIFT", "RIGHTSHIFT"]


def broadcasting(random, shape):
    return [random.pick(1, extent, extent) for extent in shape][random.pick(0, 0, random.between(0, len(shape))) :]


@generates("mnn", "UnaryOp")
def unary(random, operator, folder):
    layout, x = tensor(random, 0)
    name = random.pick(*DOMAINS) if x.dtype == np.float32 else random.pick("ABS", "NEG", "SQUARE", "SIGN")
    x = random.array(x.shape, x.dtype, *DOMAINS[name])
    if name in ("FLOOR", "CEIL", "ROUND", "SIGN") and x.dtype == np.float32:
        x = floats(np.round(x * 4) / 4)
    return node_trial(random, folder, operator, [x], (operator, {"opType": name}), layout, tolerance=APPROXIMATE)


@generates("mnn", "BinaryOp")
def binary(random, operator, folder):
    layout, whole = tensor(random, 0, 5)
    is_float = whole.dtype == np.float32
    name = random.pick(*ARITHMETIC, *COMPARISONS, "POW", *(["ATAN2", "MUL_SILU"] if is_float else ON_BITS))
    shapes = [broadcasting(random, whole.shape) for _ in range(2)]
    if name == "MUL_SILU":
        shapes = [whole.shape] * 2
    x, y = (random.array(shape, np.int32, -9, 9) for shape in shapes)
    if name in ("REALDIV", "FLOORDIV", "FLOORMOD", "MOD"):
        y = np.where(y == 0, 4, y)
    if name in ("POW", "LEFTSHIFT", "RIGHTSHIFT"):
        y = np.abs(y)
    if is_float:
        # In LESS and in a broadcast, MNN compares the bits of floats as integers, which reverses negative ones.
        is_positive = name in ("POW", "LESS") or (name in COMPARISONS and x.shape != y.shape)
        x, y = (np.abs(x) if is_positive else x) / 4, y / 2
    fields = {"opType": name, "activationType": random.pick(0, 0, 1) if name != "MUL_SILU" else 0}
    return node_trial(random, folder, operator, [x, y], (operator, fields), layout, tolerance=APPROXIMATE)


@generates("mnn", "Eltwise")
def eltwise(random, operator, folder):
    layout, x = tensor(random)
    operands = [random.array(x.shape) for _ in range(random.between(2, 4))]
    fields = {"type": random.pick("PROD", "SUM", "MAXIMUM", "SUB"), "coeff": random.pick(None, None, [1, 0])}
    if fields["coeff"]:
        operands, fields["type"] = operands[:2], "SUM"
    return node_trial(random, folder, operator, operands, (operator, fields), layout)


@generates("mnn", "ReLU", "ReLU6", "ELU", "Selu", "Threshold", "Sigmoid", "TanH")
def activation(random, operator, folder):
    layout, x = tensor(random, 0)
    options = {
        "ReLU": random.pick(None, ("Relu", {"slope": random.pick(0, 0.1, -2, 3)})),
        "ReLU6": random.pick(None, ("Relu6", {"minValue": random.pick(None, -1), "maxValue": random.pick(None, 0.5)})),
        "ELU": ("ELU", {"alpha": random.pick(None, 1, -0.3)}),
        "Selu": ("Selu", {"alpha": 1.6, "scale": random.pick(1.05, -2)}),
        "Threshold": ("ELU", {"alpha": random.pick(None, 0.5)}),
    }.get(operator)
    x = random.array(x.shape) * 4
    return node_trial(random, folder, operator, [x], options, layout, tolerance=APPROXIMATE)


@generates("mnn", "PReLU")
def prelu(random, operator, folder):
    x = random.array(random.shape(2, 5, 1, 9))
    count = random.pick(1, x.shape[1], x.shape[1])
    fields = {"slopeCount": count, "slope": numbers(random, count)}
    return node_trial(random, folder, operator, [x], ("PRelu", fields), C4)


@generates("mnn", "SpatialProduct")
def spatial_product(random, operator, folder):
    x = image(random, C4)
    return node_trial(random, folder, operator, [x, random.array([len(x), 1, *x.shape[2:]])], layout=C4)


@generates("mnn", "Select")
def select(random, operator, folder):
    layout, x = tensor(random, 0, layouts=PLAIN_LAYOUTS)
    condition = random.array(broadcasting(random, x.shape), np.int32, -1, 1)
    # MNN forgets to broadcast the last operand, unless it has one element or the one before is broadcast too.
    other = random.pick(random.array(x.shape, x.dtype, -9, 9), np.ones((), x.dtype), ints(0))
    return node_trial(random, folder, operator, [condition, x, other], layout=layout)


@generates("mnn", "Cast", "CastLike")
def cast(random, operator, folder):
    layout, x = tensor(random, 0)
    dtype = random.pick(np.float32, np.int32, np.uint8)
    x = random.array(x.shape, dtype, 0, 100) if random.chance() else (x * 9).astype(x.dtype)
    if operator == "CastLike":
        return node_trial(random, folder, operator, [x, random.pick(ints([1]), floats(1))], layout=layout)
    to = random.pick("DT_FLOAT", "DT_DOUBLE", "DT_INT32", "DT_INT64", "DT_BOOL", "DT_UINT8")
    x = np.abs(x) if to == "DT_UINT8" else x
    # MNN only widens bytes that it casts to bool.
    x = np.sign(x) if to == "DT_BOOL" and x.dtype == np.uint8 else x
    return node_trial(random, folder, operator, [x], ("CastParam", {"srcT": "DT_FLOAT", "dstT": to}), layout)


@generates("mnn", "Const", "TrainableParam", "Input")
def stored_tensors(random, operator, folder):
    layout, x = tensor(random, 0, 5)
    fields = blob(x, layout)
    if "float32s" in fields and random.chance(0.3):
        halves = np.array(fields.pop("float32s"), np.float16).view(np.uint8)
        fields |= {"dataType": "DT_HALF", "uint8s": halves.tolist()}
    target = other_layout(random, layout, x)
    ops = [declare(0, x, layout), op(operator.replace("Input", "Const"), [], [1], "Blob", **fields)]
    ops += [op("ConvertTensor", [i], [i + 2], "TensorConvertInfo", dest=target) for i in (0, 1)]
    net = graph([*ops, op("Const", [], [4], "Blob", **blob(x))], [2, 3])
    if random.chance():
        del net["outputName"]
    return net_trial(folder, net, {"t0": x})


@generates("mnn", "Fill")
def fill(random, operator, folder):
    value = random.array(random.pick([], [1], [2]), random.pick(np.float32, np.int32))
    return node_trial(random, folder, operator, [ints(random.shape(1)), value], random.pick(None, (operator, {})))


@generates("mnn", "ZerosLike", "Identity", "Size", "Rank")
def plain(random, operator, folder):
    layout, x = tensor(random, 0)
    return node_trial(random, folder, operator, [x], layout=layout)


@generates("mnn", "EyeLike")
def eye_like(random, operator, folder):
    layout, x = tensor(random, 2, 3, PLAIN_LAYOUTS)
    return node_trial(random, folder, operator, [x, ints(random.between(-6, 6))], layout=layout, constants=[1])


@generates("mnn", "Range")
def ranges(random, operator, folder):
    start, step = random.between(-9, 9), random.pick(1, 2, 3, 7, -1, -3)
    bounds = ints([start, start + step * random.between(1, 30) + random.pick(0, 0, 1), step])
    if random.chance(0.7):
        bounds = floats(bounds / random.pick(10, 3, 100))
    operands = [bound.reshape(random.pick([], [1])) for bound in bounds]
    return node_trial(random, folder, operator, operands, random.pick(None, (operator, {"Tidx": "DT_INT32"})))


@generates("mnn", "LinSpace")
def linspace(random, operator, folder):
    return node_trial(random, folder, operator, [*random.array([2]), ints(random.between(1, 20))])


without_peer("mnn", "the numbers are random", "RandomNormal", "RandomUniform")
