"""Runs a chat template in the processes of renderer.py."""

import json
import os
import signal
import subprocess
import sys
import weakref
from contextlib import suppress
from pathlib import Path
from typing import Any

from redpoll import _errors

# Real templates take milliseconds and a few MiB.
SECONDS = 5.0
MEMORY = 512 << 20
# A template may write this much of its own, and a multiple of what it is given.
SPARE_CHARACTERS = 1 << 16
GROWTH = 4

# How the process is kept out of the reach of Ctrl-C, and its status when its time is up.
if sys.platform == "win32":
    APART = {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP}
    TIMED_OUT = 1
else:
    APART: dict[str, Any] = {"start_new_session": True}
    TIMED_OUT = -signal.SIGPROF


class Renderer:
    """A process, which ends with this object."""

    def __init__(self) -> None:
        script = Path(__file__).with_name("renderer.py")
        folders = [folder for folder in sys.path if folder and isinstance(folder, str)]
        self._process = subprocess.Popen(
            [sys.executable, "-I", "-S", script, str(SECONDS), str(MEMORY), *folders],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            **APART,
        )
        self.owner = os.getpid()
        self.close = weakref.finalize(self, _end, self._process, self.owner)

    def is_ready(self) -> bool:
        return self.owner == os.getpid() and self._process.poll() is None

    def ask(self, request: dict[str, Any]) -> dict[str, str]:
        assert self._process.stdin and self._process.stdout
        with suppress(OSError):  # The process has ended.
            self._process.stdin.write(json.dumps(request).encode() + b"\n")
            self._process.stdin.flush()
        line = self._process.stdout.readline()
        if line.endswith(b"\n"):
            return dict(json.loads(line))
        if (status := self._process.wait()) == TIMED_OUT:
            raise _errors.LimitError(f"the chat template took more than {SECONDS:g} seconds")
        raise _errors.LimitError(f"the process that runs the chat template ended with status {status}")


def _end(process: "subprocess.Popen[bytes]", owner: int) -> None:
    if owner == os.getpid():
        with suppress(OSError), process:
            process.kill()


class Templates:
    """Any number of threads may render at once: each takes an idle process, or starts one."""

    def __init__(self) -> None:
        self._idle: list[Renderer] = []

    def warm(self) -> None:
        """Let a process start while the caller does something else."""
        self._idle.append(self._take())

    def render(self, template: str, variables: dict[str, Any]) -> str:
        longest = SPARE_CHARACTERS + GROWTH * len(json.dumps(variables))
        renderer = self._take()
        try:
            answer = renderer.ask({"template": template, "variables": variables, "longest": longest})
        except BaseException:
            renderer.close()
            raise
        self._idle.append(renderer)
        if "error" in answer:
            raise getattr(_errors, answer["error"])(answer["text"])
        return answer["text"]

    def _take(self) -> Renderer:
        try:
            while not (renderer := self._idle.pop()).is_ready():
                renderer.close()
        except IndexError:
            return Renderer()
        return renderer
