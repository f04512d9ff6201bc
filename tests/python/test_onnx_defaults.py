"""An initializer that is also an input is a default, which a run may replace."""

import numpy as np
import onnx
import pytest
import redpoll
import redpoll.compat.onnxruntime as ort
from onnx_helpers import assert_matches_onnx_runtime, noise, parse

X = noise(2, 4)


def model_with_defaults(columns=6):
    graph = f"""g (float[2, 4] x, float[4, {columns}] w, int64[2] shape, float spare) => (y) {{
        product = MatMul(x, w) y = Reshape(product, shape) }}"""
    return parse(graph, w=noise(4, columns), shape=[-1, 2], spare=np.float32(1))


def test_any_of_them_may_be_fed_and_left_out_again():
    w, shape = {"w": noise(4, 6, seed=1)}, {"shape": np.array([3, 4])}
    assert_matches_onnx_runtime(
        model_with_defaults(), *({"x": X, **more} for more in ({}, w, {}, shape, w | shape, w, {}))
    )


def test_they_are_no_inputs_but_are_checked_like_them():
    data = model_with_defaults().SerializeToString()
    model = redpoll.load(data)
    assert [info.name for info in model.inputs] == ["x"]
    assert [arg.name for arg in ort.InferenceSession(data).get_overridable_initializers()] == ["w", "shape"]
    np.testing.assert_array_equal(model.run(X)["y"], model.run({"x": X, "spare": np.float32(2)})["y"])
    with pytest.raises(redpoll.InputError, match=r"'w' must be float32\[4, 6\]"):
        model.run({"x": X, "w": noise(4, 5)})


def test_before_version_4_they_are_constants():
    model = model_with_defaults()
    model.ir_version = 3
    with pytest.raises(redpoll.InputError, match="no input 'w'"):
        redpoll.load(model.SerializeToString()).run({"x": X, "w": noise(4, 6)})


@pytest.mark.parametrize("columns", [6, 300_000])
def test_only_feeding_a_large_model_needs_its_file(tmp_path, columns):
    path = tmp_path / "model.onnx"
    onnx.save(model_with_defaults(columns), path)
    model = redpoll.load(path)
    assert model.run({"x": X, "shape": [1, -1]})["y"].shape == (1, 2 * columns)
    path.unlink()
    assert model.run(X)["y"].shape == (columns, 2)
    feeds = {"x": X, "w": np.zeros((4, columns), np.float32)}
    if columns == 6:
        assert not model.run(feeds)["y"].any()
    else:
        with pytest.raises(redpoll.InputError, match="has changed or is gone"):
            model.run(feeds)
