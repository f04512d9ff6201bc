"""The program that runs chat templates, in Jinja's sandbox and with a process's limits on time and memory.

The sandbox keeps a template away from Python, but lets it loop for ever or fill the memory in a single operation.
This file imports nothing of Redpoll. Its arguments are its limits and its `sys.path`. It answers each line of JSON with
one: {"text": ...}, or {"error": the name of Redpoll's class, "text": the message}.
"""

import functools
import json
import signal
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import Any, NoReturn

if sys.platform == "win32":
    import ctypes
    import faulthandler
    import os
    import struct
else:
    import resource


class Refusal(Exception):
    """The template does not accept these messages."""


def raise_exception(message: str) -> NoReturn:
    raise Refusal(message)


def tojson(value: Any, ensure_ascii: bool = False, **options: Any) -> str:
    """Jinja's own sorts the keys and escapes HTML, and models were not trained on that."""
    return json.dumps(value, ensure_ascii=ensure_ascii, **options)


def make_environment() -> Any:
    from jinja2 import ext, nodes, parser, sandbox

    class Generation(ext.Extension):
        """{% generation %} marks the assistant's words for training, and changes no text."""

        tags = {"generation"}  # noqa: RUF012

        def parse(self, parser: parser.Parser) -> list[nodes.Node]:
            next(parser.stream)
            return parser.parse_statements(("name:endgeneration",), drop_needle=True)

    environment = sandbox.ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=[Generation, ext.loopcontrols]
    )
    environment.filters["tojson"] = tojson
    environment.globals["raise_exception"] = raise_exception
    environment.globals["strftime_now"] = lambda form: datetime.now().strftime(form)
    return environment


def answer(compiled: Any, request: dict[str, Any]) -> dict[str, str]:
    try:
        text = compiled(request["template"]).render(request["variables"])
        if len(text) > request["longest"]:
            return {"error": "LimitError", "text": f"the chat template wrote more than {request['longest']} characters"}
        text.encode()  # Fails on half of a surrogate pair.
        return {"text": text}
    except Refusal as refusal:
        return {"error": "InputError", "text": f"the chat template refuses these messages: {refusal!s:.1000}"}
    except (MemoryError, RecursionError, OverflowError):
        return {"error": "LimitError", "text": "the chat template needs too much memory"}
    except Exception as error:
        return {"error": "ModelError", "text": f"the chat template failed: {error!s:.1000}"}


def limit_growth(memory: int) -> None:
    if sys.platform == "win32":
        kernel = ctypes.WinDLL("kernel32")
        kernel.CreateJobObjectW.restype = ctypes.c_void_p
        job = ctypes.c_void_p(kernel.CreateJobObjectW(None, None))
        # JOBOBJECT_EXTENDED_LIMIT_INFORMATION, with only LimitFlags and ProcessMemoryLimit set.
        extended_limits, of_process_memory, own_process = 9, 0x100, ctypes.c_void_p(-1)
        limits = struct.pack("16xI92xQ24x", of_process_memory, memory)
        if not (
            kernel.SetInformationJobObject(job, extended_limits, limits, len(limits))
            and kernel.AssignProcessToJobObject(job, own_process)
        ):
            raise ctypes.WinError()
    elif sys.platform == "linux":  # macOS enforces no such limit.
        with open("/proc/self/statm") as sizes:
            mapped = int(sizes.read().split()[0]) * resource.getpagesize()
        inherited = [limit for limit in resource.getrlimit(resource.RLIMIT_AS) if limit != resource.RLIM_INFINITY]
        limit = min([mapped + memory, *inherited])
        resource.setrlimit(resource.RLIMIT_AS, (limit, limit))


@contextmanager
def limited_to(seconds: float) -> Iterator[None]:
    """The process ends when the time is up, even inside one long operation."""
    if sys.platform == "win32":
        with open(os.devnull, "w") as nowhere:
            faulthandler.dump_traceback_later(seconds, exit=True, file=nowhere)
            yield
            faulthandler.cancel_dump_traceback_later()
    else:
        # This counts the processor's time, so a busy machine does not bring it sooner.
        signal.setitimer(signal.ITIMER_PROF, seconds)
        yield


def main() -> None:
    seconds, memory, *sys.path = sys.argv[1:]
    compiled = functools.cache(make_environment().from_string)
    limit_growth(int(memory))
    if sys.platform != "win32":
        signal.signal(signal.SIGPROF, signal.SIG_DFL)
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_SETMASK, [])
    for line in sys.stdin:
        with limited_to(float(seconds)):
            answered = answer(compiled, json.loads(line))
        print(json.dumps(answered), flush=True)


if __name__ == "__main__":
    try:
        main()
    except Exception:
        traceback.print_exc()
        sys.exit(2)  # On Windows, 1 means that the time was up.
