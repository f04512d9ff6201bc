"""package.py PORT [PYTHON...]: writes to dist/ what a release publishes of build-PORT, which ports.mk has built.

That is an archive, and a wheel for each version of Python.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from importlib.metadata import distribution
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
DIST = ROOT / "dist"
TOOLS = ROOT / ".venv"
VERSION = re.findall(r"project\(Redpoll VERSION ([0-9.]+)", (ROOT / "CMakeLists.txt").read_text())[0]
NOTICES = "NOTICES.txt"
FIRST_STABLE_ABI = "3.12"

ENGINE_LIBRARIES = ["libhwy-dev", "libfmt-dev", "libprotozero-dev", "libflatbuffers-dev"]
COMMAND_LIBRARIES = ["libcli11-dev", "nlohmann-json3-dev", "zlib1g-dev"]
PLUGIN_LIBRARIES = ["libvulkan-dev", "libvulkan-volk-dev"]
FULL = [*COMMAND_LIBRARIES, *PLUGIN_LIBRARIES]


@dataclass
class Port:
    archive: str  # What follows the version in its name.
    libraries: list[str]  # The Debian packages whose code it holds.
    conda_system: str = ""
    wheel_platform: str = ""


PORTS = {
    "manylinux-x86_64": Port("linux-x86_64", FULL, "linux-64", "manylinux_2_17_x86_64"),
    "manylinux-aarch64": Port("linux-aarch64", FULL, "linux-aarch64", "manylinux_2_17_aarch64"),
    "musl": Port("linux-musl-x86_64", []),
    "windows": Port("windows-x86_64", [*FULL, "mingw-w64-common"], "win-64", "win_amd64"),
    "web": Port("web-demo", []),
}


def call(*command: str | Path, cwd: Path = ROOT) -> None:
    # auditwheel looks for patchelf there, and npm for Node.
    path = os.pathsep.join([str(TOOLS / "bin"), os.environ["PATH"], str(TOOLS / "web-tools/bin")])
    subprocess.run(command, cwd=cwd, env={**os.environ, "PATH": path}, check=True)


def write_notices(name: str) -> Path:
    """The licences of the libraries that are compiled in."""
    packages = [*ENGINE_LIBRARIES, *PORTS[name].libraries]
    files = {package: Path("/usr/share/doc", package, "copyright") for package in packages}
    files["PCRE2"] = TOOLS / "pcre2/LICENCE.md"
    if PLUGIN_LIBRARIES[0] in packages:
        files["Vulkan Memory Allocator"] = TOOLS / "vma/LICENSE.txt"
    if PORTS[name].wheel_platform:
        nanobind = distribution("nanobind")
        files |= {str(f): Path(f.locate()) for f in nanobind.files or [] if f.name.startswith("LICENSE")}
    if name == "web":
        (emscripten,) = TOOLS.glob("emscripten/lib/emscripten-*")
        files |= {"Emscripten": emscripten / "LICENSE", "musl": emscripten / "system/lib/libc/musl/COPYRIGHT"}
    notices = ROOT / f"build-{name}" / NOTICES
    notices.write_text("".join(f"==== {title} ====\n\n{path.read_text()}\n" for title, path in files.items()))
    return notices


def write_archive(name: str, notices: Path, scratch: Path) -> None:
    folder = scratch / f"redpoll-{VERSION}-{PORTS[name].archive}"
    if name == "web":
        shutil.copytree(ROOT / "build-web/site", folder)
        shutil.copy(notices, folder / "redpoll")
        call("npm", "pack", "--silent", "--offline", "--pack-destination", DIST, cwd=folder / "redpoll")
    else:
        call("cmake", "--install", f"build-{name}", "--component=Unspecified", "--strip", "--prefix", folder)
        for file in ROOT / "LICENSE", notices:
            shutil.copy(file, folder)
    shutil.make_archive(str(DIST / folder.name), "zip" if name == "windows" else "gztar", scratch, folder.name)


def write_wheel(name: str, python: str, notices: Path, scratch: Path) -> None:
    port, tag = PORTS[name], "cp" + python.replace(".", "")
    # auditwheel gives a wheel the oldest manylinux tag that its binaries keep to.
    plain_platform = port.wheel_platform.replace("manylinux_2_17", "linux")
    settings = {
        "build-dir": f"build-{name}",
        "cmake.toolchain-file": f"cmake/toolchains/{name}.cmake",
        "cmake.define.REDPOLL_TARGET_PYTHON": TOOLS / f"pythons/{port.conda_system}-{python}",
        "cmake.define.REDPOLL_NOTICES": notices,
        "cmake.define.REDPOLL_VULKAN": "ON",
        "wheel.tags": f"{tag}-{'abi3' if python == FIRST_STABLE_ABI else tag}-{plain_platform}",
    }
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "--skip-dependency-check"]
    call(*build, f"--outdir={scratch / tag}", *(f"-C{key}={value}" for key, value in settings.items()))
    if plain_platform != port.wheel_platform:
        call("auditwheel", "repair", "--plat=auto", f"--wheel-dir={scratch / tag}", *(scratch / tag).iterdir())
    fitting = list((scratch / tag).glob(f"*{port.wheel_platform}*.whl"))
    if not fitting:
        sys.exit(f"The wheel needs more than {port.wheel_platform} allows.")
    shutil.copy(fitting[0], DIST)


def main(name: str, *pythons: str) -> None:
    DIST.mkdir(exist_ok=True)
    notices = write_notices(name)
    with tempfile.TemporaryDirectory() as scratch:
        write_archive(name, notices, Path(scratch))
        for python in pythons:
            write_wheel(name, python, notices, Path(scratch))


if __name__ == "__main__":
    main(*sys.argv[1:])
