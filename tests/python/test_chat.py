"""`redpoll chat`, through pipes, at a terminal, and with a Hub that the test serves."""

import hashlib
import json
import os
import pty
import re
import select
import shutil
import signal
import subprocess
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import redpoll
from onnx_helpers import COMMAND, command
from redpoll._text import hub
from redpoll._text.conversation import Conversation
from redpoll._text.sampling import Sampler
from text_helpers import END, HI, TO, user, write_parrot

# A shell starts a background job with SIGINT ignored, and the job's children inherit that.
INTERRUPTIBLE_CHAT = ["env", "--default-signal=INT", COMMAND, "chat"]


@pytest.fixture(scope="module")
def parrot(tmp_path_factory):
    return write_parrot(tmp_path_factory.mktemp("chat") / "a parrot's $file.gguf", [HI, TO, END])


@pytest.fixture(scope="module")
def endless(tmp_path_factory):
    return write_parrot(tmp_path_factory.mktemp("chat") / "endless.gguf", [HI, ord("\n")], context=1 << 20)


def chat(*arguments, typed=b"", status=0, **options):
    result = subprocess.run([COMMAND, "chat", *arguments], input=typed, capture_output=True, check=False, **options)
    assert result.returncode == status and b"Traceback" not in result.stderr, result.stderr
    return result.stdout.decode(), result.stderr.decode()


def prompt_sizes(notes):
    return [int(size) for size in re.findall(r"prompt: (\d+) token", notes)]


def read_until(descriptor, wanted):
    seen, deadline = b"", time.monotonic() + 60
    while wanted not in seen:
        more = os.read(descriptor, 1 << 16) if select.select([descriptor], [], [], 60)[0] else b""
        assert more and time.monotonic() < deadline, seen[-500:]
        seen += more
    return seen


@pytest.mark.parametrize("typed", [b"one\ntwo\n", b"one\n\n  \ntwo", b"\xef\xbb\xbfone\r\ntwo\r\n", b"one\rtwo\r"])
def test_each_line_is_a_turn_and_only_what_is_new_is_read(parrot, typed):
    answers, notes = chat(parrot, typed=typed)
    assert answers == "Hi to\nHi to\n"
    first = len(redpoll.LanguageModel(parrot).tokenize(user("one")))
    assert prompt_sizes(notes) == [first, first + len([END, "\n"])]
    assert len(re.findall(r"answer: 2 tokens, [\d.]+ tokens/s", notes)) == 2


def test_options(parrot):
    assert chat(parrot) == ("", "")
    answers, notes = chat("-t", "1", "--max-tokens=1", "--system", "s", "-p", "two\nlines", parrot, typed=b"unread\n")
    assert answers == "Hi\n" and "--max-tokens" in notes
    assert chat(parrot, "--stop", " t", "-p", "")[0] == "Hi\n"


def test_help():
    assert re.search(r"chat\s+Talk", command("--help"))
    assert re.search(r"Example:\s+redpoll chat.*Exit status", chat("--help")[0], re.DOTALL)


def test_exit_statuses(parrot, tmp_path):
    assert "MODEL" in chat(status=2)[1]
    assert "--top-p must be" in chat(parrot, "--top-p", "2", status=2)[1]
    assert "absent.gguf: No such file" in chat("folder/absent.gguf", status=1, cwd=tmp_path)[1]
    assert "line 2" in chat(parrot, typed=b"one\ncaf\xe9\n", status=1)[1]
    assert "no chat template" in chat(write_parrot(tmp_path / "base.gguf", [END], template=None), status=1)[1]
    assert "'acme'" in chat(write_parrot(tmp_path / "odd.gguf", [END], pre="acme"), status=3)[1]


def test_the_command_alone_says_what_it_lacks(tmp_path):
    result = subprocess.run([shutil.copy(COMMAND, tmp_path), "chat", "x"], capture_output=True, text=True, check=False)
    assert result.returncode == 3 and "pip install 'redpoll[text]'" in result.stderr


