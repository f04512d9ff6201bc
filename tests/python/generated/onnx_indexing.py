"""ONNX's operators that take or give indices."""

import itertools

import numpy as np
from onnx_helpers import parse

from .onnx_general_trials import any_shape, general_trial, is_float, pick_opset, pick_type, small, with_special
from .onnx_reduction import FLAG
from .onnx_trials import model_trial
from .trials import generates


def data(random, operator, least_rank=1):
    opset = pick_opset(random, operator)
    return opset, small(random, random.shape(least_rank), pick_type(random, operator, opset), 3)


def indices_into(random, shape, length, dtype):
    return random.array(shape, dtype, -length, length - 1)


def pick_reduction(random, opset):
    words = ["none", "add", "mul"] + ["min", "max"] * (opset >= 18) + ["mean"] * 3 * (opset >= 29)
    return random.pick(None, *words) if opset >= 16 else None


@generates("onnx", "Gather")
def gather(random, operator, _):
    opset, x = data(random, operator)
    axis = random.pick(None, random.axis(x.ndim))
    indices = indices_into(random, any_shape(random, 0, 2), x.shape[axis or 0], pick_type(random, operator, opset, 1))
    return general_trial(random, operator, [x, indices], opset, {"axis": axis})


@generates("onnx", "GatherElements", "Scatter", "ScatterElements")
def by_elements(random, operator, _):
    opset, x = data(random, operator)
    axis, dtype = random.pick(None, random.axis(x.ndim)), pick_type(random, operator, opset, 1)
    along, shape = axis or 0, [random.pick(extent, random.between(1, extent)) for extent in x.shape]
    reduction = pick_reduction(random, opset) if operator == "ScatterElements" else None
    if operator == "GatherElements" or reduction not in (None, "none"):
        shape[along] = random.between(0, 4)
        indices = indices_into(random, shape, x.shape[along], dtype)
    else:  # No place may be written twice.
        indices = random.random(x.shape).argsort(along)[tuple(map(slice, shape))].astype(dtype)
        indices -= random.array(shape, dtype, 0, 1) * x.shape[along]
    updates = [] if operator == "GatherElements" else [small(random, shape, x.dtype, 3)]
    return general_trial(random, operator, [x, indices, *updates], opset, {"axis": axis, "reduction": reduction})


@generates("onnx", "GatherND")
def gather_nd(random, operator, _):
    opset, x = data(random, operator)
    batch = random.between(0, x.ndim - 1) if opset >= 12 else 0
    shape, dtype = [*x.shape[:batch], *any_shape(random, 0, 2)], pick_type(random, operator, opset, 1)
    lengths = x.shape[batch : random.between(batch + 1, x.ndim)]
    indices = np.stack([indices_into(random, shape, length, dtype) for length in lengths], -1)
    return general_trial(random, operator, [x, indices], opset, {"batch_dims": batch or None})


@generates("onnx", "ScatterND")
def scatter_nd(random, operator, _):
    opset, x = data(random, operator)
    depth, reduction = random.between(1, x.ndim), pick_reduction(random, opset)
    places, repeats = np.array(list(np.ndindex(x.shape[:depth]))), reduction not in (None, "none")
    count = random.between(0, 6 if repeats else len(places))
    indices = random.choice(places, count, replace=repeats).reshape(*random.pick([count], [1, count]), depth)
    indices = (indices - random.integers(0, 2, indices.shape) * x.shape[:depth]).astype(
        pick_type(random, operator, opset, 1)
    )
    updates = small(random, indices.shape[:-1] + x.shape[depth:], x.dtype, 3)
    if reduction == "mean" and not is_float(x.dtype):
        x, updates = random.array(x.shape, x.dtype), random.array(updates.shape, x.dtype)
    return general_trial(random, operator, [x, indices, updates], opset, {"reduction": reduction})


@generates("onnx", "TensorScatter")
def tensor_scatter(random, operator, _):
    opset, cache = data(random, operator, 3)
    axis = random.pick(None, random.between(1, cache.ndim - 1), -random.between(1, cache.ndim - 1))
    mode, shape, capacity = random.pick(None, "linear", "circular"), list(cache.shape), cache.shape[axis or -2]
    shape[axis or -2] = length = random.between(0, capacity)
    starts = random.array(shape[:1], np.int64, 0, 3 * capacity if mode == "circular" else capacity - length)
    inputs = [cache, small(random, shape, cache.dtype), *random.pick([], [starts], [starts])]
    return general_trial(random, operator, inputs, opset, {"axis": axis, "mode": mode})


@generates("onnx", "Compress")
def compress(random, operator, _):
    opset, x = data(random, operator)
    axis = random.pick(None, random.axis(x.ndim))
    length = x.size if axis is None else x.shape[axis]
    condition = random.array([random.pick(length, random.between(0, length + 2))], bool)
    return general_trial(random, operator, [x, condition], opset, {"axis": axis})


@generates("onnx", "NonZero")
def nonzero(random, operator, _):
    # No scalar: ONNX Runtime gives it one coordinate, and the specification none.
    opset = pick_opset(random, operator)
    x = with_special(random, small(random, any_shape(random, 1), pick_type(random, operator, opset), 1))
    return general_trial(random, operator, [x], opset)


