"""String tensors and maps, through each interface. The generators test the operators."""

import gc
import json
import subprocess

import numpy as np
import onnx
import pytest
import redpoll
import redpoll.compat.onnxruntime as ort
from onnx import TensorProto, helper
from onnx_helpers import COMMAND, command, load, one_node, parse, plain

ECHO = "g (string[n] x) => (string[n] y) { y = Identity(x) }"
WORDS = ["größer", "", "a\0b", "🐦"]


def with_maps():
    model = parse("""g (string[n] words, float counts) => (string[n] doubled, float maps) {
        doubled = StringConcat(words, words)
        row = ai.onnx.ml.DictVectorizer<string_vocabulary = ["x", "y"]>(counts)
        maps = ai.onnx.ml.ZipMap<classlabels_strings = ["first", "second"]>(row) }""")
    model.opset_import.append(helper.make_opsetid("ai.onnx.ml", 1))
    entries = helper.make_map_type_proto(TensorProto.STRING, helper.make_tensor_type_proto(TensorProto.FLOAT, []))
    model.graph.input[1].type.CopyFrom(entries)
    model.graph.output[1].type.CopyFrom(helper.make_sequence_type_proto(entries))
    return model.SerializeToString()


@pytest.mark.parametrize(
    "given",
    [
        WORDS,
        np.array(WORDS, object),
        np.array(WORDS),
        np.array(WORDS[::-1])[::-1],
        np.array(WORDS, np.dtypes.StringDType()),
        np.char.encode(WORDS),
        [word.encode() for word in WORDS],
    ],
)
def test_every_form_of_strings_is_accepted(given):
    model = load(ECHO)
    assert model.inputs[0].dtype == object
    result = model.run(given)["y"]
    assert result.dtype == object and result.tolist() == WORDS


def test_bytes_that_are_no_text_survive():
    model = load(ECHO)
    (word,) = model.run(model.run([b"\xff\xc3"])["y"])["y"]
    assert word.encode(errors="surrogateescape") == b"\xff\xc3"
    with pytest.raises(redpoll.InputError, match=r"RegexFullMatch.*not UTF-8"):
        load('g (string[n] x) => (bool[n] y) { y = RegexFullMatch<pattern = "a">(x) }').run([word])


@pytest.mark.parametrize("given", [["a", None], ["a", float("nan")], np.zeros(2), [["a"], ["b", "c"]]])
def test_what_is_no_string_is_refused(given):
    with pytest.raises(redpoll.InputError, match="input 'x' must hold strings"):
        load(ECHO).run(given)


@pytest.mark.parametrize(
    "node", ["Add(x, x)", "Less(x, x)", "BitCast<to = 7>(x)", "ReduceMax(x)", "NonZero(x)", "BitCast<to = 8>(i)"]
)
def test_strings_are_no_numbers(node):
    with pytest.raises(redpoll.ModelError, match="string"):
        load(f"g (string[2] x, int64[2] i) => (y) {{ y = {node} }}", 26)


@pytest.mark.parametrize("word", ["", "twelve", "12 apples", "1e400", "+-1"])
def test_a_cast_refuses_what_is_no_number(word):
    with pytest.raises(redpoll.InputError, match="position 1 is no number"):
        load("g (string[n] x) => (float[n] y) { y = Cast<to = 1>(x) }").run(["1", word])


def test_strings_outlive_the_steps_and_the_model_that_made_them():
    data = parse(
        """g (string[1] x, int64 trips) => (last, all, joined, picked) {
        last, all = Loop<body = b (int64 i, bool c, string[1] s) => (bool d, string[1] t, string[1] u) {
            d = Identity(c) number = Cast<to = 8>(i) t = StringConcat(s, number) u = Slice(t, zero, one) }>(trips, , x)
        pieces = SplitToSequence(all)
        joined = ConcatFromSequence<axis = 1>(pieces)
        marks = Constant<value_strings = ["p", "q"]>()
        folded = Concat<axis = 0>(marks, marks)
        picked = Gather(folded, trips) }""",
        zero=[0],
        one=[1],
    ).SerializeToString()
    for make in redpoll.load, plain:
        results = make(data).run({"x": ["x" * 40], "trips": 3})
        gc.collect()
        steps = ["x" * 40 + digits for digits in ("0", "01", "012")]
        assert [array.tolist() for array in results.values()] == [steps[-1:], [[s] for s in steps], [steps], "q"]


