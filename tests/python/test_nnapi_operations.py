"""A sample of each family of operations. The layers under them are shared with TFLite, and tested there."""

import ctypes as c

import numpy as np
import pytest
import redpoll
import tflite_helpers as tflite
from nnapi_helpers import NN, ChannelScales, Model, call, run, tensor
from numpy import float16, float32, int8, int16, int32, uint8
from onnx_helpers import assert_close, noise

X, IMAGE = noise(2, 6), noise(1, 4, 4, 2)
BOXES = float32([[0, 0, 4, 4], [0, 0, 4, 3], [5, 5, 8, 8]])


def compute(name, x, parameters, *likes):
    model = Model()
    fed = model.add(tensor(*x.shape, dtype=x.dtype.name))
    outputs = [model.add(tensor(*like.shape, dtype=like.dtype.name)) for like in likes]
    model.op(name, [fed, *parameters], *outputs)
    return run(model.finish([fed], outputs).compile(), [x], *likes)


@pytest.mark.parametrize(
    ("name", "x", "parameters", "wanted"),
    [
        ("MUL", X.astype(float16), [float16([3]), NN.FUSED_RELU1], [(X.astype(float16) * 3).clip(-1, 1)]),
        ("DIV", int32([7, -7, 7]), [int32([2, 2, 0]), 0], [int32([3, -4, 0])]),
        ("REDUCE_SUM", X, [int32([0, 1]), False], [X.sum(keepdims=True)[0]]),
        ("CHANNEL_SHUFFLE", X, [2, -1], [X[:, [0, 3, 1, 4, 2, 5]]]),
        ("STRIDED_SLICE", X, [int32([1, 0]), int32([2, 0]), int32([1, -2]), 2, 2, 1], [X[1, ::-2].copy()]),
        ("SPLIT", X, [1, 2], [X[:, :3].copy(), X[:, 3:].copy()]),
        ("MAX_POOL_2D", IMAGE, [0, 0, 0, 0, 2, 4, 2, 4, 0, True], [IMAGE.max((2, 3), keepdims=True)]),
        ("RESIZE_NEAREST_NEIGHBOR", IMAGE, [2.0, 0.5, False], [IMAGE[:, ::2].repeat(2, 2)]),
        (
            "ROI_POOLING",
            IMAGE,
            [BOXES[:1], int32([0]), 1, 1, 4.0, 2.0, False],
            [IMAGE[:, :2, :3].max((1, 2))[None, None]],
        ),
        (
            "AXIS_ALIGNED_BBOX_TRANSFORM",
            BOXES[:1],
            [float32([[0.5, 0, 0, np.log(2)]]), int32([0]), float32([[5, 9]])],
            [float32([[2, 0, 6, 5]])],
        ),
        (
            "BOX_WITH_NMS_LIMIT",
            float32([[0, 0.9], [0, 0.8], [0, 0.7]]),
            [np.tile(BOXES, 2), int32([0, 0, 0]), 0.1, -1, 1, 0.5, 1.0, 0.1],
            [float32([0.9, 0.7, 0.2]), BOXES[[0, 2, 1]], int32([1, 1, 1]), int32([0, 0, 0])],
        ),
        (
            "GENERATE_PROPOSALS",
            float32([[[[0.1, 0.9, 0.5]]]]),
            [np.zeros((1, 1, 1, 12), float32), BOXES, float32([[9, 9]]), 1.0, 1.0, -1, -1, 0.5, 1.0, False],
            [float32([0.9, 0.5]), BOXES[1:], int32([0, 0])],
        ),
        (
            "HEATMAP_MAX_KEYPOINT",
            (5 - (np.arange(4) - 1.25) ** 2 - (np.arange(4)[:, None] - 2) ** 2).astype(float32)[None, ..., None],
            [BOXES[:1], False],
            [float32([[5]]), float32([[[1.75, 2.5]]])],
        ),
    ],
)
def test_operation(name, x, parameters, wanted):
    for got, want in zip(compute(name, x, parameters, *wanted), wanted, strict=True):
        assert_close(got, want)


def test_a_quantized_convolution_gives_the_same_bytes_as_from_a_file():
    x, weights, bias = noise(1, 9, 8, 5, dtype=int8), noise(4, 3, 3, 5, dtype=int8), noise(4, dtype=int16).astype(int32)
    scales = float32([0.001, 0.002, 0.003, 0.004])
    operands = [tflite.Tensor(x, scale=0.1, zero=3), tflite.const(weights, scale=scales), tflite.const(bias)]
    file = tflite.one_operator("CONV_2D", operands, tflite.result(int8, 0.2, -7), strideH=1, strideW=2)
    (want,) = redpoll.load(bytes(file)).run(x).values()

    model = Model()
    fed = model.add(tensor(*x.shape, dtype="int8", scale=0.1, zero=3))
    filters = model.add(tensor(*weights.shape, dtype=NN.TENSOR_QUANT8_SYMM_PER_CHANNEL), weights)
    params = ChannelScales(0, 4, (c.c_float * 4)(*scales))
    call("Model_setOperandSymmPerChannelQuantParams", model.handle, filters.index, params)
    y = model.op("CONV_2D", [fed, filters, bias, NN.PADDING_SAME, 2, 1, 0], tensor(dtype="int8", scale=0.2, zero=-7))
    assert np.array_equal(run(model.finish([fed], [y]).compile(), [x], want)[0], want)


def test_the_basic_integer_lstm_follows_the_real_one():
    x, state, memory = noise(2, 3, dtype=uint8), noise(2, 4, dtype=uint8), noise(2, 4, dtype=int16) // 8
    weights = [noise(4, 3 if i < 4 else 4, dtype=uint8, seed=i) for i in range(8)]
    biases = [noise(4, dtype=int16, seed=i).astype(int32) // 4 for i in range(4)]
    operands = np.hstack([x, state]) - 128.0
    sums = [(operands @ (np.hstack([weights[i + 4], weights[i]]).T - 100.0) + biases[i]) / 12800 for i in range(4)]
    entry, forget, _, show = 1 / (1 + np.exp(-np.array(sums)))
    real = forget * memory / 2048 + entry * np.tanh(sums[2])

    model, unit = Model(), {"dtype": "uint8", "scale": 1 / 128, "zero": 128}
    types = [tensor(2, 3, **unit), tensor(2, 4, dtype="int16", scale=1 / 2048), tensor(2, 4, **unit)]
    fed = [model.add(item) for item in types]
    constants = [model.add(tensor(*w.shape, dtype="uint8", scale=0.01, zero=100), w) for w in weights]
    outputs = model.op("QUANTIZED_16BIT_LSTM", [fed[0], *constants, *biases, *fed[1:]], *types[1:])
    got = run(model.finish(fed, outputs).compile(), [x, memory, state], memory, state)
    assert_close(got[0], np.round(real * 2048).astype(int16), steps=2)
    assert_close(got[1], np.round(show * np.tanh(real) * 128 + 128).astype(uint8), steps=1)
