"""ONNX's Fourier transforms, windows and mel filters."""

import numpy as np
from onnx import TensorProto
from onnx_helpers import onnx_runtime

from .onnx_general_trials import reference
from .onnx_layer_trials import float_type, layer_trial, spoil, with_weights_of_zero
from .trials import generates


def count(random, value):
    return np.array(value, random.pick(np.int32, np.int64))


def fourier_trial(random, operator, inputs, opset, attributes, peer=onnx_runtime):
    # In ONNX Runtime, a length that is no power of two costs float32 about three digits.
    tolerance = 4e-3 if inputs[0].itemsize == 2 else 2e-4
    return layer_trial(random, operator, inputs, opset, attributes, tolerance=tolerance, peer=peer)


@generates("onnx", "DFT")
def dft(random, operator, _):
    opset, shape = random.pick(17, 20), [*random.shape(2, 3, 1, 12), random.between(1, 2)]
    axis = random.pick(None, random.between(0, len(shape) - 2), random.between(-len(shape), -2))
    inputs = [spoil(random, random.array(shape, float_type(random, np.float64)), [np.nan])]
    inputs.append(random.pick(None, count(random, random.between(1, 16))))
    attributes = {"inverse": random.pick(None, 0, 1), "onesided": random.pick(None, 0, 1)}
    if opset == 17:
        attributes["axis"] = axis
    elif axis is not None:
        inputs.append(np.array(axis))
    # ONNX Runtime goes wrong where half a spectrum has to be cut or padded to the length.
    peer = reference if attributes["inverse"] and attributes["onesided"] and inputs[1] is not None else onnx_runtime
    return with_weights_of_zero(fourier_trial(random, operator, inputs, opset, attributes, peer))


@generates("onnx", "STFT")
def stft(random, operator, _):
    length, dtype = random.pick(1, 4, 5, 8, 20, 32), float_type(random, np.float64)
    shape = [random.between(1, 2), length + random.between(0, 30), *random.pick([], [1], [1], [2])]
    integer, window = random.pick(np.int32, np.int64), random.pick(None, random.array([length], dtype))
    inputs = [random.array(shape, dtype), np.array(random.between(1, 9), integer), window]
    inputs.append(np.array(length, integer) if window is None or random.chance() else None)
    return fourier_trial(random, operator, inputs, 17, {"onesided": random.pick(None, 0, 1)})


@generates("onnx", "BlackmanWindow", "HammingWindow", "HannWindow")
def window(random, operator, _):
    attributes = {"periodic": random.pick(None, 0, 1)}
    attributes["output_datatype"] = random.pick(None, TensorProto.FLOAT, TensorProto.DOUBLE)
    inputs = [count(random, random.pick(0, 1, 2, 7, 16, 400))]
    if operator == "HammingWindow" and random.chance():
        attributes |= {"alpha": random.pick(None, 0.6), "beta": random.pick(None, 0.3)}
        return layer_trial(random, operator, inputs, 29, attributes, peer=reference)
    return layer_trial(random, operator, inputs, 17, attributes)


@generates("onnx", "MelWeightMatrix")
def mel_weights(random, operator, _):
    rate, integer = random.pick(8000, 16000, 22050, 44100), random.pick(np.int32, np.int64)
    length = random.pick(15, 16, 255, 399, 400, 512)
    edges = [random.pick(0, 20, 125, 1000), rate * random.pick(0.5, 0.475, 0.25)]
    inputs = [*(np.array(n, integer) for n in (random.pick(1, 8, 40, 80), length, rate)), *np.float32(edges)]
    attributes = {"output_datatype": random.pick(None, TensorProto.FLOAT, TensorProto.DOUBLE)}
    return layer_trial(random, operator, inputs, 17, attributes)
