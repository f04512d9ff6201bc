"""The com.microsoft operators, against the runtime that defines them."""

import numpy as np
import pytest
import redpoll
from onnx_helpers import assert_close, assert_matches_onnx_runtime, noise, one_node, onnx_runtime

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
    ("Range", [f32(1.9), f32(-0.5), f32(-0.1)], {}),
    ("QuickGelu", [X], {"alpha": 1.5}),
    (
        "SkipLayerNormalization",
        [X, -X[::-1], noise(16), noise(16, seed=1), noise(16, seed=2)],
        {"outputs": ["y", "", "", "sum"]},
    ),
    ("SkipLayerNormalization", [X, -X[::-1] / 2, noise(16)], {"outputs": 3}),
    ("SkipSimplifiedLayerNormalization", [X, -X[::-1], noise(16)], {"epsilon": 1e-6}),
    (
        "EmbedLayerNormalization",
        [MASK * 3, MASK, noise(4, 8), noise(9, 8), noise(2, 8), noise(8), noise(8, seed=1), MASK * i32([[1], [2]])],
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
    ("Attention", [X, noise(16, 48) / 4, noise(48), i32([3, 5, 0, 5, 10, 0, 5, 10])], {"num_heads": 2}),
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
        [X, X[::-1], -X, None, MASK[:, ::-1]],
        {"num_heads": 4, "unidirectional": 1, "mask_filter_value": float(np.finfo(f32).min)},
    ),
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
    (
        "DynamicQuantizeLSTM",
        [X[0, :, None], WEIGHTS[None], WEIGHTS[None, 4:], *[None] * 5, *[f32([0.01]), np.int8([0])] * 2],
        {"hidden_size": 12, "outputs": 3},
    ),
    ("MatMulIntegerToFloat", [noise(5, 16, dtype=u8), WEIGHTS, f32(0.1), np.abs(noise(48)), u8(7)], {}),
    ("MatMulIntegerToFloat", [noise(48, 16, dtype=u8), WEIGHTS, np.abs(noise(48)), f32(0.1)], {}),
    ("QGemm", [noise(5, 16, dtype=u8), *IN, WEIGHTS, f32(0.002), np.int8(0), None, f32(0.5)], {}),
    ("QGemm", [noise(5, 16, dtype=u8), *IN, WEIGHTS, f32(0.002), np.int8(0), np.arange(48, dtype=i32), *OUT], {}),
    ("QLinearAdd", [BYTES, *IN, OTHER, *IN, *OUT], {}),
    ("QLinearMul", [BYTES, *IN, OTHER, *IN, *OUT], {}),
    ("QLinearSigmoid", [BYTES, *IN, f32(1 / 256), u8(0)], {}),
    ("QLinearLeakyRelu", [BYTES, *IN, *OUT], {"alpha": 0.2}),
    ("QLinearSoftmax", [BYTES, *IN, f32(1 / 256), u8(0)], {"axis": -1, "attributes": {"opset": 13}}),
    ("QLinearAveragePool", [BYTES, *IN, *OUT], {"kernel_shape": [3, 3], "pads": [1] * 4, "strides": [2, 2]}),
    (
        "QLinearAveragePool",
        [BYTES, *IN, *OUT],
        {"kernel_shape": [3, 3], "strides": [2, 2], "ceil_mode": 1, "count_include_pad": 1},
    ),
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


def run_standard(op, inputs, **options):
    model, feeds = one_node(op, inputs, **options)
    return onnx_runtime(model.SerializeToString())(feeds)["y0"]


def last(x):
    return np.moveaxis(x, 1, -1)


def test_convolutions_of_channels_last_images():
    x, weights, bias, residual = noise(2, 3, 5, 6), noise(4, 3, 2, 3), noise(4), noise(2, 4, 4, 4)
    want = run_standard("Conv", [x, weights, bias])
    assert_close(run_ours("NhwcConv", [last(x), last(weights), bias]), last(want))
    got = run_ours("NhwcFusedConv", [last(x), weights, bias, last(residual)], activation="Relu")
    assert_close(got, last(np.maximum(want + residual, 0)))


@pytest.mark.parametrize("skip", [None, noise(2, 6), noise(2, 1, 1, 6), noise(2, 3, 4, 6)])
def test_group_norm(skip):
    x, gain, offset, bias = noise(2, 6, 3, 4), noise(6), noise(6, seed=1), noise(6, seed=2)
    if skip is None:
        got = run_ours("GroupNorm", [x, gain, offset], groups=3, activation=1, channels_last=0)
    else:
        got = np.moveaxis(run_ours("SkipGroupNorm", [last(x), gain, offset, skip, bias], groups=3, activation=1), -1, 1)
        x = np.moveaxis(last(x) + (skip[:, None, None] if skip.ndim == 2 else skip) + bias, -1, 1)
    want = run_standard("GroupNormalization", [x, gain, offset], num_groups=3)
    assert_close(got, want / (1 + np.exp(-want)))


@pytest.mark.parametrize(("shape", "is_inner"), [((2, 1, 1, 5), 1), ((1, 3, 4, 5), 0), ((5,), 0)])
def test_bias_softmax(shape, is_inner):
    x, bias = noise(2, 3, 4, 5), noise(*shape)
    got = run_ours("BiasSoftmax", [x, bias], axis=3, is_inner_broadcast=is_inner)
    assert_close(got, run_standard("Softmax", [x + bias]))


