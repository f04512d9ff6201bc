"""Time Redpoll and ONNX Runtime in alternating rounds on the models of tools/zoo.py. Needs `make test-models` first.

python bench/models.py [--threads N] [NAME ...]
"""

import argparse
import statistics
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import onnxruntime
import redpoll

sys.path.append(str(Path(__file__).parent.parent / "tools"))
import zoo

ROUNDS, ROUND_SECONDS = 5, 0.3


def milliseconds(run: Callable[[], object]) -> float:
    time.sleep(0.2)  # The other engine's threads stop spinning.
    run()
    times: list[float] = []
    while sum(times) < ROUND_SECONDS:
        begin = time.perf_counter()
        run()
        times.append(time.perf_counter() - begin)
    return statistics.median(times) * 1e3


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(zoo.MODELS))
    parser.add_argument("--threads", type=int, default=1)
    arguments = parser.parse_args()
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = arguments.threads
    for name in arguments.names:
        path, feeds = zoo.MODELS[name].path(), zoo.MODELS[name].feeds()[0]
        ours = partial(redpoll.load(path, arguments.threads).run, feeds)
        theirs = partial(onnxruntime.InferenceSession(path, options).run, None, feeds)
        rounds = [(milliseconds(ours), milliseconds(theirs)) for _ in range(ROUNDS)]
        share = statistics.median(a / b for a, b in rounds)
        print(
            f"{name:<16} {statistics.median(a for a, _ in rounds):8.2f} ms, {share:.2f} of ONNX Runtime's time",
            flush=True,
        )


if __name__ == "__main__":
    main()
