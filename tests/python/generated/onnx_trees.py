"""The tree ensembles of ai.onnx.ml."""

from collections import defaultdict

import numpy as np
from onnx import numpy_helper

from .onnx_ml import ML, TRANSFORMS, floats, labels, ml_trial
from .trials import generates

MODES = ["BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT", "BRANCH_EQ", "BRANCH_NEQ"]
FEATURES = 4
# Features take these same values, so that every test meets its threshold.
LEVELS = [-np.inf, -1.0, -0.0, 0.0, 0.1, 1.0, 2.0, np.inf]


def features(random, dtype):
    levels = [-1, 0, 1, 2] if np.issubdtype(dtype, np.integer) else [*LEVELS, np.nan, 0.5]
    return random.choice(np.array(levels, dtype), [random.pick(1, 7, 8, 61, 300), FEATURES])


def named_trees(random, prefix, votes_of_leaf):
    lists = defaultdict(list)
    modes = random.pick(MODES, [random.pick(*MODES)])

    def grow(tree, numbers, depth):
        number, place = next(numbers), len(lists["nodes_modes"])
        is_leaf = depth == 0 or random.chance(0.2)
        node = {
            "treeids": tree,
            "nodeids": number,
            "modes": "LEAF" if is_leaf else random.pick(*modes),
            "featureids": random.between(0, FEATURES - 1),
            "values": random.pick(*LEVELS),
            "missing_value_tracks_true": random.between(0, 1),
            "truenodeids": 0,
            "falsenodeids": 0,
        }
        for name, value in node.items():
            lists[f"nodes_{name}"].append(value)
        for target, weight in votes_of_leaf() if is_leaf else []:
            for name, value in ("treeids", tree), ("nodeids", number), ("ids", target), ("weights", weight):
                lists[f"{prefix}_{name}"].append(value)
        for side in [] if is_leaf else random.permutation(["true", "false"]):
            lists[f"nodes_{side}nodeids"][place] = grow(tree, numbers, depth - 1)
        return number

    for tree in range(random.pick(1, 3, 9, 20)):
        grow(tree, iter(range(99)), random.between(0, 4))
    if random.chance():
        del lists["nodes_missing_value_tracks_true"]
    return dict(lists)


def as_doubles(attributes, *names):
    for name in set(names) & {name for name, value in attributes.items() if value}:
        attributes[f"{name}_as_tensor"] = numpy_helper.from_array(np.array(attributes.pop(name)))


@generates("onnx", ML + "TreeEnsembleRegressor")
def regressing(random, operator, folder):
    targets = random.between(1, 3)

    def votes():
        """ONNX Runtime can lose votes and base values unless each leaf votes for every target."""
        return [(int(target), random.normal()) for target in random.permutation(targets)]

    attributes = named_trees(random, "target", votes) | {
        "n_targets": targets,
        "aggregate_function": random.pick(None, "SUM", "AVERAGE", "MIN", "MAX"),
        "base_values": random.pick(None, floats(random, targets)),
        "post_transform": random.pick(*TRANSFORMS[:4]),
    }
    dtype, version = random.pick(np.float32, np.float64), random.pick(1, 3)
    if dtype is np.float64 and version == 3:
        as_doubles(attributes, "nodes_values", "target_weights", "base_values")
    return ml_trial(random, operator, [features(random, dtype)], version=version, **attributes)


@generates("onnx", ML + "TreeEnsembleClassifier")
def classifying(random, operator, folder):
    classes, transform = random.between(2, 4), random.pick(*TRANSFORMS)
    # With two classes, ONNX Runtime's label is its highest score only for the exporters' forms.
    scores = 1 if classes == 2 else classes
    low = random.pick(0, -1) if transform != "LOGISTIC" else -1
    attributes = named_trees(random, "class", lambda: list(enumerate(floats(random, scores, low, 0.3))))
    attributes["class_weights"][0] = low + 0.01
    attributes |= labels(random, classes, "classlabels_int64s")
    attributes |= {"base_values": random.pick(None, floats(random, scores)), "post_transform": transform}
    x = features(random, random.pick(np.float32, np.float64, np.int32, np.int64))
    return ml_trial(random, operator, [x], 2, random.pick(1, 3), **attributes)


@generates("onnx", ML + "TreeEnsemble")
def placed_trees(random, operator, folder):
    dtype, targets = random.pick(np.float32, np.float64), random.between(1, 3)
    lists = defaultdict(list)

    def grow(depth):
        """Whether it is a leaf, and its place."""
        if depth == 0:
            lists["leaf_targetids"].append(random.between(0, targets - 1))
            lists["leaf_weights"].append(random.normal())
            return 1, len(lists["leaf_weights"]) - 1
        place, mode = len(lists["nodes_modes"]), random.between(0, 6)
        node = {"modes": mode, "featureids": random.between(0, FEATURES - 1), "splits": random.pick(*LEVELS)}
        node |= dict.fromkeys(["trueleafs", "truenodeids", "falseleafs", "falsenodeids"], 0)
        for name, value in (node | {"missing_value_tracks_true": random.between(0, 1)}).items():
            lists[f"nodes_{name}"].append(value)
        if mode == 6:
            lists["membership_values"] += [
                *random.choice([-1, 0, 1, 2, 40], random.between(1, 4), replace=False),
                np.nan,
            ]
        for side in "true", "false":
            lists[f"nodes_{side}leafs"][place], lists[f"nodes_{side}nodeids"][place] = grow(
                random.between(0, depth - 1)
            )
        return 0, place

    roots = [grow(random.between(1, 5))[1] for _ in range(random.pick(1, 3, 9))]
    attributes = dict(lists) | {"tree_roots": roots, "n_targets": targets}
    for name in {"leaf_weights", "nodes_splits", "membership_values", "nodes_modes"} & lists.keys():
        attributes[name] = numpy_helper.from_array(np.array(lists[name], np.uint8 if name == "nodes_modes" else dtype))
    # ONNX Runtime has the numbers of SOFTMAX and LOGISTIC the wrong way round.
    attributes |= {"aggregate_function": random.pick(None, 0, 1, 2, 3), "post_transform": random.pick(None, 0)}
    # It also drops a feature's fraction before it looks in a set of three or more.
    x = features(random, dtype)
    return ml_trial(random, operator, [x.round() if "membership_values" in lists else x], version=5, **attributes)
