"""Times models on a GPU and on the CPU, and prints a Markdown table. Without files, it makes up five.

If onnxruntime-ep-webgpu is installed, ONNX Runtime's WebGPU provider is timed too, on the device that it prefers.
"""

import argparse
import os
import statistics
import tempfile
import time
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import redpoll
import untrained
from engines import Arrays, Runner
from report import table_line
from subjects import from_file

ROUNDS = 7
ROUND_SECONDS = 0.2
TOKENS = 128


def own(path: Path, **options: Any) -> Runner:
    model = redpoll.load(path, **options)
    return lambda feeds: list(model.run(feeds).values())


def webgpu_devices() -> list[Any]:
    if not find_spec("onnxruntime_ep_webgpu"):
        return []
    os.environ["ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER"] = "1"
    import onnxruntime
    import onnxruntime_ep_webgpu as provider

    onnxruntime.disable_telemetry_events()
    onnxruntime.set_default_logger_severity(3)
    onnxruntime.register_execution_provider_library("webgpu", provider.get_library_path())
    return [device for device in onnxruntime.get_ep_devices() if device.ep_name == provider.get_ep_name()][:1]


def webgpu(path: Path, devices: list[Any]) -> Runner:
    import onnxruntime

    settings = onnxruntime.SessionOptions()
    settings.add_provider_for_devices(devices, {})
    session = onnxruntime.InferenceSession(path, settings, enable_fallback=False)
    return lambda feeds: list(session.run(None, feeds))


def milliseconds(run: Runner, feeds: Arrays) -> float:
    start, count = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - start) < ROUND_SECONDS:
        run(feeds)
        count += 1
    return 1000 * elapsed / count


def cells(runners: list[Runner], feeds: Arrays) -> list[str]:
    """The engines take turns. The first, which is the CPU, gives the results that the others are held to."""
    results = [np.concatenate([np.ravel(y) for y in run(feeds)], dtype=np.float64) for run in runners]
    errors = [np.linalg.norm(y - results[0]) / np.linalg.norm(results[0]) for y in results]
    rounds = [[milliseconds(run, feeds) for run in runners] for _ in range(ROUNDS)]
    times = [f"{statistics.median(column):.4g}" for column in zip(*rounds, strict=True)]
    return [times[0], *(f"{ms} ({error:.0e})" for ms, error in zip(times[1:], errors[1:], strict=True))]


def made_up() -> Iterator[tuple[str, Path]]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.onnx")
        for name, make in untrained.MODELS.items():
            path.write_bytes(make())
            yield name, path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path, help=f"Models to time. A length that varies is {TOKENS}.")
    parser.add_argument("--device", default="gpu", help="gpu, or gpu:NAME")
    args = parser.parse_args()
    peer = webgpu_devices()
    print(
        *(f"- {device.name} ({device.kind}, {device.memory / 2**30:.1f} GiB)" for device in redpoll.devices()), sep="\n"
    )
    print(f"\nMilliseconds on '{args.device}', and the relative L2 error against the CPU:\n")
    titles = ["Model", "CPU", "GPU, f32", "GPU, f16", *["ONNX Runtime's WebGPU"] * len(peer)]
    print(table_line(*titles), table_line(*["---"] * len(titles)), sep="\n")
    for name, path in [(path.name, path) for path in args.files] or made_up():
        runners = [own(path), *(own(path, device=args.device, precision=precision) for precision in ("f32", "f16"))]
        if peer:
            runners.append(webgpu(path, peer))
        print(table_line(name, *cells(runners, from_file(path, TOKENS)[1])), flush=True)


if __name__ == "__main__":
    try:
        main()
    except redpoll.Error as error:
        raise SystemExit(error) from None
