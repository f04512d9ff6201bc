"""The decompositions that LiteRT's converters give to attention and the rotary embedding become core operators."""

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from onnx_helpers import noise, operators_of
from tflite_helpers import Graph, Model, assert_matches_litert, const, one_operator, table


def attend(g, queries, keys, values, mask):
    """The operands are [batch, positions, heads, size], and two heads of queries share each of the others."""

    def swapped(x):
        return g.op("TRANSPOSE", [x, const([0, 2, 1, 3])])

    def repeated(x):
        spread = g.op("BROADCAST_TO", [g.op("RESHAPE", [x, const([1, 9, 2, 1, 8])]), const([1, 9, 2, 2, 8])])
        return swapped(g.op("RESHAPE", [spread, const([1, 9, 4, 8])]))

    scores = g.op("BATCH_MATMUL", [swapped(g.op("MUL", [queries, const(0.35)])), repeated(keys)], adjY=True)
    capped = g.op("MUL", [g.op("TANH", [g.op("DIV", [scores, const(5.0)])]), const(5.0)])
    weights = g.op("SOFTMAX", [g.op("ADD", [capped, mask])], beta=1.0)
    return swapped(g.op("BATCH_MATMUL", [weights, repeated(values)], adjY=False))


def turn(g, x, cosines, sines):
    first, second = g.op("SPLIT", [const(3), x], [np.float32] * 2, numSplits=2)
    left = g.op("SUB", [g.op("MUL", [first, cosines]), g.op("MUL", [second, sines])])
    right = g.op("ADD", [g.op("MUL", [second, cosines]), g.op("MUL", [first, sines])])
    return g.op("CONCATENATION", [left, right], axis=3)


def check(name, build, inputs, step):
    flat, model = Model(), one_operator("STABLEHLO_COMPOSITE", inputs)
    inner = Graph(model)
    for graph in flat.main, inner:
        graph.returns(build(graph, *[graph.add(x) for x in inputs]))
    composite = model.main.stored.operators[0]
    composite.builtinOptions2Type = schema.BuiltinOptions2.StableHLOCompositeOptions
    composite.builtinOptions2 = table("StableHLOCompositeOptions", name=name, decompositionSubgraphIndex=inner.number)
    assert_matches_litert(model, like=flat)
    assert operators_of(bytes(model), model.main.feeds) == [step]


def test_attention():
    inputs = [noise(1, 5, 4, 8), noise(1, 9, 2, 8), noise(1, 9, 2, 8, seed=1), noise(1, 1, 5, 9)]
    check("odml.scaled_dot_product_attention", attend, inputs, "Attention")


def test_rotary_embedding():
    check("rotary", turn, [noise(1, 5, 4, 8), noise(1, 5, 1, 4), noise(1, 5, 1, 4, seed=1)], "Rotary")
