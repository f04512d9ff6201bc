"""Small networks as ONNX Runtime's own quantizers and optimizers write them."""

import numpy as np
import onnx
import onnxruntime
import pytest
import redpoll
from onnx_helpers import noise, onnx_runtime, parse, plain, relative_error
from onnxruntime import quantization
from onnxruntime.quantization import QuantFormat, QuantType
from onnxruntime.quantization import matmul_bnb4_quantizer as bnb4
from onnxruntime.quantization import matmul_nbits_quantizer as nbits
from onnxruntime.transformers import optimizer

Level = onnxruntime.GraphOptimizationLevel
WIDTH = 128


def weights(**shapes):
    """Each layer keeps the size of its input."""
    return {
        name: noise(*shape, seed=seed) / np.float32(np.prod(shape) / max(shape[0], 1) if len(shape) > 1 else 9) ** 0.5
        for seed, (name, shape) in enumerate(shapes.items())
    }


def cnn():
    graph = """g (float[n, 3, 16, 16] x) => (float[n, 10] y) {
        c1 = Conv<pads = [1, 1, 1, 1]>(x, w1, b1)
        r1 = Relu(c1)
        p1 = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(r1)
        c2 = Conv<pads = [1, 1, 1, 1], group = 16>(p1, w2, b1)
        r2 = LeakyRelu<alpha = 0.1>(c2)
        c3 = Conv(r2, w3, b1)
        sum = Add(c3, p1)
        r3 = Relu(sum)
        gate = Sigmoid(c2)
        gated = Mul(r3, gate)
        joined = Concat<axis = 1>(gated, p1)
        p2 = AveragePool<kernel_shape = [3, 3], strides = [2, 2]>(joined)
        p3 = GlobalAveragePool(p2)
        flat = Flatten(p3)
        dense = Gemm<transB = 1>(flat, w4, b4)
        bent = Tanh(dense)
        y = Softmax(bent)
    }"""
    shapes = {"w1": (16, 3, 3, 3), "b1": (16,), "w2": (16, 1, 3, 3), "w3": (16, 16, 1, 1), "w4": (10, 32), "b4": (10,)}
    return parse(graph, **weights(**shapes)), lambda seed: {"x": noise(2, 3, 16, 16, seed=seed)}


def lstm():
    graph = """g (float[t, n, 48] x) => (float[t, 2, n, 32] y) {
        states = LSTM<hidden_size = 32, direction = "bidirectional">(x, w, r, b)
        y = MatMul(states, head)
    }"""
    layers = weights(w=(128, 2, 48), r=(128, 2, 32), b=(2, 256), head=(32, 32))
    layers |= {name: layers[name].swapaxes(0, 1) for name in "wr"}
    return parse(graph, **layers), lambda seed: {"x": noise(7, 2, 48, seed=seed)}


