"""The attention operators of com.microsoft that take masks of padding."""

import numpy as np
import onnx

from .onnx_microsoft_fused import maybe, microsoft
from .onnx_microsoft_quantized import scale, weights
from .onnx_trials import model_trial, node_trial

f32, i32 = np.float32, np.int32


def rarely(random, value):
    return value if random.chance(0.25) else None


def key_mask(random, batch, queries, keys):
    """Any of the forms of a mask of padding. Some rows are hidden whole."""
    flags = random.pick((0, 1), (0, 1), (-1, 2))
    return random.pick(
        None,
        None,
        random.array([batch, keys], i32, *flags),
        random.array([batch, queries, keys], i32, *flags),
        random.array([random.pick(1, batch), 1], i32, *flags),
        random.array([batch], i32, 0, keys + 1),
        random.array([2 * batch], i32, 0, keys),
        random.array([3 * batch + 2], i32, 0, keys),
    )


def score_bias(random, batch, heads, queries, keys, dtype=f32):
    return rarely(random, random.array([random.pick(1, batch), random.pick(1, heads), queries, keys], dtype))


def attention_attributes(random, heads):
    return {
        "num_heads": heads,
        "unidirectional": random.pick(None, 0, 1, 1),
        "scale": random.pick(None, 0.0, 0.3),
        "mask_filter_value": random.pick(None, None, -3.0, -100.0, float(np.finfo(f32).min), -np.inf),
    }


def tolerance_under(mask, attributes):
    """A row that is hidden whole has scores near -10,000, where float32 has steps of 0.001."""
    return 2e-3 if mask is not None and attributes["mask_filter_value"] is None else 1e-4


@microsoft("Attention", "QAttention")
def projected_attention(random, operator, folder):
    batch, queries, heads, size, depth = random.shape(5, 5, 1, 4)
    past = maybe(random, random.array([2, batch, heads, random.between(0, 4), size]))
    keys = queries + (0 if past is None else past.shape[3])
    attributes = attention_attributes(random, heads)
    attributes |= {"do_rotary": rarely(random, 0), "past_present_share_buffer": rarely(random, 0)}
    mask, columns = key_mask(random, batch, queries, keys), 3 * heads * size
    if "QAttention" in operator:
        dtype, channels = random.pick(np.uint8, np.int8), [random.pick([], [1], [columns]) for _ in range(2)]
        inputs = [random.array([batch, queries, depth], np.uint8), weights(random, [depth, columns], dtype)]
        inputs += [random.array(columns), scale(random, around=0.005), scale(random, channels[0], 0.005), mask]
        inputs += [maybe(random, random.array([], np.uint8)), maybe(random, random.array(channels[1], dtype)), past]
    else:
        if past is None and random.chance():
            attributes["qkv_hidden_sizes"] = [heads * size, heads * size, heads * random.between(1, 4)]
            columns = sum(attributes["qkv_hidden_sizes"])
        attributes["rotary_embedding_dim"] = rarely(random, 0)
        inputs = [random.array([batch, queries, depth]), random.array([depth, columns]) / 2, random.array(columns)]
        inputs += [mask, past, score_bias(random, batch, heads, queries, keys)]
    outputs = 2 if past is not None or ("qkv_hidden_sizes" not in attributes and random.chance()) else 1
    tolerance = tolerance_under(mask, attributes)
    return node_trial(random, operator, inputs, outputs, attributes=attributes, tolerance=tolerance)


def with_beams(bias):
    """With beam indices, ONNX Runtime misreads a bias that differs by row."""
    return None if bias is None else bias[:1]


def trial_with_scores(random, operator, inputs, present, attributes, tolerance):
    scores = "scores" if attributes.get("output_qk", random.chance()) else ""
    trial = node_trial(random, operator, inputs, ["y", *present, scores], attributes=attributes)
    model = onnx.load_from_string(trial.source)
    for output in model.graph.output:  # ONNX Runtime cannot infer the type of the scores.
        output.type.tensor_type.elem_type = onnx.TensorProto.FLOAT
    return model_trial(model, *trial.runs, tolerance=tolerance)


@microsoft("MultiHeadAttention")
def multi_head_attention(random, operator, folder):
    batch, queries, heads, size = random.shape(4, 4, 1, 4)
    queries = random.pick(1, queries)
    form = random.pick("new", "new", "finished", "past", "past", "room", "room")
    new_keys = queries if form == "room" or random.chance() else random.between(1, 5)
    value_size = random.pick(size, random.between(1, 4)) if form == "new" else size
    past = random.between(0, 4) if form in ("past", "room") else 0
    inputs = [random.array([batch, queries, heads * size])]
    if form == "finished":
        inputs += [random.array([batch, heads, new_keys, size]) for _ in range(2)]
    else:
        inputs += [random.array([batch, new_keys, heads * extent]) for extent in (size, value_size)]
    mask = key_mask(random, batch, queries, past + new_keys)
    inputs += [maybe(random, random.array(heads * (2 * size + value_size))), mask]
    inputs.append(score_bias(random, batch, heads, queries, past + new_keys))
    if form in ("past", "room"):
        capacity = past + (new_keys + random.between(0, 3) if form == "room" else 0)
        inputs += [random.array([batch, heads, capacity, size]) for _ in range(2)]
    if form == "room":
        inputs.append(i32([past]))
    # With beam indices, ONNX Runtime reads any mask as a flag for each key.
    if form == "room" and queries == 1 and (mask is None or mask.shape == (batch, past + 1)) and random.chance():
        width, inputs[5] = random.pick(1, batch), with_beams(inputs[5])
        inputs.append(random.array([batch // width, width, capacity], i32, 0, width - 1))
    # Without outputs for the present, ONNX Runtime forgets the past.
    present = ["k", "v"] if form in ("past", "room") or random.chance() else ["", ""]
    attributes = attention_attributes(random, heads)
    return trial_with_scores(random, operator, inputs, present, attributes, tolerance_under(mask, attributes))


@microsoft("DecoderMaskedMultiHeadAttention")
def attention_of_one_token(random, operator, folder):
    (groups, width, heads, size), is_cross = random.shape(4, 4, 1, 3), random.chance(0.3)
    batch, past = groups * width, random.between(0, 4)
    capacity = past + random.between(1, 3)
    keys = capacity if is_cross else past + 1
    token = [random.array([batch, 1, heads * size]) for _ in range(3)]
    cache = [random.array([batch, heads, capacity, size]) for _ in range(2)]
    mask = maybe(random, random.array([batch, keys], i32, 0, 1))
    inputs = [
        token[0],
        *(cache if is_cross else token[1:]),
        mask,
        with_beams(score_bias(random, batch, heads, 1, keys)),
    ]
    inputs += [None] * 3 if is_cross else [*cache, i32([past])]
    inputs += random.pick([None, None], [i32([width]), random.array([groups, width, capacity], i32, 0, width - 1)])
    inputs.append(maybe(random, random.array(3 * heads * size)))
    attributes = attention_attributes(random, heads) | {"unidirectional": None, "output_qk": random.pick(None, 0, 1)}
    attributes["past_present_share_buffer"] = int(not is_cross)
    present = ["", ""] if is_cross else ["k", "v"]
    return trial_with_scores(random, operator, inputs, present, attributes, tolerance_under(mask, attributes))
