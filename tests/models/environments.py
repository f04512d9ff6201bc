import os
import sys

from onnx_helpers import ROOT


def environment(has_optimum):
    """For a process that the tests start. Optimum has a folder of its own, with the versions that it needs."""
    folders = [str(ROOT / ".venv/optimum"), *sys.path] if has_optimum else sys.path
    return os.environ | {
        "ORT_DISABLE_TELEMETRY": "1",
        "HF_HUB_DISABLE_TELEMETRY": "1",
        "PYTHONPATH": os.pathsep.join(folders),
    }
