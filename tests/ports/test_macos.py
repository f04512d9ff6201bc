"""What can be told of the build for macOS without running it."""

import pytest
from install_helpers import call
from onnx_helpers import ROOT
from port_helpers import c_functions

BUILD = ROOT / "build-macos"


@pytest.mark.parametrize("name", ["lib/libredpoll.dylib", "lib/libonnxruntime.dylib", "bin/redpoll"])
def test_it_is_for_arm_and_needs_only_the_system(name):
    assert "ARM64" in call("llvm-otool-14", "-hv", BUILD / name)
    used = [line.split()[0] for line in call("llvm-otool-14", "-L", BUILD / name).splitlines()[1:]]
    # A library lists itself first.
    assert used[name.endswith(".dylib") :] == ["/usr/lib/libSystem.B.dylib"]
    assert "dynamically looked up" not in call("llvm-nm-14", "-m", "--undefined-only", BUILD / name)


@pytest.mark.parametrize(("name", "wanted"), [("libredpoll", c_functions()), ("libonnxruntime", {"OrtGetApiBase"})])
def test_a_library_exports_its_interface(name, wanted):
    symbols = call("llvm-nm-14", "--extern-only", "--defined-only", "-j", BUILD / f"lib/{name}.dylib").split()
    assert {symbol.removeprefix("_") for symbol in symbols} >= wanted
