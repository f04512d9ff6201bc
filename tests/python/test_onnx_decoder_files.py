"""ONNX decoders that are wired wrongly. Each is refused, or does what its graph says."""

from contextlib import suppress

import numpy as np
import pytest
from onnx_decoder_helpers import STYLES, Reference, decoder, random_tokens, saved
from redpoll import Error, LanguageModel

TRIALS = 100
# One at a time, since with a mask that is not causal the results depend on how tokens are divided.
TOKENS = random_tokens(4)


def miswired(model, rng):
    """One operand becomes another value that comes before it. Also returns what was changed."""
    model = type(model).FromString(model.SerializeToString())
    graph = model.graph
    readers = [i for i, node in enumerate(graph.node) if node.input]
    place = rng.choice(readers)
    node = graph.node[place]
    earlier = [value.name for value in [*graph.input, *graph.initializer]]
    earlier += [name for other in graph.node[:place] for name in other.output]
    slot = rng.integers(len(node.input))
    # A name that starts alike is likelier to have a shape that fits.
    alike = [name for name in earlier if name[:1] == node.input[slot][:1]]
    node.input[slot] = rng.choice(alike if alike and rng.random() < 0.5 else earlier)
    return model, f"{node.output[0]} = {node.op_type}({', '.join(node.input)})"


def expected_logits(path):
    with suppress(Exception):  # ONNX Runtime's errors have no narrower base.
        reference = Reference(path)
        return [reference.append([token]) for token in TOKENS]
    return None


def own_logits(path):
    """A step with padding and chunks must end too, with results or a typed error."""
    lm = LanguageModel(path, memory_limit=64 << 20)
    sequence = lm.start()
    logits = [sequence.append([token]) for token in TOKENS]
    lm.step([(sequence, TOKENS), (lm.start(), TOKENS[:2])])
    return logits


@pytest.mark.parametrize("style", STYLES)
def test_a_damaged_decoder_is_right_or_refused(style, tmp_path):
    rng, sound, compared = np.random.default_rng(0), decoder(style), 0
    for _ in range(TRIALS):
        model, change = miswired(sound, rng)
        path = saved(model, tmp_path)
        try:
            got = own_logits(path)
        except Error:
            continue
        if want := expected_logits(path):
            compared += 1
            assert np.allclose(got, want, rtol=0, atol=0.01, equal_nan=True), change
    assert compared > 0
