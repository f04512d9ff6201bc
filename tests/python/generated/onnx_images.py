"""ONNX's resampling and detection."""

import numpy as np

from .onnx_layer_trials import any_version, batch, float_type, layer_trial, spoil, with_weights_of_zero
from .trials import generates

# Few of these are exact in float32, so the coordinates land just beside whole numbers and halves.
SCALES = [0.3, 1 / 3, 0.5, 0.6, 0.7, 0.9, 1, 1.1, 1.2, 1.5, 1.7, 2, 7 / 3, 3, 3.3]
COORDINATES = [None, "half_pixel", "pytorch_half_pixel", "asymmetric", "align_corners", "tf_crop_and_resize"]


def resizable(random, mode):
    """A tensor, and the axes along which ONNX Runtime can resize it."""
    layouts = [(2, [0, 1]), (4, [2, 3]), (4, [2, 3]), (4, [1, 2])]
    if mode != "cubic":
        layouts += [(3, [2]), (3, [0, 1, 2]), (5, [2, 3, 4])]
    if mode in (None, "nearest"):
        layouts += [(1, [0]), (4, [0, 1, 2, 3])]
    rank, axes = random.pick(*layouts)
    shape = [random.between(1, 30 if len(axes) < 3 else 6) if i in axes else random.between(1, 2) for i in range(rank)]
    dtype = float_type(random, random.pick(np.uint8, np.int8, np.int32))
    x = random.array(shape, dtype, -1000, 1000)
    # At an edge, cubic taps of both signs fall on one pixel, and their order decides what an infinity becomes.
    return spoil(random, x, [np.nan] if mode == "cubic" else [np.inf, -np.inf, np.nan]), axes


def resize_trial(random, operator, inputs, opset, attributes):
    blends = attributes["mode"] in ("linear", "cubic")
    # ONNX Runtime truncates blended integers, where the reference and Redpoll round.
    return with_weights_of_zero(layer_trial(random, operator, inputs, opset, attributes, steps=2 if blends else 0))


@generates("onnx", "Resize", "Upsample")
def first_resize(random, operator, _):
    opset, mode = 10 if operator == "Resize" else random.pick(7, 9), random.pick(None, "nearest", "linear")
    x, axes = resizable(random, mode)
    scales = np.ones(x.ndim, np.float32)
    scales[axes] = random.choice([s for s in SCALES if s >= 1 or operator == "Resize"], len(axes))
    keep_resizing(x, scales, axes)
    inputs, attributes = ([x], {"scales": scales.tolist()}) if opset == 7 else ([x, scales], {})
    return resize_trial(random, operator, inputs, opset, attributes | {"mode": mode})


def keep_resizing(x, scales, axes):
    """ONNX Runtime copies a tensor whose shape stays the same, whatever the scales are."""
    if np.all(np.floor(scales * np.float32(x.shape)) == x.shape):
        scales[axes[0]] = 2


@generates("onnx", "Resize")
def resize(random, operator, _):
    opset, mode = any_version(random, operator, 11), random.pick(None, "nearest", "linear", "cubic")
    x, axes = resizable(random, mode)
    by_version = {11: ["tf_half_pixel_for_nn"], 19: ["half_pixel_symmetric"] * 2}
    coordinates = random.pick(*COORDINATES, *by_version.get(opset, []))
    attributes = {"mode": mode, "coordinate_transformation_mode": coordinates}
    if mode in (None, "nearest"):
        attributes["nearest_mode"] = random.pick(None, "round_prefer_floor", "round_prefer_ceil", "floor", "ceil")
    # With both a region and antialiasing, ONNX Runtime takes every image for channels-first.
    elif opset >= 18 and (coordinates != "tf_crop_and_resize" or axes[-1] == x.ndim - 1):
        attributes["antialias"] = random.pick(None, 0, 1)
    if mode == "cubic" or attributes.get("antialias"):
        attributes |= {"cubic_coeff_a": random.pick(None, -0.5), "exclude_outside": random.pick(None, 0, 1)}

    scales, sizes = np.ones(x.ndim, np.float32), np.array(x.shape)
    scales[axes] = random.choice(SCALES, len(axes))
    keep_resizing(x, scales, axes)
    sizes[axes] = [random.pick(1, random.between(1, 2 * n + 3), random.between(1, 2 * n + 3)) for n in sizes[axes]]
    region = np.array([[0] * x.ndim, [1] * x.ndim], np.float32)
    if coordinates == "tf_crop_and_resize" or attributes.get("antialias"):
        # Here ONNX Runtime leaves even a single axis as it is, if its length stays the same.
        scales[axes] = np.where(np.floor(scales * np.float32(x.shape)) == x.shape, 2, scales)[axes]
        sizes[axes] += sizes[axes] == np.array(x.shape)[axes]
    if (attributes.get("antialias") or mode == "cubic") and x.itemsize == 1:
        x = x % 64 + 32  # ONNX Runtime would clamp to the range of uint8, and do so after each axis.
    if coordinates == "tf_crop_and_resize":
        region[:, axes] = random.integers(-2, 13, (2, len(axes))) / 10
        attributes["extrapolation_value"] = random.pick(None, 7.0)
    by_scales = random.chance()
    if opset >= 18 and random.chance():
        axes = random.permutation(axes)
        policy = None if by_scales else random.pick(None, "stretch", "not_larger", "not_smaller")
        # To keep the aspect ratio, ONNX Runtime overlooks an axis that is counted from the end.
        from_end = random.random(len(axes)) < (0.3 if policy in (None, "stretch") else 0)
        attributes |= {"axes": (axes - x.ndim * from_end).tolist(), "keep_aspect_ratio_policy": policy}
        scales, sizes, region = scales[axes], sizes[axes], region[:, axes]
    absent = np.zeros(0, np.float32) if opset == 11 or random.chance(0.3) else None
    inputs = [x, region.ravel() if coordinates == "tf_crop_and_resize" else absent]
    inputs += [scales] if by_scales else [absent, sizes]
    return resize_trial(random, operator, inputs, opset, attributes)


