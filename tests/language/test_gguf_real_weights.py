"""SmolLM2's own weights, as llama.cpp quantizes them, against llama.cpp."""

import ctypes
import json
from pathlib import Path

import gguf
import llama_cpp
import ml_dtypes
import numpy as np
import pytest
import redpoll
from gguf_helpers import Contents, relative_error, save
from huggingface_hub import hf_hub_download
from llama_helpers import llama_logits
from tokenizers import Tokenizer

TEXT = (
    "The redpoll is a small finch that breeds in the birch woods of the far north. In winter it moves south in flocks, "
    "and feeds on the seeds of alder and birch. It has a red cap and a black chin, and it can survive very cold nights "
    "by digging a tunnel in the snow. The capital of France is"
)
PROMPT = 32  # The other tokens go in one by one.


def download(name):
    return Path(hf_hub_download("HuggingFaceTB/SmolLM2-135M-Instruct", name))


def read_safetensors(path):
    """They are all bfloat16."""
    with path.open("rb") as file:
        entries = json.loads(file.read(int.from_bytes(file.read(8), "little")))
        data = file.read()
    entries.pop("__metadata__", None)
    for name, entry in entries.items():
        yield name, np.frombuffer(data[slice(*entry["data_offsets"])], ml_dtypes.bfloat16).reshape(entry["shape"])


@pytest.fixture(scope="module")
def tokenizer():
    return Tokenizer.from_file(str(download("tokenizer.json")))


@pytest.fixture(scope="module")
def halves(tmp_path_factory):
    config = json.loads(download("config.json").read_text())
    size = config["hidden_size"] // config["num_attention_heads"]
    sources = {
        "context_length": "max_position_embeddings",
        "embedding_length": "hidden_size",
        "block_count": "num_hidden_layers",
        "feed_forward_length": "intermediate_size",
        "vocab_size": "vocab_size",
        "attention.head_count": "num_attention_heads",
        "attention.head_count_kv": "num_key_value_heads",
        "attention.layer_norm_rms_epsilon": "rms_norm_eps",
    }
    keys = {f"llama.{key}": config[source] for key, source in sources.items()}
    keys |= {"llama.rope.freq_base": float(config["rope_theta"]), "tokenizer.ggml.model": "none"}
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    tensors = {}
    for name, x in read_safetensors(download("model.safetensors")):
        if "q_proj" in name or "k_proj" in name:  # The partners in a rotation become neighbours.
            x = x.reshape(-1, 2, size // 2, x.shape[1]).swapaxes(1, 2).reshape(x.shape)
        tensors[names.get_name(name, [".weight"])] = x.astype(np.float16 if x.ndim == 2 else np.float32)
    path = save(Contents("llama", keys, dict(sorted(tensors.items()))), tmp_path_factory.mktemp("real") / "f16.gguf")
    yield path
    path.unlink()


def own_logits(path, tokens):
    sequence = redpoll.LanguageModel(path).start()
    return np.array([sequence.append(tokens[:PROMPT]), *(sequence.append([token]) for token in tokens[PROMPT:])])


def divergence(got, want):
    """Kullback-Leibler's, in the mean over the tokens."""
    p, q = (x - np.logaddexp.reduce(x, axis=1, keepdims=True) for x in np.float64([want, got]))
    return (np.exp(p) * (p - q)).sum(axis=1).mean()


def test_float16(halves, tokenizer):
    tokens = tokenizer.encode(TEXT).ids
    got = own_logits(halves, tokens)
    assert relative_error(got, llama_logits(halves, tokens)[PROMPT - 1 :]) < 0.01
    assert tokenizer.decode([got[-1].argmax()]) == " Paris"


@pytest.mark.parametrize("mixture", ["Q8_0", "Q4_0", "Q4_K_M", "Q3_K_M", "IQ4_XS"])
def test_quantized(mixture, halves, tokenizer, tmp_path):
    path = tmp_path / "quantized.gguf"
    options = llama_cpp.llama_model_quantize_default_params()
    options.ftype = getattr(llama_cpp, f"LLAMA_FTYPE_MOSTLY_{mixture}")
    assert llama_cpp.llama_model_quantize(bytes(halves), bytes(path), ctypes.byref(options)) == 0
    tokens = tokenizer.encode(TEXT).ids
    got, want = own_logits(path, tokens), llama_logits(path, tokens)[PROMPT - 1 :]
    path.unlink()
    assert divergence(got, want) < 0.02
    assert np.mean(got.argmax(axis=1) == want.argmax(axis=1)) > 0.75
