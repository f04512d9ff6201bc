"""Branches, loops and sequences, on one loaded model from run to run."""

import numpy as np
import pytest
import redpoll
from onnx_helpers import assert_matches_onnx_runtime, load, noise, parse


def test_branches_of_different_ranks_see_outer_values():
    model = parse(
        """g (float[n, m] x, bool c, bool d) => (float[] y) {
        outer = Neg(x)
        r = If<then_branch = t () => (float[] a) {
                   a = If<then_branch = tt () => (float[] b) { b = Mul(outer, w) },
                          else_branch = te () => (float[] b) { b = Transpose(x) }>(d) },
               else_branch = e () => (float[] a) { a = ReduceSum<keepdims = 0>(outer) }>(c)
        y = Relu(r) }""",
        w=np.float32(3),
    )
    runs = [
        {"x": noise(n, 3), "c": np.array(c), "d": np.array(d)}
        for n in (2, 4)
        for c in (True, False)
        for d in (True, False)
    ]
    assert_matches_onnx_runtime(model, *runs)


def test_a_branch_need_only_be_valid_when_it_is_taken():
    model = load(
        """g (float[2] x, bool c) => (float[2] y) {
        y = If<then_branch = t () => (float[2] a) { [bad] a = Add(x, w) },
               else_branch = e () => (float[2] a) { a = Neg(x) }>(c) }""",
        w=noise(3),
    )
    assert model.run({"x": [1, 2], "c": False})["y"].tolist() == [-1, -2]
    with pytest.raises(redpoll.InputError, match="'bad'"):
        model.run({"x": [1, 2], "c": True})


def test_nested_loops_whose_state_grows():
    model = parse(
        """g (float[1] x, int64 n) => (float[?] y, int64[?] sizes) {
        y, sizes = Loop<body = outer (int64 i, bool c, float[?] v) => (bool c2, float[?] grown, int64 size) {
            c2 = Identity(c)
            grown = Loop<body = inner (int64 j, bool d, float[?] u) => (bool d2, float[?] next) {
                d2 = Less(j, two)
                number = Cast<to = 1>(i)
                item = Add(x, number)
                next = Concat<axis = 0>(u, item) }>(i, c, v)
            size = Size(grown) }>(n, yes, x) }""",
        two=np.int64(2),
        yes=True,
    )
    assert_matches_onnx_runtime(model, *[{"x": noise(1), "n": np.array(n)} for n in (6, 0, 1, 3)])


def test_a_loops_state_may_change_rank():
    model = load(
        """g (float[2] x, int64 n) => (float[] y) {
        y = Loop<body = b (int64 i, bool c, float[] v) => (bool c2, float[] u) {
            c2 = Identity(c) u = Unsqueeze(v, zero) }>(n, "", x) }""",
        zero=[0],
    )
    assert [model.run({"x": [1, 2], "n": n})["y"].shape for n in (0, 3)] == [(2,), (1, 1, 1, 2)]


def test_scan_along_any_axis_in_any_direction():
    model = parse("""g (float[2] s, float[2, t] x) => (float[2] last, float[2, t] all) {
        last, all = Scan<num_scan_inputs = 1, scan_input_axes = [1], scan_input_directions = [1],
                         scan_output_axes = [-1], scan_output_directions = [1],
                         body = b (float[2] a, float[2] v) => (float[2] a2, float[2] o) {
                             a2 = Add(a, v) o = Mul(a2, s) }>(s, x) }""")
    assert_matches_onnx_runtime(model, *[{"s": noise(2), "x": noise(2, t)} for t in (5, 1)])


def test_a_sequence_is_built_in_a_loop_and_joined():
    model = parse(
        """g (int64[k] x, int64 n) => (int64[?, ?] y, seq(int64[?]) s) {
        empty = SequenceEmpty<dtype = 7>()
        s = Loop<body = b (int64 i, bool c, seq(int64[?]) v) => (bool c2, seq(int64[?]) u) {
            c2 = Identity(c) item = Mul(x, i) u = SequenceInsert(v, item) }>(n, yes, empty)
        y = ConcatFromSequence<axis = 1, new_axis = 1>(s) }""",
        yes=True,
    )
    assert_matches_onnx_runtime(model, *[{"x": np.arange(k), "n": np.array(n)} for k, n in ((3, 4), (1, 1))])


@pytest.mark.parametrize("width", [1, 999, 5000])
def test_the_results_of_many_trips_are_stacked_in_order(width):
    model = parse(
        """g (int64[k] x, int64 n) => (int64[?, ?] y) {
        y = Loop<body = b (int64 i, bool c) => (bool c2, int64[?] o) { c2 = Identity(c) o = Add(x, i) }>(n, yes) }""",
        yes=True,
    )
    assert_matches_onnx_runtime(model, {"x": np.arange(width), "n": np.array(20_000 // width)})


def test_optionals():
    model = load(
        "g (optional(float[2]) o) => (bool has, optional(float[2]) same)"
        "{ has = OptionalHasElement(o) same = Identity(o) }"
    )
    assert [model.run({})["same"], model.run({"o": None})["has"]] == [None, False]
    assert model.run({"o": [1, 2]})["same"].tolist() == [1, 2]


def test_more_ranks_than_are_cached():
    model = load("g (float[] x) => (float[] y) { a = Transpose(x) y = Neg(a) }")
    for rank in [*range(12), *range(12)]:
        x = noise(*[2, 3, *[1] * 10][:rank])
        assert np.array_equal(model.run(x)["y"], -x.T)


@pytest.mark.cpu_plan
def test_weights_that_a_loop_carries_unchanged_are_packed_at_load():
    model = parse(
        """g (float[1, 9] x, int64 n) => (float[9, 9] first, float[1, 9] y, float[9, 9] last, float[9, 9] grown,
                                          float[?, 1, 9] all) {
        first, y, last, grown, all = Loop<body = b (int64 i, bool c, float[9, 9] u, float[1, 9] h, float[9, 9] v,
                float[9, 9] t) => (bool c2, float[9, 9] u2, float[1, 9] h2, float[9, 9] v2, float[9, 9] t2,
                                   float[1, 9] o) {
            c2 = Identity(c) u2 = Identity(u) v2 = Identity(v) t2 = Add(t, u)
            p = MatMul(h, u) h2 = Tanh(p) o = MatMul(h2, v) }>(n, yes, w, x, other, w) }""",
        w=noise(9, 9),
        other=noise(9, 9).T.copy(),
        yes=True,
    )
    feeds = [{"x": noise(1, 9), "n": np.array(n)} for n in (3, 1)]
    assert_matches_onnx_runtime(model, *feeds)
    steps = redpoll.load(model.SerializeToString()).profile(feeds[0])
    assert {step.kernel for step in steps if step.op == "FusedMatMul"} == {"product"}
