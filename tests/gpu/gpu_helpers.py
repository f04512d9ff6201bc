"""`make test-gpu` runs these tests, with the validation layer and beneath it that of fault_layer.cpp."""

import ctypes
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
from onnx_helpers import COMMAND, ROOT, noise, parse

DEVICE = os.environ["REDPOLL_TEST_DEVICE"]
LIBRARIES = COMMAND.parent.parent / "lib"
LAYER = ctypes.CDLL(str(LIBRARIES / "libredpoll_fault_layer.so"))
WIDTH = 256
WEIGHT_BYTES = 4 * WIDTH * WIDTH


def layers(between="b = Relu(a)"):
    """Two products that share their weights. `between` turns `a` into `b`."""
    graph = f"g (float[rows, {WIDTH}] x) => (float[rows, {WIDTH}] y) {{ a = MatMul(x, w) {between} y = MatMul(b, w) }}"
    return parse(graph, w=noise(WIDTH, WIDTH) / 16).SerializeToString()


def l2_error(got, want):
    return np.linalg.norm(got - want) / np.linalg.norm(want)


def in_process(function, status=0, **environment):
    """Calls a function of a test's file in a process of its own, with these variables. Returns what it prints."""
    module = Path(function.__code__.co_filename).stem
    path = [environment.pop("PYTHONPATH", ""), *(str(ROOT / "tests" / folder) for folder in ("gpu", "python"))]
    result = subprocess.run(
        [sys.executable, "-c", f"import {module}; {module}.{function.__name__}()"],
        env={**os.environ, "PYTHONPATH": os.pathsep.join(path), **environment},
        capture_output=True,
        text=True,
        timeout=300,
        check=False,
    )
    assert result.returncode == status, result.stdout + result.stderr
    return result.stdout
