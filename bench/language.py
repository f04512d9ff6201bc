"""Time an ONNX decoder beside ONNX Runtime, in a plain loop that feeds each `present` back as `past`.

The folder is one that ONNX Runtime GenAI's builder writes. The engines take turns, each in a new process.
"""

import argparse
import json
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from importlib import import_module
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import engines
import numpy as np

ENGINES = {"Redpoll": engines.redpoll, "ONNX Runtime": engines.onnx_runtime}


@dataclass
class Trial:
    load_seconds: float
    prompt_rate: float
    decoding_rate: float
    peak_mib: float
    logits: Any


def empty_caches(folder: Path) -> dict[str, Any]:
    """In the order of the outputs that follow the logits."""
    import onnx

    decoder = json.loads((folder / "genai_config.json").read_text())["model"]["decoder"]
    empty = np.zeros((1, decoder["num_key_value_heads"], 0, decoder["head_size"]), np.float32)
    outputs = onnx.load(folder / "model.onnx", load_external_data=False).graph.output
    return {value.name.replace("present", "past_key_values"): empty for value in outputs[1:]}


def run_trial(engine: str, path: Path, threads: int, caches: dict[str, Any], tokens: Any, prompt: int) -> Trial:
    import_module("redpoll" if engine == "Redpoll" else "onnxruntime")
    start = time.perf_counter()
    run = ENGINES[engine](path, threads)
    times, logits = [time.perf_counter() - start], []
    for first, end in [(0, prompt), *((i, i + 1) for i in range(prompt, len(tokens)))]:
        start = time.perf_counter()
        results = run(caches | {"input_ids": tokens[None, first:end], "attention_mask": np.ones((1, end), np.int64)})
        caches = dict(zip(caches, results[1:], strict=True))
        times.append(time.perf_counter() - start)
        logits.append(results[0][0, -1].copy())
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return Trial(times[0], prompt / times[1], 1 / float(np.median(times[2:])), peak, np.array(logits))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--prompt", type=int, default=256, help="tokens before decoding starts")
    parser.add_argument("--steps", type=int, default=64)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    # A phrase of random tokens, repeated, which a trained model soon predicts.
    tokens = np.resize(np.random.default_rng(0).integers(100, 10000, 40), options.prompt + options.steps)
    arguments = (options.folder / "model.onnx", options.threads, empty_caches(options.folder), tokens, options.prompt)

    trials: dict[str, list[Trial]] = {engine: [] for engine in ENGINES}
    for _ in range(options.rounds):
        for engine, own in trials.items():
            with ProcessPoolExecutor(1, get_context("spawn")) as process:
                own.append(process.submit(run_trial, engine, *arguments).result())
    for engine, own in trials.items():
        load, prompt, decoding, peak = np.median(
            [(t.load_seconds, t.prompt_rate, t.decoding_rate, t.peak_mib) for t in own], 0
        )
        rates = f"prompt {prompt:.0f} tokens/s  decoding {decoding:.1f} tokens/s"
        print(f"{engine:12}  load {load:.2f} s  {rates}  peak {peak:.0f} MiB")
    ours, theirs = (own[0].logits for own in trials.values())
    same = np.mean(ours.argmax(1) == theirs.argmax(1))
    difference = np.linalg.norm(ours - theirs) / np.linalg.norm(theirs)
    print(f"{same:.0%} of the predictions agree, and the logits differ by {difference:.1%}")


if __name__ == "__main__":
    main()
