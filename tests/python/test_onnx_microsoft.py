"""The com.microsoft operators, against the runtime that defines them."""

import numpy as np
import pytest
import redpoll
from onnx_helpers import assert_close, assert_matches_onnx_runtime, noise, one_node

f32, i32, u8 = np.float32, np.int32, np.uint8
X, MASK = noise(2, 5, 16), i32([[1, 1, 1, 0, 0], [1] * 5])
BYTES, OTHER = noise(2, 4, 6, 6, dtype=u8), noise(2, 4, 6, 6, dtype=u8, seed=1)
IN, OUT = [f32(0.03), u8(120)], [f32(0.05), u8(100)]
WEIGHTS = noise(16, 48, dtype=np.int8) // 2
ANGLES = [np.cos(noise(20, 8)), np.sin(noise(20, 8))]

CASES = [
    ("Gelu", [X], {}),
    ("BiasGelu", [X, noise(16)], {}),
    ("FastGelu", [X, noise(16)], {}),
    ("QuickGelu", [X], {"alpha": 1.5}),
    (
        "SkipLayerNormalization",
        [X, -X[::-1], noise(16), noise(16, seed=1), noise(16, seed=2)],
        {"outputs": ["y", "", "", "sum"]},
    ),
    ("SkipSimplifiedLayerNormalization", [X, -X[::-1], noise(16)], {"epsilon": 1e-6}),
    (
        "EmbedLayerNormalization",
        [MASK * 3, MASK, noise(4, 8), noise(9, 8), noise(2, 8), noise(8), noise(8, seed=1), MASK],
        {"outputs": 2},
    ),
    (
        "FusedConv",
        [noise(1, 3, 5, 5), noise(4, 3, 3, 3), noise(4), noise(1, 4, 3, 3)],
        {"activation": "Clip", "activation_params": [-1.0, 2.0]},
    ),
    ("FusedGemm", [X[0], noise(7, 16), noise(7)], {"transB": 1, "activation": "LeakyRelu", "activation_alpha": 0.2}),
    ("FusedMatMul", [noise(5, 2, 16), X], {"transB": 1, "transBatchA": 1, "alpha": 0.5}),
    ("Attention", [X, noise(16, 48) / 4, noise(48), MASK], {"num_heads": 2}),
    (
        "Attention",
        [X, noise(16, 40) / 4, noise(40), i32([3, 5]), None, noise(1, 2, 5, 5)],
        {"num_heads": 2, "qkv_hidden_sizes": [16, 16, 8]},
    ),
    (
        "Attention",
        [X, noise(16, 48) / 4, noise(48), None, noise(2, 2, 2, 3, 8)],
        {"num_heads": 2, "unidirectional": 1, "outputs": 2},
    ),
    (
        "QAttention",
        [noise(2, 5, 16, dtype=u8), WEIGHTS, noise(48), f32(0.01), f32(0.01), MASK, u8(128)],
        {"num_heads": 2},
    ),
    ("MultiHeadAttention", [X, X[::-1], -X, noise(48), MASK], {"num_heads": 4}),
    (
        "MultiHeadAttention",
        [X, X[::-1], -X, None, None, None, noise(2, 4, 3, 4), -noise(2, 4, 3, 4)],
        {"num_heads": 4, "outputs": 3},
    ),
    ("RotaryEmbedding", [noise(2, 5, 32), np.array([3]), *ANGLES], {"interleaved": 1}),
    ("RotaryEmbedding", [noise(2, 3, 5, 16), np.arange(10).reshape(2, 5), *ANGLES], {}),
    (
        "GroupQueryAttention",
        [noise(2, 5, 64), noise(2, 5, 32), -noise(2, 5, 32), None, None, i32([4, 4]), i32(5), *ANGLES],
        {"num_heads": 4, "kv_num_heads": 2, "do_rotary": 1, "outputs": 3},
    ),
    (
        "GroupQueryAttention",
        [noise(2, 1, 128), None, None, noise(2, 2, 6, 16), -noise(2, 2, 6, 16), i32([6, 6]), i32(7)],
        {"num_heads": 4, "kv_num_heads": 2, "local_window_size": 3, "softcap": 2.0, "outputs": 3},
    ),
    (
        "MatMulNBits",
        [noise(3, 40), noise(5, 3, 8, dtype=u8), noise(5, 3), noise(5, 2, dtype=u8), None, noise(5)],
        {"K": 40, "N": 5, "bits": 4, "block_size": 16},
    ),
    (
        "MatMulNBits",
        [noise(3, 32), noise(5, 1, 32, dtype=u8), noise(5)],
        {"K": 32, "N": 5, "bits": 8, "block_size": 32},
    ),
    ("DynamicQuantizeMatMul", [X, WEIGHTS, np.abs(noise(48)), None, noise(48)], {}),
    ("MatMulIntegerToFloat", [noise(5, 16, dtype=u8), WEIGHTS, f32(0.1), np.abs(noise(48)), u8(7)], {}),
    ("QGemm", [noise(5, 16, dtype=u8), *IN, WEIGHTS, f32(0.002), np.int8(0), np.arange(48, dtype=i32), *OUT], {}),
    ("QLinearAdd", [BYTES, *IN, OTHER, *IN, *OUT], {}),
    ("QLinearMul", [BYTES, *IN, OTHER, *IN, *OUT], {}),
    ("QLinearSigmoid", [BYTES, *IN, f32(1 / 256), u8(0)], {}),
    ("QLinearLeakyRelu", [BYTES, *IN, *OUT], {"alpha": 0.2}),
    ("QLinearSoftmax", [BYTES, *IN, f32(1 / 256), u8(0)], {"axis": -1, "attributes": {"opset": 13}}),
    ("QLinearAveragePool", [BYTES, *IN, *OUT], {"kernel_shape": [3, 3], "pads": [1] * 4, "strides": [2, 2]}),
    ("QLinearGlobalAveragePool", [BYTES, *IN, *OUT], {"channels_last": 1}),
    ("QLinearConcat", [*OUT, BYTES, *IN, OTHER, *OUT], {"axis": 1}),
    ("QLinearWhere", [BYTES > 99, BYTES, *IN, OTHER, *OUT, *OUT], {}),
]


@pytest.mark.parametrize(("op", "inputs", "options"), CASES, ids=[case[0] for case in CASES])
def test_matches_onnx_runtime(op, inputs, options):
    constants = {
        "MatMulNBits": [1, 2, 3, 5],
        "EmbedLayerNormalization": range(2, 7),
        "QLinearSoftmax": range(1, 5),
    }.get(op, [])
    model, feeds = one_node(f"com.microsoft.{op}", inputs, constants=constants, **options)
    assert_matches_onnx_runtime(model, feeds, tolerance=1e-4, steps=int(op.startswith("Q")))


def run_ours(op, inputs, **options):
    model, feeds = one_node(f"com.microsoft.{op}", inputs, **options)
    return redpoll.load(model.SerializeToString()).run(feeds)["y0"]


def test_operators_that_onnx_runtime_has_no_processor_kernel_for():
    bias = noise(16)
    assert_close(run_ours("BiasAdd", [X, bias, X]), 2 * X + bias)
    assert_close(run_ours("BiasSplitGelu", [X, bias]), (X + bias)[..., :8] * run_ours("Gelu", [(X + bias)[..., 8:]]))
    mean = run_ours("QLinearReduceMean", [BYTES, *IN, *IN], axes=[2], keepdims=0)
    assert_close(mean, BYTES.mean(2).round().astype(u8), steps=1)
