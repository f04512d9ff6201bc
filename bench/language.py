"""Time language models beside each file's own engine, and print a Markdown table.

That engine is llama.cpp for GGUF, and ONNX Runtime GenAI for the folder of an ONNX decoder. The two take turns, each
time in a new process, and every figure is the median of the rounds.
"""

import argparse
import json
import re
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import astuple, dataclass
from importlib import import_module
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
from report import table_line

sys.path.append(str(Path(__file__).parent.parent / "tools"))

MODELS = [("360M", "Q4_0"), ("360M", "Q8_0"), ("1.7B", "Q4_K_M"), ("360M", "int4")]
FIRST_PROMPT, STEPS, SEQUENCES = 16, 32, 8
TITLES = ["First token, ms", "Prompt", "Decoding", "Memory, MiB", f"{SEQUENCES} sequences", "Bandwidth, %"]

Append = Callable[[list[int]], Any]  # Gives the logits after the last token.
Start = Callable[[], Append]  # Empties the sequence.


def open_redpoll(path: Path, threads: int, context: int) -> Start:
    import redpoll

    model = redpoll.LanguageModel(path, threads, context)
    return lambda: model.start().append


def open_llama_cpp(path: Path, threads: int, context: int) -> Start:
    import llama_cpp

    options: dict[str, Any] = {"n_threads": threads, "n_threads_batch": threads, "flash_attn": True, "verbose": False}
    model = llama_cpp.Llama(str(path), n_ctx=context, **options)

    def append(tokens: list[int]) -> Any:
        model.eval(tokens)
        return np.ctypeslib.as_array(llama_cpp.llama_get_logits_ith(model.ctx, -1), (model.n_vocab(),)).copy()

    def start() -> Append:
        model.reset()
        return append

    return start


def open_genai(path: Path, threads: int, context: int) -> Start:
    import onnxruntime_genai as genai

    config = genai.Config(str(path))
    config.overlay(json.dumps({"model": {"decoder": {"session_options": {"intra_op_num_threads": threads}}}}))
    model = genai.Model(config)
    options = genai.GeneratorParams(model)
    options.set_search_options(max_length=context)

    def start() -> Append:
        generator = genai.Generator(model, options)

        def append(tokens: list[int]) -> Any:
            generator.append_tokens(tokens)
            return generator.get_logits()[0, -1]

        return append

    return start


# The module to import, and how to open a model.
ENGINES = {
    "Redpoll": ("redpoll", open_redpoll),
    "llama.cpp": ("llama_cpp", open_llama_cpp),
    "ONNX Runtime GenAI": ("onnxruntime_genai", open_genai),
}


@dataclass
class Trial:
    first_token_ms: float
    prompt_rate: float
    decoding_rate: float
    mib: float
    together_rate: float = np.nan  # Only Redpoll has this and the next.
    bandwidth_percent: float = np.nan


def seconds(action: Callable[..., Any], *arguments: Any) -> float:
    begin = time.perf_counter()
    action(*arguments)
    return time.perf_counter() - begin


def resident_mib(field: str) -> float:
    return int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def measure_together(trial: Trial, path: Path, threads: int, prompt: list[int]) -> None:
    """Each sequence has a cache of its own. Single tokens and steps alternate, as the machine's speed drifts."""
    import redpoll

    model = redpoll.LanguageModel(path, threads)
    sequences = [model.start() for _ in range(SEQUENCES)]
    model.step([(sequence, prompt) for sequence in sequences])
    steps = [(sequence, [token]) for sequence, token in zip(sequences, prompt, strict=False)]
    alone, together = np.median([(seconds(model.step, steps[:1]), seconds(model.step, steps)) for _ in range(STEPS)], 0)
    reading = sum(s.share_of_ceiling * s.seconds for s in sequences[0].profile(prompt[:1]) if s.is_memory_bound)
    trial.together_rate, trial.bandwidth_percent = SEQUENCES / together, 100 * reading / alone


def run_trial(engine: str, path: Path, threads: int, prompt: list[int]) -> Trial:
    module, open_model = ENGINES[engine]
    import_module(module)
    before, begin = resident_mib("VmRSS"), time.perf_counter()
    start = open_model(path, threads, len(prompt) + 2 * STEPS)
    start()(prompt[:FIRST_PROMPT])
    first = time.perf_counter() - begin
    append = start()
    prompt_rate = len(prompt) / seconds(append, prompt)
    decoding_rate = 1 / float(np.median([seconds(append, [token]) for token in prompt[:STEPS]]))
    trial = Trial(1e3 * first, prompt_rate, decoding_rate, resident_mib("VmHWM") - before)
    if engine == "Redpoll":
        measure_together(trial, path, threads, prompt)
    return trial


def compare(path: Path, threads: int, prompt: list[int], rounds: int) -> None:
    trials: dict[str, list[Trial]] = {"Redpoll": [], "ONNX Runtime GenAI" if path.is_dir() else "llama.cpp": []}
    for file in path.iterdir() if path.is_dir() else [path]:
        file.read_bytes()  # So that neither engine waits for the disk.
    for _ in range(rounds):
        for engine, own in trials.items():
            with ProcessPoolExecutor(1, get_context("spawn")) as process:
                own.append(process.submit(run_trial, engine, path, threads, prompt).result())
    for engine, own in trials.items():
        medians = np.median([astuple(trial) for trial in own], 0)
        cells = ["" if np.isnan(x) else f"{x:.0f}" if x >= 100 else f"{x:.3g}" for x in medians]
        print(table_line(path.name.removesuffix(".gguf"), engine, *cells), flush=True)


def smollm_files() -> list[Path]:
    import language_zoo
    import zoo

    return [language_zoo.cached(size, kind, zoo.CACHE) for size, kind in MODELS]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path, nargs="*", help="by default, four forms of SmolLM2")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--prompt", type=int, default=256, help="tokens before decoding starts")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    if options.prompt < STEPS:
        parser.error(f"the prompt needs at least {STEPS} tokens")
    paths = options.models or smollm_files()
    prompt = np.random.default_rng(0).integers(100, 10000, options.prompt).tolist()
    print(table_line("Model", "Engine", *TITLES) + "\n" + table_line(*["---"] * (len(TITLES) + 2)))
    for path in paths:
        compare(path, options.threads, prompt, options.rounds)


if __name__ == "__main__":
    main()
