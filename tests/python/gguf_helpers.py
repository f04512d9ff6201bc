"""Small GGUF models with random weights.

    path = write_model(tmp_path / "a.gguf", "gemma3", kind="Q4_0", keys={"attention.sliding_window": 4})

To change a model's tensors, make it with `random_model` and write it with `save`.
"""

from dataclasses import dataclass

import gguf
import numpy as np

ARCHITECTURES = ["llama", "qwen2", "qwen3", "qwen3moe", "gemma2", "gemma3", "phi3"]
FLOAT_TYPES = ["F32", "F16", "BF16"]
# The rows of these must be multiples of 32 weights, and of the next of 256.
SMALL_BLOCK_TYPES = ["Q8_0", "Q4_0", "Q4_1", "Q5_0", "Q5_1", "IQ4_NL"]
LARGE_BLOCK_TYPES = ["Q2_K", "Q3_K", "Q4_K", "Q5_K", "Q6_K", "IQ4_XS"]
TYPES = FLOAT_TYPES + SMALL_BLOCK_TYPES + LARGE_BLOCK_TYPES

# The `gguf` package cannot quantize to these, so their blocks are random bytes. For each float16 field of a block:
# its offset, and its size relative to the first. A minimum is such that the weights are about centred.
_SCALES = {
    "Q2_K": {80: 1, 82: 1.5},
    "Q3_K": {108: 1},
    "Q4_K": {0: 1, 2: 7.5},
    "Q5_K": {0: 1, 2: 15.5},
    "Q6_K": {208: 1},
    "IQ4_NL": {0: 1},
    "IQ4_XS": {0: 1},
}


@dataclass
class Stored:
    """A tensor of a GGUF type. `data` is uint8, with a row of blocks along its last axis."""

    kind: str
    data: np.ndarray

    def floats(self):
        return gguf.quants.dequantize(self.data, gguf.GGMLQuantizationType[self.kind])


@dataclass
class Contents:
    """`keys` have their whole names. `tensors` are float32 arrays, or Stored."""

    architecture: str
    keys: dict
    tensors: dict


