"""What MNN lets pass and its converter relies on, and arithmetic that is MNN's own."""

import numpy as np
import pytest
import redpoll
from mnn_helpers import Case, assert_matches, blob, declare, from_json, from_onnx, graph, mnn, op
from onnx_helpers import noise, onnx_runtime, parse

C4 = "NC4HW4"
X, IMAGE = noise(2, 3), noise(1, 2, 5, 5)
HALVES = np.array([-2.5, -0.5, 0.5, 1.5, 2.5, 0.49999997], np.float32)
STRAYING = {"kernelX": 2, "kernelY": 2, "strideX": 2, "strideY": 2, "padX": 1, "padY": 1}
CUBE = {"type": "AVEPOOL", "kernels": [3, 3, 3], "strides": [1, 1, 1], "pads": [1, 1, 1]}


@pytest.mark.parametrize(
    "case",
    [
        Case("Concat", [np.array([[4]]), [1, 1]], "Axis", {}),
        Case("Pack", [np.array(4), [1]], "PackParam", {}),
        Case("Eltwise", [noise(1, 3, 1, 1), noise(1, 3)], "Eltwise", {"type": "SUM"}),
        Case("MatMul", list(X), "MatMul", {}, want=[X[0] @ X[1]]),
        Case("Select", [X > 0, X, 0]),
        Case("Reduction", [np.array(2.0), [0]], "ReductionParam", {"operation": "PROD"}),
        Case("Permute", [X], "Permute", {"dims": [1, 0, 2, 3]}),
        Case("Gather", [X, np.array([1, -1, 0])]),
        Case("Where", [X], "Extra", {}),
        Case("UnaryOp", [HALVES], "UnaryOp", {"opType": "ROUND"}),
        Case("Range", [np.array(0.0), 0.3, 0.1]),
        Case("Range", [np.array(0.0), 0.09, 0.01]),
        Case("Pooling", [IMAGE], "Pool", STRAYING | {"type": "MAXPOOL"}, C4),
        Case("Pooling", [IMAGE], "Pool", STRAYING | {"type": "AVEPOOL"}, C4),
        Case("Pooling3D", [noise(1, 2, 3, 3, 3)], "Pool3D", CUBE, C4),
        Case("Interp", [noise(1, 1, 2, 14), [1, 1, 82, 46]], "Interp", {"resizeType": 1}, C4),
        Case("Interp", [noise(1, 1, 1, 2), [1, 1, 1, 1001]], "Interp", {"resizeType": 4}, C4),
    ],
    ids=lambda case: case.kind,
)
def test_operator(case, tmp_path):
    case.check(tmp_path)


@pytest.mark.parametrize("shape", [(1, 6, 3, 5), (2, 8, 3, 5), (3, 5), (1, 3, 1, 1)])
def test_packed_constants(shape, tmp_path):
    x = noise(*shape)
    ops = [declare(0, x), op("Const", [], [1], "Blob", **blob(x, C4))]
    ops += [op("ConvertTensor", [1], [2], "TensorConvertInfo", dest="NCHW"), op("BinaryOp", [0, 2], [3], "BinaryOp")]
    path = from_json(tmp_path, graph(ops, [3]))
    assert_matches(path, mnn(path), {"t0": x})
    assert_matches(path, lambda _: {"t3": 2 * x}, {"t0": x})


def test_a_packed_constant_needs_its_padding(tmp_path):
    ops = [op("Const", [], [0], "Blob", **blob(IMAGE) | {"dataFormat": C4})]
    with pytest.raises(redpoll.ModelError, match="has 50 elements, and needs 100"):
        redpoll.load(from_json(tmp_path, graph(ops, [0])))


def test_an_unread_constant_of_an_early_file_is_an_output(tmp_path):
    ops = [declare(0, X), op("BinaryOp", [0, 2], [1], "BinaryOp")]
    net = graph([*ops, *(op("Const", [], [i], "Blob", **blob(X * i)) for i in (2, 3))], [])
    del net["outputName"]
    path = from_json(tmp_path, net)
    assert [output.name for output in redpoll.load(path).outputs] == ["t1", "t3"]
    assert_matches(path, mnn(path), {"t0": X})


@pytest.mark.parametrize(
    ("kind", "node"),
    [
        ("int32", "Mod <fmod = 1> (x, k)"),
        ("int32", "Mod(x, k)"),
        ("float", "Mod <fmod = 1> (x, k)"),
        ("float", "Max(x, k, k)"),
        ("float", "Round(x)"),
        ("float", "Trilu(x)"),
    ],
)
def test_a_converted_operator_keeps_its_meaning(kind, node, tmp_path):
    dtype = np.int32 if kind == "int32" else np.float32
    model = parse(f"g ({kind}[2, 2] x) => ({kind}[2, 2] y) {{ y = {node} }}", opset=17, k=np.array([2, -2], dtype))
    feeds = {"x": np.array([[-7.5, 7], [2.5, -3]]).astype(dtype)}
    assert_matches(from_onnx(tmp_path, model), onnx_runtime(model.SerializeToString()), feeds)


@pytest.mark.parametrize("node", ["Conv <group = 4, kernel_shape = [3]>", "ConvTranspose <kernel_shape = [3]>"])
def test_weights_of_three_axes_among_the_inputs(node, tmp_path):
    model = parse(f"g (float[1, 4, 6] x, float[4, 1, 3] w) => (float[1, ?, ?] y) {{ y = {node} (x, w) }}", opset=17)
    feeds = {"x": noise(1, 4, 6), "w": noise(4, 1, 3)}
    path = from_onnx(tmp_path, model)
    assert_matches(path, mnn(path), feeds)


@pytest.mark.parametrize(("kind", "gates"), [("LSTM", 4), ("RNN", 1)])
def test_a_loop_of_commands_with_several_results(kind, gates, tmp_path):
    model = parse(
        f"g (float[5, 2, 3] x) => (float[5, 1, 2, 4] y) {{ y = {kind} <hidden_size = 4> (x, w, r, b) }}",
        opset=17,
        w=noise(1, 4 * gates, 3),
        r=noise(1, 4 * gates, 4),
        b=noise(1, 8 * gates),
    )
    path = from_onnx(tmp_path, model, "--saveStaticModel", "--useOriginRNNImpl")
    assert_matches(path, onnx_runtime(model.SerializeToString()), {"x": noise(5, 2, 3)})


def test_tensorflows_floor_mod_keeps_its_meaning(tmp_path):
    x = np.array([-7, 7], np.int32)
    ops = [declare(0, x), declare(1, x), op("BinaryOp", [0, 1], [2], "BinaryOp", opType="FLOORMOD")]
    path = from_json(tmp_path, graph(ops, [2], sourceType="TFLITE"))
    assert_matches(path, lambda _: {"t2": [1, -1]}, {"t0": x, "t1": [2, -2]})
