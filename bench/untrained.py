"""Well-known architectures with random weights, written as ONNX. They need no download, and no training library."""

from collections.abc import Callable
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper


class Graph:
    """It has one input, `x`. The methods take and give the names of values."""

    def __init__(self, *shape: int) -> None:
        self.input = helper.make_tensor_value_info("x", TensorProto.FLOAT, shape)
        self.nodes: list[Any] = []
        self.constants: list[Any] = []
        self.random = np.random.default_rng(0)

    def add(self, op: str, *inputs: Any, **attributes: Any) -> str:
        """An input that is not a name is a constant."""
        names = [x if isinstance(x, str) else self.constant(np.asarray(x)) for x in inputs]
        self.nodes.append(helper.make_node(op, names, [f"y{len(self.nodes)}"], **attributes))
        return f"y{len(self.nodes) - 1}"

    def constant(self, array: Any) -> str:
        self.constants.append(numpy_helper.from_array(array, f"c{len(self.constants)}"))
        return f"c{len(self.constants) - 1}"

    def weights(self, depth: int, *shape: int) -> Any:
        """Of a size that keeps that of the activations, when `depth` of them are summed."""
        return self.random.standard_normal(shape, np.float32) / np.float32(np.sqrt(depth))

    def conv(self, x: str, channels: int, filters: int, size: int = 1, stride: int = 1, groups: int = 1) -> str:
        kernel = self.weights(channels // groups * size**2, filters, channels // groups, size, size)
        pads = [(size - 1) // 2 if size > stride else 0] * 4
        return self.add("Conv", x, kernel, self.weights(100, filters), strides=[stride] * 2, pads=pads, group=groups)

    def dense(self, x: str, depth: int, width: int) -> str:
        return self.add("Add", self.add("MatMul", x, self.weights(depth, depth, width)), self.weights(100, width))

    def norm(self, x: str, width: int) -> str:
        return self.add("LayerNormalization", x, 1 + self.weights(100, width), self.weights(100, width))

    def classify(self, x: str, channels: int) -> str:
        return self.dense(self.add("Flatten", self.add("GlobalAveragePool", x)), channels, 1000)

    def finish(self, result: str) -> bytes:
        output = helper.make_tensor_value_info(result, TensorProto.FLOAT, None)
        graph = helper.make_graph(self.nodes, "untrained", [self.input], [output], self.constants)
        opsets = [helper.make_opsetid("", 20), helper.make_opsetid("com.microsoft", 1)]
        return bytes(helper.make_model(graph, opset_imports=opsets, ir_version=10).SerializeToString())


def resnet50() -> bytes:
    g = Graph(1, 3, 224, 224)
    x = g.add("MaxPool", g.add("Relu", g.conv("x", 3, 64, 7, 2)), kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    channels = 64
    for width, blocks, first_stride in (64, 3, 1), (128, 4, 2), (256, 6, 2), (512, 3, 2):
        for stride in [first_stride] + [1] * (blocks - 1):
            y = g.add("Relu", g.conv(x, channels, width))
            y = g.conv(g.add("Relu", g.conv(y, width, width, 3, stride)), width, 4 * width)
            x = g.add(
                "Relu", g.add("Add", y, x if channels == 4 * width else g.conv(x, channels, 4 * width, 1, stride))
            )
            channels = 4 * width
    return g.finish(g.classify(x, channels))


def mobilenet_v2() -> bytes:
    g = Graph(1, 3, 224, 224)

    def clipped(x: str) -> str:
        return g.add("Clip", x, np.float32(0), np.float32(6))

    x = g.conv(clipped(g.conv(clipped(g.conv("x", 3, 32, 3, 2)), 32, 32, 3, 1, 32)), 32, 16)
    channels = 16
    for width, blocks, first_stride in (24, 2, 2), (32, 3, 2), (64, 4, 2), (96, 3, 1), (160, 3, 2), (320, 1, 1):
        for stride in [first_stride] + [1] * (blocks - 1):
            wide = 6 * channels
            y = g.conv(clipped(g.conv(clipped(g.conv(x, channels, wide)), wide, wide, 3, stride, wide)), wide, width)
            x, channels = g.add("Add", x, y) if channels == width else y, width
    return g.finish(g.classify(clipped(g.conv(x, channels, 1280)), 1280))


def encoder(g: Graph, x: str, layers: int, heads: int, width: int = 384) -> str:
    def by_heads(x: str, order: list[int]) -> str:
        return g.add("Transpose", g.add("Reshape", g.dense(x, width, width), [0, 0, heads, -1]), perm=order)

    for _ in range(layers):
        y = g.norm(x, width)
        scores = g.add("MatMul", by_heads(y, [0, 2, 1, 3]), by_heads(y, [0, 2, 3, 1]))
        weights = g.add("Softmax", g.add("Mul", scores, np.float32((width / heads) ** -0.5)))
        y = g.add("Transpose", g.add("MatMul", weights, by_heads(y, [0, 2, 1, 3])), perm=[0, 2, 1, 3])
        x = g.add("Add", x, g.dense(g.add("Reshape", y, [0, 0, width]), width, width))
        x = g.add("Add", x, g.dense(g.add("Gelu", g.dense(g.norm(x, width), width, 4 * width)), 4 * width, width))
    return g.norm(x, width)


def vit_small() -> bytes:
    g = Graph(1, 3, 224, 224)
    patches = g.add("Transpose", g.add("Reshape", g.conv("x", 3, 384, 16, 16), [0, 0, -1]), perm=[0, 2, 1])
    x = g.add("Add", g.add("Concat", g.weights(1, 1, 1, 384), patches, axis=1), g.weights(100, 197, 384))
    return g.finish(g.dense(g.add("Gather", encoder(g, x, 12, 6), 0, axis=1), 384, 1000))


def minilm() -> bytes:
    """From the embeddings of 128 tokens."""
    g = Graph(1, 128, 384)
    return g.finish(encoder(g, "x", 6, 12))


def four_bit_layers() -> bytes:
    """One row through eight matrices, as in decoding."""
    size, block = 4096, 32
    g, x = Graph(1, size), "x"
    for _ in range(8):
        codes = g.random.integers(0, 256, (size, size // block, block // 2), np.uint8)
        scales = g.weights(21 * size, size * size // block)
        x = g.add("MatMulNBits", x, codes, scales, K=size, N=size, bits=4, block_size=block, domain="com.microsoft")
    return g.finish(x)


MODELS: dict[str, Callable[[], bytes]] = {
    "ResNet-50": resnet50,
    "MobileNetV2": mobilenet_v2,
    "ViT-S": vit_small,
    "MiniLM": minilm,
    "4-bit layers": four_bit_layers,
}
