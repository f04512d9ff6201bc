"""ONNX's operators that make a tensor from nothing, or by chance."""

from functools import partial

import numpy as np
from onnx import helper, numpy_helper

from .onnx_general_trials import any_shape, general_trial, is_float, pick_opset, pick_type, reference, type_code
from .trials import generates

DRAWS = 6000


@generates("onnx", "Constant")
def constant(random, operator, _):
    opset = pick_opset(random, operator, 9)
    x = random.array(any_shape(random), random.pick(np.float32, np.float16, np.float64, np.int64, np.uint8, bool))
    forms = [{"value": numpy_helper.from_array(x)}]
    if opset >= 12:
        forms += [
            {"value_int": random.between(-9, 9)},
            {"value_ints": random.array(random.shape(1, 1), np.int64).tolist()},
        ]
        forms += [{"value_float": random.normal()}, {"value_floats": random.array(random.shape(1, 1)).tolist()}]
        dense = random.array(random.shape(1)).clip(0)
        places = random.pick(np.flatnonzero(dense), np.argwhere(dense))
        parts = numpy_helper.from_array(dense[dense != 0], "values"), numpy_helper.from_array(places)
        forms.append({"sparse_value": helper.make_sparse_tensor(*parts, dense.shape)})
    return general_trial(random, operator, [], opset, random.pick(*forms))


@generates("onnx", "ConstantOfShape")
def constant_of_shape(random, operator, _):
    value = random.array([1], random.pick(np.float32, np.float16, np.float64, np.int64, np.uint64, np.int8, bool))
    attributes = {"value": random.pick(None, numpy_helper.from_array(value))}
    return general_trial(random, operator, [np.int64(any_shape(random))], pick_opset(random, operator), attributes)


@generates("onnx", "Range")
def ranges(random, operator, _):
    """Tenths make lengths that hang on a rounding."""
    opset = pick_opset(random, operator)
    dtype = pick_type(random, operator, opset)
    start, step = random.between(-20, 20), random.pick(1, 1, 2, 3, 7, -1, -3)
    limit = start + step * random.between(-2, 30) + random.pick(0, 0, 1)
    inputs = [np.asarray(x / 10 if is_float(dtype) else x, dtype) for x in (start, limit, step)]
    return general_trial(random, operator, inputs, opset, {"stash_type": random.pick(None, 1) if opset >= 27 else None})


@generates("onnx", "EyeLike")
def eye_like(random, operator, _):
    opset = pick_opset(random, operator)
    x = random.array(any_shape(random, 2, 2), pick_type(random, operator, opset))
    attributes = {"k": random.pick(None, random.between(-5, 5)), "dtype": random.pick(None, 1, 6, 7, 11, 13)}
    return general_trial(random, operator, [x], opset, attributes)


def assert_same_distribution(got, want, tolerance):
    """Row by row, by the test of Kolmogorov and Smirnov. Equal distributions fail it once in a billion times."""
    assert (got.dtype, got.shape) == (want.dtype, want.shape)
    for rows in zip(got.astype(float), want.astype(float), strict=True):
        points = np.concatenate(rows) + tolerance * np.abs(want).max()
        shares = [np.searchsorted(np.sort(row), points, "right") / row.size for row in rows]
        assert np.abs(shares[0] - shares[1]).max() < np.sqrt(np.log(2e9) / DRAWS)


def drawn_trial(random, *arguments, **options):
    return general_trial(random, *arguments, compare=assert_same_distribution, **options)


@generates("onnx", "RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike")
def distribution(random, operator, _):
    names = ("mean", "scale") if "Normal" in operator else ("low", "high")
    attributes = dict(zip(names, (random.pick(None, -2.5, 0.5), random.pick(None, 0.75, 4.0)), strict=True))
    attributes |= {"seed": random.pick(None, 3.0), "dtype": random.pick(None, 1, 11)}
    opset, shape = pick_opset(random, operator), [random.between(1, 2), DRAWS]
    if not operator.endswith("Like"):
        return drawn_trial(random, operator, [], opset, attributes | {"shape": shape})
    dtype = random.pick(np.float32, np.float64, np.int32 if attributes["dtype"] else np.float32)
    return drawn_trial(random, operator, [np.zeros(shape, dtype)], opset, attributes)


@generates("onnx", "Bernoulli")
def bernoulli(random, operator, _):
    # ONNX Runtime expands a function that gives ones with the probability 1 - x, against the specification.
    x = random.array([2, 1], random.pick(np.float32, np.float64), 0, 1).repeat(DRAWS, 1)
    attributes = {"seed": random.pick(None, 3.0), "dtype": random.pick(None, type_code(np.int32), type_code(bool))}
    return drawn_trial(random, operator, [x], pick_opset(random, operator), attributes, peer=reference)


@generates("onnx", "Multinomial")
def multinomial(random, operator, _):
    logits = random.array([random.between(1, 2), random.between(2, 6)]) + random.pick(0, 200)
    logits[0, 0] = random.pick(logits[0, 0], -np.inf)
    attributes = {"sample_size": DRAWS, "seed": random.pick(None, 3.0), "dtype": random.pick(None, 6, 7)}
    return drawn_trial(random, operator, [logits], 7, attributes)


@generates("onnx", "Dropout")
def dropout(random, operator, _):
    opset, ratio = pick_opset(random, operator), random.pick(None, 0.0, 0.25, 0.9)
    x = random.array([2, DRAWS], random.pick(np.float32, np.float64), 1, 2)
    if opset < 12:  # The mask of these versions has no defined value outside training.
        return general_trial(random, operator, [x], opset, {"ratio": ratio})
    trains = random.pick(None, np.False_, np.True_, np.True_)
    inputs = [x, None if ratio is None else random.pick(np.float32, np.float64)(ratio), trains]
    trial = partial(drawn_trial if trains else general_trial, outputs=random.between(1, 2))
    return trial(random, operator, inputs, opset, {"seed": random.pick(None, 3)})
