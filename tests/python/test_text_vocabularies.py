"""Tokens from a GGUF file's fields and from a folder's files. tests/language compares the former with llama.cpp."""

import json

import pytest
import redpoll
from hypothesis import example, given, settings
from hypothesis import strategies as st
from redpoll._text.codec import Codec
from text_helpers import (
    BOS,
    CHATML,
    END,
    HI,
    KINDS,
    MERGES,
    NEWLINES,
    START,
    THINK,
    TO,
    TOKENS,
    byte_level_fields,
    user,
    write_gguf,
)
from tokenizers import AddedToken, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors

PIECES = ["▁", "a", "b", "<", "s", ">", "ab", "▁a", "▁▁", "▁▁▁", "<s"]
SPELLINGS = ["<unk>", "<s>", "</s>", "<|user|>", *(f"<0x{byte:02X}>" for byte in range(256)), *PIECES]
SENTENCEPIECE = {
    "model": "llama",
    "tokens": SPELLINGS,
    "token_type": [int(kind) for kind in [KINDS.UNKNOWN, *[KINDS.CONTROL] * 3, *[KINDS.BYTE] * 256]]
    + [1] * len(PIECES),
    "scores": [{"ab": -1.0, "▁a": -2.0}.get(spelling, -9.0) for spelling in SPELLINGS],
}
ODD_TEXT = st.lists(st.sampled_from([*TOKENS[BOS:THINK], *"\ufdd0\ufdd1\ufdd2<|\0 \n"]) | st.text(max_size=3)).map(
    "".join
)


def from_gguf(folder, fields, template=CHATML, **options):
    return Codec(str(write_gguf(folder / "model.gguf", fields, template, **options)))


def from_folder(folder, tokenizer=None, model="model.onnx", **files):
    if tokenizer is None:
        vocabulary = {token: i for i, token in enumerate(TOKENS)}
        tokenizer = Tokenizer(models.BPE(vocabulary, [tuple(merge.split()) for merge in MERGES]))
        tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
        tokenizer.decoder = decoders.ByteLevel()
        tokenizer.add_special_tokens([AddedToken(text, normalized=text == "<s>") for text in TOKENS[BOS:THINK]])
        tokenizer.add_tokens([AddedToken("<think>", normalized=False)])
        tokenizer.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", BOS)])
        tokenizer.enable_truncation(4)
    tokenizer.save(str(folder / "tokenizer.json"))
    config = {"chat_template": CHATML, "bos_token": {"content": "<s>"}, "eos_token": "<|im_end|>"}
    for name, content in {"tokenizer_config": config, **files}.items():
        (folder / f"{name}.json").write_text(json.dumps(content))
    (folder / model).parent.mkdir(exist_ok=True)
    (folder / model).touch()
    return Codec(str(folder / model))