def test_a_full_context_does_not_end_the_chat(parrot, endless):
    answers, notes = chat(parrot, "--context=100", typed=b"one\n" * 4 + b"long" * 50 + b"\ntwo\n", status=1)
    assert answers == "Hi to\n" * 5
    assert "forgetting" in notes and "the context holds 100" in notes
    answers, notes = chat(endless, "--context=40", typed=b"one\ntwo\n", status=1)
    assert notes.count("is full") == 2 and answers.count("Hi") == 20


def test_a_conversation_keeps_the_system_message_and_the_answers_as_far_as_they_were_read(parrot):
    lm = redpoll.LanguageModel(parrot, context=200)
    conversation = Conversation(lm, "rules")

    def ask(question):
        return conversation.ask(question, Sampler(0, 1, 0, None, 0, 1), None, [])

    next(ask("one"))
    with pytest.raises(redpoll.LimitError):
        ask("long" * 50)
    list(ask("two"))
    assert lm.detokenize(conversation.writer._tokens).split() == [
        *("system", "rules", "user", "one", "assistant", "Hi", "user", "two", "assistant", "Hi", "to")
    ]
    list(ask("x" * 70))
    assert lm.detokenize(conversation.writer._tokens).split()[:4] == ["system", "rules", "user", "x" * 70]


def test_ctrl_c_stops_an_answer_and_the_chat_goes_on(endless):
    terminal, inside = pty.openpty()
    arguments = ["setsid", "--ctty", *INTERRUPTIBLE_CHAT, endless]
    with subprocess.Popen(arguments, stdin=inside, stdout=inside, stderr=inside) as process:
        try:
            read_until(terminal, b"> ")
            for _ in range(3):
                os.write(terminal, b"go\n")
                read_until(terminal, b"Hi\r\nHi")
                os.write(terminal, b"\x03")
                assert b"stopped]" in read_until(terminal, b"> ")
            os.write(terminal, b"\x04")
            assert process.wait(60) == 0
        finally:
            process.kill()
            os.close(terminal)
            os.close(inside)


def test_two_interruptions_in_a_row_end_piped_input(endless, tmp_path):
    answers = tmp_path / "answers"
    pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE, "bufsize": 0}
    with answers.open("wb") as file, subprocess.Popen([*INTERRUPTIBLE_CHAT, endless], stdout=file, **pipes) as process:
        try:
            for _ in range(2):
                size = answers.stat().st_size
                process.stdin.write(b"go\n")
                while answers.stat().st_size == size:
                    assert process.poll() is None
                    time.sleep(0.01)
                process.send_signal(signal.SIGINT)
                read_until(process.stderr.fileno(), b"stopped]")
            assert process.wait(60) == 130
        finally:
            process.kill()


def test_a_reader_may_leave(endless):
    line = '"$0" chat "$1" -p go | head -n 1'
    result = subprocess.run(["sh", "-c", line, COMMAND, endless], capture_output=True, text=True, check=True)
    assert (result.stdout, result.stderr) == ("Hi\n", "")


def test_a_model_cannot_command_the_terminal(tmp_path):
    terminal, inside = pty.openpty()
    path = write_parrot(tmp_path / "escapes.gguf", [*b"\x1b[2J", END])
    subprocess.run([COMMAND, "chat", path, "-p", "go"], stdout=inside, stderr=inside, check=True)
    assert b"\x1b" not in read_until(terminal, b"[2J")
    os.close(terminal)
    os.close(inside)


GGUF_FILES = [f"m-{kind}.gguf" for kind in ("Q4_K", "Q4_K_M", "Q4_0", "Q4_0_4_4", "f16")]
PARTS = [f"Q8_0/m-Q8_0-0000{i}-of-00002.gguf" for i in (1, 2)]
ONNX_FILES = ["onnx/model.onnx", "onnx/model_q4.onnx", "onnx/model_q4.onnx_data", "onnx/model_q4f16.onnx"]
GENAI_FILES = [f"{folder}/{name}" for folder in ("cpu", "gpu") for name in ("m.onnx", "m.onnx.data", "tokenizer.json")]


