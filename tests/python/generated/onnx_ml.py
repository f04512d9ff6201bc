"""The operators of ai.onnx.ml, but for the trees."""

import numpy as np
from onnx import helper, numpy_helper
from onnx_helpers import one_node

from .onnx_strings import WORDS, strings
from .onnx_trials import model_trial, node_trial
from .trials import generates

ML = "ai.onnx.ml."
NUMBERS = np.float32, np.float64, np.int32, np.int64
TRANSFORMS = None, "NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO"


def ml_trial(random, operator, inputs, outputs=1, version=1, **attributes):
    return node_trial(random, operator, inputs, outputs, version, attributes)


def samples(random, features, dtype=np.float32):
    return random.array([*random.shape(0, 1, most=20), features], dtype, -3, 3)


def floats(random, count, low=None, high=None):
    return random.array([count], low=low, high=high).tolist()


def labels(random, count, integers="classlabels_ints"):
    if random.chance():
        return {"classlabels_strings": random.choice(WORDS, count, replace=False).tolist()}
    return {integers: (random.choice(50, count, replace=False) - 9).tolist()}


@generates("onnx", ML + "ArrayFeatureExtractor")
def extracting(random, operator, folder):
    shape = random.shape(1, 3)
    x = random.pick(strings(random, shape), random.array(shape, random.pick(*NUMBERS)))
    return ml_trial(random, operator, [x, random.array(random.shape(0, 2), np.int64, 0, shape[-1] - 1)])


@generates("onnx", ML + "Binarizer")
def binarizing(random, operator, folder):
    return ml_trial(random, operator, [random.array(random.shape()).round(1)], threshold=random.pick(None, 0.5, -1.0))


@generates("onnx", ML + "FeatureVectorizer")
def joining(random, operator, folder):
    rows, dtype = random.shape(0, 1), random.pick(*NUMBERS)
    inputs = [random.array([*rows, random.between(1, 4)], dtype, -9, 9) for _ in range(random.between(1, 3))]
    return ml_trial(random, operator, inputs, inputdimensions=[random.between(1, 4) for _ in inputs])


@generates("onnx", ML + "Imputer")
def imputing(random, operator, folder):
    x = samples(random, 4, np.int64)
    count = random.pick(1, 4)
    if random.chance():
        values = random.array([count], np.int64).tolist()
        return ml_trial(random, operator, [x], imputed_value_int64s=values, replaced_value_int64=random.pick(None, 1))
    x = np.where(x == 2, np.nan, x).astype(np.float32)
    missing = random.pick(0.0, np.nan, 1.0)
    return ml_trial(random, operator, [x], imputed_value_floats=floats(random, count), replaced_value_float=missing)


@generates("onnx", ML + "Normalizer")
def normalizing(random, operator, folder):
    x = samples(random, random.between(1, 3), random.pick(*NUMBERS))
    return ml_trial(random, operator, [x], norm=random.pick("MAX", "L1", "L2"))


@generates("onnx", ML + "Scaler")
def scaling(random, operator, folder):
    count = random.pick(1, 5)
    x = samples(random, 5, random.pick(*NUMBERS))
    return ml_trial(random, operator, [x], offset=floats(random, count), scale=floats(random, count))


@generates("onnx", ML + "LinearRegressor")
def regressing(random, operator, folder):
    targets, features = random.between(1, 3), random.between(1, 9)
    attributes = {
        "coefficients": floats(random, targets * features),
        "intercepts": random.pick(None, floats(random, targets)),
    }
    x = samples(random, features)
    return ml_trial(random, operator, [x], targets=targets, post_transform=random.pick(*TRANSFORMS), **attributes)


@generates("onnx", ML + "LinearClassifier")
def classifying(random, operator, folder):
    """PROBIT gets probabilities that stay away from a half, where ONNX Runtime's formula loses its digits."""
    scores, features = random.between(1, 4), random.between(1, 9)
    attributes = {
        "coefficients": floats(random, scores * features, -0.003, 0.003),
        "intercepts": floats(random, scores, 0.1, 0.35),
    }
    if (transform := random.pick(*TRANSFORMS, *["PROBIT"] * (scores > 1))) != "PROBIT":
        attributes = {"coefficients": floats(random, scores * features), "intercepts": floats(random, scores)}
    attributes |= labels(random, max(scores, 2)) | {"post_transform": transform, "multi_class": random.pick(None, 0, 1)}
    return ml_trial(random, operator, [samples(random, features, random.pick(*NUMBERS))], 2, **attributes)


def kernel(random, vectors, features):
    return {
        "kernel_type": random.pick(None, "LINEAR", "POLY", "RBF", "SIGMOID"),
        "kernel_params": [random.pick(0.05, 0.3), random.pick(0.0, 0.7), random.pick(1.0, 2.0, 3.0, 4.0)],
        "support_vectors": floats(random, vectors * features) or None,
        "post_transform": random.pick(*TRANSFORMS),
    }


@generates("onnx", ML + "SVMRegressor")
def regressing_by_vectors(random, operator, folder):
    vectors, features = random.between(0, 6), random.between(1, 9)
    attributes = {"coefficients": floats(random, vectors or features), "rho": floats(random, 1), "n_supports": vectors}
    attributes |= kernel(random, vectors, features) | {"one_class": random.pick(None, 0, 1)}
    return ml_trial(random, operator, [samples(random, features)], **attributes)