@generates("onnx", "GridSample")
def grid_sample(random, operator, _):
    opset, rows = any_version(random, operator), batch(random)
    rank, dtype = (2, float_type(random)) if opset < 20 else (random.pick(2, 2, 3), float_type(random, np.float64))
    x = spoil(random, random.array([rows, random.between(1, 3), *random.shape(rank, rank, 1, 11)], dtype))
    grid = random.uniform(-1, 1, [rows, *random.shape(rank, rank), rank]) * random.pick(1, 1.5, 5)
    steps = random.pick(1 << 20, 10, x.shape[-1], max(x.shape[-1] - 1, 1))  # Onto pixels, and halfway between them.
    modes = ["bilinear", "bicubic"] if opset < 20 else ["linear", "cubic"]
    attributes = {
        "mode": random.pick(None, "nearest", "nearest", *modes),
        "padding_mode": random.pick(None, "zeros", "border", "reflection"),
        "align_corners": random.pick(None, 0, 1),
    }
    inputs = [x, (np.round(grid * steps) / steps).astype(dtype)]
    return with_weights_of_zero(layer_trial(random, operator, inputs, opset, attributes))


@generates("onnx", "AffineGrid")
def affine_grid(random, operator, _):
    rows, rank = random.between(1, 3), random.between(2, 3)
    inputs = [random.array([rows, rank, rank + 1], float_type(random, np.float64))]
    aligns = random.pick(None, 0, 1)
    # To align the corners of a single pixel, ONNX Runtime divides by zero.
    inputs.append(np.array([rows, 3, *random.shape(rank, rank, 2 if aligns else 1)]))
    return layer_trial(random, operator, inputs, 20, {"align_corners": aligns})


def regions_in(random, x, scale):
    """Rows of (x1, y1, x2, y2), some of them beyond the image or inside out, on a grid that makes ties."""
    steps = random.pick(1, 2, 10)
    corners = random.uniform(-0.3, 1.3, (random.between(0, 5), 2, 2)) * x.shape[:1:-1] / (scale or 1)
    corners = np.round(corners * steps) / steps
    return (np.sort(corners, 1) if random.chance(0.8) else corners).reshape(-1, 4).astype(x.dtype)


@generates("onnx", "RoiAlign")
def roi_align(random, operator, _):
    opset, scale = any_version(random, operator, newest=21), random.pick(None, 0.5, 0.1, 1 / 3)
    x = random.array([2, random.between(1, 3), *random.shape(2, 2, 1, 12)], float_type(random, np.float64))
    regions = regions_in(random, x, scale)
    attributes = {
        "mode": random.pick(None, "avg", "max"),
        "output_height": random.pick(None, 2, 3),
        "output_width": random.pick(None, 2, 5),
        "sampling_ratio": random.pick(None, 0, 1, 2),
        "spatial_scale": scale,
    }
    if opset >= 16:
        attributes["coordinate_transformation_mode"] = random.pick(None, "half_pixel", "output_half_pixel")
    inputs = [x if attributes["mode"] == "max" else spoil(random, x), regions, random.integers(0, 2, len(regions))]
    return with_weights_of_zero(layer_trial(random, operator, inputs, opset, attributes))


@generates("onnx", "MaxRoiPool")
def max_roi_pool(random, operator, _):
    scale = random.pick(None, 0.5, 0.1, 1 / 3)
    x = random.array([2, random.between(1, 3), *random.shape(2, 2, 1, 20)], float_type(random))
    regions = regions_in(random, x, scale)
    regions = np.concatenate([random.integers(0, 2, (len(regions), 1)).astype(x.dtype), regions], 1)
    attributes = {"pooled_shape": random.shape(2, 2, 1, 7), "spatial_scale": scale}
    return layer_trial(random, operator, [spoil(random, x, [np.inf]), regions], 21, attributes)


@generates("onnx", "NonMaxSuppression")
def non_max_suppression(random, operator, _):
    rows, count, steps = random.between(1, 2), random.between(0, 24), random.pick(4, 10, 1000)
    boxes = np.float32(random.integers(-1, steps, (rows, count, 4)) / steps)
    scores = np.float32(random.integers(-2, steps, (rows, random.between(1, 3), count)) / steps)
    shape = random.pick([], [1])
    inputs = [
        boxes,
        spoil(random, scores, [np.inf, -np.inf]),
        random.pick(None, *(np.full(shape, n) for n in (0, -1, 3, 3, 100, 100, 100, 2**62))),
        random.pick(None, *(np.full(shape, x, np.float32) for x in (0, 0.2, 0.25, 0.5, 1))),
        random.pick(None, *(np.full(shape, x, np.float32) for x in (0, 0.3, 0.5))),
    ]
    attributes = {"center_point_box": random.pick(None, 0, 1)}
    return layer_trial(random, operator, inputs, any_version(random, operator), attributes)
