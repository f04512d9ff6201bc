"""export_decoders.py optimum|genai FOLDER: export decoders with that tool, each into a folder of its own.

Beside each goes `expected.npz`, with some tokens and the logits that transformers gives after each. The small models
have random weights. Optimum needs another version of transformers, so this runs as a process of its own.
"""

import runpy
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
import transformers as hf

GPT2, SMOL = "distilbert/distilgpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"
SIZES = {"vocab_size": 320, "hidden_size": 128, "num_hidden_layers": 2, "num_attention_heads": 4}
SIZES |= {"initializer_range": 0.1, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
WIDE = SIZES | {"intermediate_size": 192, "max_position_embeddings": 512}
SHARED = WIDE | {"num_key_value_heads": 2}
LONGROPE = {"type": "longrope", "short_factor": [1.0] * 16, "long_factor": [4.0] * 16}
SMALL = {
    "bloom": SIZES,
    "falcon": WIDE,
    "gemma2": SHARED | {"head_dim": 32, "sliding_window": 5},
    "gemma3_text": SHARED | {"head_dim": 32, "sliding_window": 5},
    "gpt_neo": WIDE | {"num_layers": 2, "attention_types": [[["global", "local"], 1]], "window_size": 5},
    "gpt_neox": WIDE,
    "gptj": WIDE | {"rotary_dim": 16},
    "llama": SHARED | {"tie_word_embeddings": True},
    "mistral": SHARED | {"sliding_window": 5},
    "opt": WIDE | {"init_std": 0.1},
    "phi": SHARED,
    "phi3": SHARED | {"original_max_position_embeddings": 320, "rope_scaling": LONGROPE},
    "qwen2": SHARED,
    "qwen3": SHARED | {"head_dim": 32},
}

# A model, and for the builder its precision, its provider and any options.
EXPORTS = {
    "optimum": [GPT2, *(name for name in SMALL if name != "phi")],
    "genai": [
        f"{SMOL} fp32 cpu",
        f"{SMOL} int4 cpu",
        *(f"{name} fp32 cpu" for name in ("gemma2", "llama", "mistral", "phi", "phi3", "qwen2", "qwen3")),
        "llama fp32 cpu prune_lm_head=true",
        "llama fp16 cpu",
        "llama fp16 cuda",
        "llama bf16 cuda",
        "phi3 fp16 dml",
        "qwen3 fp16 cuda",
    ],
}


def folder_name(export):
    return export.rpartition("/")[2].replace(" ", "-")


def export_one(tool, export, target, scratch):
    name, *options = export.split()
    torch.manual_seed(0)
    if name in SMALL:
        model = hf.AutoModelForCausalLM.from_config(hf.AutoConfig.for_model(name, **SMALL[name]))
    else:
        model = hf.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    model.save_pretrained(scratch)
    tokenizer = hf.AutoTokenizer.from_pretrained(SMOL if name in SMALL else name)
    text = tokenizer("A small bird with a red cap feeds on the seeds of birches in winter. " * 30).input_ids
    tokens = np.random.default_rng(0).integers(3, 320, 300) if name in SMALL else np.array(text[:300])
    model.set_attn_implementation("eager")  # The others leave out Gemma's soft cap.
    with torch.no_grad():
        logits = model.eval()(torch.from_numpy(tokens[None])).logits[0].numpy()
    if tool == "optimum":
        from optimum.exporters.onnx import main_export

        main_export(scratch, target, task="text-generation-with-past", do_validation=False)
    else:
        tokenizer.save_pretrained(scratch)
        sys.argv = ["builder", "-i", scratch, "-c", scratch, "-o", str(target), "-p", options[0], "-e", options[1]]
        sys.argv += ["--extra_options", "hf_token=false", *options[2:]]
        runpy.run_module("onnxruntime_genai.models.builder", run_name="__main__")
    np.savez(target / "expected.npz", tokens=tokens, logits=logits)


if __name__ == "__main__":
    tool, folder = sys.argv[1:]
    for export in EXPORTS[tool]:
        target = Path(folder) / folder_name(export)
        if not (target / "expected.npz").exists():
            with tempfile.TemporaryDirectory() as scratch:
                export_one(tool, export, target, scratch)
