"""The models of the comparison: public ones, each with the feeds to time."""

import sys
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import redpoll

sys.path.append(str(Path(__file__).parent.parent / "tools"))
import zoo

Subject = tuple[Path, zoo.Feeds]


def from_file(path: Path, length: int = 1) -> Subject:
    """With random floats and integers of 1. A size that varies is the number in its name, or else `length`.

    On the first axis, which is the batch, it is then 1.
    """

    def feed(info: redpoll.TensorInfo) -> Any:
        shape = [
            size if isinstance(size, int) else int(size.partition("@")[2] or (length if axis else 1))
            for axis, size in enumerate(info.shape or ())
        ]
        return (zoo.noise(*shape) if np.issubdtype(info.dtype, np.floating) else np.ones(shape)).astype(info.dtype)

    return path, {info.name: feed(info) for info in redpoll.load(path).inputs}


def from_zoo(name: str) -> Callable[[], Subject]:
    return lambda: (zoo.MODELS[name].path(), zoo.MODELS[name].feeds()[0])


def untrained(name: str, create: Callable[[], Any], *shape: int) -> Subject:
    """In float32 the time hardly depends on the weights, so they are random and need no download."""

    def make() -> tuple[Any, Callable[..., Any]]:
        import torch

        torch.manual_seed(0)
        module = create()
        # With measured statistics the activations keep a usual size, and never become slow denormals.
        torch.optim.swa_utils.update_bn([torch.randn(4, *shape[1:])], module)
        return module, lambda m, x: {"logits": m(x)}

    feeds = {"image": zoo.noise(*shape)}
    return zoo.exported(f"{name}_batch_{shape[0]}", make, feeds, {}), feeds


def classifier(architecture: str, batch: int = 1) -> Callable[[], Subject]:
    def create() -> Any:
        import timm

        return timm.create_model(architecture)

    return lambda: untrained(architecture, create, batch, 3, 224, 224)


def video_classifier() -> Subject:
    def create() -> Any:
        import torchvision

        return torchvision.models.video.r3d_18()

    return untrained("r3d_18", create, 1, 3, 8, 112, 112)


def quantized(name: str) -> Callable[[], Subject]:
    """By ONNX Runtime's quantizer, in QDQ form with one scale for each tensor."""

    def make() -> Subject:
        from onnxruntime.quantization import QuantType, quantize_static

        source, feeds = from_zoo(name)()
        path = zoo.CACHE / f"{name}_qdq.onnx"
        if not path.exists():
            samples = iter([feeds])
            reader = SimpleNamespace(get_next=lambda: next(samples, None))
            quantize_static(source, path, reader, activation_type=QuantType.QUInt8)
        return path, feeds

    return make


def minilm(file: str, tokens: int = 128) -> Callable[[], Subject]:
    return lambda: (zoo.published("Xenova/all-MiniLM-L6-v2", f"onnx/{file}")(), zoo.sentence(tokens))


def mediapipe(file: str) -> Callable[[], Subject]:
    return lambda: from_file(zoo.packaged("mediapipe", f"mediapipe/modules/{file}.tflite")())


SUBJECTS = {
    "ResNet-50": classifier("resnet50"),
    "MobileNetV2": classifier("mobilenetv2_100"),
    "MobileNetV2, batch of 8": classifier("mobilenetv2_100", 8),
    "MobileNetV3": classifier("mobilenetv3_large_100"),
    "EfficientNet-B0": classifier("efficientnet_b0"),
    "ViT-S": classifier("vit_small_patch16_224"),
    "Swin-T": classifier("swin_tiny_patch4_window7_224"),
    "R3D-18": video_classifier,
    "ResNet-18 int8": quantized("resnet18"),
    "MiniLM": minilm("model.onnx"),
    "MiniLM, 512 tokens": minilm("model.onnx", 512),
    "MiniLM int8": minilm("model_quantized.onnx"),
    "Piper": from_zoo("piper"),
    "Nakdimon": from_zoo("hebrew_vowels_lstm"),
    "PP-OCR detector": from_zoo("text_detector"),
    "Magika": from_zoo("magika"),
    "Face landmarks": mediapipe("face_landmark/face_landmark"),
    "Hand landmarks": mediapipe("hand_landmark/hand_landmark_full"),
}
