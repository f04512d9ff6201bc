"""Real models through MNN's converter: plain against their source's runtime, and compressed against MNN."""

import pytest
import redpoll
import zoo
from mnn_helpers import convert, mnn, narrowed
from onnx_helpers import onnx_runtime, relative_error

NAMES = [
    "arabic_vowels_gru",
    "detr",
    "hebrew_vowels_lstm",
    "magika",
    "minilm",
    "resnet18",
    "text_detector",
    "text_direction",
    "text_reader",
    "whisper_encoder",
]
FLAGS = {
    # By default the converter writes the tanh form of GELU for the exact one, which alone moves results by up to 1e-2.
    "plain": ["--useGeluApproximation", "0"],
    "float16": ["--fp16"],
    "int8": ["--weightQuantBits", "8"],
}


@pytest.mark.parametrize("weights", FLAGS)
@pytest.mark.parametrize("name", NAMES)
def test_agrees_at_every_shape_on_one_loaded_model(name, weights, tmp_path):
    entry = zoo.MODELS[name]
    path = convert(entry.path(), tmp_path / "model.mnn", *FLAGS[weights])
    reference, tolerance = (onnx_runtime(entry.path()), 1e-3) if weights == "plain" else (mnn(path), 2e-2)
    model = redpoll.load(path)
    for feeds in entry.feeds():
        got = model.run(narrowed(feeds))
        for output, want in narrowed(reference(feeds)).items():
            assert relative_error(got[output], want) <= tolerance, output
    path.unlink()  # pytest would keep every one.
