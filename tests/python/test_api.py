import json
import os
import pickle
import signal
import types
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import pytest
import redpoll
from onnx_helpers import DIGITS, assert_close, load, noise, parse

NEGATE = "g (float[a, b] x) => (float[a, b] y) { y = Neg(x) }"


def test_the_digits_model_is_accurate():
    samples = np.load(DIGITS.with_name("samples.npz"))
    guesses = redpoll.load(DIGITS).run(samples["images"])["probabilities"].argmax(axis=1)
    assert np.mean(guesses == samples["labels"]) > 0.97


def test_inputs_and_outputs_are_described():
    model = load(
        "g (float[n, 3] x, int64[] k, seq(bool) s) => (float[9] y, float[] z)"
        "{ y = Concat<axis=0>(x, x) z = Gather(x, k) }"
    )
    assert model.inputs == [
        redpoll.TensorInfo("x", np.dtype("float32"), ("n", 3)),
        redpoll.TensorInfo("k", np.dtype("int64"), None),
        redpoll.TensorInfo("s", np.dtype("bool"), None, is_sequence=True),
    ]
    assert [info.shape for info in model.outputs] == [("2*n", 3), None]


def test_any_array_is_read():
    model, x = load(NEGATE), noise(5, 7)
    unaligned = np.frombuffer(b"\0" + x.tobytes(), np.float32, offset=1).reshape(5, 7)
    for view in (x.T, x[::-1, ::2], np.broadcast_to(x[0], (3, 7)), x.astype(">f4"), unaligned, x[:0], x.tolist()):
        assert_close(model.run(types.MappingProxyType({"x": view}))["y"], -np.asarray(view, np.float32), 0)


def test_types_that_numpy_lacks_use_ml_dtypes():
    model = load("g (bfloat16[n] x) => (int4[n] y) { y = Cast<to=22>(x) }")
    y = model.run(np.array([-8, 7], ml_dtypes.bfloat16))["y"]
    assert (y.dtype, y.tolist()) == (ml_dtypes.int4, [-8, 7])


def test_results_belong_to_the_caller():
    model = load(
        "g (float[2] x) => (float[2] a, float[2] b, float[2] c, float[2] w)"
        "{ a = Identity(x) b = Neg(x) c = Identity(b) }",
        w=np.ones(2, np.float32),
    )
    x = np.ones(2, np.float32)
    for _ in range(2):
        results = model.run(x)
        for result, want in zip(results.values(), [1, -1, -1, 1], strict=True):
            assert result.tolist() == [want] * 2
            result[:] = 7
    assert x.tolist() == [1, 1]


def test_outputs_may_name_any_tensor_and_then_need_less():
    data = parse(
        "g (float[2] x, float[2] other) => (float[2] z) { y = Neg(x) z = acme.Frob(y, other) }"
    ).SerializeToString()
    model, x = redpoll.load(data, outputs=["y", "x"]), noise(2)
    assert [info.name for info in model.inputs] == ["x"]
    assert list(model.run({"x": x, "other": x})) == ["y", "x"]
    with pytest.raises(redpoll.InputError, match="'nothing'"):
        redpoll.load(data, outputs=["nothing"])


@pytest.mark.parametrize(
    ("feeds", "words"),
    [
        ({"y": noise(1, 1)}, "no input 'y'.*'x'"),
        ({}, "'x' is missing"),
        ({3: noise(1, 1)}, "name must be text"),
        (noise(3), r"float32\[a, b\].*float32\[3\]"),
        (noise(1, 1, dtype=np.float64), "float32.*float64"),
        (np.array([["a"]]), "<U1"),
        ([[1], [2, 3]], "no array"),
    ],
)
def test_bad_feeds_are_named_and_the_model_still_works(feeds, words):
    model = load(NEGATE)
    with pytest.raises(redpoll.InputError, match=words):
        model.run(feeds)
    assert model.run([[2]])["y"].tolist() == [[-2]]


def test_errors_inside_a_run_name_the_node():
    model = load("g (float[n] x, float[m] y, int64 i) => (float z) { [total] s = Add(x, y) [lookup] z = Gather(s, i) }")
    with pytest.raises(redpoll.InputError, match=r"Gather node 'lookup'.*917"):
        model.run({"x": noise(2), "y": noise(2), "i": 917})
    with pytest.raises(redpoll.InputError, match=r"Add node 'total'.*\[2\] and \[3\]"):
        model.run({"x": noise(2), "y": noise(3), "i": 0})
    with pytest.raises(redpoll.InputError, match="int64 cannot"):
        model.run({"x": noise(2), "y": noise(2), "i": 0.5})


