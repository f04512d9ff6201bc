"""Attention and rotary embeddings against ONNX Runtime, beyond what ONNX's own suite holds."""

import numpy as np
import pytest
import redpoll
from onnx_helpers import (
    assert_close,
    assert_matches_onnx_runtime,
    noise,
    one_node,
    onnx_runtime,
    operators_of,
    parse,
    plain,
)

i32 = np.int32
ANGLES = [np.cos(noise(40, 8)), np.sin(noise(40, 8))]
GROUPS = {"num_heads": 4, "kv_num_heads": 2, "outputs": 3}


def group_query(queries, past, last, total, *rest, keys=None):
    """The inputs of a GroupQueryAttention with a row for each of `last`."""
    batch, keys = len(last), queries if keys is None else keys
    cache = [None] * 2 if past is None else [noise(batch, 2, past, 16, seed=seed) for seed in (1, 2)]
    new = [noise(batch, keys, 32, seed=seed) for seed in (1, 2)]
    return [noise(batch, queries, 64), *new, *cache, i32(last), i32(total), *rest]


GROUP_QUERY_CASES = {
    "padded prompt": (group_query(7, None, [6, 2], 7, *ANGLES), {"do_rotary": 1}),
    "padded prompt in a window": (group_query(7, None, [6, 2], 7), {"local_window_size": 2}),
    "prompt into spare capacity": (group_query(7, 12, [6, 4], 7), {}),
    "second prompt": (group_query(6, 9, [14], 15, *ANGLES), {"do_rotary": 1, "rotary_interleaved": 1}),
    "rows of different lengths": (group_query(1, 9, [9, 3], 10, *ANGLES), {"do_rotary": 1}),
    "token into spare capacity": (group_query(1, 700, [600, 3], 601), {"softcap": 1.5}),
    "given positions": (group_query(1, 9, [9, 9], 10, *ANGLES, np.array([[30], [2]])), {"do_rotary": 1}),
    "positions of a prompt": (group_query(2, None, [1, 1], 2, *ANGLES, np.array([[4, 9], [1, 3]])), {"do_rotary": 1}),
    "no new keys": (group_query(2, 9, [6], 7, keys=0), {}),
    "no new keys, rotary": (group_query(2, 9, [8], 9, *ANGLES, keys=0), {"do_rotary": 1}),
    "bias": (group_query(5, 3, [7], 8, None, None, None, noise(1, 4, 5, 8)), {}),
    "sinks": (group_query(5, None, [4], 5, None, None, None, None, noise(4)), {}),
    "smooth softmax": (group_query(1, 4, [4], 5), {"smooth_softmax": 1}),
    "not causal": (group_query(5, None, [4, 2], 5), {"causal": 0}),
}


@pytest.mark.parametrize("name", GROUP_QUERY_CASES)
def test_group_query_attention(name):
    inputs, options = GROUP_QUERY_CASES[name]
    assert_matches_onnx_runtime(*one_node("com.microsoft.GroupQueryAttention", inputs, **GROUPS, **options))


@pytest.mark.parametrize(
    "inputs",
    [
        group_query(1, 4, [5], 5),
        group_query(1, 4, [-1], 5),
        group_query(1, 4, [2**31 - 1], 5),
        group_query(1, 4, [4], 9),
        group_query(1, 4, [4], -1),
        group_query(3, 4, [1], 7),
        group_query(3, 9, [5], 3),
        group_query(3, 4, [6], 7, keys=2),
        group_query(1, 40, [40], 41),
    ],
)
def test_lengths_out_of_range_are_errors(inputs):
    model, feeds = one_node("com.microsoft.GroupQueryAttention", inputs + ANGLES, do_rotary=1, **GROUPS)
    for load in redpoll.load, plain:
        with pytest.raises(redpoll.InputError):
            load(model.SerializeToString()).run(feeds)


@pytest.mark.cpu_plan
def test_a_decoder_takes_four_steps_a_layer():
    def layer(i):
        return f"""y{i}, k{i}, v{i} = com.microsoft.GroupQueryAttention<num_heads = 4, kv_num_heads = 2, do_rotary = 1>
                   (x, "", "", past_k, past_v, last, total, cosines, sines)"""

    model = parse(
        f"""g (float[b, n, 128] x, float[b, 2, p, 16] past_k, float[b, 2, p, 16] past_v,
               int32[b] last, int32 total) => (float[b, n, 64] y0, float[b, 2, t, 16] k0, float[b, 2, t, 16] v0,
               float[b, n, 64] y1) {{ {layer(0)} {layer(1)} }}""",
        cosines=ANGLES[0],
        sines=ANGLES[1],
    ).SerializeToString()
    ours, theirs = redpoll.load(model), onnx_runtime(model)
    feeds = {"past_k": noise(1, 2, 0, 16), "past_v": noise(1, 2, 0, 16)}
    for count in 9, 1, 1, 3, 1:
        total = feeds["past_k"].shape[2] + count
        feeds |= {"x": noise(1, count, 128, seed=total)}
        feeds |= {"last": i32([total - 1]), "total": np.array(total, i32)}
        got = ours.run(feeds)
        for name, want in theirs(feeds).items():
            assert_close(got[name], want)
        steps = [step.op for step in ours.profile(feeds)]
        assert (
            steps == ["ReadDims", "TokenPositions"] + ["Rotary", "AppendToCache", "AppendToCache", "FusedAttention"] * 2
        )
        feeds |= {"past_k": got["k0"], "past_v": got["v0"]}


