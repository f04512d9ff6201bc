"""A file for another program is named for what it is."""

import bz2
import gzip
import io
import lzma
import pickle
import struct
import tarfile
import zipfile
import zlib

import numpy as np
import onnx
import onnxruntime
import pytest
import redpoll
from onnx_helpers import DIGITS, parse


def zipped(*names):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for name in names:
            archive.writestr(name, "contents")
    return file.getvalue()


def written(write):
    write(file := io.BytesIO())
    return file.getvalue()


def tarred(file):
    with tarfile.open(fileobj=file, mode="w") as archive:
        archive.add(DIGITS, "model.onnx")


def varint(number):
    return bytes([number]) if number < 128 else bytes([number % 128 + 128]) + varint(number // 128)


def message(*fields):
    def value(number, x):
        if isinstance(x, bytes):
            return varint(number * 8 + 2) + varint(len(x)) + x
        return varint(number * 8 + 5) + struct.pack("<f", x) if isinstance(x, float) else varint(number * 8) + varint(x)

    return b"".join(value(*field) for field in fields)


def safetensors(header_bytes):
    header = b'{"w":{"dtype":"U8","shape":[0],"data_offsets":[0,0]}}'
    return struct.pack("<Q", header_bytes) + header.ljust(header_bytes)


NODE = message((1, b"x"), (2, b"Placeholder"))
FILES = [
    ("ExecuTorch", b"\x1c\0\0\0ET12" + bytes(40)),
    ("safetensors", safetensors(56)),
    ("safetensors", safetensors(70000)),
    ("PyTorch checkpoint", pickle.dumps(0x1950A86A20F9469CFC6C, 2) + pickle.dumps(1001, 2)),
    ("PyTorch checkpoint", zipped("model/data.pkl", "model/data/0", "model/version")),
    ("TorchScript", zipped("model/data.pkl", "model/code/__torch__.py", "model/constants.pkl")),
    ("torch.export", zipped("model/archive_format", "model/models/model.json")),
    ("Keras", zipped("metadata.json", "config.json", "model.weights.h5")),
    ("HDF5", b"\x89HDF\r\n\x1a\n" + bytes(40)),
    ("MediaPipe", b"\0\0" + zipped("face_detector.tflite")),
    ("MediaPipe", zipped("TF_LITE_PREFILL_DECODE", "TOKENIZER_MODEL")),
    ("LiteRT-LM", b"LITERTLM" + bytes(40)),
    ("SavedModel", message((1, 1), (2, message((1, message((4, b"serve"))), (2, message((1, NODE))))))),
    ("GraphDef", message((1, NODE), (1, NODE), (4, message((1, 1205))))),
    ("GraphDef", b'node {\n  name: "x"\n  op: "Placeholder"\n}\n'),
    ("Core ML", message((1, 4), (2, message((1, message((1, b"x"))))), (500, b""))),
    ("Caffe", message((1, b"net"), (100, message((1, b"conv1"), (2, b"Convolution"))))),
    ("Caffe", message((1, b"net"), (2, message((4, b"conv1"), (5, 4))))),
    ("Caffe", b'name: "net"\nlayer {\n  name: "data"\n}\n'),
    ("Paddle", message((1, message((1, 0), (2, 2**64 - 1), (3, message((1, b"feed"))))), (4, message((1, 0))))),
    ("Paddle", b'{"base_code":{"magic":"pir"},"program":{}}'),
    ("SentencePiece", message((1, message((1, b"<unk>"), (2, 0.0))), (2, b""))),
    ("OpenVINO", b'<?xml version="1.0"?>\n<net name="m" version="11">'),
    ("ncnn", b"7767517\n2 2\nInput data 0 1 data\n"),
    ("TensorRT", b"ftrt" + bytes(40)),
    ("XGBoost", b'{"learner":{"attributes":{}}}'),
    ("XGBoost", b"{L" + struct.pack(">q", 7) + b"learner{"),
    ("LightGBM", b"tree\r\nversion=v4\r\nnum_class=1\r\n"),
    ("CatBoost", b"CBM1" + bytes(40)),
    *(("pickle", pickle.dumps({"coef_": [1.0]}, protocol)) for protocol in range(2, 6)),
    ("joblib", zlib.compress(pickle.dumps([1.0]), 3)),
    ("NumPy", written(lambda file: np.save(file, [1]))),
    ("NumPy", written(lambda file: np.savez(file, x=[1]))),
    ("zip archive, not", zipped("model.onnx", "input.npy")),
    ("tar archive", written(tarred)),
    *(("compressed", module.compress(b"model")) for module in (gzip, bz2, lzma)),
    ("ONNX model in a text form", str(onnx.load(DIGITS)).encode()[:2000]),
    ("JSON", b'\xef\xbb\xbf{\n  "architectures": ["BertModel"]\n}'),
    ("is text", "Entrée introuvable".encode()),
]


@pytest.mark.parametrize(("words", "data"), FILES, ids=[words for words, _ in FILES])
def test_a_file_is_named(words, data):
    with pytest.raises(redpoll.ModelError, match=words):
        redpoll.load(data)


def test_onnx_runtimes_own_format(tmp_path):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.optimized_model_filepath = str(tmp_path / "model.ort")
    onnxruntime.InferenceSession(DIGITS, options)
    with pytest.raises(redpoll.ModelError, match="ORT file, ONNX Runtime's own format; load the ONNX file"):
        redpoll.load(tmp_path / "model.ort")


@pytest.mark.parametrize("producer", ["ORTM", "ET12", "x" * 252 + "ustar"], ids=lambda name: name[-5:])
def test_a_valid_model_may_hold_the_mark_of_another_format(producer):
    model = parse("g (float[1] x) => (float[1] y) { y = Neg(x) }")
    model.producer_name = producer
    assert redpoll.load(model.SerializeToString()).run([2])["y"] == -2


def test_a_model_that_is_cut_short_is_not_taken_for_another_format():
    data = DIGITS.read_bytes()
    for length in range(1, 300):
        with pytest.raises(redpoll.ModelError, match=r"cut short|no ONNX graph"):
            redpoll.load(data[:length])
