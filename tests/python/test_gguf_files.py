"""The GGUF container: keys, parts, refusals, and files that are damaged or enormous."""

import contextlib
import struct

import gguf
import numpy as np
import pytest
import redpoll
from gguf_helpers import ARCHITECTURES, Stored, random_model, save, write_model
from redpoll._native import gguf_fields

TOKENS = np.array([[1, 2, 3]])
TINY = {"layers": 1, "width": 8, "hidden": 4, "heads": 2, "shared_heads": 1, "vocabulary": 4}
Type = gguf.GGUFValueType


def logits(source):
    return redpoll.load(source).run(TOKENS)["logits"]


def string(contents):
    return struct.pack("<Q", len(contents)) + contents


def header(tensors=0, keys=0, version=3):
    return b"GGUF" + struct.pack("<IQQ", version, tensors, keys)


def key(name, kind, value):
    return string(name) + struct.pack("<I", kind) + value


def tensor(name, extents, kind=0, offset=0):
    return string(name) + struct.pack(f"<I{len(extents)}QIQ", len(extents), *extents, kind, offset)


def test_every_type_of_value(tmp_path):
    typed = {
        "UINT8": 255,
        "INT8": -128,
        "UINT16": 65535,
        "INT16": -32768,
        "UINT32": 2**32 - 1,
        "INT32": -(2**31),
        "UINT64": 2**64 - 1,
        "INT64": -(2**63),
        "FLOAT32": 0.25,
        "FLOAT64": 0.1,
        "BOOL": True,
        "STRING": b"\xff\0a",
    }
    keys = {f"general.{name}": (value, Type[name]) for name, value in typed.items()}
    keys |= {f"general.{name}s": ([value] * 2, Type.ARRAY, Type[name]) for name, value in typed.items()}
    fields = gguf_fields(str(write_model(tmp_path / "a.gguf", keys=keys, **TINY)))
    for name, value in typed.items():
        assert fields[f"general.{name}"] == value and type(fields[f"general.{name}"]) is type(value)
        assert fields[f"general.{name}s"] == [value] * 2

    (tmp_path / "b.gguf").write_bytes(header(keys=1) + key(b"\xff", Type.ARRAY, struct.pack("<IQ", Type.STRING, 0)))
    assert gguf_fields(str(tmp_path / "b.gguf")) == {"\\xff": []}


@pytest.mark.parametrize("alignment", [1, 8, 4096])
def test_versions_and_alignments(alignment, tmp_path):
    want = logits(write_model(tmp_path / "a.gguf", **TINY))
    data = save(random_model(**TINY), tmp_path / "b.gguf", alignment).read_bytes()
    np.testing.assert_array_equal(logits(data), want)
    np.testing.assert_array_equal(logits(b"GGUF\2" + data[5:]), want)


def write_parts(folder, options=TINY, **writer_options):
    save(random_model(**options), folder / "m.gguf", split_max_tensors=5, **writer_options)
    return sorted(folder.glob("m-*.gguf"))


@pytest.mark.parametrize("small_first_shard", [False, True])
def test_any_part_opens_the_model(small_first_shard, tmp_path):
    whole = write_model(tmp_path / "whole.gguf", **TINY)
    parts = write_parts(tmp_path, small_first_shard=small_first_shard)
    assert len(parts) == 3 + small_first_shard
    want = redpoll.LanguageModel(whole).start().append([1, 2])
    for part in parts:
        np.testing.assert_array_equal(logits(part), logits(whole))
        np.testing.assert_allclose(redpoll.LanguageModel(part).start().append([1, 2]), want, atol=1e-6)
        assert gguf_fields(str(part))["llama.block_count"] == 1


def test_parts_in_a_download_cache(tmp_path):
    (tmp_path / "snapshot").mkdir()
    for number, part in enumerate(write_parts(tmp_path)):
        (tmp_path / "snapshot" / part.name).symlink_to(part.rename(tmp_path / f"blob{number}"))
    assert logits(tmp_path / "snapshot/m-00001-of-00003.gguf").shape == (1, 3, 4)


def test_a_part_that_is_wrong_is_named(tmp_path):
    first, second, third = write_parts(tmp_path)
    with pytest.raises(redpoll.ModelError, match=r"part 2 of 3, .* ends in '-00002-of-00003.gguf'"):
        redpoll.load(second.read_bytes())

    (tmp_path / "other").mkdir()
    stranger = write_parts(tmp_path / "other", TINY | {"tied": True})[1]
    for contents, words in [
        (third.read_bytes(), "it is part 3 of 3"),
        (stranger.read_bytes(), "of a model with 11 tensors"),
        (second.read_bytes()[:-100], "cut short"),
        (b"<html>", "no GGUF file"),
    ]:
        second.write_bytes(contents)
        with pytest.raises(redpoll.ModelError, match=f"{second.name}.*{words}"):
            redpoll.load(first)
    second.unlink()
    with pytest.raises(redpoll.ModelError, match=f"'{second.name}' cannot be read"):
        redpoll.load(first)
    with pytest.raises(redpoll.ModelError, match="part 1 of 3"):
        redpoll.load(first.rename(tmp_path / "renamed.gguf"))