def random_stored(rng, shape, kind, deviation):
    number = gguf.GGMLQuantizationType[kind]
    if kind not in _SCALES:
        floats = rng.normal(0, deviation, shape).astype(np.float32)
        return Stored(kind, gguf.quants.quantize(floats, number).view(np.uint8))
    weights, size = gguf.GGML_QUANT_SIZES[number]
    blocks = rng.integers(0, 256, (np.prod(shape) // weights, size), np.uint8)
    stored = Stored(kind, blocks.reshape(*shape[:-1], -1))
    scales = rng.uniform(0.5, 1.5, (len(blocks), 1))
    for _ in range(2):
        for offset, relative in _SCALES[kind].items():
            blocks[:, offset : offset + 2] = (scales * relative).astype(np.float16).view(np.uint8)
        scales *= deviation / stored.floats().std()
    return stored


def random_model(
    architecture="llama",
    *,
    kind="F32",
    layers=2,
    width=None,
    hidden=None,
    heads=4,
    shared_heads=2,
    head_size=None,
    vocabulary=100,
    context=512,
    experts=None,
    experts_used=2,
    tied=None,
    biases=None,
    keys=None,
    seed=0,
):
    """`kind` is the type of every matrix. `biases` names the projections that have one, such as "attn_q".

    `keys` are added last, and None removes one. The architecture's name goes before each, unless it starts with
    "general.", "tokenizer." or the like. There is no tokenizer unless they give one.
    """
    rng = np.random.default_rng(seed)
    is_gemma = architecture.startswith("gemma")
    width = width or (256 if kind in LARGE_BLOCK_TYPES else 64)
    hidden = hidden or (512 if kind in LARGE_BLOCK_TYPES else 96)
    size = head_size or width // heads
    experts = experts or (5 if architecture == "qwen3moe" else 0)
    biases = biases or (["attn_q", "attn_k", "attn_v"] if architecture == "qwen2" else [])
    tensors = {}

    def matrix(name, *shape, kind=kind):
        tensors[f"{name}.weight"] = random_stored(rng, shape, kind, shape[-1] ** -0.5)
        if name.split(".")[-1] in biases:
            tensors[f"{name}.bias"] = rng.normal(0, 0.5, shape[0]).astype(np.float32)

    def norm(name, length=width):
        tensors[f"{name}.weight"] = rng.uniform(0.5, 2, length).astype(np.float32)

    matrix("token_embd", vocabulary, width)
    for layer in (f"blk.{i}" for i in range(layers)):
        norm(f"{layer}.attn_norm")
        if architecture == "phi3":
            matrix(f"{layer}.attn_qkv", (heads + 2 * shared_heads) * size, width)
        else:
            for name, count in [("attn_q", heads), ("attn_k", shared_heads), ("attn_v", shared_heads)]:
                matrix(f"{layer}.{name}", count * size, width)
        if architecture in ["qwen3", "qwen3moe", "gemma3"]:
            norm(f"{layer}.attn_q_norm", size)
            norm(f"{layer}.attn_k_norm", size)
        matrix(f"{layer}.attn_output", width, heads * size)
        norm(f"{layer}.ffn_norm")
        if experts:
            matrix(f"{layer}.ffn_gate_inp", experts, width, kind="F32")
            matrix(f"{layer}.ffn_gate_exps", experts, hidden, width)
            matrix(f"{layer}.ffn_up_exps", experts, hidden, width)
            matrix(f"{layer}.ffn_down_exps", experts, width, hidden)
        else:
            if architecture != "phi3":
                matrix(f"{layer}.ffn_gate", hidden, width)
            matrix(f"{layer}.ffn_up", hidden * (2 if architecture == "phi3" else 1), width)
            matrix(f"{layer}.ffn_down", width, hidden)
        if is_gemma:
            norm(f"{layer}.post_attention_norm")
            norm(f"{layer}.post_ffw_norm")
    norm("output_norm")
    if not (is_gemma if tied is None else tied):
        matrix("output", vocabulary, width)

    own = {
        "context_length": context,
        "embedding_length": width,
        "block_count": layers,
        "feed_forward_length": hidden,
        "vocab_size": vocabulary,
        "attention.head_count": heads,
        "attention.head_count_kv": shared_heads,
        "attention.key_length": head_size,
        "attention.value_length": head_size,
        "attention.layer_norm_rms_epsilon": 1e-5,
        "expert_count": experts or None,
        "expert_used_count": experts_used if experts else None,
        "expert_feed_forward_length": hidden if architecture == "qwen3moe" else None,
        "tokenizer.ggml.model": "none",
        **(keys or {}),
    }
    outside = ("general.", "tokenizer.", "split.", "adapter.", "prism.")
    named = {key if key.startswith(outside) else f"{architecture}.{key}": value for key, value in own.items()}
    return Contents(architecture, {key: value for key, value in named.items() if value is not None}, tensors)


def save(model, path, alignment=None, **writer_options):
    """Integers become uint32, and int32 in a list. A pair of a value and a gguf.GGUFValueType says its own type."""
    writer = gguf.GGUFWriter(path, model.architecture, **writer_options)
    if alignment:
        writer.add_custom_alignment(alignment)
    for key, value in model.keys.items():
        if isinstance(value, tuple):
            writer.add_key_value(key, *value)
        elif type(value) is int:
            writer.add_uint32(key, value)
        else:
            writer.add_key_value(key, value, gguf.GGUFValueType.get_type(value))
    for name, tensor in model.tensors.items():
        if isinstance(tensor, Stored):
            writer.add_tensor(name, tensor.data, raw_dtype=gguf.GGMLQuantizationType[tensor.kind])
        else:
            writer.add_tensor(name, tensor)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def write_model(path, architecture="llama", **options):
    """Takes the options of `random_model`, and returns the path."""
    return save(random_model(architecture, **options), path)


def random_tokens(count, vocabulary=100, seed=1):
    return np.random.default_rng(seed).integers(0, vocabulary, count).tolist()


def relative_error(got, want):
    """Of the worst row."""
    got, want = np.atleast_2d(got, want)
    assert got.shape == want.shape
    return float(np.max(np.linalg.norm(got - want, axis=-1) / np.linalg.norm(want, axis=-1)))