def test_rows_of_strings_are_gathered_whole():
    model, feeds = one_node("Gather", [np.array([["a", "b"], ["c", "d"]], object), np.array([1])])
    assert redpoll.load(model.SerializeToString()).run(feeds)["y0"].tolist() == [["c", "d"]]


def test_a_pattern_is_matched_without_backtracking():
    model = load('g (string[n] x) => (bool[n] y) { y = RegexFullMatch<pattern = "(a|aa)*(a*)*b">(x) }')
    assert model.run(["a" * 5000, "a" * 5000 + "b"])["y"].tolist() == [False, True]
    with pytest.raises(redpoll.ModelError, match="regular expression is not valid"):
        load('g (string[n] x) => (bool[n] y) { y = RegexFullMatch<pattern = "(a">(x) }')


def test_a_long_match_can_be_stopped():
    model = load('g (string[n] x) => (bool[n] y) { y = RegexFullMatch<pattern = "[ab]*a[ab]{400}c">(x) }')
    with pytest.raises(redpoll.LimitError, match="timeout"):
        model.run(["a" * 10_000_000], timeout=0.2)


def test_strings_count_against_the_memory_limit():
    doubling = parse(
        """g (string[1] x) => (y) { y = Loop<body = b (int64 i, bool c, string[1] s) => (bool d, string[1] t) {
        d = Identity(c) t = StringConcat(s, s) }>(trips, , x) }""",
        trips=60,
    )
    with pytest.raises(redpoll.LimitError):
        redpoll.load(doubling.SerializeToString(), memory_limit=1 << 22).run(["x"])


def test_a_map_is_a_dict():
    model = redpoll.load(with_maps())
    assert [(info.dtype, info.key_dtype, info.is_sequence) for info in (model.inputs[1], model.outputs[1])] == [
        (np.float32, object, False),
        (np.float32, object, True),
    ]
    for counts, row in ({"y": 2, "z": 5.0}, [0, 2]), ({}, [0, 0]), ([{"x": np.float32(1)}], [1, 0]):
        assert model.run({"words": ["a"], "counts": counts})["maps"] == [{"first": row[0], "second": row[1]}]
    for counts in np.zeros(2, np.float32), {1: 2.0}, {"x": "y"}, {"x": [1.0, 2.0]}:
        with pytest.raises(redpoll.InputError, match="input 'counts'"):
            model.run({"words": ["a"], "counts": counts})


def test_onnx_runtimes_names_for_the_types():
    session = ort.InferenceSession(with_maps())
    assert [arg.type for arg in session.get_inputs()] == ["tensor(string)", "map(string,tensor(float))"]
    assert session.get_outputs()[1].type == "seq(map(string,tensor(float)))"


def test_the_c_api(tmp_path):
    (tmp_path / "model.onnx").write_bytes(with_maps())
    assert subprocess.call([COMMAND.with_name("redpoll_c_strings_test"), tmp_path / "model.onnx"]) == 0


@pytest.mark.parametrize("dtype", ["<U7", ">U7", "S9"])
@pytest.mark.parametrize("order", "CF")
def test_the_command_reads_and_writes_strings(tmp_path, dtype, order):
    onnx.save(parse("g (string[a, b] x) => (string[b, a] y) { y = Transpose(x) }"), tmp_path / "model.onnx")
    words = np.array([WORDS, ["a", "b", "c", "d"]])
    words = np.char.add(np.char.encode(words), b"\xff") if dtype == "S9" else words
    np.save(tmp_path / "x.npy", words.astype(dtype, order))
    report = json.loads(command("run", tmp_path / "model.onnx", tmp_path / "x.npy", "-o", tmp_path, "--json"))
    assert np.load(report["outputs"][0]["file"]).tolist() == words.T.tolist()


def test_the_command_verifies_a_model_of_strings_and_maps(tmp_path):
    (tmp_path / "model.onnx").write_bytes(with_maps())
    assert "sequence of maps from string to float32" in command("inspect", tmp_path / "model.onnx")
    assert "agree" in command("verify", tmp_path / "model.onnx")
