"""TFLite's operators that read and write at indices, StableHLO's among them."""

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from tflite_helpers import Graph, Model, Tensor, const, result, table

from .tflite_trials import ANY, indices, kind_of, maybe_constant, model_trial, operator_trial, packed, some_shape
from .trials import generates

EITHER = "int32 int32 int64"
PLAIN = "float32 float32 float64 int8 uint8 int16 int32 int64 bool"


def tuples(random, batch, extents, beyond=0):
    return np.asarray(random.integers(-beyond, np.add(extents, beyond), [*batch, len(extents)]))


@generates("tflite", "GATHER")
def gather(random, operator, folder):
    kind, shape = kind_of(random, ANY), random.shape(1, 4)
    axis = random.axis(len(shape))
    batch = random.pick(0, random.between(0, axis % len(shape)))
    where = random.integers(0, shape[axis], shape[:batch] + some_shape(random, 0, 2))
    batch -= where.ndim * (batch < where.ndim and random.chance(0.3))
    inputs = [maybe_constant(random, kind.tensor(random, shape)), indices(random, where, "int16 int32 int64")]
    if kind.dtype == np.int8 and shape[-1] % 2 == 0 and axis % len(shape) < len(shape) - 1 and random.chance():
        inputs[0] = packed(inputs[0].data >> 4, 4, scale=kind.scale)
    return operator_trial(operator, inputs, kind.result(), axis=axis, batchDims=batch)


@generates("tflite", "GATHER_ND")
def gather_nd(random, operator, folder):
    kind, shape = kind_of(random, ANY), random.shape(1, 4)
    where = tuples(random, some_shape(random, 0, 2), shape[: random.between(1, len(shape))])
    return operator_trial(
        operator, [kind.tensor(random, shape), indices(random, where, "int16 int32 int64")], kind.result()
    )


@generates("tflite", "SCATTER_ND")
def scatter_nd(random, operator, folder):
    kind, shape, batch = kind_of(random, PLAIN), random.shape(1, 4), some_shape(random, 1, 2)
    depth = random.between(1, len(shape))
    inputs = [indices(random, tuples(random, batch, shape[:depth])), kind.tensor(random, batch + shape[depth:])]
    return operator_trial(operator, [*inputs, indices(random, shape)], kind.result())


@generates("tflite", "SPARSE_TO_DENSE")
def sparse_to_dense(random, operator, folder):
    kind, shape, dtype = kind_of(random, PLAIN), random.shape(1, 4), random.pick("int32", "int64")
    where = np.unique(tuples(random, [random.between(1, 5)], shape), axis=0)
    values = kind.tensor(random, random.pick([], [len(where)]))
    if len(shape) == 1 and random.chance():
        where = where.reshape([] if where.size == 1 and values.data.ndim == 0 else [-1])
    inputs = [indices(random, where, dtype), indices(random, shape, dtype), values, kind.tensor(random, [])]
    return operator_trial(operator, inputs, kind.result(), validateIndices=random.chance())


@generates("tflite", "SEGMENT_SUM", *(f"UNSORTED_SEGMENT_{name}" for name in ("MAX", "MIN", "PROD", "SUM")))
def segments(random, operator, folder):
    kind, shape = kind_of(random, "float32 int32"), random.shape(1, 3, 1, 4)
    x = kind.tensor(random, shape, -2, 2)
    if operator == "SEGMENT_SUM":
        numbers = np.cumsum([0, *random.integers(0, 2, shape[0] - 1)])
        return operator_trial(operator, [x, indices(random, numbers)], kind.result())
    count = random.between(1, 5)
    numbers = random.integers(-2, count, shape[: random.between(1, len(shape))])
    inputs = [x, indices(random, numbers), indices(random, random.pick(count, [count]))]
    return operator_trial(operator, inputs, kind.result(), tolerance=1e-5 if operator[-3:] in ("ROD", "SUM") else 0)


@generates("tflite", "DYNAMIC_UPDATE_SLICE")
def update_slice(random, operator, folder):
    kind, shape = kind_of(random, ANY), random.shape(1, 5)
    update = kind.tensor(random, [random.pick(extent, random.between(1, extent)) for extent in shape])
    start = indices(random, tuples(random, [], shape, 2), EITHER)
    return operator_trial(operator, [kind.tensor(random, shape), update, start], kind.result())


