"""ONNX decoders as language models, against ONNX Runtime."""

import contextlib
import copy

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from onnx_decoder_helpers import (
    LAYERS,
    POSITIONS,
    SIZE,
    STYLES,
    VOCABULARY,
    WIDTH,
    Reference,
    decoder,
    random_tokens,
    saved,
)
from onnx_helpers import DIGITS, assert_close, noise, parse
from redpoll import InputError, LanguageModel, LimitError, ModelError, UnsupportedError, _native

INPUTS = "int64[b, t] input_ids"


def plain_model(path, context=0):
    lm = LanguageModel(path)
    lm._decoder = _native.Decoder(str(path), 1, context, 0, True, plain=True)
    return lm


def steps_of(lm):
    return [step.op for step in lm.start().profile([1, 2])]


def assert_follows(path, reference=None, chunks=(5, 1, 1, 4), tolerance=2e-5):
    """Both the optimised plan and the plain evaluation, alone and in a step with sequences of other lengths."""
    reference = Reference(reference or path)
    parts = [random_tokens(count, seed) for seed, count in enumerate(chunks)]
    want = [reference.append(part) for part in parts]
    for lm in (LanguageModel(path), plain_model(path)):
        sequence, starts = lm.start(), []
        for part, logits in zip(parts, want, strict=True):
            starts.append(sequence.copy())
            assert_close(sequence.append(part), logits, tolerance)
        for got, logits in zip(lm.step(zip(starts, parts, strict=True)), want, strict=True):
            assert_close(got, logits, tolerance)


@pytest.mark.parametrize("style", STYLES)
def test_a_prompt_and_then_tokens(style, tmp_path):
    path = saved(decoder(style), tmp_path)
    assert_follows(path)
    lm = LanguageModel(tmp_path)
    assert (lm.vocabulary, lm.context) == (VOCABULARY, POSITIONS)
    assert lm._decoder.batching() == ("ragged" if style == "group_query" else "padded")
    steps = steps_of(lm)
    assert steps.count("CachedAttention") == LAYERS
    assert not {"UpdateCache", "Concat", "Softmax"} & set(steps)


@pytest.mark.parametrize("style", STYLES)
def test_a_long_prompt_goes_in_chunks(style, tmp_path):
    path = saved(decoder(style), tmp_path)
    lm, reference = LanguageModel(path), Reference(path)
    prompts = [random_tokens(count) for count in (300, 3, 270)]
    sequences = [lm.start() for _ in prompts]
    first = lm.step(zip(sequences, prompts, strict=True))
    second = lm.step([(sequence, [7]) for sequence in sequences])
    for prompt, *got in zip(prompts, first, second, strict=True):
        assert_close(got[0], reference.restart().append(prompt), 2e-5)
        assert_close(got[1], reference.append([7]), 2e-5)


@pytest.mark.parametrize("style", ["group_query", "spelt"])
def test_truncating_and_copying(style, tmp_path):
    path = saved(decoder(style), tmp_path)
    tokens, reference = random_tokens(100), Reference(path)
    sequence = LanguageModel(path).start()
    sequence.append(tokens)
    other = sequence.copy()
    sequence.truncate(70)
    assert_close(sequence.append([1, 2]), reference.append([*tokens[:70], 1, 2]), 2e-5)
    assert_close(other.append([3]), reference.restart().append([*tokens, 3]), 2e-5)


@pytest.mark.parametrize("style", ["group_query", "spelt"])
def test_a_graph_of_halves_has_a_cache_of_halves(style, tmp_path):
    halves = saved(decoder(style, dtype=np.float16), tmp_path / "halves")
    floats = saved(decoder(style), tmp_path / "floats")
    assert_follows(halves, floats, tolerance=5e-3)
    assert steps_of(LanguageModel(halves)).count("CachedAttention") == LAYERS

    def sequences_that_fit(path):
        lm, sequences = LanguageModel(path, memory_limit=1 << 20), []
        with pytest.raises(LimitError):
            while True:
                sequences.append(lm.start())
                sequences[-1].append([1])
        return len(sequences)

    assert sequences_that_fit(halves) > 1.8 * sequences_that_fit(floats)


