"""Each builtin operator against LiteRT's reference kernels."""

import struct

import numpy as np
import pytest
import redpoll
from ai_edge_litert.interpreter import OpResolverType
from flatbuffers import flexbuffers
from numpy import float32, int8, int16, int32, int64, uint8
from onnx_helpers import noise
from tflite_helpers import (
    Model,
    assert_matches_litert,
    const,
    one_operator,
    quantized,
    result,
    with_constants_fed,
)

SAME, VALID = 0, 1
X, Y = noise(2, 3, 4), noise(3, 1, seed=1)
POSITIVE = np.abs(X) + 0.1
INTEGERS, DIVISORS = (X * 20).astype(int32), int32([[3], [-7], [5]])
FLAGS, MORE_FLAGS = X > 0, Y > 0
IMAGE, VOLUME = noise(2, 7, 6, 4), noise(1, 4, 5, 3, 2)
BOXES = np.concatenate([noise(20, 2), noise(20, 2) + 2], 1)
STRIDES = {"strideH": 2, "strideW": 3}
UNIT_STRIDES = {"strideH": 1, "strideW": 1}
WINDOW = {"filterHeight": 3, "filterWidth": 2, **STRIDES}


def case(name, inputs, outputs=float32, **options):
    return pytest.param(name, inputs, outputs, options, id=name)


def weights(*shape):
    return const(noise(*shape, seed=2))


def subscripts(*lists, **masks):
    return case("STRIDED_SLICE", [IMAGE, *map(const, lists)], **(masks or {"beginMask": 0}))


