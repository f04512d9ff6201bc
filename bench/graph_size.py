"""Time and memory to load and first run graphs of 10,000 and 100,000 nodes. Each should grow about ten times."""

import multiprocessing
import re
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import redpoll

SIZES = (10_000, 100_000)


def series(lines: str, nodes: int) -> str:
    """`lines` takes v{i} to v{j}."""
    count = nodes // lines.count(" = ")
    return "v0 = Neg(x) " + " ".join(lines.format(i=i, j=i + 1) for i in range(count)) + f" y = Neg(v{count})"


def fan(nodes: int) -> str:
    branches = " ".join(f"v{i} = Softmax(x)" for i in range(nodes))
    return f"{branches} y = Concat<axis=0>({', '.join(f'v{i}' for i in range(nodes))})"


GRAPHS: dict[str, Callable[[int], str]] = {
    "elementwise chain": lambda nodes: series("a{i} = Add(v{i}, one) v{j} = Tanh(a{i})", nodes),
    "convolutions": lambda nodes: series("a{i} = Conv<pads=[1,1,1,1]>(v{i}, w) v{j} = Relu(a{i})", nodes),
    "shape arithmetic": lambda nodes: series(
        "s{i} = Shape(v{i}) t{i} = Transpose(v{i}) r{i} = Reshape(t{i}, s{i}) v{j} = Abs(r{i})", nodes
    ),
    "sizes from data": lambda nodes: series("v{j} = Compress<axis=0>(v{i}, flags)", nodes),
    "one wide layer": fan,
}


def model_of(body: str) -> bytes:
    model = onnx.parser.parse_model(
        f'<ir_version: 10, opset_import: ["": 21]> g (float[n, 4, 2, 2] x, bool[1] flags) => (float y) {{ {body} }}'
    )
    for name, array in ("one", np.ones((), np.float32)), ("w", np.zeros((4, 4, 3, 3), np.float32)):
        model.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
    return bytes(model.SerializeToString())


def mebibytes(field: str) -> float:
    return int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def measure(data: bytes) -> tuple[float, float, float]:
    """Seconds of processor time to load and to run, and the most memory that they added."""
    before, start = mebibytes("VmRSS"), time.thread_time()
    model = redpoll.load(data, threads=1)
    loaded = time.thread_time()
    model.run({"x": np.ones((1, 4, 2, 2), np.float32), "flags": np.ones(1, bool)})
    return loaded - start, time.thread_time() - loaded, mebibytes("VmHWM") - before


def in_a_new_process(data: bytes) -> tuple[float, float, float]:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(measure, data).result()


def main() -> None:
    print("| Graph | Load, s | First run, s | Memory, MiB |\n| --- | --- | --- | --- |")
    for name, graph in GRAPHS.items():
        small, large = (in_a_new_process(model_of(graph(nodes))) for nodes in SIZES)
        cells = [f"{x:.3g} to {y:.3g} ({y / x:.0f}x)" for x, y in zip(small, large, strict=True)]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
