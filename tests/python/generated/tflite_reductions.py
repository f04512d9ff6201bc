"""TFLite's reductions, normalisations and searches."""

import numpy as np
from flatbuffers import flexbuffers
from tflite_helpers import Tensor, const, result

from .tflite_elementwise import unit_range
from .tflite_trials import (
    ANY,
    NUMBERS,
    REAL,
    Kind,
    indices,
    kind_of,
    maybe_constant,
    operator_trial,
    some_shape,
    steps_for,
    type_number,
    with_special_values,
)
from .trials import generates


@generates("tflite", "MEAN", "SUM", "REDUCE_PROD", "REDUCE_MAX", "REDUCE_MIN", "REDUCE_ALL", "REDUCE_ANY")
def reduce(random, operator, folder):
    kind = kind_of(random, "bool" if operator in ("REDUCE_ALL", "REDUCE_ANY") else NUMBERS)
    shape = some_shape(random, 0, 3 if operator == "REDUCE_PROD" else 5)
    axes = [random.axis(len(shape)) for _ in range(random.between(0, len(shape)))]
    axes = axes[0] if len(axes) == 1 and random.chance() else axes
    x = kind.tensor(random, shape, *((-1.2, 1.2) if operator == "REDUCE_PROD" else ()))
    count = np.prod([shape[axis] for axis in {axis % len(shape) for axis in np.atleast_1d(axes)}])
    # LiteRT does not rescale a product of fewer than two factors, or an empty sum. The mean of no integers is not
    # defined, and the extremes of no floats are infinite only in its delegate.
    is_unsound = {"REDUCE_PROD": kind.scale and count < 2, "MEAN": not kind.is_float and count == 0}
    is_unsound["SUM"] = kind.scale and count == 0
    is_unsound |= dict.fromkeys(["REDUCE_MAX", "REDUCE_MIN"], kind.is_float and count == 0)
    if is_unsound.get(operator):
        return reduce(random, operator, folder)
    out = kind.spanning(random, 20 if operator == "SUM" else 3) if operator in ("MEAN", "SUM", "REDUCE_PROD") else kind
    steps = steps_for(kind) * (out is not kind)
    return operator_trial(operator, [x, indices(random, axes)], out.result(), steps=steps, keepDims=random.chance())


@generates("tflite", "ARG_MAX", "ARG_MIN")
def arg_reduce(random, operator, folder):
    kind, shape = kind_of(random, f"{NUMBERS} bool"), random.shape(1, 4, 1, random.pick(4, 20))
    x = with_special_values(random, kind.tensor(random, shape), (np.inf, -np.inf, 3, -3))
    axis, dtype = random.axis(len(shape)), random.pick(np.int32, np.int64)
    inputs = [x, indices(random, random.pick(axis, [axis]), "int32 int64")]
    return operator_trial(operator, inputs, result(dtype), outputType=type_number(dtype))


@generates("tflite", "CUMSUM")
def cumsum(random, operator, folder):
    kind, shape = kind_of(random, "float32 int32 int64"), some_shape(random, 1)
    inputs = [kind.tensor(random, shape), indices(random, random.axis(len(shape)))]
    return operator_trial(operator, inputs, kind.result(), exclusive=random.chance(), reverse=random.chance())


@generates("tflite", "SOFTMAX", "LOG_SOFTMAX")
def softmax(random, operator, folder):
    kind = kind_of(random, REAL)
    x = kind.tensor(random, [*some_shape(random, 0, 3), random.pick(1, 3, 10, 40)])
    if operator == "SOFTMAX":
        out = unit_range(kind, 0)
        if kind.dtype.itemsize == 1 and random.chance(0.3):
            out = Kind(np.dtype(np.int16), 1 / 65536, -32768)
        return operator_trial(
            operator, [x], out.result(), steps=steps_for(out, kind.dtype == np.int16), beta=random.pick(1.0, 0.5, 2.5)
        )
    out = kind if kind.is_float else Kind(kind.dtype, 16 / 256, np.iinfo(kind.dtype).max)
    return operator_trial(operator, [x], out.result(), steps=steps_for(out))


@generates("tflite", "L2_NORMALIZATION")
def l2_norm(random, operator, folder):
    kind = kind_of(random, "float32 float32 qint8 quint8")
    x = kind.tensor(random, random.shape(1, 4))
    if kind.is_float:
        x.data *= np.float32(random.pick(1, 1, 0, 1e-7))
    return operator_trial(
        operator, [x], unit_range(kind, -1).result(), steps=steps_for(kind), fusedActivationFunction=0
    )


