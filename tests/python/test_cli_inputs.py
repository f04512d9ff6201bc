"""`redpoll run` on files as people save them, one at a time and by the folder."""

import json
import os
import struct
import subprocess

import numpy as np
import onnx
import pytest
import soundfile
from onnx_helpers import COMMAND, assert_close, command, noise, parse
from PIL import Image, ImageOps
from tflite_helpers import one_operator, quantized, result

PIXELS = noise(6, 10, 3, dtype=np.uint8)
GREY = PIXELS[..., 0]
SUBFORMAT = bytes.fromhex("000000001000800000aa00389b71")  # What follows the coding in an extensible WAV file.
SAMPLES = noise(50, dtype=np.int8).astype(np.int64)


@pytest.fixture
def seen(tmp_path):
    """What a model with this input is given for a file."""

    def run(declared, file, *options, status=0):
        onnx.save(parse(f"g ({declared} x) => ({declared} y) {{ y = Identity(x) }}"), tmp_path / "model.onnx")
        message = command("run", tmp_path / "model.onnx", file, "-o", tmp_path, *options, status=status)
        return message if status else np.load(tmp_path / "y.npy")

    return run


def saved(folder, image, name="image.png", **options):
    (Image.fromarray(image) if isinstance(image, np.ndarray) else image).save(folder / name, **options)
    return folder / name


def planes(pixels):
    return np.moveaxis(pixels, -1, 0)[None].astype(np.float32) / 255


@pytest.mark.parametrize(
    ("image", "clean"),
    [
        (PIXELS, PIXELS),
        (GREY, np.dstack([GREY] * 3)),
        (GREY.astype(np.uint16) * 257, np.dstack([GREY] * 3)),
        (np.dstack([GREY, np.full_like(GREY, 255)]), np.dstack([GREY] * 3)),
        (np.dstack([PIXELS, np.full_like(GREY, 255)]), PIXELS),
        (np.dstack([PIXELS, np.zeros_like(GREY)]), np.full_like(PIXELS, 255)),
        (Image.fromarray(PIXELS).quantize(), PIXELS),
    ],
    ids=["rgb", "grey", "16 bits", "grey and alpha", "opaque", "transparent", "palette"],
)
def test_kinds_of_png(image, clean, seen, tmp_path):
    assert_close(seen("float[N, 3, H, W]", saved(tmp_path, image)), planes(clean))


def assert_as_in_pillow(seen, path):
    want = np.asarray(ImageOps.exif_transpose(Image.open(path)).convert("RGBA"))
    assert_close(seen("uint8[H, W, 4]", path), want, steps=1)


