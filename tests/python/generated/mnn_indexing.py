"""MNN's operators that read or write at indices, find them, or combine elements along axes."""

import numpy as np

from .mnn_trials import C4, PLAIN_LAYOUTS, distinct, floats, ints, node_trial, tensor
from .trials import generates


@generates("mnn", "Gather", "GatherV2")
def gather(random, operator, folder):
    layout, x = tensor(random, layouts=PLAIN_LAYOUTS)
    axis = random.between(1 - x.ndim, x.ndim - 1)
    operands, options = random.pick(([ints(axis)], None), ([], ("Axis", {"axis": axis})), ([], ("Gather", {"axis": 1})))
    length = x.shape[axis if operands or options[0] == "Axis" else 0]
    indices = random.array(random.shape(0, 2), np.int32, 0, length - 1)
    # With anything before the axis, MNN reads a negative index from the row before.
    if axis == 0 and random.chance():
        indices = np.where(random.array(indices.shape, bool), indices, -1)
    return node_trial(random, folder, operator, [x, indices, *operands], options, layout, constants=[2])


@generates("mnn", "GatherElements")
def gather_elements(random, operator, folder):
    layout, x = tensor(random, layouts=PLAIN_LAYOUTS)
    axis = random.axis(x.ndim)
    indices = random.array([random.between(1, extent) for extent in x.shape], np.int32, 0, x.shape[axis] - 1)
    return node_trial(random, folder, operator, [x, indices, ints(axis)], layout=layout, constants=[2])


def coordinates(random, shape, count):
    """Different places in a tensor of this shape, as rows."""
    places = random.permutation(int(np.prod(shape)))[:count]
    return ints(np.stack(np.unravel_index(places, shape), -1))


@generates("mnn", "GatherND")
def gather_nd(random, operator, folder):
    layout, x = tensor(random, layouts=PLAIN_LAYOUTS)
    indices = coordinates(random, x.shape[: random.between(1, x.ndim)], random.between(1, 6))
    return node_trial(random, folder, operator, [x, random.pick(indices, indices[0], indices[None])], layout=layout)


def combination(random):
    return "BinaryOp", {"opType": random.pick("ADD", "SUB", "MUL")}


@generates("mnn", "ScatterNd")
def scatter_nd(random, operator, folder):
    x = random.array(random.shape(1))
    depth = random.pick(1, x.ndim)  # For any other, MNN miscounts the elements of an update.
    indices = coordinates(random, x.shape[:depth], random.between(1, 6))
    operands = [indices, random.array([len(indices), *x.shape[depth:]]), ints(x.shape), *random.pick([], [x])]
    return node_trial(random, folder, operator, operands, random.pick(None, combination(random)))


@generates("mnn", "ScatterElements")
def scatter_elements(random, operator, folder):
    x = random.array(random.shape(1))
    axis = random.axis(x.ndim)
    indices = ints(np.argsort(random.array(x.shape), axis))[tuple(slice(random.between(1, n)) for n in x.shape)]
    updates = random.array(random.pick(indices.shape, [indices.size]))
    return node_trial(random, folder, operator, [x, indices, updates, ints(axis)], combination(random), constants=[3])


@generates("mnn", "OneHot")
def one_hot(random, operator, folder):
    indices, depth = random.array(random.shape(0, 3), np.int32, -2, 5), ints(random.between(1, 5))
    on, off = random.array([2, *random.pick([], [1])], random.pick(np.float32, np.int32))
    options = ("OneHotParam", {"axis": random.pick(None, random.axis(indices.ndim + 1))})
    return node_trial(random, folder, operator, [indices, depth, on, off], options, random.pick(*PLAIN_LAYOUTS))


@generates("mnn", "MatrixBandPart")
def band_part(random, operator, folder):
    return node_trial(random, folder, operator, [random.array(random.shape(2)), *random.array([2], np.int32, -1, 4)])


