"""library_clients.py PACKAGE FOLDER FILE.npz: runs a package that calls ONNX Runtime's C API, on the model in FOLDER.

Each function sets a package up, and returns the work to time. Its environment decides which library it gets.
"""

import json
import sys
import time
from pathlib import Path

import numpy as np

THREADS = 2


def sherpa(folder):
    import sherpa_onnx

    files = {"model": str(folder / "voice.onnx"), "tokens": str(folder / "tokens.txt")}
    voice = sherpa_onnx.OfflineTtsVitsModelConfig(**files, noise_scale=0, noise_scale_w=0)
    model = sherpa_onnx.OfflineTtsModelConfig(vits=voice, num_threads=THREADS)
    speaker, request = sherpa_onnx.OfflineTts(sherpa_onnx.OfflineTtsConfig(model)), sherpa_onnx.GenerationConfig()
    text, request.phoneme_codepoints = json.loads((folder / "speech.json").read_text())
    return lambda: {"samples": np.float32(speaker.generate(text, request).samples)}


def genai(folder):
    import onnxruntime_genai

    config = onnxruntime_genai.Config(str(folder))
    config.overlay(json.dumps({"model": {"decoder": {"session_options": {"intra_op_num_threads": THREADS}}}}))
    model = onnxruntime_genai.Model(config)
    tokenizer = onnxruntime_genai.Tokenizer(model)
    # A continuation that is in no doubt, so that rounding cannot tip a choice of token.
    prompt = tokenizer.encode(", ".join(f"bird {number}" for number in range(1, 52)))

    def generate():
        generator, logits = onnxruntime_genai.Generator(model, onnxruntime_genai.GeneratorParams(model)), []
        start = time.perf_counter()
        generator.append_tokens(prompt)
        prompted = time.perf_counter()
        for _ in range(64):
            logits.append(generator.get_logits().copy())
            generator.generate_next_token()
        speeds = len(prompt) / (prompted - start), 63 / (time.perf_counter() - prompted)
        text = tokenizer.decode(generator.get_sequence(0)[len(prompt) :])
        return {"logits": logits, "text": text, "speeds": speeds}

    return generate


def genai_rewinding(folder):
    """A padded batch, and then one sequence that is cut back and goes on, on tokens of any small vocabulary."""
    import onnxruntime_genai

    model, tokens = onnxruntime_genai.Model(str(folder)), np.random.default_rng(0).integers(3, 320, (2, 20), np.int32)
    # With a sliding window, the real library allows neither.
    is_whole = "sliding_window" not in (folder / "genai_config.json").read_text()
    tokens[1, 13 if is_whole else 20 :] = 0

    def logits_of(prompt, rewinds):
        options = onnxruntime_genai.GeneratorParams(model)
        options.set_search_options(batch_size=len(prompt), max_length=64, min_length=64)
        generator = onnxruntime_genai.Generator(model, options)
        generator.append_tokens(prompt)
        for step in range(16):
            if step == 8 and rewinds:
                generator.rewind_to(generator.token_count() - 2)
                generator.append_tokens(prompt[:, :5])
            yield generator.get_logits().copy()
            generator.generate_next_token()

    return lambda: {"logits": np.concatenate([*logits_of(tokens, False), *logits_of(tokens[:1], is_whole)])}


def main(package, folder, file):
    run, timed = globals()[package](Path(folder)), []
    for _ in range(3):
        start = time.perf_counter()
        results = run()
        timed.append(results | {"seconds": time.perf_counter() - start})
    np.savez(file, **min(timed, key=lambda results: results["seconds"]))


if __name__ == "__main__":
    main(*sys.argv[1:])
