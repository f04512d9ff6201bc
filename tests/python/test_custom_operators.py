"""The caller's own operators, in ONNX files. test_custom_operators_by_format.py has the other formats."""

import gc
import itertools
import pickle
import subprocess
import time
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
import redpoll
from onnx import helper
from onnx_helpers import COMMAND, assert_close, noise, parse
from redpoll import Operator

X = noise(3, 4)
FROB = "g (float[batch, 4] x) => (float[?, ?] y) { a = Relu(x) b = acme.Frob<gain = 3.0>(a) y = Neg(b) }"


def same_shape(inputs, attributes):
    return [inputs[0]]


def scaled(inputs, attributes):
    return inputs[0] * attributes.get("gain", 2)


def load(graph, shape_rule=same_shape, kernel=scaled, **initializers):
    model = parse(graph, **initializers) if isinstance(graph, str) else graph
    return redpoll.load(model.SerializeToString(), operators={"acme.Frob": Operator(shape_rule, kernel)})


def test_the_rule_runs_once_for_all_sizes():
    seen = []
    model = load(FROB, lambda inputs, _: seen.append(inputs[0].shape) or inputs)
    assert model.outputs[0].shape == ("batch", 4)
    for rows in 3, 0, 50, 1:
        assert_close(model.run(noise(rows, 4))["y"], noise(rows, 4).clip(0) * -3)
    assert seen == [("batch", 4)]


def test_extents_and_ranks_that_the_kernel_decides():
    graph = "g (float[batch, 4] x) => (float[?] y) { a = acme.Frob(x) y = Neg(a) }"
    model = load(graph, lambda *_: [("float32", [None])], lambda inputs, _: inputs[0][inputs[0] > 0])
    for x in X, -X, noise(9, 4), X * 0:
        assert_close(model.run(x)["y"], -x[x > 0])
    model = load(graph, lambda *_: [(np.float32, None)], lambda inputs, _: inputs[0].squeeze())
    for x in X, X[:1], X[:2]:
        assert_close(model.run(x)["y"], -x.squeeze())


def test_sizes_that_share_a_name_need_not_agree():
    graph = "g (float[n] a, float[n] b) => (float[n] y) { c = acme.Frob(a, b) y = Neg(c) }"
    model = load(graph, lambda inputs, _: [inputs[1]], lambda inputs, _: inputs[1])
    assert_close(model.run({"a": noise(2), "b": noise(5)})["y"], -noise(5))


def test_several_outputs_and_absent_operands():
    def rule(inputs, _):
        assert [x and x.shape for x in inputs] == [("batch", 4), None, (2,)]
        return [inputs[0], (np.int64, ()), inputs[2], (bool, [0])]

    def kernel(inputs, _):
        assert inputs[1] is None
        return inputs[0].T.T[::-1], np.int64(7), inputs[2] + 1, np.zeros(0, bool)

    graph = 'g (float[batch, 4] x) => (float[?, ?] y, float[2] z) { y, "", z = acme.Frob(x, "", w) }'
    results = load(graph, rule, kernel, w=np.float32([1, 2])).run(X)
    assert_close(results["y"], X[::-1])
    assert results["z"].tolist() == [2, 3]


def test_attributes_of_each_kind():
    plain = {"i": 0, "f": 0.5, "s": "grün\n", "e": "", "is": [1, 2], "fs": [0.25], "ss": ["a", "b"]}
    model, seen = parse("g (float[1] x) => (float[1] y) { y = acme.Frob(x) }"), []
    attributes = model.graph.node[0].attribute
    attributes.extend(helper.make_attribute(name, value) for name, value in plain.items())
    attributes.append(helper.make_attribute("none", [], attr_type=onnx.AttributeProto.FLOATS))
    attributes.append(helper.make_attribute("t", onnx.numpy_helper.from_array(X)))

    def note(inputs, given):
        seen.append(given)
        return inputs

    load(model, note, note).run([1])
    for given in seen:
        assert_close(given.pop("t"), X)
        assert repr(sorted(given.items())) == repr(sorted({**plain, "none": []}.items()))
    assert len(seen) == 2

    attributes.append(
        helper.make_attribute("body", parse("b () => (float c) { c = Constant<value_float=1.0>() }").graph)
    )
    with pytest.raises(redpoll.UnsupportedError, match="attribute body"):
        load(model)


