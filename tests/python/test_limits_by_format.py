"""Nesting, rank, memory and time in TFLite, MNN and NNAPI. test_limits.py goes through ONNX to what they all share."""

import mnn_helpers as mnn
import nnapi_helpers as nnapi
import numpy as np
import pytest
import redpoll
import tflite_helpers as tflite
from nnapi_helpers import NN
from redpoll.compat.onnxruntime import InferenceSession

YES = np.array([True])


def tflite_branches(depth, _folder):
    model = tflite.Model()
    graphs = [model.main, *(tflite.Graph(model) for _ in range(depth))]
    for outer in graphs[:-1]:
        flag, inner = outer.add(YES), outer.number + 1
        outer.returns(outer.op("IF", [flag, flag], bool, thenSubgraphIndex=inner, elseSubgraphIndex=inner))
    graphs[-1].returns(graphs[-1].op("LOGICAL_NOT", [YES], bool))
    return bytes(model)


def mnn_branches(depth, folder):
    def nodes(level):
        names = {"aliases_inputs": [{"data": ["a"]}], "then_graph": f"g{level}", "else_graph": f"g{level}"}
        last = mnn.op("UnaryOp", [0], [1], "UnaryOp", opType="NEG")
        return [mnn.declare(0, np.int32([1])), mnn.op("If", [0], [1], "IfParam", **names) if level < depth else last]

    shared = {"tensors": ["a", "b"], "inputs": [0], "outputs": [1]}
    subgraphs = [{"name": f"g{level}", "nodes": nodes(level + 1), **shared} for level in range(depth)]
    return mnn.from_json(folder, mnn.graph(nodes(0), [1], subgraphs=subgraphs))


@pytest.mark.parametrize(("branches", "result"), [(tflite_branches, False), (mnn_branches, -1)])
def test_branches_within_branches(branches, result, tmp_path):
    assert redpoll.load(branches(5, tmp_path)).run([True])["t1"] == result
    with pytest.raises(redpoll.LimitError, match="more than 16 deep"):
        redpoll.load(branches(17, tmp_path))
    with pytest.raises(redpoll.LimitError, match=r"operators|memory limit"):
        redpoll.load(branches(16, tmp_path), memory_limit=1 << 22)


def tflite_tile(x, repeats, _folder):
    return bytes(tflite.one_operator("TILE", [x, tflite.const(repeats)]))


def mnn_tile(x, repeats, folder):
    return mnn.Case("Tile", [x, repeats]).write(folder)[0]


@pytest.mark.parametrize("tile", [tflite_tile, mnn_tile])
def test_rank_and_size(tile, tmp_path):
    def run(shape, repeats):
        x = np.ones(shape, np.float32)
        return redpoll.load(tile(x, repeats, tmp_path), memory_limit=1 << 20).run(x)["t2"]

    assert run([2, 2], [3, 4]).shape == (6, 8)
    with pytest.raises(redpoll.LimitError, match="13 axes"):
        run([1] * 13, [1] * 13)
    with pytest.raises(redpoll.LimitError, match="memory limit"):
        run([2, 2], [1000, 1000])
    with pytest.raises(redpoll.LimitError, match=r"too large|64 bits"):
        run([2, 2, 2], [2**31 - 1] * 3)


def test_a_timeout_stops_a_tflite_loop():
    model = tflite.Model()
    for graph in tflite.Graph(model), tflite.Graph(model):
        graph.returns(graph.add(YES))
    model.main.returns(model.main.op("WHILE", [YES], bool, condSubgraphIndex=1, bodySubgraphIndex=2))
    loaded = redpoll.load(bytes(model))
    with pytest.raises(redpoll.LimitError, match="timeout"):
        loaded.run(YES, timeout=0.02)
    assert loaded.run(~YES)["t1"].tolist() == [False]


def test_tflite_metadata_that_all_share_one_buffer():
    model = tflite.one_operator("MAXIMUM", [np.float32([1]), tflite.const(np.zeros(1 << 16, np.float32))])
    model.stored.metadata = [tflite.table("Metadata", buffer=1)] * 4000
    with pytest.raises(redpoll.LimitError, match="bytes"):
        InferenceSession(bytes(model))


def test_nnapi_models_that_nest_too_deeply():
    inner = nnapi.doubler(1)
    for _ in range(16):
        model = nnapi.Model()
        x = model.add(nnapi.tensor(1))
        inner = model.finish([x], [model.op("IF", [YES, inner, inner, x], nnapi.tensor(1))])
    model = nnapi.Model()
    operand = model.add(nnapi.OperandType(NN.MODEL))
    assert nnapi.attempt("Model_setOperandValueFromModel", model.handle, operand.index, inner.handle) == NN.BAD_DATA
