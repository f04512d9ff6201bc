"""The WebAssembly package from Python, for models of numeric tensors."""

import base64
import json
import os
import subprocess
import weakref
from pathlib import Path

import numpy as np
import redpoll

HERE = Path(__file__).resolve().parent
# Node 20 has no relaxed SIMD, so naming it here tests the other module.
NODE = os.environ.get("REDPOLL_NODE", HERE.parent.parent / ".venv/emscripten/bin/node")


class NodeModel:
    def __init__(self, path, threads):
        words = [NODE, HERE / "bridge.mjs", path, str(threads)]
        self._process = subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        weakref.finalize(self, self._process.communicate)

    def run(self, feeds):
        request = {
            name: {"dtype": x.dtype.name, "shape": x.shape, "bytes": base64.b64encode(x.tobytes()).decode()}
            for name, x in feeds.items()
        }
        print(json.dumps(request), file=self._process.stdin, flush=True)
        answer = json.loads(self._process.stdout.readline())
        if "error" in answer:
            raise getattr(redpoll, answer["error"], RuntimeError)(answer["message"])
        return {
            name: np.frombuffer(base64.b64decode(y["bytes"]), y["dtype"]).reshape(y["shape"])
            for name, y in answer["results"].items()
        }
