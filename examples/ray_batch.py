"""Classify every image of a folder with Ray Data, and write the results as CSV files.

    pip install 'ray[data]' pillow
    python examples/ray_batch.py examples/digits/digits.onnx images/ results/

The same code runs on one machine and on a cluster: set RAY_ADDRESS, and give folders that every node can reach.
"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
import ray
import redpoll


class Classifier:
    """Each worker loads the model once. A model pickles as its source, so one from bytes needs no shared file."""

    def __init__(self, model: redpoll.Model) -> None:
        self.model = model

    def __call__(self, batch: dict[str, Any]) -> dict[str, Any]:
        images = np.moveaxis(batch["image"].reshape(*batch["image"].shape[:3], -1), -1, 1)
        scores, *_ = self.model.run(images.astype(np.float32) / 255).values()
        return {"path": batch["path"], "label": scores.argmax(1), "score": scores.max(1)}


def classify(model_file: Path, images: str, results: str) -> None:
    # Ray gives each worker one core, and starts as many workers as keep the cores busy.
    model = redpoll.load(model_file.read_bytes(), threads=1)
    _, channels, height, width = model.inputs[0].shape or ()
    dataset = ray.data.read_images(
        images, size=(int(height), int(width)), mode="L" if channels == 1 else "RGB", include_paths=True
    )
    workers = ray.data.ActorPoolStrategy(min_size=1)
    dataset.map_batches(Classifier, fn_constructor_args=(model,), batch_size=32, compute=workers, num_cpus=1).write_csv(
        results
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", type=Path, help="takes [batch, channels, height, width], with levels from 0 to 1")
    parser.add_argument("images")
    parser.add_argument("results")
    classify(*vars(parser.parse_args()).values())
