"""`redpoll run` on files as people save them, one at a time and by the folder."""

import json
import struct
import subprocess
import zlib

import numpy as np
import onnx
import pytest
from onnx_helpers import COMMAND, assert_close, command, noise, parse
from PIL import Image, ImageOps
from tflite_helpers import one_operator, quantized, result

PIXELS = noise(6, 10, 3, dtype=np.uint8)
GREY = PIXELS[..., 0]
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


@pytest.mark.parametrize("name", ["image.jpg", "image.png"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation(orientation, name, seen, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = orientation
    path = saved(tmp_path, PIXELS, name, exif=exif, subsampling=0)
    upright = np.asarray(ImageOps.exif_transpose(Image.open(path)))
    assert_close(seen("float[1, 3, H, W]", path), planes(upright), 0.02)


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
    header += struct.pack("<HHIH14x", 22, 8 * width, 0, coding) if extensible else b""
    chunks = (b"fmt ", header), (b"LIST", b"odd"), (b"data", data)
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
    assert "cannot be decoded" in seen("float[H, W]", damaged(saved(tmp_path, PIXELS), lambda x: x[:60]), status=1)
    assert "cut short" in seen("float[N]", damaged(wav(tmp_path, bytes(99), 1), lambda x: x[:-9]), status=1)
    assert "compressed" in seen("float[N]", wav(tmp_path, bytes(8), 1, coding=7), status=1)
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


@pytest.mark.parametrize("progressive", [False, True])
@pytest.mark.parametrize(
    ("marker", "offset", "patch", "cause"),
    [
        (b"\xff\xc4", 5, b"\xff" * 16, "4080 codes"),
        (b"\xff\xc4", 4, b"\x03", "a Huffman table is missing"),
        (b"\xff\xda", 6, b"\x33", "a Huffman table is missing"),
        (b"\xff\xdb", 4, b"\x03", "a quantization table is missing"),
        (b"\xff\xda", 1, b"\xd9", "a channel has no data"),
    ],
)
def test_a_jpeg_with_a_damaged_segment(seen, tmp_path, progressive, marker, offset, patch, cause):
    path = saved(tmp_path, GREY, "image.jpg", progressive=progressive)
    np.testing.assert_allclose(seen("uint8[H, W]", path), np.asarray(Image.open(path), np.float32), atol=2)
    data = path.read_bytes()
    at = data.index(marker) + offset
    path.write_bytes(data[:at] + patch + data[at + len(patch) :])
    assert cause in seen("float[H, W]", path, status=1)


def test_a_jpeg_whose_data_ends_inside_a_coefficient(tmp_path):
    path = saved(tmp_path, Image.new("L", (8, 8)), "image.jpg")
    data = path.read_bytes()
    path.write_bytes(data[: data.index(b"\xff\xda") + 10] + b"\x09\x77\xff\x00\x83\xff\xd9")
    onnx.save(parse("g (float[H, W] x) => (float[H, W] y) { y = Identity(x) }"), tmp_path / "model.onnx")
    arguments = [COMMAND, "run", tmp_path / "model.onnx", path, "-o", tmp_path]
    done = subprocess.run(arguments, capture_output=True, text=True, check=False)
    assert done.stderr == "" or "cannot be decoded" in done.stderr  # That depends on the version of stb.
    assert done.returncode == bool(done.stderr)


def test_a_png_with_odd_or_damaged_chunks(seen, tmp_path):
    def chunk(contents):
        return struct.pack(">I", len(contents) - 4) + contents + struct.pack(">I", zlib.crc32(contents))

    header = b"IHDR" + struct.pack(">IIBBBBB", 2, 1, 8, 3, 0, 0, 0)
    chunks = [header, b"PLTE\1\2\3", b"IDAT", b"IDAT" + zlib.compress(bytes([0, 0, 200])), b"IEND"]
    data, path = b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, chunks)), tmp_path / "image.png"
    path.write_bytes(data)
    assert seen("uint8[H, W, 3]", path).tolist() == [[[1, 2, 3], [0, 0, 0]]]
    path.write_bytes(data.replace(chunk(chunks[1]), chunk(b"PLTE")))
    assert "cannot be decoded" in seen("uint8[H, W, 3]", path, status=1)
    path.write_bytes(data.replace(b"PLTE\1", b"PLTE\7"))
    assert "checksum of PLTE" in seen("uint8[H, W, 3]", path, status=1)
    path.write_bytes(data.replace(b"\0\0\0\0IDAT", b"\x7f\0\0\0IDAT"))
    assert "cut short" in seen("uint8[H, W, 3]", path, status=1)


def test_files_that_claim_more_memory_than_there_is(seen, tmp_path):
    assert "memory limit" in seen(f"float[{1 << 40}, 2]", saved(tmp_path, PIXELS), status=1)
    np.savez_compressed(tmp_path / "in.npz", x=PIXELS)
    data = (tmp_path / "in.npz").read_bytes()
    size = data.rindex(b"PK\1\2") + 24
    (tmp_path / "in.npz").write_bytes(data[:size] + struct.pack("<I", 2**31 - 1) + data[size + 4 :])
    assert "claim more bytes" in seen("float[N]", tmp_path / "in.npz", status=1)
