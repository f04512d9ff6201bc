import json
import re

import numpy as np
import onnx
import pytest
import redpoll
from onnx_helpers import DIGITS, assert_close, command, noise, parse


def test_inspect():
    shown = command("inspect", DIGITS)
    assert "image  float32[batch, 1, 8, 8]" in shown
    assert re.search(r"2\s+Conv", shown)


@pytest.mark.parametrize("store", [np.asarray, np.asfortranarray, lambda x: x.astype(">f4")])
def test_run_reads_and_writes_npy(tmp_path, store):
    images = noise(3, 1, 8, 8)
    np.save(tmp_path / "in.npy", store(images))
    command("run", DIGITS, tmp_path / "in.npy", "-o", tmp_path / "out")
    assert_close(np.load(tmp_path / "out/probabilities.npy"), redpoll.load(DIGITS).run(images)["probabilities"])


def test_output_names_become_safe_and_distinct_files(tmp_path):
    model = parse(
        'g (int64 a, int64 b) => (int64 "../y", bfloat16 "..:y") { "../y" = Sub(a, b) "..:y" = Cast<to = 16>(a) }'
    )
    onnx.save(model, tmp_path / "model.onnx")
    for name, value in (("a", 5), ("b", 2)):
        np.save(tmp_path / name, value)
    command("run", tmp_path / "model.onnx", f"b={tmp_path}/b.npy", f"a={tmp_path}/a.npy", "-o", tmp_path / "out")
    assert {path.name: np.load(path).item() for path in (tmp_path / "out").iterdir()} == {
        ".._y.npy": 3,
        ".._y_2.npy": 5.0,
    }


def test_bench_reports_each_figure():
    shown = command("bench", DIGITS, "--size", "batch=4", "--threads", "1", "--seconds", "0")
    for words in (
        r"\[4, 1, 8, 8\]",
        "(portable|neon|avx).*1 thread",
        r"load +[\d.]+ ms",
        "p50.*p99",
        r"peak memory +[\d.]+ MiB",
    ):
        assert re.search(words, shown)


def test_errors_are_explained(tmp_path):
    np.save(tmp_path / "wide.npy", noise(1, 9))
    (tmp_path / "short.npy").write_bytes((tmp_path / "wide.npy").read_bytes()[:-4])
    assert "No such file" in command("inspect", tmp_path / "absent", status=1)
    assert "float32[1, 9]" in command("run", DIGITS, tmp_path / "wide.npy", status=1)
    assert "'image'" in command("run", DIGITS, f"imgae={tmp_path}/wide.npy", status=1)
    assert "needs 36 bytes" in command("run", DIGITS, tmp_path / "short.npy", status=1)
    assert "no .npy" in command("run", DIGITS, DIGITS, status=1)
    assert "batch" in command("bench", DIGITS, "--size", "bach=2", status=1)
    assert "NUMBER" in command("bench", DIGITS, "--size", "batch", status=1)
    assert "model" in command("run", status=2)


def test_profile_prints_a_table_and_writes_a_trace(tmp_path):
    shown = command("profile", DIGITS, "--seconds", "0", "--trace", tmp_path / "trace.json")
    assert re.search(r"FusedConv.*\[1, 8, 8, 16\].*Conv.*Relu", shown)
    assert {"FusedConv", "Softmax"} <= {event["name"] for event in json.loads((tmp_path / "trace.json").read_text())}
