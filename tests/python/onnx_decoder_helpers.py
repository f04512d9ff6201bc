"""Small decoders with random weights, in the ways that exporters write them, and ONNX Runtime as their reference."""

import numpy as np
import onnx
import onnxruntime
from onnx_helpers import noise, parse

VOCABULARY, LAYERS, HEADS, SHARED, SIZE, POSITIONS = 150, 2, 4, 2, 16, 400
WIDTH = HEADS * SIZE
TYPES = {np.float32: "float", np.float16: "float16"}

# `allowed` is the causal mask with the padding, and `bias` the same as an addend.
SHARED_PARTS = """
    zero = Constant <value_int = 0> ()
    one = Constant <value_int = 1> ()
    mask_shape = Shape(attention_mask)
    total = Gather(mask_shape, one)
    ids_shape = Shape(input_ids)
    count = Gather(ids_shape, one)
    before = Sub(total, count)
    sums = ReduceSum <keepdims = 0> (attention_mask, axis1)
    last = Sub(sums, one)
    last32 = Cast <to = 6> (last)
    total32 = Cast <to = 6> (total)
    columns = Range(zero, total, one)
    counted = Range(before, total, one)
    rows = Unsqueeze(counted, axis1)
    causal = LessOrEqual(columns, rows)
    flags = Cast <to = 9> (attention_mask)
    padding = Unsqueeze(flags, axes12)
    allowed = And(causal, padding)
    bias = Where(allowed, nothing, lowest)
"""

SPLIT = """
    q4# = Reshape(q#, heads)
    k4# = Reshape(k#, heads)
    v4# = Reshape(v#, heads)
    qt# = Transpose <perm = [0, 2, 1, 3]> (q4#)
    kt# = Transpose <perm = [0, 2, 1, 3]> (k4#)
    vt# = Transpose <perm = [0, 2, 1, 3]> (v4#)
"""
REPEAT = """
    out_k# = Concat <axis = -2> (in_k#, kt#)
    out_v# = Concat <axis = 2> (in_v#, vt#)
    k5# = Unsqueeze(out_k#, axis2)
    v5# = Unsqueeze(out_v#, axis2)
    ke# = Expand(k5#, repeats)
    ve# = Expand(v5#, repeats)
    total1# = Unsqueeze(total, axis0)
    all_heads# = Concat <axis = 0> (batch_heads, total1#, size)
    keys# = Reshape(ke#, all_heads#)
    values# = Reshape(ve#, all_heads#)
"""
SPELT = """
    turned# = Transpose <perm = [0, 1, 3, 2]> (keys#)
    products# = MatMul(qt#, turned#)
    scaled# = Mul(products#, scale)
    scores# = Add(scaled#, bias)
    weights# = Softmax(scores#)
    mixed# = MatMul(weights#, values#)
    back# = Transpose <perm = [0, 2, 1, 3]> (mixed#)
    a# = Reshape(back#, merged)
"""

# Each makes `a#` and the presents from `q#`, `k#`, `v#` and the pasts, where # is the layer.
STYLES = {
    "group_query": f"""
        a#, out_k#, out_v# = com.microsoft.GroupQueryAttention <num_heads = {HEADS}, kv_num_heads = {SHARED},
            do_rotary = 1> (q#, k#, v#, in_k#, in_v#, last32, total32, cosines, sines)""",
    "spelt": SPLIT + REPEAT + SPELT,
    "multi_head": f"""{SPLIT} {REPEAT}
        a# = com.microsoft.MultiHeadAttention <num_heads = {HEADS}> (q#, keys#, values#, "", "", bias)""",
    "attention": f"""
        a#, out_k#, out_v# = Attention <q_num_heads = {HEADS}, kv_num_heads = {SHARED}>
            (q#, k#, v#, bias, in_k#, in_v#)""",
}

LAYER = """
    n# = LayerNormalization(x#, gain)
    q# = MatMul(n#, wq#)
    k# = MatMul(n#, wk#)
    v# = MatMul(n#, wv#)
    ATTENTION
    o# = MatMul(a#, wo#)
    x@ = Add(x#, o#)
"""
HEAD = """
    normed = LayerNormalization(x2, gain)
    raw = MatMul(normed, head)
    biased = Add(raw, head_bias)
    logits = Tanh(biased)
"""


