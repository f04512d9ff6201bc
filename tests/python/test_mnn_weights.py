"""The ways in which MNN files store weights, and its two kinds of int8 model."""

import struct

import numpy as np
import pytest
import redpoll
from mnn_helpers import Case, assert_matches, declare, from_json, from_onnx, graph, mnn, op
from onnx_helpers import noise, onnx_runtime, parse

C4 = "NC4HW4"
FEEDS = {"x": noise(2, 64, 6, 5)}
IMAGE = noise(1, 4, 6, 6)


def network(share_of_zeros=0.0):
    def weights(*shape):
        return np.where(np.abs(noise(*shape, seed=1)) < share_of_zeros * 2.5, 0, noise(*shape) / 8 + 0.02)

    return parse(
        """g (float[N, 64, H, W] x) => (float[N, H, W, 8] y) {
            a = Conv(x, dense, bias)
            b = Conv <group = 32, pads = [1, 1, 1, 1]> (a, depthwise)
            c = ConvTranspose(b, transposed)
            d = Relu(c)
            e = BatchNormalization(d, bias, bias, bias, variance)
            f = Transpose <perm = [0, 2, 3, 1]> (e)
            g = LayerNormalization(f, variance, bias)
            h = MatMul(g, matrix)
            i = ReduceMean(table)
            y = Add(h, i)
        }""",
        opset=17,
        dense=weights(32, 64, 1, 1),
        depthwise=weights(32, 1, 3, 3),
        transposed=weights(32, 32, 1, 1),
        matrix=weights(32, 8),
        table=noise(2048),
        bias=noise(32),
        variance=np.abs(noise(32)) + 1,
    )


@pytest.mark.parametrize("external", [[], ["--saveExternalData"]], ids=["inside", "external"])
@pytest.mark.parametrize(
    "flags",
    [
        "",
        "--fp16",
        *(f"--weightQuantBits {bits}" for bits in range(2, 9)),
        "--weightQuantBits 4 --weightQuantAsymmetric=0",
        "--weightQuantBits 8 --weightQuantAsymmetric=0 --weightQuantBlock 32",
        "--weightQuantBits 3 --weightQuantBlock 32",
        "--weightQuantBits 4 --weightQuantBlock 32 --weightQuantScaleBit 16",
    ],
)
def test_stored_weights(flags, external, tmp_path):
    path = from_onnx(tmp_path, network(), *flags.split(), *external)
    assert_matches(path, mnn(path), FEEDS, tolerance=1e-3)


@pytest.mark.parametrize("flags", ["", "--weightQuantBits 8", "--weightQuantBits 5 --weightQuantAsymmetric=0"])
def test_mostly_zero_weights(flags, tmp_path):
    path = from_onnx(tmp_path, network(0.7), "--detectSparseSpeedUp", *flags.split())
    assert_matches(path, mnn(path), FEEDS, tolerance=1e-3)


def packed(numbers, bits):
    return np.packbits(np.unpackbits(np.array(numbers, np.uint8)[:, None], axis=1)[:, -bits:]).tobytes()


def coded(kind, data, **fields):
    coding = {
        "type": kind,
        "buffer": np.frombuffer(data, np.int8).tolist(),
        "alpha": [0.5, 2],
        "quantScale": 1,
        **fields,
    }
    common = {"outputCount": 2, "inputCount": 4}
    return Case(
        "Convolution", [IMAGE], "Convolution2D", {"common": common, "bias": [1, 2], "quanParameter": coding}, C4
    )


HEADER = struct.pack("<BHH", 2, 2, 4)
PALETTE = struct.pack("<B3b", 3, 7, -3, 0)
SPARSE = HEADER + struct.pack("<IB", 3, 3) + packed([1, 4, 2], 3) + PALETTE + packed([2, 0, 2], 2)


@pytest.mark.parametrize(
    "case",
    [
        coded(1, HEADER + PALETTE + packed([0, 1, 2, 2, 1, 0, 0, 2], 2), quantScale=0.25),
        coded(2, SPARSE),
        coded(4, bytes(range(8)), alpha=[-3, 0.5, 1, 0.01], quantScale=0),
        coded(4, bytes(range(8)), alpha=[-3, 0.5, 1, 0.01], readType=2, aMin=-8),
    ],
    ids=["palette", "sparse", "early bytes", "bytes"],
)
def test_codings_of_earlier_converters(case, tmp_path):
    case.check(tmp_path)


@pytest.mark.parametrize(
    ("case", "message"),
    [
        (coded(1, HEADER + PALETTE), "end too early"),
        (coded(1, HEADER + PALETTE + b"\xff\xff"), "palette of 3"),
        (coded(2, SPARSE.replace(packed([1, 4, 2], 3), packed([7, 7, 7], 3))), "beyond"),
        (coded(4, bytes(8), alpha=[1, 2, 3]), "8 weights have 3 scales"),
    ],
)
def test_damaged_codings(case, message, tmp_path):
    with pytest.raises(redpoll.ModelError, match=message):
        redpoll.load(case.write(tmp_path)[0])