def test_strings():
    model = load("g (string[n] x) => (string[n] y) { y = acme.Frob(x) }", kernel=lambda xs, _: xs[0].astype(str)[::-1])
    assert model.run(np.array(["a", "größe"]))["y"].tolist() == ["größe", "a"]


def test_in_subgraphs_and_functions():
    loop = """g (float[batch, 4] x, int64 n) => (float[batch, 4] y) {
      y = Loop(n, "", x) <body = b (int64 i, bool go, float[?, 4] v) => (bool go, float[?, 4] w) {
        w = If(go) <then_branch = t () => (float[?, 4] p) { p = acme.Twice<k = 3.0>(v) },
                    else_branch = e () => (float[?, 4] q) { q = Neg(v) }> }> }
      <domain: "acme", opset_import: ["": 21, "acme": 1]>
      Twice <k> (a) => (c) { b = acme.Frob<gain: float = @k>(a) c = acme.Frob(b) }"""
    assert_close(load(loop).run({"x": X, "n": 2})["y"], X * 36)


def test_after_a_rank_that_only_a_run_tells():
    graph = "g (float[?, ?] x) => (float[?] y) { a = Squeeze(x) b = acme.Frob(a) y = Neg(b) }"
    model = load(graph)
    for x in X, X[:1]:
        assert_close(model.run(x)["y"], x.squeeze() * -2)


def test_it_comes_before_redpolls_own_and_the_files():
    model = parse("""g (float[3, 4] x) => (float[3, 4] y) { a = Relu(x) y = acme.Frob(a) }
      <domain: "acme", opset_import: ["": 21]> Frob (a) => (b) { b = Neg(a) }""")
    operators = dict.fromkeys(["Relu", "acme.Frob", "unused"], Operator(same_shape, scaled))
    assert_close(redpoll.load(model.SerializeToString(), operators=operators).run(X)["y"], X * 4)


def test_with_an_initializer_that_is_fed():
    model = load("g (float[3, 4] x, float w) => (float[3, 4] y) { a = Mul(x, w) y = acme.Frob(a) }", w=np.float32(1))
    assert_close(model.run({"x": X, "w": 5.0})["y"], X * 10)


def test_constant_inputs_are_not_folded():
    count = itertools.count()
    model = load("g () => (float y) { y = acme.Frob(w) }", kernel=lambda xs, _: xs[0] + next(count), w=np.float32(1))
    assert [model.run({})["y"] for _ in range(3)] == [1, 2, 3]


def test_float16_stays_float16():
    def kernel(inputs, _):
        return (inputs[0].view(np.uint16) ^ np.uint16(0x8000)).view(np.float16)

    graph = "g (float16[batch, 4] x) => (float16[batch, 4] y) { a = Add(x, x) b = acme.Frob(a) y = Add(b, x) }"
    x = X.astype(np.float16)
    assert_close(load(graph, kernel=kernel).run(x)["y"], -x)


def test_a_kernel_may_keep_its_arrays_but_not_write_to_its_inputs():
    kept, scratch = [], np.zeros_like(X)

    def kernel(inputs, _):
        kept.append(inputs[0])
        scratch[:] = inputs[0]
        return scratch

    model = load("g (float[3, 4] x) => (float[3, 4] y) { a = Neg(x) y = acme.Frob(a) }", kernel=kernel)
    first, _ = model.run(X), model.run(X + 1)
    del model
    assert_close(first["y"], -X)
    assert_close(kept[0], -X)
    with pytest.raises(redpoll.InputError, match="read-only"):
        load(FROB, kernel=lambda inputs, _: inputs[0].fill(0)).run(X)


def test_threads_and_a_kernel_that_runs_a_model():
    inner = load(FROB)
    model = load(FROB, kernel=lambda inputs, _: inner.run(inputs[0])["y"])
    with ThreadPoolExecutor(4) as pool:
        for rows, results in enumerate(pool.map(lambda rows: model.run(noise(rows, 4)), range(40))):
            assert_close(results["y"], noise(rows, 4).clip(0) * 3)


