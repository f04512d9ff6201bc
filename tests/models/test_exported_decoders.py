"""What Optimum and ONNX Runtime GenAI's builder write, as language models. The exports are made once, into a cache."""

import functools
import subprocess
import sys

import export_decoders
import numpy as np
import onnx
import pytest
import redpoll
import zoo
from environments import environment
from onnx_decoder_helpers import Reference
from onnx_helpers import relative_error

EXPORTS = [(tool, export) for tool, exports in export_decoders.EXPORTS.items() for export in exports]
TOLERANCES = {"fp16": 0.01, "bf16": 0.05}
# The first three take no positions, and the last picks its rotary table by the greatest position in the batch.
ONE_AT_A_TIME = {"bloom", "gemma2", "gemma3_text", "phi3 fp16 dml"}


@functools.cache
def exports_of(tool):
    command = [sys.executable, export_decoders.__file__, tool, zoo.CACHE / tool]
    subprocess.run(command, env=environment(tool == "optimum"), check=True)
    return zoo.CACHE / tool


def load(tool, export):
    folder = exports_of(tool) / export_decoders.folder_name(export)
    expected = np.load(folder / "expected.npz")
    return redpoll.LanguageModel(folder), expected["tokens"].tolist(), expected["logits"]


def with_whole_caches(path):
    """Otherwise ONNX Runtime wants buffers of the window's size as the past."""
    model = onnx.load(path)
    for attribute in (attribute for node in model.graph.node for attribute in node.attribute):
        if attribute.name == "sliding_window_cache":
            attribute.i = 0
    return model.SerializeToString()


@pytest.mark.parametrize(("tool", "export"), [case for case in EXPORTS if "int4" not in case[1]])
def test_gives_the_logits_of_its_reference(tool, export):
    lm, tokens, want = load(tool, export)
    steps = [(280, 3, 70), (281, 4, 71), (290, 9, 72)]
    if "fp32" in export:  # The builder does not follow transformers exactly: it leaves out Mistral's window, for one.
        reference = Reference(with_whole_caches(lm._decoder.path()), 64 if export_decoders.SMOL in export else 32)
        want = {end - 1: reference.restart().append(tokens[:end]) for ends in steps for end in ends}
    tolerance = next((TOLERANCES[word] for word in export.split() if word in TOLERANCES), 1e-4)
    sequences = [lm.start() for _ in range(3)]
    for ends in steps:
        logits = lm.step([(own, tokens[len(own) : end]) for own, end in zip(sequences, ends, strict=True)])
        for got, end in zip(logits, ends, strict=True):
            assert relative_error(got, want[end - 1]) <= tolerance
    # BLOOM's scores change their rank around the mask, which no pass sees through.
    assert ("UpdateCache" in lm._decoder.steps()) == (export == "bloom")
    usual = "padded" if tool == "optimum" or export == "llama fp16 cpu" else "ragged"
    assert lm._decoder.batching() == ("none" if export in ONE_AT_A_TIME else usual)


def test_four_bits_are_as_near_to_transformers_as_in_onnx_runtime():
    lm, tokens, want = load("genai", f"{export_decoders.SMOL} int4 cpu")
    sequence, reference = lm.start(), Reference(lm._decoder.path(), 64)
    ours, theirs, ends = [], [], range(20, 40)
    for end in ends:
        theirs.append(reference.append(tokens[len(sequence) : end]))
        ours.append(sequence.append(tokens[len(sequence) : end]))
    want = want[ends.start - 1 : ends.stop - 1]
    assert relative_error(np.array(ours), want) <= 1.1 * relative_error(np.array(theirs), want)
    assert lm._decoder.batching() == "ragged"


def test_distilgpt2_goes_on_as_in_onnx_runtime():
    def generate(sequence):
        tokens = [464, 1402, 6512, 13112]
        generated = [int(sequence.append(tokens).argmax())]
        while len(generated) < 20:
            generated.append(int(sequence.append(generated[-1:]).argmax()))
        return generated

    lm = load("optimum", export_decoders.GPT2)[0]
    assert lm.context == 1024
    assert generate(lm.start()) == generate(Reference(lm._decoder.path(), 64))
