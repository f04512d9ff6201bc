"""Whole MNN graphs: what the converter makes of ONNX models, subgraphs, input sizes, and files that are refused."""

import contextlib

import numpy as np
import pytest
import redpoll
from mnn_helpers import assert_matches, blob, declare, from_json, from_onnx, graph, op
from onnx_helpers import assert_close, noise, onnx_runtime, parse

X = noise(2, 3)


def constant(index, array):
    return op("Const", [], [index], "Blob", **blob(array))


def binary(name, x, y, result):
    return op("BinaryOp", [x, y], [result], "BinaryOp", opType=name)


def assert_converts(folder, model, *all_feeds, flags=(), tolerance=1e-4):
    path = from_onnx(folder, model, *flags)
    assert_matches(path, onnx_runtime(model.SerializeToString()), *all_feeds, tolerance=tolerance)
    return path


def any_size(model):
    for declared in [*model.graph.input, *model.graph.output]:
        declared.type.tensor_type.ClearField("shape")
    return onnx_runtime(model.SerializeToString())


def block():
    return parse(
        """g (float[1, 3, 16, 16] x) => (float[1, 5] y) {
            a = Conv <pads = [1, 1, 1, 1]> (x, first, bias)
            b = Clip(a, zero, six)
            c = Conv <group = 8, pads = [1, 1, 1, 1]> (b, depthwise, bias)
            d = Add(c, b)
            e = MaxPool <kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1]> (d)
            f = GlobalAveragePool(e)
            g = Flatten(f)
            y = Gemm <transB = 1> (g, last)
        }""",
        opset=17,
        first=noise(8, 3, 3, 3),
        depthwise=noise(8, 1, 3, 3),
        last=noise(5, 8),
        bias=noise(8),
        zero=np.float32(0),
        six=np.float32(6),
    )


def encoder():
    return parse(
        """g (int64[1, T] ids) => (float[1, T, 16] y) {
            x = Gather(table, ids)
            p = MatMul(x, w)
            q = Add(p, bias)
            h = Reshape(q, heads)
            k = Transpose <perm = [0, 2, 3, 1]> (h)
            v = Transpose <perm = [0, 2, 1, 3]> (h)
            s = MatMul(v, k)
            a = Softmax(s)
            c = MatMul(a, v)
            t = Transpose <perm = [0, 2, 1, 3]> (c)
            m = Reshape(t, merged)
            o = MatMul(m, w2)
            e = Tanh(o)
            r = Add(e, x)
            y = LayerNormalization(r, bias, bias)
        }""",
        opset=17,
        table=noise(20, 16),
        w=noise(16, 16) / 4,
        w2=noise(16, 16, seed=1) / 4,
        bias=noise(16),
        heads=[0, 0, 2, 8],
        merged=[0, 0, 16],
    )


@pytest.mark.parametrize("flags", [[], ["--keepInputFormat=0"], ["--optimizeLevel", "2"]])
def test_a_placeholder_size_gives_way_to_any_other(flags, tmp_path):
    model = block()
    path = from_onnx(tmp_path, model, *flags)
    assert redpoll.load(path).inputs[0].shape == ("batch@1", 3, "height@16", "width@16")
    assert_matches(path, any_size(model), {"x": noise(1, 3, 16, 16)}, {"x": noise(2, 3, 9, 23)})


def test_a_size_that_the_graph_cannot_run_is_refused(tmp_path):
    model = parse("g (float[2, 3] x) => (float[6] y) { y = Reshape(x, shape) }", opset=17, shape=[6])
    loaded = redpoll.load(from_onnx(tmp_path, model))
    assert loaded.run(noise(3, 2))["y"].shape == (6,)
    with pytest.raises(redpoll.InputError, match="Reshape"):
        loaded.run(noise(2, 4))


def test_a_transformer_at_several_lengths(tmp_path):
    assert_converts(tmp_path, encoder(), *({"ids": np.arange(length)[None] - 2} for length in (7, 1, 12)))


@pytest.mark.parametrize("model", [block, encoder])
def test_the_converters_layouts_and_decompositions_leave_no_work(model, tmp_path):
    def work(source):
        steps = redpoll.load(source)._session.steps()
        return sorted(step.replace("Conv", "MatMul") for step in steps if step not in ("Shape", "Chain"))

    assert work(from_onnx(tmp_path, model())) == work(model().SerializeToString())


@pytest.mark.parametrize(
    ("model", "feeds"), [(block, {"x": noise(1, 3, 16, 16)}), (encoder, {"ids": np.arange(6)[None]})]
)
def test_fixed_shapes_with_regions_and_commands(model, feeds, tmp_path):
    ((name, array),) = feeds.items()
    (tmp_path / "sizes").write_text(
        f"input_size = 1\ninput_names = {name}\ninput_dims = {'x'.join(map(str, array.shape))}\n"
    )
    path = assert_converts(
        tmp_path, model(), feeds, flags=["--saveStaticModel", "--inputConfigFile", str(tmp_path / "sizes")]
    )
    assert redpoll.load(path).inputs[0].shape == array.shape


