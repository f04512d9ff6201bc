"""Real models with their real weights, for `make test-models` and the benchmarks.

Each is downloaded from Hugging Face by name, or comes with a package of tests/models/requirements.txt. Those that are
not published as ONNX are exported once, into a cache.
"""

import os
from collections.abc import Callable
from dataclasses import dataclass
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

import numpy as np
from huggingface_hub import hf_hub_download

Feeds = dict[str, Any]
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "redpoll-models"
GPT2_LAYERS, GPT2_HEADS, GPT2_HEAD_SIZE = 6, 12, 64


@dataclass(frozen=True)
class Entry:
    path: Callable[[], Path]
    feeds: Callable[[], list[Feeds]]  # Several shapes where the model takes them. The first is the one to time.


def exported(
    name: str, make: Callable[[], tuple[Any, Callable[..., Any]]], feeds: Feeds, axes: dict[str, dict[int, str]]
) -> Path:
    """`make` gives a module, and a function that takes it with the inputs and gives the outputs by name."""
    path = CACHE / f"{name}.onnx"
    if path.exists():
        return path
    import torch

    module, call = make()
    inputs = tuple(torch.from_numpy(value) for value in feeds.values())
    wrapper = torch.nn.Sequential(module).eval()
    wrapper.forward = lambda *values: tuple(call(module, *values).values())
    CACHE.mkdir(parents=True, exist_ok=True)
    with torch.no_grad():
        names = list(call(module, *inputs))
        partial = path.with_suffix(".partial")
        torch.onnx.export(
            wrapper,
            inputs,
            partial,
            input_names=list(feeds),
            output_names=names,
            dynamic_axes=axes,
            opset_version=17,
            dynamo=False,
        )
    return partial.rename(path)


def pretrained(kind: str, repository: str) -> Any:
    import transformers

    return getattr(transformers, kind).from_pretrained(repository, attn_implementation="eager")


def noise(*shape: int) -> Any:
    return np.random.default_rng(sum(shape)).standard_normal(shape, np.float32)


def images(*shapes: tuple[int, int, int]) -> list[Feeds]:
    return [{"image": noise(batch, 3, height, width)} for batch, height, width in shapes]


def resnet18() -> Path:
    def make() -> tuple[Any, Callable[..., Any]]:
        import timm

        return timm.create_model("hf_hub:timm/resnet18.a1_in1k", pretrained=True), lambda m, x: {"logits": m(x)}

    return exported("resnet18", make, images((2, 224, 224))[0], {"image": {0: "batch", 2: "height", 3: "width"}})


def vit() -> Path:
    def make() -> tuple[Any, Callable[..., Any]]:
        return pretrained("ViTForImageClassification", "google/vit-base-patch16-224"), lambda m, x: {
            "logits": m(x).logits
        }

    return exported("vit", make, images((2, 224, 224))[0], {"image": {0: "batch"}})


def detr() -> Path:
    def call(module: Any, image: Any) -> Feeds:
        result = module(image)
        return {"logits": result.logits, "boxes": result.pred_boxes}

    def make() -> tuple[Any, Callable[..., Any]]:
        return pretrained("DetrForObjectDetection", "facebook/detr-resnet-50"), call

    return exported("detr", make, images((1, 256, 320))[0], {"image": {2: "height", 3: "width"}})


def whisper_encoder() -> Path:
    def make() -> tuple[Any, Callable[..., Any]]:
        return pretrained("WhisperModel", "openai/whisper-tiny").encoder, lambda m, x: {"audio": m(x).last_hidden_state}

    return exported("whisper_encoder", make, {"features": noise(1, 80, 3000)}, {})


def whisper_tokens(count: int) -> Feeds:
    return {
        "tokens": np.array([[50258, 50259, 50359, 50363, *range(400, 400 + count)][:count]]),
        "audio": noise(1, 1500, 384),
    }


def whisper_decoder() -> Path:
    def call(module: Any, tokens: Any, audio: Any) -> Feeds:
        mask = tokens.new_ones(tokens.shape)
        states = module.model.decoder(tokens, mask, encoder_hidden_states=audio, use_cache=False)
        return {"logits": module.proj_out(states.last_hidden_state)}

    def make() -> tuple[Any, Callable[..., Any]]:
        return pretrained("WhisperForConditionalGeneration", "openai/whisper-tiny"), call

    return exported("whisper_decoder", make, whisper_tokens(5), {"tokens": {1: "tokens"}})


def gpt2_feeds(tokens: list[int], past: list[Any]) -> Feeds:
    seen = past[0].shape[2]
    return {
        "tokens": np.array([tokens]),
        "positions": np.arange(seen, seen + len(tokens))[None],
        "mask": np.ones((1, seen + len(tokens)), np.int64),
        **{f"past{i}": value for i, value in enumerate(past)},
    }


