"""Finds the model that the command is given: a path, or OWNER/NAME[:CHOICE] on the Hugging Face Hub."""

import os
import re
from collections.abc import Callable
from pathlib import Path, PurePosixPath

from redpoll._errors import InputError
from redpoll._text import require

SUFFIXES = (".gguf", ".onnx")
# Without a choice, the first of these that names one file.
PREFERRED = ["Q4_K_M", "Q4_0", "Q8_0", "q4", "decoder_model_merged", "model"]
PART = re.compile(r"-(\d{5})-of-(\d{5})(?=\.gguf$)")
BESIDE_ONNX = [
    *("config.json", "genai_config.json", "generation_config.json"),
    *("tokenizer.json", "tokenizer_config.json", "special_tokens_map.json", "chat_template.jinja"),
]


def find_model(model: str, note: Callable[[str], None]) -> str:
    name = re.fullmatch(r"((\w[\w.-]*)/[\w.-]+)(?::(.+))?", model, re.ASCII)
    # A mistyped path is not sent to the Hub.
    if not name or os.path.lexists(model) or (not name[3] and (model.endswith(SUFFIXES) or os.path.isdir(name[2]))):
        os.stat(model)
        return model
    return _download(name[1], name[3], note)


def choose(files: list[str], choice: str | None, repository: str) -> str:
    models = sorted(file for file in files if _is_model(file))
    if not models:
        raise InputError(f"{repository} has no GGUF or ONNX file. Look for a repository that ends in -GGUF or -ONNX")
    if choice is None:
        found = next((found for tag in PREFERRED if len(found := _matching(models, tag)) == 1), models)
    else:
        found = _matching(models, choice)
    if len(found) != 1:
        problem = f"has {'several models' if found else 'no model'}" + (f" for {choice!r}" if choice else "")
        raise InputError("\n  ".join([f"{repository} {problem}. Choose with {repository}:FILE", *(found or models)]))
    return found[0]


def companions(model: str, files: list[str]) -> list[str]:
    """All the files that a model needs, with itself."""
    if part := PART.search(model):
        return [PART.sub(f"-{i:05}-of-{part[2]}", model) for i in range(1, int(part[2]) + 1)]
    if model.endswith(".gguf"):
        return [model]
    folder = PurePosixPath(model).parent
    beside = {str(place / name) for place in (folder, folder.parent) for name in BESIDE_ONNX}
    weights = (model, model.removesuffix(".onnx") + ".data")
    return [file for file in files if file in beside or file.startswith(weights)]


def _is_model(file: str) -> bool:
    part = PART.search(file)
    is_projector = "mmproj" in PurePosixPath(file).name.lower()
    return file.endswith(SUFFIXES) and not is_projector and (not part or 1 == int(part[1]) <= int(part[2]))


def _matching(models: list[str], choice: str) -> list[str]:
    """By its path, or else its name, or else a word in either: Q4_K is not a word of Q4_K_M."""
    text = re.escape(choice.rstrip("/"))
    for pattern in (f"^{text}$", rf"(^|/){text}(\.gguf|\.onnx)?$", rf"(^|[-._/]){text}[-./]"):
        if found := [model for model in models if re.search(pattern, model, re.IGNORECASE)]:
            return found
    return []


def _download(repository: str, choice: str | None, note: Callable[[str], None]) -> str:
    require("huggingface_hub")
    import huggingface_hub

    # What fails here raises the errors of whichever HTTP library this version of huggingface_hub uses.
    try:
        files, is_offline = huggingface_hub.list_repo_files(repository), False
    except Exception as error:
        files, is_offline = _cached_files(repository), True
        if not any(map(_is_model, files)):
            raise OSError(f"{repository} is no file here, and the Hugging Face Hub did not give it: {error}") from None
    model = choose(files, choice, repository)
    if huggingface_hub.try_to_load_from_cache(repository, model) is None:
        note(f"[downloading {model} from {repository}]")
    paths = {}
    for file in companions(model, files):
        try:
            paths[file] = huggingface_hub.hf_hub_download(repository, file, local_files_only=is_offline)
        except Exception as error:
            raise OSError(f"could not download {file} from {repository}: {error}") from None
    return str(paths[model])


def _cached_files(repository: str) -> list[str]:
    """A model that has been downloaded works without the network."""
    import huggingface_hub

    try:
        folder = Path(huggingface_hub.snapshot_download(repository, allow_patterns=[], local_files_only=True))
    except (OSError, ValueError):
        return []
    return [path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()]
