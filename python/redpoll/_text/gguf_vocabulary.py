"""The vocabulary in a GGUF file's fields, read as llama.cpp reads it."""

from collections.abc import Mapping
from enum import IntEnum
from typing import Any, TypeVar

from redpoll._errors import ModelError, UnsupportedError
from redpoll._text.byte_level import ByteLevel, find_splitting
from redpoll._text.sentencepiece import SentencePiece
from redpoll._text.vocabulary import Vocabulary, byte_level_piece, sentencepiece_piece, unmark

T = TypeVar("T")


class Kind(IntEnum):
    NORMAL = 1
    UNKNOWN = 2
    CONTROL = 3
    USER_DEFINED = 4
    UNUSED = 5
    BYTE = 6


# A file has room to name only one or two end tokens, so by convention these are ends too, whatever their kind.
END_SPELLINGS = [
    *("</s>", "<eos>", "<|endoftext|>", "<|end_of_text|>", "<｜end▁of▁sentence｜>", "[EOS]"),  # noqa: RUF001
    *("<|end|>", "<|im_end|>", "<|eot|>", "<|eot_id|>", "<|eom_id|>", "<EOT>", "_<EOT>", "[EOT]"),
    *("<end_of_turn>", "<end_of_utterance>"),
    *("<|fim_pad|>", "<fim_pad>", "<fim-pad>", "<PAD>", "<|repo_name|>", "<reponame>", "<|file_sep|>"),
]
END_FIELDS = ["eot", "eom", "fim_pad", "fim_rep", "fim_sep"]
ASCII_SPACES = " \t\n\v\f\r"


class GgufVocabulary(Vocabulary):
    def __init__(self, fields: Mapping[str, object]) -> None:
        self._fields = fields
        model = self._text("tokenizer.ggml.model") or "none"
        if model not in ("gpt2", "llama"):
            raise UnsupportedError(f"the tokenizer {model!r} is not supported; these are: gpt2, llama")
        self._is_byte_level = model == "gpt2"
        self._spellings = [text.decode("utf-8", "replace") for text in self._list("tokens", (bytes,))]
        count = len(self._spellings)
        ids = dict(zip(self._spellings, range(count), strict=True))

        self.bos = self._token("bos", None if self._is_byte_level else 1)
        self._eos = self._token("eos", None if self._is_byte_level else 2)
        named = [self._eos, *(self._token(name, None) for name in END_FIELDS)]
        spelt = [ids[spelling] for spelling in END_SPELLINGS if spelling in ids]
        self.ends = frozenset(token for token in named + spelt if token is not None)

        self._kinds = self._numbers("token_type", Kind.NORMAL.value, (int,))
        for token in spelt:
            self._kinds[token] = Kind.CONTROL
        self.controls = self._spellings_of(Kind.CONTROL, Kind.UNKNOWN)
        self.user_defined = self._spellings_of(Kind.USER_DEFINED)
        # Where two overlap, the longer wins.
        self._whole = {text: ids[text] for text in sorted(self.controls + self.user_defined, key=len, reverse=True)}
        for spelling in self.controls:
            ids.pop(spelling, None)  # So that no merge can make one.

        self._model: ByteLevel | SentencePiece
        if self._is_byte_level:
            splitting = find_splitting(self._text("tokenizer.ggml.pre") or "default")
            self.prefixes_space = False
            self._adds_bos = self._flag("add_bos_token", splitting.adds_bos)
            self._model = ByteLevel(ids, self._list("merges", (bytes,)), splitting)
        else:
            self.prefixes_space = self._flag("add_space_prefix", True)
            self._adds_bos = self._flag("add_bos_token", True)
            self._model = SentencePiece(ids, self._numbers("scores", 0.0, (float, int)), self.prefixes_space)
        self._adds_eos = self._flag("add_eos_token", False)

        # In this architecture, the tokens between turns take in the spaces after them. GGUF has no field to say so.
        absorbs = self._text("general.architecture") == "phi3" and not self._is_byte_level
        self._absorbing = set(self._whole) - {"<unk>", "<s>", "<|endoftext|>"} if absorbs else set()

        self.template = self._text("tokenizer.chat_template")
        roles = {"bos_token": self.bos, "eos_token": self._eos}
        self.template_tokens = {name: "" if token is None else self._spellings[token] for name, token in roles.items()}

    def encode(self, marked: str, is_chat: bool) -> list[int]:
        tokens: list[int] = []
        for part in self._split(marked):
            tokens += [part] if isinstance(part, int) else self._model.encode(unmark(part))
        if self._adds_bos and self.bos is not None and tokens[:1] != [self.bos]:
            tokens.insert(0, self.bos)
        if self._adds_eos and self._eos is not None and not is_chat:
            tokens.append(self._eos)
        return tokens

    def piece(self, token: int) -> bytes:
        kind = self._kinds[token] if token < len(self._spellings) else Kind.UNUSED
        if kind in (Kind.NORMAL, Kind.BYTE):
            return (byte_level_piece if self._is_byte_level else sentencepiece_piece)(self._spellings[token])
        return self._spellings[token].encode() if kind == Kind.USER_DEFINED else b""

    def _split(self, text: str) -> list[int | str]:
        """The tokens that are matched whole, and the text between them."""
        parts: list[int | str] = [text] if text else []
        for spelling, token in self._whole.items():
            if spelling in text:
                parts = [new for part in parts for new in self._split_at(part, spelling, token)]
        return parts

    def _split_at(self, part: int | str, spelling: str, token: int) -> list[int | str]:
        if isinstance(part, int):
            return [part]
        first, *others = part.split(spelling)
        parts: list[int | str] = [first]
        for other in others:
            parts += [token, other.lstrip(ASCII_SPACES) if spelling in self._absorbing else other]
        return [part for part in parts if part != ""]

    def _spellings_of(self, *kinds: int) -> list[str]:
        wanted = set(map(int, kinds))
        return [text for text, kind in zip(self._spellings, self._kinds, strict=True) if kind in wanted and text]

    def _field(self, name: str, kind: type[T], default: T) -> T:
        value = self._fields.get(name, default)
        if not isinstance(value, kind):
            raise ModelError(f"the field {name} has the wrong type")
        return value

    def _text(self, name: str) -> str | None:
        return self._field(name, bytes, b"").decode(errors="replace") or None

    def _flag(self, name: str, default: bool) -> bool:
        return self._field(f"tokenizer.ggml.{name}", bool, default)

    def _token(self, role: str, default: int | None) -> int | None:
        token = self._field(f"tokenizer.ggml.{role}_token_id", int, -1)
        return next((t for t in (token, default) if t is not None and 0 <= t < len(self._spellings)), None)

    def _list(self, name: str, kinds: tuple[type, ...], default: list[Any] | None = None) -> list[Any]:
        values = self._fields.get(f"tokenizer.ggml.{name}", default)
        # The elements of a GGUF array all have one type.
        if not isinstance(values, list) or not all(isinstance(value, kinds) for value in values[:1]):
            raise ModelError(f"the field tokenizer.ggml.{name} is missing or has the wrong type")
        return values

    def _numbers(self, name: str, default: float, kinds: tuple[type, ...]) -> list[Any]:
        """One for each token."""
        count = len(self._spellings)
        values = self._list(name, kinds, [default] * count)
        if len(values) < count:
            raise ModelError(f"the field tokenizer.ggml.{name} has {len(values)} elements for {count} tokens")
        return values[:count]
