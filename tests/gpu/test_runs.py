"""What a run asks of the device, and what happens when the device fails."""

import copy
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import redpoll
from gguf_helpers import random_tokens, relative_error, write_model
from gpu_helpers import DEVICE, LAYER, WEIGHT_BYTES, WIDTH, in_process, l2_error, layers
from onnx_helpers import noise, parse


def assert_right(model, rows=3, source=None):
    x = noise(rows, WIDTH)
    assert l2_error(model.run(x)["y"], redpoll.load(source or layers()).run(x)["y"]) < 1e-5


@pytest.mark.parametrize(("precision", "share"), [("f32", 1), ("f16", 0.5)])
def test_weights_are_uploaded_once_and_a_run_copies_only_its_input_and_result(precision, share):
    LAYER.redpoll_copied_bytes()
    model = redpoll.load(layers(), device=DEVICE, precision=precision)
    assert LAYER.redpoll_copied_bytes() == WEIGHT_BYTES * share
    x = noise(5, WIDTH)
    model.run(x)
    assert LAYER.redpoll_copied_bytes() == 2 * x.nbytes
    model.run(x)
    assert LAYER.redpoll_copied_bytes() == 0  # It submits the commands that it has recorded.


@pytest.mark.parametrize(("between", "regions"), [("b = Softmax(a)", 1), ("b = Atan(a)", 2)])
def test_a_run_is_one_submission_for_each_region_and_compiles_nothing(between, regions):
    model = redpoll.load(layers(between), device=DEVICE)
    LAYER.redpoll_pipelines(), LAYER.redpoll_submissions()
    for rows in 1, 70, 4, 5, 300:
        assert_right(model, rows, layers(between))
        assert (LAYER.redpoll_submissions(), LAYER.redpoll_pipelines()) == (regions, 0)


def test_the_arena_is_used_again_along_a_chain_of_layers():
    steps = " ".join(f"x{i + 1} = Softmax(x{i})" for i in range(40))
    source = parse(f"g (float[1024, 256] x0) => (float[1024, 256] x40) {{ {steps} }}").SerializeToString()
    x = noise(1024, 256)
    model = redpoll.load(source, device=DEVICE, memory_limit=7 * x.nbytes)
    assert l2_error(model.run(x)["x40"], redpoll.load(source).run(x)["x40"]) < 1e-5


def test_running_out_of_device_memory_leaves_the_model_usable(monkeypatch):
    model = redpoll.load(layers(), device=DEVICE)
    assert_right(model)
    monkeypatch.setenv("REDPOLL_FAULTS", "least_limits no_memory")
    with pytest.raises(redpoll.LimitError, match="is out of memory"):
        model.run(np.zeros((100_000, WIDTH), np.float32))
    monkeypatch.undo()
    assert_right(model, 40)


def test_device_memory_counts_against_the_limit():
    model = redpoll.load(layers(), device=DEVICE, memory_limit=10 * WEIGHT_BYTES)
    with pytest.raises(redpoll.LimitError, match="memory limit"):
        model.run(noise(1000, WIDTH))
    assert_right(model)


def lose_the_device():
    model = redpoll.load(layers(), device=DEVICE)
    for faults in "lost", "":
        os.environ["REDPOLL_FAULTS"] = faults
        with pytest.raises(redpoll.UnsupportedError, match="was lost, so the model must be loaded again"):
            model.run(noise(2, WIDTH))
    assert_right(redpoll.load(layers(), device=DEVICE))
    print("recovered")


def test_a_lost_device_is_an_error_until_the_model_is_loaded_again():
    assert in_process(lose_the_device) == "recovered\n"


def pass_the_limit_of_a_binding():
    model = redpoll.load(layers(), device=DEVICE)
    with pytest.raises(redpoll.LimitError, match="lets a shader read"):
        model.run(noise(2000, WIDTH))
    assert_right(model)
    wide = parse("g (float[1, 256] x) => (float[1, 2000] y) { y = MatMul(x, w) }", w=noise(256, 2000))
    print(redpoll.load(wide.SerializeToString(), device=DEVICE).profile(noise(1, 256))[0].fallback)


def test_a_tensor_that_no_shader_could_read():
    assert "larger than this GPU" in in_process(pass_the_limit_of_a_binding, REDPOLL_FAULTS="small_bindings")


def ask_for_halves():
    assert_right(redpoll.load(layers(), device=DEVICE, precision="f16"))
    print("float32")


def test_a_device_without_halves_stores_floats():
    assert in_process(ask_for_halves, REDPOLL_FAULTS="no_halves") == "float32\n"


def test_a_run_that_is_stopped_leaves_the_model_usable():
    model = redpoll.load(layers(), device=DEVICE)
    with pytest.raises(redpoll.LimitError, match="time"):
        model.run(np.ones((30_000, WIDTH), np.float32), timeout=0.002)
    assert_right(model)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return write_model(tmp_path_factory.mktemp("language") / "model.gguf", context=4096)


def assert_decodes_alike(path, sequence, past, token, tolerance=2e-3):
    want = redpoll.LanguageModel(path).start().append([*past, token])
    assert relative_error(sequence.append([token]), want) < tolerance


# With quantized weights, activations are rounded to int8. A difference in the last bit may then become a whole step.
@pytest.mark.parametrize(("kind", "precision", "tolerance"), [("Q4_0", "f32", 3e-2), ("F32", "f16", 1e-2)])
def test_decoding_is_one_submission_and_leaves_the_cache_on_the_device(kind, precision, tolerance, tmp_path):
    path = write_model(tmp_path / "model.gguf", kind=kind, context=4096)
    tokens = random_tokens(140)
    sequence = redpoll.LanguageModel(path, device=DEVICE, precision=precision).start()
    sequence.append(tokens[:130])
    LAYER.redpoll_pipelines(), LAYER.redpoll_submissions(), LAYER.redpoll_copied_bytes()
    for i in range(130, 140):
        assert_decodes_alike(path, sequence, tokens[:i], tokens[i], tolerance)
        assert (LAYER.redpoll_submissions(), LAYER.redpoll_pipelines()) == (1, 0)
    assert LAYER.redpoll_copied_bytes() < 2000  # Those of one recording: a row, a table and the logits.


def test_copies_of_a_sequence_go_their_own_ways_on_several_threads(path):
    prefix = random_tokens(70)
    first = redpoll.LanguageModel(path, device=DEVICE).start()
    first.append(prefix)

    def go_on(sequence, seed):
        own = random_tokens(100 * seed, seed=seed)
        sequence.append(own)
        assert_decodes_alike(path, sequence, prefix + own, 7)

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(go_on, [copy.copy(first) for _ in range(3)], [1, 2, 3]))
    first.truncate(65)
    assert_decodes_alike(path, first, prefix[:65], 9)


def test_a_cache_that_cannot_grow_leaves_its_sequence_as_it_was(path):
    tokens = random_tokens(20)
    sequence = redpoll.LanguageModel(path, device=DEVICE, memory_limit=path.stat().st_size + 1_500_000).start()
    sequence.append(tokens)
    with pytest.raises(redpoll.LimitError):
        sequence.append(random_tokens(4000))
    assert len(sequence) == 20
    assert_decodes_alike(path, sequence, tokens, 3)
