"""How long a run goes on after its timeout, for operators whose work is one large lump: a row, a window, a sum."""

import argparse
import re
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx
import redpoll
from numpy.typing import NDArray
from onnx import helper, numpy_helper

N = 1 << 26  # Elements of a large tensor.
LONGEST_TIMEOUT = 1.0

Maker = Callable[[], NDArray[Any]]


@dataclass
class Case:
    """The first word of `name` is the operator. Operands that are made on demand are inputs, and the rest constants."""

    name: str
    operands: list[Any]
    attributes: dict[str, Any] = field(default_factory=dict)
    outputs: int = 1

    def build(self) -> tuple[bytes, dict[str, NDArray[Any]]]:
        named = {f"x{i}": x for i, x in enumerate(self.operands) if x is not None}
        feeds = {name: x() for name, x in named.items() if callable(x)}
        results = [f"y{i}" for i in range(self.outputs)]
        inputs = [f"x{i}" if x is not None else "" for i, x in enumerate(self.operands)]
        graph = helper.make_graph(
            [helper.make_node(self.name.split()[0], inputs, results, **self.attributes)],
            "stopping",
            [
                helper.make_tensor_value_info(n, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
                for n, x in feeds.items()
            ],
            [onnx.ValueInfoProto(name=name) for name in results],
            [numpy_helper.from_array(np.asarray(x), name) for name, x in named.items() if name not in feeds],
        )
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 23)]).SerializeToString(), feeds


def ones(*shape: int, dtype: Any = np.float32) -> Maker:
    return lambda: np.ones(shape, dtype)


def noise(*shape: int, dtype: Any = np.float32, high: int = 1) -> Maker:
    return lambda: (np.random.default_rng(0).random(shape, np.float32) * high).astype(dtype, copy=False)


def floats(numbers: list[Any]) -> NDArray[np.float32]:
    return np.array(numbers, np.float32)


