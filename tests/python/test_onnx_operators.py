"""Operators against ONNX Runtime, in the forms that ONNX's own backend tests leave out."""

import itertools

import numpy as np
import pytest
import redpoll
from onnx_helpers import assert_close, assert_matches_onnx_runtime, load, noise, one_node

f32 = np.float32


def check(op, inputs, tolerance=1e-5, steps=0, **options):
    """With the operands after the first as inputs, and as constants."""
    for constants in ((), range(1, len(inputs))):
        assert_matches_onnx_runtime(
            *one_node(op, inputs, constants=constants, **options), tolerance=tolerance, steps=steps
        )


@pytest.mark.parametrize("seed", range(40))
def test_transposed_convolution(seed):
    generator = np.random.default_rng(seed)
    rank, groups = int(generator.integers(1, 4)), int(generator.integers(1, 3))
    taps, strides, dilations = (generator.integers(1, top, rank).tolist() for top in (5, 4, 3))
    options = {"strides": strides, "dilations": dilations, "group": groups}
    options |= {
        "pads": generator.integers(0, 2, 2 * rank).tolist(),
        "output_padding": [int(generator.integers(s)) for s in strides],
    }
    check(
        "ConvTranspose", [noise(2, 2 * groups, *[3] * rank), noise(2 * groups, 3, *taps), noise(3 * groups)], **options
    )


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize("coordinates", ["half_pixel", "pytorch_half_pixel", "asymmetric", "align_corners"])
def test_resize(mode, coordinates):
    options = {"mode": mode, "coordinate_transformation_mode": coordinates}
    check("Resize", [noise(1, 2, 6, 4), None, f32([1, 1, 0.5, 3])], 1e-4, **options)
    check("Resize", [noise(1, 2, 5, 7), None, None, [1, 2, 9, 3]], 1e-4, **options)


def test_resize_of_old_versions_and_of_bytes():
    check("Upsample", [noise(1, 2, 3, 4), f32([1, 1, 2, 1.5])], opset=9, mode="linear")
    check("Resize", [noise(1, 2, 3, 10), f32([1, 1, 2, 2])], opset=10)
    check("Resize", [noise(1, 2, 3, 4, dtype=np.uint8), None, f32([1, 1, 2, 2])], mode="linear", steps=1)
    check("Resize", [noise(1, 1, 10, 10), None, f32([1, 1, 0.7, 1.3])], 1e-4, mode="linear")


@pytest.mark.parametrize(("op", "gates"), [("RNN", 1), ("GRU", 3), ("LSTM", 4)])
@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
def test_recurrent_layers_with_ragged_batches(op, gates, direction):
    count = 2 if direction == "bidirectional" else 1
    inputs = [noise(5, 3, 4), noise(count, gates * 6, 4), noise(count, gates * 6, 6) / 3, noise(count, gates * 12)]
    inputs += [np.int32([5, 2, 4]), noise(count, 3, 6)]
    options = {"hidden_size": 6, "direction": direction, "outputs": 3 if op == "LSTM" else 2, "tolerance": 1e-4}
    check(op, inputs, **options)
    if op == "GRU":
        check(op, inputs, linear_before_reset=1, **options)
    if op == "LSTM":
        check(op, [*inputs, noise(count, 3, 6, seed=1), noise(count, 18)], **options)
        functions = {"activations": ["HardSigmoid", "Softsign", "Relu"] * count, "activation_alpha": [0.3] * count}
        check(op, inputs, **functions, activation_beta=[0.4] * count, **options)


@pytest.mark.parametrize("missing", [1, 2])
def test_a_recurrent_layer_needs_its_weights(missing):
    inputs = [None if i == missing else noise(1, 4, 4) for i in range(3)]
    with pytest.raises(redpoll.ModelError, match=f"input {missing} is missing"):
        redpoll.load(one_node("RNN", inputs, hidden_size=4)[0].SerializeToString())


@pytest.mark.parametrize(
    "equation",
    [
        "ij,jk",
        "bhqd,bhkd->bhqk",
        "...ij,...jk->...ik",
        "ii->i",
        "iji->j",
        "i,j->ji",
        "ab,bc,cd->da",
        "ij,ij->",
        "a...,a->...",
    ],
)
def test_einsum(equation):
    terms = equation.split("->")[0].replace("...", "XY").split(",")
    operands = [noise(*[2 + ord(label) % 3 for label in term], seed=i) for i, term in enumerate(terms)]
    model, feeds = one_node("Einsum", operands, equation=equation)
    assert_close(redpoll.load(model.SerializeToString()).run(feeds)["y0"], np.einsum(equation, *operands))


