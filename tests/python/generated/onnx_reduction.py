"""ONNX's reductions, losses and products."""

import numpy as np
import onnx

from .onnx_general_trials import (
    any_shape,
    broadcastable,
    general_trial,
    is_float,
    pick_opset,
    pick_type,
    small,
    with_special,
)
from .trials import generates

REDUCTIONS = ["L1", "L2", "LogSum", "LogSumExp", "Max", "Mean", "Min", "Prod", "Sum", "SumSquare"]
FLAG = (None, 0, 1)


def some_axes(random, rank, least=0):
    chosen = random.permutation(rank)[: random.between(min(least, rank), rank)]
    return [int(axis) - random.pick(0, rank) for axis in chosen]


@generates("onnx", *[f"Reduce{name}" for name in REDUCTIONS])
def reduction(random, operator, _):
    opset = pick_opset(random, operator)
    dtype, shape = pick_type(random, operator, opset), any_shape(random)
    name = operator.removeprefix("Reduce")
    if name == "LogSumExp" and not is_float(dtype):  # ONNX Runtime rounds each term to an integer.
        dtype = np.dtype(np.float32)
    if name == "Mean" or (name == "LogSum" and not is_float(dtype)):  # These have no result for no elements.
        shape = [max(extent, 1) for extent in shape]
    if name in ("SumSquare", "L1", "Prod") and dtype == np.uint32:  # ONNX's evaluator widens this type.
        dtype = np.dtype(np.uint64)
    x = small(random, shape, dtype, bound=1 if name == "Prod" else 3)
    if name == "LogSum":
        x = np.asarray(np.abs(x) + dtype.type(1))
    # Whether ONNX Runtime's least and greatest see a NaN depends on where it lies.
    x = with_special(random, x, (np.inf, -np.inf, 0, np.nan)[: 3 if name in ("Min", "Max", "LogSumExp") else 4])
    axes = random.pick(None, some_axes(random, len(shape)), some_axes(random, len(shape), 1))
    attributes = {"keepdims": random.pick(*FLAG)}
    if "axes" in onnx.defs.get_schema(operator, opset).attributes:
        return general_trial(random, operator, [x], opset, attributes | {"axes": axes})
    attributes["noop_with_empty_axes"] = random.pick(*FLAG)
    return general_trial(random, operator, [x, None if axes is None else np.int64(axes)], opset, attributes)


@generates("onnx", "ArgMax", "ArgMin")
def arg_reduction(random, operator, _):
    opset = pick_opset(random, operator)
    dtype, shape = pick_type(random, operator, opset), any_shape(random, 1)
    x = with_special(random, small(random, shape, dtype, bound=2), (np.inf, -np.inf, 0, -0.0))
    attributes = {"axis": random.pick(None, random.axis(len(shape))), "keepdims": random.pick(*FLAG)}
    attributes["select_last_index"] = random.pick(*FLAG) if opset >= 12 else None
    return general_trial(random, operator, [x], opset, attributes)


@generates("onnx", "CumProd", "CumSum", "LogCumSumExp")
def cumulative(random, operator, _):
    opset = pick_opset(random, operator)
    dtype = pick_type(random, operator, opset)
    shape = any_shape(random, 1) if dtype.itemsize > 2 else random.shape(1)
    x, axis = (
        with_special(random, small(random, shape, dtype, 2), (np.nan, np.inf, -np.inf, 0)),
        random.axis(len(shape)),
    )
    if operator == "LogCumSumExp":
        return general_trial(random, operator, [x * dtype.type(random.pick(1, 300))], opset, {"axis": axis})
    attributes = {"exclusive": random.pick(*FLAG), "reverse": random.pick(*FLAG)}
    return general_trial(random, operator, [x, random.pick(np.int32, np.int64)(axis)], opset, attributes)


