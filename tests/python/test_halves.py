"""A float16 model computes in float32, and rounds where its file says so."""

import numpy as np
import pytest
import redpoll
from numpy import float16, float32
from onnx_helpers import load, parse, plain
from tflite_helpers import Model


@pytest.mark.parametrize("engine", [redpoll.load, plain])
def test_a_square_may_leave_the_range_of_float16(engine):
    model = parse("g (float16[n] x) => (float16[n] square, float16[n] y) { square = Mul(x, x) y = Sqrt(square) }")
    results = engine(model.SerializeToString()).run({"x": float16([3, 300])})
    assert results["square"].tolist() == [9, np.inf]
    assert results["y"].tolist() == [3, 300]


def test_a_branch_computes_in_float32_too():
    model = load(
        """g (float16[n] x, bool c) => (float16[n] y) {
        y = If<then_branch = t () => (float16[n] a) { square = Mul(x, x) a = Sqrt(square) },
               else_branch = e () => (float16[n] a) { a = Neg(x) }>(c) }"""
    )
    assert model.run({"x": float16([300]), "c": np.array(True)})["y"].tolist() == [300]


@pytest.mark.parametrize(("to", "rounded"), [(10, [2048, np.inf]), (16, [2048, 99840])])
def test_a_pair_of_casts_rounds(to, rounded):
    model = load(f"g (float[n] x) => (float[n] y) {{ half = Cast<to = {to}>(x) y = Cast<to = 1>(half) }}")
    assert model.run(float32([2049, 1e5]))["y"].tolist() == rounded


def test_quantization_divides_in_its_stated_precision():
    model = load(
        "g (float[n] x) => (int16[n] y) { y = QuantizeLinear<precision = 10>(x, scale, zero) }",
        23,
        scale=float32(3),
        zero=np.int16(0),
    )
    assert model.run(float32([6148]))["y"].tolist() == [2050]


def test_tflite_rounds_at_a_cast_and_not_between_operators():
    model = Model()
    main = model.main
    half = main.op("CAST", [float32([0])], float16)
    main.returns(main.op("SQRT", [main.op("SQUARE", [half], float16)], float16))
    (y,) = redpoll.load(bytes(model)).run(float32([300.1])).values()
    assert y.tolist() == [300]
