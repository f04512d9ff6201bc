"""SmolLM2's own weights, as llama.cpp quantizes them, against llama.cpp."""

import os

import numpy as np
import pytest
import redpoll
from gguf_helpers import relative_error
from language_zoo import download, quantize, write_float16
from llama_helpers import llama_logits
from tokenizers import Tokenizer

TEXT = (
    "The redpoll is a small finch that breeds in the birch woods of the far north. In winter it moves south in flocks, "
    "and feeds on the seeds of alder and birch. It has a red cap and a black chin, and it can survive very cold nights "
    "by digging a tunnel in the snow. The capital of France is"
)
PROMPT = 32  # The other tokens go in one by one.


@pytest.fixture(scope="module")
def tokenizer():
    return Tokenizer.from_file(str(download("135M", "tokenizer.json")))


@pytest.fixture(scope="module")
def halves(tmp_path_factory):
    path = write_float16("135M", tmp_path_factory.mktemp("real") / "f16.gguf")
    yield path
    path.unlink()


def own_logits(path, tokens, **options):
    sequence = redpoll.LanguageModel(path, **options).start()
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
    path = quantize(halves, mixture, tmp_path / "quantized.gguf")
    tokens = tokenizer.encode(TEXT).ids
    got, want = own_logits(path, tokens), llama_logits(path, tokens)[PROMPT - 1 :]
    path.unlink()
    assert divergence(got, want) < 0.02
    assert np.mean(got.argmax(axis=1) == want.argmax(axis=1)) > 0.75


@pytest.mark.skipif("REDPOLL_TEST_DEVICE" not in os.environ, reason="`make test-gpu` runs it")
@pytest.mark.parametrize("precision", ["f32", "f16"])
def test_on_a_gpu(precision, halves, tokenizer, tmp_path):
    path = quantize(halves, "Q4_0", tmp_path / "quantized.gguf")
    tokens = tokenizer.encode(TEXT).ids
    options = {"device": os.environ["REDPOLL_TEST_DEVICE"], "precision": precision}
    got, want = own_logits(path, tokens, **options), own_logits(path, tokens)
    assert divergence(got, want) < 0.01  # Two instruction sets of the CPU are about 0.004 apart.
    assert np.mean(got.argmax(axis=1) == want.argmax(axis=1)) > 0.75
    on_gpu = [step.op for step in redpoll.LanguageModel(path, **options).start().profile([1]) if step.is_on_gpu]
    assert (on_gpu.count("Region"), on_gpu.count("CachedAttention")) == (1, 30)
