"""Rank sentences by how close they are in meaning to the first, with all-MiniLM-L6-v2 from Hugging Face.

pip install huggingface_hub 'tokenizers<1'
python examples/similarity.py "A bird sings." "A finch is chirping." "Prices rose in May."
"""

import sys
from collections.abc import Sequence

import numpy as np
import redpoll
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from tokenizers import Tokenizer

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
SENTENCES = ["A small bird sits on a birch.", "A finch is perched in a tree.", "The tree fell.", "Prices rose in May."]


class Embedder:
    def __init__(self) -> None:
        self.path = hf_hub_download(REPOSITORY, "onnx/model.onnx")
        self.model = redpoll.load(self.path)
        self.tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json"))
        self.tokenizer.enable_padding()  # To the longest sentence: any length runs without a rebuild.
        self.tokenizer.enable_truncation(256)

    def tokenize(self, sentences: Sequence[str]) -> dict[str, NDArray[np.int64]]:
        encodings = self.tokenizer.encode_batch(sentences)
        return {
            "input_ids": np.array([encoding.ids for encoding in encodings]),
            "attention_mask": np.array([encoding.attention_mask for encoding in encodings]),
            "token_type_ids": np.array([encoding.type_ids for encoding in encodings]),
        }

    def embed(self, sentences: Sequence[str]) -> NDArray[np.float32]:
        """One unit vector for each sentence: the mean of its tokens' states."""
        feeds = self.tokenize(sentences)
        sums = (self.model.run(feeds)["last_hidden_state"] * feeds["attention_mask"][..., None]).sum(axis=1)
        return np.asarray(sums / np.linalg.norm(sums, axis=1, keepdims=True), np.float32)


def main() -> None:
    first, *others = sys.argv[1:] or SENTENCES
    vectors = Embedder().embed([first, *others])
    print(first)
    for similarity, sentence in sorted(zip(vectors[1:] @ vectors[0], others, strict=True), reverse=True):
        print(f"  {similarity:5.2f}  {sentence}")


if __name__ == "__main__":
    main()
