"""The `redpoll` command, as pip installs it."""

import os
import signal
import sys

from redpoll import _native


def main() -> int:
    words = sys.argv[1:]
    if words[:1] == ["chat"]:
        from redpoll._text import chat

        return chat.main(words[1:])
    # As in any other program, Ctrl-C and a closed pipe end it at once.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    if sys.platform != "win32":
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    return _native.run_command([os.fsencode(word) for word in words])
