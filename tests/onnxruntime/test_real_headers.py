"""Programs that are built against ONNX Runtime's own headers and library, from conda-forge."""

import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import models
import pytest
from onnx_helpers import ROOT
from onnxruntime_helpers import OURS, THEIRS

HERE = Path(__file__).parent
REAL = Path(os.environ.get("ONNXRUNTIME", ROOT / ".venv/onnxruntime-cpp"))
SANITIZED = ROOT / "build-address/lib"
COMPILE = ["clang++", "-std=c++20", "-g", "-isystem", REAL / "include/onnxruntime/core/session"]
SANITIZE = ["-fsanitize=address", "-shared-libsan"]


def output_of(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, check=False, timeout=600, **options)
    assert result.returncode == 0, result.stdout[-1000:] + result.stderr
    return result


def test_the_slots_are_those_of_the_header(tmp_path):
    output_of(*COMPILE, f"-I{ROOT}/src", f"-I{ROOT}/include", HERE / "slots.cpp", "-o", tmp_path / "slots")
    *differences, total = output_of(tmp_path / "slots").stdout.splitlines()
    compared, _, present, _ = total.split()
    assert differences == [] and int(compared) == int(present) >= 415


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """It holds the models, and the client as it is linked against each of two releases."""
    path = tmp_path_factory.mktemp("client")
    models.write_all(path)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(lambda file: output_of(*COMPILE, SANITIZE[0], "-c", file, cwd=path), HERE.glob("client/*.cpp")))
    runtime = output_of("clang++", "-print-runtime-dir").stdout.strip()
    link = [*COMPILE[:1], *SANITIZE, f"-Wl,-rpath,{runtime},--allow-shlib-undefined", *path.glob("*.o")]
    output_of(*link, REAL / "lib/libonnxruntime.so", "-o", path / "older")
    output_of(*link, THEIRS, "-o", path / "newer")
    (path / "libonnxruntime.so.1").symlink_to(THEIRS)
    return path


def transcript(folder, client, library, *, is_ours, **variables):
    variables |= {
        "LD_LIBRARY_PATH": str(library),
        "ASAN_OPTIONS": f"detect_leaks={int(is_ours)}:verify_asan_link_order=0",
    }
    result = output_of(folder / client, cwd=folder, env=os.environ | variables)
    assert result.stderr.startswith("Redpoll") == is_ours
    assert result.stdout.endswith("done:\n")
    return result.stdout.splitlines()


@pytest.mark.parametrize("client", ["older", "newer"])
def test_a_client_prints_the_same_with_either_library(folder, client):
    real = REAL / "lib" if client == "older" else folder
    want = transcript(folder, client, real, is_ours=False)
    assert transcript(folder, client, OURS.parent, is_ours=True) == want
    assert transcript(folder, client, real, is_ours=True, LD_PRELOAD=str(OURS)) == want
    assert transcript(folder, client, SANITIZED, is_ours=True) == want
