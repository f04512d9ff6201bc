"""ONNX's standard attention operators."""

import numpy as np
from onnx import TensorProto, helper, numpy_helper
from onnx_helpers import one_node, onnx_runtime

from .onnx_general_trials import reference
from .onnx_layer_trials import TOLERANCES, any_version, float_type, layer_trial
from .onnx_trials import model_trial
from .trials import generates


def packed(x):
    return x.transpose(0, 2, 1, 3).reshape(x.shape[0], x.shape[2], x.shape[1] * x.shape[3])


def heads_of(random, dtype):
    """Queries, keys and values."""
    rows, shared, size = random.between(1, 3), random.between(1, 2), random.pick(2, 8, 17)
    queries, keys = random.pick(1, 2, 5), random.pick(1, 2, 5, 9)
    return [
        random.array([rows, shared * random.between(1, 3), queries, size], dtype),
        random.array([rows, shared, keys, size], dtype),
        random.array([rows, shared, keys, random.pick(size, 3)], dtype),
    ]


def attention_trial(random, opset, peer):
    q, k, v = heads_of(random, float_type(random))
    attributes = {"is_causal": random.pick(None, 0, 1), "scale": random.pick(None, 0.2)}
    attributes |= {"softcap": random.pick(None, 0.0, 1.5), "qk_matmul_output_mode": random.pick(None, 0, 1, 2, 3)}
    if peer is reference and not attributes["qk_matmul_output_mode"]:
        attributes["softcap"] = None  # The reference caps even the products that it shows.
    attributes["softmax_precision"] = random.pick(None, None, TensorProto.FLOAT)
    if opset >= 25:
        attributes |= {f"{side}_window_size": random.pick(None, -1, 0, 2) for side in ("left", "right")}
    past, lengths, keys = [None, None], None, k.shape[2]
    if random.chance(0.4):
        before = random.between(0, 4)
        past, keys = [random.array([*x.shape[:2], before, x.shape[3]], x.dtype) for x in (k, v)], keys + before
    elif opset >= 24 and random.chance():
        lengths = random.integers(0, keys + 1, len(q))
    columns = random.between(1, keys) if opset >= 24 and random.chance(0.2) else keys
    if peer is onnx_runtime and past[0] is not None and q.shape[2] == 1 < k.shape[2]:
        attributes["is_causal"] = None  # ONNX Runtime lets a lone query after a past see all the new keys.
    shape = [*(random.pick(n, 1) for n in q.shape[random.between(0, 2) : 2]), q.shape[2]]
    # The reference makes its causal mask only as large as the given one.
    if peer is reference and not attributes["is_causal"] and random.chance(0.3):
        shape[-1] = 1
    flags, bias = random.random([*shape, columns]) < 0.7, random.array([*shape, columns], q.dtype)
    mask = random.pick(None, flags, bias, np.where(flags, bias, -np.inf).astype(q.dtype))
    if random.chance():
        attributes |= {"q_num_heads": q.shape[1], "kv_num_heads": k.shape[1]}
        q, k, v = packed(q), packed(k), packed(v)
    outputs = random.pick(1, ["y0", "", "", "y3"]) if past[0] is None else random.pick(3, 4)
    inputs = [q, k, v, mask, *past, *([] if lengths is None else [lengths])]
    trial = layer_trial(random, "Attention", inputs, opset, attributes, outputs=outputs, peer=peer)
    compare = trial.compare
    # ONNX Runtime shows a hidden key's score as the lowest finite number.
    trial.compare = lambda got, want: compare(got, np.where(want < -6e4, want.dtype.type(-np.inf), want))
    return trial


@generates("onnx", "Attention")
def attention(random, *_):
    return attention_trial(random, random.pick(23, 24), onnx_runtime)


@generates("onnx", "Attention")
def attention_by_the_reference(random, operator, _):
    return attention_trial(random, any_version(random, operator), reference)


@generates("onnx", "RotaryEmbedding")
def rotary(random, operator, _):
    rows, heads, steps = random.shape(3, 3, 1, 3)
    size, dtype = random.pick(2, 8, 18), float_type(random)
    turned = random.pick(None, 0, size, 2 * random.between(1, size // 2))
    positions = random.pick(None, random.integers(0, 9, (rows, steps)))
    angles = random.array([*([rows, steps] if positions is None else [9]), (turned or size) // 2], dtype, -3, 3)
    x = random.array([rows, heads, steps, size], dtype)
    attributes = {"interleaved": random.pick(None, 0, 1), "rotary_embedding_dim": turned}
    x, attributes["num_heads"] = random.pick((x, None), (x, heads), (packed(x), heads))
    return layer_trial(random, operator, [x, np.cos(angles), np.sin(angles), positions], 23, attributes)


@generates("onnx", "LinearAttention")
def linear_attention(random, operator, _):
    opset, rule = random.pick(27, 29), random.pick(None, "linear", "gated", "delta", "gated_delta")
    rows, steps, key_heads, repeats = random.between(1, 2), random.between(0, 5), *random.shape(2, 2, 1, 2)
    size, value_size, dtype = random.pick(1, 4), random.pick(3, 4), float_type(random)
    repeats_values = opset >= 29 and random.chance()
    query_heads, heads = (key_heads, key_heads * repeats) if repeats_values else (key_heads * repeats, key_heads)

    def by_step(width, low, high):
        return random.array([rows, steps, width], dtype, low, high)

    inputs = [by_step(query_heads * size, -1, 1), by_step(key_heads * size, -1, 1), by_step(heads * value_size, -1, 1)]
    inputs.append(random.pick(None, random.array([rows, heads, size, value_size], dtype)))
    inputs.append(by_step(heads * random.pick(1, size), -1, 0) if rule in (None, "gated", "gated_delta") else None)
    inputs.append(by_step(random.pick(1, heads), 0, 1) if rule in (None, "delta", "gated_delta") else None)
    attributes = {"q_num_heads": query_heads, "kv_num_heads": key_heads}
    attributes["v_num_heads"] = heads if repeats_values else None
    attributes |= {"update_rule": rule, "scale": random.pick(None, 0.0, 0.3), "chunk_size": random.pick(None, 2)}
    outputs = random.between(2, 3 if opset >= 29 else 2)
    return layer_trial(random, operator, inputs, opset, attributes, outputs=outputs, peer=reference)


def modifier(operator, operand):
    ends = [[helper.make_tensor_value_info(name, TensorProto.FLOAT, [None] * 4)] for name in ("before", "after")]
    node = helper.make_node(operator, ["before", "operand"], ["after"])
    return helper.make_graph([node], operator, *ends, [numpy_helper.from_array(operand, "operand")])


@generates("onnx", "ai.onnx.preview.FlexAttention")
def flex_attention(random, operator, _):
    q, k, v = heads_of(random, float_type(random))
    scores = [q.shape[2], k.shape[2]]
    attributes = {
        "scale": random.pick(None, 0.3),
        "softmax_precision": random.pick(None, TensorProto.FLOAT),
        "score_mod": random.pick(None, modifier("Add", random.array(scores))),
        "prob_mod": random.pick(None, modifier("Mul", random.array(scores))),
    }
    given = {name: value for name, value in attributes.items() if value is not None}
    model, feeds = one_node(operator, [q, k, v], 1, 26, attributes=given)
    model.opset_import.append(helper.make_opsetid("ai.onnx.preview", 1))
    return model_trial(model, feeds, tolerance=TOLERANCES[q.dtype.name], peer=reference)
