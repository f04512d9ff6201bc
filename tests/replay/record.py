"""A pytest plugin that records the tests' runs, which replay.cpp repeats where Python and the peers are not at hand.

The runs go to $REDPOLL_RECORDED/runs, in a file for each format. A run is the test's name, the model,
its feeds and its results. A number takes eight bytes, and a list or a string starts with its length.
"""

import os
import struct
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import redpoll

MAX_RUN_BYTES = 1 << 19
# These are slow, or their results are held to nothing, or one rounding that goes the other way moves them far.
# The program that repeats them has no custom operators.
LEFT_OUT = ("custom_operators", "test_limits", "test_stopping", "damaged", "rounded_activations", "needs_its_file")
NOTHING, TENSOR, SEQUENCE = range(3)


def number(value: int) -> bytes:
    return struct.pack("<q", value)


def string(contents: bytes) -> bytes:
    return number(len(contents)) + contents


def listed(items: Sequence[bytes]) -> bytes:
    return number(len(items)) + b"".join(items)


def tensor(array: np.ndarray[Any, Any]) -> bytes:
    return string(array.dtype.name.encode()) + listed(list(map(number, array.shape))) + string(array.tobytes())


def data(value: Any) -> bytes:
    if value is None:
        return number(NOTHING)
    if isinstance(value, list):
        return number(SEQUENCE) + listed(list(map(tensor, value)))
    return number(TENSOR) + tensor(value)


def named(values: Mapping[str, Any]) -> bytes:
    return listed([string(name.encode()) + data(value) for name, value in values.items()])


def is_typed(value: Any) -> bool:
    """Python's own numbers have no type until the binding gives them one. Strings and maps are left out too."""
    items = value if isinstance(value, list) else [] if value is None else [value]
    return all(
        isinstance(item, np.ndarray | np.generic) and item.dtype.isnative and item.dtype.kind not in "OSUT"
        for item in items
    )


def file_of(model: redpoll.Model) -> bytes:
    """Empty if it is gone."""
    source = model.__getstate__()["source"]
    return source if isinstance(source, bytes) else Path(source).read_bytes() if os.path.isfile(source) else b""


def format_of(file: bytes) -> str:
    if file.startswith(b"GGUF"):
        return "gguf"
    return "tflite" if file[4:8] == b"TFL3" else "onnx" if file[0] == 8 and file[1] > 0 else "mnn"


def pytest_configure() -> None:
    run = redpoll.Model.run
    folder = Path(os.environ["REDPOLL_RECORDED"], "runs")
    folder.mkdir(parents=True, exist_ok=True)
    recorded: set[int] = set()

    def repeats(file: bytes, feeds: dict[str, Any], results: dict[str, Any]) -> bool:
        """Whether the results follow from the file and the feeds alone, and not from options, state or chance."""
        try:
            return named(run(redpoll.load(file), feeds)) == named(results)
        except redpoll.Error:
            return False

    def recording_run(model: redpoll.Model, feeds: Any, *limits: Any, **named_limits: Any) -> dict[str, Any]:
        results = run(model, feeds, *limits, **named_limits)
        test = os.environ.get("PYTEST_CURRENT_TEST", "")
        given = feeds if isinstance(feeds, dict) else {info.name: feeds for info in model.inputs}
        if any(name in test for name in LEFT_OUT) or not all(map(is_typed, [*given.values(), *results.values()])):
            return results
        file = file_of(model)
        record = string(file) + named(given) + named(results)
        if len(record) <= MAX_RUN_BYTES and hash(record) not in recorded and repeats(file, given, results):
            recorded.add(hash(record))
            with (folder / format_of(file)).open("ab") as runs:
                runs.write(string(test.encode()) + record)
        return results

    redpoll.Model.run = recording_run