def products() -> Iterator[Case]:
    u8, i8 = np.uint8, np.int8
    yield Case("MatMul square", [ones(4096, 4096), ones(4096, 4096)])
    yield Case("MatMul deep", [ones(96, N // 96), ones(N // 96, 96)])
    yield Case("MatMul of two vectors", [ones(N), ones(N)])
    yield Case("MatMul one row", [ones(1, N // 16), ones(N // 16, 16)])
    yield Case("MatMul one column", [ones(512, N // 512), ones(N // 512, 1)])
    yield Case("MatMul outer", [ones(6, 1), ones(1, N // 6)])
    yield Case("MatMul batch", [ones(2, 8, N // 128), ones(2, N // 128, 64)])
    yield Case("MatMul deep weights", [ones(2, N // 64), ones(N // 64, 64)()])
    yield Case("MatMul float16 weights", [ones(384, 1 << 17, dtype=np.float16), ones(1 << 17, 64, dtype=np.float16)()])
    yield Case("MatMul float64", [ones(64, 4096, dtype=np.float64), ones(4096, 8192, dtype=np.float64)])
    yield Case("Gemm transposed", [ones(2, N // 8), ones(8, N // 8)], {"transB": 1})
    yield Case("MatMulInteger deep", [ones(384, 1 << 19, dtype=u8), ones(1 << 19, 64, dtype=i8)])
    yield Case("MatMulInteger batch", [ones(N // 64, 4, 4, dtype=u8), ones(N // 64, 4, 4, dtype=i8)])
    yield Case("Conv long filter", [ones(1, 1, 960_000), ones(1, 1, 160_000)])
    yield Case("Conv long signal", [ones(1, 2, N // 2), ones(2, 2, 3)()], {"pads": [1, 1]})
    yield Case("Conv thin", [ones(1, 64, 20_000), ones(1, 64, 10_000)])
    yield Case("Conv large filter", [ones(1, 8, 512, 512), ones(8, 8, 128, 128)])
    yield Case("Conv Winograd", [ones(1, 2048, 64, 64), ones(2048, 2048, 3, 3)()])
    yield Case("Conv depthwise", [ones(1, 32, 1024, 1024), ones(32, 1, 63, 63)()], {"group": 32})
    yield Case("Conv small groups", [ones(1, 32, 512, 512), ones(32, 4, 63, 63)()], {"group": 8})
    yield Case("ConvInteger", [ones(1, 4, N // 4, dtype=u8), ones(4, 4, 9, dtype=i8)()], {"pads": [4, 4]})
    yield Case("ConvInteger depthwise", [ones(1, 4, N // 4, dtype=u8), ones(4, 1, 99, dtype=i8)()], {"group": 4})
    yield Case("ConvTranspose", [ones(1, 1, N // 8), ones(1, 1, 64)()], {"strides": [8]})
    yield Case("Attention many keys", [ones(1, 1, 96, 64), ones(1, 1, N // 64, 64), ones(1, 1, N // 64, 64)])
    yield Case("Attention one query", [ones(1, 1, 1, 64), ones(1, 1, N // 64, 64), ones(1, 1, N // 64, 64)])
    yield Case("LSTM one step", [ones(1, N // 256, 8), ones(1, 256, 8), ones(1, 256, 64)], {"hidden_size": 64})
    yield Case("RNN wide", [ones(4, 64, 8), ones(1, 8192, 8), ones(1, 8192, 8192)], {"hidden_size": 8192})
    yield Case("Det", [noise(2048, 2048)])
    yield Case("DFT", [ones(1, N // 16, 1)])
    yield Case("DFT of a prime length", [ones(1, 1_000_003, 1)])


def reductions() -> Iterator[Case]:
    for op in "Softmax", "LogSoftmax", "Hardmax", "LpNormalization":
        yield Case(f"{op} row", [ones(1, N)])
    for dtype in np.float32, np.float64, np.int8:
        for shape in (N, 1), (N // 32, 32), (N // 2048, 2048), (2, N // 2):
            kind = f"{np.dtype(dtype)} {shape[1]} wide"
            x = ones(*shape, dtype=dtype)
            yield Case(f"ReduceMean {kind}", [x, [0]])
            yield Case(f"ArgMax {kind}", [x], {"select_last_index": 1})
            if dtype != np.int8:
                yield Case(f"Softmax {kind}", [x], {"axis": 0})
                yield Case(f"CumSum {kind}", [x, 0])
    yield Case("ArgMax rising", [lambda: np.arange(N, dtype=np.float32)])
    yield Case("LayerNormalization", [ones(1, N), ones(N)])
    yield Case("InstanceNormalization", [ones(1, 2, N // 2), ones(2), ones(2)])
    yield Case("LRN", [ones(1, 4096, 64, 64)], {"size": 2047})
    yield Case("DynamicQuantizeLinear", [noise(N)], outputs=3)
    for count in 5, 60_000, N // 4:
        yield Case(f"TopK {count}", [noise(N // 4), [count]], outputs=2)
    yield Case("TopK float16", [noise(N // 4, dtype=np.float16), [1000]], outputs=2)
    yield Case("TopK uint32", [noise(N // 4, dtype=np.uint32, high=1 << 20), [1000]], outputs=2)
    yield Case("Unique", [noise(N // 8)], {"sorted": 0}, outputs=4)
    yield Case("NonZero", [noise(N, dtype=np.uint8, high=2)])
    yield Case("NonMaxSuppression", [noise(1, N // 16, 4), noise(1, 1, N // 16), [1000], floats([0.9])])
    yield Case("NegativeLogLikelihoodLoss", [ones(N // 8, 2), ones(N // 8, dtype=np.int64)])


def windows() -> Iterator[Case]:
    yield Case("AveragePool long window", [ones(1, 1, 960_000)], {"kernel_shape": [160_000]})
    yield Case("MaxPool one pixel", [ones(1, 4096, 128, 128)], {"kernel_shape": [128, 128]})
    yield Case("MaxPool indices", [ones(1, 1, 1024, 1024)], {"kernel_shape": [256, 256]}, outputs=2)
    yield Case("MaxPool bytes", [ones(1, 3, N // 2, dtype=np.uint8)], {"kernel_shape": [999]})
    yield Case("MaxPool float64", [ones(1, 1, 1024, 1024, dtype=np.float64)], {"kernel_shape": [512, 512]})
    yield Case("GlobalAveragePool", [ones(1, 1, N)])
    for mode in "nearest", "linear":
        yield Case(f"Resize {mode} signal", [ones(1, 2, N // 32), None, floats([1, 1, 4])], {"mode": mode})
        yield Case(f"Resize {mode} planes", [ones(2, N // 4), None, floats([2, 1])], {"mode": mode})
    yield Case("Resize antialias", [ones(1, 1, N // 8), None, None, [1, 1, 2]], {"mode": "linear", "antialias": 1})
    yield Case("GridSample", [ones(1, N // 4, 2, 2), ones(1, 1, 1, 2)])
    yield Case("RoiAlign", [ones(1, 64, 1024, 1024), floats([[0, 0, 1023, 1023]]), [0]])
    yield Case("Col2Im", [ones(1, 9, 2046 * 2046), [2048, 2048], [3, 3]])


def movement() -> Iterator[Case]:
    yield Case("Identity", [ones(N)])
    yield Case("Transpose", [ones(8192, 8192)])
    yield Case("Concat", [ones(N), ones(N)], {"axis": 0})
    yield Case("Pad", [ones(N), [5, 5]], {"mode": "reflect"})
    yield Case("Expand", [ones(1), [N]])
    yield Case("Gather one block", [ones(2, N // 2), ones(2, dtype=np.int64)])
    yield Case("Gather a constant", [ones(2, N // 2), [1, 0]])
    yield Case("GatherElements", [ones(N), noise(N // 4, dtype=np.int64, high=N - 9)])
    yield Case("ScatterND one block", [ones(1, N), [[0]], ones(1, N)], {"reduction": "add"})
    yield Case("ScatterElements", [ones(N), noise(N // 4, dtype=np.int64, high=N - 9), ones(N // 4)])
    yield Case("Compress", [ones(N), noise(N, dtype=np.bool_, high=2)])
    yield Case("OneHot", [ones(1, dtype=np.int64), N, floats([0, 1])])
    yield Case("Trilu", [ones(1, N)])
    yield Case("ReverseSequence", [ones(N, 1), lambda: np.array([N])])
    yield Case("SequenceConstruct", [ones(N), ones(N)])
    yield Case("SplitToSequence", [ones(20_000, 1024)])
    yield Case("Pow", [noise(N, dtype=np.float64), noise(N, dtype=np.float64)])
    yield Case("Cast to float8", [ones(N)], {"to": onnx.TensorProto.FLOAT8E4M3FN})
    yield Case("RandomNormalLike", [ones(N)])


def loops() -> Iterator[Case]:
    header = "body (int64 i, bool go, float[1] x) => (bool go, float[1] x, float[1] y)"
    yield Case(
        "Loop with a result of each trip",
        [2**62, True, ones(1)],
        {"body": onnx.parser.parse_graph(header + "{ y = Neg(x) }")},
        2,
    )


def cases() -> Iterator[Case]:
    for family in products, reductions, windows, movement, loops:
        yield from family()


def worst_delay(case: Case, threads: int, tries: int) -> float:
    """Over timeouts that are spread through the run."""
    data, feeds = case.build()
    model = redpoll.load(data, threads)

    def seconds(timeout: float) -> float:
        start = time.perf_counter()
        with suppress(redpoll.LimitError):
            model.run(feeds, timeout)
        return time.perf_counter() - start

    whole = min(seconds(LONGEST_TIMEOUT), LONGEST_TIMEOUT)
    timeouts = [whole * (i + 0.5) / tries for i in range(tries)]
    return max(seconds(timeout) - timeout for timeout in timeouts)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", metavar="REGEX")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--tries", type=int, default=5)
    arguments = parser.parse_args()
    delays = []
    for case in cases():
        if re.search(arguments.only, case.name):
            delays.append(worst_delay(case, arguments.threads, arguments.tries))
            print(f"{case.name:40} {delays[-1] * 1e3:6.1f} ms", flush=True)
    print(f"{len(delays)} cases: median {np.median(delays) * 1e3:.0f} ms, worst {max(delays) * 1e3:.0f} ms")


if __name__ == "__main__":
    main()