@generates("mnn", "Where")
def where(random, operator, folder):
    layout, x = tensor(random, layouts=PLAIN_LAYOUTS)
    return node_trial(random, folder, operator, [x], ("Extra", {}), layout)


@generates("mnn", "Unique")
def unique(random, operator, folder):
    x = random.array(random.shape(1, 2), np.int32, -3, 3)
    return node_trial(random, folder, operator, [x], outputs=random.between(1, 4))


@generates("mnn", "SetDiff1D")
def set_difference(random, operator, folder):
    operands = [random.array([random.between(1, most)], np.int32, 0, 6) for most in (9, 3)]
    return node_trial(random, folder, operator, operands)


@generates("mnn", "UnravelIndex")
def unravel_index(random, operator, folder):
    shape = random.shape(1)
    positions = random.array(random.shape(0, 1), np.int32, 0, np.prod(shape) - 1)
    return node_trial(random, folder, operator, [positions, ints(shape)])


@generates("mnn", "Reduction")
def reduction(random, operator, folder):
    layout, x = tensor(random)
    names = ["SUM", "MEAN", "MAXIMUM", "MINIMUM", "PROD"]
    name = random.pick(*names, *(["ANY", "ALL"] if x.dtype == np.int32 else []))
    if x.dtype == np.int32 and name in ("ANY", "ALL", "PROD"):
        x = np.abs(np.sign(x))
    axes = [int(axis) - random.pick(0, x.ndim) for axis in random.permutation(x.ndim)[: random.between(1, x.ndim)]]
    axes += [x.ndim] * random.chance(0.1)
    stored, operands = random.pick((axes, []), (None, [ints(axes)]), (None, []))
    fields = {"operation": name, "dim": stored, "keepDims": random.chance(), "coeff": random.pick(0, 1)}
    return node_trial(random, folder, operator, [x, *operands], ("ReductionParam", fields), layout)


@generates("mnn", "ArgMax", "ArgMin")
def arg_reduce(random, operator, folder):
    layout, x = tensor(random, layouts=PLAIN_LAYOUTS)
    fields = {"axis": random.axis(x.ndim), "topK": random.between(0, 1)}
    return node_trial(random, folder, operator, [floats(np.round(x))], ("ArgMax", fields), layout)


@generates("mnn", "ArgMax")
def caffe_ranking(random, operator, folder):
    shape = random.pick([1, 9, 1, 1], [1, 3, 7, 1], [1, 2, 3, 6])
    fields = {"topK": random.between(1, 4), "outMaxVal": random.between(0, 1), "softmaxThreshold": random.between(0, 1)}
    return node_trial(random, folder, operator, [distinct(random, shape) + 0.01], ("ArgMax", fields), C4)


@generates("mnn", "TopKV2")
def top_k(random, operator, folder):
    layout, x = tensor(random, layouts=PLAIN_LAYOUTS)
    x = (distinct(random, x.shape) * 4).astype(x.dtype)  # MNN's order of ties is arbitrary.
    axis = random.pick(-1, random.axis(x.ndim))
    operands = [x, ints(random.between(1, x.shape[axis])), *([ints(axis)] if axis != -1 else [])]
    options = random.pick(None, (operator, {"largest": random.chance(), "sorted": random.chance()}))
    return node_trial(random, folder, operator, operands, options, layout, 2)


@generates("mnn", "CumSum", "CumProd")
def cumulate(random, operator, folder):
    x = random.array(random.shape(1))
    axis = random.axis(x.ndim)
    if operator == "CumProd":
        return node_trial(random, folder, operator, [x], ("Axis", {"axis": axis}))
    fields = {"exclusive": random.chance(), "reverse": random.chance()}
    return node_trial(random, folder, operator, [x, ints(axis)], (operator, fields))


@generates("mnn", "Segment")
def segment_mean(random, operator, folder):
    x = random.array(random.shape(1, 3))
    segments = np.cumsum([0, *random.array([len(x) - 1], np.int32, 0, 1)])
    return node_trial(random, folder, operator, [x, ints(segments)])
