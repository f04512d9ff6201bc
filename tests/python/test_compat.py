"""The interfaces of other engines, each driven by one program that also runs on the original."""

import array
import subprocess
import sys
import tracemalloc

import numpy as np
import onnx
import onnxruntime
import pytest
import redpoll
import redpoll.backend
from ai_edge_litert import interpreter as real_litert
from onnx_helpers import DIGITS, assert_close, noise, parse
from redpoll.compat import litert
from redpoll.compat import onnxruntime as ort
from tflite_helpers import Model, Tensor, one_operator, quantized, result

X = noise(2, 3)


def onnx_model():
    graph = "g (float[N, ?] x, int64[1] k) => (float[N, ?] y, int64[1] j) { y = Exp(x) j = Neg(k) }"
    model = parse(graph)
    model.producer_name, model.doc_string, model.model_version = "maker", "about\nit", 7
    onnx.helper.set_model_props(model, {"character": "a\n中\n"})
    return model.SerializeToString()


def onnx_program(engine):
    engine.disable_telemetry_events()
    options = engine.SessionOptions()
    options.intra_op_num_threads = 1
    options.graph_optimization_level = engine.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    session = engine.InferenceSession(onnx_model(), sess_options=options, providers=["CPUExecutionProvider"])
    meta = session.get_modelmeta()
    facts = [(arg.name, arg.type, arg.shape) for arg in session.get_inputs() + session.get_outputs()[1:]]
    facts += [meta.producer_name, meta.graph_name, meta.description, meta.version, meta.custom_metadata_map]

    arrays = session.run(None, {"x": X, "k": [4]}) + session.run(["j"], {"x": X, "k": [5]}, engine.RunOptions())
    binding, buffer = session.io_binding(), np.zeros_like(X)
    binding.bind_cpu_input("x", X)
    binding.bind_ortvalue_input("k", engine.OrtValue.ortvalue_from_numpy(np.array([6])))
    binding.bind_output("j")
    binding.bind_ortvalue_output("y", engine.OrtValue.ortvalue_from_numpy(buffer))
    session.run_with_iobinding(binding)
    return [*facts, session.get_providers()], [*arrays, *binding.copy_outputs_to_cpu(), buffer]


def test_a_program_for_onnx_runtime():
    (facts, arrays), (wanted_facts, wanted_arrays) = onnx_program(ort), onnx_program(onnxruntime)
    assert facts == wanted_facts
    assert_close(arrays, wanted_arrays)


@pytest.mark.parametrize(
    "action",
    [
        lambda: ort.SessionOptions().add_session_config_entry("optimization.enable_gelu_approximation", "1"),
        lambda: ort.SessionOptions().add_session_config_entry("never.heard.of", "1"),
        lambda: ort.SessionOptions().add_initializer("w", None),
        lambda: ort.SessionOptions().register_custom_ops_library("ops.so"),
        lambda: ort.InferenceSession(DIGITS, ort.SessionOptions(optimized_model_filepath="out.onnx")),
        lambda: ort.OrtValue.ortvalue_from_numpy(X, "cuda"),
        lambda: ort.set_seed(1),
    ],
)
def test_what_cannot_be_honoured_is_refused(action):
    with pytest.raises(redpoll.UnsupportedError):
        action()


def test_mistakes_and_absent_providers_are_reported():
    with pytest.warns(UserWarning, match="CUDA"):
        session = ort.InferenceSession(onnx_model(), providers=[("CUDAExecutionProvider", {})])
    with pytest.raises(ort.InvalidArgument, match="'z'"):
        session.run(["z"], {"x": X, "k": [1]})
    with pytest.raises(AttributeError):
        ort.SessionOptions().intra_op_threads = 2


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


@pytest.mark.parametrize("engine", [litert, real_litert])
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


def test_install_takes_the_original_names():
    program = """if True:
        import importlib.util, redpoll
        redpoll.compat.install()
        redpoll.compat.install()
        import onnxruntime, tflite_runtime.interpreter
        from ai_edge_litert.interpreter import Interpreter
        from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument
        assert importlib.util.find_spec("onnxruntime") and InvalidArgument is redpoll.InputError
        print(onnxruntime.InferenceSession.__module__, Interpreter.__module__)"""
    shown = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert shown.split() == ["redpoll.compat.onnxruntime", "redpoll.compat.litert"]
    with pytest.raises(RuntimeError, match="already imported"):
        redpoll.compat.install()


def test_the_onnx_backend():
    model = onnx.load_from_string(onnx_model())
    assert redpoll.backend.prepare(model).run([X, np.array([2])])["j"] == -2
    assert_close(redpoll.backend.run_model(model, {"k": [1], "x": X})[0], np.exp(X))
    assert_close(
        redpoll.backend.run_node(onnx.helper.make_node("Clip", ["a", "", "c"], ["y"]), [X, X[0, 0]])[0],
        X.clip(None, X[0, 0]),
    )
    assert redpoll.backend.is_compatible(model) and not redpoll.backend.supports_device("CUDA")
    assert not redpoll.backend.is_compatible(parse("g (float x) => (float y) { y = acme.One(x) }"))


class Foreign:
    """Speaks DLPack and nothing else."""

    def __init__(self, source):
        self.source = source

    def __dlpack__(self, **options):
        return self.source.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.source.__dlpack_device__()


@pytest.mark.parametrize("wrap", [Foreign, memoryview, lambda x: array.array("f", x)])
def test_foreign_tensors_are_not_copied(wrap):
    model = redpoll.load(parse("g (float[N] x) => (float[1] y) { y = ReduceMax(x) }").SerializeToString())
    x = noise(1 << 18)
    wrapped = wrap(x)
    tracemalloc.start()
    y = model.run(wrapped)["y"]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert y == x.max() and peak < x.nbytes / 8


def test_foreign_strides_types_and_bytes():
    model = redpoll.load(parse("g (float[?, ?] x) => (float[?, ?] y) { y = Identity(x) }").SerializeToString())
    assert_close(model.run(Foreign(X.T[::2]))["y"], X.T[::2])
    with pytest.raises(redpoll.InputError, match="int64"):
        model.run(Foreign(np.ones((2, 2), np.int64)))
    model = redpoll.load(parse("g (uint8[N] x) => (uint8[N] y) { y = Add(x, x) }").SerializeToString())
    assert model.run(b"\1\2")["y"].tolist() == [2, 4]
