"""A pytest plugin that saves the models and files of the tests as the fuzzers' seeds, in the forms that those read.

The seeds go to $REDPOLL_RECORDED/seeds, in a folder for each format.
"""

import hashlib
import os
import re
import struct
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import nnapi_helpers
import numpy as np
import pytest
import redpoll
from record import file_of, format_of

MAX_SEED_BYTES = 8192  # As in tools/fuzz.py.
MAX_PATTERN_BYTES = 128  # Enough for a shape or a few indices. Other elements hardly matter.
READER_MARKS = {
    "npy": rb"\x93NUMPY",
    "npz": rb"PK",
    "image": rb"\x89PNG|\xff\xd8|RIFF....WEBP|BM|GIF8|II\*",
    "sound": rb"RIFF....WAVE|RF64|fLaC|OggS|FORM",
}


def save(corpus: str, seed: bytes) -> None:
    if len(seed) <= MAX_SEED_BYTES:
        folder = Path(os.environ["REDPOLL_RECORDED"], "seeds", corpus)
        folder.mkdir(parents=True, exist_ok=True)
        (folder / hashlib.sha1(seed).hexdigest()).write_bytes(seed)


def numbers(items: Iterable[int]) -> bytes:
    kept = [item % 65536 for item in items][:63]
    return struct.pack(f"<B{len(kept)}H", len(kept), *kept)


def pattern(elements: bytes) -> bytes:
    return struct.pack("<H", min(len(elements), MAX_PATTERN_BYTES)) + elements[:MAX_PATTERN_BYTES]


def fuzzer_array(item: Any, dtype: Any) -> np.ndarray[Any, Any]:
    """The fuzzer's strings take eight bytes each."""
    array = np.asarray(item, dtype)
    if array.dtype != object:
        return array
    words = [word if isinstance(word, bytes) else word.encode(errors="replace") for word in array.flat]
    return np.array(words, "S8").reshape(array.shape)


def feed_bytes(info: redpoll.TensorInfo, feed: Any) -> bytes:
    if info.key_dtype is not None:
        entries = feed[0] if isinstance(feed, list) else feed
        parts = fuzzer_array(list(entries), info.key_dtype), fuzzer_array(list(entries.values()), info.dtype)
        return bytes([len(entries) % 8]) + b"".join(numbers(part.shape) + pattern(part.tobytes()) for part in parts)
    given = (feed or []) if info.is_sequence else [feed]
    items = [fuzzer_array(item, info.dtype) for item in given if isinstance(item, np.ndarray | list | int | float)]
    tensors = [numbers(item.shape) + pattern(item.flat[:MAX_PATTERN_BYTES].tobytes()) for item in items[:7]]
    return bytes([len(tensors)]) + b"".join(tensors or ([] if info.is_sequence else [bytes(3)]))


def save_model(model: redpoll.Model, feeds: Any) -> None:
    file = file_of(model)
    if not file:
        return
    given = b"".join(
        feed_bytes(info, feeds.get(info.name) if hasattr(feeds, "get") else feeds) for info in model.inputs
    )
    save(format_of(file), file + given + struct.pack("<H", len(given) % 65536))


class NnapiRecorder:
    """Follows the calls that build models. The numbers are those of Step in nnapi.cpp."""

    def __init__(self) -> None:
        self.scripts: dict[int, list[bytes | tuple[int, int]]] = {}  # A pair is an operand and the model that it is.

    def note(self, name: str, model: Any = None, *arguments: Any) -> None:
        if model is None or not name.startswith("Model_") or name == "Model_create":
            return
        script = self.scripts.setdefault(model.value, [])
        match name.removeprefix("Model_"), arguments:
            case "addOperand", [kind]:
                extents = numbers(kind.dimensions[: kind.rank])
                script.append(bytes([0, kind.code]) + extents + struct.pack("<fi", kind.scale, kind.zero))
            case "setOperandValue", [index, value, _]:
                elements = b"" if value is None else value.tobytes()
                script.append(struct.pack("<BHB", 1, index, value is not None) + pattern(elements))
            case "setOperandSymmPerChannelQuantParams", [index, given]:
                scales = np.float32(given.scales[: given.count]).tobytes()
                script.append(struct.pack("<BHBB", 2, index, given.axis, given.count) + pattern(scales))
            case "setOperandValueFromModel", [index, other]:
                script.append((index, other.value))
            case "addOperation", [code, _, inputs, _, outputs]:
                script.append(bytes([4, code]) + numbers(inputs) + numbers(outputs))
            case "identifyInputsAndOutputs", [_, inputs, _, outputs]:
                script.append(b"\5" + numbers(inputs) + numbers(outputs))
            case "finish", _:
                save("nnapi", self.written_out(model.value, []) + b"\1")
            case "free", _:
                del self.scripts[model.value]

    def written_out(self, model: int, earlier: list[int]) -> bytes:
        """The model's calls, after those of the models that it refers to."""
        before, own = b"", b""
        for step in self.scripts[model]:
            if isinstance(step, tuple) and step[1] not in earlier:
                before += self.written_out(step[1], earlier) + b"\0"
            own += step if isinstance(step, bytes) else struct.pack("<BHB", 3, step[0], earlier.index(step[1]))
        earlier.append(model)
        return before + own


def pytest_configure() -> None:
    run, attempt, recorder = redpoll.Model.run, nnapi_helpers.attempt, NnapiRecorder()

    def saving_run(model: redpoll.Model, feeds: Any, *limits: Any, **named_limits: Any) -> dict[str, Any]:
        results = run(model, feeds, *limits, **named_limits)
        save_model(model, feeds)
        return results

    def noting_attempt(name: str, *arguments: Any) -> Any:
        code = attempt(name, *arguments)
        if code == 0:
            recorder.note(name, *arguments)
        return code

    redpoll.Model.run = saving_run
    nnapi_helpers.attempt = noting_attempt


@pytest.fixture(autouse=True)
def save_input_files(tmp_path: Path) -> Iterator[None]:
    yield
    for path in tmp_path.rglob("*"):
        if path.is_file() and path.stat().st_size <= MAX_SEED_BYTES:
            contents = path.read_bytes()
            for corpus, mark in READER_MARKS.items():
                if re.match(mark, contents, re.DOTALL):
                    save(corpus, contents)
