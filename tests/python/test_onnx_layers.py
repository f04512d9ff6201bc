"""ONNX's layers at the points where a last bit, a zero weight or a short input decides the result."""

import numpy as np
import pytest
import redpoll
from generated.onnx_general_trials import reference
from generated.onnx_quantization import PACKED, assert_same_weights
from onnx_helpers import assert_matches, assert_matches_onnx_runtime, load, noise, one_node, operators_of, parse, plain

f32 = np.float32


def results(op, inputs, **options):
    """From the kernels and from the plain evaluation."""
    model, feeds = one_node(op, inputs, constants=range(1, len(inputs)), **options)
    data = model.SerializeToString()
    return [engine.run(feeds)["y0"] for engine in (redpoll.load(data), plain(data))]


def check(op, inputs, **options):
    assert_matches_onnx_runtime(*one_node(op, inputs, **options))


def ramp(*shape):
    return np.arange(1, np.prod(shape) + 1, dtype=f32).reshape(shape)


@pytest.mark.parametrize(("taps", "stride", "dilation"), [(3, 2, 1), (5, 3, 1), (1, 2, 1), (2, 2, 3), (3, 4, 2)])
@pytest.mark.parametrize("groups", [1, 2])
@pytest.mark.parametrize("value", [np.inf, np.nan])
def test_a_transposed_convolution_takes_a_value_only_as_far_as_its_taps(taps, stride, dilation, groups, value):
    x = noise(1, 2, 4, 4)
    x[0, 0, 1, 2] = value
    inputs, options = [x, noise(2, 3, taps, taps)], {"strides": [stride] * 2, "dilations": [dilation] * 2}
    check("ConvTranspose", inputs, group=groups, **options)
    for y in results("ConvTranspose", inputs, group=groups, **options):
        assert np.count_nonzero(~np.isfinite(y)) == 3 * taps**2


def test_a_pixel_with_no_weight_keeps_its_nan_to_itself():
    x = ramp(1, 1, 3, 3)
    x[0, 0, 1, 1] = np.nan
    corners = np.stack(np.meshgrid(f32([-1, 0, 1]), f32([-1, 0, 1])), -1)[None]
    enlarging = {"mode": "linear", "coordinate_transformation_mode": "align_corners"}
    for y in [
        *results("GridSample", [x, corners], align_corners=1),
        *results("DeformConv", [x, ramp(1, 1, 1, 1), np.zeros((1, 2, 3, 3), f32)]),
        *results("RoiAlign", [x, f32([[0, 0, 3, 3]]), [0]], output_height=3, output_width=3),
        *(y[..., ::2, ::2] for y in results("Resize", [x, None, None, [1, 1, 5, 5]], **enlarging)),
    ]:
        np.testing.assert_array_equal(y, x)


def test_the_first_resize_rounds_up_when_it_shrinks():
    for y in results("Resize", [ramp(2, 4), f32([1.5, 0.6])], opset=10):
        assert y.tolist() == [[1, 3], [1, 3], [5, 7]]