@generates("tflite", "HASHTABLE_LOOKUP")
def table_lookup(random, operator, folder):
    kind, keys = kind_of(random, "float32 int32 quint8"), np.unique(random.integers(-5, 6, 6))
    inputs = [indices(random, random.integers(-6, 7, random.between(1, 6))), indices(random, keys)]
    rows = kind.tensor(random, [len(keys), *random.shape(0, 2)])
    return operator_trial(operator, [*inputs, rows], [kind.result(), result(np.uint8)])


@generates("tflite", "EMBEDDING_LOOKUP_SPARSE")
def sparse_embedding(random, operator, folder):
    shape, rows = random.shape(1, 3), random.array(random.shape(2, 3))
    places = np.unique(tuples(random, [random.between(1, 8)], shape), axis=0)
    inputs = [indices(random, each) for each in (random.integers(0, len(rows), len(places)), places, shape)]
    inputs += [Tensor(random.array([len(places)], low=0.2, high=2)), const(rows)]
    return operator_trial(operator, inputs, result(), combiner=random.between(0, 2))


@generates("tflite", "LSH_PROJECTION")
def hash_projection(random, operator, folder):
    kind, shape = kind_of(random, "float32 int32 uint8"), random.shape(1, 3, 1, 7)
    inputs = [const(random.array(random.shape(2, 2))), kind.tensor(random, shape), Tensor(random.array(shape[:1]))]
    return operator_trial(operator, inputs[: random.between(2, 3)], result(np.int32), type=random.between(1, 2))


@generates("tflite", "DENSIFY")
def densify(random, operator, folder):
    kind, counts = kind_of(random, "float32 float16 int8"), random.shape(1, 3, 1, 4)
    blocked = [axis for axis in range(len(counts)) if random.chance()]
    blocks = [random.between(1, 3) for _ in blocked]
    order = [*random.permutation(len(counts)).tolist(), *range(len(counts), len(counts) + len(blocks))]
    levels, nodes = [], 1
    for axis in order:
        extent = (counts + blocks)[axis]
        if axis >= len(counts) or random.chance():
            levels.append(table("DimensionMetadata", denseSize=extent))
            nodes *= extent
            continue
        kept = [np.sort(random.permutation(extent)[: random.between(1, extent)]) for _ in range(nodes)]
        lists = {"Segments": np.cumsum([0, *map(len, kept)]), "Indices": np.concatenate(kept)}
        name, fields = random.pick("Int32Vector", "Uint16Vector", "Uint8Vector"), {}
        for role, values in lists.items():
            fields[f"array{role}Type"] = getattr(schema.SparseIndexVector, name)
            fields[f"array{role}"] = table(name, values=values.tolist())
        levels.append(table("DimensionMetadata", format=schema.DimensionType.SPARSE_CSR, **fields))
        nodes = len(lists["Indices"])
    shape = tuple(count * (blocks[blocked.index(axis)] if axis in blocked else 1) for axis, count in enumerate(counts))
    sparsity = table("SparsityParameters", traversalOrder=order, blockMap=blocked, dimMetadata=levels)
    model = Model()
    dense = model.main.op(
        operator, [const(kind.tensor(random, [nodes]).data, shape=shape, sparsity=sparsity)], kind.result()
    )
    # LiteRT renames the result, so another operator follows.
    model.main.returns(model.main.op("RESHAPE", [dense, const([-1])], kind.result()))
    return model_trial(model, about=f"{shape} {order} {blocked} {blocks}")


def combining(kind, name):
    """Adds a subgraph that combines two scalars, or gives the second."""

    def add(model):
        body = Graph(model)
        scalars = [body.add(kind.holding(0)) for _ in range(2)]
        body.returns(body.op(name, scalars, kind.result()) if name else scalars[1])

    return add


