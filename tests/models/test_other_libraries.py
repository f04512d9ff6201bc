"""Redpoll under, and beside, libraries that are too large for `make test`."""

import csv
import subprocess
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import redpoll
from environments import environment
from onnx_helpers import DIGITS, parse, relative_error
from PIL import Image

OPTIMUM_USERS = ["optimum_encoder", "optimum_whisper", "sentence_transformers"]
OTHERS = ["ddddocr", "fastembed", "magika", "piper", "rapidocr", "silero_vad"]


@pytest.mark.parametrize("package", OPTIMUM_USERS + OTHERS)
def test_an_unmodified_package(package, tmp_path, capsys):
    def run(engine):
        file = tmp_path / f"{engine}.npz"
        command = [sys.executable, Path(__file__).with_name("applications.py"), engine, package, file]
        subprocess.run(command, env=environment(package in OPTIMUM_USERS), check=True)
        return np.load(file)

    theirs, ours = run("onnxruntime"), run("redpoll")
    with capsys.disabled():
        print(f"\n{package}: ONNX Runtime {theirs['seconds']:.3f} s, Redpoll {ours['seconds']:.3f} s")
    assert theirs["calls_of_redpoll"] == 0 < ours["calls_of_redpoll"]
    assert len(np.unique(theirs["results"])) > 2
    if theirs["results"].dtype.kind == "f":
        assert relative_error(ours["results"], theirs["results"]) <= 1e-3
    else:
        assert list(ours["results"]) == list(theirs["results"])


def test_pytorch_tensors():
    import torch

    x = torch.arange(6.0).reshape(2, 3)
    for name, tensor in ("float", x), ("float", x.T), ("float", x.clone().requires_grad_()), ("bfloat16", x.bfloat16()):
        model = parse(f"g ({name}[M, N] x) => ({name}[M, N] y) {{ y = Neg(x) }}")
        y = redpoll.load(model.SerializeToString()).run(tensor)["y"]
        assert y.dtype == (np.float32 if name == "float" else ml_dtypes.bfloat16)
        assert y.astype(np.float32).tolist() == (-tensor).tolist()


def test_batch_inference_with_ray(tmp_path, monkeypatch):
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    import ray
    import ray_batch

    pixels = np.random.default_rng(0).integers(0, 256, (40, 8, 8), np.uint8)
    (tmp_path / "images").mkdir()
    for index, image in enumerate(pixels):
        Image.fromarray(image).save(tmp_path / f"images/{index}.png")
    with ray.init("local", num_cpus=3, include_dashboard=False, runtime_env={"py_modules": [ray_batch]}):
        ray_batch.classify(DIGITS, str(tmp_path / "images"), str(tmp_path / "results"))

    rows = [row for file in tmp_path.glob("results/*") for row in csv.DictReader(file.read_text().splitlines())]
    expected = redpoll.load(DIGITS).run(pixels[:, None] / np.float32(255))["probabilities"].argmax(1)
    assert sorted((int(Path(row["path"]).stem), int(row["label"])) for row in rows) == list(enumerate(expected))
