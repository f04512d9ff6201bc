"""The rules of the repository itself."""

import re
import subprocess

import operator_docs
import pytest
from onnx_helpers import COMMAND, ROOT

SYSTEMS = "linux", "macos", "emscripten", "posix", "windows"

# What each folder of src/ may include, besides itself.
MAY_INCLUDE = {
    "base": [],
    "ir": ["base"],
    "ops": ["base", "ir"],
    "import": ["base", "ir", "ops"],
    "passes": ["base", "ir", "ops"],
    "runtime": ["base", "ir", "ops", "passes"],
    "backends": ["base", "ir", "ops", "passes", "runtime"],
    "api": ["base", "ir", "ops", "import", "passes", "runtime", "backends"],
    "nnapi": ["base", "ir", "ops", "passes", "runtime", "backends"],
    "onnxruntime": ["base", "import", "api"],
}


@pytest.mark.parametrize("layer", sorted(path.name for path in (ROOT / "src").iterdir() if path.is_dir()))
def test_a_layer_includes_only_from_those_before_it(layer):
    for path in (ROOT / "src" / layer).rglob("*.?pp"):
        for included in re.findall(r'#include "([^"]+)"', path.read_text()):
            assert included.split("/")[0] in [layer, *MAY_INCLUDE[layer]], f"{path} includes {included}"


def test_only_the_file_for_a_system_includes_its_headers():
    """The headers of the C++ library have no extension, and those that are left are the same on every system."""
    libraries = "redpoll|android|fmt|hwy|protozero|flatbuffers|sanitizer|CLI|nlohmann|vulkan"
    portable = re.compile(rf"\w+|({libraries})/.+|(\w+intrin|cpuid|arm_\w+|pcre2|zlib|volk|vk_mem_alloc)\.h")
    sources = {path for folder in ("src", "cli", "web") for path in (ROOT / folder).rglob("*.?pp")}
    for path in sources - {ROOT / f"src/base/os/{system}.cpp" for system in SYSTEMS}:
        for included in re.findall(r"#\s*include <([^>]+)>", path.read_text()):
            assert portable.fullmatch(included), f"{path} includes {included}"


def test_only_the_plugin_knows_vulkan():
    for path in (ROOT / "src").rglob("*.?pp"):
        assert path.parent.name == "plugin" or not re.search(
            r"#include .(volk|vk_|vulkan/|.*/plugin/)", path.read_text()
        )


def test_public_headers_include_nothing_private():
    for path in (ROOT / "include").glob("*/*"):
        assert not re.search(r'#include ("|<(fmt|hwy|protozero)/)', path.read_text()), path


@pytest.mark.parametrize(
    "name", ["libredpoll.so", "libneuralnetworks.so", "libonnxruntime.so", "libredpoll_vulkan.so.0"]
)
def test_a_library_needs_only_the_c_and_cpp_runtimes(name):
    library = COMMAND.parent.parent / "lib" / name
    needed = re.findall(r"NEEDED.*\[(.+?)[.]so", subprocess.check_output(["readelf", "-d", library], text=True))
    assert needed and all(re.fullmatch(r"lib(c|m|stdc\+\+|gcc_s|pthread|dl)|ld-linux.*", name) for name in needed)


def test_the_list_of_operators_is_current():
    assert operator_docs.PATH.read_text() == operator_docs.render(), "run: python tools/operator_docs.py"
