"""MNN's operators that move elements."""

import numpy as np
from mnn_helpers import blob

from .mnn_trials import C4, LAYOUTS, PLAIN_LAYOUTS, image, ints, node_trial, other_layout, tensor
from .trials import generates


def replaced(shape, axis, extent):
    shape = list(shape)
    shape[axis] = extent
    return shape


def some_axes(random, rank):
    return [int(axis) - random.pick(0, rank) for axis in random.permutation(rank)[: random.between(1, rank)]]


@generates("mnn", "ConvertTensor")
def convert(random, operator, folder):
    layout, x = tensor(random, 2, 5)
    fields = {"source": random.pick(*LAYOUTS), "dest": other_layout(random, layout, x)}
    return node_trial(random, folder, operator, [x], ("TensorConvertInfo", fields), layout)


@generates("mnn", "Shape")
def shape(random, operator, folder):
    layout, x = tensor(random, 1, 5)
    # MNN reports four extents for any packed tensor.
    x = image(random, layout) if layout == C4 else x
    fields = {"hasStart": random.chance(), "start": random.between(-6, 1), "hasEnd": random.chance(), "end": -1}
    return node_trial(random, folder, operator, [x], random.pick(None, ("ShapeParam", fields)), layout)


@generates("mnn", "Reshape")
def reshape(random, operator, folder):
    layout, x = tensor(random, 1, 5)
    order = random.pick(*PLAIN_LAYOUTS)
    if layout == C4 and order == "NHWC":
        x = image(random, layout)
    target = [int(extent) for extent in random.permutation(x.shape)]
    if (layout != C4 or order == "NCHW") and random.chance():
        target = [*target[:-2], int(np.prod(target[-2:])), *[1] * random.between(0, 2)]
    if target[0] == len(x) and random.chance():
        target[0] = 0
    if random.chance():
        target[random.axis(len(target))] = -1
    if random.chance():
        return node_trial(random, folder, operator, [x], (operator, {"dims": target, "dimType": order}), layout)
    return node_trial(random, folder, operator, [x, ints(target)], (operator, {"dimType": order}), layout)


@generates("mnn", "Flatten")
def flatten(random, operator, folder):
    layout, x = tensor(random, 2, 5)
    # MNN misplaces the axes that follow the last one to be joined.
    fields = {"axis": random.axis(x.ndim), "endAxis": random.pick(0, -1, x.ndim - 1)}
    return node_trial(random, folder, operator, [x], (operator, fields), layout)


@generates("mnn", "Squeeze", "Unsqueeze")
def squeeze(random, operator, folder):
    layout, x = tensor(random)
    axes = some_axes(random, x.ndim)
    if operator == "Squeeze":
        x = x[tuple(slice(1 if i in axes or i - x.ndim in axes else None) for i in range(x.ndim))]
        axes = random.pick(axes, axes, None)
    else:
        axes = [axis % x.ndim for axis in axes[:2]] if random.chance() else [-1]
    if axes and random.chance():
        return node_trial(random, folder, operator, [x, ints(axes)], ("SqueezeParam", {}), layout)
    return node_trial(random, folder, operator, [x], ("SqueezeParam", {"squeezeDims": axes}), layout)


@generates("mnn", "ExpandDims")
def expand_dims(random, operator, folder):
    layout, x = tensor(random, 0)
    more = random.pick([], [ints(random.axis(x.ndim + 1))], [ints([0])])
    return node_trial(random, folder, operator, [x, *more], (operator, {"axis": random.axis(x.ndim + 1)}), layout)


@generates("mnn", "Permute", "Transpose")
def transpose(random, operator, folder):
    layout, x = tensor(random, 1, 6)
    order = random.permutation(x.ndim).tolist()
    if operator == "Transpose":
        return node_trial(random, folder, operator, [x, ints(order)], (operator, {"Tperm": "DT_INT32"}), layout)
    longer = [*order, *range(x.ndim, 4)]  # Caffe's converter names four axes.
    return node_trial(random, folder, operator, [x], (operator, {"dims": random.pick(order, longer, None)}), layout)


@generates("mnn", "BroadcastTo")
def broadcast(random, operator, folder):
    layout, x = tensor(random, 0)
    target = [random.between(1, 3) if extent == 1 else random.pick(1, extent) for extent in x.shape]
    target = random.pick([*random.shape(1, 2), *target], target or [1], target[1:] or [1])
    if x.ndim == 1 and random.chance():
        operands = [x, ints([len(x), *random.shape(1, 3)])]
        return node_trial(random, folder, operator, operands, ("Axis", {"axis": 1}), layout)
    return node_trial(random, folder, operator, [x, ints(target)], layout=layout)