def bert():
    """One layer, spelt as PyTorch exports it, which is what the optimizers look for."""
    projections = "".join(
        f"""{p}1 = MatMul(h, w{p}) {p}2 = Add({p}1, b{p}) {p}3 = Reshape({p}2, heads)
            {p} = Transpose<perm = {order}>({p}3)
        """
        for p, order in (("q", [0, 2, 1, 3]), ("k", [0, 2, 3, 1]), ("v", [0, 2, 1, 3]))
    )
    graph = f"""g (int64[n, t] ids, int64[n, t] segments, int64[n, t] mask) => (float[n, t, {WIDTH}] y) {{
        shape = Shape(ids) length = Gather(shape, index) end = Unsqueeze(length, first)
        positions = Slice(all_positions, first, end, second, second)
        e1 = Gather(words, ids) e2 = Gather(kinds, segments) e3 = Gather(places, positions)
        e4 = Add(e1, e2) e5 = Add(e4, e3)
        h = LayerNormalization<axis = -1, epsilon = 1e-5>(e5, gain, offset)
        m1 = Unsqueeze(mask, second) m2 = Unsqueeze(m1, third) m3 = Cast<to = 1>(m2) m4 = Sub(one, m3) m = Mul(m4, far)
        {projections}
        s1 = MatMul(q, k) s2 = Div(s1, root) s3 = Add(s2, m) s = Softmax<axis = 3>(s3)
        a1 = MatMul(s, v) a2 = Transpose<perm = [0, 2, 1, 3]>(a1) a3 = Reshape(a2, merged)
        a4 = MatMul(a3, wo) a5 = Add(a4, bo) a6 = Add(a5, h)
        a = LayerNormalization<axis = -1, epsilon = 1e-5>(a6, gain, offset)
        f1 = MatMul(a, up) f2 = Add(f1, bu)
        g1 = Div(f2, root2) g2 = Erf(g1) g3 = Add(g2, one) g4 = Mul(f2, g3) g = Mul(g4, half)
        f3 = MatMul(g, down) f4 = Add(f3, bd) f5 = Add(f4, a)
        y = LayerNormalization<axis = -1, epsilon = 1e-5>(f5, gain, offset)
    }}"""
    shapes = dict.fromkeys(["wq", "wk", "wv", "wo", "up", "down"], (WIDTH, WIDTH))
    shapes |= dict.fromkeys(["bq", "bk", "bv", "bo", "bu", "bd", "offset"], (WIDTH,))
    numbers = {"one": 1, "half": 0.5, "far": -10000, "root": (WIDTH / 4) ** 0.5, "root2": 2**0.5}
    constants = weights(words=(50, WIDTH), kinds=(2, WIDTH), places=(16, WIDTH), **shapes)
    constants |= {name: np.float32(number) for name, number in numbers.items()} | {"gain": 1 + noise(WIDTH) / 9}
    constants |= {"index": 1, "first": [0], "second": [1], "third": [2], "all_positions": np.arange(16)[None]}
    constants |= {"heads": [0, 0, 4, WIDTH // 4], "merged": [0, 0, WIDTH]}

    def feeds(seed):
        ids = np.random.default_rng(seed).integers(0, 50, (2, 9))
        return {"ids": ids, "segments": ids % 2, "mask": np.int64(np.arange(9) < [[9], [6]])}

    model = parse(graph, **constants)
    for node in model.graph.node:  # Some of the quantizers tell nodes apart by name.
        node.name = f"node_{node.output[0]}"
    return model, feeds


def check(path, feeds, operators, tolerance):
    """The file has these operators, and gives what it does in ONNX Runtime. Returns the methods of its steps."""
    model = onnx.load(path)
    assert set(operators.split()) <= {node.op_type for node in model.graph.node}
    types = {x.name: onnx.helper.tensor_dtype_to_np_dtype(x.type.tensor_type.elem_type) for x in model.graph.input}
    feeds = {name: x.astype(types[name]) for name, x in feeds(99).items()}
    want, ours = onnx_runtime(path)(feeds)["y"], redpoll.load(path)
    for engine in ours, plain(model.SerializeToString()):
        assert relative_error(engine.run(feeds)["y"], want) <= tolerance
    return [(step.op, step.kernel) for step in ours.profile(feeds)]


def count(steps, word):
    return sum(word in step for step in steps)


def saved(model, folder):
    del model.opset_import[2:]
    onnx.save(model, folder / "float.onnx")
    return folder / "float.onnx"


def optimized(path, level):
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.graph_optimization_level = level
    options.optimized_model_filepath = str(path.with_name("optimized.onnx"))
    onnxruntime.InferenceSession(path, options)
    return path.with_name("optimized.onnx")


def fused(model):
    return optimizer.optimize_model(model, "bert", num_heads=4, hidden_size=WIDTH, opt_level=0)


@pytest.mark.parametrize(
    ("network", "level", "operators"),
    [
        (cnn, Level.ORT_ENABLE_BASIC, "Conv"),
        (cnn, Level.ORT_ENABLE_EXTENDED, "FusedConv FusedGemm"),
        (bert, Level.ORT_ENABLE_EXTENDED, "BiasGelu FusedMatMul"),
        (bert, Level.ORT_ENABLE_ALL, "BiasGelu FusedMatMul"),
    ],
)
def test_optimized_models(network, level, operators, tmp_path):
    model, feeds = network()
    check(optimized(saved(model, tmp_path), level), feeds, operators, 1e-5)


def test_a_layout_for_one_processor_is_refused():
    model = parse("g (float[1, 8, 2, 2] x) => (float[1, 8, 2, 2] y) { y = com.microsoft.nchwc.ReorderInput(x) }")
    model.opset_import.add(domain="com.microsoft.nchwc", version=1)
    with pytest.raises(redpoll.UnsupportedError, match="ORT_ENABLE_EXTENDED"):
        redpoll.load(model.SerializeToString())


@pytest.mark.parametrize("is_half", [False, True])
def test_the_optimizer_for_transformers(is_half, tmp_path):
    model, feeds = bert()
    model = fused(model)
    if is_half:
        model.convert_float_to_float16(keep_io_types=True, use_symbolic_shape_infer=False)
    model.save_model_to_file(str(tmp_path / "fused.onnx"))
    operators = "Attention BiasGelu EmbedLayerNormalization SkipLayerNormalization"
    check(tmp_path / "fused.onnx", feeds, operators, 3e-3 if is_half else 1e-5)


@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize("weight_type", [QuantType.QInt8, QuantType.QUInt8])
@pytest.mark.parametrize(
    ("network", "stage", "operators", "products"),
    [
        (cnn, None, "ConvInteger MatMulInteger", 3),
        (lstm, None, "DynamicQuantizeLSTM", 3),
        (bert, None, "MatMulInteger", 6),
        (bert, "fused before", "QAttention QEmbedLayerNormalization", 4),
        (bert, "optimized after", "DynamicQuantizeMatMul MatMulIntegerToFloat", 6),
    ],
)
def test_dynamic_quantization(network, stage, operators, products, weight_type, per_channel, tmp_path):
    model, feeds = network()
    source, path = saved(fused(model).model if stage == "fused before" else model, tmp_path), tmp_path / "q.onnx"
    options = {"DefaultTensorType": onnx.TensorProto.FLOAT}
    quantization.quantize_dynamic(source, path, None, per_channel, True, weight_type, extra_options=options)
    steps = check(optimized(path, Level.ORT_ENABLE_ALL) if stage == "optimized after" else path, feeds, operators, 0.01)
    assert count(steps, "IntegerProduct") >= products


class Samples(quantization.CalibrationDataReader):
    def __init__(self, feeds):
        self.rest = map(feeds, range(4))

    def get_next(self):
        return next(self.rest, None)


QLINEAR = "QGemm QLinearAdd QLinearAveragePool QLinearConcat QLinearConv QLinearLeakyRelu QLinearMul QLinearSigmoid"


@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize(
    ("network", "form", "types", "level", "operators"),
    [
        (cnn, "QOperator", "QUInt8 QInt8", None, QLINEAR),
        (cnn, "QOperator", "QUInt8 QUInt8", Level.ORT_ENABLE_ALL, "NhwcMaxPool QLinearConv"),
        (cnn, "QDQ", "QInt8 QInt8", None, "QuantizeLinear"),
        (cnn, "QDQ", "QUInt8 QInt8", Level.ORT_ENABLE_ALL, QLINEAR),
        (cnn, "QDQ", "QUInt16 QInt16", None, "QuantizeLinear"),
        (cnn, "QDQ", "QUInt8 QInt4", None, "QuantizeLinear"),
        (bert, "QOperator", "QUInt8 QInt8", None, "QLinearMatMul QLinearSoftmax"),
        (bert, "QDQ", "QUInt8 QInt8", Level.ORT_ENABLE_EXTENDED, "QLinearMatMul"),
        (bert, "QDQ", "QUInt16 QUInt8", None, "QuantizeLinear"),
    ],
)
def test_static_quantization(network, form, types, level, operators, per_channel, tmp_path):
    (model, feeds), path = network(), tmp_path / "q.onnx"
    activations, weight_type = (QuantType[name] for name in types.split())
    quantization.quantize_static(
        saved(model, tmp_path),
        path,
        Samples(feeds),
        QuantFormat[form],
        per_channel=per_channel,
        reduce_range=weight_type == QuantType.QInt8,
        activation_type=activations,
        weight_type=weight_type,
        extra_options={"UseQDQContribOps": per_channel},
    )
    steps = check(path if level is None else optimized(path, level), feeds, operators, 0.03)
    products = count(steps, "IntegerProduct") + ("16" in types) * (
        count(steps, "FusedConv") + count(steps, "FusedMatMul")
    )
    assert products >= 3


@pytest.mark.parametrize(
    ("config", "operators", "method"),
    [
        (nbits.DefaultWeightOnlyQuantConfig(32), "MatMulNBits", "q4"),
        (nbits.DefaultWeightOnlyQuantConfig(32, bits=2), "MatMulNBits", "q4"),
        (nbits.DefaultWeightOnlyQuantConfig(64, True, bits=8), "MatMulNBits", "q8"),
        (nbits.DefaultWeightOnlyQuantConfig(32, True, 4), "MatMulNBits", "q4 int8"),
        (nbits.DefaultWeightOnlyQuantConfig(32, quant_format=QuantFormat.QDQ), "DequantizeLinear", "q4"),
        (
            nbits.DefaultWeightOnlyQuantConfig(32, op_types_to_quantize=("MatMul", "Gather")),
            "GatherBlockQuantized",
            "q4",
        ),
        (nbits.RTNWeightOnlyQuantConfig(), "MatMulNBits", "q4"),
        (nbits.KQuantWeightOnlyQuantConfig(), "MatMulNBits", "q4"),
    ],
)
def test_weights_in_blocks(config, operators, method, tmp_path):
    model, feeds = bert()
    quantizer = nbits.MatMulNBitsQuantizer(model, bits=getattr(config, "bits", 4), block_size=32, algo_config=config)
    quantizer.process()
    path = tmp_path / "q.onnx"
    onnx.save(quantizer.model.model, path)
    # ONNX Runtime rounds the activations of the QDQ form too, though the file does not ask for that.
    is_rounded = "int8" in method or operators == "DequantizeLinear"
    assert count(check(path, feeds, operators, 0.01 if is_rounded else 1e-4), method) == 6


@pytest.mark.parametrize("kind", [bnb4.MatMulBnb4Quantizer.FP4, bnb4.MatMulBnb4Quantizer.NF4])
def test_the_types_of_bitsandbytes(kind, tmp_path):
    model, feeds = bert()
    quantizer = bnb4.MatMulBnb4Quantizer(model, kind, 64)
    quantizer.process()
    check(saved(quantizer.model.model, tmp_path), feeds, "MatMulBnb4", 1e-5)
