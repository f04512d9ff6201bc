"""Builds the manual's C and C++ programs outside the checkout, in each way that it describes."""

import ctypes
import os
import re
import subprocess
from pathlib import Path

import pytest
from doc_helpers import snippets
from install_helpers import call
from onnx_helpers import COMMAND, DIGITS, ROOT

PAGE = "docs/native.md"
SIZE_LIMIT = 6_000_000


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """The installation, after it has been moved."""
    first = tmp_path_factory.mktemp("installed") / "first"
    call("cmake", "--install", COMMAND.parent.parent, "--strip", "--component", "Unspecified", "--prefix", first)
    return first.rename(first.with_name("moved"))


def build_project(folder, lists, *options):
    (folder / "app.cpp").write_text(*snippets(PAGE, "cpp"))
    (folder / "CMakeLists.txt").write_text(f"cmake_minimum_required(VERSION 3.22)\nproject(App CXX)\n{lists}")
    call("cmake", "-S", folder, "-B", folder / "build", "-G", "Ninja", *options)
    call("cmake", "--build", folder / "build", "--target", "app", "-j", str(os.cpu_count()))
    return folder / "build/app"


def test_the_shared_library_is_small_and_exports_only_the_api(prefix):
    (library,) = prefix.glob("lib*/libredpoll.so")
    assert library.stat().st_size <= SIZE_LIMIT
    public = set(re.findall(r"\w+", "".join(path.read_text() for path in prefix.glob("include/redpoll/*"))))
    symbols = call("nm", "-DC", "--defined-only", "-j", library).splitlines()
    names = [re.match(r"(?:[a-z ]+ for )?(redpoll_\w+|redpoll::\w+)", symbol) for symbol in symbols]
    assert all(names), symbols
    assert {name[1].removeprefix("redpoll::") for name in names} <= public


def test_the_stand_in_for_onnx_runtime_is_where_no_loader_looks(prefix):
    files = {"/".join(path.relative_to(prefix).parts[1:]) for path in prefix.rglob("libonnxruntime*")}
    assert files == {"redpoll/onnxruntime/libonnxruntime.so", "redpoll/onnxruntime/libonnxruntime.so.1"}


def test_the_command_is_installed(prefix):
    assert "probabilities" in call(prefix / "bin/redpoll", "inspect", DIGITS)


def test_the_command_and_the_library_find_the_gpu_plugin(prefix):
    (library,) = prefix.glob("lib*/libredpoll.so")
    assert "plugin" not in call(prefix / "bin/redpoll", "devices")
    ctypes.CDLL(str(library)).redpoll_device_name(ctypes.c_size_t(1))
    assert str(library.with_name("libredpoll_vulkan.so.0")) in Path("/proc/self/maps").read_text()


@pytest.mark.parametrize("target", ["redpoll", "redpoll_static"])
def test_find_package(target, prefix, tmp_path):
    lists = snippets(PAGE, "cmake")[0].replace("Redpoll::redpoll)", f"Redpoll::{target})")
    app = build_project(tmp_path, lists, f"-DCMAKE_PREFIX_PATH={prefix}")
    assert call(app, cwd=ROOT) == "10 classes\n"
    assert ("libredpoll" in call("ldd", app)) == (target == "redpoll")


@pytest.mark.parametrize("static", [False, True])
def test_pkg_config(static, prefix, tmp_path):
    (folder,) = prefix.glob("lib*/pkgconfig")
    environment = {**os.environ, "PKG_CONFIG_PATH": str(folder), "LD_LIBRARY_PATH": str(folder.parent)}
    flags = call("pkg-config", "--cflags", "--libs", *["--static"] * static, "redpoll", env=environment).split()
    (tmp_path / "app.c").write_text(*snippets(PAGE, "c"))
    call("cc", "app.c", "-o", "app", *["-static"] * static, *flags, cwd=tmp_path)
    assert call(tmp_path / "app", cwd=ROOT, env=environment) == "10 classes\n"


def test_fetch_content_with_one_front_end(tmp_path):
    fetch = (
        f"include(FetchContent)\nFetchContent_Declare(Redpoll SOURCE_DIR {ROOT})\nFetchContent_MakeAvailable(Redpoll)"
    )
    lists = re.sub(r"find_package.*", fetch, snippets(PAGE, "cmake")[0])
    app = build_project(tmp_path, lists, "-DREDPOLL_TFLITE=OFF", "-DREDPOLL_MNN=OFF")
    assert call(app, cwd=ROOT) == "10 classes\n"

    other = tmp_path / DIGITS.relative_to(ROOT)
    other.parent.mkdir(parents=True)
    other.write_bytes(b"\x08\0\0\0TFL3")
    refusal = subprocess.run([app], cwd=tmp_path, capture_output=True, text=True, check=False).stderr
    assert "leaves out: the tflite front end" in refusal
