"""Values and sizes at which LiteRT's arithmetic shows, and operands that StableHLO's and custom operators refuse."""

import contextlib
from functools import partial

import numpy as np
import pytest
import redpoll
from flatbuffers import flexbuffers
from generated.tflite_indexing import combining
from generated.tflite_trials import KERNELS, Kind, packed
from numpy import float32, int8, int16, int32, int64, uint8
from onnx_helpers import assert_close, noise, plain
from tflite_helpers import Tensor, const, one_operator, quantized, result

EXTREMES = float32([-1.5, 17.9, 127.5, 256, -300, 7e4, 2**31, -3e9, 1e19, np.inf, -np.inf, np.nan])


def line(length, dtype=float32, **more):
    return Tensor(np.arange(length).astype(dtype).reshape(1, 1, -1, 1), **more)


def resized(name, x, length, **options):
    out = result(x.data.dtype, x.scale)
    return one_operator(name, [x, const([1, length])], out, **(options or {"alignCorners": False}))


nearest = partial(resized, "RESIZE_NEAREST_NEIGHBOR")
EXACT = {
    **{f"cast to {np.dtype(to)}": one_operator("CAST", [EXTREMES], to) for to in (uint8, int8, int16, int32, int64)},
    "range": one_operator("RANGE", [float32(0), const(1.0), const(0.01)]),
    "long range": one_operator("RANGE", [const(0.0), const(30.0), const(0.001)]),
    "nearest": nearest(line(14), 46),
    "nearest of centres": nearest(line(2), 47, halfPixelCenters=True),
    "nearest of bytes": nearest(line(200, uint8, scale=1), 1999),
    "offset from the end": one_operator("STRIDED_SLICE", [noise(6), const([-2]), const([2]), const([1])], offset=True),
    "fed 0 and -1": one_operator("RESHAPE", [noise(0, 2, 2), int32([0, -1])]),
    "constant 0 and -1": one_operator("RESHAPE", [noise(3, 0, 2), const([-1, 0])]),
    "int32 sums": one_operator("BATCH_MATMUL", [quantized(2, 9, zero=3), quantized(9, 2)], int32, adjX=False),
    "window too long": one_operator(
        "REDUCE_WINDOW", [noise(4), const(0.0), *map(const, int64([[5], [1], [1]]))], reduceFunction=1
    ),
    "no depth": one_operator("FULLY_CONNECTED", [noise(3, 0), noise(2, 0), None], keepNumDims=False),
    "int4 rows": one_operator("GATHER", [packed(noise(3, 4, dtype=int8) >> 4, 4), int32([2, 0])], int8, axis=0),
}
WITHIN_A_STEP = {
    "int32 to int16": one_operator("QUANTIZE", [Tensor(int32([7440876, -53644]), scale=1.5e-7)], result(int16, 1e-3)),
    "bilinear int16": resized("RESIZE_BILINEAR", quantized(1, 1, 51, 1, dtype=int16), 131),
}


@pytest.mark.parametrize("name", [*EXACT, *WITHIN_A_STEP])
def test_as_litert_computes(name):
    model = (EXACT | WITHIN_A_STEP)[name]
    (want,) = KERNELS(model)(model.main.feeds).values()
    for engine in redpoll.load(bytes(model)), plain(bytes(model)):
        assert_close(*engine.run(model.main.feeds).values(), want, tolerance=0, steps=int(name in WITHIN_A_STEP))


def with_body(model, name):
    combining(Kind(np.dtype(float32)), name)(model)
    return model


def scatter(body=None, updates=(2, 4), **changes):
    options = {"updateWindowDims": [1], "insertedWindowDims": [0], "scatterDimsToOperandDims": [0]}
    options |= {"indexVectorDim": 1, "updateComputationSubgraphIndex": 1} | changes
    return with_body(
        one_operator("STABLEHLO_SCATTER", [noise(6, 4), int32([[4], [1]]), noise(*updates)], **options), body
    )


