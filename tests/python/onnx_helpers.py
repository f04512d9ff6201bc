"""Making small ONNX models, and running them every way."""

import os
import subprocess
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import redpoll
from onnx import helper, numpy_helper
from redpoll import _native

ROOT = Path(__file__).parent.parent.parent
DIGITS = ROOT / "examples/digits/digits.onnx"
COMMAND = ROOT / os.environ.get("REDPOLL_BUILD", "build") / "bin/redpoll"


def command(*arguments, status=0):
    result = subprocess.run([COMMAND, *arguments], capture_output=True, text=True, check=False)
    assert result.returncode == status, result.stderr
    return result.stderr if status else result.stdout


def parse(graph, opset=21, **initializers):
    """A model from ONNX's text format."""
    header = f'<ir_version: 10, opset_import: ["": {opset}, "com.microsoft": 1, "acme": 1]>'
    model = onnx.parser.parse_model(f"{header} {graph}")
    model.graph.initializer.extend(numpy_helper.from_array(np.asarray(x), name) for name, x in initializers.items())
    return model


def load(graph, opset=21, **initializers):
    return redpoll.load(parse(graph, opset, **initializers).SerializeToString())


def declared(name, array):
    shape = array.shape if array.ndim < 2 and array.dtype == np.int64 else [None] * array.ndim
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), shape)


def one_node(op, inputs, outputs=1, opset=21, constants=(), attributes=None, **more):
    """A model of one node, and its feeds. An input of None is left out; those at `constants` become initializers."""
    domain, _, name = op.rpartition(".")
    arrays = {f"x{i}": np.asarray(x) for i, x in enumerate(inputs) if x is not None}
    fixed = [numpy_helper.from_array(arrays.pop(f"x{i}"), f"x{i}") for i in constants if f"x{i}" in arrays]
    names = [f"y{i}" for i in range(outputs)] if isinstance(outputs, int) else outputs
    node = helper.make_node(
        name,
        ["" if x is None else f"x{i}" for i, x in enumerate(inputs)],
        names,
        domain=domain,
        **(attributes or {}),
        **more,
    )
    results = [helper.make_empty_tensor_value_info(name) for name in names if name]
    graph = helper.make_graph([node], "g", [declared(*item) for item in arrays.items()], results, fixed)
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid("com.microsoft", 1)]
    if domain == "ai.onnx.ml":
        opsets = [helper.make_opsetid("", 21), helper.make_opsetid(domain, opset)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10), arrays


def plain(data):
    """A session with no rewrites and no kernels."""
    return _native.Session(data, 1, 0, [], True, "", False)


def operators_of(source, feeds):
    """Those of the steps, which must all have kernels, by the same names on either backend."""
    steps = redpoll.load(source).profile(feeds)
    assert all(step.kernel != "plain" for step in steps)
    return [step.op.removeprefix("Fused") for step in steps if step.op != "Region"]


def onnx_runtime(source):
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.add_session_config_entry("session.x64quantprecision", "1")  # Or 8-bit products saturate on AVX2.
    session = onnxruntime.InferenceSession(source, options)
    return lambda feeds: dict(zip([o.name for o in session.get_outputs()], session.run(None, feeds), strict=True))


def noise(*shape, dtype=np.float32, seed=0):
    generator = np.random.default_rng([seed, *shape])
    if np.issubdtype(dtype, np.integer):
        return generator.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)
    return generator.standard_normal(shape).astype(dtype)


def relative_error(got, want):
    assert (got.dtype, got.shape) == (want.dtype, want.shape)
    got, want = got.astype(np.float64), want.astype(np.float64)
    return np.linalg.norm(got - want) / max(np.linalg.norm(want), 1e-30)


def assert_close(got, want, tolerance=1e-5, steps=0):
    """Floats within a share of the largest, and integers within `steps`."""
    if want is None or isinstance(want, list):
        assert type(got) is type(want)
        for got_item, want_item in zip(got or [], want or [], strict=True):
            assert_close(got_item, want_item, tolerance, steps)
        return
    if isinstance(want, dict):
        assert got.keys() == want.keys()
        return assert_close(np.array([got[key] for key in want]), np.array(list(want.values())), tolerance, steps)
    want = np.asarray(want)
    assert (got.dtype, got.shape) == (want.dtype, want.shape)
    if want.dtype == object:
        assert got.tolist() == want.tolist()
        return
    if want.dtype.kind in "biu":
        assert np.all(np.abs(got.astype(object) - want.astype(object)) <= steps), f"{got} != {want}"
        return
    got, want = got.astype(np.float64), want.astype(np.float64)
    largest = np.abs(want[np.isfinite(want)]).max(initial=0)
    np.testing.assert_allclose(got, want, rtol=0, atol=tolerance * max(largest, 0.1))


def assert_matches(model, reference, *all_feeds, **tolerances):
    """The optimised plan and the plain evaluation both give what `reference` does, on one loaded model each."""
    data = model.SerializeToString()
    engines = [redpoll.load(data), plain(data)]
    for feeds in all_feeds:
        want = reference(feeds)
        for engine in engines:
            got = engine.run(feeds)
            assert list(got) == list(want)
            for name in want:
                assert_close(got[name], want[name], **tolerances)


def assert_matches_onnx_runtime(model, *all_feeds, **tolerances):
    assert_matches(model, onnx_runtime(model.SerializeToString()), *all_feeds, **tolerances)
