"""`generate`, through the engine."""

import pickle
import subprocess
import sys

import numpy as np
import pytest
import redpoll
from text_helpers import END, HI, START, THINK, TO, user, write_parrot

SAYS = [HI, *" é🐦".encode(), START, TO, THINK, END]


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return write_parrot(tmp_path_factory.mktemp("text") / "parrot.gguf", SAYS)


@pytest.fixture(scope="module")
def lm(path):
    return redpoll.LanguageModel(path)


@pytest.mark.parametrize("prompt", ["Say:\n", user("Hello")])
def test_it_streams_whole_characters_until_the_end_token(lm, prompt):
    assert list(lm.generate(prompt)) == ["Hi", " ", "é", "🐦", " to", "<think>"]


@pytest.mark.parametrize(("most", "text"), [(0, ""), (1, "Hi"), (3, "Hi \ufffd"), (None, "Hi é🐦 to<think>")])
def test_max_tokens(lm, most, text):
    assert "".join(lm.generate("\n", most)) == text


@pytest.mark.parametrize(("stop", "text"), [("🐦 t", "Hi é"), (["o<", "i é"], "H"), ("k>!", "Hi é🐦 to<think>")])
def test_stop_strings(lm, stop, text):
    assert "".join(lm.generate("\n", stop=stop)) == text


def test_a_seed_repeats_its_text(lm):
    def text(seed):
        return "".join("".join(lm.generate(prompt, 12, seed=seed)) for prompt in "abc")

    assert text(1) == text(np.int64(1)) != text(2)
    assert text(None) != text(None)


def test_the_options_reach_the_sampler(lm):
    assert set("".join(lm.generate("a", 20, top_k=2))) == {"\0", "\1"}
    assert "".join(lm.generate("\n", 1, temperature=1000, min_p=1)) == "Hi"
    assert "".join(lm.generate("Hi\n", 1, repetition_penalty=1000)) != "Hi"


def test_generations_are_independent(lm):
    assert all(one == other for one, other in zip(lm.generate("\n"), lm.generate(user("Hi")), strict=True))
    assert list(pickle.loads(pickle.dumps(lm)).generate("\n", 1)) == ["Hi"]


def test_tokenize_and_detokenize(lm):
    assert lm.tokenize("Hi to<|im_end|>") == [HI, TO, END]
    assert lm.tokenize(user("Hi"))[:8] == [START, *b"user\n", HI, END]
    assert lm.detokenize(np.array(SAYS)) == "Hi é🐦 to<think>"
    with pytest.raises(redpoll.InputError, match="outside the vocabulary"):
        lm.detokenize([-1])


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *[("max_tokens", -1), ("max_tokens", 1.5), ("seed", -1), ("seed", "a"), ("top_k", 0)],
        *[("temperature", -1), ("temperature", float("nan")), ("temperature", None), ("top_p", 1.1), ("min_p", 2)],
        *[("repetition_penalty", 0), ("stop", ""), ("stop", [1]), ("stop", 1), ("stop", b"a"), ("cancellation", 1)],
    ],
)
def test_a_bad_option_is_refused_at_the_call(lm, name, value):
    with pytest.raises(redpoll.InputError, match=name):
        lm.generate("Hi", **{name: value})


@pytest.mark.parametrize(
    "prompt",
    [
        *["", b"Hi", None, [], [1, 2], ["Hi"], user("Hi")[0], "a\ud800", user("\udc80"), user(None), user(3)],
        *[[{"content": "Hi"}], user([{"type": "image"}]), [{"role": "user", "content": "", "other": object()}]],
    ],
    ids=lambda prompt: ascii(prompt)[:40],
)
def test_a_bad_prompt_is_refused_at_the_call(lm, prompt):
    with pytest.raises(redpoll.InputError):
        lm.generate(prompt)


def test_messages_need_a_template(tmp_path):
    with pytest.raises(redpoll.InputError, match="no chat template"):
        redpoll.LanguageModel(write_parrot(tmp_path / "base.gguf", SAYS, template=None)).generate(user("Hi"))


def test_a_full_context(path):
    lm = redpoll.LanguageModel(path, context=4)
    with pytest.raises(redpoll.LimitError, match="5 tokens"):
        lm.generate("abcd\n")
    pieces = []
    with pytest.raises(redpoll.LimitError, match="full"):
        pieces.extend(lm.generate("ab\n", stop=" !"))
    assert pieces == ["Hi", " "]


def test_cancellation(lm):
    cancellation = redpoll.Cancellation()
    pieces = lm.generate("\n", cancellation=cancellation)
    assert next(pieces) == "Hi"
    cancellation.cancel()
    with pytest.raises(redpoll.LimitError):
        next(pieces)


def test_only_text_needs_the_extra(path):
    program = """if True:
        import sys
        sys.modules.update(tokenizers=None, jinja2=None, huggingface_hub=None)
        import redpoll
        lm = redpoll.LanguageModel(sys.argv[1])
        print(lm.start().append([10]).argmax())
        lm.generate("Hi")"""
    result = subprocess.run([sys.executable, "-c", program, path], capture_output=True, text=True, check=False)
    assert result.stdout == f"{HI}\n"
    assert "UnsupportedError" in result.stderr and "pip install 'redpoll[text]'" in result.stderr
