"""`compat.install()` beside the originals. Each program runs in a process of its own."""

import subprocess
import sys
import textwrap

import numpy as np
import onnx
import pytest
from onnx_helpers import noise, parse
from tflite_helpers import const, one_operator

START = """
import sys, warnings, numpy as np, pytest, redpoll
caught = warnings.catch_warnings(record=True).__enter__()
warnings.simplefilter("always", RuntimeWarning)
def is_loaded():
    return "/onnxruntime/" in open("/proc/self/maps").read()
"""


@pytest.fixture
def python(tmp_path):
    models = {
        "product": parse("g (float[n, 64] x) => (float[n, 64] y) { y = MatMul(x, w) }", w=noise(64, 64)),
        "refused": parse("g (float[1, 2, 2, 3] x) => (float[] y) { y = com.microsoft.nchwc.ReorderInput(x) }"),
    }
    models["refused"].opset_import.add(domain="com.microsoft.nchwc", version=1)
    models["refused"].graph.input[0].type.tensor_type.shape.dim[1].dim_value = 16
    for name, model in models.items():
        onnx.save(model, tmp_path / f"{name}.onnx")

    def run(program):
        subprocess.run([sys.executable, "-c", START + textwrap.dedent(program)], cwd=tmp_path, check=True, timeout=600)

    return run


def test_the_rest_of_the_originals_is_in_reach_and_is_loaded_only_when_needed(python):
    python("""
        redpoll.compat.install()
        import importlib.resources, onnxruntime as ort
        from onnxruntime.capi._pybind_state import Fail, SessionOptions
        x = np.ones((2, 64), np.float32)
        (want,) = ort.InferenceSession("product.onnx", SessionOptions()).run(None, {"x": x})
        assert not is_loaded() and (importlib.resources.files(ort) / "LICENSE").is_file()

        import onnxruntime.capi.onnxruntime_validation, onnxruntime.datasets, onnxruntime.transformers.float16
        from onnxruntime.quantization import CalibrationDataReader, quantize_static
        class Reader(CalibrationDataReader):
            samples = iter([{"x": x}])
            def get_next(self):
                return next(self.samples, None)
        quantize_static("product.onnx", "quantized.onnx", Reader())
        assert np.allclose(ort.InferenceSession("quantized.onnx").run(None, {"x": x})[0], want, atol=0.5)

        assert ort.OrtDevice.make("cpu", 0).device_id() == 0 and is_loaded()
        assert ort.__version__ == importlib.import_module("importlib.metadata").version("onnxruntime")
        assert sys.modules["onnxruntime"] is ort and ort.InferenceSession.__module__.startswith("redpoll")
        assert not hasattr(ort, "nonsense")
        options = ort.SessionOptions()
        options.optimized_model_filepath = "optimized.onnx"
        ort.InferenceSession("product.onnx", options)
        assert np.allclose(ort.InferenceSession("optimized.onnx").run(None, {"x": x})[0], want)
        with pytest.raises(redpoll.UnsupportedError):
            ort.InferenceSession("refused.onnx")

        from ai_edge_litert import schema_py_generated
        from ai_edge_litert.interpreter import Interpreter, InterpreterWithCustomOps
        assert Interpreter.__module__.startswith("redpoll")""")


def test_the_originals_need_not_be_installed(python):
    python("""
        import redpoll.compat.litert, redpoll.compat.onnxruntime
        sys.path[:] = [folder for folder in sys.path if "site-packages" not in folder]
        redpoll.compat.install(fallback=True)
        import onnxruntime as ort, onnxruntime.capi.onnxruntime_pybind11_state, ai_edge_litert.interpreter
        assert ort.InferenceSession("product.onnx").get_inputs() and ort.__version__ and not hasattr(ort, "OrtDevice")
        with pytest.raises(redpoll.UnsupportedError):
            ort.InferenceSession("refused.onnx")
        with pytest.raises(ImportError):
            import onnxruntime.quantization""")


def test_a_refused_onnx_model_falls_back_after_one_warning(python):
    python("""
        redpoll.compat.install(fallback=True)
        import onnxruntime as ort
        from onnxruntime.capi.onnxruntime_pybind11_state import Fail, InvalidArgument, InvalidProtobuf
        ort.disable_telemetry_events()
        ort.InferenceSession("product.onnx")
        assert not caught and not is_loaded()

        session, x = ort.InferenceSession("refused.onnx"), np.ones((1, 16, 2, 3), np.float32)
        binding = session.io_binding()
        binding.bind_ortvalue_input("x", ort.OrtValue.ortvalue_from_numpy(x))
        binding.bind_output("y")
        session.run_with_iobinding(binding, ort.RunOptions())
        assert binding.copy_outputs_to_cpu()[0].sum() == session.run(None, {"x": x})[0].sum() == x.size
        assert session.get_inputs()[0].shape == [1, 16, 2, 3]
        with pytest.raises(InvalidArgument):
            session.run(None, {"x": x[0]})
        with pytest.raises(Fail, match="terminate"):
            session.run(None, {"x": x}, ort.RunOptions(terminate=True))
        with pytest.raises(InvalidProtobuf):
            ort.InferenceSession(b"no model")
        (warning,) = caught
        assert warning.filename == "<string>" and "nchwc" in str(warning.message)""")


def test_refused_options_fall_back_too(python):
    python("""
        redpoll.compat.install(fallback=True)
        import onnxruntime as ort
        options, x = ort.SessionOptions(), np.ones((1, 64), np.float32)
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.add_initializer("w", ort.OrtValue.ortvalue_from_numpy(np.eye(64, dtype=np.float32)))
        assert np.array_equal(ort.InferenceSession("product.onnx", options).run(None, {"x": x})[0], x)

        session, late = ort.InferenceSession("product.onnx"), ort.RunOptions()
        late.add_run_config_entry("session.never_heard_of", "1")
        assert np.allclose(session.run(None, {"x": x}), session.run(None, {"x": x}, late), atol=1e-4)
        session.run(None, {"x": x}, late)
        first, second = (str(warning.message) for warning in caught)
        assert "initializers" in first and "session.never_heard_of" in second""")


def test_a_refused_tflite_model_falls_back_after_one_warning(python, tmp_path):
    model = one_operator("RESHAPE", [np.ones(2, np.complex64), const([1, 2])], np.complex64)
    (tmp_path / "refused.tflite").write_bytes(bytes(model))
    python("""
        redpoll.compat.install()
        from ai_edge_litert.interpreter import Interpreter
        with pytest.raises(ValueError, match="complex"):
            Interpreter("refused.tflite")
        redpoll.compat.install(fallback=True)
        interpreter = Interpreter("refused.tflite")
        interpreter.allocate_tensors()
        interpreter.set_tensor(0, np.complex64([1j, 2]))
        interpreter.invoke()
        assert interpreter.get_tensor(interpreter.get_output_details()[0]["index"]).tolist() == [[1j, 2]]
        (warning,) = caught
        assert warning.filename == "<string>" and "complex" in str(warning.message)""")
