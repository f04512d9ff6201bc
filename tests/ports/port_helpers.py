"""What `make dist` wrote."""

import re
import shutil

from install_helpers import call
from onnx_helpers import ROOT
from package import DIST, VERSION

# Spaces, three scripts, and a character that UTF-16 needs two units for.
AWKWARD = "my models модель 模型 \N{BIRD}"


def published(ending):
    (path,) = DIST.glob(f"redpoll-{VERSION}{ending}")
    return path


def unpacked(ending, folder):
    """The one folder in an archive."""
    shutil.unpack_archive(published(ending), folder)
    (top,) = folder.iterdir()
    return top


def build_c_test(compiler, prefix, program, *flags):
    """tests/c/api_test.c, against an unpacked archive alone."""
    call(
        *compiler,
        ROOT / "tests/c/api_test.c",
        f"-I{prefix}/include",
        f"-L{prefix}/lib",
        "-lredpoll",
        *flags,
        "-o",
        program,
    )
    return program


def c_functions():
    return set(
        re.findall(r"(redpoll_\w+)\(", re.sub("typedef.*", "", (ROOT / "include/redpoll/redpoll.h").read_text()))
    )
