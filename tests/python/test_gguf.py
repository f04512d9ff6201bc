"""GGUF models, without llama.cpp. tests/language compares them with it."""

import json
import os
import re
import subprocess
import threading
from pathlib import Path

import gguf
import numpy as np
import pytest
import redpoll
from gguf_helpers import (
    ARCHITECTURES,
    FLOAT_TYPES,
    TYPES,
    Stored,
    random_model,
    random_stored,
    random_tokens,
    relative_error,
    save,
    write_model,
)
from onnx_helpers import COMMAND, command
from redpoll import _native

TOKENS = random_tokens(12)
WINDOW = {"attention.sliding_window": 3}


def run(path, tokens, output="logits", plain=False):
    return _native.Session(str(path), 1, 0, [output], plain, "", False).run(np.array(tokens))[output]


@pytest.mark.parametrize("kind", TYPES)
@pytest.mark.parametrize("plain", [True, False], ids=["plain", "fast"])
def test_random_blocks_decode_as_in_the_gguf_package(kind, plain, tmp_path):
    weights, size = gguf.GGML_QUANT_SIZES[gguf.GGMLQuantizationType[kind]]
    blocks = np.random.default_rng(0).integers(0, 256, (4 * 100 * 512 // weights, size), np.uint8)
    with np.errstate(all="ignore"):
        sizes = np.abs(Stored(kind, blocks).floats())
    blocks = blocks[np.all((sizes == 0) | ((sizes > 1e-30) & (sizes < 1e30)), axis=1)][: 100 * 512 // weights]
    model = random_model(width=512, layers=1)
    table = model.tensors["token_embd.weight"] = Stored(kind, blocks.reshape(100, -1))
    got = run(save(model, tmp_path / "a.gguf"), [range(100)], "token_embd", plain).reshape(-1, weights)
    want = table.floats().reshape(-1, weights)
    # A kernel may fuse the multiplication and the addition of the minimum.
    assert np.all(np.abs(got - want) <= (0 if plain else 1e-6) * np.abs(want).max(axis=1, keepdims=True))


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_the_stateless_model_and_the_language_model_agree(architecture, tmp_path):
    path = write_model(tmp_path / "a.gguf", architecture, keys=WINDOW)
    model = redpoll.load(path)
    assert [(x.name, x.dtype, x.shape) for x in (*model.inputs, *model.outputs)] == [
        ("input_ids", np.int64, ("batch", "tokens")),
        ("logits", np.float32, ("batch", "tokens", 100)),
    ]
    batch = np.array([TOKENS, TOKENS[::-1]])
    want = model.run(batch)["logits"]
    assert relative_error(want, run(path, batch, plain=True)) < 1e-4

    language = redpoll.LanguageModel(path)
    sequences = language.start(), language.start()
    for start, end in [(0, 7), (7, 8), (8, 12)]:
        got = language.step(zip(sequences, batch[:, start:end], strict=True))
        assert relative_error(got, want[:, end - 1]) < 5e-3


@pytest.mark.parametrize("architecture", ["llama", "qwen3moe", "gemma2", "phi3"])
def test_a_chunk_of_a_prompt_that_wants_no_logits(architecture, tmp_path):
    path = write_model(tmp_path / "a.gguf", architecture, layers=1, context=1024)
    tokens = random_tokens(600)
    assert relative_error(redpoll.LanguageModel(path).start().append(tokens), run(path, [tokens])[0, -1]) < 5e-3


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_the_smallest_models(architecture, tmp_path):
    """These and the next are small enough to be the fuzzer's seeds."""
    keys = WINDOW | {"rope.scaling.type": "yarn", "rope.scaling.factor": 2.0, "rope.dimension_count": 2}
    sizes = {"width": 4, "hidden": 2, "heads": 2, "shared_heads": 1, "vocabulary": 3}
    model = random_model(architecture, keys=keys | {"tokenizer.ggml.tokens": list("abc")}, **sizes)
    for name in {"llama": ["rope_freqs"], "phi3": ["rope_factors_long", "rope_factors_short"]}.get(architecture, []):
        model.tensors[f"{name}.weight"] = np.float32([2])
    path = save(model, tmp_path / "a.gguf")
    assert path.stat().st_size < 8000
    tokens = np.array([[0, 1, 2, 1, 0]])
    assert relative_error(redpoll.load(path).run(tokens)["logits"], run(path, tokens, plain=True)) < 1e-4


@pytest.mark.parametrize("kind", TYPES)
def test_vectors_and_few_rows_with_rounded_activations(kind, tmp_path):
    width = 32 if kind in FLOAT_TYPES else gguf.GGML_QUANT_SIZES[gguf.GGMLQuantizationType[kind]][0]
    sizes = {"width": width, "hidden": 1, "heads": 1, "shared_heads": 1, "head_size": 2, "vocabulary": 3}
    model = random_model(kind="F16", layers=1, tied=True, **sizes)
    rng = np.random.default_rng(0)
    for name, x in model.tensors.items():
        shape = (x.floats() if isinstance(x, Stored) else x).shape
        if shape[-1] == width:
            model.tensors[name] = random_stored(rng, shape, kind, 1 if len(shape) == 1 else width**-0.5)
    path = save(model, tmp_path / "a.gguf")
    assert path.stat().st_size < 8000
    model.tensors = {name: x.floats() for name, x in model.tensors.items()}
    tokens = np.array([[0, 1, 2]])
    want = run(save(model, tmp_path / "floats.gguf"), tokens)
    assert relative_error(redpoll.load(path).run(tokens)["logits"].ravel(), want.ravel()) < 0.1


def test_layers_as_outputs(tmp_path):
    path = write_model(tmp_path / "a.gguf")
    results = redpoll.load(path, outputs=["blk.0", "logits"]).run(np.array([TOKENS]))
    assert {name: x.shape for name, x in results.items()} == {"blk.0": (1, 12, 64), "logits": (1, 12, 100)}
    with pytest.raises(redpoll.InputError, match=r"no tensor named 'blk\.2'"):
        redpoll.load(path, outputs=["blk.2"])


def is_mapped(path):
    return str(path) in Path("/proc/self/maps").read_text()


def test_only_a_language_model_with_mmap_needs_its_file(tmp_path):
    path = write_model(tmp_path / "a.gguf", kind="Q4_0")
    mapped = redpoll.LanguageModel(path)
    want = mapped.start().append(TOKENS)
    assert is_mapped(path)
    del mapped
    stateless = run(path, [TOKENS])

    copied, model = redpoll.LanguageModel(path, mmap=False), redpoll.load(path)
    assert not is_mapped(path)
    path.write_bytes(b"")
    np.testing.assert_allclose(copied.start().append(TOKENS), want, atol=1e-5)
    np.testing.assert_allclose(model.run(np.array([TOKENS]))["logits"], stateless, atol=1e-5)


@pytest.mark.parametrize("mmap", [True, False])
def test_weights_count_against_the_memory_limit(mmap, tmp_path):
    path = write_model(tmp_path / "a.gguf", vocabulary=20000)
    with pytest.raises(redpoll.LimitError, match="memory limit"):
        redpoll.LanguageModel(path, memory_limit=path.stat().st_size * 9 // 10, mmap=mmap)
    assert not is_mapped(path)
    redpoll.LanguageModel(path, memory_limit=path.stat().st_size * 3, mmap=mmap).start().append(TOKENS)


def test_a_pipe_cannot_be_mapped_and_is_copied(tmp_path):
    path = write_model(tmp_path / "a.gguf")
    os.mkfifo(tmp_path / "pipe")
    writer = threading.Thread(target=(tmp_path / "pipe").write_bytes, args=[path.read_bytes()], daemon=True)
    writer.start()
    got = _native.Decoder(str(tmp_path / "pipe"), 1, 0, 0, True)
    (logits,) = got.step([(_native.DecoderSequence(got), TOKENS)], None, None)
    assert relative_error(logits, redpoll.LanguageModel(path).start().append(TOKENS)) < 1e-3


def test_inspect(tmp_path):
    path = write_model(tmp_path / "a.gguf", kind="Q4_0", keys={"tokenizer.ggml.tokens": list("abc")})
    shown = command("inspect", path, "--graph", tmp_path / "file.dot", "--plan", tmp_path / "plan.dot")
    for line in [
        "GGUF 3, llama",
        "74.2 thousand Q4_0",
        "tokenizer.ggml.tokens: string[3]",
        "llama.attention.layer_norm_rms_epsilon: 1e-05",
        "logits  float32[batch, tokens, 100]",
        "2  Attention",
    ]:
        assert line in shown
    assert "blk.1" in (tmp_path / "file.dot").read_text()
    assert json.loads(command("inspect", path, "--json"))["parameters"] == {"F32": 320, "Q4_0": 74240}


def test_inspect_shows_a_file_that_is_refused(tmp_path):
    model = random_model("mamba")
    model.tensors["blk.0.ssm_in.weight"] = Stored("IQ1_S", np.zeros((2, 50), np.uint8))
    result = subprocess.run([COMMAND, "inspect", save(model, tmp_path / "a.gguf"), "--json"], capture_output=True)
    report = json.loads(result.stdout)
    assert result.returncode == 3
    assert report["unsupported"] == ["the architecture 'mamba'", "weights of the type IQ1_S"]
    assert report["parameters"]["IQ1_S"] == 512
    assert report["metadata"]["custom"]["mamba.block_count"] == "2"


def test_the_other_commands(tmp_path):
    path = write_model(tmp_path / "a.gguf", "qwen3moe")
    np.save(tmp_path / "tokens.npy", [TOKENS])
    command("run", path, tmp_path / "tokens.npy", "-o", tmp_path / "out")
    assert relative_error(np.load(tmp_path / "out/logits.npy"), run(path, [TOKENS])) < 1e-4
    assert re.search("agrees +logits", command("verify", path, tmp_path / "tokens.npy"))
    assert "input_ids  [1, 5]" in command("bench", path, "--size", "tokens=5", "--seconds", "0")
    shown = command("profile", path, "--seconds", "0")
    assert "input_ids  [1, 1]" in shown and "blk.1.ffn_down_exps" in shown
