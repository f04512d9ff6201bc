"""Unmodified packages that call ONNX Runtime's C API, with the real libonnxruntime.so and with Redpoll's."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import language_zoo
import library_clients
import numpy as np
import onnx
import pytest
import zoo
from applications import LINES, VOICE
from environments import environment
from huggingface_hub import hf_hub_download
from onnx_helpers import relative_error
from onnxruntime_helpers import OURS
from test_exported_decoders import exports_of


def run(package, folder, scratch, **swap):
    """Only Redpoll's library writes to its log, so that shows which library opened the model."""
    command = [sys.executable, library_clients.__file__, package, folder, scratch / "results.npz"]
    variables = environment(False) | {"REDPOLL_LOG": "1"} | swap
    result = subprocess.run(command, env=variables, stderr=subprocess.PIPE, text=True, check=False)
    assert result.returncode == 0, result.stderr
    assert (f"redpoll: opened {folder}" in result.stderr) == bool(swap), result.stderr
    return dict(np.load(scratch / "results.npz"))


def write_voice(folder):
    """sherpa-onnx wants a Piper voice's settings inside the model, and is given phonemes."""
    from piper.phonemize_espeak import EspeakPhonemizer

    model, settings = (hf_hub_download("rhasspy/piper-voices", VOICE + suffix) for suffix in ("", ".json"))
    model, settings = onnx.load(model), json.loads(Path(settings).read_text())
    language, rate = settings["espeak"]["voice"], settings["audio"]["sample_rate"]
    facts = {"model_type": "vits", "comment": "piper", "language": "English", "voice": language, "has_espeak": "1"}
    onnx.helper.set_model_props(model, facts | {"n_speakers": "1", "sample_rate": str(rate)})
    onnx.save(model, folder / "voice.onnx")
    (folder / "tokens.txt").write_text("".join(f"{key} {ids[0]}\n" for key, ids in settings["phoneme_id_map"].items()))
    text = ". ".join(LINES)
    sentences = EspeakPhonemizer().phonemize(language, text)
    (folder / "speech.json").write_text(json.dumps([text, [list(map(ord, phonemes)) for phonemes in sentences]]))


def test_sherpa_onnx_speaks(tmp_path, capfd):
    write_voice(tmp_path)
    theirs, ours = run("sherpa", tmp_path, tmp_path), run("sherpa", tmp_path, tmp_path, LD_PRELOAD=str(OURS))
    with capfd.disabled():
        print(f"\nsherpa-onnx: ONNX Runtime {theirs['seconds']:.3f} s, Redpoll {ours['seconds']:.3f} s")
    assert len(theirs["samples"]) > 50_000 and theirs["samples"].std() > 0.01
    assert relative_error(ours["samples"], theirs["samples"]) <= 1e-3


def with_float_activations(source, folder):
    """The export asks for activations in 8 bits, which each engine rounds in its own way."""
    shutil.copytree(source, folder)
    model = onnx.load(folder / "model.onnx", load_external_data=False)
    for attribute in (attribute for node in model.graph.node for attribute in node.attribute):
        if attribute.name == "accuracy_level":
            attribute.i = 1
    onnx.save(model, folder / "model.onnx")
    return folder


@pytest.fixture
def swap(tmp_path):
    """onnxruntime-genai loads the library from the folder of the Python package `onnxruntime`."""
    (tmp_path / "swap/onnxruntime/capi").mkdir(parents=True)
    (tmp_path / "swap/onnxruntime/__init__.py").touch()
    (tmp_path / "swap/onnxruntime/capi/libonnxruntime.so").symlink_to(OURS)
    return {"PYTHONPATH": os.pathsep.join([str(tmp_path / "swap"), *sys.path])}


@pytest.mark.parametrize("name", ["gemma2", "llama", "phi", "phi3", "qwen3"])
def test_onnxruntime_genai_with_batches_and_rewinding(name, swap, tmp_path):
    export = exports_of("genai") / f"{name}-fp32-cpu"
    theirs, ours = run("genai_rewinding", export, tmp_path), run("genai_rewinding", export, tmp_path, **swap)
    assert relative_error(ours["logits"], theirs["logits"]) <= 1e-4


def test_onnxruntime_genai_generates(swap, tmp_path, capfd):
    export = language_zoo.cached("360M", "int4", zoo.CACHE / "language")
    theirs, ours = run("genai", export, tmp_path), run("genai", export, tmp_path, **swap)
    unrounded = with_float_activations(export, tmp_path / "unrounded")
    exact, ours_exact = run("genai", unrounded, tmp_path), run("genai", unrounded, tmp_path, **swap)
    errors = [relative_error(results["logits"], exact["logits"]) for results in (theirs, ours, ours_exact)]
    with capfd.disabled():
        for name, results, error in zip(("ONNX Runtime", "Redpoll"), (theirs, ours), errors, strict=False):
            prompt, decoding = results["speeds"]
            print(f"\ngenai on {name}: {prompt:.0f} and {decoding:.1f} tokens a second, error {error:.4f}", end="")
    assert "bird 52, bird 53" in str(theirs["text"])
    assert ours["text"] == theirs["text"] == exact["text"]
    assert errors[1] <= 1.25 * errors[0] and errors[2] <= 1e-4