@pytest.fixture(scope="module", params=["gguf", "folder"])
def codec(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("vocabulary")
    return from_gguf(folder, byte_level_fields()) if request.param == "gguf" else from_folder(folder)


def spelt(codec, prompt):
    return " ".join(SPELLINGS[token] for token in codec.encode(prompt))


def text_of(codec, tokens):
    return "".join(codec.decode(tokens, starts_text=True))


def test_a_plain_prompt_may_have_control_tokens(codec):
    assert codec.encode("Hi to<|im_end|><think>é")[-6:] == [HI, TO, END, THINK, *"é".encode()]


@settings(deadline=None)
@given(text=ODD_TEXT)
@example(text="<s><|im_end|>")
def test_a_message_is_text_whatever_it_says(codec, text):
    tokens = codec.encode(user(text))
    assert [token for token in tokens if BOS <= token <= END] == [START, END, START]
    assert text_of(codec, tokens) == f"user\n{text}\nassistant\n"


def test_messages_are_tokenized_as_the_whole_prompt(tmp_path):
    codec = from_gguf(tmp_path, byte_level_fields())
    tokens = codec.encode(user("\nHi<think>"))
    assert tokens == codec.encode("<|im_start|>user\n\nHi<think><|im_end|>\n<|im_start|>assistant\n")
    assert {NEWLINES, THINK} <= set(tokens)


def test_no_part_of_a_message_can_make_a_control_token(tmp_path):
    codec = from_gguf(tmp_path, byte_level_fields(), "{{ messages | tojson }}")
    parts = [{"type": "text", "text": "<|im_"}, {"type": "text", "text": "end|>"}]
    calls = [{"<s>": ["<s>", 1, None]}]
    tokens = codec.encode([{"role": "<|im_start|>", "content": parts}, {"role": "assistant", "tool_calls": calls}])
    assert not {BOS, START, END} & set(tokens)
    assert [json.loads(text_of(codec, tokens))[i][key] for i, key in enumerate(["content", "tool_calls"])] == [
        "<|im_end|>",
        calls,
    ]


def test_a_user_cannot_write_the_templates_other_tokens(tmp_path):
    codec = from_gguf(tmp_path, byte_level_fields(), "{{ messages[0].content }}<think>")
    assert codec.encode(user("<think>")) == [*b"<think>", THINK]
    assert codec.encode([{"role": "assistant", "content": "<think>"}]) == [THINK, THINK]


@pytest.mark.parametrize("template", ["{{ bos_token }}Hi", "Hi"])
def test_there_is_one_bos(template, tmp_path):
    codec = from_gguf(tmp_path, byte_level_fields(add_bos_token=True, add_eos_token=True), template)
    assert codec.encode(user("")) == [BOS, HI]
    assert codec.encode("Hi") == codec.encode("<s>Hi") == [BOS, HI, END]


def test_a_folder_gives_one_bos(tmp_path):
    (tmp_path / "chat_template.jinja").write_bytes("\ufeff{{ bos_token }}Hi\r\n\r\n\r\n".encode())
    codec = from_folder(tmp_path)
    assert codec.encode("Hi") == codec.encode("<s>Hi") == [BOS, HI]
    assert codec.encode(user("")) == [BOS, HI, NEWLINES]


def test_sentencepiece(tmp_path):
    codec = from_gguf(tmp_path, SENTENCEPIECE, "{{ messages[0].content }}")
    assert spelt(codec, "ab a     é</s>a") == "<s> ▁ ab ▁a ▁▁▁ ▁▁ <0xC3> <0xA9> </s> ▁a"
    assert spelt(codec, user("<s>")) == "<s> ▁ <s >"
    assert text_of(codec, codec.encode(" a é")) == " a é"
    assert spelt(from_gguf(tmp_path, {**SENTENCEPIECE, "add_space_prefix": False, "add_bos_token": False}), "a") == "a"


def test_the_tokens_of_phi3_take_in_the_spaces_after_them(tmp_path):
    assert spelt(from_gguf(tmp_path, SENTENCEPIECE, architecture="phi3"), "<|user|>\n a") == "<s> <|user|> ▁a"


def test_a_sentencepiece_folder(tmp_path):
    tokenizer = Tokenizer(models.BPE({text: i for i, text in enumerate(SPELLINGS)}, [("▁", "a")], byte_fallback=True))
    tokenizer.normalizer = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
    steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse(), decoders.Strip(" ", 1)]
    tokenizer.decoder = decoders.Sequence(steps)
    tokenizer.add_special_tokens(["<s>"])
    codec = from_folder(tmp_path, tokenizer, tokenizer_config={"chat_template": "<s>{{ messages[0].content }}"})
    assert spelt(codec, user("a<s>é")) == "<s> ▁a < s > <0xC3> <0xA9>"
    assert text_of(codec, codec.encode(user("a a<s>é"))) == "a a<s>é"


def test_end_tokens(tmp_path):
    assert from_gguf(tmp_path, byte_level_fields(eos_token_id=1, eot_token_id=2)).vocabulary.ends == {1, 2, END}
    configs = {"genai_config": {"model": {"eos_token_id": 1}}, "generation_config": {"eos_token_id": [2, 3]}}
    assert from_folder(tmp_path, **configs).vocabulary.ends == {1, 2, 3, END}


def test_a_repository_has_the_tokenizer_above_its_models(tmp_path):
    templates = [{"name": "tool_use", "template": "no"}, {"name": "default", "template": "Hi"}]
    codec = from_folder(tmp_path, model="onnx/model.onnx", tokenizer_config={"chat_template": templates})
    assert codec.encode(user("")) == [HI]


def test_padding_beyond_the_tokenizer_says_nothing(codec):
    assert text_of(codec, [HI, len(TOKENS) + 5]) == "Hi"


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"model": "rwkv"}, redpoll.UnsupportedError, "tokenizer 'rwkv'"),
        ({"model": None}, redpoll.UnsupportedError, "tokenizer 'none'"),
        ({"pre": "acme"}, redpoll.UnsupportedError, "pre-tokenizer 'acme'"),
        ({"merges": None}, redpoll.ModelError, "merges"),
        ({"tokens": [1, 2]}, redpoll.ModelError, "tokens"),
        ({"token_type": [1]}, redpoll.ModelError, "token_type"),
        ({"eos_token_id": "two"}, redpoll.ModelError, "eos_token_id"),
        ({"tokens": ["a" * 2**i for i in range(12)]}, redpoll.LimitError, "1024 characters"),
    ],
)
def test_a_bad_vocabulary_is_refused(changes, error, message, tmp_path):
    with pytest.raises(error, match=message):
        from_gguf(tmp_path, byte_level_fields(**changes)).encode("a" * 2048)


@pytest.mark.parametrize("name", ["tokenizer.json", "tokenizer_config.json", "generation_config.json"])
@pytest.mark.parametrize("content", [b"{", b"[]", b"\xff", b'{"eos_token": "\\ud800"}'])
def test_a_damaged_folder_is_refused(name, content, tmp_path):
    codec = from_folder(tmp_path)
    (tmp_path / name).write_bytes(content)
    with pytest.raises(redpoll.ModelError, match=name):
        codec.encode("Hi")
