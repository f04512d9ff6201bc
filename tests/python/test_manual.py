"""Runs the manual's Python and its uses of the command. tests/install builds its C, C++ and CMake."""

import os
import subprocess
import sys

import numpy as np
import pytest
from doc_helpers import snippets
from onnx_helpers import COMMAND, ROOT, noise, parse
from PIL import Image
from text_helpers import END, HI, write_parrot
from tflite_helpers import one_operator

SUBJECTS = "language", "text", "python", "serving", "switching", "command", "custom-operators", "gpu"
PAGES = ["README.md", "SECURITY.md", *(f"docs/{subject}.md" for subject in SUBJECTS)]


@pytest.mark.parametrize("page", PAGES)
def test_the_snippets_run(page, tmp_path):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    (tmp_path / "model.tflite").write_bytes(bytes(one_operator("RELU", [noise(1, 4)])))
    frob = parse("g (float[batch, 4] x) => (float[batch, 4] y, int64[?] z) { y, z = acme.Frob(x) }")
    (tmp_path / "frob.onnx").write_bytes(frob.SerializeToString())
    write_parrot(tmp_path / "model.gguf", [HI, END])
    (tmp_path / "labels.txt").write_text("\n".join("0123456789"))
    (tmp_path / "photos").mkdir()
    Image.fromarray(np.eye(8, dtype=np.uint8) * 255).save(tmp_path / "photos/one.png")

    program = "".join(snippets(page, "python"))
    lines = [line for line in "".join(snippets(page, "sh")).splitlines() if line.startswith("redpoll ")]
    assert program or lines
    environment = {**os.environ, "PATH": f"{COMMAND.parent}:{os.environ['PATH']}"}
    for command in [sys.executable, "-c", program], ["sh", "-ec", "\n".join(lines)]:
        subprocess.run(command, cwd=tmp_path, env=environment, check=True)
