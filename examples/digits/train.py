"""Train the bundled digit classifier, and write digits.onnx and samples.npz beside this script.

The data is "Optical Recognition of Handwritten Digits" by E. Alpaydin and C. Kaynak (UCI Machine Learning
Repository, 1998, CC BY 4.0), in the copy that scikit-learn ships.

    pip install scikit-learn torch onnx && python examples/digits/train.py
"""

from pathlib import Path

import numpy as np
import torch
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from torch import nn

FOLDER = Path(__file__).parent


def network() -> nn.Sequential:
    return nn.Sequential(
        *(nn.Conv2d(1, 16, 3, padding=1), nn.BatchNorm2d(16), nn.ReLU()),
        *(nn.Conv2d(16, 24, 3, padding=1), nn.BatchNorm2d(24), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Flatten(), nn.Dropout(0.3), nn.Linear(24 * 4 * 4, 10)),
    )


def main() -> None:
    torch.manual_seed(0)
    digits = load_digits()
    images = (digits.images[:, None] / 16).astype(np.float32)
    train_images, test_images, train_labels, test_labels = train_test_split(
        images, digits.target, test_size=0.2, random_state=0
    )

    model = network()
    optimizer = torch.optim.AdamW(model.parameters(), lr=3e-3)
    inputs, labels = torch.from_numpy(train_images), torch.from_numpy(train_labels)
    for _ in range(20):
        for batch in torch.randperm(len(inputs)).split(64):
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(inputs[batch]), labels[batch]).backward()
            optimizer.step()

    torch.onnx.export(
        nn.Sequential(model, nn.Softmax(1)).eval(),
        (inputs[:1],),
        FOLDER / "digits.onnx",
        input_names=["image"],
        output_names=["probabilities"],
        dynamic_axes={"image": {0: "batch"}, "probabilities": {0: "batch"}},
        opset_version=17,
        dynamo=False,
    )
    np.savez_compressed(FOLDER / "samples.npz", images=test_images, labels=test_labels)


if __name__ == "__main__":
    main()