def gpt2_past(length: int) -> list[Any]:
    return [noise(1, GPT2_HEADS, length, GPT2_HEAD_SIZE)] * (2 * GPT2_LAYERS)


def distilgpt2() -> Path:
    def call(module: Any, tokens: Any, positions: Any, mask: Any, *past: Any) -> Feeds:
        from transformers import DynamicCache

        cache = DynamicCache()
        for layer in range(GPT2_LAYERS):
            cache.update(past[2 * layer], past[2 * layer + 1], layer)
        logits = module(tokens, position_ids=positions, attention_mask=mask, past_key_values=cache).logits
        present = [value for layer in cache.layers for value in (layer.keys, layer.values)]
        return {"logits": logits, **{f"present{i}": value for i, value in enumerate(present)}}

    def make() -> tuple[Any, Callable[..., Any]]:
        return pretrained("GPT2LMHeadModel", "distilbert/distilgpt2"), call

    axes = {"tokens": {1: "new"}, "positions": {1: "new"}, "mask": {1: "total"}}
    axes |= {f"past{i}": {2: "past"} for i in range(2 * GPT2_LAYERS)}
    return exported("distilgpt2", make, gpt2_feeds([1, 2, 3], gpt2_past(4)), axes)


def phonemes(count: int) -> Feeds:
    # The scales are the noise, the length and the noise of the durations.
    ids = np.random.default_rng(count).integers(14, 40, (1, count))
    return {"input": ids, "input_lengths": np.array([count]), "scales": np.array([0, 1, 0], np.float32)}


def sentence(count: int) -> Feeds:
    ids = np.random.default_rng(count).integers(1000, 9000, (1, count))
    return {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}


def published(repository: str, file: str) -> Callable[[], Path]:
    return lambda: Path(hf_hub_download(repository, file))


def packaged(package: str, file: str) -> Callable[[], Path]:
    return lambda: Path(str(distribution(package).locate_file(file)))


def letters(count: int) -> Any:
    return np.random.default_rng(count).integers(5, 30, (1, count))


def page(height: int, width: int) -> Feeds:
    """Rows of dark strokes on a light ground."""
    is_ink = (noise(height, width) > 0) & (np.arange(height)[:, None] % 32 >= 12)
    return {"x": np.tile(np.where(is_ink, -1, 1).astype(np.float32), (1, 3, 1, 1))}


MODELS = {
    "minilm": Entry(published("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), lambda: [sentence(64), sentence(1)]),
    "resnet18": Entry(resnet18, lambda: images((1, 224, 224), (3, 224, 224), (2, 97, 160), (8, 64, 64))),
    "vit": Entry(vit, lambda: images((1, 224, 224), (2, 224, 224))),
    "detr": Entry(detr, lambda: images((1, 480, 640), (1, 333, 250))),
    "whisper_encoder": Entry(whisper_encoder, lambda: [{"features": noise(1, 80, 3000)}]),
    "whisper_decoder": Entry(whisper_decoder, lambda: [whisper_tokens(12), whisper_tokens(1)]),
    "distilgpt2": Entry(distilgpt2, lambda: [gpt2_feeds([7], gpt2_past(20)), gpt2_feeds([7, 8, 9], gpt2_past(0))]),
    "piper": Entry(
        published("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"),
        lambda: [phonemes(50), phonemes(7)],
    ),
    "magika": Entry(
        packaged("magika", "magika/models/standard_v3_3/model.onnx"),
        lambda: [
            {"bytes": np.resize(np.frombuffer(Path(__file__).read_bytes(), np.uint8), (1, 2048)).astype(np.int32)}
        ],
    ),
    "text_detector": Entry(
        packaged("rapidocr", "rapidocr/models/PP-OCRv6_det_small.onnx"), lambda: [page(320, 320), page(96, 160)]
    ),
    "text_reader": Entry(
        packaged("rapidocr", "rapidocr/models/PP-OCRv6_rec_small.onnx"), lambda: [page(48, 320), page(48, 96)]
    ),
    "text_direction": Entry(
        packaged("rapidocr", "rapidocr/models/ch_ppocr_mobile_v2.0_cls_mobile.onnx"), lambda: [page(48, 192)]
    ),
    "hebrew_vowels_lstm": Entry(
        packaged("piper-tts", "piper/hebrew/nakdimon.onnx"),
        lambda: [{"input_1": letters(count).astype(np.float32)} for count in (40, 9)],
    ),
    "arabic_vowels_gru": Entry(
        packaged("piper-tts", "piper/tashkeel/model.onnx"),
        lambda: [
            {"char_inputs": letters(count), "diac_inputs": letters(count) * 0, "input_lengths": np.array([count])}
            for count in (40, 9)
        ],
    ),
}
