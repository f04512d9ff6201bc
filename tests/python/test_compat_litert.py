"""LiteRT's interface, driven by programs that also run on the original."""

import pickle

import numpy as np
import pytest
from ai_edge_litert import interpreter as real_litert
from onnx_helpers import assert_close, noise
from redpoll.compat import litert
from test_tflite_state import accumulate, handle, with_variable
from tflite_helpers import Graph, Model, Tensor, const, one_operator, quantized, result, variable

X = noise(2, 3)
BOTH = pytest.mark.parametrize("engine", [litert, real_litert])


def tflite_model():
    model = Model()
    x = model.main.add(Tensor(X, signature=(-1, 3)))
    model.main.returns(model.main.op("EXP", [model.main.op("NEG", [x])]))
    model.sign("serve", model.main, {"in": x}, {"out": 2})
    return bytes(model)


def litert_program(engine):
    interpreter = engine.Interpreter(model_content=tflite_model(), experimental_preserve_all_tensors=True)
    found = [interpreter.get_input_details(), interpreter.get_signature_list()]
    interpreter.resize_tensor_input(0, [4, 3], strict=True)
    interpreter.allocate_tensors()
    found.append(interpreter.get_output_details()[0]["shape"])
    interpreter.set_tensor(0, noise(4, 3))
    interpreter.tensor(0)()[0] = 1
    interpreter.invoke()
    arrays = [interpreter.get_tensor(index) for index in (1, 2)]
    arrays.append(interpreter.get_signature_runner()(**{"in": noise(5, 3)})["out"])
    integers = bytes(one_operator("RELU", [quantized(3, scale=0.5, zero=2)], result(np.int8, 0.25, -128)))
    return [*found, engine.Interpreter(model_content=integers).get_input_details()], arrays


def test_a_program_for_litert():
    (facts, arrays), (wanted_facts, wanted_arrays) = litert_program(litert), litert_program(real_litert)
    np.testing.assert_equal(facts, wanted_facts)
    assert_close(arrays, wanted_arrays)


@BOTH
def test_litert_raises_the_same_errors(engine, tmp_path):
    interpreter = engine.Interpreter(model_content=tflite_model())
    with pytest.raises(RuntimeError):
        interpreter.invoke()
    with pytest.raises(RuntimeError):
        interpreter.resize_tensor_input(0, [2, 4], strict=True)
    interpreter.allocate_tensors()
    for action in (
        lambda: interpreter.set_tensor(0, X.astype(np.float64)),
        lambda: interpreter.set_tensor(0, X[:1]),
        lambda: interpreter.get_tensor(9),
        lambda: interpreter.get_signature_runner("absent"),
        lambda: engine.Interpreter(model_path=str(tmp_path / "absent")),
    ):
        with pytest.raises(ValueError):
            action()


@BOTH
def test_the_file_may_be_deleted_once_it_is_open(engine, tmp_path):
    (tmp_path / "model.tflite").write_bytes(tflite_model())
    interpreter = engine.Interpreter(tmp_path / "model.tflite")
    (tmp_path / "model.tflite").unlink()
    for each in [interpreter, pickle.loads(pickle.dumps(interpreter))] if engine is litert else [interpreter]:
        assert_close(each.get_signature_runner()(**{"in": X})["out"], np.exp(-X))


def opened(engine, model):
    resolver = engine.OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    interpreter = engine.Interpreter(model_content=bytes(model), experimental_op_resolver_type=resolver)
    interpreter.allocate_tensors()
    return interpreter


def invoke(interpreter, x):
    index = interpreter.get_input_details()[0]["index"]
    interpreter.resize_tensor_input(index, x.shape)
    interpreter.allocate_tensors()
    interpreter.set_tensor(index, x)
    interpreter.invoke()
    return interpreter.get_tensor(interpreter.get_output_details()[0]["index"])


@BOTH
def test_resource_variables_outlast_resizes_and_resets_and_signatures_share_them(engine):
    model = with_variable([10.0])
    adding, reading, setting = model.main, Graph(model), Graph(model)
    x = adding.add(noise(1))
    adding.returns(accumulate(adding, handle(adding), adding.op("SUM", [x, const([0])], keepDims=True)))
    for graph in reading, setting:
        graph.op("CALL_ONCE", [], [], initSubgraphIndex=1)
    reading.returns(reading.op("NEG", [reading.op("READ_VARIABLE", [handle(reading)])]))
    given = setting.add(noise(1))
    setting.op("ASSIGN_VARIABLE", [handle(setting), given], [])
    setting.returns(setting.op("NEG", [given]))
    for name, graph, inputs in ("add", adding, {"x": x}), ("read", reading, {}), ("set", setting, {"x": given}):
        model.sign(name, graph, inputs, {"y": graph.stored.outputs[0]})

    interpreter = opened(engine, model)

    def call(name, **inputs):
        return interpreter.get_signature_runner(name)(**inputs)["y"]

    seen = [call("read"), invoke(interpreter, np.float32([1])), invoke(interpreter, np.float32([1, 2])), call("read")]
    interpreter.reset_all_variables()
    seen += [call("add", x=np.float32([1, 1, 1])), call("set", x=np.float32([5])), invoke(interpreter, np.float32([1]))]
    assert np.concatenate(seen).tolist() == [-10, 11, 14, -14, 17, -5, 6]
    assert interpreter.num_subgraphs() == 4 and interpreter.get_tensor_details(3)[given]["name"] == f"t{given}"


@BOTH
def test_the_state_of_a_layer_is_reset(engine):
    inputs = [noise(1, 2), const(noise(3, 2)), const(noise(3, 3)), const(noise(3)), variable(1, 3)]
    interpreter = opened(engine, one_operator("RNN", inputs, fusedActivationFunction=4))
    first, second = invoke(interpreter, noise(1, 2)), invoke(interpreter, noise(1, 2))
    interpreter.reset_all_variables()
    assert np.array_equal(invoke(interpreter, noise(1, 2)), first) and not np.allclose(first, second)


@BOTH
def test_any_resize_that_can_run_does_and_any_other_fails_at_once(engine):
    interpreter = opened(engine, one_operator("ADD", [X, const(np.float32([[1], [2]]))], fusedActivationFunction=0))
    for x in noise(2, 7), noise(4, 2, 1), X:
        assert_close(invoke(interpreter, x), x + np.float32([[1], [2]]))
    interpreter.resize_tensor_input(0, [3, 3])
    with pytest.raises(RuntimeError):
        interpreter.allocate_tensors()
    assert invoke(interpreter, X).shape == X.shape


@BOTH
def test_a_resize_holds_although_zeros_cannot_be_run(engine):
    interpreter = opened(engine, one_operator("FLOOR_DIV", [const([12]), np.int32([1])], np.int32))
    assert invoke(interpreter, np.int32([2, 3])).tolist() == [6, 4]


def test_operators_and_constants_can_be_looked_at():
    model = one_operator("FULLY_CONNECTED", [X, const(noise(4, 3)), None], fusedActivationFunction=0)
    ours, theirs = (
        [each._get_ops_details(), each.get_tensor(1)] for each in (opened(litert, model), opened(real_litert, model))
    )
    np.testing.assert_equal(ours, theirs)
