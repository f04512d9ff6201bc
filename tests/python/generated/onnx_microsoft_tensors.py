"""The operators of com.microsoft that exporters write where ONNX has, or had, none."""

import numpy as np

from .onnx_microsoft_fused import maybe, microsoft, tolerance_of
from .onnx_trials import node_trial

f16, f32, f64, i32, i64 = np.float16, np.float32, np.float64, np.int32, np.int64


def any_type(random):
    return random.pick(f32, f16, f64, i64, np.uint8, bool)


@microsoft("CDist")
def distances(random, operator, folder):
    dtype, (m, n, size) = random.pick(f32, f64), random.shape(3, 3, random.pick(0, 1, 1, 1), 9)
    attributes = {"metric": random.pick(None, "euclidean", "sqeuclidean")}
    return node_trial(random, operator, [random.array([rows, size], dtype) for rows in (m, n)], attributes=attributes)


@microsoft("Inverse")
def inverse(random, operator, folder):
    dtype, size = random.pick(f32, f64, f16), random.between(1, 6)
    x = random.array([*random.shape(0, 2), size, size]) / 4 + 3 * random.permutation(np.eye(size))
    return node_trial(random, operator, [x.astype(dtype)], tolerance=tolerance_of(dtype))


@microsoft("Trilu")
def trilu(random, operator, folder):
    x = random.array(random.shape(2, 4), random.pick(f32, f64, i64))
    inputs = [x, maybe(random, random.array(random.pick([], [1]), i64, -6, 6))]
    return node_trial(random, operator, inputs, attributes={"upper": random.pick(None, 0, 1)})


@microsoft("Range")
def numbers(random, operator, folder):
    dtype, shape = random.pick(f32, f64, np.int16, i32, i64), random.pick([], [1])
    unit = random.pick(1, 0.1, 0.25) if dtype in (f32, f64) else 1
    bounds = [random.between(-20, 20), random.between(-20, 20), random.pick(-3, -1, 1, 2, 7)][: random.pick(2, 3, 3)]
    return node_trial(random, operator, [np.full(shape, bound * unit, dtype) for bound in bounds])


@microsoft("ExpandDims")
def expand_dims(random, operator, folder):
    x = random.array(random.shape(), any_type(random))
    return node_trial(random, operator, [x, i32(random.axis(x.ndim + 1))])


@microsoft("Pad")
def pad(random, operator, folder):
    x, mode = random.array(random.shape(1, 4, 3)), random.pick(None, "constant", "reflect", "edge")
    pads = random.array(random.pick([2 * x.ndim], [1, 2 * x.ndim]), i64, -1 if mode in (None, "constant") else 0, 2)
    inputs = [x, pads, maybe(random, random.array(random.pick([], [1])))]
    return node_trial(random, operator, inputs, attributes={"mode": mode})


@microsoft("GatherND")
def gather_tuples(random, operator, folder):
    x = random.array(random.shape(1, 4, 3), any_type(random))
    indices = random.array([*random.shape(0, 2), random.between(1, x.ndim)], random.pick(i32, i64), -3, 2)
    return node_trial(random, operator, [x, indices])


@microsoft("Unique")
def unique(random, operator, folder):
    return node_trial(random, operator, [random.array(random.between(0, 20), i32, -3, 3).astype(f32)], 3)


@microsoft("UnfoldTensor")
def unfold(random, operator, folder):
    x = random.array(random.shape(1, 4, 3, 7), random.pick(f32, f64, i32, i64))
    attributes = {
        "size": random.between(1, 3),
        "step": random.pick(None, 1, 2, 5),
        "dim": maybe(random, random.axis(x.ndim)),
    }
    return node_trial(random, operator, [x], attributes=attributes)


@microsoft("GridSample")
def grid_sample(random, operator, folder):
    x = random.array(random.shape(4, 4))
    grid = random.array([len(x), *random.shape(2, 2), 2], f32, -1.5, 1.5)
    attributes = {"mode": random.pick(None, "bilinear", "nearest", "bicubic"), "align_corners": random.pick(None, 0, 1)}
    attributes["padding_mode"] = random.pick(None, "zeros", "border", "reflection")
    return node_trial(random, operator, [x, grid], attributes=attributes)


@microsoft("CropAndResize")
def crop_and_resize(random, operator, folder):
    x, count = random.array(random.shape(4, 4, 1, 9)), random.between(0, 4)
    boxes = random.pick(random.array([count, 4], f32, -0.2, 1.2), random.array([count, 4], i32, 0, 4).astype(f32) / 4)
    inputs = [x, boxes, random.array(count, i32, 0, len(x) - 1), random.array(2, i32, 1, 9)]
    attributes = {"mode": random.pick(None, "bilinear", "nearest"), "extrapolation_value": maybe(random, 7.0)}
    return node_trial(random, operator, inputs, attributes=attributes)
