"""Byte-level BPE, which GGUF calls "gpt2"."""

from typing import NamedTuple

from tokenizers import Regex, pre_tokenizers

from redpoll._errors import UnsupportedError
from redpoll._text.merging import merge


class Splitting(NamedTuple):
    patterns: list[str]
    """Each splits the words that the one before has left."""
    keeps_whole_words: bool = False
    """Whether a word that is a token needs no merges to get there."""
    adds_bos: bool = False
    """For a file that does not say."""


_GPT2 = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"
_CONTRACTION = r"(?:'[sStTmMdD]|'[rRvV][eE]|'[lL][lL])"
_LEAD = r"[^\r\n\p{L}\p{N}]?"
_SPACES = r"\s*[\r\n]+|\s+(?!\S)|\s+"


def _uncased(digits: str) -> list[str]:
    return [rf"{_CONTRACTION}|{_LEAD}\p{{L}}+|{digits}| ?[^\s\p{{L}}\p{{N}}]+[\r\n]*|{_SPACES}"]


def _cased(ending: str, digits: str) -> list[str]:
    # As in llama.cpp, only ASCII letters have a case.
    upper, lower = r"[\p{L}\p{M}&&[^a-z]]", r"[\p{L}\p{M}&&[^A-Z]]"
    words = f"{_LEAD}{upper}*{lower}+{ending}|{_LEAD}{upper}+{lower}*{ending}"
    return [rf"{words}|{digits}| ?[^\s\p{{L}}\p{{N}}]+[\r\n/]*|{_SPACES}"]


_KINDS = {
    ("default",): Splitting([r"[\p{P}$+<=>^~|]+", _GPT2, r"\p{N}+", "[0-9]{3}"]),
    ("gpt-2", "phi-2", "mpt", "olmo"): Splitting([_GPT2]),
    ("smollm", "starcoder", "refact", "command-r"): Splitting([r"\p{N}", _GPT2]),
    ("llama-bpe", "llama3", "llama-v3", "falcon3"): Splitting(_uncased(r"\p{N}{1,3}"), True, True),
    ("dbrx", "smaug-bpe"): Splitting(_uncased(r"\p{N}{1,3}")),
    ("qwen2", "deepseek-r1-qwen", "megrez"): Splitting(_uncased(r"\p{N}")),
    ("tekken", "pixtral"): Splitting(_cased("", r"\p{N}"), True, True),
    ("gpt-4o",): Splitting(_cased(f"{_CONTRACTION}?", r"\p{N}{1,3}")),
    ("deepseek-coder",): Splitting(
        # llama.cpp leaves the spaces out of the range that begins at U+0800.
        [r"[\r\n]", r"\s?\p{L}+", r"\s?\p{P}+", "[\u0800-\u9fa5\uac00-\ud7ff&&\\S]+", r"\p{N}"]
    ),
}
SPLITTINGS = {name: splitting for names, splitting in _KINDS.items() for name in names}


def find_splitting(name: str) -> Splitting:
    if name not in SPLITTINGS:
        raise UnsupportedError(f"the pre-tokenizer {name!r} is not supported; these are: {', '.join(SPLITTINGS)}")
    return SPLITTINGS[name]


class ByteLevel:
    def __init__(self, ids: dict[str, int], merges: list[bytes], splitting: Splitting) -> None:
        self._ids = ids
        self._ranks = dict(zip(merges, range(len(merges)), strict=True))
        self._keeps_whole_words = splitting.keeps_whole_words
        splits = [pre_tokenizers.Split(Regex(pattern), "isolated") for pattern in splitting.patterns]
        to_letters = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
        self._splitter = pre_tokenizers.Sequence([*splits, to_letters])

    def encode(self, text: str) -> list[int]:
        words = [word for word, _ in self._splitter.pre_tokenize_str(text)]
        pieces = merge(words, self._ids, self._rank, self._keeps_whole_words)
        # Some vocabularies have no token for a few control characters, which are then left out.
        return [self._ids[piece] for piece in pieces if piece in self._ids]

    def _rank(self, left: str, right: str) -> int | None:
        return self._ranks.get(f"{left} {right}".encode())
