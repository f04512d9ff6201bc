"""acceptance.py ENGINE CHECK [ARGUMENTS]: runs an acceptance check on libonnxruntime.so, in Node, or on a GPU."""

import os
import sys
from importlib import import_module
from pathlib import Path

if __name__ == "__main__":
    engine, check = sys.argv.pop(1), Path(sys.argv.pop(1))
    sys.path[:0] = [str(check.parent), *(str(Path(__file__).resolve().parent / name) for name in ("python", "ports"))]

# The check's workers inherit that path, and import this file too.
import_module("engines").ENGINES.update(
    libonnxruntime=lambda path, threads: import_module("onnxruntime_helpers").Session(path, threads).run,
    gpu=lambda path, threads: (
        import_module("redpoll").load(path, threads=threads, device=os.environ["REDPOLL_TEST_DEVICE"]).run
    ),
    node=lambda path, threads: import_module("node_helpers").NodeModel(path, threads).run,
)

if __name__ == "__main__":
    sys.argv += ["--engine", engine]
    sys.exit(import_module(check.stem).main())
