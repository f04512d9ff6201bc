"""TFLite's operators that move elements, and those that make tensors from a description."""

import numpy as np
from tflite_helpers import Tensor, result

from .tflite_trials import ANY, broadcastable, indices, kind_of, maybe_constant, operator_trial, some_shape, type_number
from .trials import generates

EITHER = "int32 int32 int64"


def anything(random, least_rank=0, most_rank=5):
    kind, shape = kind_of(random, ANY), some_shape(random, least_rank, most_rank)
    return kind, shape, kind.tensor(random, shape)


def some_axes(random, rank):
    return [int(axis) - rank * random.chance() for axis in random.permutation(rank)[: random.between(0, rank)]]


@generates("tflite", "SHAPE", "RANK")
def shape_of(random, operator, folder):
    dtype = random.pick(np.int32, np.int64) if operator == "SHAPE" else np.int32
    options = {"outType": type_number(dtype)} if operator == "SHAPE" else {}
    return operator_trial(operator, [anything(random)[2]], result(dtype), **options)


@generates("tflite", "RESHAPE")
def reshape(random, operator, folder):
    kind, shape = kind_of(random, ANY), random.shape(0, 4, random.pick(0, 1), 3)
    target = [int(extent) for extent in random.permutation(shape)] + [1] * random.between(0, 1)
    if len(target) > 1 and random.chance():
        target[:2] = [target[0] * target[1]]
    if target and random.chance(0.7):
        target[random.axis(len(target))] = -1
    x = kind.tensor(random, shape)
    if random.chance(0.2):
        return operator_trial(operator, [x], kind.result(), newShape=target)
    return operator_trial(operator, [x, indices(random, target)], kind.result())


@generates("tflite", "SQUEEZE")
def squeeze(random, operator, folder):
    kind, shape = kind_of(random, ANY), random.shape(0, 5, 1, 2)
    axes = [axis for axis in some_axes(random, len(shape)) if shape[axis] == 1]
    axes += axes[: random.between(0, 1)]
    return operator_trial(operator, [kind.tensor(random, shape)], kind.result(), squeezeDims=axes)


@generates("tflite", "EXPAND_DIMS")
def expand_dims(random, operator, folder):
    kind, shape, x = anything(random)
    axis = random.axis(len(shape) + 1)
    return operator_trial(operator, [x, indices(random, random.pick(axis, [axis]), EITHER)], kind.result())


@generates("tflite", "TRANSPOSE")
def transpose(random, operator, folder):
    kind, shape, x = anything(random, 1, 6)
    order = [axis - len(shape) * random.chance(0.2) for axis in random.permutation(len(shape))]
    return operator_trial(operator, [x, indices(random, order)], kind.result())


@generates("tflite", "TILE")
def tile(random, operator, folder):
    kind, shape, x = anything(random, 0, 4)
    return operator_trial(
        operator, [x, indices(random, [random.pick(0, *[1, 2, 3] * 4) for _ in shape], EITHER)], kind.result()
    )


@generates("tflite", "BROADCAST_TO", "BROADCAST_ARGS")
def broadcast(random, operator, folder):
    kind, shape, dtype = kind_of(random, ANY), some_shape(random, 0, 6), random.pick("int32", "int64")
    if operator == "BROADCAST_ARGS":
        return operator_trial(
            operator,
            [indices(random, broadcastable(random, shape), dtype) for _ in "xy"],
            result(dtype=np.dtype(dtype)),
        )
    x = kind.tensor(random, broadcastable(random, shape))
    return operator_trial(operator, [x, indices(random, shape, dtype)], kind.result())