def test_the_memory_limit_covers_loading_and_running_but_not_results_that_were_returned():
    with pytest.raises(redpoll.LimitError):
        redpoll.load(DIGITS, memory_limit=1000)
    data = parse("g (int64[1] s) => (float[n] y) { y = ConstantOfShape(s) }").SerializeToString()
    model = redpoll.load(data, memory_limit=1 << 20)
    with pytest.raises(redpoll.LimitError):
        model.run([1 << 19])
    assert sum(y.size for y in [model.run([1 << 17])["y"] for _ in range(8)]) == 1 << 20


def test_bfloat16_stays_close_and_survives_pickling():
    x = np.random.default_rng(0).random((3, 1, 8, 8), np.float32)
    model = redpoll.load(DIGITS, 1, "cpu", "bf16")
    got = model.run(x)["probabilities"]
    np.testing.assert_allclose(got, redpoll.load(DIGITS).run(x)["probabilities"], atol=0.03)
    assert np.array_equal(pickle.loads(pickle.dumps(model)).run(x)["probabilities"], got)


@pytest.mark.parametrize(
    ("name", "value", "error"),
    [
        ("device", "cuda", redpoll.UnsupportedError),
        ("device", "CPU0", redpoll.InputError),
        ("precision", "f16", redpoll.UnsupportedError),
        ("precision", "fast", redpoll.InputError),
    ],
)
def test_another_device_or_precision_is_refused_by_name(name, value, error):
    with pytest.raises(error, match=f"{name}.*{value}"):
        redpoll.load(DIGITS, **{name: value})


@pytest.mark.parametrize("options", [{"threads": 0}, {"threads": -1}, {"memory_limit": -5}, {"outputs": []}])
def test_bad_options_are_refused(options):
    with pytest.raises(redpoll.InputError):
        redpoll.load(DIGITS, **options)


def test_a_model_pickles_with_its_options(monkeypatch):
    monkeypatch.chdir(DIGITS.parent)
    images = noise(2, 1, 8, 8)
    models = [redpoll.load(DIGITS.name), redpoll.load(bytearray(DIGITS.read_bytes()), 1, outputs=["image"])]
    monkeypatch.chdir("/")
    for model in models:
        ((name, got),) = pickle.loads(pickle.dumps(model)).run(images).items()
        assert_close(got, model.run(images)[name], 0)
    assert type(pickle.loads(pickle.dumps(redpoll.InputError("x")))) is redpoll.InputError


def test_threads_and_a_forked_child_share_a_model():
    model = redpoll.load(DIGITS)
    batches = [noise(count, 1, 8, 8) for count in (1, 300, 40, 7)]
    expected = [model.run(batch)["probabilities"] for batch in batches]
    with ThreadPoolExecutor(4) as pool:
        for got, want in zip(pool.map(model.run, batches * 5), expected * 5, strict=True):
            assert_close(got["probabilities"], want)
    if (child := os.fork()) == 0:
        signal.alarm(60)
        os._exit(int(not np.allclose(model.run(batches[1])["probabilities"], expected[1], atol=1e-5)))
    assert os.waitpid(child, 0)[1] == 0


def test_a_profile_names_the_nodes_and_explains_what_was_not_fused():
    model = load(
        """g (float[] x) => (float[] y, float[] z) {
        ["a \\"quote"] p = MatMul(x, w) [shift] y = Add(p, b) [rectify] z = Relu(y) }""",
        w=noise(4, 3),
        b=noise(3),
    )
    profile = model.profile(noise(2, 4))
    _, product, activation = profile
    assert (product.nodes, product.shapes) == (['a "quote', "shift"], "[2, 4], [4, 3], [3] -> [2, 3]")
    assert activation.nodes == ["rectify"] and "output of the model" in activation.note
    assert product.seconds > 0 and product.share_of_ceiling > 0 and "rectify" in str(profile)
    assert json.loads(profile.chrome_trace())[1]["args"]["nodes"] == 'a "quote, shift'