@pytest.mark.parametrize(
    ("files", "choice", "wanted"),
    [
        ([*GGUF_FILES, *PARTS], None, ["m-Q4_K_M.gguf"]),
        (GGUF_FILES, "q4_k", ["m-Q4_K.gguf"]),
        (GGUF_FILES, "Q4_0", ["m-Q4_0.gguf"]),
        (GGUF_FILES, "m-f16.gguf", ["m-f16.gguf"]),
        ([*GGUF_FILES, *PARTS], "Q8_0", PARTS),
        (["m-f16.gguf", "mmproj-f16.gguf", "config.json"], None, ["m-f16.gguf"]),
        ([*ONNX_FILES, "tokenizer.json", "model.safetensors"], None, [*ONNX_FILES[1:3], "tokenizer.json"]),
        (ONNX_FILES, "model", ["onnx/model.onnx"]),
        (GENAI_FILES, "cpu", GENAI_FILES[:3]),
    ],
)
def test_which_files_are_downloaded(files, choice, wanted):
    assert hub.companions(hub.choose(files, choice, "a/b"), files) == wanted


@pytest.mark.parametrize(
    ("files", "choice", "message"),
    [
        (["model.safetensors"], None, "no GGUF or ONNX"),
        (GGUF_FILES, "Q5_0", "(?s)no model for 'Q5_0'.*m-Q4_0.gguf"),
        (GENAI_FILES, None, "(?s)several.*cpu/m.onnx.*gpu/m.onnx"),
    ],
)
def test_an_unclear_choice_lists_the_files(files, choice, message):
    with pytest.raises(redpoll.InputError, match=message):
        hub.choose(files, choice, "a/b")


def serve_hub(files):
    commit = "0" * 40

    class Hub(BaseHTTPRequestHandler):
        def do_HEAD(self):
            path = self.path.partition("?")[0]
            if "/acme/parrot" not in path:
                self.send_error(404)
                return b""
            if "/resolve/" in path:
                body = files[path.rpartition("/")[2]]
            elif "/tree/" in path:
                tree = [
                    {"type": "file", "path": name, "size": len(data), "oid": commit} for name, data in files.items()
                ]
                body = json.dumps(tree).encode()
            else:
                siblings = [{"rfilename": name} for name in files]
                body = json.dumps({"id": "acme/parrot", "sha": commit, "siblings": siblings}).encode()
            self.send_response(200)
            self.send_header("Content-Length", str(len(body)))
            self.send_header("ETag", hashlib.sha256(body).hexdigest())
            self.send_header("X-Repo-Commit", commit)
            self.end_headers()
            return body

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

    server = ThreadingHTTPServer(("127.0.0.1", 0), Hub)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return server


def test_a_name_is_downloaded_and_then_works_offline(parrot, tmp_path):
    with serve_hub({"p-Q4_K_M.gguf": b"not wanted", "p-F32.gguf": parrot.read_bytes()}) as server:
        environment = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
        environment |= {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "no_proxy": "127.0.0.1"}
        environment |= {"HF_HOME": str(tmp_path), "HF_HUB_DISABLE_TELEMETRY": "1"}
        answers, notes = chat("acme/parrot:f32", "-p", "go", env=environment)
        assert answers == "Hi to\n" and "downloading p-F32.gguf" in notes
        assert "downloading" not in chat("acme/parrot:f32", env=environment)[1]
        assert [path.name for path in tmp_path.rglob("*.gguf")] == ["p-F32.gguf"]
        assert "acme/absent is no file here" in chat("acme/absent", status=1, env=environment)[1]
        server.shutdown()
    assert chat("acme/parrot:f32", "-p", "go", env={**environment, "HF_HUB_OFFLINE": "1"})[0] == "Hi to\n"
