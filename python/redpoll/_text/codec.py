"""From a prompt or messages to tokens, and from tokens to text."""

import codecs
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from redpoll import _native
from redpoll._errors import InputError
from redpoll._text.folder_vocabulary import FolderVocabulary
from redpoll._text.gguf_vocabulary import GgufVocabulary
from redpoll._text.template import Templates
from redpoll._text.vocabulary import Vocabulary, mark

Prompt = str | Sequence[Mapping[str, Any]]

# Far more than a tool call has.
DEEPEST_MESSAGE = 32


class Codec:
    """The vocabulary is read when it is first needed, and the template's process starts meanwhile."""

    def __init__(self, path: str) -> None:
        self._path = path
        self.templates = Templates()

    @cached_property
    def vocabulary(self) -> Vocabulary:
        with open(self._path, "rb") as file:
            is_gguf = file.read(4) == b"GGUF"
        return GgufVocabulary(_native.gguf_fields(self._path)) if is_gguf else FolderVocabulary(Path(self._path))

    def template(self) -> str:
        self.templates.warm()
        if not self.vocabulary.template:
            raise InputError("the model has no chat template, so it takes a text to continue and no messages")
        return self.vocabulary.template

    def encode(self, prompt: Prompt) -> list[int]:
        if isinstance(prompt, str):
            return self.vocabulary.encode(mark(check_text(prompt, "the prompt")), is_chat=False)
        if not isinstance(prompt, list | tuple) or not prompt:
            raise InputError("the prompt must be a string, or a list of one message or more")
        template = self.template()
        controls = self.vocabulary.controls
        # Some files give the tokens that part the turns the kind of <think>, which is the assistant's own to use.
        markup = controls + [text for text in self.vocabulary.user_defined if text.strip() and text in template]
        messages = [_message(message, number) for number, message in enumerate(prompt)]
        marked = [_mark_all(m, controls if m["role"] in ("assistant", "system") else markup) for m in messages]
        variables = {"messages": marked, "add_generation_prompt": True, "tools": None, "documents": None}
        text = self.templates.render(template, {**self.vocabulary.template_tokens, **variables})
        return self.vocabulary.encode(text, is_chat=True)

    def decode(self, tokens: Iterable[int], starts_text: bool) -> Iterator[str]:
        """The whole characters that each token completes. Bytes that are not UTF-8 become U+FFFD."""
        decoder = codecs.getincrementaldecoder("utf-8")("replace")
        has_prefix = starts_text and self.vocabulary.prefixes_space
        for token in tokens:
            piece = self.vocabulary.piece(token)
            if has_prefix and piece:
                piece, has_prefix = piece.removeprefix(b" "), False
            yield decoder.decode(piece)
        yield decoder.decode(b"", final=True)


def check_text(text: str, role: str) -> str:
    try:
        text.encode()
    except UnicodeEncodeError as error:
        found = f"the lone surrogate U+{ord(text[error.start]):04X} at position {error.start}"
        raise InputError(f"{role} is not valid Unicode: it has {found}") from None
    return text


def _message(message: object, number: int) -> dict[str, Any]:
    if not isinstance(message, Mapping) or not isinstance(message.get("role"), str):
        raise InputError(f"message {number} must be a dict with a 'role' and a 'content'")
    content = message.get("content")
    if content is None and "tool_calls" in message:
        content = ""
    elif isinstance(content, list) and all(isinstance(p, Mapping) and isinstance(p.get("text"), str) for p in content):
        content = "".join(part["text"] for part in content)
    if not isinstance(content, str):
        raise InputError(f"the content of message {number} must be a string, or a list of text parts")
    return {**message, "content": content}


def _mark_all(value: object, tokens: list[str], depth: int = 0) -> Any:
    if depth > DEEPEST_MESSAGE:
        raise InputError(f"a message is nested more than {DEEPEST_MESSAGE} deep")
    if isinstance(value, str):
        return mark(check_text(value, "a message"), tokens)
    if isinstance(value, Mapping):
        return {_mark_all(str(key), tokens): _mark_all(item, tokens, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_mark_all(item, tokens, depth + 1) for item in value]
    if value is None or isinstance(value, int | float):
        return value
    raise InputError(f"a message can hold only what JSON can, but has a {type(value).__name__}")
