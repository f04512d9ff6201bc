"""ONNX's operators that rearrange elements, or ask about shapes."""

import numpy as np

from .onnx_general_trials import BFLOAT16, any_shape, broadcastable, general_trial, pick_opset, pick_type
from .onnx_reduction import FLAG, some_axes
from .trials import generates

INT64 = np.iinfo(np.int64)


def operand(random, operator, least_rank=0, most_rank=4):
    opset = pick_opset(random, operator)
    return opset, random.array(any_shape(random, least_rank, most_rank), pick_type(random, operator, opset))


def listed_trial(random, operator, x, opset, inputs_since, lists, attributes=None, **node):
    """The lists of integers are attributes in the older versions, and inputs in the newer."""
    if opset < inputs_since:
        return general_trial(random, operator, [x], opset, lists | (attributes or {}), **node)
    inputs = [None if values is None else np.int64(values) for values in lists.values()]
    return general_trial(random, operator, [x, *inputs], opset, attributes, **node)


@generates("onnx", "Identity", "Shape", "Size", "Flatten", "Transpose")
def one_operand(random, operator, _):
    opset, x = operand(random, operator)
    attributes = {}
    if operator == "Shape" and opset >= 15:
        attributes = {name: random.pick(None, random.between(-6, 6)) for name in ("start", "end")}
    if operator == "Flatten":
        attributes["axis"] = random.pick(None if x.ndim else 0, random.between(-x.ndim if opset >= 11 else 0, x.ndim))
    if operator == "Transpose":
        attributes["perm"] = random.pick(None, random.permutation(x.ndim).tolist())
    return general_trial(random, operator, [x], opset, attributes)


@generates("onnx", "Reshape")
def reshape(random, operator, _):
    opset, x = operand(random, operator)
    target = [1] * random.between(0 if x.size == 1 else 1, 4)
    for extent in x.shape if target else ():
        target[random.axis(len(target))] *= extent
    allow_zero = random.pick(*FLAG) if opset >= 14 else None
    if not allow_zero:
        target = [0 if x.shape[i : i + 1] == (n,) and random.chance() else n for i, n in enumerate(target)]
    if target and random.chance():
        target[random.axis(len(target))] = -1
    return general_trial(random, operator, [x, np.int64(target)], opset, {"allowzero": allow_zero})


@generates("onnx", "Squeeze", "Unsqueeze")
def squeeze(random, operator, _):
    opset, x = operand(random, operator, 0, 3)
    rank = x.ndim + random.between(1, 2)
    axes = [int(axis) - random.pick(0, rank) * (opset >= 11) for axis in random.permutation(rank)[x.ndim :]]
    if operator == "Squeeze":
        # To ONNX's evaluator, which runs bfloat16, an empty list is not the same as none.
        x, axes = np.expand_dims(x, axes), random.pick(None, None if x.dtype == BFLOAT16 else [], axes, axes[:1])
    return listed_trial(random, operator, x, opset, 13, {"axes": axes})


@generates("onnx", "Concat")
def concat(random, operator, _):
    opset, x = operand(random, operator, 1)
    axis, shape, inputs = random.axis(x.ndim), list(x.shape), [x]
    for _ in range(random.between(0, 3)):
        shape[axis] = random.between(0, 3)
        inputs.append(random.array(shape, x.dtype))
    return general_trial(random, operator, inputs, opset, {"axis": axis})


@generates("onnx", "Split")
def split(random, operator, _):
    opset, x = operand(random, operator, 1)
    axis, count = random.pick(None, random.axis(x.ndim)), random.between(1, 4)
    length = x.shape[axis or 0]
    sizes = np.diff([0, *sorted(random.integers(0, length + 1, count - 1)), length]).tolist()
    if random.chance() and (opset >= 18 or length % count == 0):
        sizes = None
    attributes = {"axis": axis, "num_outputs": count if opset >= 18 and sizes is None else None}
    return listed_trial(random, operator, x, opset, 13, {"split": sizes}, attributes, outputs=count)


def slice_bounds(random, count):
    far = (INT64.min, INT64.max, -(2**31), 2**31 - 1)
    return [random.pick(*far) if random.chance(0.2) else random.between(-6, 6) for _ in range(count)]


@generates("onnx", "Slice")
def strided_slice(random, operator, _):
    opset, x = operand(random, operator, 1)
    axes = some_axes(random, x.ndim, 1)
    starts, ends = slice_bounds(random, len(axes)), slice_bounds(random, len(axes))
    axes = random.pick(None, axes, axes)
    if opset < 10:
        return general_trial(random, operator, [x], opset, {"starts": starts, "ends": ends, "axes": axes})
    steps = random.pick(None, [random.pick(1, 2, 3, -1, -1, -2, 100, -100) for _ in starts])
    if steps:  # Going backwards, ONNX Runtime takes the greatest integer for the front, against the specification.
        ends = [100 if step < 0 and end > 100 else end for step, end in zip(steps, ends, strict=True)]
    dtype = random.pick(np.int32, np.int64)
    limits = np.iinfo(dtype)
    lists = [None if v is None else dtype(np.clip(v, limits.min, limits.max)) for v in (starts, ends, axes, steps)]
    return general_trial(random, operator, [x, *lists], opset)


