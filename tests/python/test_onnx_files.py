"""The forms that an ONNX file can take, and what is said of those that cannot be run."""

import contextlib
import shutil

import numpy as np
import onnx
import pytest
import redpoll
from onnx import helper, numpy_helper
from onnx_helpers import DIGITS, assert_close, load, noise, parse

ADD = "g (float[2, 3] x) => (float[2, 3] y) { y = Add(x, w) }"


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b"", "empty"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\n", "LFS"),
        (b"\n <!DOCTYPE html><html>", "HTML"),
        (b"PK\x03\x04archive", "zip"),
        (DIGITS.read_bytes()[:5000], "cut short"),
        (b"\xff" * 100, "no model"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_no_model_says_so(data, words):
    with pytest.raises(redpoll.ModelError, match=words):
        redpoll.load(data)


def test_unreadable_paths_raise_os_errors(tmp_path):
    with pytest.raises(FileNotFoundError):
        redpoll.load(tmp_path / "absent.onnx")
    with pytest.raises(IsADirectoryError):
        redpoll.load(tmp_path)


def test_damaged_files_give_typed_errors_or_run():
    original, generator, loaded = DIGITS.read_bytes(), np.random.default_rng(0), 0
    structure = np.r_[0:1200, len(original) - 200 : len(original)]
    for _ in range(400):
        data = np.frombuffer(original, np.uint8).copy()
        data[generator.choice(structure, 2)] = generator.integers(0, 256, 2)
        with contextlib.suppress(redpoll.Error):
            redpoll.load(data.tobytes(), memory_limit=1 << 26).run(noise(1, 1, 8, 8))
            loaded += 1
    assert 0 < loaded < 400


def test_everything_missing_is_listed_at_once():
    with pytest.raises(redpoll.UnsupportedError) as caught:
        load("""g (float[2] x, complex64[1] s, bool c) => (float[2] a, float[2] b, float[2] d, float[2] e) {
            a = If<then_branch = t () => (float[2] r) { r = acme.Frob(x) },
                   else_branch = e () => (float[2] r) { q = acme.Quux(x) r = Neg(q) }>(c)
            b = Relu<novel = 1>(x)
            d = Gelu<approximate = "pade">(x)
            e = ImageDecoder(s) }""")
    for words in ("acme.Frob", "acme.Quux", "novel of Relu", "'pade' in Gelu", "complex tensors", "ImageDecoder"):
        assert words in str(caught.value)


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("y = Neg(ghost)", "'ghost'"),
        ("a = Neg(y) y = Neg(a)", "own result"),
        ("y = Neg(x) y = Abs(x)", "two nodes"),
        ("[join] y = Concat<axis = 5>(x, x)", "Concat node 'join'.*axis 5"),
        ("y = Add(x)", "input 1"),
    ],
)
def test_invalid_graphs_are_explained(body, words):
    with pytest.raises(redpoll.ModelError, match=words):
        load(f"g (float[2] x) => (float[2] y) {{ {body} }}")


def test_nodes_out_of_order_and_future_versions_load():
    model = parse("g (float[1] x) => (float[1] y) { y = Abs(a) a = Neg(x) }", opset=99)
    model.ir_version = 99
    assert redpoll.load(model.SerializeToString()).run([3])["y"].tolist() == [3]


def test_repeated_size_names_are_only_hints():
    model = load("g (float[n] a, float[n] b) => (float[n] y) { y = Concat<axis = 0>(a, b) }")
    assert model.run({"a": [1], "b": [2, 3]})["y"].tolist() == [1, 2, 3]


@pytest.mark.parametrize("indices", [[1, 5], [[0, 1], [1, 2]]])
def test_sparse_initializers(indices):
    model = parse(ADD)
    values = numpy_helper.from_array(np.array([4, 9], np.float32), "w")
    model.graph.sparse_initializer.append(
        helper.make_sparse_tensor(values, numpy_helper.from_array(np.array(indices)), [2, 3])
    )
    assert redpoll.load(model.SerializeToString()).run(np.zeros((2, 3), np.float32))["y"].tolist() == [
        [0, 4, 0],
        [0, 0, 9],
    ]


def test_functions_nest_and_pass_attributes():
    model = load("""g (float[2] x) => (float[2] y) { a = acme.Twice<slope = 0.5>(x) y = acme.Twice(a) }
        <domain: "acme", opset_import: ["": 21]> Leak <slope> (v, low) => (r) {
            t = LeakyRelu<alpha: float = @slope>(v) r = Clip(t, low) }
        <domain: "acme", opset_import: ["acme": 1]> Twice <slope: float = 0.25> (v) => (r) {
            t = acme.Leak<slope: float = @slope>(v) r = acme.Leak<slope: float = @slope>(t) }""")
    assert model.run([-64, 1])["y"].tolist() == [-1, 1]


def test_a_function_that_calls_itself_is_refused():
    with pytest.raises(redpoll.LimitError, match="nest"):
        load(
            "g (float x) => (float y) { y = acme.F(x) }"
            '<domain: "acme", opset_import: ["acme": 1]> F (v) => (r) { r = acme.F(v) }'
        )


def save_with_external_data(folder, **entries):
    folder.mkdir(exist_ok=True)
    model = parse(ADD, w=noise(2, 3))
    onnx.save(model, folder / "model.onnx", save_as_external_data=True, location="weights", size_threshold=0)
    for entry in model.graph.initializer[0].external_data:
        entry.value = entries.get(entry.key, entry.value)
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    return folder / "model.onnx"


def assert_adds_the_weights(model):
    assert_close(model.run(np.zeros((2, 3), np.float32))["y"], noise(2, 3), 0)


def test_external_data_is_not_needed_after_loading(tmp_path):
    path = save_with_external_data(tmp_path / "model")
    model = redpoll.load(path)
    with pytest.raises(redpoll.ModelError, match="by its path"):
        redpoll.load(path.read_bytes())
    path.with_name("weights").write_bytes(b"short")
    assert_adds_the_weights(model)
    with pytest.raises(redpoll.ModelError, match=r"'w'.*24 bytes"):
        redpoll.load(path)


def test_external_data_beyond_four_gibibytes(tmp_path):
    path = save_with_external_data(tmp_path, offset=str(5 << 30))
    with path.with_name("weights").open("wb") as sparse:
        sparse.seek(5 << 30)
        sparse.write(noise(2, 3).tobytes())
    assert_adds_the_weights(redpoll.load(path))


def test_external_data_stays_in_the_models_folder(tmp_path):
    (tmp_path / "secret").write_bytes(bytes(24))
    for number, location in enumerate(["../secret", str(tmp_path / "secret"), "link"]):
        path = save_with_external_data(tmp_path / str(number), location=location)
        path.with_name("link").symlink_to(tmp_path / "secret")
        with pytest.raises(redpoll.ModelError, match="folder"):
            redpoll.load(path)


def test_external_data_in_a_download_cache_of_links(tmp_path):
    save_with_external_data(tmp_path / "snapshot")
    (tmp_path / "blobs").mkdir()
    for number, name in enumerate(["model.onnx", "weights"]):
        shutil.move(tmp_path / "snapshot" / name, tmp_path / "blobs" / str(number))
        (tmp_path / "snapshot" / name).symlink_to(f"../blobs/{number}")
    assert_adds_the_weights(redpoll.load(tmp_path / "snapshot/model.onnx"))
