"""Runs an unmodified package on one engine: applications.py ENGINE PACKAGE FILE.npz saves its results and its time.

Each function sets a package up, and returns the work to time.
"""

import io
import sys
import time
from pathlib import Path

import numpy as np
from zoo import CACHE

LINES = ["Redpolls winter in flocks", "Invoice 20417: 385.60 EUR", "The quick brown fox"]
VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
MINILM = "sentence-transformers/all-MiniLM-L6-v2"
EXPORTS = CACHE / "applications"
SENTENCES = [" ".join(LINES * (1 + count % 7))[count:] for count in range(64)]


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


def speech():
    """Some seconds at 16 kHz, made once so that both engines hear the same."""
    file = EXPORTS / "speech.npy"
    if not file.exists():
        samples = piper()()
        file.parent.mkdir(parents=True, exist_ok=True)
        np.save(file, np.interp(np.arange(0, len(samples), 22050 / 16000), np.arange(len(samples)), samples))
    return np.load(file).astype(np.float32)


def exported(kind, repository, **options):
    """As Optimum exports it. That is done once, so both engines read the same files."""
    folder = EXPORTS / repository.rpartition("/")[2]
    if not (folder / "config.json").exists():
        kind.from_pretrained(repository, export=True, **options).save_pretrained(folder)
    return kind.from_pretrained(folder, **options)


def optimum_encoder():
    from optimum.onnxruntime import ORTModelForFeatureExtraction
    from transformers import AutoTokenizer

    model = exported(ORTModelForFeatureExtraction, MINILM)
    batch = AutoTokenizer.from_pretrained(MINILM)(SENTENCES[:16], padding=True, return_tensors="pt")
    return lambda: model(**batch).last_hidden_state.numpy()


def optimum_whisper():
    from optimum.onnxruntime import ORTModelForSpeechSeq2Seq
    from transformers import AutoProcessor

    model = exported(ORTModelForSpeechSeq2Seq, "openai/whisper-tiny", use_cache=True)
    processor = AutoProcessor.from_pretrained("openai/whisper-tiny")
    features = processor(speech(), sampling_rate=16000, return_tensors="pt").input_features
    assert model.use_cache
    return lambda: processor.batch_decode(model.generate(features, language="en"), skip_special_tokens=True)[0].split()


def sentence_transformers():
    from sentence_transformers import SentenceTransformer

    folder = EXPORTS / "sentence-transformers"
    if not (folder / "modules.json").exists():
        SentenceTransformer(MINILM, backend="onnx", model_kwargs={"export": True}).save(str(folder))
    model = SentenceTransformer(str(folder), backend="onnx")
    return lambda: model.encode(SENTENCES)


def fastembed():
    from fastembed import TextEmbedding
    from fastembed.common.model_description import ModelSource, PoolingType

    name = "Xenova/all-MiniLM-L6-v2"
    TextEmbedding.add_custom_model(name, PoolingType.MEAN, True, ModelSource(hf=name), dim=384)
    model = TextEmbedding(name, cache_dir=str(EXPORTS / "fastembed"))
    return lambda: list(model.embed(SENTENCES, batch_size=16))


def silero_vad():
    import torch
    from silero_vad import load_silero_vad

    model, samples = load_silero_vad(onnx=True), torch.from_numpy(np.tile(speech(), 5))
    return lambda: model.audio_forward(samples, 16000).numpy()


def ddddocr():
    from ddddocr import DdddOcr
    from PIL import Image, ImageDraw

    reader, pictures = DdddOcr(show_ad=False), []
    for word in " ".join(LINES).split():
        picture, file = Image.new("RGB", (200, 56), "white"), io.BytesIO()
        ImageDraw.Draw(picture).text((10, 6), word, "black", font_size=36)
        picture.save(file, "PNG")
        pictures.append(file.getvalue())
    return lambda: [reader.classification(picture) for picture in pictures]


def calls_of_redpoll(run):
    calls = []

    def note(frame, event, _):
        if event == "call" and frame.f_code.co_name == "run" and frame.f_globals["__name__"] == "redpoll._model":
            calls.append(frame.f_code)

    sys.setprofile(note)
    run()
    sys.setprofile(None)
    return len(calls)


def main(engine, package, file):
    if engine == "redpoll":
        import redpoll.compat

        redpoll.compat.install()
    run = globals()[package]()
    calls, times = calls_of_redpoll(run), []
    for _ in range(5):
        start = time.perf_counter()
        results = np.array(run())
        times.append(time.perf_counter() - start)
    np.savez(file, results=results, seconds=min(times), calls_of_redpoll=calls)


if __name__ == "__main__":
    main(*sys.argv[1:])