@generates("onnx", ML + "SVMClassifier")
def classifying_by_vectors(random, operator, folder):
    classes, features = random.between(2, 5), random.between(1, 9)
    # Without vectors, ONNX Runtime picks the second of two classes whenever either score is positive.
    sizes = [random.between(1, 3) for _ in range(classes)] if classes == 2 or random.chance(0.7) else []
    pairs = classes * (classes - 1) // 2
    attributes = labels(random, classes) | kernel(random, sum(sizes), features) | {"vectors_per_class": sizes or None}
    attributes["coefficients"] = floats(random, (classes - 1) * sum(sizes) or classes * features)
    attributes["rho"] = floats(random, pairs if sizes else 1)
    if sizes and random.chance():
        attributes |= {"prob_a": floats(random, pairs, -2, 0), "prob_b": floats(random, pairs)}
    return ml_trial(random, operator, [samples(random, features, random.pick(*NUMBERS))], 2, **attributes)


def distinct(random, dtype, count):
    among = np.array(WORDS, object) if dtype is object else np.arange(-5, 9).astype(dtype)
    return random.choice(among, count, replace=False)


@generates("onnx", ML + "CategoryMapper")
def mapping_categories(random, operator, folder):
    words, numbers = distinct(random, object, 6), distinct(random, np.int64, 6)
    attributes = {"cats_strings": words[:4].tolist(), "cats_int64s": numbers[:4].tolist()}
    x = random.choice(random.pick(words, numbers), random.shape(1, 3))
    return ml_trial(random, operator, [x], default_string="?", default_int64=random.pick(-1, 77), **attributes)


@generates("onnx", ML + "LabelEncoder")
def encoding_labels(random, operator, folder):
    version = random.pick(1, 2, 4, 4)
    if version == 1:
        words = distinct(random, object, 6)
        x = random.choice(random.pick(words, np.arange(-1, 6)), random.shape(1, 2))
        return ml_trial(random, operator, [x], classes_strings=words[:4].tolist(), default_string="?", default_int64=-4)
    types = [object, np.int64, np.float32] + [np.float64, np.int16] * (version == 4)
    keys, values = (distinct(random, random.pick(*types), 6) for _ in range(2))
    if keys.dtype.kind == "f" and version == 4:
        keys[0] = np.nan
    lists = {object: "string", np.int64: "int64", np.float32: "float"}
    attributes = {}
    for side, array in ("keys", keys[:4]), ("values", values[:4]):
        kind = lists.get(object if array.dtype == object else array.dtype.type)
        if kind is None or (version == 4 and random.chance()):
            attributes[f"{side}_tensor"] = numpy_helper.from_array(array)
        else:
            attributes[f"{side}_{kind}s"] = array.tolist()
    if "values_tensor" in attributes:
        attributes["default_tensor"] = numpy_helper.from_array(values[5:])
    elif random.chance():
        attributes[f"default_{kind}"] = values.tolist()[5]
    return ml_trial(random, operator, [random.choice(keys, random.shape(1, 3))], version=version, **attributes)


@generates("onnx", ML + "OneHotEncoder")
def encoding_one_hot(random, operator, folder):
    categories = distinct(random, random.pick(object, np.int64, np.float32, np.float64), 6)
    zeros = random.pick(None, 0, 1)
    x = random.choice(categories[: 4 if zeros == 0 else 6], random.shape(1, 2))
    known = (
        {"cats_strings": categories[:4].tolist()}
        if x.dtype == object
        else {"cats_int64s": list(map(int, categories[:4]))}
    )
    return ml_trial(random, operator, [x], zeros=zeros, **known)


@generates("onnx", ML + "ZipMap")
def zipping(random, operator, folder):
    return ml_trial(random, operator, [samples(random, 3)], **labels(random, 3, "classlabels_int64s"))


def map_trial(operator, keys, values, **attributes):
    model, _ = one_node(operator, [values], opset=1, attributes=attributes)
    key_type, value_type = (helper.np_dtype_to_tensor_dtype(array.dtype) for array in (keys, values))
    model.graph.input[0].type.CopyFrom(
        helper.make_map_type_proto(key_type, helper.make_tensor_type_proto(value_type, []))
    )
    return model_trial(model, *({"x0": dict(zip(keys[i:].tolist(), values[i:].tolist(), strict=True))} for i in (0, 2)))


@generates("onnx", ML + "DictVectorizer")
def vectorizing_a_map(random, operator, folder):
    keys = distinct(random, random.pick(object, np.int64), 8)
    values = distinct(random, random.pick(np.float32, np.int64, object), 5)
    name = "string_vocabulary" if keys.dtype == object else "int64_vocabulary"
    return map_trial(operator, keys[:5], values, **{name: random.permutation(keys[1:]).tolist()})


@generates("onnx", ML + "CastMap")
def casting_a_map(random, operator, folder):
    values = random.array([5], low=-9, high=9)
    values = random.pick(values, values.astype(str).astype(object))
    attributes = {
        "cast_to": random.pick("TO_FLOAT", "TO_INT64", "TO_STRING"),
        "map_form": random.pick("DENSE", "SPARSE"),
    }
    return map_trial(operator, random.choice(12, 5, replace=False), values, max_map=random.between(1, 14), **attributes)
