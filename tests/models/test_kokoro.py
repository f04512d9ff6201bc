"""Kokoro, a speech model that feeds the angles of an STFT to a network.

Where a bin is real, its angle is pi or minus pi by the sign of the imaginary part, which in ONNX Runtime is a rounding
error. So the waveforms agree only if both engines go on from the same spectrum.
"""

import numpy as np
import onnx
import pytest
import redpoll
from huggingface_hub import hf_hub_download
from onnx import helper
from onnx_helpers import noise, onnx_runtime, relative_error

TOKENS = np.array([[0, 50, 83, 54, 156, 57, 135, 16, 65, 156, 87, 158, 54, 46, 4, 0]])


@pytest.fixture(scope="module")
def engines():
    """Redpoll, which also gives its spectrum, and ONNX Runtime, which gives its own but goes on from a fed one."""
    path = hf_hub_download("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx")
    cut = onnx.load(path)
    (stft,) = (node for node in cut.graph.node if node.op_type == "STFT")
    spectrum, stft.output[0] = stft.output[0], "own"
    cut.graph.input.append(helper.make_tensor_value_info(spectrum, onnx.TensorProto.FLOAT, [None] * 4))
    cut.graph.output.append(helper.make_empty_tensor_value_info("own"))
    return redpoll.load(path, outputs=["waveform", spectrum]), onnx_runtime(cut.SerializeToString()), spectrum


@pytest.mark.parametrize("spread", [0, 0.1])
def test_agrees_before_and_after_the_spectrum(engines, spread):
    model, reference, spectrum = engines
    feeds = {"input_ids": TOKENS, "style": spread * noise(1, 256, seed=3), "speed": np.float32([1.5])}
    got = model.run(feeds)
    want = reference(feeds | {spectrum: got[spectrum]})
    assert not got[spectrum][:, :, [0, -1], 1].any()
    # The signal is the sine of phases in the thousands, which keeps few of their digits.
    assert relative_error(got[spectrum], want["own"]) <= 1e-2
    assert relative_error(got["waveform"], want["waveform"]) <= 1e-4