def gather(**changes):
    options = {"offsetDims": [1], "collapsedSliceDims": [0], "startIndexMap": [0], "indexVectorDim": 1}
    return one_operator(
        "STABLEHLO_GATHER", [noise(6, 4), const([[4], [1]])], **options | {"sliceSizes": [1, 3]} | changes
    )


def reduce_window(**changes):
    options = {"windowDimensions": [2, 2], "padding": [1, 0, 0, 1], "bodySubgraphIndex": 1} | changes
    return with_body(one_operator("STABLEHLO_REDUCE_WINDOW", [noise(4, 4), const(0.0)], **options), "ADD")


def custom(name, inputs, **options):
    return one_operator(name, inputs, custom=flexbuffers.Dumps(options))


def spectrogram(**changes):
    return custom("AudioSpectrogram", [noise(40, 1)], **{"window_size": 16, "stride": 8} | changes)


def cepstrum(**changes):
    options = {"lower_frequency_limit": 20, "upper_frequency_limit": 4000, "filterbank_channel_count": 4}
    return custom("Mfcc", [noise(1, 2, 17) ** 2, const([16000])], **options | {"dct_coefficient_count": 3} | changes)


@pytest.mark.parametrize(
    ("model", "error", "words"),
    [
        (scatter("SQUARED_DIFFERENCE"), redpoll.UnsupportedError, "other than a sum"),
        (scatter(updates=(3, 4)), redpoll.ModelError, "do not fit indices"),
        (scatter(updates=(2, 5)), redpoll.ModelError, "do not fit data"),
        (scatter(scatterDimsToOperandDims=[2]), redpoll.ModelError, "axis 2"),
        (gather(startIndexMap=[0, 1]), redpoll.ModelError, "cannot address 2 axes"),
        (gather(offsetDims=[]), redpoll.ModelError, "axes of the windows"),
        (gather(sliceSizes=[1]), redpoll.ModelError, "1 sizes"),
        (reduce_window(windowStrides=[0, 1]), redpoll.ModelError, "stride 0"),
        (reduce_window(padding=[-9, 0, 0, 0]), redpoll.ModelError, "extent of -5"),
        (spectrogram(stride=0), redpoll.ModelError, "stride 0"),
        (cepstrum(upper_frequency_limit=9000), redpoll.ModelError, "no band from 20 to 9000"),
        (custom("aeq.hadamard_rotation", [noise(2, 6)], hadamard_size=6), redpoll.ModelError, "power of two"),
    ],
)
def test_refusals(model, error, words):
    with pytest.raises(error, match=words):
        redpoll.load(bytes(model))


def test_indices_may_lack_an_axis_for_their_tuples():
    options = {"offsetDims": [1], "collapsedSliceDims": [0], "startIndexMap": [0], "indexVectorDim": 1}
    model = one_operator("STABLEHLO_GATHER", [const(noise(6, 4)), int32([0, 0, 0])], sliceSizes=[1, 3], **options)
    assert np.array_equal(redpoll.load(bytes(model)).run(int32([4, -1, 9]))["t2"], noise(6, 4)[[4, 0, 5], :3])


def test_numeric_verify_fails_beyond_its_tolerance():
    inputs = [quantized(2, scale=0.5), noise(2)]
    model = redpoll.load(bytes(custom("NumericVerify", inputs, tolerance=1.0, log_if_failed=True)))
    assert model.run({"t0": int8([2, 4]), "t1": float32([1.25, 2])})["t2"].tolist() == [-0.25, 0]
    with pytest.raises(redpoll.InputError, match="1 quantized values differ"):
        model.run({"t0": int8([2, 4]), "t1": float32([1.25, 3])})


@pytest.mark.parametrize("make", [scatter, gather, reduce_window, spectrogram, cepstrum])
def test_damage_gives_typed_errors(make):
    model, generator, survivors = make(), np.random.default_rng(0), 0
    for _ in range(150):
        damaged = bytearray(bytes(model))
        damaged[generator.integers(8, len(damaged))] = generator.integers(256)
        with contextlib.suppress(redpoll.Error):
            redpoll.load(damaged, memory_limit=1 << 24).run(model.main.feeds)
            survivors += 1
    assert 0 < survivors < 150