def turned(orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    return exif


@pytest.mark.parametrize(
    ("suffix", "mode"),
    [
        *(("jpg", mode) for mode in ("RGB", "L", "CMYK")),
        *(("webp", mode) for mode in ("RGB", "RGBA")),
        *(("bmp", mode) for mode in ("RGB", "L", "P", "1")),
        *(("gif", mode) for mode in ("P", "L", "RGBA")),
        *(("tiff", mode) for mode in ("RGB", "RGBA", "LA", "P", "1", "CMYK")),
    ],
)
def test_kinds_of_image(suffix, mode, seen, tmp_path):
    four = noise(6, 10, 4, dtype=np.uint8).tobytes()
    image = Image.frombytes(mode, (10, 6), four) if len(mode) == 4 else Image.fromarray(PIXELS).convert(mode)
    assert_as_in_pillow(seen, saved(tmp_path, image, f"image.{suffix}"))


@pytest.mark.parametrize("suffix", ["png", "webp", "gif", "mpo"])
def test_the_first_of_several_frames(suffix, seen, tmp_path):
    more = [Image.fromarray(~PIXELS)]
    assert_as_in_pillow(seen, saved(tmp_path, PIXELS, f"image.{suffix}", save_all=True, append_images=more))


@pytest.mark.parametrize(
    ("suffix", "orientation"), [*(("jpg", x) for x in range(1, 9)), ("png", 5), ("png", 8), ("webp", 6), ("tiff", 7)]
)
def test_exif_orientation(suffix, orientation, seen, tmp_path):
    assert_as_in_pillow(seen, saved(tmp_path, PIXELS, f"image.{suffix}", exif=turned(orientation)))


def test_jpegs_as_cameras_write_them(seen, tmp_path):
    assert_as_in_pillow(seen, saved(tmp_path, PIXELS, "progressive.jpg", progressive=True))
    path = saved(tmp_path, PIXELS, "image.jpg", exif=turned(6))
    data = path.read_bytes()
    padded = data.replace(b"\xff\xe1", b"\xff\xff\xff\xe1", 1)
    without_huffman_tables = data[: data.index(b"\xff\xc4")] + data[data.index(b"\xff\xda") :]  # As in Motion JPEG.
    for variant in padded, without_huffman_tables, data + b"a trailer":
        path.write_bytes(variant)
        assert_as_in_pillow(seen, path)


def test_resizing_normalisation_and_layout(seen, tmp_path):
    path, image = saved(tmp_path, PIXELS), Image.fromarray(PIXELS)
    for size in (4, 3), (15, 13):
        want = np.asarray(image.resize(size, Image.Resampling.BILINEAR))
        assert_close(seen(f"float[1, 3, {size[1]}, {size[0]}]", path), planes(want), 0.01)
    assert_close(seen("uint8[1, H, W, 3]", path, "--resize", "6", "--crop"), PIXELS[None, :, 2:8])
    assert_close(seen("uint8[1, H, W, C]", path, "--layout", "nhwc", "--bgr"), PIXELS[None, :, :, ::-1])
    assert_close(seen("uint8[1, 1, H, W]", path), np.asarray(image.convert("L"))[None, None], steps=1)
    normalised = seen("float[H, W, 3]", path, "--scale", "2", "--mean", "1,2,3", "--std", "4")
    assert_close(normalised, (PIXELS * np.float32(2) - np.float32([1, 2, 3])) / 4)
    assert "1 or 3 numbers" in seen("float[H, W, 3]", path, "--mean", "1,2", status=1)
    assert "is no image" in seen("float[N]", path, status=1)


def test_a_quantized_input_takes_levels_or_real_numbers(tmp_path):
    model = one_operator("RELU", [quantized(1, 6, 10, 3, scale=0.5, zero=-128)], result(np.int8, 0.5, -128))
    (tmp_path / "model").write_bytes(bytes(model))
    for options, stored in ([], PIXELS), (["--scale", "1"], PIXELS * 2.0):
        command("run", tmp_path / "model", saved(tmp_path, PIXELS), "-o", tmp_path, *options)
        assert np.array_equal(np.load(tmp_path / "t1.npy")[0], stored.clip(0, 255) - 128.0)


def wav(folder, data, width, coding=1, channels=1, extensible=False):
    header = struct.pack("<HHIIHH", 0xFFFE if extensible else coding, channels, 8000, 0, width * channels, 8 * width)
    header += struct.pack("<HHIH", 22, 8 * width, 0, coding) + SUBFORMAT if extensible else b""
    chunks = (b"fmt ", header), (b"JUNK", b"odd"), (b"data", data), (b"LIST", b"INFOISFT\4\0\0\0abc\0")
    body = b"".join(name + struct.pack("<I", len(part)) + part + bytes(len(part) % 2) for name, part in chunks)
    (folder / "sound.wav").write_bytes(b"RIFF" + struct.pack("<I", len(body) + 4) + b"WAVE" + body)
    return folder / "sound.wav"


@pytest.mark.parametrize(
    "form",
    [
        ((SAMPLES + 128).astype("u1").tobytes(), 1),
        ((SAMPLES << 8).astype("<i2").tobytes(), 2),
        (b"".join(int(x << 16).to_bytes(3, "little", signed=True) for x in SAMPLES), 3, 1, 1, True),
        ((SAMPLES << 24).astype("<i4").tobytes(), 4),
        ((np.stack([SAMPLES + 9, SAMPLES - 9], 1) / 128).astype("<f4").tobytes(), 4, 3, 2),
        ((SAMPLES / 128).tobytes(), 8, 3),
    ],
    ids=["8 bits", "16 bits", "24 bits", "32 bits", "stereo floats", "doubles"],
)
def test_kinds_of_wav(form, seen, tmp_path):
    assert_close(seen("float[1, T, 1]", wav(tmp_path, *form)), np.float32(SAMPLES / 128)[None, :, None])


@pytest.mark.parametrize(
    ("container", "coding"),
    [
        *(("WAV", coding) for coding in ("ULAW", "IMA_ADPCM")),
        *((container, "PCM_24") for container in ("RF64", "W64", "AIFF", "FLAC")),
        ("OGG", "VORBIS"),
        ("MP3", "MPEG_LAYER_III"),
    ],
)
def test_kinds_of_sound(container, coding, seen, tmp_path):
    stereo = np.sin(np.arange(5000)[:, None] * [0.05, 0.08]) / 2
    soundfile.write(tmp_path / "sound", stereo, 16000, coding, format=container)
    want = soundfile.read(tmp_path / "sound")[0].mean(1)
    np.testing.assert_allclose(seen("float[N]", tmp_path / "sound", "--sample-rate", "16000"), want, atol=1e-6)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_npz_feeds_inputs_by_name(save, tmp_path):
    onnx.save(parse("g (float[2, 3] a, float[2, 3] b) => (float[2, 3] y) { y = Sub(a, b) }"), tmp_path / "model")
    a, b = noise(2, 3), noise(2, 3, seed=1)
    save(tmp_path / "in.npz", b=np.asfortranarray(b), a=a.astype(">f4"))
    command("run", tmp_path / "model", tmp_path / "in.npz", "-o", tmp_path)
    assert_close(np.load(tmp_path / "y.npy"), a - b)


def test_bad_files_are_explained(seen, tmp_path):
    def damaged(path, change):
        path.write_bytes(change(path.read_bytes()))
        return path

    np.savez(tmp_path / "in.npz", np.zeros(99, np.float32))
    flipped = damaged(tmp_path / "in.npz", lambda data: data[:300] + b"\1" + data[301:])
    assert "checksum" in seen("float[N]", flipped, status=1)
    assert "cannot be decoded" in seen("float[N]", damaged(wav(tmp_path, bytes(99), 1), lambda x: x[:30]), status=1)
    assert "is empty" in seen("float[N]", wav(tmp_path, b"", 2), status=1)
    assert "not grey, RGB" in seen("float[H, W]", saved(tmp_path, GREY.astype(np.float32), "floats.tiff"), status=1)
    (tmp_path / "drawing.svg").write_text('<svg xmlns="http://www.w3.org/2000/svg" width="4" height="4"/>')
    assert "it is no .npy" in seen("float[H, W]", tmp_path / "drawing.svg", status=1)
    assert "8000 Hz" in seen("float[N]", wav(tmp_path, bytes(8), 1), "--sample-rate", "16000", status=1)


def test_a_folder_with_labels_and_a_bad_file(tmp_path):
    onnx.save(parse("g (float[1, 3, 1, 1] x) => (float[1, 3] y) { y = Flatten(x) }"), tmp_path / "model")
    (tmp_path / "labels").write_bytes("\ufeffred\r\ngrün\r\nblue\r\n\r\n".encode())
    folder = tmp_path / "images"
    (folder / "more").mkdir(parents=True)
    saved(folder, Image.new("RGB", (3, 2), "red"), "a.png")
    saved(folder, Image.new("RGB", (9, 9), "lime"), "more/c.jpg")
    (folder / "b\x1b.png").write_text("no image")
    (folder / ".hidden").touch()
    arguments = [
        "run",
        tmp_path / "model",
        folder,
        "--top",
        "1",
        "--labels",
        tmp_path / "labels",
        "-o",
        tmp_path / "out",
    ]
    done = subprocess.run([COMMAND, *arguments, "--json", "--progress"], capture_output=True, text=True, check=False)
    first, second, third = json.loads(done.stdout)["files"]
    assert done.returncode == 4
    assert [first["top"][0][0]["label"], second["error"]["kind"], third["top"][0][0]["label"]] == [
        "red",
        "input",
        "grün",
    ]
    assert "] 2/3" in done.stderr and r"b\x1b.png: it is no" in done.stderr
    assert np.load(tmp_path / "out/more/c.jpg/y.npy").argmax() == 1

    (tmp_path / "labels").write_text("one\ntwo\n")
    assert "2 labels" in command(*arguments[:2], folder / "a.png", *arguments[3:], status=1)


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "bmp", "gif", "tiff"])
def test_an_image_that_is_cut_short(suffix, seen, tmp_path):
    path = saved(tmp_path, noise(64, 64, 3, dtype=np.uint8), f"image.{suffix}")
    data = path.read_bytes()
    for length in 20, len(data) // 2:
        path.write_bytes(data[:length])
        assert "cannot be decoded" in seen("float[H, W]", path, status=1)


