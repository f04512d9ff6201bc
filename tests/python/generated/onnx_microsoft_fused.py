"""The fused operators of com.microsoft, which ONNX Runtime's optimizers write."""

import numpy as np

from .onnx_trials import node_trial
from .trials import generates, without_peer

f16, f32, f64, i32 = np.float16, np.float32, np.float64, np.int32


def microsoft(*operators):
    return generates("onnx", *(f"com.microsoft.{operator}" for operator in operators))


without_peer(
    "onnx",
    "ONNX Runtime has no kernel for this processor; test_onnx_microsoft.py holds it to its definition",
    *(
        f"com.microsoft.{operator}"
        for operator in (
            "BiasAdd",
            "BiasSoftmax",
            "BiasSplitGelu",
            "GemmFastGelu",
            "GroupNorm",
            "NhwcConv",
            "NhwcFusedConv",
            "QLinearReduceMean",
            "SkipGroupNorm",
        )
    ),
)


def maybe(random, value):
    return value if random.chance() else None


def tolerance_of(dtype):
    return 4e-3 if dtype == f16 else 1e-4


def broadcastable(random, shape):
    """A shape that broadcasts to this one."""
    return [extent if random.chance(0.7) else 1 for extent in shape[random.between(0, len(shape)) :]]


def window(random, rank, dilated=True):
    """The attributes of a convolution or a pool, and the extents of an image that it fits."""
    taps = random.shape(rank, rank, 1, 3)
    auto_pad = random.pick(None, None, "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")
    attributes = {"kernel_shape": taps, "strides": maybe(random, random.shape(rank, rank, 1, 3)), "auto_pad": auto_pad}
    if auto_pad in (None, "NOTSET"):
        attributes["pads"] = maybe(random, [random.between(0, size - 1) for size in taps * 2])
        attributes["dilations"] = maybe(random, random.shape(rank, rank, 1, 2)) if dilated else None
    return attributes, random.shape(rank, rank, 5, 8)


@microsoft("Gelu", "BiasGelu", "FastGelu", "QuickGelu")
def gelus(random, operator, folder):
    dtype = random.pick(f32, f32, f16)
    x = random.array(random.shape(1, 4, random.pick(0, 1, 1, 1)), dtype) * dtype(random.pick(1, 5, 100))
    x.flat[:1] = random.pick(0, 0, np.nan, np.inf, 1e4, -1e4)
    has_bias = "BiasGelu" in operator or ("FastGelu" in operator and random.chance())
    inputs = [x, random.array(x.shape[-1:], dtype)] if has_bias else [x]
    attributes = {"alpha": random.pick(None, 1.0, -0.5)} if "Quick" in operator else {}
    return node_trial(random, operator, inputs, attributes=attributes, tolerance=tolerance_of(dtype))


@microsoft("ScaledSiLU")
def scaled_silu(random, operator, folder):
    dtype = random.pick(f32, f16)
    inputs = [random.array(random.shape(), dtype), maybe(random, random.array([], random.pick(f32, f16)))]
    attributes = {"alpha": random.pick(None, 0.3)}
    return node_trial(random, operator, inputs, attributes=attributes, tolerance=tolerance_of(dtype))


@microsoft("GatedAdd")
def gated_add(random, operator, folder):
    dtype, shape = random.pick(f32, f16), random.shape(1)
    inputs = [random.array(extents, dtype) for extents in (shape, shape, [*shape[:-1], 1])]
    return node_trial(random, operator, inputs, tolerance=tolerance_of(dtype))


@microsoft("FusedConv")
def fused_conv(random, operator, folder):
    rank, groups = random.between(1, 3), random.pick(1, 1, 2, 3)
    attributes, image = window(random, rank)
    filters, depth = groups * random.between(1, 3), random.between(1, 3)
    activation, parameters = random.pick(
        (None, None),
        ("Relu", None),
        ("Tanh", None),
        ("Sigmoid", None),
        ("HardSwish", None),
        ("LeakyRelu", [0.2]),
        ("Clip", [-0.5, 1.5]),
        ("HardSigmoid", [0.3, 0.4]),
    )
    attributes |= {"group": groups, "activation": activation, "activation_params": parameters}
    weights = random.array([filters, depth, *attributes["kernel_shape"]])
    inputs = [
        random.array([random.between(1, 2), groups * depth, *image]),
        weights,
        maybe(random, random.array(filters)),
    ]
    if random.chance():
        attributes |= {"auto_pad": "SAME_UPPER", "pads": None, "strides": None, "dilations": None}
        inputs.append(random.array([len(inputs[0]), filters, *image]))
    return node_trial(random, operator, inputs, attributes=attributes)


