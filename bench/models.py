"""Time Redpoll beside ONNX Runtime, LiteRT, OpenVINO and MNN, and print a Markdown table of milliseconds.

Each engine has a process of its own, and they take turns. One whose results differ from those of the format's own
engine is left out.
"""

import argparse
import multiprocessing
import os
import statistics
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
from engines import ENGINES, READERS, Arrays, Runner
from report import Row, chart, summary, table_head
from subjects import SUBJECTS, from_file

ROUNDS, ROUND_SECONDS = 15, 0.1
REST_SECONDS = 0.06  # For the threads of the engine before to stop spinning.
TOLERANCE = 0.05  # Engines round quantized values each in their own way.

loaded: list[Runner] = []  # In an engine's process, its one model.


def load(engine: str, path: Path, threads: int, feeds: Arrays) -> Any:
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # MNN chatters.
    loaded.append(ENGINES[engine](path, threads))
    return np.concatenate([np.ravel(result) for result in loaded[0](feeds)], dtype=np.float64)


def time_round(feeds: Arrays) -> float:
    time.sleep(REST_SECONDS)
    loaded[0](feeds)
    seconds: list[float] = []
    while sum(seconds) < ROUND_SECONDS:
        begin = time.perf_counter()
        loaded[0](feeds)
        seconds.append(time.perf_counter() - begin)
    return statistics.median(seconds) * 1e3


def compare(name: str, path: Path, feeds: Arrays, threads: int) -> Row:
    row, processes, expected = Row(name, threads, {}, {}), {}, None
    with ExitStack() as stack:
        for engine in READERS[path.suffix]:
            process = stack.enter_context(ProcessPoolExecutor(1, multiprocessing.get_context("spawn")))
            loading = process.submit(load, engine, path, threads, feeds)
            is_needed = expected is None or engine == "Redpoll"
            if not is_needed and loading.exception():
                row.left_out[engine] = "fails"
                continue
            got = loading.result()
            expected = got if expected is None else expected
            if got.shape == expected.shape and np.linalg.norm(got - expected) <= TOLERANCE * np.linalg.norm(expected):
                processes[engine] = process
            elif is_needed:
                sys.exit(f"{name}: {engine} does not agree with {READERS[path.suffix][0]}")
            else:
                row.left_out[engine] = "differs"
        for _ in range(ROUNDS):
            for engine, process in processes.items():
                row.rounds.setdefault(engine, []).append(process.submit(time_round, feeds).result())
    return row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=list(SUBJECTS), help=f"files, or of: {', '.join(SUBJECTS)}")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--chart", type=Path, metavar="FILE", help="also draw the speed-ups as SVG")
    arguments = parser.parse_args()
    for name in arguments.models:
        if name not in SUBJECTS and not (Path(name).suffix in READERS and Path(name).is_file()):
            parser.error(f"{name} is neither a known model nor a file that ends in {', '.join(READERS)}")
    subjects = {name: SUBJECTS[name]() if name in SUBJECTS else from_file(Path(name)) for name in arguments.models}
    print(table_head())
    rows = []
    for name, (path, feeds) in subjects.items():
        for threads in arguments.threads:
            rows.append(compare(name, path, feeds, threads))
            print(rows[-1].line(), flush=True)
    print(f"\n{summary(rows)}")
    if arguments.chart:
        arguments.chart.write_text(chart(rows))


if __name__ == "__main__":
    main()
