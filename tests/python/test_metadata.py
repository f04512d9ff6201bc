"""The key-value pairs of each format."""

import numpy as np
import onnx
import redpoll
import tflite_helpers as tflite
from mnn_helpers import from_onnx
from onnx_helpers import DIGITS, command, noise, parse
from text_helpers import END, HI, write_parrot

PAIRS = {"author": "Zoë", "labels": '{\n  "0": "cat"\n}', "empty": ""}


def with_pairs():
    model = parse("g (float[1, 4] x) => (float[1, 4] y) { y = Relu(x) }", opset=17)
    model.producer_name = "no pair"
    onnx.helper.set_model_props(model, PAIRS)
    return model


def test_onnx(tmp_path):
    onnx.save(with_pairs(), tmp_path / "model.onnx")
    model = redpoll.load(tmp_path / "model.onnx")
    (tmp_path / "model.onnx").unlink()
    model.metadata.clear()
    assert model.metadata == PAIRS
    assert redpoll.load(DIGITS).metadata == {entry.key: entry.value for entry in onnx.load(DIGITS).metadata_props}


def test_mnn(tmp_path):
    assert redpoll.load(from_onnx(tmp_path, with_pairs())).metadata == PAIRS


def test_tflite(tmp_path):
    stored = {"min_runtime_version": b"1.5.0".ljust(16, b"\0"), "note": b"two\nlines", "TFLITE_METADATA": b"\x1c\0M\0"}
    model = tflite.one_operator("RELU", [noise(4)])
    model.stored.metadata = [tflite.table("Metadata", name="dangling", buffer=99)]
    for name, value in stored.items():
        model.stored.metadata.append(tflite.table("Metadata", name=name, buffer=len(model.stored.buffers)))
        model.stored.buffers.append(tflite.table("Buffer", data=np.frombuffer(value, np.uint8)))
    want = {"min_runtime_version": "1.5.0", "note": "two\nlines", "TFLITE_METADATA": b"\x1c\0M\0"}
    assert redpoll.load(bytes(model)).metadata == want
    (tmp_path / "model").write_bytes(bytes(model))
    assert "TFLITE_METADATA: (4 bytes)" in command("inspect", tmp_path / "model")


def test_gguf(tmp_path):
    path = write_parrot(tmp_path / "model.gguf", [HI, END])
    language = redpoll.LanguageModel(path)
    assert language.metadata == redpoll.load(path).metadata
    assert language.metadata["general.architecture"] == "llama"
    assert language.metadata["llama.context_length"] == str(language.context)
    assert language.metadata["tokenizer.ggml.tokens"] == f"string[{language.vocabulary}]"
