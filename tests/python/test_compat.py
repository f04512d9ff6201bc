"""The interfaces of other engines, each driven by one program that also runs on the original."""

import array
import queue
import subprocess
import sys
import threading
import tracemalloc

import numpy as np
import onnx
import onnxruntime
import pytest
import redpoll
import redpoll.backend
from onnx_helpers import DIGITS, assert_close, noise, parse
from redpoll.compat import onnxruntime as ort
from test_stopping import COUNT, FOREVER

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


BOTH = pytest.mark.parametrize("engine", [ort, onnxruntime])


@BOTH
def test_declared_shapes_are_kept(engine):
    graph = """g (float[s0, ?] x, int64[2] shape) => (float[rows, 4] y, int64[2, count] z, float[s0, 6] w,
                                                      float[?, ?] v) {
        y = Reshape(x, shape) z = NonZero(x) w = Concat<axis = 1>(x, x) v = Concat<axis = 0>(x, x) }"""
    session = engine.InferenceSession(parse(graph).SerializeToString())
    shapes = [arg.shape for arg in session.get_inputs() + session.get_outputs()]
    assert shapes == [["s0", None], [2], ["rows", 4], [2, "count"], ["s0", 6], [None, None]]


@BOTH
def test_values_and_bound_addresses(engine):
    value = engine.OrtValue.ortvalue_from_numpy(X)
    assert (value.data_ptr(), value.element_type(), value.tensor_size_in_bytes()) == (X.ctypes.data, 1, X.nbytes)
    assert value.has_value() and not value.is_tensor_sequence()
    for array_of in np.asarray, np.from_dlpack:
        assert_close(array_of(value), X)
    assert (
        engine.OrtValue.ortvalue_from_shape_and_type([2], onnx.TensorProto.BFLOAT16).data_type() == "tensor(bfloat16)"
    )

    session, y = engine.InferenceSession(onnx_model()), np.zeros_like(X)
    binding = session.io_binding()
    binding.bind_input("x", "cpu", 0, np.float32, X.shape, X.ctypes.data)
    binding.bind_ortvalue_input("k", engine.OrtValue.from_dlpack(np.array([1])))
    binding.bind_output("y", "cpu", 0, onnx.TensorProto.FLOAT, y.shape, y.ctypes.data)
    session.run_with_iobinding(binding)
    assert_close(y, np.exp(X))


@BOTH
def test_paths_callbacks_and_a_missing_input(engine):
    engine.preload_dlls(cuda=False, cudnn=False)
    assert engine.InferenceSession(DIGITS)._model_path == str(DIGITS)
    options, answers = engine.SessionOptions(), queue.Queue()
    options.intra_op_num_threads = 2
    session = engine.InferenceSession(onnx_model(), options)
    with pytest.raises(ValueError, match="'k'"):
        session.run(None, {"x": X})
    for k in np.array([4]), np.array([4, 5]):
        session.run_async(["j"], {"x": X, "k": k}, lambda *answer: answers.put(answer), "note")
        results, note, message = answers.get(timeout=600)
        assert ([j.tolist() for j in results], note, bool(message)) == (
            [[-4]] if len(k) == 1 else [],
            "note",
            len(k) > 1,
        )


def test_terminate_stops_a_run_and_can_be_taken_back():
    session, options = ort.InferenceSession(parse(COUNT).SerializeToString()), ort.RunOptions()
    threading.Timer(0.05, setattr, (options, "terminate", True)).start()
    for trips in FOREVER, 1:
        with pytest.raises(ort.Fail):
            session.run(None, {"trips": trips}, options)
    options.terminate = False
    assert session.run(None, {"trips": 3}, options) == [3]


@pytest.mark.parametrize(
    "action",
    [
        lambda: ort.SessionOptions().add_session_config_entry("optimization.enable_gelu_approximation", "1"),
        lambda: ort.SessionOptions().add_session_config_entry("session.never_heard_of", "1"),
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
