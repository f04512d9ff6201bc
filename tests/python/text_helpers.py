"""Tiny language models whose words are known, for the tests of text."""

import gguf
import numpy as np
from redpoll._text.vocabulary import BYTE_OF_LETTER

KINDS = gguf.TokenType
LETTERS = sorted(BYTE_OF_LETTER, key=BYTE_OF_LETTER.get)
CHATML = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
# A byte's token is its value.
MERGES = ["H i", "Ġ t", "Ġt o", "Ċ Ċ"]
TOKENS = [*LETTERS, *(merge.replace(" ", "") for merge in MERGES), "<s>", "<|im_start|>", "<|im_end|>", "<think>"]
HI, _, TO, NEWLINES, BOS, START, END, THINK = range(256, len(TOKENS))
WIDTH = 288


def byte_level_fields(**changes):
    """Without "tokenizer.ggml." before their names. A change to None leaves a field out."""
    kinds = [KINDS.NORMAL] * BOS + [KINDS.CONTROL] * 3 + [KINDS.USER_DEFINED]
    fields = {"model": "gpt2", "pre": "qwen2", "tokens": TOKENS, "token_type": list(map(int, kinds)), "merges": MERGES}
    fields |= {"bos_token_id": BOS, "eos_token_id": END, **changes}
    return {name: value for name, value in fields.items() if value is not None}


def write_gguf(path, fields, template=None, architecture="llama", fill=lambda writer: None):
    writer = gguf.GGUFWriter(path, architecture)
    adders = {str: writer.add_string, list: writer.add_array, bool: writer.add_bool, int: writer.add_uint32}
    for name, value in fields.items():
        adders[type(value)](f"tokenizer.ggml.{name}", value)
    if template is not None:
        writer.add_chat_template(template)
    fill(writer)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def write_parrot(path, says, template=CHATML, context=256, **changes):
    """A model that says these tokens after a newline, each prompted by the last. After any other, all are equal."""
    fields = byte_level_fields(**changes)
    count = len(fields["tokens"])
    output = np.zeros((count, WIDTH), np.float32)
    output[says, [ord("\n"), *says[:-1]]] = 4
    ones, zeros = np.ones(WIDTH, np.float32), np.zeros((WIDTH, WIDTH), np.float32)

    def fill(writer):
        writer.add_context_length(context)
        writer.add_embedding_length(WIDTH)
        writer.add_feed_forward_length(WIDTH)
        writer.add_block_count(1)
        writer.add_head_count(WIDTH // 32)
        writer.add_layer_norm_rms_eps(1e-5)
        tensors = {"token_embd": np.eye(count, WIDTH, dtype=np.float32), "output": output, "output_norm": ones}
        tensors |= {f"blk.0.{name}_norm": ones for name in ("attn", "ffn")}
        tensors |= {f"blk.0.attn_{name}": zeros for name in ("q", "k", "v", "output")}
        tensors |= {f"blk.0.ffn_{name}": zeros for name in ("gate", "up", "down")}
        for name, tensor in tensors.items():
            writer.add_tensor(f"{name}.weight", tensor)

    return write_gguf(path, fields, template, fill=fill)


def user(text):
    return [{"role": "user", "content": text}]