@pytest.mark.parametrize(("queries", "keys", "past"), [(2, 5, None), (5, 2, None), (1, 4, 2), (6, 6, 3), (3, 5, 2)])
def test_unidirectional_multi_head_attention(queries, keys, past):
    cache = [] if past is None else [None] * 3 + [noise(2, 2, past, 4, seed=seed) for seed in (1, 2)]
    inputs = [noise(2, queries, 8), noise(2, keys, 8, seed=1), noise(2, keys, 8, seed=2), *cache]
    options = {"num_heads": 2, "unidirectional": 1, "outputs": 3}
    assert_matches_onnx_runtime(*one_node("com.microsoft.MultiHeadAttention", inputs, **options))


def test_multi_head_attention_on_a_cache_with_room():
    new = [noise(2, 2, 8, seed=seed) for seed in range(3)]
    inputs = [*new, None, i32([[1, 0, 1, 1, 1]] * 2), None, noise(2, 2, 7, 4), -noise(2, 2, 7, 4), i32([3])]
    model, feeds = one_node("com.microsoft.MultiHeadAttention", inputs, num_heads=2, unidirectional=1, outputs=3)
    assert_matches_onnx_runtime(model, feeds)
    with pytest.raises(redpoll.InputError, match="out of range"):
        redpoll.load(model.SerializeToString()).run(feeds | {"x8": i32([6])})


@pytest.mark.parametrize("positions", [np.array([[3, 1, 39]]), np.array([5])])
def test_rotary_embedding_of_part_of_each_head(positions):
    inputs = [noise(1, 3, 32), positions, *ANGLES]
    model, feeds = one_node("com.microsoft.RotaryEmbedding", inputs, num_heads=2, rotary_embedding_dim=8)
    assert_matches_onnx_runtime(model, feeds)
    for shift in -6, 40:
        with pytest.raises(redpoll.InputError, match="out of range"):
            redpoll.load(model.SerializeToString()).run(feeds | {"x1": positions + shift})


@pytest.mark.parametrize("queries", [1, 60])
def test_standard_attention_on_an_external_cache(queries):
    cache = [noise(2, 2, 300, 16, seed=seed) for seed in (1, 2)]
    inputs = [noise(2, 6, queries, 16), *cache, noise(queries, 300) > -1, None, None, np.array([290, 70])]
    assert_matches_onnx_runtime(*one_node("Attention", inputs, opset=24, is_causal=1, softcap=3.0))


def test_a_mask_by_where_replaces_the_scores():
    model = parse("""g (float[1, 2, n, 8] q, float[1, 2, n, 8] k, bool[1, 1, n, n] keep) => (float[1, 2, n, 8] y) {
        low = Constant<value_float = -1e9>()
        kt = Transpose<perm = [0, 1, 3, 2]>(k)
        scores = MatMul(q, kt)
        masked = Where(keep, scores, low)
        weights = Softmax(masked)
        y = MatMul(weights, k)
    }""")
    feeds = {"q": noise(1, 2, 9, 8), "k": noise(1, 2, 9, 8, seed=1), "keep": np.tri(9, k=-2, dtype=bool)[None, None]}
    assert_matches_onnx_runtime(model, feeds)
    assert operators_of(model.SerializeToString(), feeds) == ["Attention"]


def test_attention_that_stays_spelt_out_says_why():
    graph = """g (float[2, 5, 4] q, float[2, 4, 5] k, float[2, 5, 4] v) => (float[2, 5, 4] y, float[2, 5, 5] p) {
        s = MatMul(q, k) p = Softmax(s) y = MatMul(p, v) }"""
    steps = redpoll.load(parse(graph).SerializeToString()).profile(
        {"q": noise(2, 5, 4), "k": noise(2, 4, 5), "v": noise(2, 5, 4)}
    )
    assert "other steps read the scores or the weights" in steps[-1].note