@pytest.mark.skipif("LD_PRELOAD" in os.environ, reason="the sanitizer keeps freed memory")
def test_a_large_photo_is_in_memory_once(tmp_path):
    onnx.save(parse("g (uint8[24, 32] x) => (uint8[24, 32] y) { y = Identity(x) }"), tmp_path / "model")

    def peak(size):
        photo = saved(tmp_path, Image.new("RGB", size, "red"), "photo.jpg", exif=turned(6))
        # A process starts with its parent's peak, so a shell stands between.
        bench = ["sh", "-c", '"$@"; exit', "sh", COMMAND, "bench", tmp_path / "model", photo, "--seconds", "0.01"]
        return json.loads(subprocess.check_output([*bench, "--json"]))["peak_memory_bytes"]

    assert peak((4000, 3000)) - peak((40, 30)) < 1.5 * 4000 * 3000 * 3


def test_files_that_claim_more_memory_than_there_is(seen, tmp_path):
    assert "memory limit" in seen(f"float[{1 << 40}, 2]", saved(tmp_path, PIXELS), status=1)
    np.savez_compressed(tmp_path / "in.npz", x=PIXELS)
    data = (tmp_path / "in.npz").read_bytes()
    size = data.rindex(b"PK\1\2") + 24
    (tmp_path / "in.npz").write_bytes(data[:size] + struct.pack("<I", 2**31 - 1) + data[size + 4 :])
    assert "claim more bytes" in seen("float[N]", tmp_path / "in.npz", status=1)


def test_a_decoder_that_cannot_be_loaded_is_named(seen, tmp_path, monkeypatch):
    for library in "libvips.so.42", "libsndfile.so.1":
        (tmp_path / library).write_text("no library")
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path))
    assert "libvips42" in seen("float[H, W]", saved(tmp_path, PIXELS), status=3)
    assert "libsndfile1" in seen("float[N]", wav(tmp_path, bytes(8), 1), status=3)
    np.save(tmp_path / "array.npy", GREY)
    assert_close(seen("uint8[H, W]", tmp_path / "array.npy"), GREY)