def test_commands_that_read_what_earlier_trips_wrote(tmp_path):
    def view(offset):
        return {"offset": offset, "stride": [0, 0, 1]}

    copy = {"op": {"type": "UnaryOp"}, "size": [1, 1, 3], "indexes": [1, 0], "view": [view(0), view(0)]}
    add = {"op": {"type": "BinaryOp", "main_type": "BinaryOp", "main": {}}, "size": [1, 1, 3], "indexes": [1, 1, 0]}
    add |= {"view": [view(3), view(0), view(3)], "steps": [3, 3, 3], "iterIndexes": [-1, -1, -1]}
    fields = {"tensorNumber": 2, "inputIndexes": [0], "outputIndexes": [1], "loopNumber": 3, "parallel": False}
    fields |= {"commands": [add], "initCommand": [copy], "extraTensorInfos": [{"blob": {"dims": [4, 3]}, "index": 1}]}
    path = from_json(tmp_path, graph([declare(0, noise(4, 3)), op("While", [0], [1], "LoopParam", **fields)], [1]))
    assert_matches(path, lambda feeds: {"t1": feeds["t0"].cumsum(0)}, {"t0": noise(4, 3)})


@pytest.mark.parametrize("flags", [[], ["--useOriginRNNImpl"]], ids=["loop", "operator"])
@pytest.mark.parametrize(
    ("kind", "gates", "steps", "more"), [("LSTM", 4, "T", ""), ("GRU", 3, 5, ", linear_before_reset = 1")]
)
def test_recurrent_layers(kind, gates, steps, more, flags, tmp_path):
    results = "y, h, memory" if kind == "LSTM" else "y, h"
    model = parse(
        f"""g (float[{steps}, N, 3] x) => (float[?, 2, N, 4] y, float[2, N, 4] h) {{
            {results} = {kind} <hidden_size = 4, direction = "bidirectional" {more}> (x, w, r, b)
        }}""",
        opset=17,
        w=noise(2, 4 * gates, 3),
        r=noise(2, 4 * gates, 4),
        b=noise(2, 8 * gates),
    )
    path = from_onnx(tmp_path, model, *flags)
    assert_matches(path, any_size(model), {"x": noise(5, 2, 3)}, {"x": noise(2, 1, 3)})


def test_branches(tmp_path):
    model = parse(
        """g (float[N, 3] x, float[1] s) => (float[?, ?] y) {
            c = Less(s, zero)
            y = If(c) <then_branch = a () => (float[?, ?] p) { p = MatMul(x, w) },
                       else_branch = b () => (float[?, ?] q) { q = Mul(x, s) }>
        }""",
        opset=17,
        w=noise(3, 5),
        zero=np.float32(0),
    )
    assert_converts(tmp_path, model, *({"x": X, "s": np.array([s], np.float32)} for s in (-1, 2)))


def test_a_loop_that_carries_captures_and_stacks(tmp_path):
    model = parse(
        """g (float[N, 3] x, int64[1] n) => (float[N, 3] y, float[?, N, 3] all) {
            y, all = Loop(n, go, x) <body = b (int64 i, bool c, float[?, 3] s)
                                         => (bool c2, float[?, 3] s2, float[?, 3] out) {
                f = Cast <to = 1> (i)
                c2 = Less(f, two)
                t = Mul(s, x)
                s2 = Add(t, f)
                out = Neg(s2)
            }>
        }""",
        opset=17,
        go=True,
        two=np.float32(2),
    )
    assert_converts(tmp_path, model, *({"x": X, "n": np.array([n])} for n in (2, 9)))


def test_sequences(tmp_path):
    model = parse(
        """g (float[4, 3] x, int64[1] i) => (float[?, 3] y, float[?, 3] z) {
            a = SplitToSequence(x, sizes)
            b = SequenceConstruct(x, x)
            z = SequenceAt(a, i)
            c = SequenceInsert(b, z)
            d = SequenceErase(c, i)
            y = ConcatFromSequence <axis = 0> (d)
        }""",
        opset=17,
        sizes=[1, 3],
    )
    path = from_onnx(tmp_path, model)
    x = noise(4, 3)
    for i, z in enumerate([x[:1], x[1:]]):
        assert_matches(path, lambda _, z=z: {"y": np.concatenate([x, z]), "z": z}, {"x": x, "i": [i]})