def test_all_that_is_missing_is_in_one_message(tmp_path):
    model = random_model(width=256, keys={"attention.clamp_kqv": 8.0, "rope.scaling.type": "spiral"})
    model.tensors["blk.0.attn_q.weight"] = Stored("IQ2_XXS", np.zeros((256, 66), np.uint8))
    model.tensors["output_norm.weight"] = np.ones(256, np.float64)
    for layer in range(2):
        model.tensors[f"blk.{layer}.attn_sinks.weight"] = np.zeros(4, np.float32)
    with pytest.raises(redpoll.UnsupportedError) as refusal:
        redpoll.LanguageModel(save(model, tmp_path / "a.gguf"))
    assert str(refusal.value).split(": ")[1].split("; ") == [
        "the key 'llama.attention.clamp_kqv'",
        "the rotary scaling 'spiral'",
        "the tensor 'blk.*.attn_sinks.weight'",
        "weights of the type F64",
        "weights of the type IQ2_XXS",
    ]

    model.architecture = "mamba"
    with pytest.raises(redpoll.UnsupportedError, match=r"the architecture 'mamba'; .*F64; .*IQ2_XXS"):
        redpoll.load(save(model, tmp_path / "a.gguf"))


def test_each_type_has_the_name_that_the_gguf_package_gives_it():
    for number, name in [*((kind.value, kind.name) for kind in gguf.GGMLQuantizationType), (999, "number 999")]:
        data = header(1, 1) + key(b"general.architecture", Type.STRING, string(b"x")) + tensor(b"t", [256], number)
        with pytest.raises(redpoll.UnsupportedError) as refusal:
            redpoll.load(data + bytes(4096))
        assert "type" not in str(refusal.value) or str(refusal.value).endswith(f"the type {name}")


@pytest.mark.parametrize(
    ("architecture", "keys", "words"),
    [
        ("llama", {"general.type": "adapter"}, "adapters"),
        ("clip", {}, "projectors"),
        ("llama", {"general.type": "imatrix"}, "of the kind 'imatrix'"),
        ("llama", {"attention.causal": False}, "llama.attention.causal"),
        ("llama", {"attention.head_count": [2]}, "each layer in the key 'llama.attention.head_count'"),
        ("llama", {"attention.value_length": 2}, "keys and values of two sizes"),
        ("llama", {"rope.scaling.yarn_beta_fast": 16.0}, "yarn_beta_fast"),
        ("llama", {"prism.hadamard.version": 1}, "prism.hadamard.version"),
        ("qwen2", {"expert_count": 4}, "qwen2.expert_count"),
        ("qwen3moe", {"expert_group_count": 2}, "expert_group_count"),
        ("gemma3", {"attn_logit_softcapping": 50.0}, "attn_logit_softcapping"),
    ],
)
def test_refusals(architecture, keys, words, tmp_path):
    with pytest.raises(redpoll.UnsupportedError, match=words):
        redpoll.load(write_model(tmp_path / "a.gguf", architecture, keys=keys, **TINY))


def test_keys_that_change_nothing_are_accepted(tmp_path):
    keys = {"attention.causal": True, "expert_count": 0, "rope.scaling.yarn_beta_fast": 32.0, "general.type": "model"}
    want = logits(write_model(tmp_path / "a.gguf", **TINY))
    np.testing.assert_array_equal(logits(write_model(tmp_path / "b.gguf", keys=keys, **TINY)), want)


def test_other_kinds_of_file(tmp_path):
    for source, words in [
        (save(random_model(**TINY), tmp_path / "a.gguf", endianess=gguf.GGUFEndian.BIG), "big-endian"),
        (header(version=1), "version 1 of GGUF"),
        (header(version=4), "version 4 of GGUF"),
        (header(keys=1) + key(b"a", Type.ARRAY, struct.pack("<IQ", Type.ARRAY, 0)), "array of arrays"),
    ]:
        with pytest.raises(redpoll.UnsupportedError, match=words):
            redpoll.load(source)
    with pytest.raises(redpoll.ModelError, match="GGML file"):
        redpoll.load(b"tjgg\3\0\0\0")