@microsoft("FusedGemm")
def fused_gemm(random, operator, folder):
    m, k, n = random.shape(3, 3, 1, 9)
    flips = {"transA": random.pick(None, 0, 1), "transB": random.pick(None, 0, 1)}
    activation, *parameters = random.pick(
        ["Relu"],
        ["Tanh"],
        ["Sigmoid"],
        ["Softplus"],
        ["Softsign"],
        ["LeakyRelu", "alpha"],
        ["Elu", "alpha"],
        ["Celu", "alpha"],
        ["ThresholdedRelu", "alpha"],
        ["HardSigmoid", "alpha", "beta"],
        ["ScaledTanh", "alpha", "beta"],
        ["ParametricSoftplus", "alpha", "beta"],
        ["Selu", "alpha", "gamma"],
    )
    attributes = {f"activation_{name}": random.uniform(0.2, 1.5) for name in parameters}
    attributes |= {"activation": activation, "alpha": maybe(random, 0.7), "beta": random.pick(None, 0.0, -2.0)}
    inputs = [
        random.array([k, m] if flips["transA"] else [m, k]),
        random.array([n, k] if flips["transB"] else [k, n]),
        maybe(random, random.array(broadcastable(random, [m, n]))),
    ]
    return node_trial(random, operator, inputs, attributes=attributes | flips)


@microsoft("FusedMatMul", "TransposeMatMul")
def fused_matmul(random, operator, folder):
    m, k, n = random.shape(3, 3, random.pick(0, 1, 1, 1))
    batch, dtype = random.shape(0, 2, 1, 3), random.pick(f32, f32, f64)
    attributes = {"alpha": maybe(random, -0.4)}
    moves_batch = "Fused" in operator and batch and random.chance()

    def operand(name, matrix):
        attributes[f"trans{name}"] = random.pick(None, 0, 1)
        # With transA and a vector on the right, ONNX Runtime reads the matrix as if it were not transposed.
        if not moves_batch and not (name == "B" and attributes["transA"]) and random.chance(0.15):
            return random.array([k], dtype)
        first, last = matrix[::-1] if attributes[f"trans{name}"] else matrix
        if moves_batch and random.chance():
            attributes[f"transBatch{name}"] = 1
            return random.array([first, *batch, last], dtype)
        return random.array([*(batch if moves_batch else broadcastable(random, batch)), first, last], dtype)

    return node_trial(random, operator, [operand("A", [m, k]), operand("B", [k, n])], attributes=attributes)


@microsoft("SkipLayerNormalization", "SkipSimplifiedLayerNormalization")
def skip_norm(random, operator, folder):
    dtype = random.pick(f32, f32, f16)
    shape = [*random.shape(1, 2, random.pick(0, 1, 1, 1)), random.between(4, 20)]
    skip = random.pick(shape, shape[-2:], [1, *shape[-2:]])
    vectors = [maybe(random, random.array(shape[-1], dtype)) for _ in range(1 if "Simplified" in operator else 2)]
    inputs = [random.array(shape, dtype), random.array(skip, dtype), random.array(shape[-1], dtype), *vectors]
    inputs[0].flat[:1] = random.pick(0, 0, 0, np.nan, 1000)
    outputs = ["y", *(name if random.chance() else "" for name in ("mean", "inverse", "sum"))]
    attributes = {"epsilon": random.pick(None, 1e-5, 0.5)}
    return node_trial(random, operator, inputs, outputs, attributes=attributes, tolerance=tolerance_of(dtype))


@microsoft("GatedRMSNorm")
def gated_norm(random, operator, folder):
    dtype, size = random.pick(f32, f16), random.between(1, 9)
    shape = [*random.shape(0, 2), size * random.between(1, 3)]
    inputs = [random.array(extents, dtype) for extents in (shape, size, shape)]
    attributes = {"epsilon": maybe(random, 0.1), "activation": random.pick(None, "silu", "swish", "sigmoid")}
    return node_trial(random, operator, inputs, attributes=attributes, tolerance=tolerance_of(dtype))


@microsoft("EmbedLayerNormalization", "QEmbedLayerNormalization")
def embed_norm(random, operator, folder):
    is_quantized = "QEmbed" in operator
    dtype = random.pick(np.uint8, np.int8) if is_quantized else f32
    tokens, width, has_segments = random.shape(2, 2), random.between(4, 12), random.chance()
    shapes = [[7, width], [6, width], [2, width] if has_segments else None, [width], [width]]
    inputs = [random.array(tokens, i32, 0, 6), random.array(tokens, i32, 0, 1) if has_segments else None]
    inputs += [shape and random.array(shape, dtype) for shape in shapes]
    inputs.append(maybe(random, random.array(tokens, i32, *random.pick((0, 1), (0, 1), (-1, 2)))))
    attributes = {"epsilon": random.pick(None, 1e-5, 0.5)}
    if is_quantized:
        inputs += [shape and random.array([], f32, 0.01, 0.02) for shape in shapes]
        inputs += [shape and random.array([], dtype) for shape in shapes]
        return node_trial(random, operator, inputs, 2, attributes=attributes, constants=range(2, 7))
    inputs.append(maybe(random, random.array(random.pick(tokens, [1, tokens[1]]), i32, 0, 5)))
    attributes["mask_index_type"] = random.pick(None, 0, 1)
    return node_trial(random, operator, inputs, random.between(2, 3), attributes=attributes, constants=range(2, 7))