def test_the_weights_file_must_be_whole_and_at_hand(tmp_path):
    path = from_onnx(tmp_path, network(), "--saveExternalData")
    with pytest.raises(redpoll.ModelError, match="loaded by its path"):
        redpoll.load(path.read_bytes())
    weights = tmp_path / "model.mnn.weight"
    weights.write_bytes(weights.read_bytes()[:100])
    with pytest.raises(redpoll.ModelError, match="too short"):
        redpoll.load(path)
    weights.unlink()
    with pytest.raises(redpoll.ModelError, match=r"model\.mnn\.weight"):
        redpoll.load(path)


def test_early_int8_model(tmp_path):
    def convolution(kind, tensor, per_filter, multiplier, **common):
        arrays = {"weight": noise(4 * per_filter, dtype=np.int8).tolist(), "bias": [900, -500, 0, 4000]}
        common |= {"kernelX": 3, "kernelY": 3, "padX": 1, "padY": 1, "inputCount": 4, "outputCount": 4}
        arrays["scale"] = [multiplier * (1 + i / 8) for i in range(4)]
        return op(kind, [tensor], [tensor + 1], "Convolution2D", common=common, symmetricQuan=arrays)

    ops = [
        declare(0, IMAGE, C4),
        op("FloatToInt8", [0], [1], "QuantizedFloatParam", tensorScale=[30, 31, 32, 33]),
        convolution("ConvInt8", 1, 36, 2e-3, relu=True),
        convolution("DepthwiseConvInt8", 2, 9, 2e-3, group=4),
        op("Int8ToFloat", [3], [4], "QuantizedFloatParam", tensorScale=[0.01, 0.02, 0.03, 0.04]),
    ]
    path = from_json(tmp_path, graph(ops, [4]))
    assert_matches(path, mnn(path), {"t0": IMAGE}, tolerance=0.02)


def test_int8_sum(tmp_path):
    x, y = noise(1, 2, 3, 3, dtype=np.int8), noise(1, 2, 3, 3, dtype=np.int8, seed=1)
    scales = {"inputQuan0": [0.1, 0.2], "inputQuan1": [0.3, 0.3], "outputQuan": [2, 3]}
    a, b, c = (np.reshape(values, (2, 1, 1)) for values in scales.values())
    want = np.round((x * a + y * b) * c).clip(-128, 127).astype(np.int8)
    fields = {"type": "SUM"} | {name: {"tensorScale": values} for name, values in scales.items()}
    Case("EltwiseInt8", [x, y], "EltwiseInt8", fields, C4, want=[want], steps=1).check(tmp_path)


def test_int8_model_with_scales_on_its_tensors(tmp_path):
    def convolution(kind, tensor, per_filter, **common):
        common |= {"kernelX": 3, "kernelY": 3, "padX": 1, "padY": 1, "inputCount": 4, "outputCount": 4}
        coding = {"type": 4, "buffer": noise(4 * per_filter, dtype=np.int8).tolist(), "aMin": -128, "quantScale": 1}
        coding["alpha"] = [0.002, 0.003, 0.001, 0.002]
        fields = {"common": common, "quanParameter": coding, "symmetricQuan": {}, "bias": [0.1, -0.2, 0, 0.3]}
        return op(kind, [tensor], [tensor + 1], "Convolution2D", **fields)

    ops = [
        declare(5, IMAGE),
        op("ConvertTensor", [5], [0], "TensorConvertInfo", dest=C4),
        convolution("Convolution", 0, 36, relu=True),
        convolution("ConvolutionDepthwise", 1, 9, group=4),
        op("Pooling", [2], [3], "Pool", kernelX=2, kernelY=2, strideX=2, strideY=2),
        convolution("Convolution", 3, 36),
    ]
    # What is pooled stays negative as stored, because MNN's maximum slips on x86 where the signs differ.
    scales = {0: (0.217, 3, -127), 1: (0.113, -100, -128), 2: (0.0971, -99, -128), 4: (0.0531, 10, 5)}
    described = [
        {"index": index, "quantInfo": {"scale": scale, "zero": zero, "min": low, "type": "DT_INT8"}}
        for index, (scale, zero, low) in scales.items()
    ]
    path = from_json(tmp_path, graph(ops, [4], extraTensorDescribe=described))
    assert_matches(path, mnn(path), {"t5": IMAGE}, tolerance=1e-4)


def test_int8_model_from_onnx(tmp_path):
    model = parse(
        """g (float[N, 4, H, W] x) => (float[N, 8, ?, ?] y) {
            xq = QuantizeLinear(x, x_scale, x_zero)
            xr = DequantizeLinear(xq, x_scale, x_zero)
            wr = DequantizeLinear <axis = 0> (w, w_scale, w_zero)
            c = Conv <kernel_shape = [3, 3]> (xr, wr, bias)
            yq = QuantizeLinear(c, y_scale, x_zero)
            y = DequantizeLinear(yq, y_scale, x_zero)
        }""",
        opset=13,
        x_scale=np.float32(0.03),
        y_scale=np.float32(0.04),
        x_zero=np.int8(5),
        w=noise(8, 4, 3, 3, dtype=np.int8),
        w_scale=np.linspace(0.001, 0.002, 8, dtype=np.float32),
        w_zero=np.zeros(8, np.int8),
        bias=noise(8),
    )
    assert_matches(from_onnx(tmp_path, model), onnx_runtime(model.SerializeToString()), {"x": IMAGE}, tolerance=0.02)
