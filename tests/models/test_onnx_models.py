"""Real models against ONNX Runtime. These download their weights, so `make test` leaves them to `make test-models`."""

import numpy as np
import pytest
import redpoll
import similarity
import zoo
from onnx_helpers import onnx_runtime, relative_error


@pytest.mark.parametrize("name", zoo.MODELS)
def test_agrees_at_every_shape_on_one_loaded_model(name):
    entry = zoo.MODELS[name]
    model, reference = redpoll.load(entry.path()), onnx_runtime(entry.path())
    for feeds in entry.feeds():
        got = model.run(feeds)
        for output, want in reference(feeds).items():
            assert relative_error(got[output], want) <= (1e-4 if name in ("minilm", "resnet18") else 1e-3), output


def test_the_similarity_example_on_padded_batches():
    embedder = similarity.Embedder()
    reference = onnx_runtime(embedder.path)
    for sentences in (similarity.SENTENCES, ["Hi"], ["word " * 150, "Two words"], similarity.SENTENCES * 4):
        feeds = embedder.tokenize(sentences)
        got, want = (run(feeds)["last_hidden_state"] for run in (embedder.model.run, reference))
        assert relative_error(got, want) <= 1e-4
    vectors = embedder.embed(similarity.SENTENCES)
    assert np.argmax(vectors[1:] @ vectors[0]) == 0


def test_distilgpt2_generates_the_same_tokens_from_an_empty_cache():
    def generate(run):
        tokens, past, generated = [464, 1402, 6512, 13112], zoo.gpt2_past(0), []
        while len(generated) < 20:
            logits, *past = run(zoo.gpt2_feeds(tokens, past)).values()
            tokens = [int(logits[0, -1].argmax())]
            generated += tokens
        return generated

    generated = generate(redpoll.load(zoo.distilgpt2()).run)
    assert generated == generate(onnx_runtime(zoo.distilgpt2()))
    assert len(set(generated)) > 5