@generates("tflite", "LOCAL_RESPONSE_NORMALIZATION")
def local_response(random, operator, folder):
    options = {"radius": random.between(0, 6), "bias": random.uniform(0.5, 2), "alpha": random.uniform(0, 1)}
    x = Tensor(random.array(random.shape(4, 4)))
    return operator_trial(operator, [x], result(), beta=random.pick(0.5, 0.75, 1.0), **options)


@generates("tflite", "TOPK_V2")
def top_k(random, operator, folder):
    kind, shape = kind_of(random, NUMBERS), [*some_shape(random, 0, 2), random.pick(1, 4, 30)]
    x = with_special_values(random, kind.tensor(random, shape), (np.inf, -np.inf, 3, -3))
    inputs = [x, indices(random, random.between(0, shape[-1]), "int16 int32")]
    return operator_trial(operator, inputs, [kind.result(), result(random.pick(np.int16, np.int32))])


@generates("tflite", "WHERE")
def where(random, operator, folder):
    kind = kind_of(random, "bool bool float32 int8 uint8 int32 uint32 int64")
    x = with_special_values(random, kind.tensor(random, some_shape(random), -2, 2))
    return operator_trial(operator, [maybe_constant(random, x)], result(np.int64))


@generates("tflite", "UNIQUE")
def unique(random, operator, folder):
    kind, dtype = kind_of(random, ANY), random.pick(np.int32, np.int64)
    x = kind.holding(random.integers(0, 6, random.between(0, 12)))
    return operator_trial(operator, [x], [kind.result(), result(dtype)], idxOutType=type_number(dtype))


@generates("tflite", "BUCKETIZE")
def bucketize(random, operator, folder):
    x = with_special_values(random, kind_of(random, "float32 float64 int32 int64").tensor(random, some_shape(random)))
    boundaries = np.sort(random.integers(-6, 7, random.between(1, 5)) / 2).tolist()
    return operator_trial(operator, [x], result(np.int32), boundaries=boundaries)


@generates("tflite", "NON_MAX_SUPPRESSION_V4", "NON_MAX_SUPPRESSION_V5")
def suppression(random, operator, folder):
    count, is_soft = random.between(0, 20), operator.endswith("5")
    corners = random.array([count, 2])
    boxes = np.concatenate([corners, corners + random.array([count, 2], low=-0.5, high=3)], 1)
    numbers = [random.uniform(0.05, 0.9), random.uniform(0, 0.5), random.pick(0, 0.3)][: 2 + is_soft]
    inputs = [Tensor(boxes), Tensor(random.array([count], low=0, high=1)), const(random.between(0, 12))]
    inputs += [maybe_constant(random, Tensor(np.asarray(number, np.float32))) for number in numbers]
    return operator_trial(operator, inputs, [np.int32, *[np.float32] * is_soft, np.int32])


@generates("tflite", "custom.TFLite_Detection_PostProcess")
def detection(random, operator, folder):
    boxes, classes, is_regular = random.between(30, 50), random.between(1, 4), random.chance()
    # LiteRT leaves the slots that it does not fill as it finds them, so these settings fill them all.
    options = {"num_classes": classes, "max_detections": random.between(1, 4), "use_regular_nms": is_regular}
    options |= {"max_classes_per_detection": 1 if is_regular else random.between(1, classes)}
    options |= {"detections_per_class": random.between(4, 9), "nms_score_threshold": random.uniform(0, 0.3)}
    options |= {"nms_iou_threshold": random.uniform(0.3, 0.9)}
    options |= {f"{name}_scale": random.uniform(4, 10) for name in "yxhw"}
    columns = classes + random.between(0, 1)
    scores = random.permutation(boxes * columns).reshape(1, boxes, columns)
    codes = [random.array([1, boxes, random.pick(4, 4, 6)], np.uint8), scores, random.array([boxes, 4], np.uint8, 40)]
    inputs = [
        Tensor(x.astype(np.uint8), scale=scale, zero=zero)
        for x, scale, zero in zip(codes, (0.02, 1 / scores.size, 0.004), (128, 0, 0), strict=True)
    ]
    if random.chance():
        inputs = [Tensor((x.data.astype(np.float32) - x.zero) * np.float32(x.scale)) for x in inputs]
    return operator_trial(operator, inputs, [np.float32] * 4, custom=flexbuffers.Dumps(options))
