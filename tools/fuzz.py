"""Run the fuzzers, each on its corpus for a format, and report executions and coverage. `make fuzz` calls this.

A corpus grows from run to run in BUILD/corpus. An input that fails is saved in BUILD/findings, beside the log; give it
to the fuzzer as its argument to see the failure again.
"""

import argparse
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

FUZZERS = {
    **dict.fromkeys(["onnx", "tflite", "mnn", "gguf"], "fuzz_model"),
    "nnapi": "fuzz_nnapi",
    **dict.fromkeys(["npy", "npz", "image", "sound"], "fuzz_readers"),
}

# The fuzzers give a model a fraction of a second, so one that takes this long could not be stopped.
HANG_SECONDS = 20
MAX_INPUT_BYTES = 8192
KNOWN_LEAKS = Path(__file__).resolve().parent.parent / "tests/fuzz/leaks.txt"


def fuzz(build: Path, seeds: Path, target: str, seconds: int) -> bool:
    corpus, findings = build / "corpus" / target, build / "findings"
    for folder in corpus, findings:
        folder.mkdir(parents=True, exist_ok=True)
    command = [str(build / "bin" / FUZZERS[target]), str(corpus), str(seeds / target)]
    command += [f"-max_total_time={seconds}", f"-timeout={HANG_SECONDS}", f"-artifact_prefix={findings}/{target}-"]
    command += ["-entropic=0"]  # With this many edges, that schedule takes most of the time.
    command += ["-len_control=0", f"-max_len={MAX_INPUT_BYTES}"]
    log = findings / f"{target}.log"
    environment = {"LSAN_OPTIONS": f"suppressions={KNOWN_LEAKS}", **os.environ}
    with log.open("wb") as output:
        status = subprocess.run(command, stdout=output, stderr=output, env=environment, check=False).returncode
    progress = re.findall(r"^#(\d+)\s.*cov: (\d+)", log.read_text(errors="replace"), re.MULTILINE)
    executions, edges = progress[-1] if progress else (0, 0)
    verdict = "no finding" if status == 0 else f"FAILED, see {log}"
    print(f"{target}: {executions} executions, {edges} edges, {verdict}", flush=True)
    return status == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("seeds", type=Path, help="a folder with one of first inputs for each target")
    parser.add_argument("targets", nargs="*", help=f"of {', '.join(FUZZERS)}; by default all")
    parser.add_argument("--seconds", type=int, default=600, help="for each target")
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    args = parser.parse_args()
    if unknown := set(args.targets) - set(FUZZERS):
        parser.error(f"there is no target {', '.join(sorted(unknown))}")
    with ThreadPoolExecutor(args.jobs) as pool:
        clean = list(
            pool.map(lambda target: fuzz(args.build, args.seeds, target, args.seconds), args.targets or FUZZERS)
        )
    return 0 if all(clean) else 1


if __name__ == "__main__":
    sys.exit(main())