@pytest.mark.parametrize(
    ("architecture", "keys", "words"),
    [
        ("llama", {"block_count": None}, "'llama.block_count' is missing"),
        ("llama", {"block_count": 2**31 - 1}, "'blk.1.attn_norm.weight' is missing"),
        ("llama", {"block_count": "one"}, "must be an integer"),
        ("llama", {"embedding_length": (-8, Type.INT32)}, "must be an integer"),
        ("llama", {"attention.head_count": 0}, "cannot be 0"),
        ("llama", {"attention.head_count_kv": 3}, "2 heads cannot share 3"),
        ("llama", {"feed_forward_length": 5}, r"ffn_gate.weight' has the shape \[4, 8\], but .* \[5, 8\]"),
        ("llama", {"attention.layer_norm_rms_epsilon": float("nan")}, "finite"),
        ("llama", {"rope.dimension_count": 6}, "cannot be rotated"),
        ("llama", {"rope.freq_base": 0.0}, "base"),
        ("qwen3moe", {"expert_used_count": 6}, "6 of 5 experts"),
        ("gemma2", {"attention.sliding_window_pattern": [True, False]}, "2 flags .* 1 layers"),
    ],
)
def test_keys_that_make_no_sense(architecture, keys, words, tmp_path):
    with pytest.raises(redpoll.ModelError, match=words):
        redpoll.load(write_model(tmp_path / "a.gguf", architecture, keys=keys, **TINY))


@pytest.mark.parametrize(
    ("start", "words"),
    [
        (header(tensors=2**63), "tensors do not fit"),
        (header(keys=2**64 - 1), "keys do not fit"),
        (header(keys=1) + struct.pack("<Q", 2**62), "bytes of text do not fit"),
        (header(keys=1) + key(b"a", Type.ARRAY, struct.pack("<IQ", Type.UINT64, 2**61)), "elements do not fit"),
        (header(keys=1) + key(b"a", 13, b""), "unknown type 13"),
        (header(keys=2) + key(b"a", Type.UINT8, b"\0") * 2, "'a' occurs twice"),
        (header(keys=1) + key(b"general.alignment", Type.UINT32, bytes(4)), "alignment of 0"),
        (header(keys=1) + key(b"general.architecture", Type.UINT8, b"\0"), "must be a string"),
        (header(), "'general.architecture' is missing"),
        (header(1) + tensor(b"t", [1] * 5), "5 axes"),
        (header(1) + tensor(b"t", [2**63]), "extent"),
        (header(1) + tensor(b"t", [33], kind=2), "33 weights, but a block of Q4_0 has 32"),
        (header(1) + tensor(b"t", [1], offset=4), "misaligned"),
        (header(1) + tensor(b"t", [1], offset=2**40), "cut short"),
        (header(2) + tensor(b"t", [1]) + tensor(b"u", [1]), "'u' .* starts before the end"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_damaged_headers(start, words):
    with pytest.raises(redpoll.ModelError, match=words):
        redpoll.load(start + bytes(256))


def test_enormous_headers(tmp_path):
    for data, words in [
        (header(1) + tensor(b"t", [2**40, 2**40]), "64 bits"),
        (header(1) + tensor(b"t", [1], offset=2**63 - 32), "64 bits"),
        (header(keys=1_000_001) + bytes(14_000_000), "the limit is 1000000"),
        (header(keys=500_000) + bytes(14_000_000), "memory limit"),
    ]:
        with pytest.raises(redpoll.LimitError, match=words):
            redpoll.load(data, memory_limit=1 << 24)
    for keys in [{"block_count": 2**31 - 1}, dict.fromkeys(["attention.key_length", "attention.value_length"], 2**30)]:
        with pytest.raises(redpoll.LimitError, match="limit for its size"):
            redpoll.load(write_model(tmp_path / "a.gguf", "gemma2", keys=keys, **TINY))


def test_a_file_that_is_cut_anywhere(tmp_path):
    data = save(random_model(**TINY), tmp_path / "a.gguf", alignment=4).read_bytes()
    for length in range(4, len(data)):
        with pytest.raises(redpoll.ModelError, match="cut short"):
            redpoll.load(data[:length])


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_damaged_bytes_give_a_result_or_a_typed_error(architecture, tmp_path):
    path = write_model(tmp_path / "a.gguf", architecture, **TINY)
    end = gguf.GGUFReader(path).data_offset
    data = path.read_bytes()
    rng = np.random.default_rng(0)
    for _ in range(500):
        damaged = bytearray(data)
        damaged[rng.integers(end)] = rng.choice([0, 1, 2, 3, 8, 9, 127, 128, 255])
        with contextlib.suppress(redpoll.Error):
            redpoll.load(bytes(damaged), threads=1, memory_limit=1 << 24).run(TOKENS)