def test_pickling():
    assert_close(pickle.loads(pickle.dumps(load(FROB))).run(X)["y"], X.clip(0) * -3)


def test_an_operator_that_holds_its_model_is_collected():
    class Owner:
        def __init__(self):
            self.model = redpoll.load(parse(FROB).SerializeToString(), operators={"acme.Frob": self})

        def shape_rule(self, inputs, attributes):
            return inputs

        def kernel(self, inputs, attributes):
            return inputs

    model = Owner().model
    gc.collect()
    assert_close(model.run(X)["y"], -X.clip(0))
    model = weakref.ref(model)
    gc.collect()
    assert model() is None


def test_an_exception_names_the_node_and_is_the_cause():
    original = KeyError("no luck")

    def fail(inputs, _):
        if inputs[0].shape[0] != 1:
            raise original
        return inputs

    with pytest.raises(redpoll.ModelError, match=r"acme.Frob node 'b': its shape rule failed: KeyError") as caught:
        load(FROB, shape_rule=fail)
    assert caught.value.__cause__ is original
    model = load(FROB, kernel=fail)
    with pytest.raises(redpoll.InputError, match=r"acme.Frob node 'b': its kernel failed: KeyError.*no luck") as caught:
        model.run(X)
    assert caught.value.__cause__ is original
    with pytest.raises(redpoll.InputError) as caught:
        model.run(X.T)
    assert caught.value.__cause__ is None
    assert_close(model.run(X[:1])["y"], -X[:1].clip(0))

    original = KeyboardInterrupt()
    with pytest.raises(KeyboardInterrupt):
        model.run(X)


@pytest.mark.parametrize(
    ("result", "words"),
    [
        (X.astype(np.float64), "the type is float32"),
        (X.ravel(), "the rank is 2"),
        (X[:2], "axis 0 has the extent 3"),
        (X[:, :2], "axis 1 has the extent 4"),
        ([X, X], "gave 2 outputs"),
        (None, "not None"),
        (X.astype(np.complex64), "no type complex64"),
    ],
)
def test_a_result_that_contradicts_the_rule(result, words):
    with pytest.raises(redpoll.InputError, match=f"node 'b'.*{words}"):
        load(FROB, kernel=lambda *_: result).run(X)


@pytest.mark.parametrize(
    ("promise", "words"),
    [
        ([], "gave 0 outputs"),
        ([(np.float32, ["batch" * 2, 4])], "'batchbatch', which no input has"),
        ([(np.float32, [-1, 4])], "the extent -1"),
        ([(np.float32, [1.5])], "TypeError"),
        ([(None, [1])], "a pair"),
        (None, "TypeError"),
    ],
)
def test_a_rule_that_makes_no_sense(promise, words):
    with pytest.raises(redpoll.ModelError, match=f"node 'b'.*{words}"):
        load(FROB, lambda *_: promise)


def test_a_timeout_stops_the_run_after_the_kernel():
    with pytest.raises(redpoll.LimitError):
        load(FROB, kernel=lambda inputs, _: time.sleep(0.05) or inputs).run(X, timeout=0.01)


def test_refusals():
    data = parse(FROB).SerializeToString()
    with pytest.raises(redpoll.UnsupportedError, match=r"operator acme.Frob\. .*'operators'.*custom-operators"):
        redpoll.load(data)
    with pytest.raises(redpoll.InputError, match="needs a shape_rule and a kernel"):
        redpoll.load(data, operators={"acme.Frob": scaled})
    with pytest.raises(redpoll.UnsupportedError, match="an input of"):
        load("g (seq(float[1]) x) => (float[1] y) { y = acme.Frob(x) }")


def test_from_c(tmp_path):
    model = parse('g (float[batch, 2] x) => (float[batch, 2] y) { y = acme.Scale<gain = 3.0>(x, "") }')
    helper.set_model_props(model, {"author": "me"})
    onnx.save(model, tmp_path / "model.onnx")
    subprocess.run([COMMAND.with_name("redpoll_c_operators_test"), tmp_path / "model.onnx"], check=True)