def decoder(style="spelt", edits=(), dtype=np.float32, **more):
    """`edits` are pairs of texts, each of which replaces the first by the second in the graph's text."""
    kind = TYPES[dtype]
    names = [f"{part}{layer}" for part in "vk" for layer in reversed(range(LAYERS))]  # In no order that would help.
    inputs = "int64[b, t] input_ids, int64[b, total] attention_mask"
    embedding = "table = Transpose(head)\n x0 = Gather(table, input_ids)"
    if style != "group_query":
        inputs += ", int64[b, t] position_ids"
        embedding = (
            embedding.replace("x0", "words") + "\n where = Gather(places, position_ids)\n x0 = Add(words, where)"
        )
    pasts = ", ".join(f"{kind}[b, {SHARED}, past, any_size] in_{name}" for name in names)
    presents = ", ".join(f"{kind}[b, {SHARED}, total, any_size] out_{name}" for name in names)
    layer = LAYER.replace("ATTENTION", STYLES[style])
    text = (
        f"g ({inputs}, {pasts}) => ({kind}[b, ?, ?] logits, {presents}) {{ {SHARED_PARTS} {embedding} LAYERS {HEAD} }}"
    )
    for old, new in edits:
        assert old in text or old in layer, old
        text, layer = text.replace(old, new), layer.replace(old, new)
    layers = [layer.replace("#", str(i)).replace("@", str(i + 1)) for i in range(LAYERS)]

    angles = np.arange(POSITIONS)[:, None] * 0.3 ** np.arange(SIZE // 2)
    floats = {"cosines": np.cos(angles), "sines": np.sin(angles), "places": noise(POSITIONS, WIDTH) / 4}
    floats |= {"head": noise(WIDTH, VOCABULARY) / 6, "head_bias": noise(VOCABULARY) / 4, "gain": 1 + noise(WIDTH) / 8}
    floats |= {"nothing": 0, "lowest": -60000, "scale": SIZE**-0.5}
    widths = {"q": WIDTH, "k": SHARED * SIZE, "v": SHARED * SIZE, "o": WIDTH}
    for seed, (name, i) in enumerate((name, i) for name in widths for i in range(LAYERS)):
        floats[f"w{name}{i}"] = noise(WIDTH, widths[name], seed=seed) / 8
    integers = {"axis0": [0], "axis1": [1], "axis2": [2], "axes12": [1, 2], "heads": [0, 0, -1, SIZE], "size": [SIZE]}
    integers |= {"repeats": [1, 1, HEADS // SHARED, 1, 1], "batch_heads": [0, HEADS], "merged": [0, 0, WIDTH]}
    constants = {name: np.asarray(x, dtype) for name, x in floats.items()} | integers | more
    return parse(text.replace("LAYERS", "".join(layers)), 23, **constants)


def saved(model, folder):
    folder.mkdir(parents=True, exist_ok=True)
    onnx.save(model, folder / "model.onnx")
    return folder / "model.onnx"


class Reference:
    """One sequence in ONNX Runtime, which is fed each present as the next past. The two come in the same order."""

    def __init__(self, path, size=SIZE):
        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4
        self.session = onnxruntime.InferenceSession(path, options)
        self.size = size
        self.length = 0
        self.past = None

    def restart(self):
        self.length, self.past = 0, None
        return self

    def append(self, tokens):
        positions = np.arange(self.length, self.length + len(tokens))
        self.length += len(tokens)
        known = {"input_ids": [tokens], "position_ids": [positions], "cache_position": positions}
        known |= {"attention_mask": np.ones((1, self.length)), "use_cache_branch": [True], "logits_to_keep": 0}
        feeds, pasts = {}, iter(self.past or [])
        for entry in self.session.get_inputs():
            dtype = {"float": "float32"}.get(entry.type[7:-1], entry.type[7:-1])
            if entry.name in known:
                feeds[entry.name] = np.array(known[entry.name], dtype)
            else:
                feeds[entry.name] = next(pasts, np.zeros((1, entry.shape[1], 0, self.size), dtype))
        logits, *self.past = self.session.run(None, feeds)
        return logits[0, -1].astype(np.float32)


def random_tokens(count, seed=0, vocabulary=VOCABULARY):
    return np.random.default_rng([count, seed]).integers(0, vocabulary, count).tolist()
