"""The loop that generates text."""

import itertools
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from redpoll._errors import InputError, LimitError
from redpoll._native import Cancellation
from redpoll._text.codec import Codec
from redpoll._text.sampling import Sampler
from redpoll._text.stops import until_stop

if TYPE_CHECKING:
    from redpoll._language import LanguageModel, Logits


@dataclass
class Pace:
    tokens: int = 0
    timed: int = 0
    """How many the model read in these seconds. It does not read the last one of an answer that is cut short."""
    seconds: float = 0


class Writer:
    """Continues one prompt after another in the same sequence, and reads only where each differs from the last."""

    def __init__(self, model: "LanguageModel", codec: Codec, cancellation: Cancellation | None = None) -> None:
        self._codec = codec
        self._context = model.context
        self._cancellation = cancellation
        self._sequence = model.start()
        # Those of the sequence. After a step that failed, there are more.
        self._tokens: list[int] = []
        self.reading, self.writing = Pace(), Pace()
        self.reached_max_tokens = False

    def write(
        self, prompt: list[int], is_chat: bool, sampler: Sampler, max_tokens: int | None, stops: list[str]
    ) -> Iterator[str]:
        if not prompt:
            raise InputError("the prompt is empty")
        if len(prompt) > self._context:
            raise LimitError(f"the prompt has {len(prompt)} tokens, but the context holds {self._context}")
        self.reading, self.writing, self.reached_max_tokens = Pace(), Pace(), False
        return until_stop(self._codec.decode(self._sample(prompt, sampler, max_tokens), starts_text=is_chat), stops)

    def _sample(self, prompt: list[int], sampler: Sampler, max_tokens: int | None) -> Iterator[int]:
        fresh, pace = prompt[self._rewind(prompt) :], self.reading
        pace.tokens = len(fresh)
        for _ in itertools.count() if max_tokens is None else range(max_tokens):
            start = time.perf_counter()
            token = sampler(self._append(fresh), self._tokens)
            pace.timed += len(fresh)
            pace.seconds += time.perf_counter() - start
            if token in self._codec.vocabulary.ends:
                return
            self.writing.tokens += 1
            yield token
            fresh, pace = [token], self.writing
        self.reached_max_tokens = True

    def _rewind(self, prompt: list[int]) -> int:
        """Keep what the prompt starts with, but not its last token, whose logits are wanted."""
        most = min(len(self._sequence), len(prompt) - 1)
        common = next((i for i in range(most) if self._tokens[i] != prompt[i]), most)
        self._sequence.truncate(common)
        del self._tokens[common:]
        return common

    def _append(self, tokens: list[int]) -> "Logits":
        self._tokens += tokens
        return self._sequence.append(tokens, cancellation=self._cancellation)
