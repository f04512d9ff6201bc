"""How the names, attributes and operands of TFLite's and MNN's custom operators reach the caller's own."""

import struct
from concurrent.futures import ThreadPoolExecutor

import mnn_helpers as mnn
import numpy as np
import pytest
import redpoll
import tflite_helpers as tflite
from flatbuffers import flexbuffers
from onnx_helpers import assert_close, noise, parse

X = noise(3, 4)


class Doubling:
    def shape_rule(self, inputs, attributes):
        self.inputs = inputs
        return [(np.float32, inputs[0].shape)]

    def kernel(self, inputs, attributes):
        self.attributes = {key: x.tobytes() if isinstance(x, np.ndarray) else x for key, x in attributes.items()}
        return inputs[0] * np.float32(2)


def attributes_seen(source, feeds):
    model = redpoll.load(source, operators={"Frob": (frob := Doubling())})
    assert_close(next(iter(model.run(feeds).values())), X * 2)
    return frob.attributes


def test_tflite_options_as_a_map():
    options = {"i": -3, "f": 0.1, "b": True, "s": "text", "is": [1, 2], "fs": [1, 0.5], "ss": ["a"], "raw": b"\0\1"}
    model = tflite.one_operator("Frob", [X], custom=flexbuffers.Dumps(options))
    assert attributes_seen(bytes(model), X) == options


def test_tflite_options_with_a_typed_vector():
    builder = flexbuffers.Builder()
    with builder.Map():
        builder.TypedVectorFromElements("sizes", [3, 500])
        builder.FixedTypedVectorFromElements("pair", [0.5, 1.5])
    model = tflite.one_operator("Frob", [X], custom=builder.Finish())
    assert attributes_seen(bytes(model), X) == {"sizes": [3, 500], "pair": [0.5, 1.5]}


@pytest.mark.parametrize(
    "options", [struct.pack("<if", 7, 0.5), b"\1", flexbuffers.Dumps([1]), flexbuffers.Dumps({"a": {"b": 1}}), None]
)
def test_tflite_options_of_any_other_form(options):
    model = tflite.one_operator("Frob", [X], custom=options)
    assert attributes_seen(bytes(model), X) == ({"options": options} if options else {})


def test_tflite_quantized_and_absent_operands():
    x = tflite.Tensor(np.int8([1, 2, 3]), scale=0.5, zero=1)
    data = bytes(tflite.one_operator("Frob", [x, None], tflite.result(np.int8, 2.0, 10)))
    frob = Doubling()
    assert redpoll.load(data, operators={"Frob": frob}).run(x.data)["t1"].tolist() == [11, 12, 13]
    assert (frob.inputs[0].quantization.scales, frob.inputs[1]) == ((0.5,), None)
    with pytest.raises(redpoll.ModelError, match="float32 is declared as int32"):
        redpoll.load(bytes(tflite.one_operator("Frob", [X], np.int32)), operators={"Frob": frob})


def test_tflite_in_a_subgraph_at_any_size():
    model = tflite.Model()
    branch = tflite.Graph(model)
    branch.returns(branch.op("Frob", [X], tflite.result(shape=X.shape)))
    branches = {"thenSubgraphIndex": branch.number, "elseSubgraphIndex": branch.number}
    chosen = model.main.op(
        "IF", [np.array([True]), tflite.Tensor(X, signature=(-1, 4))], tflite.result(shape=X.shape), **branches
    )
    model.main.returns(chosen)
    loaded = redpoll.load(bytes(model), operators={"Frob": Doubling()})
    for x in X, noise(7, 4):
        assert_close(loaded.run({"t0": [True], "t1": x})["t2"], x * 2)


def test_tflite_inputs_stay_resizable():
    model = redpoll.load(bytes(tflite.one_operator("Frob", [X])), operators={"Frob": Doubling()})
    assert_close(model.run(noise(7, 4))["t1"], noise(7, 4) * 2)


def test_tflite_runs_with_state_take_turns_without_the_gil():
    model = tflite.Model()
    main = model.main
    handle = main.op("VAR_HANDLE", [], tflite.result("RESOURCE"), sharedName="last")
    main.op("ASSIGN_VARIABLE", [handle, main.op("Frob", [X])], [])
    main.returns(main.op("READ_VARIABLE", [handle], tflite.result(shape=X.shape)))
    loaded = redpoll.load(bytes(model), operators={"Frob": Doubling()})
    with ThreadPoolExecutor(4) as pool:
        for step, results in enumerate(pool.map(lambda step: loaded.run(X + step), range(40))):
            assert_close(next(iter(results.values())), (X + step) * 2)


@pytest.mark.parametrize("kind", ["Extra", "Plugin"])
def test_mnn_attributes(kind, tmp_path):
    stored = {
        "i": {"i": 5},
        "zero": {"f": 0.0},
        "f": {"f": 0.5},
        "b": {"b": True},
        "s": {"s": "text"},
        "is": {"list": {"i": [1, 2]}},
        "fs": {"list": {"f": [0.25]}},
        "ss": {"list": {"s": ["a"]}},
        "t": {"tensor": mnn.blob(X)},
    }
    want = {"i": 5, "zero": 0, "f": 0.5, "b": 1, "s": "text", "is": [1, 2], "fs": [0.25], "ss": ["a"], "t": X.tobytes()}
    fields = {"type": "Frob", "attr": [{"key": key, **value} for key, value in stored.items()]}
    if kind == "Extra":
        fields["info"], want["options"] = [1, 2], b"\1\2"
    path, feeds = mnn.Case(kind, [X], kind, fields).write(tmp_path)
    assert attributes_seen(path, feeds) == want
    with pytest.raises(redpoll.UnsupportedError, match=rf"{kind} 'Frob'\. .*'operators'"):
        redpoll.load(path)


def test_mnn_from_its_converter(tmp_path):
    graph = 'g (float[n, 4] x) => (float[n, 4] y) { y = acme.Frob<i = 2, f = 0.5, s = "a", fs = [1.5]>(x) }'
    path = mnn.from_onnx(tmp_path, parse(graph, opset=17), "--allowCustomOp")
    assert attributes_seen(path, X).items() >= {"i": 2, "f": 0.5, "s": "a", "fs": [1.5]}.items()


def test_only_a_custom_operator_of_tflite_points_to_the_option():
    with pytest.raises(redpoll.UnsupportedError, match=r"custom operator Frob\. .*'operators'"):
        redpoll.load(bytes(tflite.one_operator("Frob", [X])))
    with pytest.raises(redpoll.UnsupportedError, match=r"operator DELEGATE$"):
        redpoll.load(bytes(tflite.one_operator("DELEGATE", [X])), operators={"DELEGATE": Doubling()})
