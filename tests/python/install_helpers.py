"""For the tests of what is installed."""

import json
import subprocess

import numpy as np
from mnn_helpers import from_onnx
from onnx_helpers import noise, parse
from tflite_helpers import one_operator

X = noise(1, 4)
MODELS = "model.onnx", "model.tflite", "model.mnn"
PROGRAM = """
import sys, numpy, redpoll
print(*(y.tolist() for y in redpoll.load(sys.argv[1]).run(numpy.load("x.npy")).values()))
"""


def call(*command, **options):
    result = subprocess.run(command, capture_output=True, encoding="utf-8", check=False, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def write_three_formats(folder):
    """Each of MODELS rectifies X."""
    from_onnx(folder, parse("g (float[1, 4] x) => (float[1, 4] y) { y = Relu(x) }", opset=17))
    (folder / "model.tflite").write_bytes(bytes(one_operator("RELU", [X])))
    np.save(folder / "x.npy", X)


def assert_runs_three_formats(folder, python=None, command=None, **options):
    """`python` and `command` are lists of words."""
    write_three_formats(folder)
    for model in MODELS:
        if python:
            assert json.loads(call(*python, "-c", PROGRAM, model, cwd=folder, **options)) == X.clip(0).tolist()
        if command:
            call(*command, "run", model, "x.npy", "-o", f"from-{model}", cwd=folder, **options)
            assert np.load(next((folder / f"from-{model}").iterdir())).tolist() == X.clip(0).tolist()
