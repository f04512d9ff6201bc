"""The generated ONNX and TFLite models, after MNN's converter, give what MNN gives.

A model counts only if MNN agrees with the runtime of its source, since the converter and MNN have faults of their own.
REDPOLL_ROUNDS is the number of models that each generator makes, and REDPOLL_SEED is the seed of the first.
"""

import os
import zlib
from dataclasses import replace
from functools import partial
from pathlib import Path

import onnx
import pytest
from generated.trials import GENERATORS, Random
from mnn_helpers import ELEMENTS, convert, narrow, narrowed, run_mnn
from onnx_helpers import assert_close
from test_generated import FIRST_SEED

ROUNDS = int(os.environ.get("REDPOLL_ROUNDS", "1"))
# MNN's exponential, and the functions that are made of it, have about four digits.
CLOSE = partial(assert_close, tolerance=2e-3)
# The converter declares the other inputs of a TFLite file as float32, whatever they are.
INPUT_TYPES = {"tflite": {*ELEMENTS, "int64"}, "onnx": {*ELEMENTS, "int64", "bool", "float16", "float64"}}
FLAGS = ([], [], ["--keepInputFormat=0"], ["--optimizeLevel", "2"], ["--useOriginRNNImpl"])


# The converter loses the type that the first Cast names by a string. Redpoll refuses, and MNN copies the operand.
MISTRANSLATED = {("onnx", "Cast", "old_form")}


def converted(trial, source, flags):
    """The same trial for the file that the converter makes of `source`."""
    source.write_bytes(trial.source if isinstance(trial.source, bytes) else Path(trial.source).read_bytes())
    original_feeds = iter(trial.runs)

    def peer(target):
        original = trial.peer(trial.source)
        convert(source, target, *flags)

        def run(feeds):
            got = run_mnn(target, feeds)
            for name, want in original(next(original_feeds)).items():
                CLOSE(got[name], narrow(want))
            return got

        return run

    runs = [narrowed(feeds) for feeds in trial.runs]
    return replace(trial, source=source.with_suffix(".mnn"), runs=runs, peer=peer, compare=CLOSE)


def can_be_fed(trial, file_format):
    types = {getattr(x, "dtype", None) for feeds in trial.runs for x in feeds.values()}
    return all(dtype is not None and dtype.name in INPUT_TYPES[file_format] for dtype in types)


def is_einsum_of_unknown_rank(trial, operator):
    """The converter then writes an order for too few axes, which Redpoll refuses."""
    inputs = onnx.load_from_string(trial.source).graph.input if operator == "Einsum" else []
    return any(not info.type.tensor_type.HasField("shape") for info in inputs)


def outcomes(keys, folder):
    """For each model that counts, why it fails, or None."""
    for key in keys:
        file_format, operator, _ = key
        for seed in range(FIRST_SEED, FIRST_SEED + ROUNDS):
            random = Random(zlib.crc32(operator.encode()), seed)
            trial = GENERATORS[key](random, operator, folder)
            if not can_be_fed(trial, file_format) or is_einsum_of_unknown_rank(trial, operator):
                continue
            flags = random.pick(*FLAGS)
            trial = converted(trial, folder / f"source.{file_format}", flags)
            wanted = trial.wanted()
            if isinstance(wanted, str):
                continue
            try:
                trial.check(wanted)
                yield None
            except Exception as error:
                yield f"{'-'.join(key)}, seed {seed} {flags}: {type(error).__name__}: {str(error)[:600]}\n{trial.about}"


@pytest.mark.parametrize("file_format", ["onnx", "tflite"])
def test_converted(file_format, tmp_path):
    results = list(
        outcomes(sorted(key for key in GENERATORS.keys() - MISTRANSLATED if key[0] == file_format), tmp_path)
    )
    failures = [result for result in results if result]
    if failures:
        pytest.fail(f"{len(failures)} of {len(results)} differ\n" + "\n\n".join(failures[:5]), pytrace=False)
    assert results
