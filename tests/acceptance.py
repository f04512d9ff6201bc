"""acceptance.py CHECK [ARGUMENTS]: runs an acceptance check with libonnxruntime.so as its engine."""

import sys
from importlib import import_module
from pathlib import Path

if __name__ == "__main__":
    check = Path(sys.argv.pop(1))
    sys.path[:0] = [str(check.parent), str(Path(__file__).resolve().parent.parent / "python")]

# The check's workers inherit that path, and import this file too.
Session = import_module("onnxruntime_helpers").Session
import_module("engines").ENGINES["libonnxruntime"] = lambda path, threads: Session(path, threads).run

if __name__ == "__main__":
    sys.argv += ["--engine", "libonnxruntime"]
    sys.exit(import_module(check.stem).main())
