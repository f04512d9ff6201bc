"""Each engine behind one signature: a model file and a number of threads give a function from feeds to outputs.

All compute at equal precision: float32 stays float32, and products of bytes do not saturate where there is a choice.
"""

import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

Arrays = dict[str, Any]
Runner = Callable[[Arrays], list[Any]]

# The peers report usage unless told not to. OpenVINO keeps quiet under CI.
os.environ |= {"CI": "true", "ORT_DISABLE_TELEMETRY": "1", "OPENBLAS_NUM_THREADS": "1"}


def redpoll(path: Path, threads: int) -> Runner:
    import redpoll

    model = redpoll.load(path, threads)
    return lambda feeds: list(model.run(feeds).values())


def onnx_runtime(path: Path, threads: int) -> Runner:
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads, settings.log_severity_level = threads, 4
    settings.add_session_config_entry("session.x64quantprecision", "1")
    session = onnxruntime.InferenceSession(path, settings)
    return lambda feeds: list(session.run(None, feeds))


def litert(path: Path, threads: int) -> Runner:
    from ai_edge_litert.interpreter import Interpreter

    interpreter = Interpreter(str(path), num_threads=threads)
    interpreter.allocate_tensors()
    places = {tensor["name"]: tensor["index"] for tensor in interpreter.get_input_details()}
    results = [tensor["index"] for tensor in interpreter.get_output_details()]

    def run(feeds: Arrays) -> list[Any]:
        for name, place in places.items():
            interpreter.set_tensor(place, feeds[name])
        interpreter.invoke()
        return [interpreter.get_tensor(place) for place in results]

    return run


def openvino(path: Path, threads: int) -> Runner:
    import openvino

    hints = {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": threads}
    request = openvino.Core().compile_model(path, "CPU", hints).create_infer_request()
    return lambda feeds: list(request.infer(feeds, share_inputs=True).values())


def mnn(path: Path, threads: int) -> Runner:
    import _tools  # MNN's converter, without the command around it that uploads logs.
    import MNN
    import redpoll

    manager = MNN.nn.create_runtime_manager(({"backend": 0, "numThread": threads, "precision": "high"},))
    names = [info.name for info in redpoll.load(path).outputs]
    with tempfile.TemporaryDirectory() as folder:
        file = str(path) if path.suffix == ".mnn" else f"{folder}/model.mnn"
        if path.suffix != ".mnn":
            _tools.mnnconvert(["", "-f", path.suffix[1:].upper(), "--modelFile", str(path), "--MNNModel", file])
        module = MNN.nn.load_module_from_file(file, [], names, runtime_manager=manager)
    declared = dict(zip(module.get_info()["inputNames"], module.get_info()["inputs"], strict=True))
    expr = MNN.expr

    def given(array: Any, like: Any) -> Any:
        array, kind = (array, expr.float) if array.dtype.kind == "f" else (array.astype(np.int32), expr.int)
        return expr.const(array, list(array.shape), expr.NHWC if like.data_format == expr.NHWC else expr.NCHW, kind)

    def run(feeds: Arrays, _outlives_the_module: Any = manager) -> list[Any]:
        results = module.forward([given(feeds[name], like) for name, like in declared.items()])
        plain = [expr.convert(y, expr.NCHW) if y.data_format == expr.NC4HW4 else y for y in results]
        return [y.read().copy() for y in plain]

    return run


ENGINES = {"Redpoll": redpoll, "ONNX Runtime": onnx_runtime, "LiteRT": litert, "OpenVINO": openvino, "MNN": mnn}

# The engines that open each format. The first is the format's own, which the others must agree with.
READERS = {
    ".onnx": ["ONNX Runtime", "Redpoll", "OpenVINO", "MNN"],
    ".tflite": ["LiteRT", "Redpoll", "OpenVINO", "MNN"],
    ".mnn": ["MNN", "Redpoll"],
}