@pytest.mark.parametrize("length", [1, 2, 7, 16, 400])
def test_fourier_transforms_of_any_length(length):
    x = noise(2, length, 2, dtype=np.float64)
    want = np.fft.fft(x[..., 0] + 1j * x[..., 1])
    got = load(
        "g (double[a, b, 2] x) => (double[a, b, 2] y, double[a, b, 2] z) { y = DFT(x) z = DFT<inverse = 1>(y) }"
    ).run(x)
    assert_close(got["y"], np.stack([want.real, want.imag], -1), 1e-12)
    assert_close(got["z"], x, 1e-12)


@pytest.mark.parametrize(("ceil", "padding"), list(itertools.product([0, 1], [0, 1])))
def test_pooling(ceil, padding):
    for rank in (1, 2, 3):
        options = {
            "kernel_shape": [3] * rank,
            "strides": [2] * rank,
            "pads": [1] * rank + [0] * rank,
            "ceil_mode": ceil,
        }
        check("AveragePool", [noise(2, 3, *[7] * rank)], count_include_pad=padding, **options)
        check("MaxPool", [noise(2, 3, 5, *[7] * (rank - 1))], outputs=2, storage_order=padding, **options)


def test_operators_without_backend_tests():
    image = noise(2, 3, 9, 8)
    check("MaxRoiPool", [image, f32([[0, 1, 1, 9, 13], [1, 4, 2, 30, 5]])], pooled_shape=[2, 3], spatial_scale=0.5)
    check("GlobalLpPool", [image], p=3)
    check("Conv", [image, noise(6, 1, 3, 3)], group=3, auto_pad="SAME_LOWER", strides=[2, 2])
    check("Softmax", [image], opset=11, axis=1)
    check("Squeeze", [noise(1, 3, 1)])
    check("SimplifiedLayerNormalization", [image, noise(8)], epsilon=1e-6, axis=-1)


def test_large_integers_stay_exact():
    x = np.array([2**62 + 1, 2**62 - 1, -(2**53) - 1])
    got = load(
        "g (int64[3] x, int64 d) => (int64[3] q, int64 s, int64 m)"
        "{ q = Div(x, d) s = ReduceMax<keepdims = 0>(x) m = ArgMax(x) }"
    )
    assert [y.tolist() for y in got.run({"x": x, "d": -1}).values()] == [(-x).tolist(), 2**62 + 1, [0]]
    with pytest.raises(redpoll.InputError, match="divided by zero"):
        got.run({"x": x, "d": 0})


def test_random_numbers_follow_their_distribution_and_their_seed():
    graph = """g (float[1, 3] logits) => (float[20000] n, float[20000] u, int32[1, 20000] c, float[20000] b) {
        n = RandomNormal<shape = [20000], mean = 3.0, scale = 2.0, seed = 1.0>()
        u = RandomUniformLike<low = 0.25, high = 0.5, seed = 2.0>(n)
        c = Multinomial<sample_size = 20000, seed = 3.0>(logits)
        b = Bernoulli<seed = 4.0>(u) }"""
    model, logits = load(graph), np.log(f32([[1, 3, 6]]))
    n, u, c, b = model.run(logits).values()
    np.testing.assert_allclose([n.mean(), n.std(), u.min(), u.max(), b.mean()], [3, 2, 0.25, 0.5, 0.375], rtol=0.03)
    np.testing.assert_allclose(np.bincount(c[0]) / c.size, [0.1, 0.3, 0.6], atol=0.02)
    assert not np.array_equal(model.run(logits)["n"], n)
    assert np.array_equal(load(graph).run(logits)["n"], n)


def test_dropout_in_training():
    model = load("g (float[n] x, float r, bool t) => (float[n] y, bool[n] m) { y, m = Dropout<seed = 1>(x, r, t) }")
    y, kept = model.run({"x": np.ones(9000, f32), "r": 0.75, "t": True}).values()
    assert np.array_equal(y, kept * 4) and 0.23 < kept.mean() < 0.27
    assert model.run({"x": [5], "r": 0.75, "t": False})["y"].tolist() == [5]
