"""The archive and the wheels for Windows, under Wine."""

import json
import re
import shutil
import subprocess

import numpy as np
import onnx
import pytest
from install_helpers import X, assert_runs_three_formats, call, write_three_formats
from onnx_helpers import DIGITS, ROOT, noise, parse
from package import TOOLS
from port_helpers import AWKWARD, build_c_test, c_functions, published, unpacked
from target_python import install_packages
from text_helpers import END, HI, TO, write_parrot

TAGS = {"3.10": "cp310-cp310", "3.11": "cp311-cp311", "3.12": "cp312-abi3"}
COMPILER = "x86_64-w64-mingw32-gcc-posix"
HEADERS = TOOLS / "onnxruntime-cpp/include/onnxruntime/core/session"


@pytest.fixture(autouse=True)
def unicode_names(monkeypatch):
    """Wine decodes the names of files by the locale."""
    monkeypatch.setenv("LC_ALL", "C.UTF-8")


@pytest.fixture
def folder(tmp_path):
    (tmp_path / AWKWARD).mkdir()
    return tmp_path / AWKWARD


@pytest.fixture
def prefix(folder):
    return unpacked("-windows-x86_64.zip", folder / "archive")


def on_windows(path):
    return "Z:" + str(path).replace("/", "\\")


def wine(*command, **options):
    return call("wine", *command, **{"input": "", **options})


def fresh_environment(version, folder, extra=""):
    """The wheel goes in by Windows' own pip, which writes the command. The rest is fetched out here."""
    python = TOOLS / f"pythons/win-64-{version}"
    wheel = published(f"-{TAGS[version]}-win_amd64.whl")
    wine(python / "python.exe", "-m", "venv", on_windows(folder / "env"))
    wine(folder / "env/Scripts/python.exe", "-m", "pip", "install", "--no-index", "--no-deps", on_windows(wheel))
    install_packages(python, "numpy", "ml_dtypes", *extra.split(), into=folder / "env/Lib/site-packages")
    return folder / "env/Scripts"


@pytest.fixture(scope="module")
def scripts(tmp_path_factory):
    return fresh_environment("3.12", tmp_path_factory.mktemp("wheel"), "jinja2 tokenizers<1")


def names_in(binary, pattern):
    return set(re.findall(pattern, call("x86_64-w64-mingw32-objdump", "-p", binary), re.MULTILINE))


def test_the_binaries_need_only_windows_and_export_only_their_interfaces(prefix):
    exports = {
        "redpoll.exe": set(),
        "redpoll.dll": c_functions(),
        "onnxruntime.dll": {"OrtGetApiBase", "OrtSessionOptionsAppendExecutionProvider_CPU"},
    }
    for name, wanted in exports.items():
        (binary,) = prefix.rglob(name)
        assert names_in(binary, r"^\t\[ *\d+\] (\w+)$") == wanted
        for needed in names_in(binary, r"DLL Name: (.+)\.dll"):
            assert re.fullmatch("KERNEL32|SHELL32|msvcrt|api-ms-win-core-.+", needed)


def test_a_c_program_opens_a_path_in_utf8(prefix, folder):
    shutil.copy(DIGITS, folder / f"{AWKWARD}.onnx")
    source, path = folder / "main.c", on_windows(folder / f"{AWKWARD}.onnx")
    source.write_text(f"""
        #include <redpoll/redpoll.h>
        int main(void) {{
          redpoll_model* model;
          return redpoll_model_load({json.dumps(path, ensure_ascii=False)}, 0, &model);
        }}
    """)
    call(COMPILER, source, f"-I{prefix}/include", f"-L{prefix}/lib", "-lredpoll", "-o", prefix / "bin/main.exe")
    wine(prefix / "bin/main.exe")
    wine(build_c_test([COMPILER], prefix, prefix / "bin/test.exe"), DIGITS)


def test_the_command_takes_and_prints_any_path(prefix, folder):
    command = prefix / "bin/redpoll.exe"
    assert_runs_three_formats(folder, command=["wine", command])
    wine(
        command,
        "run",
        on_windows(folder / "model.onnx"),
        on_windows(folder / "x.npy"),
        "-o",
        on_windows(folder / AWKWARD),
    )
    assert np.load(folder / AWKWARD / "y.npy").tolist() == X.clip(0).tolist()
    missing = subprocess.run(["wine", command, "inspect", AWKWARD], input=b"", capture_output=True, check=False)
    assert (missing.returncode, missing.stderr.decode().strip()) == (
        1,
        f"redpoll: {AWKWARD}: No such file or directory",
    )


