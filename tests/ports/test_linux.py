"""The wheels and archives for glibc, and the source distribution."""

import os
import re
import sys
import zipfile
from pathlib import Path

import pytest
from install_helpers import assert_runs_three_formats, call
from onnx_helpers import COMMAND, DIGITS, ROOT
from package import TOOLS
from port_helpers import build_c_test, published, unpacked
from target_python import install_packages

SIZE_LIMIT = 10_000_000
TAGS = {"3.10": "cp310-cp310", "3.11": "cp311-cp311", "3.12": "cp312-abi3", "3.14": "cp312-abi3"}
DROP_INS = {"libneuralnetworks.so": "libneuralnetworks.so", "libonnxruntime.so": "libonnxruntime.so.1"}


def wheel_for(version, processor):
    return published(f"-{TAGS[version]}-*manylinux_2_17_{processor}*.whl")


def old_glibc(processor):
    return TOOLS / f"manylinux/{processor}-conda-linux-gnu/sysroot"


def fresh_environment(version, folder):
    """Its programs are all that is on the path, so there is no compiler."""
    call(TOOLS / f"pythons/linux-64-{version}/bin/python", "-m", "venv", folder / "env")
    programs = folder / "env/bin"
    environment = {**os.environ, "PATH": str(programs), "PYTHONPATH": ""}
    call(programs / "pip", "install", "--only-binary=:all:", wheel_for(version, "x86_64"), env=environment)
    return programs, environment


@pytest.mark.parametrize("processor", ["x86_64", "aarch64"])
@pytest.mark.parametrize("version", ["3.10", "3.11", "3.12"])
def test_a_wheel_is_small_and_whole_and_keeps_to_manylinux(version, processor, tmp_path):
    wheel = wheel_for(version, processor)
    assert wheel.stat().st_size < SIZE_LIMIT
    verdict = " ".join(call(sys.executable, "-m", "auditwheel", "show", wheel).split())
    assert re.search(f'consistent with the following platform tag: "manylinux_2_17_{processor}"', verdict)
    zipfile.ZipFile(wheel).extractall(tmp_path)
    assert {path.name for path in tmp_path.glob("*.dist-info/licenses/*")} == {"LICENSE", "NOTICES.txt"}
    binaries = list(tmp_path.rglob("*.so*"))
    assert len(binaries) == 2 + len(DROP_INS)  # With the extension and the GPU plugin.
    for binary in binaries:
        assert "PATH" not in call("readelf", "--dynamic", binary)


@pytest.mark.parametrize("version", TAGS)
def test_a_wheel_installs_with_no_compiler(version, tmp_path):
    programs, environment = fresh_environment(version, tmp_path)
    assert_runs_three_formats(tmp_path, [programs / "python"], [programs / "redpoll"], env=environment)


def test_a_wheel_runs_a_model_through_vulkan(tmp_path):
    programs, environment = fresh_environment("3.12", tmp_path)
    assert "agrees" in call(programs / "redpoll", "verify", DIGITS, "--device", "gpu:llvmpipe", env=environment)


def test_the_stable_wheel_passes_the_python_tests(tmp_path):
    """They get the wheel's command and drop-in libraries too, and the archive's libredpoll.so."""
    programs, _ = fresh_environment("3.12", tmp_path)
    call(programs / "pip", "install", "-r", ROOT / "requirements-dev.txt")
    (package,) = tmp_path.glob("env/lib/*/site-packages/redpoll")
    links = {f"bin/{path.name}": path for path in [*COMMAND.parent.iterdir(), *programs.glob("redpoll*")]}
    links |= {f"lib/{name}": package / "lib" / file for name, file in DROP_INS.items()}
    archive = unpacked("-linux-x86_64.tar.gz", tmp_path / "archive")
    links["lib/libredpoll.so"] = archive / "lib/libredpoll.so"
    links["lib/libredpoll_vulkan.so.0"] = package / "libredpoll_vulkan.so.0"
    for name, target in links.items():
        (tmp_path / "build" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "build" / name).symlink_to(target)
    # One test is of the command without Python, which only the archive has.
    alone = "test_the_command_alone_says_what_it_lacks"
    for build, choice in (tmp_path / "build", f"not {alone}"), (archive, alone):
        words = programs / "python", "-m", "pytest", "-p", "no:cacheprovider", "-k", choice
        print(call(*words, cwd=ROOT, env={**os.environ, "REDPOLL_BUILD": str(build)}).splitlines()[-1])


@pytest.mark.parametrize("version", ["3.10", "3.11", "3.12"])
def test_an_arm_wheel_runs_under_qemu(version, tmp_path):
    python = TOOLS / f"pythons/linux-aarch64-{version}"
    install_packages(python, "--no-deps", wheel_for(version, "aarch64"), into=tmp_path / "site")
    interpreter = ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", python / "bin/python"]
    environment = {**os.environ, "PYTHONPATH": str(tmp_path / "site")}
    assert_runs_three_formats(tmp_path, interpreter, [*interpreter, tmp_path / "site/bin/redpoll"], env=environment)


@pytest.mark.parametrize("processor", ["x86_64", "aarch64"])
def test_an_archive_runs_on_glibc_2_17(processor, tmp_path):
    prefix = unpacked(f"-linux-{processor}.tar.gz", tmp_path / "archive")
    compiler = TOOLS / f"manylinux/bin/{processor}-conda-linux-gnu-gcc"
    program = build_c_test([compiler], prefix, tmp_path / "test")
    unwinder = Path(call(compiler, "-print-file-name=libgcc_s.so.1").strip())
    # qemu takes the loader from there too.
    folders = f"{old_glibc(processor)}/lib64:{unwinder.parent}:{prefix}/lib"
    start = [f"qemu-{processor}", "-L", old_glibc(processor), "-E", f"LD_LIBRARY_PATH={folders}"]
    call(*start, program, DIGITS)
    assert_runs_three_formats(tmp_path, command=[*start, prefix / "bin/redpoll"])


def test_cmake_finds_an_archive(tmp_path):
    prefix = unpacked("-linux-x86_64.tar.gz", tmp_path / "archive")
    (tmp_path / "CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 3.22)
        project(App CXX)
        find_package(Redpoll REQUIRED)
        add_executable(app {ROOT}/examples/classify.cpp)
        target_link_libraries(app Redpoll::redpoll)
    """)
    call("cmake", "-S", tmp_path, "-B", tmp_path / "build", "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={prefix}")
    call("cmake", "--build", tmp_path / "build")
    assert "This is a 1" in call(tmp_path / "build/app", DIGITS)


def test_the_source_distribution_builds(tmp_path):
    call(sys.executable, "-m", "venv", tmp_path / "env")
    call(tmp_path / "env/bin/pip", "install", published(".tar.gz"))
    assert_runs_three_formats(tmp_path, [tmp_path / "env/bin/python", "-I"], [tmp_path / "env/bin/redpoll"])
