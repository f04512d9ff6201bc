"""Classify handwritten digits that the bundled model was not trained on. train.py credits the data."""

from pathlib import Path

import numpy as np
import redpoll

FOLDER = Path(__file__).parent
SHADES = " .:*#"


def main() -> None:
    samples = np.load(FOLDER / "samples.npz")
    images, labels = samples["images"], samples["labels"]

    model = redpoll.load(FOLDER / "digits.onnx")
    probabilities = model.run(images)["probabilities"]

    shown = range(6)
    for row in range(8):
        print("  ".join("".join(SHADES[round(value * 4)] for value in images[i, 0, row]).ljust(10) for i in shown))
    print("  ".join(f"{probabilities[i].argmax()} ({probabilities[i].max():.0%})".ljust(10) for i in shown))
    print(f"\n{np.sum(probabilities.argmax(axis=1) == labels)} of {len(labels)} digits are right.")


if __name__ == "__main__":
    main()
