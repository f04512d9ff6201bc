"""serve.py FOLDER [PORT]: serves the demo to this machine, with the two headers that let a page use threads."""

import sys
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer


class Isolating(SimpleHTTPRequestHandler):
    def end_headers(self) -> None:
        self.send_header("Cross-Origin-Opener-Policy", "same-origin")
        self.send_header("Cross-Origin-Embedder-Policy", "require-corp")
        super().end_headers()


def main(folder: str, port: str = "8000") -> None:
    with ThreadingHTTPServer(("127.0.0.1", int(port)), partial(Isolating, directory=folder)) as server:
        print(f"The demo is at http://127.0.0.1:{server.server_port}/demo/", flush=True)
        server.serve_forever()


if __name__ == "__main__":
    main(*sys.argv[1:])
