"""What text needs of a model's files, whatever their format."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable

# A mark inside a control token's text keeps it from being matched, and is dropped before the text is tokenized.
# U+FDD0 is a noncharacter. Where a text has one of its own, it is escaped.
ESCAPE = "\ufdd0"
MARK = ESCAPE + "\ufdd1"
ESCAPED_ESCAPE = ESCAPE + "\ufdd2"

# Byte-level vocabularies spell a visible byte as itself, and the others as the characters from U+0100 on.
_VISIBLE = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
_INVISIBLE = sorted(set(range(256)) - set(_VISIBLE))
BYTE_OF_LETTER = {chr(byte): byte for byte in _VISIBLE} | {chr(256 + i): byte for i, byte in enumerate(_INVISIBLE)}

# How SentencePiece spells a space.
SPACE = "▁"


class Vocabulary(ABC):
    bos: int | None
    ends: frozenset[int]
    """The tokens that end a generation."""
    controls: list[str]
    """The text of each token that gives a conversation its structure."""
    user_defined: list[str]
    """The text of the other tokens that are matched whole, before the rest is split."""
    prefixes_space: bool
    """Whether a space is put before a text, which is then no part of what the tokens say."""
    template: str | None
    template_tokens: dict[str, str]
    """The variables such as `eos_token` that a template may use."""

    @abstractmethod
    def encode(self, marked: str, is_chat: bool) -> list[int]:
        """The tokens of a text that has been through `mark`, with those that the model wants around it."""

    @abstractmethod
    def piece(self, token: int) -> bytes:
        """What a token says, which may be part of a character. Control tokens and padding say nothing."""


def mark(text: str, tokens: Iterable[str] = ()) -> str:
    """Make ordinary text of these tokens."""
    text = text.replace(ESCAPE, ESCAPED_ESCAPE)
    present = [f"{re.escape(token[0])}(?={re.escape(token[1:])})" for token in tokens if token[1:] and token in text]
    return re.sub("|".join(present), rf"\g<0>{MARK}", text) if present else text


def unmark(text: str) -> str:
    return text.replace(MARK, "").replace(ESCAPED_ESCAPE, ESCAPE)


def byte_level_piece(spelling: str) -> bytes:
    if all(letter in BYTE_OF_LETTER for letter in spelling):
        return bytes(BYTE_OF_LETTER[letter] for letter in spelling)
    return spelling.encode()


def sentencepiece_piece(spelling: str) -> bytes:
    byte = re.fullmatch("<0x([0-9A-F]{2})>", spelling)
    return bytes.fromhex(byte[1]) if byte else spelling.replace(SPACE, " ").encode()