@generates("mnn", "Tile")
def tile(random, operator, folder):
    layout, x = tensor(random)
    repeats = random.array([x.ndim + random.pick(0, 0, 1)], np.int32, 1, 3)
    return node_trial(random, folder, operator, [x, repeats], layout=layout)


@generates("mnn", "DepthToSpace", "SpaceToDepth")
def depth_blocks(random, operator, folder):
    layout, size = random.pick(*LAYOUTS), random.between(1, 3)
    channels, extents = random.between(1, 3), random.shape(2, 2, 1, 3)
    if operator == "DepthToSpace":
        x = image(random, layout, channels * size * size, extents)
    else:
        x = image(random, layout, channels, [extent * size for extent in extents])
    fields = {"blockSize": size, "mode": random.pick("DCR", "CRD")}
    return node_trial(random, folder, operator, [x], ("DepthSpaceParam", fields), layout)


@generates("mnn", "SpaceToBatchND", "BatchToSpaceND")
def batch_blocks(random, operator, folder):
    layout, block = random.pick(*LAYOUTS), ints(random.shape(2, 2, 1, 3))
    # MNN reads out of bounds if there is padding before an axis, and mixes the images of a batch in NHWC.
    pads, extents = random.array([2, 2], np.int32, 0, 2) * ints([0, 1]), ints(random.shape(2, 2, 3, 4))
    batch = 1 if layout == "NHWC" else random.between(1, 2)
    if operator == "SpaceToBatchND":
        x = image(random, layout, size=(extents * block - pads.sum(1)).tolist(), batch=batch)
    else:
        x = image(random, layout, size=extents.tolist(), batch=int(block.prod()) * batch)
    if random.chance():
        return node_trial(random, folder, operator, [x, block, pads], layout=layout)
    fields = {"blockShape": blob(block), "padding": blob(pads)}
    return node_trial(random, folder, operator, [x], ("SpaceBatch", fields), layout)


@generates("mnn", "Concat")
def concat(random, operator, folder):
    layout, x = tensor(random)
    axis = random.axis(x.ndim)
    if layout != C4 and axis >= 0 and random.chance(0.3):
        others = [random.array(replaced(x.shape, axis, 2), x.dtype, -9, 9)]
        x = x[..., None]
    else:
        others = [random.array(replaced(x.shape, axis, n), x.dtype, -9, 9) for n in random.shape(0, 3, 0)]
    return node_trial(random, folder, operator, [x, *others], ("Axis", {"axis": axis}), layout)


@generates("mnn", "Pack")
def pack(random, operator, folder):
    layout, x = tensor(random, 0)
    others = [random.array(x.shape, x.dtype, -9, 9) for _ in range(random.between(0, 3))]
    others = [other[None] if layout != C4 and random.chance(0.2) else other for other in others]
    return node_trial(random, folder, operator, [x, *others], ("PackParam", {"axis": random.axis(x.ndim + 1)}), layout)


@generates("mnn", "Unpack")
def unpack(random, operator, folder):
    layout, x = tensor(random)
    axis = random.axis(x.ndim)
    count = random.between(1, x.shape[axis])
    return node_trial(random, folder, operator, [x], ("Axis", {"axis": axis}), layout, count)


@generates("mnn", "Slice")
def split(random, operator, folder):
    layout, x = tensor(random)
    axis, sizes = random.axis(x.ndim), random.shape(2, 3, 1, 3)
    source = random.pick("CAFFE", "TENSORFLOW", "TFLITE", "ONNX", "TORCH")
    points, operands = np.cumsum(sizes)[:-1].tolist(), []
    if source != "CAFFE" and random.chance():
        points = replaced(sizes, random.axis(len(sizes)), -1) if random.chance() else sizes
        points, operands = random.pick((points, []), (None, [ints(points)]))
    elif source != "CAFFE":
        sizes = [sizes[0]] * len(sizes)
        points = random.pick(None, [sizes[0] if source == "TORCH" else len(sizes)])
    x = random.array(replaced(x.shape, axis, sum(sizes) + random.pick(0, 0, 1)), x.dtype, -9, 9)
    fields = {"axis": axis, "slicePoints": points, "sourceType": source}
    return node_trial(random, folder, operator, [x, *operands], (operator, fields), layout, len(sizes))


@generates("mnn", "SliceTf")
def block(random, operator, folder):
    layout, x = tensor(random, 1, 5)
    begin = [random.axis(extent) for extent in x.shape]
    size = [random.pick(-1, random.between(1, n - at % n)) for at, n in zip(begin, x.shape, strict=True)]
    unread = [1] * random.pick(0, 0, 1)
    operands = [x, ints(begin + unread), ints(size + unread)]
    return node_trial(random, folder, operator, operands, (operator, {"T": "DT_FLOAT"}), layout)