@generates("tflite", "STABLEHLO_GATHER", "STABLEHLO_SCATTER")
def windows(random, operator, folder):
    kind = kind_of(random, f"{PLAIN} float16 uint32")
    shape, batch = random.shape(1, 4), random.shape(0, 2, 1, 3)
    indexed = random.permutation(len(shape))[: random.between(1, len(shape))].tolist()
    dropped = [axis for axis in range(len(shape)) if random.chance(0.6 if axis in indexed else 0.1)]
    sizes = [1 if axis in dropped else random.pick(n, random.between(1, n)) for axis, n in enumerate(shape)]
    kept = [size for axis, size in enumerate(sizes) if axis not in dropped]
    window_axes = np.sort(random.permutation(len(kept) + len(batch))[: len(kept)]).tolist()
    parts = iter(batch), iter(kept)
    listed = [next(parts[axis in window_axes]) for axis in range(len(kept) + len(batch))]
    where, tuple_axis = tuples(random, batch, [shape[axis] for axis in indexed], 1), random.between(0, len(batch))
    # LiteRT crashes if the indices have no axis for the tuples.
    inputs = [kind.tensor(random, shape), indices(random, np.moveaxis(where, -1, tuple_axis).copy(), EITHER)]
    if operator == "STABLEHLO_GATHER":
        options = {"offsetDims": window_axes, "collapsedSliceDims": dropped, "startIndexMap": indexed}
        return operator_trial(
            operator, inputs, kind.result(listed), indexVectorDim=tuple_axis, sliceSizes=sizes, **options
        )
    options = {"updateWindowDims": window_axes, "insertedWindowDims": dropped, "scatterDimsToOperandDims": indexed}
    options |= {"indexVectorDim": tuple_axis, "updateComputationSubgraphIndex": 1}
    name = random.pick(None, None, *(f"STABLEHLO_{each}" for each in ("ADD", "MULTIPLY", "MAXIMUM", "MINIMUM")))
    # Which of two windows that overlap is written last is not specified, unless each is written whole in its turn.
    if name is None and window_axes != list(range(len(batch), len(listed))):
        name = None if all(sizes[axis] == 1 for axis in indexed) else "STABLEHLO_ADD"
    inputs.append(kind.tensor(random, listed, -3, 3))
    return operator_trial(operator, inputs, kind.result(), then=combining(kind, name), **options)


@generates("tflite", "STABLEHLO_PAD", "DILATE")
def dilate(random, operator, folder):
    kind, shape = kind_of(random, ANY), random.shape(1, 4)
    x, fill = kind.tensor(random, shape), maybe_constant(random, kind.tensor(random, random.pick([], [1])))
    between = [random.pick(0, 0, 1, 2) for _ in shape]
    if operator == "DILATE":
        return operator_trial(operator, [x, indices(random, np.add(between, 1)), fill], kind.result())
    low = [random.between(-extent, 3) for extent in shape]
    # LiteRT empties every axis if one is empty.
    high = [random.between(max(1 - extent - before, -3), 3) for extent, before in zip(shape, low, strict=True)]
    options = {"edgePaddingLow": low, "edgePaddingHigh": high, "interiorPadding": between}
    return operator_trial(operator, [x, fill], kind.result(), **options)


@generates("tflite", "STABLEHLO_REDUCE_WINDOW", "REDUCE_WINDOW")
def reduce_window(random, operator, folder):
    kind, shape = kind_of(random, PLAIN), random.shape(1, 4, 3, 7)
    function = random.between(5, 6) if kind.dtype == bool else random.between(1, 4)
    inputs = [kind.tensor(random, shape, -2, 2), maybe_constant(random, kind.tensor(random, [], -2, 2))]
    sizes, strides, dilations, spacing = ([random.pick(1, 1, 2, most) for _ in shape] for most in (3, 3, 2, 1))
    if operator == "REDUCE_WINDOW":
        inputs += [const(np.int64(each)) for each in (sizes, strides, dilations)]
        return operator_trial(operator, inputs, kind.result(), reduceFunction=function)
    name = ["ADD", "MULTIPLY", "MINIMUM", "MAXIMUM", "AND", "OR"][function - 1]
    name = random.pick(f"STABLEHLO_{name}", {"MULTIPLY": "MUL"}.get(name, name)) if function < 5 else f"LOGICAL_{name}"
    options = {"windowDimensions": sizes, "windowStrides": strides, "windowDilations": dilations}
    options |= {"baseDilations": spacing, "padding": random.integers(-1, 3, 2 * len(shape)).tolist()}
    options = {key: value for key, value in options.items() if key == "windowDimensions" or random.chance(0.8)}
    return operator_trial(operator, inputs, kind.result(), then=combining(kind, name), bodySubgraphIndex=1, **options)


@generates("tflite", "STABLEHLO_RNG_BIT_GENERATOR")
def random_bits(random, operator, folder):
    algorithm = random.between(0, 2)
    state = random.array([2 if algorithm == 2 else random.between(2, 3)], np.uint64)
    state[1] = random.pick(state[1], 2**32 - 2, 2**64 - 2)
    bits = result(random.pick(np.int32, np.uint32, np.int64, np.uint64), shape=tuple(random.shape()))
    model = Model()
    outputs = [result(np.uint64, shape=state.shape), bits]
    model.main.returns(*model.main.op(operator, [state], outputs, algorithm=algorithm))
    return model_trial(model, about=f"{algorithm} {state} {bits}")