def test_gemm_with_gelu():
    weights, bias = noise(16, 7), noise(7)
    assert_close(
        run_ours("GemmFastGelu", [X, weights, bias]), run_standard("com.microsoft.FastGelu", [X @ weights, bias])
    )


def test_packed_operands_of_multi_head_attention():
    packed, bias = noise(2, 5, 4, 3, 2), noise(24)
    parts = [packed[:, :, :, i].reshape(2, 5, 8) for i in range(3)]
    want = run_standard("com.microsoft.MultiHeadAttention", [*parts, bias], num_heads=4)
    assert_close(run_ours("MultiHeadAttention", [packed, None, None, bias], num_heads=4), want)
    assert_close(run_ours("MultiHeadAttention", [parts[0], packed[:, :, :, 1:], None, bias], num_heads=4), want)


@pytest.mark.parametrize("op", ["MoE", "QMoE"])
def test_experts_with_gates_that_do_not_alternate(op):
    scales = [] if op == "MoE" else [np.abs(noise(3, 32)) / 99]
    first, second = (noise(3, rows, 16, dtype=f32 if op == "MoE" else u8) for rows in (32, 16))
    rest = [None, second, *(scale[:, :16] for scale in scales), None]
    options = {"k": 2, "activation_type": "swiglu", "swiglu_limit": 2.0} | ({"expert_weight_bits": 8} if scales else {})
    start, layer = [X, noise(10, 3)], [first, *scales]
    want = run_standard(f"com.microsoft.{op}", [*start, *layer, *rest], swiglu_fusion=1, **options)
    gates, linear = ([x[:, i::2] for x in layer] for i in range(2))
    joined = [np.concatenate(pair, 1) for pair in zip(gates, linear, strict=True)]
    assert_close(run_ours(op, [*start, *joined, *rest], swiglu_fusion=2, **options), want)
    assert_close(run_ours(op, [*start, *gates, *rest, *linear], **options), want)


class TestWhereOnnxRuntimeDepartsFromTheDefinition:
    def test_a_transposed_matrix_times_a_vector(self):
        assert_close(run_ours("FusedMatMul", [X[0], noise(5)], transA=1), X[0].T @ noise(5))

    def test_bnb4_weights_that_are_not_transposed(self):
        inputs, options = [noise(40, dtype=u8), np.abs(noise(5))], {"K": 16, "N": 5, "block_size": 16, "quant_type": 1}
        weights = run_standard("com.microsoft.MatMulBnb4", [np.eye(16, dtype=f32), *inputs], **options).T
        assert_close(run_ours("MatMulBnb4", [noise(3, 5), *inputs], transB=0, **options), noise(3, 5) @ weights)

    @pytest.mark.parametrize("bits", [2, 4, 8])
    def test_packed_zero_points_with_g_idx(self, bits):
        def unpacked(x):
            return (x[..., None] >> np.arange(0, 8, bits) & (2**bits - 1)).reshape(5, -1)

        codes, scales, zeros = noise(5, 4, 2 * bits, dtype=u8), noise(5, 4), noise(5, bits // 2, dtype=u8)
        groups = np.arange(64, dtype=i32) % 4
        weights = ((unpacked(codes) - unpacked(zeros)[:, groups]) * scales[:, groups]).astype(f32)
        inputs = [noise(3, 64), codes, scales, zeros, groups]
        got = run_ours("MatMulNBits", inputs, constants=range(1, 5), K=64, N=5, bits=bits, block_size=16)
        assert_close(got, inputs[0] @ weights.T)

    def test_a_past_without_a_present(self):
        inputs = [X, X[::-1], -X, None, None, None, noise(2, 4, 3, 4), -noise(2, 4, 3, 4)]
        want = run_standard("com.microsoft.MultiHeadAttention", inputs, num_heads=4, outputs=3)
        assert_close(run_ours("MultiHeadAttention", inputs, num_heads=4), want)


NBITS = [noise(3, 32), noise(5, 2, 8, dtype=u8), noise(5, 2), None]
EXPERTS = [X, noise(10, 3), noise(3, 8, 16), None, noise(3, 16, 8)]


@pytest.mark.parametrize(
    ("op", "inputs", "options", "error", "words"),
    [
        ("MatMulNBits", [*NBITS, np.full(32, -1, i32)], {"K": 32, "N": 5, "block_size": 16}, "Model", "g_idx"),
        ("MatMulNBits", [*NBITS, np.zeros(9, i32)], {"K": 32, "N": 5, "block_size": 16}, "Model", "g_idx"),
        ("MatMulBnb4", NBITS[:3], {"K": 32, "N": 6, "block_size": 16, "quant_type": 0}, "Model", "shape"),
        ("MatMulBnb4", NBITS[:3], {"K": 32, "N": 5, "block_size": 16, "quant_type": 2}, "Unsupported", "quant_type"),
        ("MoE", EXPERTS, {"k": 4}, "Model", "4"),
        ("MoE", EXPERTS, {"use_sparse_mixer": 1}, "Unsupported", "use_sparse_mixer"),
        ("MoE", EXPERTS, {"activation_type": "relu2"}, "Unsupported", "relu2"),
        ("CDist", [X[0], X[1]], {"metric": "cosine"}, "Unsupported", "cosine"),
        ("Inverse", [X], {}, "Model", "square"),
        ("UnfoldTensor", [X], {"size": 17}, "Model", "window"),
    ],
)
def test_refusals(op, inputs, options, error, words):
    with pytest.raises(getattr(redpoll, f"{error}Error"), match=words):
        run_ours(op, inputs, constants=range(len(inputs)), **options)
