"""Kokoro as ONNX Runtime's optimizer and `quantize_dynamic` wrote it, with LSTMs and convolutions of bytes.

Each layer rounds its input, so a single byte that rounds the other way soon moves all that follows. ONNX Runtime
therefore goes on from Redpoll's durations, which decide the length, and from its spectrum, as in test_kokoro.py.
"""

import numpy as np
import onnx
import pytest
import redpoll
from huggingface_hub import hf_hub_download
from onnx import helper, numpy_helper
from onnx_helpers import noise, onnx_runtime, relative_error
from test_kokoro import TOKENS


@pytest.fixture(scope="module")
def engines():
    path = hf_hub_download("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model_quantized.onnx")
    cut, fed = onnx.load(path), {}
    for op, rank in ("Round", 2), ("STFT", 4):
        (node,) = (node for node in cut.graph.node if node.op_type == op)
        fed[op], node.output[0] = node.output[0], op
        cut.graph.input.append(helper.make_tensor_value_info(fed[op], onnx.TensorProto.FLOAT, [None] * rank))
        cut.graph.output.append(helper.make_empty_tensor_value_info(op))
    reference = onnx_runtime(cut.SerializeToString())
    for vector in cut.graph.initializer:  # A change in the last digits shows how much noise the model has.
        if vector.data_type == onnx.TensorProto.FLOAT and len(vector.dims) == 1 and vector.dims[0] >= 64:
            vector.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(vector) * np.float32(1 + 1e-6), vector.name))
    model = redpoll.load(path, outputs=["waveform", *fed.values()])
    return model, reference, onnx_runtime(cut.SerializeToString()), fed


@pytest.mark.parametrize("spread", [0, 0.1])
def test_agrees_about_as_well_as_onnx_runtime_does_with_itself(engines, spread):
    model, reference, nudged, fed = engines
    feeds = {"input_ids": TOKENS, "style": spread * noise(1, 256, seed=3), "speed": np.float32([1.5])}
    got = model.run(feeds)
    feeds |= {name: got[name] for name in fed.values()}
    want = reference(feeds)
    own_noise = relative_error(nudged(feeds)["waveform"], want["waveform"])
    assert np.abs(got[fed["Round"]] - want["Round"]).max() <= 1
    assert relative_error(got["waveform"], want["waveform"]) <= 2 * own_noise < 0.5