def test_tensorflows_loop_over_tensor_arrays(tmp_path):
    def subgraph(name, tensors, inputs, outputs, nodes):
        declared = [declare(i, X) for i in range(inputs)]
        return {
            "name": name,
            "tensors": tensors,
            "inputs": list(range(inputs)),
            "outputs": outputs,
            "nodes": declared + nodes,
        }

    def array(kind, inputs, outputs):
        return op("TensorArray" + kind, inputs, outputs, "TensorArray", identical_element_shapes=True)

    steps = [
        constant(3, 1),
        binary("SUB", 0, 3, 4),
        array("Read", [1, 4, 1], [5]),
        binary("MUL", 5, 5, 6),
        array("Write", [2, 4, 6, 2], [7]),
    ]
    body = subgraph("body", ["i", "rows", "squares", "one", "next", "row", "square", "written"], 3, [4, 7], steps)
    condition = subgraph("test", ["j", "zero", "more"], 1, [2], [constant(1, 0), binary("GREATER", 0, 1, 2)])
    aliases = {
        "aliases_inputs": [{"data": ["i", "j"]}, {"data": ["rows"]}, {"data": ["squares"]}],
        "aliases_updates": [{"data": pair} for pair in (["next", "i"], ["next", "j"], ["written", "squares"])],
        "aliases_outputs": ["written"],
    }
    ops = [
        declare(0, X),
        constant(1, 2),
        constant(2, [1, 0]),
        array("", [1], [3, 4]),
        array("Scatter", [3, 2, 0, 4], [5]),
        op("While", [1, 5, 4], [6], "WhileParam", cond_graph="test", body_graph="body", **aliases),
        array("Gather", [3, 2, 6], [7]),
        array("Size", [3, 6], [8]),
    ]
    path = from_json(tmp_path, graph(ops, [7, 8], subgraphs=[body, condition]))
    assert_matches(path, lambda _: {"t7": X * X, "t8": [2]}, {"t0": X})


def test_outputs_are_the_unread_tensors_or_any_that_are_asked_for(tmp_path):
    ops = [declare(0, X), declare(1, X), op("TanH", [0], [2]), binary("ADD", 2, 1, 3), op("ReLU", [0], [4])]
    path = from_json(tmp_path, graph(ops, []))
    assert [output.name for output in redpoll.load(path).outputs] == ["t3", "t4"]
    assert_close(redpoll.load(path, outputs=["t2"]).run(X)["t2"], np.tanh(X))
    with pytest.raises(redpoll.InputError, match="no tensor named 'absent'"):
        redpoll.load(path, outputs=["absent"])


def test_all_that_is_unsupported_is_named_at_once(tmp_path):
    ops = [
        declare(0, X),
        op("Extra", [0], [1], "Extra", type="Mystery"),
        op("Plugin", [1], [2], "Plugin", type="Homemade"),
        op("ReluGrad", [2], [3]),
        op("Cast", [3], [4], "CastParam", dstT="DT_STRING"),
    ]
    with pytest.raises(redpoll.UnsupportedError) as error:
        redpoll.load(from_json(tmp_path, graph(ops, [4], usage="TRAIN")))
    for word in ("Extra 'Mystery'", "Plugin 'Homemade'", "ReluGrad", "String", "training"):
        assert word in str(error.value)


def region(*numbers):
    return op(
        "Raster",
        [0],
        [1],
        "Extra",
        attr=[{"key": "shape", "list": {"i": [6]}}, {"key": "region", "list": {"i": numbers}}],
    )


@pytest.mark.parametrize(
    ("node", "message"),
    [
        (op("TanH", [7], [1]), "no tensor 7"),
        (op("TanH", [1], [1]), "nothing defines"),
        (op("Softmax", [0], [1]), "no options"),
        (op("Const", [], [1], "Blob", dims=[4], float32s=[1]), "has 1 elements"),
        (op("If", [0], [1], "IfParam", then_graph="self", else_graph="self"), "contain themselves"),
        (region(1, 0, 0, 1, 0, 0, 0, 1, 1, 1, 6), "does not lie inside"),
    ],
)
def test_invalid_graphs(node, message, tmp_path):
    itself = {"name": "self", "tensors": ["a", "b"], "outputs": [1], "nodes": [node]}
    with pytest.raises(redpoll.ModelError, match=message):
        redpoll.load(from_json(tmp_path, graph([declare(0, X), node], [1], subgraphs=[itself])))


def test_damaged_files_give_typed_errors(tmp_path):
    data = from_onnx(tmp_path, block(), "--weightQuantBits", "4").read_bytes()
    with pytest.raises(redpoll.ModelError, match="cut short"):
        redpoll.load(data[: len(data) // 2])
    generator, survivors = np.random.default_rng(0), 0
    for _ in range(1000):
        damaged = bytearray(data)
        damaged[generator.integers(len(data))] = generator.integers(256)
        with contextlib.suppress(redpoll.Error):
            redpoll.load(bytes(damaged), memory_limit=1 << 24).run(noise(1, 3, 4, 4))
            survivors += 1
    assert 0 < survivors < 1000