@generates("onnx", "Unique")
def unique(random, operator, _):
    opset, x = data(random, operator)
    x = random.array(x.shape, np.int8, -1, random.pick(0, 3)).astype(x.dtype)
    attributes = {"axis": random.pick(None, random.axis(x.ndim)), "sorted": random.pick(*FLAG)}
    outputs = ["y0"] + [random.pick(f"y{i}", f"y{i}", "") for i in range(1, random.between(1, 4))]
    return general_trial(random, operator, [x], opset, attributes, outputs=outputs)


@generates("onnx", "TopK")
def top_k(random, operator, _):
    opset = pick_opset(random, operator)
    x = small(random, any_shape(random, 1), pick_type(random, operator, opset), 3)
    x, axis = with_special(random, x, (np.inf, -np.inf, 1)), random.pick(None, random.axis(x.ndim))
    k = random.between(0, x.shape[-1 if axis is None else axis])
    if opset < 10:
        return general_trial(random, operator, [x], opset, {"axis": axis, "k": k}, outputs=2)
    # Unless it is sorted, a result of several elements may come in any order.
    order = {"largest": random.pick(*FLAG), "sorted": random.pick(None, 1, int(k > 1))} if opset >= 11 else {}
    return general_trial(random, operator, [x, np.int64([k])], opset, {"axis": axis, **order}, outputs=2)


@generates("onnx", "OneHot")
def one_hot(random, operator, _):
    opset, depth = pick_opset(random, operator), random.between(1, 5)
    types = [pick_type(random, operator, opset, position) for position in range(3)]
    types = random.pick(types, [np.int64, np.int64, np.float32], [np.float32] * 3, [np.int32, np.float32, np.int32])
    # In version 9 a negative index selects nothing, but ONNX Runtime counts it from the end.
    indices = random.array(any_shape(random, 0, 3), np.int8, -depth - 2 if opset >= 11 else 0, depth + 2)
    indices = np.abs(indices) if np.dtype(types[0]).kind == "u" else indices
    inputs = [
        np.asarray(indices, types[0]),
        np.full(random.pick([], [1]), depth, types[1]),
        random.array([2], types[2]),
    ]
    return general_trial(random, operator, inputs, opset, {"axis": random.pick(None, random.axis(indices.ndim + 1))})


@generates("onnx", "TfIdfVectorizer")
def tf_idf(random, operator, _):
    longest, pool, starts, count = random.between(1, 3), [], [], 0
    for length in range(1, longest + 1):
        grams = random.permutation(list(itertools.product(range(3), repeat=length)))[: random.between(0, 5)]
        starts.append(len(pool))
        pool += grams.ravel().tolist()
        count += len(grams)
    shortest, mode = random.between(1, longest), random.pick("TF", "IDF", "TFIDF")
    weights = random.pick(None, random.array([count]).tolist() or None)
    # Where n-grams share a column, IDF does not say whose weight it takes.
    columns = random.choice(count + 2, count, replace=not (mode == "IDF" and weights) and random.chance()).tolist()
    attributes = {"mode": mode, "min_gram_length": shortest, "max_gram_length": random.between(shortest, longest)}
    attributes |= {"max_skip_count": random.between(0, 3), "ngram_counts": starts, "ngram_indexes": columns}
    x = random.array([*random.shape(0, 1), random.between(0, 12)], random.pick(np.int32, np.int64), 0, 3)
    return general_trial(random, operator, [x], 9, attributes | {"pool_int64s": pool, "weights": weights})


@generates("onnx", "Shape")
def arithmetic_on_extents(random, operator, _):
    """Redpoll follows these as symbols rather than as tensors."""
    lines, names = ["v0 = Shape(x)", "v1 = Sub(v0, c)"], ["c", "v0", "v1"]
    for i in range(2, 7):
        x, y, z = (random.pick(*names) for _ in range(3))
        steps = [f"{name}({x}, {y})" for name in ("Add", "Sub", "Mul", "Min", "Max")]
        steps += [f"Div({x}, c)", f"Mod({x}, c)", f"Mod<fmod = 1>({x}, c)", f"Neg({x})", f"Gather({x}, order)"]
        steps += [f"Where(t{i}, {y}, {z})", f"Cast<to = 7>(n{i})"]
        lines += [f"t{i} = {random.pick('Less', 'Equal', 'GreaterOrEqual')}({x}, {y})"]
        lines += [f"n{i} = Cast<to = {random.pick(2, 3, 6, 9)}>({x})", f"v{i} = {random.pick(*steps)}"]
        names.append(f"v{i}")
    graph = f"g (float[a, b, d] x) => ({', '.join(f'int64[3] {name}' for name in names[1:])}) {{ {' '.join(lines)} }}"
    model = parse(graph, c=random.choice([-7, -2, 1, 3, 100], 3), order=random.integers(-3, 3, 3))
    return model_trial(model, *[{"x": random.array(random.shape(3, 3, 0, 9))} for _ in range(3)])