@pytest.mark.parametrize(
    "attributes", ["local_window_size = 3", "softcap = 1.5, scale = 0.5", "rotary_interleaved = 1, smooth_softmax = 1"]
)
def test_the_options_of_group_query_attention(attributes, tmp_path):
    assert_follows(saved(decoder("group_query", [("do_rotary = 1", f"do_rotary = 1, {attributes}")]), tmp_path))


def test_a_cache_of_the_size_of_the_window(tmp_path):
    def model(more):
        return decoder("group_query", [("do_rotary = 1", f"do_rotary = 1, local_window_size = 3 {more}")])

    assert_follows(saved(model(", sliding_window_cache = 1"), tmp_path / "ring"), saved(model(""), tmp_path))


def test_norms_inside_group_query_attention(tmp_path):
    gains = {"q_gain": 1 + noise(SIZE) / 4, "k_gain": 1 + noise(SIZE, seed=1) / 4}
    fused = [("cosines, sines)", 'cosines, sines, "", "", "", "", "", q_gain, k_gain)')]
    apart = [
        (
            f"{x}# = MatMul(n#, w{x}#)",
            f"""{x}1# = MatMul(n#, w{x}#)  {x}2# = Reshape({x}1#, heads)
                {x}3# = RMSNormalization <epsilon = 1e-6> ({x}2#, {x}_gain)  {x}# = Reshape({x}3#, flat)""",
        )
        for x in "qk"
    ]
    reference = saved(decoder("group_query", apart, flat=[0, 0, -1], **gains), tmp_path)
    assert_follows(saved(decoder("group_query", fused, **gains), tmp_path / "fused"), reference)


def test_attention_that_no_pass_knows_reads_a_copy_of_the_cache(tmp_path):
    path = saved(decoder(edits=[("weights# = Softmax(scores#)", "weights# = Sigmoid(scores#)")]), tmp_path)
    assert_follows(path)
    assert LanguageModel(path)._decoder.steps().count("UpdateCache") == 2 * LAYERS


OTHER_GRAPHS = {
    "int32": [("int64[b, t]", "int32[b, t]")],
    "one row": [("[b,", "[1,")],
    "no positions": [(", int64[b, t] position_ids", ""), ("position_ids", "counted")],
    "cache_position": [("int64[b, t] position_ids", "int64[t] cache_position"), ("position_ids", "cache_position")],
    "no padding": [("And(causal, padding)", "Identity(causal)")],
    "a mask from a table": [
        ("causal = LessOrEqual(columns, rows)", "from = Unsqueeze(before, axis0)  to = Unsqueeze(total, axis0) CUT"),
        ("CUT", "some = Slice(triangle, from, to, axis0)  causal = Slice(some, axis0, to, axis1)"),
    ],
    "last logits": [
        ("normed = LayerNormalization(x2,", "x3 = Gather <axis = 1> (x2, minus) x4 = Unsqueeze(x3, axis1) NORM"),
        ("NORM", "normed = LayerNormalization(x4,"),
    ],
    "logits_to_keep": [
        (INPUTS, f"{INPUTS}, int64 logits_to_keep"),
        ("raw = MatMul(normed,", "n = Neg(logits_to_keep) first = Unsqueeze(n, axis0) KEEP raw = MatMul(kept,"),
        ("KEEP", "kept = Slice(normed, first, end, axis1)"),
    ],
    "a head that is not moved": [("Tanh(biased)", "Softmax(biased)")],
    "casts around the cache": [
        ("out_k# = Concat <axis = -2> (in_k#, kt#)", "ck# = Cast <to = 11> (in_k#) dk# = Cast <to = 11> (kt#) JOIN"),
        ("JOIN", "jk# = Concat <axis = 2> (ck#, dk#)  out_k# = Cast <to = 1> (jk#)"),
    ],
    "the length in the arithmetic": [("Tanh(biased)", "Div(biased, length)  length = Cast <to = 1> (total)")],
}
ONE_AT_A_TIME = {"one row", "no positions", "cache_position", "no padding", "the length in the arithmetic"}


