"""The operators of com.microsoft that language models use: cached attention, rotary embeddings, linear attention."""

from dataclasses import replace

import numpy as np
from onnx_helpers import assert_close

from .onnx_microsoft_attention import rarely, score_bias
from .onnx_microsoft_fused import maybe, microsoft, tolerance_of
from .onnx_microsoft_quantized import scale
from .onnx_trials import node_trial

f16, f32, i32, i64 = np.float16, np.float32, np.int32, np.int64


def angles(random, rows, pairs, dtype):
    turns = random.array([rows, pairs], f32, -3, 3)
    return [np.cos(turns).astype(dtype), np.sin(turns).astype(dtype)]


@microsoft("GroupQueryAttention")
def group_query_attention(random, operator, folder):
    dtype, size = random.pick(f32, f32, f16), random.pick(8, 16, 32)
    shared, step = random.between(1, 2), random.pick("prompt", "later prompt", "token")
    heads = shared * random.between(1, 3)
    batch = 1 if step == "later prompt" else random.between(1, 3)
    queries = 1 if step == "token" else random.between(1, 5)
    past = 0 if step == "prompt" else random.between(1, 6)
    total = past + queries
    last = i32([total - 1, *random.array(batch - 1, i32, 0, total - 1)])
    if random.chance():
        inputs = [random.array([batch, queries, (heads + 2 * shared) * size], dtype), None, None]
    else:
        inputs = [random.array([batch, queries, count * size], dtype) for count in (heads, shared, shared)]
    capacity = random.pick(past, total, total + 3)
    has_past = step != "prompt" or random.chance()
    inputs += [random.array([batch, shared, capacity, size], dtype) if has_past else None for _ in range(2)]
    inputs += [last.reshape(random.pick([-1], [-1, 1])), i32(random.pick(total, [total]))]
    attributes = {"num_heads": heads, "kv_num_heads": shared, "scale": random.pick(None, 0.0, 0.3)}
    attributes |= {"softcap": rarely(random, 1.5), "smooth_softmax": random.pick(None, None, -1, 0, 1)}
    attributes |= random.pick({}, {"causal": 0}, {"causal": 1}, {"local_window_size": random.pick(-1, 1, 2, 4)})
    if step == "prompt" and attributes.get("local_window_size", -1) > 0:
        last[:] = total - 1  # ONNX Runtime's two kernels disagree on the window of a padding token.
    attributes |= rarely(random, {"sliding_window_cache": 0, "k_quant_type": "NONE", "v_quant_type": "NONE"}) or {}
    attributes["kv_cache_bit_width"] = rarely(random, 0)
    if size >= 16 and random.chance():
        attributes |= {"do_rotary": 1, "rotary_interleaved": random.pick(None, 0, 1)}
        inputs += angles(random, 20, random.pick(8, size // 2), dtype)
        inputs.append(maybe(random, random.array([batch, queries], i64, 0, 12)))
    else:
        inputs += [None] * 3
    inputs += [score_bias(random, batch, heads, queries, total, dtype), rarely(random, random.array(heads, dtype))]
    attributes["qk_output"] = random.pick(None, None, None, 0, 1, 2)
    outputs = 4 if attributes["qk_output"] else 3
    return node_trial(random, operator, inputs, outputs, attributes=attributes, tolerance=tolerance_of(dtype))


@microsoft("GroupQueryAttention")
def group_query_caches(random, operator, folder):
    """Caches that are quantized or hold only a window, and chunks that are padded."""
    is_chunk, is_windowed, is_quantized = (random.chance() for _ in range(3))
    queries, shared, size, window = random.pick(1, random.between(1, 6)), random.between(1, 2), 16, random.between(1, 4)
    batch = random.between(1, 3) if is_chunk or queries == 1 else 1
    valid = random.array(batch, i32, 1, queries) if is_chunk else np.full(batch, queries, i32)
    lengths = valid + random.array(batch, i32, 0, 9)
    capacity = window + random.between(0, 3) if is_windowed else 9 + queries
    attributes = {"num_heads": 2 * shared, "kv_num_heads": shared, "do_rotary": 1}
    attributes |= {"local_window_size": window, "sliding_window_cache": 1} if is_windowed else {}
    inputs = [random.array([batch, queries, count * size]) for count in (2 * shared, shared, shared)]
    inputs += [random.array([batch, shared, capacity, size], np.int8 if is_quantized else f32) for _ in range(2)]
    inputs += [lengths - 1, i32(max(lengths.max(), queries)), *angles(random, 20, 8, f32), None, None, None]
    kind = random.pick("PER_TENSOR", "PER_CHANNEL")
    shape = [1] if kind == "PER_TENSOR" else [1, shared, 1, size]
    inputs += [scale(random, shape, 0.02) if is_quantized else None for _ in range(2)]
    attributes |= {"k_quant_type": kind, "v_quant_type": kind, "kv_cache_bit_width": 8} if is_quantized else {}
    trial = node_trial(random, operator, [*inputs, None, None, valid if is_chunk else None], 3, attributes=attributes)

    at_once = capacity - window + 1
    held = lengths - is_windowed * at_once * (np.maximum(lengths - window, 0) // at_once)

    def compare(got, want):
        """What lies beyond a row's valid tokens is unspecified."""
        assert got.shape == want.shape
        for got_row, want_row, count in zip(got, want, valid if got.ndim == 3 else held, strict=True):
            assert_close(got_row[..., :count, :], want_row[..., :count, :], 0.02 if is_quantized else 1e-4, steps=1)

    return replace(trial, compare=compare)


@microsoft("RotaryEmbedding", "MRotaryEmbedding")
def rotary_embedding(random, operator, folder):
    dtype, (batch, tokens, heads) = random.pick(f32, f32, f16), random.shape(3, 3, 1, 3)
    pairs = random.between(1, 8)
    size = 2 * pairs + random.pick(0, 0, 2, 6)
    attributes = {"interleaved": random.pick(None, 0, 1), "scale": rarely(random, random.pick(1.0, 0.5))}
    attributes |= {"is_packed_batching": rarely(random, random.pick(0, 1))}
    if size > 2 * pairs or random.chance():
        attributes |= {"num_heads": heads, "rotary_embedding_dim": random.pick(2 * pairs, 2 * pairs, 0, None)}
    x = random.array(random.pick([batch, tokens, heads * size], [batch, heads, tokens, size]), dtype)
    positions = random.pick([batch, tokens], [batch, tokens], [1], [1, 1], [])
    if "MRotary" in operator:
        first, second = sorted(random.array(2, i64, 0, pairs).tolist())
        attributes |= {
            "mrope_section": [first, second - first, pairs - second],
            "mrope_layout": random.pick(None, 0, 1),
        }
        positions = [3, batch, tokens]
    inputs = [x, random.array(positions, i64, 0, 8), *angles(random, 12, random.pick(pairs, size // 2), dtype)]
    return node_trial(random, operator, inputs, attributes=attributes, tolerance=tolerance_of(dtype))


@microsoft("LinearAttention")
def linear_attention(random, operator, folder):
    batch, tokens, key_size, value_size = random.shape(4, 4, 1, 4)
    query_heads, heads = random.pick((1, 1), (2, 2), (4, 2), (2, 4), (1, 3))
    key_heads = random.pick(heads, min(heads, query_heads))
    rule = random.pick(None, "linear", "gated", "delta", "gated_delta")
    widths = query_heads * key_size, key_heads * key_size, heads * value_size
    inputs = [random.array([batch, tokens, width]) / 2 for width in widths]
    inputs.append(maybe(random, random.array([batch, heads, key_size, value_size])))
    decays = random.array([batch, tokens, random.pick(heads, heads * key_size)], f32, -1, 0)
    inputs.append(None if rule in ("linear", "delta") else decays)
    inputs.append(
        None if rule in ("linear", "gated") else random.array([batch, tokens, random.pick(1, heads)], f32, 0, 1)
    )
    attributes = {"q_num_heads": query_heads, "kv_num_heads": heads, "update_rule": rule}
    attributes |= {"scale": random.pick(None, 0.0, 0.3), "chunk_size": rarely(random, 2)}
    return node_trial(random, operator, inputs, 2, attributes=attributes | {"state_window": rarely(random, 0)})


@microsoft("LinearAttentionGate")
def linear_attention_gate(random, operator, folder):
    dtype, shape = random.pick(f32, f16), random.shape(3, 3)
    inputs = [random.array(shape, dtype) * dtype(random.pick(1, 50)), random.array(shape[2]), random.array(shape[2])]
    inputs += random.pick([], [random.array(shape, dtype)])
    return node_trial(random, operator, inputs, len(inputs) - 2, tolerance=tolerance_of(dtype))


@microsoft("CausalConvWithState")
def causal_conv(random, operator, folder):
    batch, tokens, taps = random.shape(3, 3, 1, 4)
    attributes = {"activation": random.pick(None, "none", "silu", "swish"), "dilation": random.pick(None, 1, 2)}
    attributes |= {
        "channels_last": random.pick(None, 0, 1),
        "ndim": rarely(random, 1),
        "state_window": rarely(random, 0),
    }
    channels = random.shape(1, 2 if attributes["channels_last"] else 1, 1, 3)

    def signal(length):
        return random.array([batch, length, *channels] if attributes["channels_last"] else [batch, *channels, length])

    count = int(np.prod(channels))
    inputs = [signal(tokens), random.array([count, 1, taps]), maybe(random, random.array(count))]
    inputs.append(maybe(random, signal((taps - 1) * (attributes["dilation"] or 1))))
    return node_trial(random, operator, inputs, 2, attributes=attributes)
