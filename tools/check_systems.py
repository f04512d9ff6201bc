"""check_systems.py BUILD: compiles and lints the files that only other systems build, each against its own headers."""

import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

ROOT = Path(__file__).resolve().parent.parent
ZIG = ".venv/zig/ziglang/zig"
WARNINGS = ["-Wall", "-Wextra", "-Werror", "-Wno-missing-field-initializers"]
FOLDERS = ["-Iinclude", "-Isrc", "-isystem.venv/onnxruntime-cpp/include/onnxruntime/core/session"]


@dataclass
class System:
    compiler: str
    target: str  # As clang calls it.
    files: str


SYSTEMS = [
    System("x86_64-w64-mingw32-g++-posix", "x86_64-w64-mingw32", "src/base/os/windows.cpp"),
    System("x86_64-w64-mingw32-gcc-posix", "x86_64-w64-mingw32", "tests/ports/onnxruntime_client.c"),
    System(f"{ZIG} c++ -target aarch64-macos", "arm64-apple-macos", "src/base/os/macos.cpp src/base/os/posix.cpp"),
    System(f"{ZIG} c++ -target x86_64-linux-musl", "x86_64-linux-musl", "src/base/os/linux.cpp src/base/os/posix.cpp"),
    System(
        ".venv/emscripten/bin/em++ -pthread",
        "wasm32-unknown-emscripten",
        "src/base/os/emscripten.cpp src/base/os/posix.cpp web/binding.cpp",
    ),
]


def view_of(system: System, empty: Path) -> list[str]:
    """The flags with which clang sees the same C and C++ libraries as this compiler."""
    probe = subprocess.run(
        [*system.compiler.split(), "-E", "-dM", "-v", empty], cwd=ROOT, capture_output=True, text=True
    )
    searched = re.findall(r"<\.\.\.> search starts here:\n(.*)End of search list", probe.stderr, re.DOTALL)[0].split()
    # clang cannot read the intrinsics of g++.
    folders = [f"-isystem{folder}" for folder in searched if not re.search(r"/gcc/[^/]+/[^/]+/include$", folder)]
    settings = [f"-D{name}={value}" for name, value in re.findall(r"#define (_LIBCPP_\w+) (.*)", probe.stdout)]
    return [f"--target={system.target}", "-nostdlibinc", *folders, *settings]


def is_clean(system: System, file: Path, build: str) -> bool:
    flags = [*FOLDERS, f"-isystem{build}/deps/fmt", *["-std=c++20"] * (file.suffix == ".cpp")]
    with TemporaryDirectory() as scratch:
        empty = Path(scratch, "empty").with_suffix(file.suffix)
        empty.touch()
        compiling = [*system.compiler.split(), *flags, *WARNINGS, "-c", str(file), "-o", f"{scratch}/file.o"]
        linting = ["clang-tidy-22", "--quiet", str(file), "--", *flags, *view_of(system, empty)]
        return all(subprocess.run(command, cwd=ROOT, check=False).returncode == 0 for command in (compiling, linting))


def main(build: str) -> int:
    jobs = [(system, Path(file), build) for system in SYSTEMS for file in system.files.split()]
    with ThreadPoolExecutor(2) as pool:
        clean = list(pool.map(lambda job: is_clean(*job), jobs))
    print(f"other systems: {sum(clean)} of {len(clean)} files are clean")
    return 0 if all(clean) else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
