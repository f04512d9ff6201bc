"""With `mmap=True`, weights are read where the file has them."""

import ctypes
import pickle
from pathlib import Path

import numpy as np
import onnx
import pytest
import redpoll
from mnn_helpers import from_onnx
from onnx_helpers import COMMAND, assert_close, noise, parse
from tflite_helpers import const, one_operator

TABLE, COLUMNS, ROWS = noise(300, 200), noise(200, 700), noise(130, 700)
LAYERS = """g (int64[n] tokens) => (float[n, 130] y, float[n, 300] tied) {
    x = Gather(table, tokens) product = MatMul(x, columns) scaled = Mul(product, half)
    y = Gemm<transB = 1>(scaled, rows) turned = Transpose(table) tied = MatMul(x, turned) }"""


def is_mapped(path):
    return str(path) in Path("/proc/self/maps").read_text()


def zero_out(path, array):
    """A model that reads the file in place sees this. Programs must not do it."""
    with open(path, "r+b") as file:
        file.seek(file.read().index(array.tobytes()))
        file.write(bytes(array.nbytes))


@pytest.fixture
def layers(tmp_path):
    model = parse(LAYERS, table=TABLE, columns=COLUMNS, rows=ROWS, half=np.float32(0.5))
    onnx.save(model, tmp_path / "model.onnx", save_as_external_data=True, location="weights")
    return tmp_path / "model.onnx"


@pytest.mark.parametrize("count", [1, 3, 50])
def test_the_results_are_the_same(layers, count):
    got, want = (redpoll.load(layers, mmap=maps).run(np.arange(count)) for maps in (True, False))
    assert_close(list(got.values()), list(want.values()))


@pytest.mark.parametrize("array", [TABLE, COLUMNS, ROWS])
def test_tables_and_the_weights_of_products_are_not_copied(layers, array):
    mapped, copied = pickle.loads(pickle.dumps(redpoll.load(layers, mmap=True))), redpoll.load(layers)
    zero_out(layers.with_name("weights"), array)
    assert not mapped.run(np.arange(9))["y"].any() and copied.run(np.arange(9))["y"].all()


def test_the_mapping_ends_with_the_model_and_counts_as_memory(layers):
    model = redpoll.load(layers, mmap=True, outputs=["rows"])
    rows = model.run({})["rows"]
    assert is_mapped(layers.with_name("weights"))
    del model
    rows *= 2
    assert not is_mapped(layers.with_name("weights")) and np.array_equal(rows, 2 * ROWS)
    with pytest.raises(redpoll.LimitError, match="memory limit"):
        redpoll.load(layers, mmap=True, memory_limit=1 << 20)


def test_the_c_interface(layers):
    library = ctypes.CDLL(COMMAND.parent.parent / "lib/libredpoll.so")
    options, model = ctypes.c_void_p(), ctypes.c_void_p()
    assert library.redpoll_options_create(ctypes.byref(options)) == library.redpoll_options_set_mmap(options, 1) == 0
    assert library.redpoll_model_load(bytes(layers), options, ctypes.byref(model)) == 0
    assert is_mapped(layers.with_name("weights"))
    library.redpoll_model_free(model)
    library.redpoll_options_free(options)


def test_weights_within_an_onnx_file_stay_only_if_they_are_aligned(tmp_path):
    stays = []
    for shift in range(4):
        model = parse("g (int64[n] i) => (float[n, 200] y) { y = Gather(table, i) }", table=TABLE)
        model.doc_string, path = "." * (1 + shift), tmp_path / f"{shift}.onnx"
        onnx.save(model, path)
        loaded = redpoll.load(path, mmap=True)
        assert np.array_equal(loaded.run([7])["y"], TABLE[[7]])
        stays.append(is_mapped(path))
    assert sum(stays) == 1


def test_tflite_and_mnn_files_and_bytes(tmp_path):
    tflite, x = tmp_path / "model.tflite", noise(9, 700)
    tflite.write_bytes(bytes(one_operator("FULLY_CONNECTED", [x, const(ROWS), None], fusedActivationFunction=0)))
    mnn = from_onnx(tmp_path, parse("g (int32[2] i) => (float[2, 200] y) { y = Gather(table, i) }", 13, table=TABLE))
    for path, feeds, array, want in (tflite, x, ROWS, x @ ROWS.T), (mnn, [4, 5], TABLE, TABLE[4:6]):
        mapped, from_bytes = redpoll.load(path, mmap=True), redpoll.load(Path(path).read_bytes(), mmap=True)
        assert_close(list(mapped.run(feeds).values()), [want])
        zero_out(path, array)
        assert_close(list(mapped.run(feeds).values()), [0 * want])
        assert_close(list(from_bytes.run(feeds).values()), [want])
