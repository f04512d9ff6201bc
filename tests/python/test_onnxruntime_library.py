"""libonnxruntime.so, as far as it can be tried without ONNX Runtime's headers. tests/onnxruntime has the rest."""

import ctypes
import os
import queue
import re
import subprocess
import sys
from ctypes import CFUNCTYPE, POINTER, c_size_t, c_void_p

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx_helpers import DIGITS, assert_close, noise, one_node, parse
from onnxruntime_helpers import (
    FAIL,
    INVALID_ARGUMENT,
    INVALID_PROTOBUF,
    KINDS,
    NOT_IMPLEMENTED,
    OURS,
    THEIRS,
    Session,
    StatusError,
    api_of,
)


@pytest.fixture
def api():
    return api_of(OURS)


def failure(action, *arguments):
    with pytest.raises(StatusError) as caught:
        action(*arguments)
    return caught.value.code, str(caught.value)


def slots_of(*kinds):
    return [name for name, kind in KINDS.items() if kind in kinds]


def in_a_process(code, **environment):
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)} | environment
    prelude = "from onnxruntime_helpers import *; from onnx_helpers import *\n"
    command = [sys.executable, "-c", prelude + code]
    return subprocess.run(command, env=environment, capture_output=True, text=True, check=True, timeout=120).stderr


def test_it_exports_two_functions_and_the_versions_of_all_releases():
    listing = subprocess.check_output(["nm", "--dynamic", "--defined-only", OURS], text=True)
    symbols = {name: kind for _, kind, name in map(str.split, listing.splitlines()) if not name.startswith("_")}
    functions = [name for name, kind in symbols.items() if kind != "A"]
    assert functions == ["OrtGetApiBase", "OrtSessionOptionsAppendExecutionProvider_CPU"]
    assert " _Z" not in listing
    assert {"VERS_1.11.0", "VERS_1.16.3", "VERS_1.28.2", "VERS_1.32.0"} <= symbols.keys()


def test_every_version_has_a_full_table(api):
    assert re.fullmatch(r"1\.32\.\d+", api.version)
    assert [version for version in range(40) if api.table_of(version)] == list(range(1, 33))
    assert all(api.slots.values()) and all(api_of(THEIRS).slots.values())


def test_what_is_not_served_says_so(api):
    for name in slots_of("REFUSED", "PROVIDER"):
        code, message = failure(getattr(api, name))
        assert code == (NOT_IMPLEMENTED if KINDS[name] == "REFUSED" else FAIL)
        assert message.startswith(f"{name}: ")
    assert not any(api.call(name, c_void_p, None) for name in slots_of("SILENT"))
    for name in slots_of("SUBTABLE"):
        code, message = failure(api.check, CFUNCTYPE(c_void_p)(api.call(name, POINTER(c_void_p))[80])())
        assert code == NOT_IMPLEMENTED and name in message


def test_null_arguments_are_errors(api):
    for name in set(slots_of("SERVED", "HINT")) - {"ReleaseAvailableProviders"}:
        assert failure(getattr(api, name), *[None] * 10)[0] == INVALID_ARGUMENT, name
    for name in slots_of("DIRECT", "RELEASE"):
        api.call(name, None, *[None] * 4)


def test_options_that_would_change_results_are_refused(api):
    options = api.make("CreateSessionOptions")
    for key in b"optimization.enable_gelu_approximation", b"session.never_heard_of", b"ep.context_enable":
        code, message = failure(api.AddSessionConfigEntry, options, key, b"1")
        assert code == NOT_IMPLEMENTED and key.decode() in message
    api.AddSessionConfigEntry(options, b"optimization.enable_gelu_approximation", b"0")
    assert failure(api.SetOptimizedModelFilePath, options, b"out.onnx")[0] == NOT_IMPLEMENTED
    api.SetOptimizedModelFilePath(options, b"")