@generates("tflite", "SLICE")
def slice_(random, operator, folder):
    kind, shape, x = anything(random, 1)
    begin, dtype = [random.between(0, extent) // 2 for extent in shape], random.pick("int32", "int64")
    size = [random.pick(-1, random.between(min(1, n - at), n - at)) for at, n in zip(begin, shape, strict=True)]
    return operator_trial(operator, [x, indices(random, begin, dtype), indices(random, size, dtype)], kind.result())


@generates("tflite", "STRIDED_SLICE")
def strided_slice(random, operator, folder):
    kind, shape, x = anything(random, 1)
    entries = ["range" if random.chance(0.8) or not extent else "index" for extent in shape]
    entries = list(zip(entries, shape, strict=True))
    cut = random.between(0, len(shape))
    if random.chance(0.3):
        entries[cut : random.between(cut + 1, len(shape) + 1)] = [("ellipsis", 0)] * (cut < len(shape))
    elif random.chance(0.3):
        entries = entries[: max(cut, 1)]
    if random.chance(0.3):
        entries.insert(random.between(0, len(entries)), ("new", 0))

    def mask(wanted, share=1):
        return sum(1 << i for i, (name, _) in enumerate(entries) if name == wanted and random.chance(share))

    begin = [random.axis(n) if name == "index" else random.between(-n - 2, n + 2) for name, n in entries]
    end = [random.between(-n - 2, n + 2) for _, n in entries]
    strides = [random.pick(1, 1, 2, 3, -1, -2) if name == "range" else 1 for name, _ in entries]
    options = {"beginMask": mask("range", 0.4), "endMask": mask("range", 0.4), "shrinkAxisMask": mask("index")}
    options |= {"ellipsisMask": mask("ellipsis"), "newAxisMask": mask("new")}
    return operator_trial(
        operator, [x, *[indices(random, each) for each in (begin, end, strides)]], kind.result(), **options
    )


@generates("tflite", "STRIDED_SLICE")
def slice_by_offsets(random, operator, folder):
    """LiteRT sizes the result by the offsets alone, so they stay inside."""
    kind, shape = kind_of(random, ANY), random.shape(1, 4, 2, 7)
    begin, strides = [random.axis(extent) for extent in shape], [random.pick(1, 1, 2, -1) for _ in shape]
    open_begin = random.pick(0, random.between(0, 2 ** len(shape) - 1))
    sizes = []
    for axis, (at, stride, extent) in enumerate(zip(begin, strides, shape, strict=True)):
        at = (0 if stride > 0 else extent - 1) if open_begin >> axis & 1 else at % extent
        sizes.append(random.between(1, extent - at) if stride > 0 else -random.between(min(at, 1), at))
    inputs = [kind.tensor(random, shape), *[indices(random, each) for each in (begin, sizes, strides)]]
    # With constant strides, LiteRT reads the offsets before they are fed.
    inputs[2].is_constant |= inputs[3].is_constant
    dropped = random.pick(0, 1) if strides[0] == 1 else 0
    return operator_trial(operator, inputs, kind.result(), offset=True, beginMask=open_begin, shrinkAxisMask=dropped)


@generates("tflite", "CONCATENATION", "PACK")
def join(random, operator, folder):
    kind, shape, _ = anything(random, int(operator != "PACK"))
    axis, count = random.axis(len(shape) + (operator == "PACK")), random.between(1, 4)
    if operator == "PACK":
        parts = [maybe_constant(random, kind.tensor(random, shape)) for _ in range(count)]
        return operator_trial(operator, parts, kind.result(), axis=axis, valuesCount=count)
    parts, rescales = [], kind.dtype == np.uint8 and kind.scale is not None
    for _ in range(count):
        shape[axis] = random.between(0, 3)
        parts.append(maybe_constant(random, (kind.spanning(random, 4) if rescales else kind).tensor(random, shape)))
    return operator_trial(operator, parts, kind.result(), steps=int(rescales), axis=axis)


@generates("tflite", "SPLIT", "SPLIT_V", "UNPACK")
def split(random, operator, folder):
    kind, shape, _ = anything(random, 1)
    axis, count = random.axis(len(shape)), random.between(1, 3)
    sizes = [random.between(0, 3) for _ in range(count)] if operator == "SPLIT_V" else [random.between(1, 2)] * count
    shape[axis] = count if operator == "UNPACK" else sum(sizes)
    x, outputs = kind.tensor(random, shape), [kind.result()] * count
    if operator == "UNPACK":
        return operator_trial(operator, [x], outputs, num=count, axis=axis)
    if operator == "SPLIT":
        return operator_trial(operator, [indices(random, axis), x], outputs, numSplits=count)
    if random.chance():
        sizes[random.axis(count)] = -1
    return operator_trial(
        operator, [x, indices(random, sizes, EITHER), indices(random, axis)], outputs, numSplits=count
    )


@generates("tflite", "PAD", "PADV2", "MIRROR_PAD")
def pad(random, operator, folder):
    kind, shape, x = anything(random, 1)
    options = {"mode": random.between(0, 1)} if operator == "MIRROR_PAD" else {}
    amounts = [[random.between(0, max(n - 1 + options["mode"], 0) if options else 2) for _ in "ab"] for n in shape]
    fill = [maybe_constant(random, kind.tensor(random, random.pick([], [1])))] * (operator == "PADV2")
    return operator_trial(operator, [x, indices(random, amounts, EITHER), *fill], kind.result(), **options)


@generates("tflite", "REVERSE_V2")
def reverse(random, operator, folder):
    kind, shape, x = anything(random, 1)
    axes = some_axes(random, len(shape)) or [0]
    return operator_trial(operator, [x, indices(random, axes)], kind.result())


@generates("tflite", "REVERSE_SEQUENCE")
def reverse_sequence(random, operator, folder):
    kind, shape, x = anything(random, 2, 4)
    time, batch = (int(axis) for axis in random.permutation(len(shape))[:2])
    lengths = indices(random, random.integers(0, shape[time] + 1, shape[batch]), EITHER)
    return operator_trial(operator, [x, lengths], kind.result(), seqDim=time, batchDim=batch)


@generates("tflite", "SPACE_TO_DEPTH", "DEPTH_TO_SPACE")
def depth_and_space(random, operator, folder):
    kind, block = kind_of(random, ANY), random.between(1, 3)
    shape = np.multiply(random.shape(4, 4, 1, 3), [1, block, block, 1] if operator[0] == "S" else [1, 1, 1, block**2])
    return operator_trial(operator, [kind.tensor(random, shape)], kind.result(), blockSize=block)


@generates("tflite", "SPACE_TO_BATCH_ND", "BATCH_TO_SPACE_ND")
def batch_and_space(random, operator, folder):
    kind, block = kind_of(random, ANY), random.shape(1, 2, 1, 3)
    counts = [random.between(3, 5) for _ in block]
    margins = [[random.between(0, 1), random.between(0, 1)] for _ in block]
    shape = [random.between(1, 2) * int(np.prod(block)), *counts, random.between(1, 3)]
    if operator[0] == "S":
        shape[1:-1] = np.multiply(counts, block) - np.sum(margins, 1)
    return operator_trial(
        operator, [kind.tensor(random, shape), indices(random, block), indices(random, margins)], kind.result()
    )


@generates("tflite", "FILL")
def fill(random, operator, folder):
    kind, shape, _ = anything(random)
    value = maybe_constant(random, kind.tensor(random, []))
    return operator_trial(operator, [indices(random, shape, EITHER), value], kind.result())


@generates("tflite", "RANGE")
def range_(random, operator, folder):
    dtype = random.pick(np.float32, np.float32, np.int32, np.int64)
    step = random.pick(0.01, 0.1, 0.3, 0.7, 1e-3, 1 / 3) if dtype == np.float32 else random.between(1, 7)
    step, start = step * random.pick(1, -1), random.pick(0, 0, 1, -5, 100)
    limit = start + step * (random.pick(0, 3, 10, 100, 1000, random.between(0, 300)) + random.pick(0, 0, 0.5))
    inputs = [maybe_constant(random, Tensor(np.asarray(number).astype(dtype))) for number in (start, limit, step)]
    return operator_trial(operator, inputs, result(dtype), tolerance=0)


@generates("tflite", "ONE_HOT")
def one_hot(random, operator, folder):
    kind, shape = kind_of(random, "float32 int32 int64 int8 uint8 bool"), some_shape(random, 0, 3)
    inputs = [indices(random, random.integers(-2, 6, shape), EITHER), indices(random, random.between(0, 5))]
    inputs += [maybe_constant(random, kind.tensor(random, random.pick([], [1]))) for _ in range(2)]
    return operator_trial(operator, inputs, kind.result(), axis=random.between(-1, len(shape)))


@generates("tflite", "MATRIX_DIAG", "MATRIX_SET_DIAG")
def diagonal(random, operator, folder):
    kind, shape = kind_of(random, "float32 int32 int64 qint8 quint8"), random.shape(2, 4)
    inputs = [kind.tensor(random, shape), kind.tensor(random, [*shape[:-2], min(shape[-2:])])]
    return operator_trial(operator, inputs[operator == "MATRIX_DIAG" :], kind.result())
