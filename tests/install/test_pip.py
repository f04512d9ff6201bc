"""Installs the Python package into new environments, and runs a model of each format there."""

import json
import os
import subprocess
import sys
import tarfile

import pytest
from install_helpers import assert_runs_three_formats, call
from onnx_helpers import ROOT
from text_helpers import END, HI, TO, write_parrot


@pytest.fixture(autouse=True)
def hide_the_checkout(monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)


def assert_installs(source, folder):
    call(sys.executable, "-m", "venv", folder / "env")
    programs = folder / "env/bin"
    call(programs / "pip", "install", source)
    packages = {package["name"] for package in json.loads(call(programs / "pip", "list", "--format=json"))}
    assert {name.replace("-", "_") for name in packages} - {"pip", "setuptools"} == {"redpoll", "numpy", "ml_dtypes"}
    assert {"py.typed", "_native.pyi"} <= set(os.listdir(next(folder.glob("env/lib/*/site-packages/redpoll"))))
    assert_runs_three_formats(folder, [programs / "python", "-I"], [programs / "redpoll"])


def assert_chats(wheel, folder):
    programs, model = folder / "env/bin", write_parrot(folder / "parrot.gguf", [HI, TO, END])
    bare = subprocess.run([programs / "redpoll", "chat", model], input="", capture_output=True, text=True, check=False)
    assert bare.returncode == 3 and "redpoll[text]" in bare.stderr
    call(programs / "pip", "install", f"{wheel}[text]")
    # As pipx links it.
    (folder / "linked").symlink_to(programs / "redpoll")
    assert call(folder / "linked", "chat", model, input="one\ntwo\n", cwd=folder) == "Hi to\nHi to\n"


def test_a_wheel(tmp_path):
    call(sys.executable, "-m", "pip", "wheel", "--no-deps", ROOT, "-w", tmp_path / "plain")
    tools = {**os.environ, "PATH": f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}"}
    call(sys.executable, "-m", "auditwheel", "repair", *tmp_path.glob("plain/*.whl"), "-w", tmp_path, env=tools)
    (wheel,) = tmp_path.glob("*manylinux*.whl")
    assert_installs(wheel, tmp_path)
    assert_chats(wheel, tmp_path)


def test_a_source_archive_holds_all_that_a_git_url_does(tmp_path):
    call(sys.executable, "-m", "build", "--sdist", ROOT, "--outdir", tmp_path)
    with tarfile.open(next(tmp_path.glob("*.tar.gz"))) as archive:
        held = {name.partition("/")[2] for name in archive.getnames()}
    assert {"PKG-INFO", *call("git", "ls-files", cwd=ROOT).splitlines()} <= held


def test_a_git_url(tmp_path):
    assert_installs(f"git+file://{ROOT}", tmp_path)
