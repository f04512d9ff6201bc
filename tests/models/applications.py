"""Runs an unmodified package on one engine: applications.py ENGINE PACKAGE FILE.npz saves its results and its time."""

import sys
import time
from pathlib import Path

import numpy as np

LINES = ["Redpolls winter in flocks", "Invoice 20417: 385.60 EUR", "The quick brown fox"]
VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"


def magika():
    from magika import Magika

    root = Path(__file__).parent.parent.parent
    files = sorted(path for folder in ("cli", "cmake", "docs", "tools") for path in (root / folder).glob("*.*"))
    classifier = Magika()
    return lambda: [result.output.label for result in classifier.identify_paths(files)]


def rapidocr():
    from PIL import Image, ImageDraw
    from rapidocr import RapidOCR

    page = Image.new("RGB", (640, 240), "white")
    ImageDraw.Draw(page).multiline_text((20, 20), "\n".join(LINES), "black", spacing=30, font_size=36)
    reader = RapidOCR()
    return lambda: reader(page).txts


def piper():
    from huggingface_hub import hf_hub_download
    from piper import PiperVoice, SynthesisConfig

    voice = PiperVoice.load(*(hf_hub_download("rhasspy/piper-voices", VOICE + suffix) for suffix in ("", ".json")))
    quiet = SynthesisConfig(noise_scale=0, noise_w_scale=0)
    return lambda: np.concatenate([chunk.audio_float_array for chunk in voice.synthesize(". ".join(LINES), quiet)])


def main(engine, package, file):
    if engine == "redpoll":
        import redpoll.compat

        redpoll.compat.install()
    run = globals()[package]()
    run()
    start = time.perf_counter()
    results = np.array(run())
    seconds = time.perf_counter() - start
    is_loaded = "/onnxruntime/" in Path("/proc/self/maps").read_text()
    np.savez(file, results=results, seconds=seconds, loaded_onnx_runtime=is_loaded)


if __name__ == "__main__":
    main(*sys.argv[1:])