def test_a_model_that_cannot_be_run_says_why():
    code, message = failure(Session, parse("g (float[1] x) => (float[1] y) { y = acme.Frob(x) }"))
    assert code == NOT_IMPLEMENTED and "acme.Frob" in message
    whole = DIGITS.read_bytes()
    assert {failure(Session, whole[:size])[0] for size in (100, 1000, len(whole) // 2)} == {INVALID_PROTOBUF}


def test_an_input_that_is_only_passed_on_is_still_needed():
    session = Session(parse("g (float[1] x, float[1] y) => (float[1] x, float[1] z) { z = Neg(y) }"))
    code, message = failure(session.run, {"y": noise(1)})
    assert code == FAIL and "'x' is missing" in message


def test_external_data_must_lie_in_the_folder_that_is_named(api, tmp_path):
    model = parse("g (float[4] x) => (float[4] y) { y = Add(x, w) }", w=noise(4))
    onnx.save(model, tmp_path / "model.onnx", save_as_external_data=True, location="weights", size_threshold=0)
    (tmp_path / "inner").mkdir()
    (tmp_path / "inner/weights").symlink_to(tmp_path / "weights")

    def open_from(folder):
        data, options = (tmp_path / "model.onnx").read_bytes(), api.make("CreateSessionOptions")
        api.AddSessionConfigEntry(options, b"session.model_external_initializers_file_folder_path", bytes(folder))
        return api.owned("Session", api.make("CreateSessionFromArray", api.env, data, len(data), options))

    assert api.get(c_size_t, "SessionGetInputCount", open_from(tmp_path)) == 1
    assert "leads out" in failure(open_from, tmp_path / "inner")[1]


def test_a_shape_that_varies_has_no_count(api):
    kind = api.make("SessionGetInputTypeInfo", (session := Session(DIGITS)).handle, 0)
    assert session.outputs == ["probabilities"]
    assert api.get(ctypes.c_int64, "GetTensorShapeElementCount", api.make("CastTypeInfoToTensorInfo", kind)) == -1


def test_the_log_shows_each_session_with_its_threads_and_each_failure():
    code = """
import contextlib
for threads in 1, 2: Session(DIGITS, threads)
with contextlib.suppress(StatusError): Session(b"")"""
    lines = [line for line in in_a_process(code, REDPOLL_LOG="1").splitlines() if line.startswith("redpoll: ")]
    counts = 1, min(2, len(os.sched_getaffinity(0)))
    assert lines[:2] == [f"redpoll: opened {DIGITS} with threads={count}" for count in counts]
    assert "empty" in lines[2]
    assert "redpoll" not in in_a_process(code)


def test_a_thread_count_of_one_starts_no_thread():
    in_a_process("""
import os
model = parse("g (float[N, N] x) => (float[N, N] y) { y = MatMul(x, x) }")
feeds, before = {"x": noise(512, 512)}, len(os.listdir("/proc/self/task"))
for threads in 1, 2:
    Session(model, threads).run(feeds)
    assert len(os.listdir("/proc/self/task")) - before == min(threads, len(os.sched_getaffinity(0))) - 1""")


def test_the_library_stays_when_it_is_closed():
    in_a_process("""
import _ctypes
_ctypes.dlclose(ctypes.CDLL(str(OURS))._handle)
assert str(OURS.resolve()) in Path("/proc/self/maps").read_text()""")


@pytest.mark.parametrize("name", ["int4", "uint4", "int2", "uint2", "float8_e8m0fnu", "bfloat16"])
def test_narrow_types_have_the_real_librarys_numbers_and_layout(name):
    x = np.array([[1, 1, 0], [0, 1, -1 if name.startswith("int") else 2], [1, 0, 1]])
    x = (2.0**x if "float" in name else x).astype(getattr(ml_dtypes, name))
    model, feeds = one_node("Cast", [x], opset=25, to=onnx.TensorProto.FLOAT)
    back = one_node("Cast", [x.astype(np.float32)], opset=25, to=onnx.helper.np_dtype_to_tensor_dtype(x.dtype))
    for library in OURS, THEIRS:
        assert Session(model, library=library).run(feeds)["y0"].tolist() == x.astype(np.float32).tolist()
        assert Session(back[0], library=library).run(back[1])["y0"].tobytes() == x.tobytes()


def test_memory_that_is_not_aligned():
    x, y = (np.zeros(25, np.uint8)[1:].view(np.float32) for _ in range(2))
    x[:] = range(6)
    Session(parse("g (float[N] x) => (float[N] y) { y = Neg(x) }")).run({"x": x}, y=y)
    assert y.tolist() == [0, -1, -2, -3, -4, -5]


def test_outputs_over_each_others_inputs():
    model = parse("g (float[3] a, float[3] b) => (float[3] x, float[3] y) { x = Identity(b) y = Identity(a) }")
    a, b = np.float32([1, 2, 3]), np.float32([4, 5, 6])
    Session(model).run({"a": a, "b": b}, x=a, y=b)
    assert (a.tolist(), b.tolist()) == ([4, 5, 6], [1, 2, 3])
    code, message = failure(lambda: Session(model).run({"a": a, "b": b}, x=a, y=a))
    assert code == INVALID_ARGUMENT and "overlaps" in message


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("batch", [1, 3])
def test_a_cache_that_is_both_past_and_present_is_updated_in_place(dtype, batch):
    """Its spare room holds NaN, which must neither be read nor be written."""
    angles = [function(np.outer(range(400), 0.3 ** np.arange(8))).astype(dtype) for function in (np.cos, np.sin)]
    caches = {library: np.full((2, batch, 2, 400, 16), np.nan, dtype) for library in (OURS, THEIRS)}
    sessions, total = {}, 0
    for tokens in [270, 1, 1] + [7, 1] * (batch == 1):
        total += tokens
        new = [noise(batch, tokens, width, dtype=dtype, seed=total + i) for i, width in enumerate((64, 32, 32))]
        results = []
        for library, (keys, values) in caches.items():
            inputs = [*new, keys, values, np.int32([total - 1] * batch), np.int32(total), *angles]
            options = {"num_heads": 4, "kv_num_heads": 2, "do_rotary": 1, "outputs": 3, "constants": (7, 8)}
            model, feeds = one_node("com.microsoft.GroupQueryAttention", inputs, **options)
            session = sessions[library] = sessions.get(library) or Session(model, library=library)
            results.append(session.run(feeds, y1=keys, y2=values)["y0"])
        tolerance = 1e-5 if dtype == np.float32 else 3e-3
        assert_close(*results, tolerance)
        assert_close(caches[OURS][..., :total, :], caches[THEIRS][..., :total, :], tolerance)
        assert np.isnan(caches[OURS][..., total:, :]).all()


def test_the_standard_operator_for_caches_updates_one_too():
    cache, token = noise(2, 3, 9, 4), noise(2, 3, 1, 4, seed=1)
    model, feeds = one_node("TensorScatter", [cache, token, np.int64([2, 8])], opset=24)
    want = Session(model, library=THEIRS).run(feeds)["y0"]
    Session(model).run(feeds, y0=cache)
    assert np.array_equal(cache, want)


def test_a_callback_may_release_its_session_while_other_runs_wait(api):
    session, results, all_started = Session(DIGITS, 1), queue.Queue(), queue.Queue()
    feeds = {"image": noise(1, 1, 8, 8)}
    want = session.run(feeds)["probabilities"]
    handle = api.make("CreateSession", api.env, bytes(DIGITS), None)

    @CFUNCTYPE(None, c_void_p, POINTER(c_void_p), c_size_t, c_void_p)
    def finish(is_first, outputs, count, status):
        if is_first:
            all_started.get()
            api.call("ReleaseSession", None, handle)
        results.put((count, status, api.read(api.owned("Value", c_void_p(outputs[0])))))

    runs = [session.arguments(feeds, {}) for _ in range(20)]
    for index, (arguments, _) in enumerate(runs):
        api.RunAsync(handle, *arguments[1:], finish, int(index == 0))
    all_started.put(True)
    for _ in runs:
        count, status, got = results.get(timeout=60)
        assert (count, status) == (1, None) and np.array_equal(got, want)
