"""ONNX's general operators, at the values where an engine is easily wrong."""

import numpy as np
import pytest
import redpoll
from onnx import TensorProto
from onnx_helpers import assert_matches, assert_matches_onnx_runtime, noise, one_node, parse

f32 = np.float32
INFINITIES = f32([np.inf, -np.inf, np.nan, 1])


@pytest.mark.parametrize(
    ("operator", "inputs", "options"),
    [
        ("Range", [f32(0.1), f32(1.1), f32(0.1)], {}),
        ("Clip", [INFINITIES, f32(0)], {}),
        ("Clip", [INFINITIES], {"opset": 6, "max": 0.5}),
        ("Compress", [f32([1, 2]), [True, False, True]], {}),
        ("ReduceSum", [f32(2), [-1]], {}),
        ("Tile", [noise(2, 1, 2, 1, 1, 2, 1, 2), [2, 2, 1, 2, 2, 3, 2, 2]], {}),
        ("SplitToSequence", [noise(2, 3), 1], {"axis": 1, "keepdims": 0}),
        ("Concat", [noise(2, 3), noise(1, 3)], {"opset": 4, "axis": 0}),
        (
            "TfIdfVectorizer",
            [[7, 7, 8, 9]],
            {"mode": "TFIDF", "min_gram_length": 1, "max_gram_length": 1, "max_skip_count": 0, "ngram_counts": [0]}
            | {"pool_int64s": [7, 8, 9], "ngram_indexes": [1, 3, 0], "weights": [2.0, 3.0, 5.0]},
        ),
    ],
)
def test_as_in_onnx_runtime(operator, inputs, options):
    assert_matches_onnx_runtime(*one_node(operator, inputs, **options))


def test_a_loop_gives_its_body_the_trip_number_in_the_declared_shape():
    model = parse(
        """g (float[3, 2] x, int64 trips) => (float[] y) {
        y = Loop<body = b (int64[1] i, bool c) => (bool more, float[] row) {
            more = Identity(c) row = Gather(x, i) }>(trips, "") }"""
    )
    assert_matches_onnx_runtime(model, {"x": noise(3, 2), "trips": np.array(3)})


def test_floats_round_to_four_bits_and_are_zero_out_of_range():
    model = parse(f"g (float[n] x) => (int32[n] y) {{ z = Cast<to = {TensorProto.INT4}>(x) y = Cast<to = 6>(z) }}")
    x = f32([-9, -8, -2.5, -0.4, 0.6, 2.5, 7.4, 7.5, np.nan])
    assert_matches(model, lambda _: {"y": np.int32([0, -8, -3, 0, 1, 3, 7, 0, 0])}, {"x": x})


def test_a_floored_remainder_of_zero_has_the_sign_of_the_divisor():
    model, feeds = one_node("Mod", [f32([0, -4, 4]), f32([-2, 2, -2])], opset=28)
    assert np.signbit(redpoll.load(model.SerializeToString()).run(feeds)["y0"]).tolist() == [True, False, True]


def test_the_oldest_dropout_trains_unless_it_is_told_not_to():
    model, feeds = one_node("Dropout", [np.ones(9000, f32)], outputs=2, opset=6, ratio=0.75)
    y, kept = redpoll.load(model.SerializeToString()).run(feeds).values()
    assert np.array_equal(y, kept * 4) and 0.2 < kept.mean() < 0.3


@pytest.mark.parametrize(
    ("operator", "inputs", "options", "message"),
    [
        ("Pack", [np.uint8([8])], {"bits": 3}, "8 is no digit in base 8"),
        ("Pack", [np.uint8([1])], {"bits": 9}, "cannot have 9 bits"),
        ("Pack", [np.uint8([1])], {"radix": 2, "group_size": 2**62}, "do not fit an int64"),
        ("Pack", [np.uint8([1])], {"bits": 1, "output_type": 1}, "cannot be packed in float32"),
        ("Unpack", [np.uint8([243]), 5], {"radix": 3, "group_size": 5}, "more than 5 digits"),
        ("Unpack", [np.uint8([1]), 3], {"bits": 3}, "1 words do not hold 3 codes"),
        ("SwiGLU", [noise(2, 3), noise(3)], {}, "the gate has the shape"),
        ("GroupedMatMul", [noise(1, 2), noise(2, 2, 3), [[2]]], {}, "index 2 is out of range"),
        ("Concat", [noise(2, 1), noise(2)], {"axis": 0}, "cannot be joined"),
        ("Crop", [noise(1, 1, 3, 3)], {"border": [2, 0, 2, 0]}, "cannot be cropped"),
        ("ImageScaler", [noise(1, 3, 2, 2)], {"bias": [1.0]}, "1 biases are given for 3 channels"),
        ("Constant", [], {"value_int": 1, "value_float": 1.0}, "but 2 do"),
    ],
)
def test_what_has_no_meaning_is_refused(operator, inputs, options, message):
    model, feeds = one_node(operator, inputs, opset=29, **options)
    with pytest.raises((redpoll.ModelError, redpoll.InputError), match=message):
        redpoll.load(model.SerializeToString()).run(feeds)
