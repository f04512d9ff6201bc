"""What a TFLite file holds around its operators."""

import contextlib
import io
import zipfile

import numpy as np
import pytest
import redpoll
from ai_edge_litert import schema_py_generated as schema
from numpy import float32, int8, int32
from onnx_helpers import noise
from tflite_helpers import Graph, Model, Tensor, assert_matches_litert, const, one_operator, quantized, result, table


def network(x, flattens=False):
    model = Model()
    main = model.main
    y = main.op("CONV_2D", [x, const(noise(4, 3, 3, 3)), const(noise(4))], strideH=2, strideW=2)
    if flattens:
        y = main.op("RESHAPE", [y, const([1, 64])])
    main.returns(main.op("TANH", [y]))
    return model


def test_signatures_choose_the_graph_and_the_names():
    model = Model()
    main, other = model.main, Graph(model)
    x, y = main.add(noise(2)), main.add(noise(2))
    main.returns(main.op("SUB", [x, y], fusedActivationFunction=0))
    other.returns(other.op("NEG", [noise(2)]))
    model.sign("subtract", main, {"right": y, "left": x}, {"difference": 2})
    model.sign("negate", other, {"x": 0}, {"minus": 1})
    data = bytes(model)
    assert redpoll.load(data, signature="subtract").run({"left": [5, 5], "right": [1, 2]})["difference"].tolist() == [
        4,
        3,
    ]
    assert redpoll.load(data, signature="negate", outputs=["minus", "t0"]).run([1, 2])["minus"].tolist() == [-1, -2]
    assert [info.name for info in redpoll.load(data).inputs] == ["t0", "t1"]
    with pytest.raises(redpoll.InputError, match="'subtract', 'negate'"):
        redpoll.load(data, signature="divide")


def test_chosen_outputs_leave_out_what_they_do_not_need():
    model = Model()
    early = model.main.op("NEG", [noise(2)])
    model.main.returns(model.main.op("Mystery", [early, noise(3)]))
    loaded = redpoll.load(bytes(model), outputs=["t1"])
    assert [info.name for info in loaded.inputs] == ["t0"]
    assert loaded.run({"t0": [1, 2], "t2": noise(3)})["t1"].tolist() == [-1, -2]
    with pytest.raises(redpoll.InputError, match="'t9'"):
        redpoll.load(bytes(model), outputs=["t9"])


@pytest.mark.parametrize(
    ("model", "shape", "other"),
    [
        (network(Tensor(noise(1, 8, 8, 3), signature=(-1, 8, 8, 3))), ("in0_axis0", 8, 8, 3), (3, 8, 8, 3)),
        (network(noise(1, 8, 8, 3)), ("in0_axis0@1", "in0_axis1@8", "in0_axis2@8", 3), (2, 5, 12, 3)),
        (network(noise(1, 8, 8, 3), flattens=True), (1, 8, 8, 3), (1, 8, 8, 3)),
    ],
)
def test_inputs_are_resizable_where_the_graph_allows(model, shape, other):
    assert redpoll.load(bytes(model)).inputs[0].shape == shape
    assert_matches_litert(model, model.main.feeds, {"t0": noise(*other)})


def test_inputs_and_outputs_show_their_quantization():
    model = redpoll.load(bytes(one_operator("RELU", [quantized(3, scale=0.5, zero=2)], result(int8, 0.25, -128))))
    shown = [(info.quantization.scales, info.quantization.zero_points) for info in model.inputs + model.outputs]
    assert shown == [((0.5,), (2,)), ((0.25,), (-128,))]


def sparse_model(indices=(0, 2, 1), dtype=float32):
    """A matrix of 4 by 6 with three blocks of 2 by 2."""
    rows = table(
        "DimensionMetadata",
        format=schema.DimensionType.SPARSE_CSR,
        arraySegmentsType=schema.SparseIndexVector.Int32Vector,
        arraySegments=table("Int32Vector", values=[0, 2, 3]),
        arrayIndicesType=schema.SparseIndexVector.Uint8Vector,
        arrayIndices=table("Uint8Vector", values=list(indices)),
    )
    two = table("DimensionMetadata", denseSize=2)
    sparsity = table(
        "SparsityParameters", traversalOrder=[0, 1, 2, 3], blockMap=[0, 1], dimMetadata=[two, rows, two, two]
    )
    model = Model()
    dense = model.main.op("DENSIFY", [const(noise(12, dtype=dtype), shape=(4, 6), sparsity=sparsity)], dtype)
    if dtype != float32:
        dense = model.main.op("DEQUANTIZE", [dense])
    model.main.returns(model.main.op("ADD", [noise(4, 6), dense], fusedActivationFunction=0))
    return model


