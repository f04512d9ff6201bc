"""The tokens of a GGUF file's vocabulary, against llama.cpp's."""

import collections
import contextlib
import ctypes
import json
import os
import random
import unicodedata
from pathlib import Path

import llama_cpp as api
import pytest
from huggingface_hub import hf_hub_download
from onnx_helpers import ROOT
from redpoll._text.byte_level import SPLITTINGS
from redpoll._text.codec import Codec
from text_helpers import CHATML, KINDS, LETTERS, user, write_gguf
from tokenizers import Tokenizer, models, pre_tokenizers, trainers

SAMPLES = [
    "The redpoll's a finch. They'RE small, I'M told; we'd've seen 12345678 of them, or 3.14159%!",
    "Birkenzeisige überwintern in Mitteleuropa. L'été, où ça? Chích chòe hót líu lo. İstanbul'da",
    "Чечётка — маленькая ПТИЦА. Ένα πουλί τραγουδά. ציפור קטנה الطائر الصغير يغني ١٢٣٤",
    "白腰朱顶雀是一种小鸟。ベニヒワは小さな鳥です、홍방울새는 작은 새입니다",
    "छोटी चिड़िया गाती है। นกตัวเล็กร้องเพลง சிறிய பறவை ትንሽ ወፍ ჩიტი",
    "🐦 🐦‍⬛ 👩🏽‍🔬 🇳🇴🇫🇮 ❤️ 1️⃣ e\u0301\u0301 ½² Ⅷ \U0001d4d0\U0001d4eb ▁under ▁▁",
    "def f(x):\n\tif x <= 0x1F:\r\n        return {'a/b': [1,2]}  # ...\n\n\n    \n</b>//\n/",
    (ROOT / "cli/main.cpp").read_text()[:3000],
    (ROOT / "docs/architecture.md").read_text()[:3000],
]
RUNS = [character * length + end for character in " \n\t=0\xa0" for length in range(40) for end in ("", "x")]
ODDITIES = [*" \n\t\r\v\f\x85\xa0\u2003\u3000\u2028\u180e\u200b\x1c\x04\0▁\ufdd0\ufdd1\ufdd2", "'s", "'LL", "'\u017f"]
# Those that have been in Unicode for long: the two libraries may know different versions of it.
CHARACTERS = [chr(c) for c in range(0x10000) if unicodedata.ucd_3_2_0.category(chr(c)) not in ("Cn", "Cs", "Co")]
CONTROLS = ["<unk>", "<s>", "</s>", "<|im_start|>", "<|im_end|>", "<|endoftext|>", "<|end|>"]
USER_DEFINED = ["<think>", "<b>", "\n\n\n", "\t\t", "\t\t\t"]


def mixtures(count, atoms=()):
    choose = random.Random(0)
    words = " ".join(SAMPLES[:7]).split()
    kinds = [words, words, [" "], ODDITIES, CHARACTERS, CHARACTERS[:128], atoms or words]
    return ["x" + "".join(choose.choice(choose.choice(kinds)) for _ in range(8)) for _ in range(count)]


