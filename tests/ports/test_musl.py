"""The archive for musl, with Debian's musl and its compiler."""

import re

from install_helpers import call
from onnx_helpers import DIGITS, ROOT
from port_helpers import build_c_test, c_functions, unpacked

ARCHIVE = "-linux-musl-x86_64.tar.gz"


def test_a_c_program_runs(tmp_path):
    prefix = unpacked(ARCHIVE, tmp_path / "archive")
    call(build_c_test(["musl-gcc"], prefix, tmp_path / "test", f"-Wl,-rpath,{prefix}/lib"), DIGITS)


def test_a_program_for_nnapi_runs(tmp_path):
    prefix = unpacked(ARCHIVE, tmp_path / "archive")
    flags = f"-I{prefix}/include", f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib", "-lneuralnetworks"
    call("musl-gcc", ROOT / "examples/nnapi.c", *flags, "-o", tmp_path / "test")
    assert "y = 14.5, 0" in call(tmp_path / "test")


def test_the_libraries_need_only_musl_and_export_the_api(tmp_path):
    prefix = unpacked(ARCHIVE, tmp_path / "archive")
    for library in prefix.rglob("*.so"):
        assert re.findall(r"NEEDED.*\[(.+)\]", call("readelf", "--dynamic", library)) == ["libc.so"]
    exported = call("nm", "-D", "--defined-only", "-j", prefix / "lib/libredpoll.so").split()
    assert {name for name in exported if not name.startswith("_Z")} == c_functions()