@pytest.mark.parametrize("name", OTHER_GRAPHS)
def test_other_inputs_and_heads(name, tmp_path):
    constants = {"triangle": np.tri(POSITIONS, dtype=bool), "minus": -1, "end": [2**62]}
    path = saved(decoder(edits=OTHER_GRAPHS[name], **constants), tmp_path)
    assert_follows(path)
    lm = LanguageModel(path)
    assert lm.context == POSITIONS
    assert lm._decoder.batching() == ("none" if name in ONE_AT_A_TIME else "padded")
    assert ("CachedAttention" in steps_of(lm)) == (name != "casts around the cache")


@pytest.mark.parametrize("style", ["group_query", "spelt"])
def test_a_range_over_the_batch_keeps_sequences_apart(style, tmp_path):
    edits = [("q# = MatMul(n#, wq#)", "top# = ReduceMax(n#)  m# = Div(n#, top#)  q# = MatMul(m#, wq#)")]
    assert_follows(saved(decoder(style, edits), tmp_path))


@pytest.mark.cpu_plan
def test_only_the_wanted_tokens_reach_the_head(tmp_path):
    words = 20_000
    constants = {"head": noise(WIDTH, words) / 6, "head_bias": noise(words), "triangle": np.tri(POSITIONS, dtype=bool)}
    for style, edits in [("group_query", []), ("spelt", []), ("spelt", OTHER_GRAPHS["a mask from a table"])]:
        path = saved(decoder(style, edits, **constants), tmp_path)
        # The logits of one chunk would take 20 MB. The tied table has 5 MB, and is there twice while it is packed.
        LanguageModel(path, threads=1, memory_limit=13_000_000).start().append(random_tokens(300))


@pytest.mark.parametrize(
    "edits",
    [
        [("And(causal, padding)", "Identity(padding)")],
        [
            ("Range(zero, total, one)", "Range(zero, count, one)"),
            ("Range(before, total, one)", "Range(zero, count, one)"),
        ],
    ],
    ids=["no causal mask", "a mask that forgets the past"],
)
def test_a_graph_for_single_tokens_gets_them_one_at_a_time(edits, tmp_path):
    assert_follows(saved(decoder(edits=edits), tmp_path / "single"), saved(decoder(), tmp_path))


def test_a_merged_decoder_takes_the_branch_with_a_past(tmp_path):
    model = decoder()
    graph = model.graph
    inner = helper.make_graph(graph.node, "with_past", [], graph.output)
    outputs = [helper.make_tensor_value_info(f"final_{x.name}", 1, None) for x in graph.output]
    zeros = [helper.make_node("Constant", [], [x.name], value_float=0.0) for x in outputs]
    for node in inner.node:
        node.output[:] = ["inner_logits" if name == "logits" else name for name in node.output]
    inner.output[0].name = "inner_logits"
    names = ["logits", *(f"present_{x.name}" for x in graph.output[1:])]
    other = helper.make_graph(zeros, "without", [], outputs)
    choice = helper.make_node("If", ["use_cache_branch"], names, then_branch=inner, else_branch=other)
    inputs = [*graph.input, helper.make_tensor_value_info("use_cache_branch", onnx.TensorProto.BOOL, [1])]
    results = [helper.make_tensor_value_info(name, 1, None) for name in names]
    model.graph.CopyFrom(helper.make_graph([choice], "merged", inputs, results, graph.initializer))
    assert_follows(saved(model, tmp_path / "merged"), saved(decoder(), tmp_path))


