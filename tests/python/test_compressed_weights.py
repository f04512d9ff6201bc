"""Compressed weights from each format, against the format's own runtime, and that they stay compressed."""

import ml_dtypes
import numpy as np
import pytest
import redpoll
import tflite_helpers as tflite
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import OpResolverType
from mnn_helpers import from_onnx, mnn
from onnx_helpers import assert_close, assert_matches_onnx_runtime, noise, one_node, parse, relative_error

u8 = np.uint8
K, N = 200, 40


def methods(model, feeds):
    return [step.kernel for step in model.profile(feeds)]


def nbits(bits, block, zero_points, dtype=np.float32, rows=3, **more):
    blocks = -(-K // block)
    zeros = {
        None: None,
        "packed": noise(N, -(-blocks * bits // 8), dtype=u8),
        "floats": (noise(N, blocks) + 2 ** (bits - 1)).astype(dtype),
    }[zero_points]
    codes = noise(N, blocks, block * bits // 8, dtype=u8)
    inputs = [
        noise(rows, K, dtype=dtype),
        codes,
        noise(N, blocks, dtype=dtype) / 64,
        zeros,
        None,
        noise(N, dtype=dtype),
    ]
    return one_node(
        "com.microsoft.MatMulNBits", inputs, constants=[1, 2, 3, 5], K=K, N=N, bits=bits, block_size=block, **more
    )


@pytest.mark.parametrize("rows", [1, 9])
@pytest.mark.parametrize("block", [16, 32, 128, 256])
@pytest.mark.parametrize(
    ("bits", "zero_points"),
    [(4, None), (4, "packed"), (4, "floats"), (8, None), (8, "packed"), (2, None), (2, "packed")],
)
def test_matmul_nbits(bits, zero_points, block, rows):
    model, feeds = nbits(bits, block, zero_points, rows=rows)
    assert_matches_onnx_runtime(model, feeds)
    assert methods(redpoll.load(model.SerializeToString()), feeds) == ["q8" if bits == 8 else "q4"]


@pytest.mark.parametrize("block", [16, 32])
def test_activations_are_rounded_as_the_file_asks(block):
    model, feeds = nbits(4, block, "packed", accuracy_level=4)
    assert_matches_onnx_runtime(model, feeds, tolerance=1e-4)
    assert methods(redpoll.load(model.SerializeToString()), feeds)[-1] == "q4 int8"


def test_matmul_nbits_in_float16():
    model, feeds = nbits(4, 32, "packed", np.float16)
    assert_matches_onnx_runtime(model, feeds, tolerance=2e-3)
    assert "q4" in methods(redpoll.load(model.SerializeToString()), feeds)


def test_a_projection_that_is_left_out_gives_its_bias():
    inputs = [noise(3, K), np.zeros((0, 7, 16), u8), np.zeros(0, np.float32), None, None, noise(N)]
    assert_matches_onnx_runtime(
        *one_node("com.microsoft.MatMulNBits", inputs, constants=[1, 2, 5], K=K, N=N, block_size=32)
    )


@pytest.mark.parametrize(
    ("change", "error", "words"),
    [
        ({"weight_prepacked": 1}, redpoll.UnsupportedError, "packed for CUDA"),
        ({"bits": 3}, redpoll.UnsupportedError, "3 bits"),
        ({"block_size": 0}, redpoll.ModelError, "block size"),
        ({"K": 4000}, redpoll.ModelError, "do not fit"),
        ({"block_size": 64}, redpoll.ModelError, "shape"),
    ],
)
def test_matmul_nbits_refusals(change, error, words):
    inputs = [noise(3, K), noise(N, 7, 16, dtype=u8), noise(N, 7)]
    options = {"K": K, "N": N, "block_size": 32} | change
    model, _ = one_node("com.microsoft.MatMulNBits", inputs, constants=[1, 2], **options)
    with pytest.raises(error, match=words):
        redpoll.load(model.SerializeToString())


def narrow(dtype, *shape):
    return (noise(*shape, dtype=u8) % 8).astype(np.float32).astype(dtype) if dtype != u8 else noise(*shape, dtype=u8)


@pytest.mark.parametrize(
    ("dtype", "shape", "blocks", "zeros", "options"),
    [
        (u8, (70, 48), (70, 3), None, {"bits": 4}),
        (u8, (70, 48), (70, 3), (70, 2), {"bits": 4}),
        (u8, (70, 24), (70, 3), (70, 1), {"bits": 2}),
        (u8, (70, 96), (70, 3), (70, 3), {"bits": 8}),
        (u8, (7, 3, 32), (7, 3, 2), None, {"bits": 4, "quantize_axis": 2}),
        (ml_dtypes.int4, (70, 96), (70, 3), None, {}),
        (ml_dtypes.uint4, (70, 96), (70, 3), None, {}),
        (ml_dtypes.int4, (40, 9), (2, 9), (2, 9), {"quantize_axis": 0, "gather_axis": 1}),
        (ml_dtypes.float8_e4m3fn, (9, 40), (9, 2), None, {}),
        (ml_dtypes.float8_e4m3fn, (9, 40), (1, 1), None, {"block_size": 0}),
        (ml_dtypes.float8_e4m3fn, (9, 40), (9, 2), None, {"gather_axis": 1}),
    ],
)
def test_gather_block_quantized(dtype, shape, blocks, zeros, options):
    indices = np.array([[0, 6, -1], [-7, 500, -500]])  # The last two give zeros.
    inputs = [narrow(dtype, *shape), indices, noise(*blocks), zeros and narrow(dtype, *zeros)]
    options = {"block_size": 32} | options
    assert_matches_onnx_runtime(*one_node("com.microsoft.GatherBlockQuantized", inputs, constants=[0, 2, 3], **options))


@pytest.mark.parametrize("dtype", [ml_dtypes.int4, ml_dtypes.uint4, np.int8, u8])
@pytest.mark.parametrize(("attributes", "shape"), [("axis = 0, block_size = 32", (7, N)), ("axis = 1", (N,))])
def test_dequantize_linear_before_a_product(dtype, attributes, shape):
    codes, zeros = (narrow(dtype, *s) if dtype != np.int8 else noise(*s, dtype=dtype) for s in [(K, N), shape])
    scales, feeds = noise(*shape), {"x": noise(3, K)}
    graph = (
        f"g (float[M, {K}] x) => (float[M, {N}] y) {{ w = DequantizeLinear <{attributes}> (q, s, z) y = MatMul(x, w) }}"
    )
    model = redpoll.load(parse(graph, q=codes, s=scales, z=zeros).SerializeToString())
    spread = (lambda x: np.repeat(x, 32, 0)[:K]) if len(shape) == 2 else (lambda x: x)
    weights = (codes.astype(np.float32) - spread(zeros.astype(np.float32))) * spread(scales)
    assert_close(model.run(feeds)["y"], feeds["x"] @ weights)
    assert methods(model, feeds) == ["q8" if dtype in (np.int8, u8) else "q4"]


def test_a_large_matrix_takes_little_more_memory_than_its_file():
    size = 4096  # As float32 it would take 64 MiB.
    inputs = [noise(1, size), noise(size, size // 32, 16, dtype=u8), noise(size, size // 32)]
    model, feeds = one_node("com.microsoft.MatMulNBits", inputs, constants=[1, 2], K=size, N=size, block_size=32)
    assert methods(redpoll.load(model.SerializeToString(), memory_limit=24 << 20), feeds) == ["q4"]


def test_tflite_float16_weights():
    model = tflite.Model()
    weights = model.main.op("DEQUANTIZE", [tflite.const(noise(N, K, dtype=np.float16))], tflite.result(shape=(N, K)))
    model.main.returns(model.main.op("FULLY_CONNECTED", [noise(2, K), weights, None]))
    tflite.assert_matches_litert(model)
    assert methods(redpoll.load(bytes(model)), model.main.feeds) == ["f16"]


@pytest.mark.parametrize("scale", [0.01, np.linspace(0.01, 0.02, N)], ids=["one scale", "by channel"])
@pytest.mark.parametrize("op", ["FULLY_CONNECTED", "CONV_2D"])
def test_tflite_dynamic_range(op, scale):
    pixel, options = ((1, 1), {"strideW": 1, "strideH": 1}) if op == "CONV_2D" else ((), {})
    x, weights = noise(1, *pixel, K), tflite.const(noise(N, *pixel, K, dtype=np.int8).clip(-127), scale=scale)
    model = tflite.one_operator(op, [x, weights, tflite.const(noise(N))], **options)
    tflite.assert_matches_litert(model, tolerance=2e-2, resolver=OpResolverType.AUTO)
    assert methods(redpoll.load(bytes(model)), model.main.feeds)[-1] == "q8 int8"


def blockwise(op, first, rows=80, length=96, **details):
    codes = noise(rows, length, dtype=u8) % 16
    scales = (np.abs(noise(rows, length // 32)) / 8 + 0.01).astype(np.float16)
    model = tflite.Model()
    graph = model.main
    stored = graph.add(tflite.const(codes[:, ::2] | codes[:, 1::2] << 4, "INT4", shape=(rows, length)))
    fields = {"scales": graph.add(tflite.const(scales)), "zeroPoints": -1, "blockSize": 32} | details
    graph.stored.tensors[stored].quantization = tflite.table(
        "QuantizationParameters",
        detailsType=schema.QuantizationDetails.BlockwiseQuantization,
        details=tflite.table("BlockwiseQuantization", **fields),
    )
    graph.returns(graph.op(op, [first, stored, None] if op == "FULLY_CONNECTED" else [first, stored]))
    return model, ((codes ^ 8) - np.float32(8)) * np.repeat(scales.astype(np.float32), 32, 1)


@pytest.mark.parametrize("details", [{}, {"zeroPoints": 0}, {"blockSize": 0, "blockShape": [1, 32]}])
def test_tflite_blockwise_product(details):
    x = noise(3, 96)
    model, weights = blockwise("FULLY_CONNECTED", x, **details)
    ours = redpoll.load(bytes(model))
    assert relative_error(*ours.run(x).values(), x @ weights.T) < 1e-2
    assert methods(ours, x)[-1] == "q4 int8"
    if not details:
        tflite.assert_matches_litert(model, tolerance=2e-2, resolver=OpResolverType.AUTO)


def test_tflite_blockwise_embedding():
    model, weights = blockwise("EMBEDDING_LOOKUP", np.int32([79, 0, 5]))
    assert_close(*redpoll.load(bytes(model)).run(model.main.feeds).values(), weights[[79, 0, 5]])
    tflite.assert_matches_litert(model)


@pytest.mark.parametrize(
    ("op", "details", "error", "words"),
    [
        ("ADD", {}, redpoll.UnsupportedError, "blockwise quantization in ADD"),
        ("FULLY_CONNECTED", {"blockShape": [1, 1, 32]}, redpoll.ModelError, r"blocks of .1, 1, 32."),
        ("FULLY_CONNECTED", {"blockSize": 0}, redpoll.ModelError, "blocks of .1, 0."),
        ("FULLY_CONNECTED", {"blockSize": 16}, redpoll.ModelError, "shape"),
        ("FULLY_CONNECTED", {"scales": 99}, redpoll.ModelError, "no tensor number 99"),
    ],
)
def test_tflite_blockwise_refusals(op, details, error, words):
    with pytest.raises(error, match=words):
        redpoll.load(bytes(blockwise(op, noise(1, 96), **details)[0]))


@pytest.mark.parametrize(
    ("flags", "method"),
    [
        ("--fp16", "f16"),
        ("--weightQuantBits 8", "q8"),
        ("--weightQuantBits 8 --weightQuantAsymmetric=0", "q8"),
        ("--weightQuantBits 4 --weightQuantBlock 32", "q4"),
        ("--weightQuantBits 4 --weightQuantAsymmetric=0", "q4"),
    ],
)
def test_mnn_weights(flags, method, tmp_path):
    weights = noise(128, N) / 8
    weights[:, 3] = 0.25  # These blocks have an offset and no scale.
    source = parse(f"g (float[3, 128] x) => (float[3, {N}] y) {{ y = MatMul(x, w) }}", opset=17, w=weights)
    path, feeds = from_onnx(tmp_path, source, *flags.split()), {"x": noise(3, 128)}
    model = redpoll.load(path)
    assert_close(model.run(feeds)["y"], mnn(path)(feeds)["y"], 1e-3)
    assert methods(model, feeds) == [method]


def test_small_floats_in_blocks_are_expanded_at_load_whatever_their_number():
    size = 2080  # More than the builder folds unless it is no larger than its operands.
    codes, scales = noise(size, size).astype(ml_dtypes.float8_e4m3fn), noise(size // 32, size)
    body = "w = DequantizeLinear <axis = 0, block_size = 32> (q, s) y = MatMul(x, w)"
    graph = f"g (float[1, {size}] x) => (float[1, {size}] y) {{ {body} }}"
    model, x = redpoll.load(parse(graph, q=codes, s=scales).SerializeToString()), noise(1, size)
    assert_close(model.run(x)["y"], x @ (codes.astype(np.float32) * np.repeat(scales, 32, 0)))
    assert methods(model, x) == ["product"]
