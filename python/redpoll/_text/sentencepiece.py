"""SentencePiece's BPE, which GGUF calls "llama": neighbours merge where they spell a token, the best score first."""

from collections.abc import Sequence

from redpoll._errors import InputError
from redpoll._text.merging import merge
from redpoll._text.vocabulary import SPACE


class SentencePiece:
    def __init__(self, ids: dict[str, int], scores: Sequence[float], prefixes_space: bool) -> None:
        self._ids = ids
        self._scores = scores
        self._prefix = SPACE if prefixes_space else ""

    def encode(self, text: str) -> list[int]:
        text = self._prefix + text.replace(" ", SPACE)
        return [token for piece in merge([text], self._ids, self._rank) for token in self._tokens_of(piece)]

    def _rank(self, left: str, right: str) -> tuple[float, int, str]:
        # Equal scores merge from the left. In a run of one character, that is where the longer piece is.
        return -self._scores[self._ids[left + right]], -len(left), left + right

    def _tokens_of(self, piece: str) -> list[int]:
        if piece in self._ids:
            return [self._ids[piece]]
        try:
            return [self._ids[f"<0x{byte:02X}>"] for byte in piece.encode()]
        except KeyError:
            raise InputError(f"the model has no token for {piece!r}") from None