def test_the_context_chooses_longrope_tables(tmp_path):
    def branch(name, rows, step):
        angles = (np.arange(rows)[:, None] * step ** np.arange(1, SIZE // 2 + 1)).astype(np.float32)
        tables = {f"{name}_cos": np.cos(angles), f"{name}_sin": np.sin(angles)}
        nodes = [helper.make_node("Constant", [], [x], value=numpy_helper.from_array(tables[x])) for x in tables]
        return helper.make_graph(nodes, name, [], [helper.make_tensor_value_info(x, 1, None) for x in tables])

    edits = [("cosines, sines)", "cos, sin)"), ("x0 = Gather", "is_long = Greater(total, limit)  x0 = Gather")]
    model = decoder("group_query", edits, limit=20)
    branches = {"then_branch": branch("long", 100, 0.2), "else_branch": branch("short", 20, 0.7)}
    model.graph.node.append(helper.make_node("If", ["is_long"], ["cos", "sin"], **branches))
    path = saved(model, tmp_path)
    assert LanguageModel(path).context == 20
    assert_follows(path)
    sequence, tokens = LanguageModel(path, context=50).start(), random_tokens(30)
    sequence.append(tokens[:10])
    assert_close(sequence.append(tokens[10:]), Reference(path).append(tokens), 2e-5)
    with pytest.raises(InputError, match="only 100 positions"):
        LanguageModel(path, context=101)


@pytest.mark.parametrize("style", ["group_query", "spelt"])
def test_the_context_ends_with_the_table_of_positions(style, tmp_path):
    path = saved(decoder(style), tmp_path)
    sequence = LanguageModel(path).start()
    sequence.append(random_tokens(POSITIONS))
    with pytest.raises(LimitError, match="is full"):
        sequence.append([1])
    with pytest.raises(InputError, match=f"only {POSITIONS} positions"):
        LanguageModel(path, context=POSITIONS + 1)


REFUSED = {
    "encoder-decoder": ("spelt", [(INPUTS, f"{INPUTS}, float[b, s, 32] encoder_hidden_states")]),
    "takes embeddings": ("spelt", [(INPUTS, f"{INPUTS}, float[b, t, 32] inputs_embeds")]),
    "takes 'token_type_ids'": ("spelt", [(INPUTS, f"{INPUTS}, int64[b, t] token_type_ids")]),
    "takes 'conv_state'": ("spelt", [(INPUTS, f"{INPUTS}, float[b, 32, 3] conv_state")]),
    "'ssm_state' is no cache.*fixed length": ("spelt", [(INPUTS, f"{INPUTS}, float[b, 2, 8, 8] ssm_state")]),
    "'prefix' is no cache.*no output": ("spelt", [(INPUTS, f"{INPUTS}, float[b, 2, n, 8] prefix")]),
    "'in_v1' is no cache.*no output": ("spelt", [("<axis = 2> (in_v#, vt#)", "<axis = 2> (vt#, in_v#)")]),
    "'in_k0' is no cache.*ReduceMax": (
        "spelt",
        [("Tanh(biased)", "Add(biased, r) r = ReduceMax <keepdims = 0> (in_k0)")],
    ),
    "'in_v1' is no cache.*ReduceMin": (
        "group_query",
        [("Tanh(biased)", "Add(biased, r) r = ReduceMin <keepdims = 0> (out_v1)")],
    ),
    "no output named 'logits'": ("spelt", [("logits", "hidden_states")]),
    "logits must be floats": ("spelt", [("Tanh(biased)", "ArgMax(biased)")]),
    "fixed size": ("spelt", [(INPUTS, "int64[1, 16] input_ids")]),
    "'position_ids' has 3 axes": ("spelt", [("int64[b, t] position_ids", "int64[3, b, t] position_ids")]),
    "not int32 or int64": ("spelt", [(INPUTS, "int8[b, t] input_ids")]),
    "not causal": ("group_query", [("do_rotary = 1", "do_rotary = 1, causal = 0")]),
    "a quantized cache": ("group_query", [("cosines, sines)", 'cosines, sines, "", "", "", scale, scale)')]),
}


@pytest.mark.parametrize("message", REFUSED)
def test_what_is_refused(message, tmp_path):
    with pytest.raises(UnsupportedError, match=message):
        LanguageModel(saved(decoder(*REFUSED[message]), tmp_path))


def test_models_without_a_cache_are_refused(tmp_path):
    with pytest.raises(UnsupportedError, match="no input named 'input_ids'"):
        LanguageModel(DIGITS)
    text = "g (int64[b, t] input_ids) => (float[b, t, 4] logits) { logits = Gather(table, input_ids) }"
    with pytest.raises(UnsupportedError, match="no cache; export it with one"):
        LanguageModel(saved(parse(text, table=noise(4, 4)), tmp_path))


@pytest.mark.parametrize(
    "names",
    [
        ["anything.onnx", "anything.onnx.data", "._anything.onnx"],
        ["model.onnx", "model_q4.onnx", "decoder_model_merged.onnx"],
        ["decoder_model_merged.onnx", "decoder_model.onnx", "decoder_with_past_model.onnx"],
        ["onnx/model.onnx", "onnx/model_fp16.onnx", "model.safetensors"],
        ["lone.gguf", "README.md"],
        ["big-00001-of-00002.gguf", "big-00002-of-00002.gguf"],
    ],
    ids=lambda names: names[0],
)
def test_a_folder_gives_its_model(names, tmp_path):
    (tmp_path / "onnx").mkdir()
    for name in names:
        (tmp_path / name).write_bytes(b"")
    (tmp_path / names[0]).write_bytes(decoder().SerializeToString())
    assert LanguageModel(tmp_path)._decoder.path() == str(tmp_path / names[0])


def test_a_folder_with_no_model_or_several(tmp_path):
    with pytest.raises(ModelError, match=r"has no \.gguf or \.onnx file"):
        LanguageModel(tmp_path)
    for name in ("model.onnx", "q4.gguf", "q8.gguf"):
        (tmp_path / name).write_bytes(b"")
    with pytest.raises(InputError, match=r"several models.*model\.onnx, q4\.gguf, q8\.gguf"):
        LanguageModel(tmp_path)
    with pytest.raises(FileNotFoundError):
        LanguageModel(tmp_path / "absent")


def test_a_snapshot_of_links(tmp_path):
    blobs, snapshot = tmp_path / "blobs", tmp_path / "snapshots/main"
    blobs.mkdir()
    (snapshot / "onnx").mkdir(parents=True)
    onnx.save(
        decoder("group_query"), blobs / "graph", "protobuf", save_as_external_data=True, location="model.onnx.data"
    )
    (blobs / "model.onnx.data").rename(blobs / "weights")
    (snapshot / "onnx/model.onnx").symlink_to("../../../blobs/graph")
    (snapshot / "onnx/model.onnx.data").symlink_to("../../../blobs/weights")
    assert_follows(snapshot, saved(decoder("group_query"), tmp_path))


@pytest.mark.parametrize("style", STYLES)
def test_a_damaged_graph_runs_or_gets_a_typed_error(style, tmp_path):
    generator = np.random.default_rng(0)
    whole = decoder(style)
    names = [x.name for x in (*whole.graph.input, *whole.graph.initializer)]
    names += [name for node in whole.graph.node for name in node.output]
    for _ in range(150):
        model = copy.deepcopy(whole)
        node = model.graph.node[generator.integers(len(model.graph.node))]
        if node.input:
            node.input[generator.integers(len(node.input))] = generator.choice(names)
        with contextlib.suppress(ModelError, UnsupportedError, InputError, LimitError):
            lm = LanguageModel(saved(model, tmp_path), threads=1, memory_limit=1 << 26)
            first, second = lm.start(), lm.start()
            first.append([1, 2, 3])
            lm.step([(first, [4, 5]), (second, [6, 7])])
