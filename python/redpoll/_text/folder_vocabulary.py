"""The vocabulary in the files that Hugging Face's tools leave beside an ONNX decoder."""

import json
from pathlib import Path
from typing import Any

from tokenizers import AddedToken, Tokenizer, normalizers

from redpoll._errors import ModelError, UnsupportedError
from redpoll._text.vocabulary import (
    ESCAPE,
    ESCAPED_ESCAPE,
    MARK,
    Vocabulary,
    byte_level_piece,
    sentencepiece_piece,
)


class FolderVocabulary(Vocabulary):
    def __init__(self, model: Path) -> None:
        # A repository often has its models in onnx/, and the tokenizer above that.
        folders = [model.parent, model.parent.parent] if model.parent.name == "onnx" else [model.parent]
        folder = next((folder for folder in folders if (folder / "tokenizer.json").is_file()), None)
        if folder is None:
            raise ModelError(f"text needs a tokenizer.json, and {model.parent} has none")
        self._folder = folder
        try:
            self._tokenizer = Tokenizer.from_str(self._text("tokenizer.json"))
        except Exception as error:  # The library raises nothing narrower.
            raise ModelError(f"{folder / 'tokenizer.json'} is not valid: {error}") from None
        self._tokenizer.no_padding()
        self._tokenizer.no_truncation()
        self._added: dict[int, AddedToken] = self._tokenizer.get_added_tokens_decoder()
        self.controls = [token.content for token in self._added.values() if token.special]
        self.user_defined = [token.content for token in self._added.values() if not token.special]
        self._read_decoder()
        self._drop_marks()

        config = self._json("special_tokens_map.json") | self._json("tokenizer_config.json")
        spellings = {name: _spelling(value) for name, value in config.items() if name.endswith("_token")}
        self.template_tokens = {name: text for name, text in spellings.items() if text is not None}
        self.bos = self._named("bos_token")
        self.ends = self._find_ends()
        has_file = (folder / "chat_template.jinja").is_file()
        self.template = self._text("chat_template.jinja") if has_file else _default(config.get("chat_template"))

    def encode(self, marked: str, is_chat: bool) -> list[int]:
        # By this format's convention, a chat template writes all the tokens that the model wants.
        try:
            tokens: list[int] = self._tokenizer.encode(marked, add_special_tokens=not is_chat).ids
        except Exception as error:
            raise ModelError(f"the model's tokenizer failed: {error}") from None
        return tokens[1:] if not is_chat and tokens[:2] == [self.bos, self.bos] else tokens

    def piece(self, token: int) -> bytes:
        added = self._added.get(token)
        if added and added.special:
            return b""
        spelling: str = added.content if added else self._tokenizer.id_to_token(token) or ""
        if not self._is_byte_level:
            return sentencepiece_piece(spelling)
        return spelling.encode() if added else byte_level_piece(spelling)

    def _read_decoder(self) -> None:
        """The library decodes to text, and a stream needs bytes."""
        decoder: Any = self._tokenizer.decoder
        description = json.loads(decoder.__getstate__()) if decoder else {"type": "none"}
        steps = {step["type"]: step for step in description.get("decoders", [description])}
        if set(steps) == {"ByteLevel"}:
            self._is_byte_level = True
        elif steps and set(steps) <= {"Metaspace", "Replace", "ByteFallback", "Fuse", "Strip"}:
            self._is_byte_level = False
        else:
            raise UnsupportedError(f"the tokenizer's decoder {' + '.join(steps)!r} is not supported")
        self.prefixes_space = "Strip" in steps or steps.get("Metaspace", {}).get("prepend_scheme", "never") != "never"

    def _drop_marks(self) -> None:
        """The library matches added tokens before it normalizes, so the first normalizer can do what `unmark` does."""
        own = [self._tokenizer.normalizer] if self._tokenizer.normalizer is not None else []
        unmarking = [normalizers.Replace(MARK, ""), normalizers.Replace(ESCAPED_ESCAPE, ESCAPE)]
        self._tokenizer.normalizer = normalizers.Sequence(unmarking + own)
        if any(token.special and token.normalized for token in self._added.values()):
            # These would be matched afterwards. To add them again does not replace them in every version.
            description = json.loads(self._tokenizer.to_str())
            for token in description["added_tokens"]:
                token["normalized"] &= not token["special"]
            self._tokenizer = Tokenizer.from_str(json.dumps(description))

    def _find_ends(self) -> frozenset[int]:
        configs = [
            self._json("genai_config.json").get("model"),
            *map(self._json, ["generation_config.json", "config.json"]),
        ]
        stated = [config.get("eos_token_id") for config in configs if isinstance(config, dict)]
        tokens = [token for ids in stated for token in (ids if isinstance(ids, list) else [ids])]
        return frozenset(token for token in [*tokens, self._named("eos_token")] if isinstance(token, int))

    def _named(self, name: str) -> int | None:
        return self._tokenizer.token_to_id(self.template_tokens[name]) if name in self.template_tokens else None

    def _text(self, name: str) -> str:
        try:
            return (self._folder / name).read_text(encoding="utf-8-sig")
        except UnicodeDecodeError:
            raise ModelError(f"{self._folder / name} is not in UTF-8") from None

    def _json(self, name: str) -> dict[str, Any]:
        path = self._folder / name
        try:
            config = json.loads(path.read_bytes()) if path.is_file() else {}
            json.dumps(config, ensure_ascii=False).encode()  # JSON can spell half of a surrogate pair.
        except (ValueError, RecursionError) as error:
            raise ModelError(f"{path} is not valid: {error}") from None
        if not isinstance(config, dict):
            raise ModelError(f"{path} is not a JSON object")
        return config


def _spelling(token: object) -> str | None:
    text = token.get("content") if isinstance(token, dict) else token
    return text if isinstance(text, str) else None


def _default(templates: object) -> str | None:
    """The configuration has one template, or a list of named ones."""
    if isinstance(templates, list):
        defaults = [entry for entry in templates if isinstance(entry, dict) and entry.get("name") == "default"]
        templates = defaults[0].get("template") if defaults else None
    return templates if isinstance(templates, str) else None