UNARY = "ABS CEIL COS ELU EXP FLOOR HARD_SWISH LOG_SOFTMAX LOGISTIC NEG RELU RELU6 RELU_0_TO_1 RELU_N1_TO_1 ROUND SIGN"
UNARY += " SIN SQUARE TANH ZEROS_LIKE"
COMPARISONS = "EQUAL GREATER GREATER_EQUAL LESS LESS_EQUAL NOT_EQUAL"
CASES = [
    *[case(name, [X * 4]) for name in UNARY.split()],
    *[case(name, [POSITIVE]) for name in ("LOG", "RSQRT", "SQRT")],
    *[case(name, [X, Y]) for name in ("FLOOR_DIV", "FLOOR_MOD", "MAXIMUM", "MINIMUM", "PRELU", "SQUARED_DIFFERENCE")],
    *[case(name, [INTEGERS, DIVISORS], int32) for name in ("BITWISE_XOR", "FLOOR_DIV", "FLOOR_MOD", "RIGHT_SHIFT")],
    *[case(name, [INTEGERS // 4, DIVISORS], bool) for name in COMPARISONS.split()],
    *[case(name, [FLAGS, MORE_FLAGS], bool) for name in ("LOGICAL_AND", "LOGICAL_OR")],
    *[case(name, [X * 5, Y], fusedActivationFunction=i) for i, name in enumerate(["ADD", "SUB", "MUL", "DIV"])],
    *[case(name, [INTEGERS, DIVISORS], int32, fusedActivationFunction=3) for name in ("ADD", "DIV")],
    case("LOGICAL_NOT", [FLAGS], bool),
    case("POW", [POSITIVE, Y]),
    case("ADD_N", [X, POSITIVE, X]),
    case("ATAN2", [X, X[::-1].copy()]),
    case("ATAN2", [float32([0, -0.0, 0, 1, -1, np.inf]), float32([0, -1, -0.0, 0, -0.0, -np.inf])]),
    case("LEAKY_RELU", [X], alpha=0.3),
    *[case("GELU", [X], approximate=flag) for flag in (False, True)],
    case("SELECT", [np.array([True, False]), X, POSITIVE]),
    case("SELECT_V2", [FLAGS, Y, X]),
    *[case("CAST", [X * 9], dtype) for dtype in (int32, bool)],
    case("BITCAST", [X], uint8),
    case("BITCAST", [noise(3, 2, dtype=int16)], int32),
    case("DEQUANTIZE", [X.astype(np.float16)]),
    case("FAKE_QUANT", [X], min=-0.9, max=1.3, numBits=4),
    case("BUCKETIZE", [X], int32, boundaries=[-1.0, 0.0, 0.5]),
    # Convolutions and products.
    case("CONV_2D", [IMAGE, weights(5, 3, 2, 4), weights(5)], fusedActivationFunction=1, **STRIDES),
    case("CONV_2D", [IMAGE, weights(6, 2, 3, 2), weights(6)], padding=VALID, dilationHFactor=2, **UNIT_STRIDES),
    case("DEPTHWISE_CONV_2D", [IMAGE, weights(1, 3, 2, 8), weights(8)], depthMultiplier=2, **STRIDES),
    case("DEPTHWISE_CONV_2D", [IMAGE, weights(1, 3, 3, 4)], depthMultiplier=1, dilationWFactor=2, **UNIT_STRIDES),
    case("CONV_3D", [VOLUME, weights(2, 3, 1, 2, 3), weights(3)], strideD=1, dilationDFactor=2, **STRIDES),
    case("CONV_3D_TRANSPOSE", [const([1, 4, 10, 9, 3]), weights(2, 3, 4, 3, 2), VOLUME], strideD=1, **STRIDES),
    case("TRANSPOSE_CONV", [const([2, 13, 18, 3]), weights(3, 3, 5, 4), IMAGE, weights(3)], **STRIDES),
    case("TRANSPOSE_CONV", [const([2, 16, 17, 3]), weights(3, 3, 2, 4), IMAGE], padding=VALID, **STRIDES),
    case("FULLY_CONNECTED", [X, weights(5, 12), weights(5)], fusedActivationFunction=2),
    case("FULLY_CONNECTED", [X, weights(5, 4), None], keepNumDims=True),
    case("BATCH_MATMUL", [X, weights(5, 3)], adjX=True, adjY=True),
    *[
        case(name, [IMAGE], padding=padding, fusedActivationFunction=2 * padding, **WINDOW)
        for name in ("AVERAGE_POOL_2D", "L2_POOL_2D", "MAX_POOL_2D")
        for padding in (SAME, VALID)
    ],
    *[
        case(name, [IMAGE, const([10, 4])], alignCorners=mode == 1, halfPixelCenters=mode == 2)
        for name in ("RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR")
        for mode in range(3)
    ],
    # Reductions.
    *[
        case(name, [X, const([0, -1, 2])], keepDims=keeps)
        for name in ("MEAN", "REDUCE_MAX", "REDUCE_MIN", "REDUCE_PROD", "SUM")
        for keeps in (False, True)
    ],
    *[case(name, [FLAGS, const(1)], bool, keepDims=False) for name in ("REDUCE_ALL", "REDUCE_ANY")],
    case("ARG_MAX", [X, const(1)], int32, outputType=2),
    case("ARG_MIN", [X, const([-1])], int64, outputType=4),
    case("CUMSUM", [X, const(1)], exclusive=True, reverse=True),
    case("SOFTMAX", [X], beta=0.7),
    case("L2_NORMALIZATION", [X * FLAGS[..., :1]], fusedActivationFunction=0),
    case("TOPK_V2", [INTEGERS // 20, const(3)], [int32, int32]),
    case("WHERE", [FLAGS], int64),
    case("UNIQUE", [INTEGERS.ravel() // 9], [int32, int32], idxOutType=2),
    case("NON_MAX_SUPPRESSION_V4", [BOXES, noise(20), const(12), const(0.3), const(-0.5)], [int32, int32]),
    case(
        "NON_MAX_SUPPRESSION_V5",
        [BOXES, np.abs(noise(20)), const(12), const(0.6), const(0.2), const(0.3)],
        [int32, float32, int32],
    ),
    # Shapes.
    case("SHAPE", [X], int64, outType=4),
    case("RANK", [X], int32),
    case("BROADCAST_ARGS", [const([3, 1]), const([2, 1, 4])], int32),
    case("BROADCAST_TO", [Y, const([2, 3, 5])]),
    case("RESHAPE", [X, const([4, -1])]),
    case("RESHAPE", [X], newShape=[-1, 6]),
    case("SQUEEZE", [noise(1, 3, 1)], squeezeDims=[-1]),
    case("SQUEEZE", [noise(1, 3, 1)], squeezeDims=[]),
    case("EXPAND_DIMS", [X, const(-2)]),
    case("TRANSPOSE", [X, const([2, 0, 1])]),
    case("TILE", [X, const([2, 1, 3])]),
    case("SLICE", [X, const([1, 0, 1]), const([1, -1, 2])]),
    subscripts([0, 5, -4, 0], [2, 0, 99, 3], [1, -2, 3, 1]),
    subscripts([1, 5, 2, 0], [2, 0, 3, 3], [1, -1, -1, 2], beginMask=2, endMask=12, shrinkAxisMask=1),
    subscripts([0, 0, 1], [0, 0, 3], [1, 1, 1], newAxisMask=1, ellipsisMask=2),
    subscripts([1, 2, 1, 0], [1, 3, 2, 4], [1, 1, 1, 1], offset=True),
    case("CONCATENATION", [X, POSITIVE[:, :1].copy()], axis=-2),
    case("PACK", [X, POSITIVE], valuesCount=2, axis=-1),
    case("UNPACK", [X], [float32] * 3, num=3, axis=1),
    case("SPLIT", [const(-1), X], [float32] * 2, numSplits=2),
    case("SPLIT_V", [IMAGE, const([2, -1, 1]), const(1)], [float32] * 3, numSplits=3),
    case("PAD", [X, const([[0, 1], [2, 0], [1, 1]])]),
    case("PADV2", [X, const([[0, 1], [2, 0], [1, 1]]), const([2.5])]),
    *[case("MIRROR_PAD", [X, const([[0, 1], [2, 0], [1, 3]])], mode=mode) for mode in (0, 1)],
    case("REVERSE_V2", [X, const([1])]),
    case("REVERSE_SEQUENCE", [X, const([3, 2])], seqDim=2, batchDim=0),
    case("SPACE_TO_DEPTH", [noise(2, 4, 6, 3)], blockSize=2),
    case("DEPTH_TO_SPACE", [noise(2, 2, 3, 8)], blockSize=2),
    case("SPACE_TO_BATCH_ND", [IMAGE, const([2, 3]), const([[0, 1], [2, 1]])]),
    case("BATCH_TO_SPACE_ND", [noise(12, 3, 2, 2), const([2, 3]), const([[0, 1], [2, 1]])]),
    # Indices and generators.
    case("GATHER", [X, const([[2, 0], [1, 1]])], axis=-1),
    case("GATHER", [IMAGE, const([[5, 0, 2], [1, 1, 3]])], axis=2, batchDims=1),
    case("GATHER_ND", [X, const([[1, 2], [0, 1]])]),
    case("EMBEDDING_LOOKUP", [int32([1, 0, 1]), weights(3, 2, 2)]),
    case("HASHTABLE_LOOKUP", [int32([7, 3, -2]), const([-2, 5, 7]), weights(3, 2)], [float32, uint8]),
    *[
        case("LSH_PROJECTION", [weights(3, 4), noise(5, size, dtype=int32), weights(5)], int32, type=1 + size % 2)
        for size in (1, 2, 5, 12, 15, 16, 41)
    ],
    case("LSH_PROJECTION", [weights(3, 4), noise(5, 2, dtype=int8)], int32, type=2),
    case("SCATTER_ND", [const([[1], [3], [1]]), noise(3, 2), const([4, 2])]),
    case("SPARSE_TO_DENSE", [const([[0, 1], [2, 0]]), const([3, 2]), noise(2), const(9.0)], validateIndices=True),
    case("SPARSE_TO_DENSE", [const([1, 3]), const([5]), float32(2), const(9.0)], validateIndices=True),
    case("SEGMENT_SUM", [noise(4, 2), const([0, 0, 1, 2])]),
    *[
        case(f"UNSORTED_SEGMENT_{name}", [noise(5, 2), const([2, -1, 0, 2, 0]), const(4)])
        for name in ("MAX", "MIN", "PROD", "SUM")
    ],
    case("DYNAMIC_UPDATE_SLICE", [X, noise(1, 2, 4), const([1, 5, -1])]),
    case("FILL", [const([2, 3]), float32(1.5)]),
    case("RANGE", [int32(9), const(-2), const(-3)], int32),
    case("ONE_HOT", [int32([[0, 2], [-1, 1]]), const(3), const(5.0), const(1.0)], axis=1),
    case("MATRIX_DIAG", [X]),
    case("MATRIX_SET_DIAG", [X, noise(2, 3)]),
    case("MATRIX_SET_DIAG", [noise(4, 2), noise(2)]),
]


@pytest.mark.parametrize(("name", "inputs", "outputs", "options"), CASES)
def test_with_parameters_constant_and_fed(name, inputs, outputs, options):
    assert_matches_litert(one_operator(name, inputs, outputs, **options))
    assert_matches_litert(one_operator(name, with_constants_fed(inputs), outputs, **options))


def quantized_cases(dtype, zero):
    """The scales keep most results inside their range."""
    unit = 0.05 if dtype != int16 else 0.05 / 256
    x = quantized(2, 7, 6, 4, dtype=dtype, scale=unit, zero=zero)
    y = quantized(6, 4, dtype=dtype, scale=unit * 0.6, zero=zero, seed=1)
    same, wide = result(dtype, unit, zero), result(dtype, unit * 4, zero)
    bias_type = int64 if dtype == int16 else int32

    def layer(*shape, axis=0, per_channel=dtype != uint8):
        scale = np.linspace(0.002, 0.004, shape[axis]) if per_channel else 0.003
        stored = quantized(*shape, dtype=uint8 if dtype == uint8 else int8).data.clip(-127, None)
        bias = noise(shape[axis], dtype=int16).astype(bias_type) // 16
        return [
            const(stored, scale=scale, zero=120 if dtype == uint8 else 0, axis=axis),
            const(bias, scale=np.float32(unit) * np.float32(scale)),
        ]

    filters, bias = layer(3, 3, 3, 4)
    fraction = result(dtype, 1 / 32768 if dtype == int16 else 1 / 256, -128 if dtype == int8 else 0)
    return [
        case("CONV_2D", [x, *layer(5, 3, 2, 4)], wide, fusedActivationFunction=3, **STRIDES),
        case("DEPTHWISE_CONV_2D", [x, *layer(1, 3, 3, 4, axis=3)], wide, depthMultiplier=1, **UNIT_STRIDES),
        case("TRANSPOSE_CONV", [const([2, 14, 18, 3]), filters, x, bias], wide, **STRIDES),
        case("FULLY_CONNECTED", [x, *layer(5, 24, per_channel=False)], wide, fusedActivationFunction=1),
        *[case(name, [x, y], wide, fusedActivationFunction=0) for name in ("ADD", "SUB", "MUL")],
        *[case(name, [x], same, fusedActivationFunction=3, **WINDOW) for name in ("AVERAGE_POOL_2D", "MAX_POOL_2D")],
        case("MAX_POOL_2D", [x], same, **WINDOW),
        case("MEAN", [x, const([1, 2])], same, keepDims=True),
        case("PAD", [x, const([[0, 0], [1, 2], [0, 1], [0, 0]])], same),
        case("RELU", [x], wide),
        case("DEQUANTIZE", [x]),
        case("QUANTIZE", [X], same),
        case("QUANTIZE", [x], result(int8, 0.07, 3)),
        *([case("LOGISTIC", [x], fraction), case("SOFTMAX", [x], fraction, beta=1.0)] if dtype != int16 else []),
        *([case("CONCATENATION", [x, x], wide, axis=1), case("LESS", [x, y], bool)] if dtype == uint8 else []),
        *([case("ARG_MAX", [x, const(3)], int32, outputType=2)] if dtype == int8 else []),
    ]


@pytest.mark.parametrize(
    ("name", "inputs", "outputs", "options"),
    [*quantized_cases(uint8, 131), *quantized_cases(int8, -5), *quantized_cases(int16, 0)],
)
def test_quantized(name, inputs, outputs, options):
    steps = 0 if outputs in (int32, bool) else 1
    assert_matches_litert(one_operator(name, inputs, outputs, **options), steps=steps)


@pytest.mark.parametrize("scale", [0.01, np.linspace(0.01, 0.02, 5)])
def test_dynamic_range_weights(scale):
    table = const(noise(5, 4, dtype=int8), scale=scale)
    assert_matches_litert(one_operator("EMBEDDING_LOOKUP", [int32([4, 0, 2]), table]))
    product = one_operator("FULLY_CONNECTED", [X, table, weights(5)], asymmetricQuantizeInputs=True)
    assert_matches_litert(product, tolerance=0.02)  # LiteRT rounds the activations to 8 bits.


def test_local_response_normalization():
    model = one_operator("LOCAL_RESPONSE_NORMALIZATION", [IMAGE], radius=1, bias=1.5, alpha=0.3, beta=0.75)
    # The reference kernel leaves the last neighbour out; the one that LiteRT runs by default does not.
    assert_matches_litert(model, resolver=OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES)


def test_a_backward_slice_from_before_the_start_is_empty():
    model = one_operator("STRIDED_SLICE", [X, const([1, -9]), const([2, -20]), const([1, -1])])
    assert redpoll.load(bytes(model)).run(X)["t4"].shape == X[1:2, -9:-20:-1].shape


def test_int4_weights():
    packed = const(noise(6 * 8 // 2, dtype=uint8), "INT4", shape=(6, 8), scale=0.02)
    inputs = [quantized(3, 8, zero=4), packed, None]
    assert_matches_litert(one_operator("FULLY_CONNECTED", inputs, result(int8, 0.03), keepNumDims=False), steps=1)


def test_the_fourier_transform_and_its_complex_results():
    model = Model()
    spectrum = model.main.op("RFFT2D", [noise(2, 3, 10), const([4, 8])], np.complex64)
    flat = model.main.op("RESHAPE", [spectrum, const([8, 5])], np.complex64)
    model.main.returns(*[model.main.op(name, [flat]) for name in ("REAL", "IMAG", "COMPLEX_ABS")])
    assert_matches_litert(model)


@pytest.mark.parametrize(
    ("name", "inputs", "dtype", "mean", "deviation"),
    [
        ("RANDOM_UNIFORM", [const([1, 4000])], float32, 0.5, 12**-0.5),
        ("RANDOM_STANDARD_NORMAL", [const([1, 4000])], float32, 0, 1),
        ("MULTINOMIAL", [const(np.log(float32([[1, 3]]))), const(4000)], int32, 0.75, 0.433),
    ],
)
def test_random_numbers(name, inputs, dtype, mean, deviation):
    data = bytes(one_operator(name, inputs, dtype, seed=3))
    model = redpoll.load(data)
    first, second, reloaded = (next(iter(m.run({}).values())) for m in (model, model, redpoll.load(data)))
    assert (first.dtype, first.shape) == (dtype, (1, 4000))
    assert [first.mean(), first.std()] == pytest.approx([mean, deviation], abs=0.05)
    assert np.array_equal(first, reloaded) and not np.array_equal(first, second)


@pytest.mark.parametrize(("regular", "labels"), [(False, 1), (False, 2), (True, 1)])
@pytest.mark.parametrize("is_quantized", [False, True])
def test_detection_post_processing(regular, labels, is_quantized):
    options = {"num_classes": 3, "max_detections": 6, "max_classes_per_detection": labels, "detections_per_class": 3}
    options |= {"nms_score_threshold": 0.3, "nms_iou_threshold": 0.4, "use_regular_nms": regular}
    options |= {"y_scale": 10.0, "x_scale": 9.0, "h_scale": 5.0, "w_scale": 4.0}
    scores = np.random.default_rng(0).permutation(160).reshape(1, 40, 4).astype(uint8)
    inputs = [
        quantized(1, 40, 4, dtype=uint8, scale=0.02, zero=128),
        const(scores, scale=1 / 160),
        const(noise(40, 4, dtype=uint8) // 2 + 100, scale=0.004),
    ]
    if not is_quantized:
        inputs = [const((x.data.astype(float32) - x.zero) * float32(x.scale)) for x in inputs]
    custom = flexbuffers.Dumps(options)
    assert_matches_litert(
        one_operator("TFLite_Detection_PostProcess", with_constants_fed(inputs), [float32] * 4, custom=custom)
    )


@pytest.mark.parametrize(("padding", "shape"), [(SAME, (2, 14, 18, 3)), (VALID, (2, 16, 19, 3))])
def test_the_transposed_convolution_with_bias(padding, shape):
    filters, bias = weights(3, 4, 4, 4), weights(3)
    custom = struct.pack("<3i", padding + 1, 3, 2)
    model = one_operator("Convolution2DTransposeBias", [IMAGE, filters, bias], result(shape=shape), custom=custom)
    builtin = Model()
    x = builtin.main.add(IMAGE)
    builtin.main.returns(
        builtin.main.op("TRANSPOSE_CONV", [const(shape), filters, x, bias], padding=padding, **STRIDES)
    )
    assert_matches_litert(model, like=builtin)


def test_a_negative_index_is_refused():
    model = redpoll.load(bytes(one_operator("GATHER", [const(X), int32([0])], axis=0)))
    with pytest.raises(redpoll.InputError, match=r"GATHER.*-1 is negative"):
        model.run(int32([-1]))
