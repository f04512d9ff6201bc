import operator
import os
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from redpoll import _native
from redpoll._devices import check_placement
from redpoll._errors import InputError
from redpoll._model import _absolute, _count
from redpoll._native import Cancellation
from redpoll._profile import Profile

if TYPE_CHECKING:
    from redpoll._text.codec import Codec, Prompt

Logits = NDArray[np.float32]


class Sequence:
    """Some tokens, with the keys and values that the model has made of them. `LanguageModel.start` makes one.

    Whatever fails leaves it as it was. Use it from one thread at a time.
    """

    def __init__(self, model: "LanguageModel", state: _native.DecoderSequence) -> None:
        self._model = model
        self._state = state

    def append(
        self, tokens: Iterable[int], timeout: float | None = None, cancellation: Cancellation | None = None
    ) -> Logits:
        """The logits after the last of the tokens: one for each token of the vocabulary."""
        return self._model.step([(self, tokens)], timeout, cancellation)[0]

    def profile(self, tokens: Iterable[int]) -> Profile:
        """Append the tokens, and time each step."""
        return Profile(*self._state.profile(_token_list(tokens)))

    def truncate(self, length: int) -> None:
        """Keep the first `length` tokens."""
        self._state.truncate(_integer(length, "a length"))

    def copy(self) -> "Sequence":
        """A sequence that goes its own way from here. The two share the memory of their common start."""
        return Sequence(self._model, self._state.copy())

    def __copy__(self) -> "Sequence":
        return self.copy()

    def __len__(self) -> int:
        return self._state.size()

    def __repr__(self) -> str:
        return f"<redpoll.Sequence of {len(self)} tokens>"


class LanguageModel:
    """A GGUF file, an ONNX decoder, or the folder of either. Any number of threads may use it at once.

    `context` is the most tokens in a sequence, by default as many as the model was made for.
    `memory_limit` is in bytes, and covers the caches of all sequences.
    With `mmap`, a GGUF file's weights are read where they lie, so the file must not change.
    `device` and `precision` are as in `load`. A GPU holds the caches too.
    """

    def __init__(
        self,
        source: str | os.PathLike[str],
        threads: int | None = None,
        context: int | None = None,
        memory_limit: int | None = None,
        mmap: bool = True,
        device: str = "cpu",
        precision: str = "f32",
    ) -> None:
        if not isinstance(source, str | os.PathLike):
            raise InputError(f"a language model is opened by its path, not from {type(source).__name__}")
        check_placement(device, precision, ["f32", "f16"])
        self._options = (_absolute(source), threads, context, memory_limit, mmap, device, precision)
        self._decoder = _native.Decoder(
            _absolute(source),
            _count("threads", threads, 31),
            _count("context", context, 63),
            _count("memory_limit", memory_limit, 63),
            bool(mmap),
            device=device,
            halves=precision == "f16",
        )

    @property
    def vocabulary(self) -> int:
        """How many tokens the model knows."""
        return self._decoder.vocabulary()

    @property
    def context(self) -> int:
        return self._decoder.context()

    @property
    def metadata(self) -> dict[str, str | bytes]:
        """The file's own key-value pairs, as in Model."""
        return self._decoder.metadata()

    def start(self) -> Sequence:
        """An empty sequence. It takes memory as it fills."""
        return Sequence(self, _native.DecoderSequence(self._decoder))

    def step(
        self,
        steps: Iterable[tuple[Sequence, Iterable[int]]],
        timeout: float | None = None,
        cancellation: Cancellation | None = None,
    ) -> list[Logits]:
        """Append to several sequences in one pass over the weights, and return the logits of each.

        If it fails, none has changed. A step that is cancelled or takes more than `timeout` seconds raises LimitError.
        """
        pairs = [(_state_of(sequence), _token_list(tokens)) for sequence, tokens in steps]
        return self._decoder.step(pairs, timeout, cancellation)

    def generate(
        self,
        prompt: "Prompt",
        max_tokens: int | None = 256,
        temperature: float = 0.7,
        top_p: float = 0.9,
        seed: int | None = 0,
        *,
        top_k: int | None = None,
        min_p: float = 0.0,
        repetition_penalty: float = 1.0,
        stop: str | Iterable[str] | None = None,
        cancellation: Cancellation | None = None,
    ) -> Iterator[str]:
        """Continue a text, or answer a list of messages such as `{"role": "user", "content": "Hello"}`.

        Yields whole characters as they are made, until an end token, a `stop` string or `max_tokens`. A temperature
        of 0 takes the likeliest token, and a seed of None is a new one each time. Needs the extra `text`.
        """
        codec = self._codec
        from redpoll._text import generation, sampling, stops

        sampler = sampling.Sampler(temperature, top_p, seed, top_k, min_p, repetition_penalty)
        most, ends = sampling.check_integer("max_tokens", max_tokens, 0), stops.check_stops(stop)
        if not isinstance(cancellation, Cancellation | None):
            raise InputError(f"cancellation must be a redpoll.Cancellation, but is {cancellation!r}")
        writer = generation.Writer(self, codec, cancellation)
        return writer.write(codec.encode(prompt), not isinstance(prompt, str), sampler, most, ends)

    def tokenize(self, prompt: "Prompt") -> list[int]:
        """The tokens that `generate` starts from, for a text or a list of messages."""
        return self._codec.encode(prompt)

    def detokenize(self, tokens: Iterable[int]) -> str:
        """The text of these tokens, without the control tokens."""
        numbers = _token_list(tokens)
        if strays := [token for token in numbers if not 0 <= token < self.vocabulary]:
            raise InputError(f"token {strays[0]} is outside the vocabulary of {self.vocabulary}")
        return "".join(self._codec.decode(numbers, starts_text=True))

    @cached_property
    def _codec(self) -> "Codec":
        from redpoll._text import require

        require("tokenizers", "jinja2")
        from redpoll._text.codec import Codec

        return Codec(self._decoder.path())

    def __reduce__(self) -> tuple[type["LanguageModel"], tuple[object, ...]]:
        return LanguageModel, self._options

    def __repr__(self) -> str:
        return f"<redpoll.LanguageModel {self._decoder.path()!r}>"


def _state_of(sequence: Sequence) -> _native.DecoderSequence:
    if not isinstance(sequence, Sequence):
        raise InputError(f"a step needs a Sequence, which `start` makes, but got {type(sequence).__name__}")
    return sequence._state


def _integer(number: int, role: str) -> int:
    try:
        whole = operator.index(number)
    except TypeError:
        raise InputError(f"{role} must be an integer, but is {number!r}") from None
    if whole.bit_length() > 31:
        raise InputError(f"{role} cannot be {whole}")
    return whole


def _token_list(tokens: Iterable[int]) -> list[int]:
    if isinstance(tokens, str | bytes) or not isinstance(tokens, Iterable):
        raise InputError(f"tokens must be a list of integers, not {type(tokens).__name__}; `generate` takes text")
    return [_integer(token, "a token") for token in tokens]