@pytest.mark.parametrize("coordinates", ["half_pixel", "asymmetric", "align_corners", "half_pixel_symmetric"])
@pytest.mark.parametrize("rounding", ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"])
def test_nearest_pixels_at_many_ratios(coordinates, rounding):
    options = {"coordinate_transformation_mode": coordinates, "nearest_mode": rounding}
    model, _ = one_node("Resize", [ramp(1), None, None, [1]], **options)
    sizes = [(2, 41), (6, 37), (14, 41), (14, 46), (20, 6), (26, 22), (28, 34), (30, 58), (62, 14), (300, 7)]
    assert_matches_onnx_runtime(model, *({"x0": ramp(old), "x3": np.array([new])} for old, new in sizes))


def test_resizing_leaves_the_channels_alone():
    options = {"coordinate_transformation_mode": "tf_half_pixel_for_nn", "nearest_mode": "ceil"}
    check("Resize", [noise(2, 3, 4, 5), f32([]), f32([1, 1, 2, 2])], opset=11, **options)


def test_suppression_of_negative_sizes_and_infinite_scores():
    boxes = f32([[[0, 0, 2, 2], [0, 0, -2, 2], [5, 5, 1, 1]]])
    for y in results("NonMaxSuppression", [boxes, f32([[[3, 2, -np.inf]]]), 9, f32(0.5)], center_point_box=1):
        assert y[:, 2].tolist() == [0, 1, 2]


def test_regions_in_float64():
    check("RoiAlign", [noise(1, 1, 9, 9, dtype=np.float64), [[0.0, 0, 30, 30]], [0]], spatial_scale=0.1)


def test_a_grid_halfway_between_pixels():
    grid = np.stack(np.broadcast_arrays(np.arange(-35, 36, dtype=f32) / 35, f32(0)), -1)[None, None]
    check("GridSample", [ramp(1, 1, 1, 35), grid], mode="nearest")


@pytest.mark.parametrize("op", ["MaxPool", "AveragePool"])
@pytest.mark.parametrize(("length", "options"), [(6, {"auto_pad": "VALID", "ceil_mode": 1}), (2, {}), (1, {})])
def test_the_last_window_of_a_pool(op, length, options):
    check(op, [ramp(1, 1, length)], kernel_shape=[3], strides=[2], **options)


def test_a_pool_refuses_a_window_far_beyond_the_image():
    with pytest.raises(redpoll.InputError, match="a window of 7 does not fit an axis of length 2"):
        results("MaxPool", [ramp(1, 1, 2)], kernel_shape=[7], strides=[2])


def test_a_transposed_convolution_does_not_pad_outwards_to_the_same_size():
    check("ConvTranspose", [ramp(1, 1, 3), ramp(1, 1, 1)], strides=[3], auto_pad="SAME_UPPER")


def test_a_recurrent_row_with_no_steps_ends_with_zeros():
    inputs = [noise(3, 2, 4), noise(1, 8, 4), noise(1, 8, 2), None, np.int32([0, 2]), noise(1, 2, 2), noise(1, 2, 2)]
    check("LSTM", inputs, outputs=3, hidden_size=2)


@pytest.mark.parametrize("length", [1, 2, 7, 16, 20, 400])
def test_the_first_and_the_middle_bin_of_a_real_signal_are_real(length):
    signal = noise(3, length, 1)
    frames = results("STFT", [signal, 1, noise(length)], onesided=0)
    for y in [*results("DFT", [signal]), *results("DFT", [signal], inverse=1), *(y[:, 0] for y in frames)]:
        parts = y[:, [0, length // 2] if length % 2 == 0 else [0], 1]
        assert not parts.any()
        assert not np.signbit(parts).any()
    for y in results("DFT", [-np.zeros_like(signal)]):
        assert not np.signbit(y).any()


def test_a_window_leaves_no_bin_of_a_constant_signal_without_an_angle():
    window = f32(0.5) - f32(0.5) * np.cos(np.arange(20, dtype=f32) * f32(np.pi / 10))
    levels = noise(300, 1, 1)
    want = np.abs(levels * np.fft.rfft(window.astype(np.float64)))
    for y in results("STFT", [levels.repeat(20, 1), 5, window]):
        np.testing.assert_allclose(np.hypot(y[..., 0], y[..., 1]), want, rtol=1e-4)


def test_a_log_softmax_near_zero():
    for y in results("LogSoftmax", [f32([[0, -18, -18], [3, 3, -90]])]):
        np.testing.assert_allclose(y[:, 0], [-2 * np.exp(-18), -np.log(2)], rtol=1e-5)


def test_empty_axes():
    check("Hardmax", [ramp(2, 0)])
    model, feeds = one_node("CausalConvWithState", [ramp(1, 2, 0), noise(2, 1, 3), None, noise(1, 2, 2)], 2, 27)
    assert_matches(model, reference(model), feeds)


@pytest.mark.parametrize(("channels", "size", "kernel", "reach"), [(64, 28, "winograd 4", 3), (4, 8, "direct", 1)])
@pytest.mark.cpu_plan
def test_how_far_a_nan_reaches_in_a_convolution(channels, size, kernel, reach):
    image = f"float[1, {channels}, {size}, {size}]"
    graph = f"g ({image} x) => ({image} y) {{ y = Conv<pads = [1, 1, 1, 1]>(x, k) }}"
    model = load(graph, k=noise(channels, channels, 3, 3))
    assert kernel in [step.kernel for step in model.profile(noise(1, channels, size, size))]
    for place in range(1, 5):
        x = noise(1, channels, size, size)
        x[0, 0, place, place] = np.nan
        pixels = np.argwhere(np.isnan(model.run(x)["y"][0]).any(0))
        assert 9 <= len(pixels) <= 25
        assert np.abs(pixels - place).max() <= reach


@pytest.mark.parametrize("opset", [21, 23])
def test_the_precision_of_quantizing_halves(opset):
    check("QuantizeLinear", [5 * noise(999, dtype=np.float16), np.float16(0.0913), np.int16(0)], opset=opset)


def test_a_lone_scale_has_no_axis():
    check("QuantizeLinear", [ramp(3), f32([0.5]), np.int8([3])])


@pytest.mark.parametrize("name", PACKED)
def test_packed_weights_of_every_format(name):
    weights, size = PACKED[name]
    x, options = noise(64 * size, dtype=np.uint8), {"opset": 29, "format": f"gguf:{name}", "shape": [32, 2 * weights]}
    model, feeds = one_node("DequantizePacked", [x], **options)
    for y in results("DequantizePacked", [x], **options):
        assert_same_weights(y, reference(model)(feeds)["y0"])


@pytest.mark.parametrize("name", ["q8_0", "q4_k", "tq2_0", "q8_k"])
def test_a_product_with_packed_weights(name):
    weights, size = PACKED[name]
    graph = f"""g (float[n, 256] x) => (float[n, 40] y) {{
        w = DequantizePacked<format = "gguf:{name}", shape = [40, 256]>(packed)
        y = Gemm<transB = 1>(x, w)
    }}"""
    # With these bits clear, every scale is finite.
    model = parse(graph, 29, packed=noise(40 * 256 // weights * size, dtype=np.uint8) & 0xBB)
    assert_matches(model, reference(model), {"x": noise(1, 256)}, {"x": noise(9, 256)})
    assert operators_of(model.SerializeToString(), noise(1, 256)) == ["MatMul"]


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"format": "gguf:iq1_s", "shape": [256]}, redpoll.UnsupportedError, "format 'gguf:iq1_s'"),
        ({"format": "gguf:f16", "shape": [9]}, redpoll.UnsupportedError, "format 'gguf:f16'"),
        ({"format": "gguf:q4_0", "shape": [2, 16]}, redpoll.ModelError, "no rows of Q4_0 blocks"),
        ({"format": "gguf:q4_0", "shape": [64]}, redpoll.InputError, "18"),
    ],
)
def test_packed_weights_that_do_not_fit(options, error, message):
    with pytest.raises(error, match=message):
        results("DequantizePacked", [np.zeros(18, np.uint8)], opset=29, **options)
