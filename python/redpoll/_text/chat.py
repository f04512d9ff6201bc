"""The program `redpoll-chat`, to which the command hands `redpoll chat`."""

import argparse
import io
import re
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

from redpoll._errors import Error, InputError, LimitError, UnsupportedError
from redpoll._language import LanguageModel
from redpoll._text import require
from redpoll._text.hub import find_model
from redpoll._text.sampling import Sampler, check_integer
from redpoll._text.stops import check_stops

if TYPE_CHECKING:
    from redpoll._text.conversation import Conversation
    from redpoll._text.generation import Pace

SUCCESS, FAILURE, UNSUPPORTED = 0, 1, 3
INTERRUPTED = 128 + signal.SIGINT

EPILOG = """Example:
  redpoll chat model.gguf --system "Answer briefly."

Each line of input is a message. Ctrl-C stops an answer, and Ctrl-D ends the chat.

Exit status:
  0  Success
  1  An error in the model, an input or a file, or a limit was reached
  2  Wrong usage
  3  The model needs something that Redpoll lacks"""


def main(argv: list[str] | None = None) -> int:
    parser = make_parser()
    args = parser.parse_args(argv)
    try:
        sampler = Sampler(args.temperature, args.top_p, args.seed, args.top_k, args.min_p, args.repetition_penalty)
        check_stops(args.stop)
        for name in ("max_tokens", "context", "threads"):
            check_integer(name, getattr(args, name), 1)
    except InputError as error:
        parser.error(
            re.sub(r"^\w+", lambda name: "--" + name[0].replace("_", "-"), str(error)).replace(" or None,", "")
        )
    if args.prompt is None and sys.stdin is None:
        parser.error("standard input is closed, so give --prompt")
    try:
        require("tokenizers", "jinja2")
        from redpoll._text.conversation import Conversation

        model = LanguageModel(
            find_model(args.model, note), args.threads, args.context, device=args.device, precision=args.precision
        )
        conversation = Conversation(model, args.system)
        return converse(
            conversation, args.prompt, lambda text: conversation.ask(text, sampler, args.max_tokens, args.stop)
        )
    except KeyboardInterrupt:
        note("")
        return INTERRUPTED
    except BrokenPipeError:
        with suppress(BrokenPipeError):
            sys.stdout.close()
        return FAILURE
    except (Error, OSError, MemoryError) as error:
        complain(error)
        return UNSUPPORTED if isinstance(error, UnsupportedError) else FAILURE


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "redpoll chat",
        usage="%(prog)s [OPTIONS] MODEL",
        description="Talk with a language model.",
        epilog=EPILOG,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add(
        "model",
        metavar="MODEL",
        help="A GGUF file, an ONNX decoder or its folder, or Hugging Face's OWNER/NAME[:CHOICE]",
    )
    add("-p", "--prompt", metavar="TEXT", help="Answer this message and end")
    add("--system", metavar="TEXT", help="The system message (default: the model's own)")
    add("-t", "--threads", metavar="N", type=int, help="The most threads to use (default: the physical cores)")
    add("--device", metavar="NAME", default="cpu", help="cpu, gpu or gpu:NAME (default: cpu)")
    add("--precision", choices=["f32", "f16"], default="f32", help="How a GPU stores numbers (default: f32)")
    add("--context", metavar="N", type=int, help="The most tokens to remember (default: the model's own)")
    add("--max-tokens", metavar="N", type=int, help="The most tokens in an answer (default: no limit)")
    add("--temperature", metavar="X", type=float, default=0.7, help="0 takes the likeliest token (default: 0.7)")
    add("--top-k", metavar="N", type=int, help="Keep this many of the likeliest tokens (default: all)")
    add("--top-p", metavar="X", type=float, default=0.9, help="Keep this share of the probability (default: 0.9)")
    add("--min-p", metavar="X", type=float, default=0.0, help="Keep those this likely beside the best (default: 0)")
    add("--repetition-penalty", metavar="X", type=float, default=1.0, help="Such as 1.1 (default: 1, which is none)")
    add("--stop", metavar="TEXT", action="append", default=[], help="End an answer before this text; may repeat")
    add("--seed", metavar="N", type=int, help="Makes the answers repeat (default: a new one each time)")
    return parser


def converse(conversation: "Conversation", prompt: str | None, ask: Callable[[str], Iterator[str]]) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    is_typed = prompt is None and sys.stdin.isatty()
    status, was_stopped = SUCCESS, False
    for question in [prompt] if prompt is not None else typed_lines() if is_typed else piped_lines():
        try:
            pieces = ask(question)
            if conversation.forgotten:
                note(f"[the context is nearly full: forgetting {count(conversation.forgotten, 'earlier turn')}]")
            show(pieces, conversation)
            was_stopped = False
        except KeyboardInterrupt:
            # Piped input can be long, and has no Ctrl-D. To stop two of its answers in a row ends it.
            if prompt is not None or (was_stopped and not is_typed):
                raise
            was_stopped = True
        except (InputError, LimitError) as error:
            complain(error)
            status = SUCCESS if is_typed else FAILURE
    return status


def typed_lines() -> Iterator[str]:
    with suppress(ImportError):
        import readline  # noqa: F401  (With it, `input` has editing and a history.)
    note("Ctrl-C stops an answer, and Ctrl-D ends the chat.")
    while True:
        try:
            if not sys.stdout.isatty():
                print("> ", end="", file=sys.stderr, flush=True)
            line = input("> " if sys.stdout.isatty() else "")
        except EOFError:
            note("")
            return
        except KeyboardInterrupt:
            note("\n[Ctrl-D ends the chat]")
            continue
        except UnicodeDecodeError as error:
            complain(error)
            continue
        if line.strip():
            yield line


def piped_lines() -> Iterator[str]:
    lines = io.TextIOWrapper(sys.stdin.buffer, encoding="utf-8-sig", errors="surrogateescape")
    for number, line in enumerate(lines, 1):
        if re.search("[\0\udc80-\udcff]", line):
            raise InputError(f"line {number} of the input is not text in UTF-8")
        if line.strip():
            yield line.rstrip("\n")


def show(pieces: Iterator[str], conversation: "Conversation") -> None:
    writer = conversation.writer
    ending = ["stopped"]
    try:
        for piece in pieces:
            print(printable(piece) if sys.stdout.isatty() else piece, end="", flush=True)
        ending = ["stopped by --max-tokens"] if writer.reached_max_tokens else []
    finally:
        print(flush=True)
        note(f"[{'; '.join([pace('prompt', writer.reading), pace('answer', writer.writing), *ending])}]")


def pace(name: str, done: "Pace") -> str:
    return f"{name}: {count(done.tokens, 'token')}" + (
        f", {done.timed / done.seconds:.1f} tokens/s" if done.timed else ""
    )


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"


def printable(text: str) -> str:
    """A model or its file must not send commands to the terminal."""
    return re.sub("[\0-\x08\x0b-\x1f\x7f-\x9f]", "\ufffd", text.replace("\r", ""))


def complain(error: Exception) -> None:
    has_file = isinstance(error, OSError) and error.filename
    text = f"{error.filename}: {error.strerror}" if isinstance(error, OSError) and has_file else str(error)
    note(f"redpoll: {text or 'the system is out of memory'}")


def note(text: str) -> None:
    print(printable(text), file=sys.stderr, flush=True)
