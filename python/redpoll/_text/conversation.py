"""The turns of a chat, within the model's context."""

from collections.abc import Iterator

from redpoll._language import LanguageModel
from redpoll._text.generation import Writer
from redpoll._text.sampling import Sampler

# A prompt that takes more than the first share of the context loses its oldest turns, until it is within the second.
# All that is left must then be read again, and the gap between the two makes that rare.
CROWDED = 0.75
ROOMY = 0.5


class Conversation:
    def __init__(self, model: LanguageModel, system: str | None) -> None:
        self._codec = model._codec
        self._codec.template()
        self._context = model.context
        self._system = [] if system is None else [{"role": "system", "content": system}]
        self._turns: list[tuple[str, list[str]]] = []
        self.writer = Writer(model, self._codec)
        self.forgotten = 0
        """How many turns made way for the latest question."""

    def ask(self, question: str, sampler: Sampler, max_tokens: int | None, stops: list[str]) -> Iterator[str]:
        """The answer is remembered as far as it is read. A question that is refused or gets none changes nothing."""
        first = 0
        prompt = self._prompt(first, question)
        if len(prompt) > CROWDED * self._context:
            while len(prompt) > ROOMY * self._context and first < len(self._turns):
                first += 1
                prompt = self._prompt(first, question)
        pieces = self.writer.write(prompt, True, sampler, max_tokens, stops)
        self.forgotten = first
        return self._remember(pieces, question)

    def _remember(self, pieces: Iterator[str], question: str) -> Iterator[str]:
        answer: list[str] = []
        for piece in pieces:
            if not answer:
                self._turns = [*self._turns[self.forgotten :], (question, answer)]
            answer.append(piece)
            yield piece

    def _prompt(self, first: int, question: str) -> list[int]:
        messages = list(self._system)
        for asked, answer in self._turns[first:]:
            messages += [{"role": "user", "content": asked}, {"role": "assistant", "content": "".join(answer)}]
        return self._codec.encode([*messages, {"role": "user", "content": question}])