@generates("onnx", "Expand", "Tile")
def repeat(random, operator, _):
    opset, x = operand(random, operator)
    if operator == "Tile":
        return general_trial(random, operator, [x, np.int64([random.pick(0, 1, 1, 2, 2, 3) for _ in x.shape])], opset)
    inputs = [random.array(broadcastable(random, list(x.shape)), x.dtype), np.int64(broadcastable(random, x.shape))]
    return general_trial(random, operator, inputs, opset)


@generates("onnx", "Pad")
def pad(random, operator, _):
    opset, x = operand(random, operator, 1)
    mode = random.pick(None, "constant", "edge", "reflect", *["wrap"] * (opset >= 19))
    axes = some_axes(random, x.ndim, 1) if opset >= 18 and random.chance() else None
    lowest = random.pick(0, 0, -1)
    pads = [random.between(lowest, random.pick(1, 2, 7)) for _ in range(2 * len(axes or x.shape))]
    if opset < 11:
        return general_trial(
            random, operator, [x], opset, {"mode": mode, "pads": pads, "value": random.pick(None, 1.5)}
        )
    inputs = [x, np.int64(pads), random.pick(None, random.array([], x.dtype))]
    inputs += [random.pick(np.int32, np.int64)(axes)] if axes else []
    return general_trial(random, operator, inputs, opset, {"mode": mode})


@generates("onnx", "CenterCropPad")
def center_crop_pad(random, operator, _):
    opset, x = operand(random, operator, 1)
    axes = random.pick(None, some_axes(random, x.ndim, 1))
    target = random.array([len(axes or x.shape)], np.int64, 1, 7)
    return general_trial(random, operator, [x, target], opset, {"axes": axes})


@generates("onnx", "Trilu")
def trilu(random, operator, _):
    opset, x = operand(random, operator, 2)
    diagonal = random.pick([], [np.int64(random.between(-5, 5))], [np.int64(random.pick(-1000, 1000))])
    return general_trial(random, operator, [x, *diagonal], opset, {"upper": random.pick(*FLAG)})


@generates("onnx", "DepthToSpace", "SpaceToDepth")
def blocks(random, operator, _):
    opset, block, is_deep = pick_opset(random, operator), random.between(1, 3), operator == "DepthToSpace"
    shape = np.multiply(random.shape(4, 4, most=3), [1, block**2, 1, 1] if is_deep else [1, 1, block, block])
    mode = random.pick(None, "DCR", "CRD") if opset >= (11 if is_deep else 28) else None
    x = random.array(shape, pick_type(random, operator, opset))
    return general_trial(random, operator, [x], opset, {"blocksize": block, "mode": mode})


@generates("onnx", "ReverseSequence")
def reverse_sequence(random, operator, _):
    opset, x = operand(random, operator, 2)
    batch, time = random.pick((None, None), (1, 0), (0, 1))
    lengths = random.array([x.shape[1 - (time or 0)]], np.int64, 0, x.shape[time or 0])
    return general_trial(random, operator, [x, lengths], opset, {"batch_axis": batch, "time_axis": time})


@generates("onnx", "Pack", "Unpack")
def packing(random, operator, _):
    bits, (radix, size) = random.between(1, 8), random.pick((3, 5), (2, 62), (3, 39), (256, 7), (5, 3), (7, 1))
    attributes = {"radix": radix, "group_size": size}
    if random.chance():
        attributes, radix, size = {"bits": bits}, 2**bits, 1
    shape, word = any_shape(random, 1, 3), random.pick(np.uint8, np.uint32)
    attributes["axis"] = axis = random.axis(len(shape))
    if operator == "Pack":
        attributes["output_type"] = random.pick(None, 2, 12)
        return general_trial(random, operator, [random.array(shape, np.uint8, 0, radix - 1)], 29, attributes)
    # Each row is one long number, which holds its groups side by side.
    count, width, word_bits = shape.pop(axis), (radix**size - 1).bit_length(), np.iinfo(word).bits
    groups = -(-count // size)
    words = np.zeros([*shape, -(-groups * width // word_bits)], word)
    for row in np.ndindex(*shape):
        number = sum(int(random.integers(radix**size)) << (group * width) for group in range(groups))
        words[row] = np.frombuffer(number.to_bytes(words[row].nbytes, "little"), word)
    return general_trial(random, operator, [np.moveaxis(words, -1, axis), np.int64(count)], 29, attributes)
