"""SmolLM2's own weights in GGUF and ONNX, for `make test-language` and the benchmarks.

Each file is made with its format's own tools. The GGUF files have no tokenizer.
"""

import ctypes
import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gguf
import ml_dtypes
import numpy as np
from huggingface_hub import hf_hub_download, snapshot_download

# GGUF's keys, and those of config.json that they come from.
SIZES = {
    "context_length": "max_position_embeddings",
    "embedding_length": "hidden_size",
    "block_count": "num_hidden_layers",
    "feed_forward_length": "intermediate_size",
    "vocab_size": "vocab_size",
    "attention.head_count": "num_attention_heads",
    "attention.head_count_kv": "num_key_value_heads",
}
NUMBERS = {"attention.layer_norm_rms_epsilon": "rms_norm_eps", "rope.freq_base": "rope_theta"}


def repository(size: str) -> str:
    """`size` is 135M, 360M or 1.7B."""
    return f"HuggingFaceTB/SmolLM2-{size}-Instruct"


def download(size: str, name: str) -> Path:
    return Path(hf_hub_download(repository(size), name))


def read_safetensors(path: Path) -> Iterator[tuple[str, Any]]:
    """They are all bfloat16."""
    with path.open("rb") as file:
        entries = json.loads(file.read(int.from_bytes(file.read(8), "little")))
        data = np.memmap(path, np.uint8, "r", offset=file.tell())
    entries.pop("__metadata__", None)
    for name, entry in sorted(entries.items()):
        yield name, data[slice(*entry["data_offsets"])].view(ml_dtypes.bfloat16).reshape(entry["shape"])


def write_float16(size: str, path: Path) -> Path:
    config = json.loads(download(size, "config.json").read_text())
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_tokenizer_model("none")
    for key, source in SIZES.items():
        writer.add_uint32(f"llama.{key}", config[source])
    for key, source in NUMBERS.items():
        writer.add_float32(f"llama.{key}", config[source])
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    pairs = config["hidden_size"] // config["num_attention_heads"] // 2
    for name, x in read_safetensors(download(size, "model.safetensors")):
        if "q_proj" in name or "k_proj" in name:  # The partners in a rotation become neighbours.
            x = x.reshape(-1, 2, pairs, x.shape[1]).swapaxes(1, 2).reshape(x.shape)
        writer.add_tensor(str(names.get_name(name, [".weight"])), x.astype(np.float16 if x.ndim == 2 else np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def quantize(source: Path, mixture: str, path: Path) -> Path:
    """`mixture` is one of llama.cpp's, such as Q4_K_M."""
    import llama_cpp

    options = llama_cpp.llama_model_quantize_default_params()
    options.ftype = getattr(llama_cpp, f"LLAMA_FTYPE_MOSTLY_{mixture}")
    if llama_cpp.llama_model_quantize(bytes(source), bytes(path), ctypes.byref(options)) != 0:
        raise RuntimeError(f"llama.cpp could not write {path}")
    return path


def cached(size: str, kind: str, folder: Path) -> Path:
    """A GGUF file of one of llama.cpp's mixtures or, for int4, a folder from ONNX Runtime GenAI's builder."""
    path = folder / f"SmolLM2-{size}-{kind}{'' if kind == 'int4' else '.gguf'}"
    if path.exists():
        return path
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        made = Path(scratch, "made")
        if kind == "int4":
            source = snapshot_download(repository(size), ignore_patterns=["onnx/*"])
            options = ["-i", source, "-o", str(made), "-c", scratch, "-p", kind, "-e", "cpu"]
            builder = [sys.executable, "-m", "onnxruntime_genai.models.builder"]
            subprocess.run([*builder, *options, "--extra_options", "hf_token=false"], check=True, stdout=sys.stderr)
        else:
            quantize(write_float16(size, Path(scratch, "float16")), kind, made)
        return made.rename(path)
