"""Run clang-tidy on the given C and C++ files, or on all of them, with a core for each.

Version 22 is the first that leaves the standard library's headers alone, which makes it four times as fast.
"""

import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BUILD = ROOT / "build-lint"
FOLDERS = ("src", "cli", "python", "tests", "examples", "bench")
GCC_ONLY = r" (-fsched|-fvect-cost|--param|-fno-reorder-blocks|-fno-align-jumps)\S*"


def configure() -> list[Path]:
    """A compilation database for clang, which cannot read g++'s precompiled headers. Returns its files."""
    options = ["-DREDPOLL_TESTS=ON", "-DREDPOLL_PYTHON=ON", f"-DPython_EXECUTABLE={sys.executable}"]
    options += ["-DCMAKE_DISABLE_PRECOMPILE_HEADERS=ON", "-DCMAKE_UNITY_BUILD=OFF", "--log-level=WARNING"]
    options += ["-DREDPOLL_VULKAN=ON"]
    subprocess.run(["cmake", "-S", ROOT, "-B", BUILD, "-G", "Ninja", *options], check=True, stdout=subprocess.DEVNULL)
    subprocess.run(["cmake", "--build", BUILD, "--target", "redpoll_readers"], check=True, stdout=subprocess.DEVNULL)
    database = BUILD / "compile_commands.json"
    # The kernels are listed once for each instruction set. The last of them has the most code.
    entries = {entry["file"]: entry for entry in json.loads(database.read_text())}
    database.write_text(re.sub(GCC_ONLY, "", json.dumps(list(entries.values()))))
    return [Path(file) for file in entries if any(Path(file).is_relative_to(ROOT / folder) for folder in FOLDERS)]


def is_clean(file: Path) -> bool:
    command = ["clang-tidy-22", "--quiet", "-p", str(BUILD), "--extra-arg=-Wno-unknown-warning-option", str(file)]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        print(result.stdout or result.stderr, flush=True)
    return result.returncode == 0


def main() -> int:
    everything = configure()
    files = [Path(name).resolve() for name in sys.argv[1:]] or everything
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        clean = list(pool.map(is_clean, files))
    print(f"clang-tidy: {sum(clean)} of {len(clean)} files are clean")
    return 0 if all(clean) else 1


if __name__ == "__main__":
    sys.exit(main())
