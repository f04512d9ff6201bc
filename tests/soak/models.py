"""models.py FOLDER: write three small models with sizes that vary, for the soak test."""

import sys
from pathlib import Path

import numpy as np
from onnx_helpers import noise, parse


def weights(*shape):
    return noise(*shape) / np.float32(np.prod(shape[1:]) ** 0.5)


MODELS = {
    "convolutions": parse(
        """g (float[n, 3, h, w] x) => (float[n, 32, ?, ?] y) {
        a = Conv<pads = [1, 1, 1, 1]>(x, first) b = Relu(a) c = Conv<pads = [1, 1, 1, 1]>(b, second)
        d = Conv<pads = [1, 1, 1, 1], group = 32>(c, depthwise) e = Add(d, b)
        f = MaxPool<kernel_shape = [3, 3], pads = [1, 1, 1, 1], strides = [2, 2]>(e) y = Conv(f, last) }""",
        first=weights(32, 3, 3, 3),
        second=weights(32, 32, 3, 3),
        depthwise=weights(32, 1, 3, 3),
        last=weights(32, 32, 1, 1),
    ),
    "transformer": parse(
        """g (float[n, t, 128] x) => (float[n, t, 128] y) {
        normed = LayerNormalization(x, ones) q = MatMul(normed, wide) k = Tanh(q)
        mixed = Attention<q_num_heads = 4, kv_num_heads = 4, is_causal = 1>(q, k, q)
        hidden = Gelu(mixed) back = MatMul(hidden, narrow) y = Add(x, back) }""",
        23,
        ones=np.ones(128, np.float32),
        wide=weights(128, 256),
        narrow=weights(256, 128),
    ),
    "loop": parse(
        """g (float[t, n, 64] x) => (float[t, n, 64] y, float[t, n, 64] states, int64[3, ?] large) {
        shape = Shape(x) trips = Gather(shape, zero) start = Gather(x, zero) empty = SequenceEmpty()
        last, items, states = Loop<body = b (int64 i, bool go, float[n, 64] h, seq(float[n, 64]) before)
            => (bool go, float[n, 64] next, seq(float[n, 64]) after, float[n, 64] state) {
            row = Gather(x, i) product = MatMul(h, w) sum = Add(row, product) next = Tanh(sum)
            state = Neg(next) after = SequenceInsert(before, next, zero) }>(trips, "", start, empty)
        y = ConcatFromSequence<axis = 0, new_axis = 1>(items)
        is_large = Greater(x, most) large = NonZero(is_large) }""",
        zero=0,
        most=np.float32(0.9),
        w=weights(64, 64) / 2,
    ),
}

if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    for name, model in MODELS.items():
        (folder / f"{name}.onnx").write_bytes(model.SerializeToString())
