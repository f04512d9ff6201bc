"""The custom operators that LiteRT ships for sound, for MediaPipe and for language models."""

import struct

import numpy as np
from ai_edge_litert import pywrap_genai_ops
from ai_edge_litert.interpreter import InterpreterWithCustomOps
from flatbuffers import flexbuffers
from tflite_helpers import Model, Tensor, const, result, runner

from .tflite_trials import DELEGATE, broadcastable, indices, model_trial, operator_trial
from .trials import generates


def with_language_operators(source):
    return runner(InterpreterWithCustomOps([pywrap_genai_ops.GenAIOpsRegisterer], model_content=source))


@generates("tflite", "custom.AudioSpectrogram")
def spectrogram(random, operator, folder):
    size = random.pick(2, 7, 16, 100, 480)
    options = {"window_size": size, "stride": random.between(1, size + 3), "magnitude_squared": random.chance()}
    samples = random.array(
        [max(size + options["stride"] * random.between(-1, 4) + random.between(-1, 1), 1), random.between(1, 2)]
    )
    return operator_trial(operator, [Tensor(samples)], result(), custom=flexbuffers.Dumps(options))


@generates("tflite", "custom.Mfcc")
def cepstrum(random, operator, folder):
    rate, filters = random.pick(8000, 16000, 22050, 44100), random.between(1, 40)
    options = {"lower_frequency_limit": random.pick(0, 20, 20.5, 300), "filterbank_channel_count": filters}
    options |= {
        "upper_frequency_limit": random.pick(3800.0, 4000, rate / 2),
        "dct_coefficient_count": random.between(1, filters),
    }
    power = random.array([random.between(1, 2), random.between(1, 3), random.pick(9, 65, 257, 513)]) ** 2
    power[0, 0] *= random.pick(0, 1, 1e-9)
    inputs = [Tensor(power), indices(random, random.pick(rate, [rate]))]
    return operator_trial(operator, inputs, result(), custom=flexbuffers.Dumps(options))


@generates("tflite", "custom.Convolution2DTransposeBias")
def transpose_conv(random, operator, folder):
    is_same, shape, strides = random.chance(), random.shape(4, 4), random.shape(2, 2, 1, 3)
    weights = random.array([random.between(1, 4), *random.shape(2, 2, 1, 4), shape[3]])
    extents = [
        (extent - 1) * stride + random.between(0, stride - 1) + (1 if is_same else taps)
        for extent, stride, taps in zip(shape[1:3], strides, weights.shape[1:3], strict=True)
    ]
    inputs = [Tensor(random.array(shape)), const(weights), const(random.array(weights.shape[:1]))]
    options = struct.pack("<3i", 2 - is_same, *strides[::-1])
    return operator_trial(
        operator, inputs, result(shape=(shape[0], *extents, len(weights))), peer=DELEGATE, custom=options
    )


@generates("tflite", "custom.MaxPoolingWithArgmax2D", "custom.MaxUnpooling2D")
def pooling_with_places(random, operator, folder):
    is_same = operator != "custom.MaxUnpooling2D" and random.chance()
    height, width = random.pick((2, 2), (3, 2), (1, 3), (4, 3))
    x = random.array([random.between(1, 2), random.between(4, 9), random.between(3, 9), random.pick(1, 3, 9)])
    counts = [
        (extent + (taps - 1) * is_same) // taps for extent, taps in zip(x.shape[1:3], (height, width), strict=True)
    ]
    options = struct.pack("<10i", 2 - is_same, width, height, width, height, *[0] * 5)
    model, pooled = Model(), result(shape=(len(x), *counts, x.shape[3]))
    outputs = model.main.op("MaxPoolingWithArgmax2D", [x], [pooled, pooled], custom=options)
    if operator == "custom.MaxUnpooling2D":
        whole = result(shape=(len(x), counts[0] * height, counts[1] * width, x.shape[3]))
        outputs = model.main.op("MaxUnpooling2D", outputs, [whole], custom=options)
    model.main.returns(*outputs)
    return model_trial(model, about=f"{x.shape} {height} {width} {is_same}", peer=DELEGATE, tolerance=0)


@generates("tflite", "custom.aeq.hadamard_rotation")
def hadamard(random, operator, folder):
    size = random.pick(1, 2, 16, 64, 256)
    x = random.array([*random.shape(1, 2, 1, 3), size * random.between(1, 3)])
    options = flexbuffers.Dumps({"hadamard_size": size, "random_binary_vector": [1] * size})
    return operator_trial(operator, [Tensor(x)], result(shape=x.shape), custom=options)


@generates("tflite", "custom.odml.scaled_dot_product_attention")
def attention(random, operator, folder):
    shared, size, (count, length) = random.between(1, 2), random.pick(4, 16), random.shape(2, 2, 1, 7)
    heads, batch = shared * random.between(1, 3), random.between(1, shared)
    inputs = [random.array([batch, count, heads, size]), *(random.array([batch, length, shared, size]) for _ in "kv")]
    rows = broadcastable(random, [batch, heads, count])
    inputs.append(random.array([1] * (3 - len(rows)) + rows + [length]))
    options = {name: np.float32(random.uniform(0.1, 2)).item() for name in ("scale", "logit_cap") if random.chance()}
    out = result(shape=inputs[0].shape)
    return operator_trial(operator, list(map(Tensor, inputs)), out, peer=DELEGATE, custom=flexbuffers.Dumps(options))


@generates("tflite", "custom.odml.update_external_kv_cache")
def cache_update(random, operator, folder):
    shape, count = (1, random.between(4, 9), *random.shape(2, 2)), random.between(1, 4)
    positions = random.between(0, shape[1] - count) + np.arange(count)
    positions[random.between(1, count) :] = 0
    caches, news = ([Tensor(random.array([1, length, *shape[2:]])) for _ in "kv"] for length in (shape[1], count))
    inputs = [*caches, indices(random, positions), *news]
    return operator_trial(operator, inputs, [result(shape=shape)] * 2, peer=with_language_operators)