@pytest.mark.parametrize("outside", [None, "..\\w.bin", "Z:w.bin", "\\etc\\passwd"])
def test_weights_are_read_beside_the_model_and_nowhere_else(outside, prefix, folder):
    weights = noise(1, 4, seed=1)
    model = parse("g (float[1, 4] x) => (float[1, 4] y) { y = Add(x, w) }", w=weights)
    onnx.external_data_helper.set_external_data(model.graph.initializer[0], outside or f"{AWKWARD}.bin")
    model.graph.initializer[0].ClearField("raw_data")
    (folder / "inner").mkdir()
    (folder / "inner/model.onnx").write_bytes(model.SerializeToString())
    weights.tofile(folder / "w.bin")
    weights.tofile(folder / f"inner/{AWKWARD}.bin")
    np.save(folder / "x.npy", X)
    words = ["wine", prefix / "bin/redpoll.exe", "run", "inner\\model.onnx", "x.npy"]
    result = subprocess.run(words, cwd=folder, input=b"", capture_output=True, check=False)
    if outside:
        assert result.returncode == 1 and b"the weights file" in result.stderr
    else:
        assert np.load(folder / "y.npy").tolist() == (X + weights).tolist()


def test_a_program_for_onnx_runtime_runs_on_the_dll(prefix, folder):
    (library,) = prefix.rglob("onnxruntime.dll")
    write_three_formats(folder)
    program = library.with_name("client.exe")
    call(COMPILER, "-municode", ROOT / "tests/ports/onnxruntime_client.c", f"-isystem{HEADERS}", library, "-o", program)
    assert wine(program, on_windows(folder / "model.onnx")).split() == ["0", "2", "0", "4"]


def test_a_dll_stays_loaded_for_its_threads(scripts):
    program = """if True:
        import ctypes, _ctypes, sys
        _ctypes.FreeLibrary(ctypes.CDLL(sys.prefix + "/Lib/site-packages/redpoll/lib/onnxruntime.dll")._handle)
        print(ctypes.windll.kernel32.GetModuleHandleW("onnxruntime.dll") != 0)
    """
    assert wine(scripts / "python.exe", "-c", program) == "True\n"


@pytest.mark.parametrize("version", TAGS)
def test_a_wheel_runs_three_formats(version, folder):
    scripts = fresh_environment(version, folder)
    assert_runs_three_formats(folder, ["wine", scripts / "python.exe"], ["wine", scripts / "redpoll.exe"], input="")
    assert (scripts.parent / "Lib/site-packages/redpoll/lib/onnxruntime.dll").exists()


def test_a_wheel_runs_a_model_through_vulkan(scripts):
    call("wineserver", "--wait")  # Wine has Vulkan only if it starts with a display.
    arguments = "verify", on_windows(DIGITS), "--device", "gpu:llvmpipe"
    assert "agrees" in call("xvfb-run", "--auto-servernum", "wine", scripts / "redpoll.exe", *arguments, input="")


def test_python_has_its_usual_errors_and_unicode(scripts, folder):
    lower = parse('g (string[2] x) => (string[2] y) { y = StringNormalizer<case_change_action = "LOWER">(x) }')
    (folder / "lower.onnx").write_bytes(lower.SerializeToString())
    upper = "ÀΔЖ \N{BIRD}"
    program = f"""if True:
        import pathlib, threading, numpy, redpoll
        model = redpoll.load(pathlib.Path({on_windows(folder)!a}) / "lower.onnx")
        assert model.run(numpy.array([{upper!a}, ""]))["y"].tolist() == [{upper.lower()!a}, ""]
        try:
            redpoll.load({AWKWARD!a})
        except FileNotFoundError as error:
            assert error.filename.endswith({AWKWARD!a})
            print("missing")
        def refused():
            try:
                redpoll.load(b"no model")
            except redpoll.ModelError:
                print("refused")
        for _ in range(2):
            (thread := threading.Thread(target=refused)).start()
            thread.join()
    """
    assert wine(scripts / "python.exe", "-c", program).split() == ["missing", "refused", "refused"]


def test_both_commands_chat(scripts, prefix, folder):
    # The tokenizers package needs this function of Windows', which Wine 8 lacks.
    (folder / "random.c").write_text("""
        char SystemFunction036(void* to, unsigned count);
        int ProcessPrng(void* to, unsigned long long count) { return SystemFunction036(to, count); }
    """)
    call(
        COMPILER,
        "-shared",
        folder / "random.c",
        "-o",
        scripts.parent / "Lib/site-packages/tokenizers/bcryptprimitives.dll",
    )
    model = on_windows(write_parrot(folder / "parrot.gguf", [HI, TO, END]))
    native = shutil.copy(prefix / "bin/redpoll.exe", scripts / "native.exe")
    for command in scripts / "redpoll.exe", native:
        assert wine(command, "chat", model, "--system", 'a "b\\" c\\', input="one\ntwo\n") == "Hi to\nHi to\n"


def test_an_endless_chat_template_is_stopped(scripts):
    program = """if True:
        from redpoll import LimitError
        from redpoll._text import template
        template.SECONDS = 0.2
        try:
            template.Templates().render("{{ 9 ** (9 ** 9) }}", {})
        except LimitError as error:
            print(error)
    """
    assert "more than 0.2 seconds" in wine(scripts / "python.exe", "-c", program)