@generates("onnx", "NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss")
def loss(random, operator, _):
    opset = pick_opset(random, operator)
    dtype, shape = pick_type(random, operator, opset), random.shape(2)
    targets = random.array([shape[0], *shape[2:]], random.pick(np.int32, np.int64), 0, shape[1] - 1)
    ignored = random.pick(None, 0, -100, shape[1])
    if ignored is not None:
        targets[random.random(targets.shape) < 0.3] = ignored
    inputs = [random.array(shape, dtype), targets, *random.pick([], [random.array([shape[1]], dtype, 0.5, 2)])]
    attributes = {"ignore_index": ignored, "reduction": random.pick(None, "mean", "sum", "none")}
    outputs = random.between(1, 2) if operator == "SoftmaxCrossEntropyLoss" else 1
    return general_trial(random, operator, inputs, opset, attributes, outputs=outputs)


def extents(random, count):
    return [random.pick(0, 1, 17, 33) if random.chance(0.25) else random.between(1, 5) for _ in range(count)]


@generates("onnx", "MatMul")
def matmul(random, operator, _):
    opset = pick_opset(random, operator)
    dtype, batch, (m, k, n) = pick_type(random, operator, opset), random.shape(0, 2), extents(random, 3)
    shapes = [[k] if random.chance(0.2) else broadcastable(random, batch) + matrix for matrix in ([m, k], [k, n])]
    x, y = (small(random, shape, dtype) for shape in shapes)
    return general_trial(random, operator, [with_special(random, x, (np.nan, np.inf, 0)), y], opset)


@generates("onnx", "Gemm")
def gemm(random, operator, _):
    opset = pick_opset(random, operator)
    dtype, (m, k, n) = pick_type(random, operator, opset), extents(random, 3)
    factors = (None, 0.0, 1.0, 2.0, 0.3) if is_float(dtype) else (None, 0.0, 1.0, 2.0)
    attributes = {"alpha": random.pick(*factors), "beta": random.pick(*factors)}
    attributes |= {"transA": random.pick(*FLAG), "transB": random.pick(*FLAG)}
    batch = random.shape(0, 2) if opset >= 29 else []
    shapes = [batch + ([k, m] if attributes["transA"] else [m, k]), [n, k] if attributes["transB"] else [k, n]]
    if opset < 11 or random.chance(0.7):
        shapes.append(broadcastable(random, [*batch, m, n]))
    return general_trial(random, operator, [small(random, shape, dtype) for shape in shapes], opset, attributes)


@generates("onnx", "GroupedMatMul")
def grouped_matmul(random, operator, _):
    opset = pick_opset(random, operator)
    dtype, (m, k, n), groups = pick_type(random, operator, opset), extents(random, 3), random.between(1, 4)
    transposed = random.pick(*FLAG)
    inputs = [random.array([m, k], dtype), random.array([groups, n, k] if transposed else [groups, k, n], dtype)]
    inputs.append(random.array([m, random.between(0, 3)], random.pick(np.int32, np.int64), 0, groups - 1))
    inputs += random.pick([], [random.array([groups, n], dtype)])
    return general_trial(random, operator, inputs, opset, {"transB": transposed})


@generates("onnx", "Einsum")
def einsum(random, operator, _):
    opset = pick_opset(random, operator)
    dtype, batch = pick_type(random, operator, opset), random.shape(0, 2, most=3)
    sizes = {label: random.between(1, 4) for label in "aBcZy"}
    has_ellipsis, terms, inputs = random.chance(0.4), [], []
    for _ in range(random.between(1, 3)):
        labels = list(random.choice(list(sizes), random.between(0, 3)))
        shape = [sizes[label] for label in labels]
        if has_ellipsis and random.chance(0.8):
            place = random.between(0, len(labels))
            labels.insert(place, "...")
            shape[place:place] = [random.pick(extent, extent, 1) for extent in batch]
        terms.append("".join(labels))
        inputs.append(small(random, shape, dtype, 2))
    equation = random.pick(",", ", ").join(terms)
    if random.chance(0.7):
        kept = [label for label in sizes if label in equation and random.chance()] + ["..."] * ("..." in equation)
        equation += random.pick("->", " -> ") + "".join(random.permutation(kept))
    return general_trial(random, operator, inputs, opset, {"equation": equation})


@generates("onnx", "Det")
def determinant(random, operator, _):
    opset, size = pick_opset(random, operator), random.between(1, 5)
    x = random.array([*any_shape(random, 0, 2), size, size], pick_type(random, operator, opset))
    return general_trial(random, operator, [x], opset)
