"""MNN's branches, loops and tensor arrays."""

import numpy as np
from mnn_helpers import blob, declare, graph, op

from .mnn_trials import ints, net_trial
from .trials import generates

ARRAY_OPERATORS = ("", "Size", "Read", "Write", "Gather", "Scatter", "Split", "Concat", "Insert", "Erase")


def constant(index, array):
    return op("Const", [], [index], "Blob", **blob(array, "NHWC"))


def binary(name, x, y, result):
    return op("BinaryOp", [x, y], [result], "BinaryOp", opType=name)


def subgraph(name, arguments, nodes, outputs):
    """Its tensor i is called by its name and i."""
    nodes = [declare(i, x) for i, x in enumerate(arguments)] + nodes
    tensors = [f"{name}{i}" for i in range(1 + max(max(node["outputIndexes"]) for node in nodes))]
    return {"name": name, "tensors": tensors, "inputs": list(range(len(arguments))), "outputs": outputs, "nodes": nodes}


def lists(*names):
    return [{"data": list(group)} for group in names]


@generates("mnn", "If")
def branch(random, operator, folder):
    x = random.array(random.shape(1))
    doubled = op("Concat", [0, 0], [1], "Axis", axis=random.axis(x.ndim))
    branches = [
        subgraph("a", [x], [binary("MUL", 0, 0, 1)], [1]),
        subgraph("b", [x], [random.pick(doubled, op("Reduction", [0], [1], "ReductionParam"))], [1]),
    ]
    names = {"aliases_inputs": lists([], ["a0", "b0"]), "aliases_outputs": lists(["a1", "b1"])}
    node = op("If", [0, 1], [2], "IfParam", then_graph="a", else_graph="b", **names)
    net = graph([declare(0, ints([1])), declare(1, x), node], [2], subgraphs=branches)
    return net_trial(folder, net, *({"t0": ints([truth]), "t1": x} for truth in (1, 0, 2)))


@generates("mnn", "While")
def counted_loop(random, operator, folder):
    x, stop = random.array(random.shape(1, 3)), random.between(0, 5)
    steps = [constant(3, stop), binary("LESS", 0, 3, 4), op("TanH", [2], [5]), binary("ADD", 2, 5, 6)]
    outputs = [4, 6, *random.pick([], [5])]
    results = list(range(3, 2 + len(outputs)))
    ops = [
        declare(0, ints(0)),
        constant(1, 1),
        declare(2, x),
        op("While", [0, 1, 2], results, "WhileParam", body_graph="a"),
    ]
    net = graph(ops, results, subgraphs=[subgraph("a", [ints(0), ints(0), x], steps, outputs)])
    return net_trial(folder, net, {"t0": ints(random.between(1, 5)), "t2": x}, tolerance=1e-3)


@generates("mnn", "While")
def conditional_loop(random, operator, folder):
    x, count = random.array(random.shape(1, 3)), ints(random.between(1, 5))
    body = subgraph("a", [count, x], [constant(2, 1), binary("SUB", 0, 2, 3), binary("ADD", 1, 1, 4)], [3, 4])
    condition = subgraph("b", [count], [constant(1, 0), binary("GREATER", 0, 1, 2)], [2])
    names = {
        "aliases_inputs": lists(["a0", "b0"], ["a1"]),
        "aliases_updates": lists(["a3", "a0"], ["a3", "b0"], ["a4", "a1"]),
        "aliases_outputs": random.pick(["a4"], ["a1"]),
    }
    ops = [
        declare(0, count),
        declare(1, x),
        op("While", [0, 1], [2], "WhileParam", cond_graph="b", body_graph="a", **names),
    ]
    return net_trial(folder, graph(ops, [2], subgraphs=[body, condition]), {"t0": count, "t1": x})


@generates("mnn", *(f"TensorArray{suffix}" for suffix in ARRAY_OPERATORS))
def tensor_array(random, operator, folder):
    """Fills an array from a tensor, applies the operator, and joins the items."""
    x = random.array([random.between(2, 4), *random.shape(1, 2)])
    ops = [declare(0, x, "NHWC")]

    are_alike = operator != "TensorArraySplit"
    item_shape = list(x.shape[1:]) if are_alike else []

    def add(node):
        ops.append(node)
        return node["outputIndexes"][-1]

    def free():
        return ops[-1]["outputIndexes"][-1] + 1

    def given(array):
        return add(constant(free(), array))

    def apply(suffix, *inputs, outputs=1, **fields):
        results = list(range(free(), free() + outputs))
        fields |= {"dynamic_size": True, "identical_element_shapes": are_alike, "element_shape": item_shape}
        return add(op(f"TensorArray{suffix}", list(inputs), results, "TensorArray", **fields))

    array = apply("", given(len(x)), outputs=2)
    handle, suffix, place = array - 1, operator.removeprefix("TensorArray"), random.between(0, len(x) - 1)
    if suffix == "Split":
        array = apply(suffix, handle, 0, given(1), array, keepdims=random.chance())
    else:
        array = apply("Scatter", handle, given(random.permutation(len(x))), 0, array)
    if suffix in ("Write", "Insert"):
        array = apply(suffix, handle, given(place), given(random.array(x.shape[1:])), array)
    elif suffix == "Erase":
        array = apply(suffix, handle, given(place), array)
    if suffix == "Size":
        result = apply(suffix, handle, array)
    elif suffix in ("Read", "Gather"):
        result = apply(suffix, handle, given(place if suffix == "Read" else np.array([place, 0])), array)
    else:
        # Without a new axis, MNN gives only the first of items that are alike.
        result = apply("Concat", handle, array, new_axis=are_alike or random.chance())
    return net_trial(folder, graph(ops, [result]), {"t0": x})
