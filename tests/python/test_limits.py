"""Small files that stand for vast amounts of work or memory, and large ones that are fine."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import redpoll
from onnx import TensorProto, helper
from onnx_helpers import DIGITS, assert_close, load, noise, one_node, parse


def refused(graph, words, memory_limit=None, **initializers):
    with pytest.raises(redpoll.LimitError, match=words):
        redpoll.load(parse(graph, **initializers).SerializeToString(), memory_limit=memory_limit)


def repeated(lines, count):
    """`lines` with {i} and {j} for each number and the next."""
    return "\n".join(lines.format(i=i, j=i + 1) for i in range(count))


def functions(definition, count):
    return repeated('<domain: "acme", opset_import: ["": 21, "acme": 1]> ' + definition, count)


def test_rank():
    refused(f"g (float[{', '.join('1' * 13)}] x) => (float y) {{ y = Neg(x) }}", "13 axes")


DOUBLING_CALLS = "g (float x) => (float y) { y = acme.F0(x) }" + functions(
    "F{i} (v) => (r) {{ t = acme.F{j}(v) r = acme.F{j}(t) }}", 30
)


def test_functions_that_each_call_the_next_twice():
    refused(DOUBLING_CALLS, "limit for its size|nodes")


def test_the_memory_limit_covers_the_graph():
    refused(DOUBLING_CALLS, "memory limit", 1 << 20)


def test_functions_that_each_hand_on_their_graph_twice():
    choice = "If<then_branch: graph = @g, else_branch: graph = @g>(c)"
    refused(
        "g (bool c) => (bool y) { y = acme.F0<g = t () => (bool r) { r = Not(c) }>(c) }"
        + functions("F{i} <g> (c) => (r) {{ r = acme.F{j}<g = t () => (bool s) {{ s = " + choice + " }}>(c) }}", 28),
        "nest|memory limit",
        1 << 24,
    )


def test_nested_loops_whose_bodies_are_each_built_twice():
    body = "r0 = Concat<axis = 0>(v0, v0)"
    for i in range(1, 26):
        inner = f"b (int64 i, bool c{i}, float[n] v{i - 1}) => (bool c{i}, float[m] r{i - 1}) {{ {body} }}"
        body = f'k{i} = Constant<value_floats = [1.0]>() r{i} = Loop<body = {inner}>("", "", k{i})'
    refused(f"g () => (float[n] r25) {{ {body} }}", "limit for its size")


def test_subgraphs_nested_too_deeply():
    def nested(body):
        for _ in range(17):
            body = f"r = If<then_branch = t () => (bool r) {{ {body} }}, else_branch = e () => (bool c) {{}}>(c)"
        return f"{{ {body} }}"

    function = '<domain: "acme", opset_import: ["": 21]> F (c) => (r)' + nested("r = Not(c)")
    refused("g (bool c) => (bool r)" + nested("r = acme.F(c)") + function, "nest more than 32")


def test_constants_that_double():
    doubling = repeated("c{j} = Concat<axis = 0>(c{i}, c{i})", 50)
    refused(f"g () => (float[n] c50) {{ {doubling} }}", "memory limit", 1 << 24, c0=np.float32([1]))


def test_folding_that_would_take_hours():
    pool = "MaxPool<kernel_shape = [99999, 99999], pads = [49999, 49999, 49999, 49999]>"
    refused(f"g () => (float y) {{ y = {pool}(c) }}", "steps of work", c=noise(1, 1, 8, 8))


def test_folding_that_would_make_gigabytes():
    copies = repeated("c{j} = Pad(c{i}, shift)", 500)
    graph = f"g () => (double y) {{ c0 = Expand(one, size) {copies} y = ReduceSum(c500) }}"
    refused(graph, "folded constants|steps of work", one=1.0, size=[1 << 22], shift=[1, -1])


def test_shape_expressions_that_nest_too_deeply():
    steps = repeated("t{i} = Concat<axis = 0>(v{i}, v{i}, v{i}) v{j} = Slice(t{i}, zero, end, zero, two)", 600)
    refused(f"g (float[n] v0) => (float[m] v600) {{ {steps} }}", "nested", zero=[0], end=[2**62], two=[2])


def test_shape_expressions_with_too_many_terms():
    names = [f"x{i}" for i in range(1100)]
    inputs = ", ".join(f"float[n] {name}" for name in names)
    refused(f"g ({inputs}) => (float[m] y) {{ y = Concat<axis = 0>({', '.join(names)}) }}", "1024 terms")


def test_ranks_that_each_wait_for_the_one_before():
    def model(count):
        steps = repeated("k{i} = Cast<to = 7>(v{i}) r{i} = ReduceSum(v{i}, k{i}) v{j} = Neg(r{i})", count)
        return load(f"g (float[1] v0) => (float[1] v{count}) {{ {steps} }}")

    assert model(20).run([0])["v20"] == 0
    with pytest.raises(redpoll.LimitError, match="256 ranks"):
        model(300).run([0])


def on_a_small_stack(action):
    before = threading.stack_size(1 << 20)
    try:
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(action).result()
    finally:
        threading.stack_size(before)


def test_a_long_chain_needs_no_deep_stack():
    steps = repeated("a{i} = Add(v{i}, one) t{i} = Transpose(a{i}) v{j} = Abs(t{i})", 10_000)
    data = parse(f"g (float[n, m] v0) => (float[n, m] v10000) {{ {steps} }}", one=np.float32(1)).SerializeToString()
    assert on_a_small_stack(lambda: redpoll.load(data).run([[0, 1]]))["v10000"].tolist() == [[10_000, 10_001]]


def test_the_memory_limit_covers_what_a_loop_collects():
    graph = """g (int64 trips, float[0] x) => (float[n, 0] y) {
        y = Loop<body = b (int64 i, bool go) => (bool go, float[0] r) { r = Identity(x) }>(trips, "") }"""
    model = redpoll.load(parse(graph).SerializeToString(), memory_limit=1 << 20)
    with pytest.raises(redpoll.LimitError, match="memory limit"):
        model.run({"trips": 2**62, "x": []})
    assert model.run({"trips": 3, "x": []})["y"].shape == (3, 0)


@pytest.mark.parametrize(
    ("op", "inputs", "outputs"),
    [
        ("DFT", [noise(1, 20_001, 2)], 1),
        ("TopK", [noise(200_000, dtype=np.int8), [30_000]], 2),
        ("Unique", [noise(50_000, dtype=np.int8)], 1),
    ],
)
def test_the_memory_limit_covers_an_operators_own_lists(op, inputs, outputs):
    model, feeds = one_node(op, inputs, outputs)
    with pytest.raises(redpoll.LimitError, match="memory limit"):
        redpoll.load(model.SerializeToString(), memory_limit=1 << 20).run(feeds)
    assert redpoll.load(model.SerializeToString(), memory_limit=1 << 23).run(feeds)["y0"].size > 0


@pytest.mark.parametrize("mode", ["wrap", "reflect", "edge"])
@pytest.mark.parametrize("pads", [(0, 300_001), (1001, 0), (7, 58), (3, 4)])
def test_padding_of_many_periods(mode, pads):
    x = noise(2, 3, 2)
    model, feeds = one_node("Pad", [x, [1, pads[0], 0, 0, pads[1], 1]], mode=mode)
    assert_close(redpoll.load(model.SerializeToString()).run(feeds)["y0"], np.pad(x, [(1, 0), pads, (0, 1)], mode), 0)


@pytest.mark.parametrize("dtype", [np.int8, np.int32, np.int64])
@pytest.mark.parametrize("op", ["Div", "Mod"])
def test_integer_division_raises_no_signal(op, dtype):
    lowest = np.array([np.iinfo(dtype).min], dtype)
    model = redpoll.load(one_node(op, [lowest, lowest])[0].SerializeToString())
    assert model.run({"x0": lowest, "x1": [-1]})["y0"] == (lowest if op == "Div" else 0)
    with pytest.raises(redpoll.InputError, match="divided by zero"):
        model.run({"x0": lowest, "x1": [0]})
    with pytest.raises(redpoll.ModelError, match="divided by zero"):
        redpoll.load(one_node(op, [lowest, lowest * 0], constants=[0, 1])[0].SerializeToString())


def test_sizes_that_overflow_or_are_divided_by_zero():
    grown = load("g (float[n] x) => (float[m] y) { s = Shape(x) p = Mul(s, k) y = ConstantOfShape(p) }", k=[2**62])
    with pytest.raises(redpoll.LimitError, match="64 bits"):
        grown.run([1, 2, 3, 4])
    with pytest.raises(redpoll.InputError, match="divided by zero"):
        load("g (float[n] x) => (int64[1] y) { s = Shape(x) y = Div(seven, s) }", seven=[7]).run([])


def test_a_declared_size_that_no_memory_holds():
    tensor = TensorProto(name="w", data_type=TensorProto.FLOAT, dims=[2**40, 2**40])
    graph = helper.make_graph([], "g", [], [helper.make_empty_tensor_value_info("w")], [tensor])
    with pytest.raises(redpoll.LimitError, match="too large"):
        redpoll.load(helper.make_model(graph).SerializeToString())


@pytest.mark.parametrize("remains", [b"", b"\xff" * DIGITS.stat().st_size], ids=["truncated", "overwritten"])
def test_a_file_that_changes_after_loading(remains, tmp_path):
    (tmp_path / "model").write_bytes(DIGITS.read_bytes())
    model, images = redpoll.load(tmp_path / "model"), noise(2, 1, 8, 8)
    (tmp_path / "model").write_bytes(remains)
    assert_close(model.run(images)["probabilities"], redpoll.load(DIGITS).run(images)["probabilities"], 0)