def train(pre_tokenizer, alphabet, texts):
    """Merges that cross every boundary of words, so that a wrong split shows."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizer
    trainer = trainers.BpeTrainer(vocab_size=6000, initial_alphabet=alphabet, max_token_length=16, show_progress=False)
    tokenizer.train_from_iterator(texts, trainer)
    model = json.loads(tokenizer.to_str())["model"]
    tokens = sorted(model["vocab"], key=model["vocab"].get)
    return [token for token in tokens if token not in CONTROLS + USER_DEFINED], model["merges"]


def with_added_tokens(tokens, kinds):
    kinds = [KINDS.UNKNOWN, *[KINDS.CONTROL] * (len(CONTROLS) - 1), *[KINDS.USER_DEFINED] * len(USER_DEFINED), *kinds]
    tokens = CONTROLS + USER_DEFINED + tokens
    return {"tokens": tokens, "token_type": list(map(int, kinds)), "bos_token_id": 1, "eos_token_id": 2}


@pytest.fixture(scope="module")
def byte_level():
    to_letters = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    tokens, merges = train(to_letters, LETTERS, SAMPLES * 3 + RUNS + mixtures(2000))
    # Some tokens are left without their merges, and only a kind that keeps whole words finds them.
    merges = [" ".join(merge) for i, merge in enumerate(merges) if i % 10 != 9]
    return {"model": "gpt2", "merges": merges, **with_added_tokens(tokens, [KINDS.NORMAL] * len(tokens))}


@pytest.fixture(scope="module")
def sentencepiece():
    pieces, _ = train(pre_tokenizers.Metaspace(prepend_scheme="never"), [], SAMPLES * 3)
    # Rare characters are left to the bytes, and runs of spaces all have the worst score, as in Llama 2.
    counts = collections.Counter("".join(SAMPLES).replace(" ", "▁"))
    pieces = [piece for piece in pieces if counts[piece] != 1] + ["▁" * length for length in range(2, 17)]
    pieces = list(dict.fromkeys([f"<0x{byte:02X}>" for byte in range(256)] + pieces))
    fields = with_added_tokens(pieces, [KINDS.BYTE] * 256 + [KINDS.NORMAL] * (len(pieces) - 256))
    scores = [-float(i) if token.strip("▁") else -1e9 for i, token in enumerate(fields["tokens"])]
    return {"model": "llama", "scores": scores, **fields}


@api.llama_log_callback
def discard(*_):
    pass


@contextlib.contextmanager
def llama_vocabulary(path):
    api.llama_log_set(discard, ctypes.c_void_p())
    options = api.llama_model_default_params()
    options.vocab_only = True
    model = api.llama_model_load_from_file(os.fsencode(path), options)
    assert model
    try:
        yield api.llama_model_get_vocab(model)
    finally:
        api.llama_model_free(model)


def llama_tokens(vocabulary, text, parses_controls=True):
    data = text.encode()
    tokens = (api.llama_token * (3 * len(data) + 8))()
    return tokens[: api.llama_tokenize(vocabulary, data, len(data), tokens, len(tokens), True, parses_controls)]


def assert_matches_llama(path, atoms=CONTROLS + USER_DEFINED):
    codec = Codec(str(path))
    with llama_vocabulary(path) as vocabulary:
        for text in SAMPLES + RUNS + mixtures(1000, atoms):
            assert codec.encode(text) == llama_tokens(vocabulary, text), ascii(text)
        piece = ctypes.create_string_buffer(1024)
        for token in range(api.llama_vocab_n_tokens(vocabulary)):
            size = api.llama_token_to_piece(vocabulary, token, piece, len(piece), 0, False)
            assert codec.vocabulary.piece(token) == piece[:size]
            assert (token in codec.vocabulary.ends) == api.llama_vocab_is_eog(vocabulary, token)


@pytest.mark.parametrize("pre", SPLITTINGS)
def test_byte_level(pre, byte_level, tmp_path):
    assert_matches_llama(write_gguf(tmp_path / "model.gguf", {**byte_level, "pre": pre}))


@pytest.mark.parametrize("flags", [{}, {"add_space_prefix": False}, {"add_bos_token": False, "add_eos_token": True}])
def test_sentencepiece(flags, sentencepiece, tmp_path):
    assert_matches_llama(write_gguf(tmp_path / "model.gguf", sentencepiece | flags))


def test_phi3(sentencepiece, tmp_path):
    kinds = [int(KINDS.UNUSED) if kind == KINDS.USER_DEFINED else kind for kind in sentencepiece["token_type"]]
    fields = {**sentencepiece, "token_type": kinds}
    assert_matches_llama(write_gguf(tmp_path / "model.gguf", fields, None, "phi3", lambda w: w.add_name("Phi3")))


@pytest.mark.parametrize(
    ("name", "pre"), [("openai-community/gpt2", "gpt-2"), ("HuggingFaceTB/SmolLM2-135M-Instruct", "smollm")]
)
def test_a_real_vocabulary(name, pre, tmp_path):
    source = json.loads(Path(hf_hub_download(name, "tokenizer.json")).read_bytes())
    controls = [token["content"] for token in source["added_tokens"]]
    tokens = sorted(source["model"]["vocab"], key=source["model"]["vocab"].get)
    fields = {"model": "gpt2", "pre": pre, "tokens": tokens, "eos_token_id": tokens.index(controls[0])}
    fields["token_type"] = [int(KINDS.CONTROL if token in controls else KINDS.NORMAL) for token in tokens]
    fields["merges"] = [merge if isinstance(merge, str) else " ".join(merge) for merge in source["model"]["merges"]]
    assert_matches_llama(write_gguf(tmp_path / "model.gguf", fields), controls)


@pytest.mark.parametrize("kind", ["byte_level", "sentencepiece"])
def test_messages(kind, request, tmp_path):
    fields = {**request.getfixturevalue(kind), "pre": "llama-bpe"}
    path = write_gguf(tmp_path / "chat.gguf", fields, CHATML)
    chat, bare = Codec(str(path)), Codec(str(write_gguf(tmp_path / "bare.gguf", fields, "{{ messages[0].content }}")))
    with llama_vocabulary(path) as vocabulary:
        for text in SAMPLES + RUNS[:160] + mixtures(200, USER_DEFINED):
            prompt = f"<|im_start|>user\n{text}<|im_end|>\n<|im_start|>assistant\n"
            assert chat.encode(user(text)) == llama_tokens(vocabulary, prompt), ascii(text)
        for text in mixtures(200, CONTROLS):
            assert bare.encode(user(text)) == llama_tokens(vocabulary, text, parses_controls=False), ascii(text)
