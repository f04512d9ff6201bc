"""Byte-pair encoding by the library, with a model that is made for the text in hand.

A model of a whole vocabulary takes up to half a second to build, and longer where its merges must first be worked out
from scores. That would hold up the first token. The few merges that one text can use give it the same tokens.
"""

from collections.abc import Callable, Collection, Container
from typing import Any

from tokenizers import Tokenizer, models

from redpoll._errors import LimitError

# It bounds the work for each character of a text.
LONGEST_TOKEN = 1024


def merge(
    words: list[str], tokens: Container[str], rank: Callable[[str, str], Any], keeps_whole_words: bool = False
) -> list[str]:
    """The pieces of the words, each a token or one character. `rank` orders the merges, and is None for other pairs."""
    pieces = _pieces_in(set(words), tokens)
    splits = [(piece[:i], piece[i:]) for piece in pieces for i in range(1, len(piece))]
    ranks = {pair: rank(*pair) for pair in splits if pair[0] in pieces and pair[1] in pieces}
    merges = sorted((pair for pair in ranks if ranks[pair] is not None), key=ranks.__getitem__)
    pieces.update(word for word in words if word in tokens)
    model = models.BPE({piece: i for i, piece in enumerate(pieces)}, merges, ignore_merges=keeps_whole_words)
    merged: list[str] = Tokenizer(model).encode(words, is_pretokenized=True).tokens
    return merged


def _pieces_in(words: Collection[str], tokens: Container[str]) -> set[str]:
    pieces = {character for word in words for character in word}
    length = longest = 1
    # A merge at most doubles a piece.
    while length < 2 * longest:
        length += 1
        words = [word for word in words if len(word) >= length]
        parts = (word[i : i + length] for word in words for i in range(len(word) - length + 1))
        if found := set(filter(tokens.__contains__, parts)):
            if length > LONGEST_TOKEN:
                raise LimitError(f"the text has a token of more than {LONGEST_TOKEN} characters")
            pieces |= found
            longest = length
    return pieces