@pytest.mark.parametrize("dtype", [float32, np.float16])
def test_sparse_weights(dtype):
    assert_matches_litert(sparse_model(dtype=dtype))


def test_buffers_after_the_flatbuffer_and_metadata_after_those(tmp_path):
    model, start = one_operator("MAXIMUM", [float32([1, 5]), const([3.0, 4.0])]), 1024
    model.stored.buffers[1] = table("Buffer", offset=start, size=8)
    data = bytes(model).ljust(start, b"\0") + float32([3, 4]).tobytes()
    with pytest.raises(redpoll.ModelError, match="cut short"):
        redpoll.load(data[:-1])
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as files:
        files.writestr("labels.txt", "redpoll")
    (tmp_path / "model").write_bytes(data + archive.getvalue())
    assert redpoll.load(tmp_path / "model").run([1, 5])["t2"].tolist() == [3, 5]


def test_zero_points_that_are_not_aligned():
    model = one_operator("DEQUANTIZE", [Tensor(int8([3, 7]), scale=0.5)])
    # Read from four bytes further on, this list is one of length 1 that holds a 3.
    model.main.stored.tensors[0].quantization.zeroPoint = [3 << 32 | 1, 0]
    data = bytearray(bytes(model))
    stored = schema.Model.GetRootAs(data).Subgraphs(0).Tensors(0).Quantization()._tab
    np.frombuffer(data, np.uint32, 1, stored.Pos + stored.Offset(10))[0] += 4
    assert redpoll.load(bytes(data)).run(int8([3, 7]))["t1"].tolist() == [0, 2]


def test_all_that_is_missing_is_listed_at_once():
    model = Model()
    main = model.main
    results = [main.op(name, [noise(2, 2)]) for name in ("FlexErf", "Mystery", "STABLEHLO_SORT")]
    results.append(main.op("FULLY_CONNECTED", [noise(2, 2), const(noise(2, 2))], weightsFormat=1))
    main.returns(*results, main.op("CAST", [noise(2)], "VARIANT"))
    with pytest.raises(redpoll.UnsupportedError) as refusal:
        redpoll.load(bytes(model))
    assert all(word in str(refusal.value) for word in ("FlexErf", "Mystery", "STABLEHLO_SORT", "shuffled", "variant"))


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (one_operator("NEG", [7]), "no tensor number 7"),
        (one_operator("NEG", [result()]), "before anything writes it"),
        (one_operator("ADD", [noise(2)]), "input 1 is missing"),
        (one_operator("NEG", [noise(2)], [float32, float32]), "has 1 outputs, not 2"),
        (one_operator("NEG", [noise(2)], int32), "declared as int32"),
        (one_operator("NEG", [const(noise(2), shape=(3,))]), "needs 12 bytes"),
        (one_operator("DEQUANTIZE", [quantized(2, 3, scale=[1, 2, 3])]), "do not fit its shape"),
        (one_operator("DEQUANTIZE", [quantized(2, zero=200)]), "zero point 200"),
        (one_operator("IF", [np.array(True)], thenSubgraphIndex=0), "calls itself"),
        (one_operator("MAX_POOL_2D", [noise(1, 2, 2, 1)]), "MAX_POOL_2D node 't1'"),
        (sparse_model(indices=(0, 3, 1)), "index 3"),
    ],
)
def test_invalid_models(model, message):
    with pytest.raises(redpoll.ModelError, match=message):
        redpoll.load(bytes(model))


@pytest.mark.parametrize("model", [network(noise(1, 8, 8, 3), flattens=True), sparse_model()])
def test_damage_gives_typed_errors(model):
    data, generator, survivors = bytes(model), np.random.default_rng(0), 0
    for _ in range(500):
        damaged = bytearray(data)
        damaged[generator.integers(8, len(data))] = generator.integers(256)
        with contextlib.suppress(redpoll.Error):
            redpoll.load(damaged, memory_limit=1 << 24).run(model.main.feeds)
            survivors += 1
    assert 0 < survivors < 500
