"""The models of the comparison: public ones, each with the feeds to time."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import redpoll

sys.path.append(str(Path(__file__).parent.parent / "tools"))
import zoo

Subject = tuple[Path, zoo.Feeds]


def from_file(path: Path) -> Subject:
    """With random floats and integers of 1. A size that varies is the number in its name, or else 1."""

    def feed(info: redpoll.TensorInfo) -> Any:
        shape = [size if isinstance(size, int) else int(size.partition("@")[2] or 1) for size in info.shape or ()]
        return (zoo.noise(*shape) if np.issubdtype(info.dtype, np.floating) else np.ones(shape)).astype(info.dtype)

    return path, {info.name: feed(info) for info in redpoll.load(path).inputs}


def from_zoo(name: str) -> Callable[[], Subject]:
    return lambda: (zoo.MODELS[name].path(), zoo.MODELS[name].feeds()[0])


def classifier(architecture: str) -> Callable[[], Subject]:
    """One of timm's. In float32 the time does not depend on the weights, so they are random and need no download."""

    def make() -> tuple[Any, Callable[..., Any]]:
        import timm
        import torch

        torch.manual_seed(0)
        module = timm.create_model(architecture)
        # With measured statistics the activations keep a usual size, and never become slow denormals.
        torch.optim.swa_utils.update_bn([torch.randn(4, 3, 224, 224)], module)
        return module, lambda m, x: {"logits": m(x)}

    feeds = zoo.images((1, 224, 224))[0]
    return lambda: (zoo.exported(architecture, make, feeds, {}), feeds)


def minilm(file: str) -> Callable[[], Subject]:
    return lambda: (zoo.published("Xenova/all-MiniLM-L6-v2", f"onnx/{file}")(), zoo.sentence(128))


def mediapipe(file: str) -> Callable[[], Subject]:
    return lambda: from_file(zoo.packaged("mediapipe", f"mediapipe/modules/{file}.tflite")())


SUBJECTS = {
    "ResNet-50": classifier("resnet50"),
    "MobileNetV2": classifier("mobilenetv2_100"),
    "MobileNetV3": classifier("mobilenetv3_large_100"),
    "EfficientNet-B0": classifier("efficientnet_b0"),
    "ViT-S": classifier("vit_small_patch16_224"),
    "MiniLM": minilm("model.onnx"),
    "MiniLM int8": minilm("model_quantized.onnx"),
    "PP-OCR detector": from_zoo("text_detector"),
    "Magika": from_zoo("magika"),
    "Face landmarks": mediapipe("face_landmark/face_landmark"),
    "Hand landmarks": mediapipe("hand_landmark/hand_landmark_full"),
}