def slice_of(random, shape, axis):
    """A start, an end and a step that select something."""
    extent = shape[axis]
    low, step = random.between(0, extent - 1), random.pick(1, 1, 2, 3)
    high = random.between(low + 1, extent)
    # MNN steps backwards only along the last of three axes at most, and limits the end to the rank.
    if 0 < low <= len(shape) <= 3 and axis in (-1, len(shape) - 1) and random.chance():
        return high - 1, low - 1, -step
    return low - random.pick(0, extent), random.pick(high - extent or 2**31 - 1, high), step


@generates("mnn", "StridedSlice")
def strided_slice(random, operator, folder):
    layout, x = tensor(random, 1, 5)
    if random.chance():
        axes = some_axes(random, x.ndim)
        starts, ends, steps = ints([slice_of(random, x.shape, axis) for axis in axes]).T
        operands = [x, starts, ends, ints(axes), steps][: 5 if (steps != 1).any() else random.between(4, 5)]
        return node_trial(random, folder, operator, operands, ("StridedSliceParam", {"fromType": 1}), layout)
    count = random.between(1, x.ndim)
    starts, ends, steps = ints([slice_of(random, x.shape, axis) for axis in range(count)]).T
    fields = {name: random.between(0, 2**count - 1) for name in ("beginMask", "endMask")}
    fields["shrinkAxisMask"] = random.pick(0, random.between(0, 2**count - 1)) & ~fields["beginMask"]
    steps = np.where(fields["shrinkAxisMask"] >> np.arange(count) & 1, 1, steps)
    if random.chance(0.3):
        name = random.pick("newAxisMask", *(["ellipsisMask"] if count < x.ndim else []))
        starts, ends, steps = (np.append(part, 1) for part in (starts, ends, steps))
        fields[name] = 1 << count
    return node_trial(random, folder, operator, [x, starts, ends, steps], ("StridedSliceParam", fields), layout)


@generates("mnn", "Crop")
def crop(random, operator, folder):
    layout, x = tensor(random, 2, least=3)
    axis = random.between(0, x.ndim - 1)
    offsets = random.shape(*[random.pick(1, x.ndim - axis)] * 2, 0, 1)
    model = random.array([random.between(1, extent - 1) for extent in x.shape])
    return node_trial(random, folder, operator, [x, model], (operator, {"axis": axis, "offset": offsets}), layout)


@generates("mnn", "Padding")
def padding(random, operator, folder):
    layout, x = tensor(random, least=3)
    mode = random.pick("CONSTANT", "CONSTANT", "REFLECT", "SYMMETRIC", "EDGE")
    pads = random.array([x.ndim + random.pick(0, 0, 1), 2], np.int32, 0, 2)
    if x.ndim == 4:
        pads[0] = 0  # MNN leaves parts unwritten if it pads four axes.
    operands = [x, pads.ravel() if x.ndim == 2 or random.chance() else pads]
    if mode == "CONSTANT" and random.chance():
        operands.append(random.array(random.pick([], [1]), x.dtype, -9, 9))
    return node_trial(random, folder, operator, operands, ("PadParam", {"mode": mode}), layout)


@generates("mnn", "Reverse")
def reverse(random, operator, folder):
    layout, x = tensor(random)
    axis = ints(random.between(0, x.ndim - 1)).reshape(random.pick([], [1]))
    return node_trial(random, folder, operator, [x, axis], layout=layout)


@generates("mnn", "ReverseSequence")
def reverse_sequence(random, operator, folder):
    layout, x = tensor(random, 2, layouts=PLAIN_LAYOUTS)
    batch, time = random.permutation(x.ndim)[:2].tolist()
    # MNN does not copy the steps beyond a row's length.
    lengths = ints([x.shape[time]] * x.shape[batch])
    options = ("ReverseSequenceParam", {"batchDim": batch, "seqDim": time})
    return node_trial(random, folder, operator, [x, lengths], options, layout)


@generates("mnn", "Raster")
def raster(random, operator, folder):
    size = random.shape(3, 3, 1, 3)
    count, order = int(np.prod(size)), random.permutation(3)
    dense = [size[1] * size[2], size[2], 1]
    strides = [int(np.prod([size[j] for j in order[list(order).index(i) + 1 :]])) for i in range(3)]
    operands = [random.array([count + 2]) for _ in range(random.between(1, 3))]
    regions = [n for i in range(len(operands)) for n in (random.between(0, 2), *strides, i * count, *dense, *size)]
    lists = {"shape": [len(operands) + random.between(0, 1), count], "region": regions}
    attributes = [{"key": key, "list": {"i": values}} for key, values in lists.items()]
    attributes += random.pick([], [{"key": "code", "i": 2}, {"key": "bits", "i": 32}, {"key": "format", "i": 0}])
    return node_trial(random, folder, operator, operands, ("Extra", {"attr": attributes}))
