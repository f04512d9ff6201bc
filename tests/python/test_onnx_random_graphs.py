"""Random small graphs with symbolic shapes: the optimised plan, the plain evaluation and onnx's reference agree.

A graph is a function of its seed. Add the seed of any that fails to FAILED_ONCE, so that it stays a test.
"""

import os
import random

import numpy as np
import pytest
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator
from onnx_helpers import assert_matches, noise

FAILED_ONCE = []
COUNT = int(os.environ.get("REDPOLL_RANDOM_GRAPHS", "150"))
SIZES = [(1, 4, 5), (3, 7, 3), (2, 3, 9), (1, 4, 5)]  # Of the batch, the height and the width.


class Grower:
    """Every value is [batch, channels, height, width]. `space` names those three extents that vary."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.nodes, self.constants = [], []
        self.values = [("x", 3, "input")]

    def constant(self, array):
        self.constants.append(numpy_helper.from_array(np.asarray(array), f"c{len(self.constants)}"))
        return self.constants[-1].name

    def weights(self, *shape):
        return self.constant(noise(*shape, seed=len(self.constants)) / np.float32(2))

    def node(self, op, *inputs, **attributes):
        names = [x if isinstance(x, str) else self.constant(x) for x in inputs]
        self.nodes.append(helper.make_node(op, names, [f"v{len(self.nodes)}"], **attributes))
        return self.nodes[-1].output[0]

    def partner(self, space, channels=None):
        return self.random.choice([v for v in self.values if v[2] == space and channels in (None, v[1])])

    def grow(self):
        x, channels, space = self.values[-1] if self.random.random() < 0.7 else self.random.choice(self.values)
        step = self.random.choice([getattr(self, name) for name in dir(self) if name.startswith("add_")])
        self.values.append(step(x, channels, space))

    def add_conv(self, x, channels, space):
        taps, stride = self.random.choice([1, 3]), self.random.choice([1, 1, 2])
        groups = self.random.choice([1, 1, channels])
        filters = groups * self.random.choice([1, 2] if groups > 1 else [1, 4, 17])
        bias = [self.weights(filters)] * self.random.randint(0, 1)
        y = self.node(
            "Conv",
            x,
            self.weights(filters, channels // groups, taps, taps),
            *bias,
            group=groups,
            pads=[taps // 2] * 4,
            strides=[stride] * 2,
        )
        return y, filters, space + "/2" * (stride - 1)

    def add_pool(self, x, channels, space):
        op = self.random.choice(["MaxPool", "AveragePool"])
        return self.node(op, x, kernel_shape=[3, 3], pads=[1] * 4, strides=[2, 2]), channels, space + "/2"

    def add_batch_norm(self, x, channels, space):
        variance = np.full(channels, 2, np.float32)
        return (
            self.node("BatchNormalization", x, *(self.weights(channels) for _ in range(3)), variance),
            channels,
            space,
        )

    def add_activation(self, x, channels, space):
        y = self.node(self.random.choice(["Relu", "Sigmoid", "Tanh", "HardSigmoid", "Softplus", "Erf", "Neg"]), x)
        return self.node("Mul", x, y) if self.random.random() < 0.3 else y, channels, space

    def add_constant_operand(self, x, channels, space):
        operands = [x, self.weights(*self.random.choice([(), (1,), (channels, 1, 1), (1, channels, 1, 1)]))]
        self.random.shuffle(operands)
        return self.node(self.random.choice(["Add", "Sub", "Mul", "Max"]), *operands), channels, space

    def add_residual(self, x, channels, space):
        return (
            self.node(self.random.choice(["Add", "Add", "Mul", "Min"]), x, self.partner(space, channels)[0]),
            channels,
            space,
        )

    def add_concat(self, x, channels, space):
        other, more, _ = self.partner(space)
        return self.node("Concat", x, other, axis=1), channels + more, space

    def add_reduction(self, x, channels, space):
        axes = self.random.sample(range(-4, 0), self.random.randint(1, 3))
        reduced = self.node(self.random.choice(["ReduceMean", "ReduceMax", "ReduceMin"]), x, axes)
        return self.node(self.random.choice(["Sub", "Mul"]), x, reduced), channels, space

    def add_softmax(self, x, channels, space):
        return self.node("Softmax", x, axis=self.random.randrange(4)), channels, space

    def add_slice(self, x, channels, space):
        if self.random.random() < 0.5:
            return self.node("Slice", x, [channels // 2], [2**62], [1]), channels - channels // 2, space
        step = self.random.choice([-1, -2])
        return self.node("Slice", x, [-1], [-(2**63)], [3], [step]), channels, f"{space}:{step}"

    def add_pad(self, x, channels, space):
        mode = self.random.choice(["constant", "edge", "wrap"])
        return self.node("Pad", x, [0, 0, 1, 0, 0, 0, 0, 2], mode=mode), channels, space + "+"

    def add_resize(self, x, channels, space):
        y = self.node("Resize", x, "", np.float32([1, 1, 1, 2]), mode=self.random.choice(["nearest", "linear"]))
        return y, channels, space + "*"

    def add_swap(self, x, channels, space):
        return self.node("Transpose", x, perm=[0, 1, 3, 2]), channels, space + "T"

    def add_token_layer(self, x, channels, space):
        tokens = self.node("Transpose", self.node("Reshape", x, [0, channels, -1]), perm=[0, 2, 1])
        y = self.node("Add", self.node("MatMul", tokens, self.weights(channels, channels)), self.weights(channels))
        if self.random.random() < 0.5:
            scores = self.node("MatMul", self.node("Tanh", y), self.node("Transpose", tokens, perm=[0, 2, 1]))
            y = self.node("MatMul", self.node("Softmax", self.node("Div", scores, np.float32(channels))), y)
        if self.random.random() < 0.5:
            y = self.node("LayerNormalization", y, self.weights(channels), self.weights(channels), epsilon=0.1)
        return self.node("Reshape", self.node("Transpose", y, perm=[0, 2, 1]), self.node("Shape", x)), channels, space

    def model(self):
        for _ in range(self.random.randint(2, 9)):
            self.grow()
        names = dict.fromkeys([self.values[-1][0], self.random.choice(self.values)[0]])
        x = helper.make_tensor_value_info("x", helper.TensorProto.FLOAT, ["batch", 3, "height", "width"])
        graph = helper.make_graph(self.nodes, "g", [x], map(helper.make_empty_tensor_value_info, names), self.constants)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)])


@pytest.mark.parametrize("seed", sorted({*range(COUNT), *FAILED_ONCE}))
def test_random_graph(seed):
    model = Grower(seed).model()
    evaluator = ReferenceEvaluator(model)

    def reference(feeds):
        return dict(zip(evaluator.output_names, evaluator.run(None, feeds), strict=True))

    assert_matches(model, reference, *({"x": noise(n, 3, h, w)} for n, h, w in SIZES), tolerance=1e-4)
