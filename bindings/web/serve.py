"""What `./run web` does after building: converts a model, writes the site, and serves it."""

import argparse
import contextlib
import functools
import hashlib
import json
import shutil
import subprocess
import sys
import tempfile
from http import HTTPStatus
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

PAGE = Path(__file__).resolve().parent / "page"
BUILD = PAGE.parents[2] / "build"
CONVERT_FLAGS = ("base", "tokenizer", "models-dir")
# Static hosts limit the size of a file, some of them to 25 MiB.
PART_BYTES = 24 << 20


def write_site(
    site: Path, module: Path, model: Path, name: str, part_bytes: int = PART_BYTES
) -> None:
    """Each part of the model is named by its content, so no cache can hold a stale one."""
    shutil.copytree(PAGE, site / "page", dirs_exist_ok=True)
    (site / "page" / "index.html").replace(site / "index.html")
    shutil.copytree(module, site, dirs_exist_ok=True)
    for old in site.glob("model-*.bin"):
        old.unlink()
    parts = []
    with model.open("rb") as source:
        while part := source.read(part_bytes):
            parts.append(f"model-{hashlib.sha256(part).hexdigest()[:16]}.bin")
            (site / parts[-1]).write_bytes(part)
    manifest = {"name": name, "bytes": model.stat().st_size, "parts": parts}
    (site / "model.json").write_text(json.dumps(manifest, indent=2) + "\n")


class Handler(SimpleHTTPRequestHandler):
    """Serves a folder with the two headers that let a page use threads."""

    isolates = True
    extensions_map = {".js": "text/javascript", ".wasm": "application/wasm"}

    def send_head(self) -> Any:
        # Another site could point its own name at this machine, and so read a private model.
        if urlsplit(f"//{self.headers['Host']}").hostname not in ("localhost", "127.0.0.1"):
            self.send_error(HTTPStatus.FORBIDDEN, "Open this page as localhost")
            return None
        return super().send_head()

    def end_headers(self) -> None:
        self.send_header("Cache-Control", "no-store")
        if self.isolates:
            self.send_header("Cross-Origin-Opener-Policy", "same-origin")
            self.send_header("Cross-Origin-Embedder-Policy", "require-corp")
        super().end_headers()

    def handle(self) -> None:
        # A browser drops its downloads when it reloads.
        with contextlib.suppress(ConnectionError):
            super().handle()

    def log_message(self, format: str, *args: Any) -> None:
        pass


def listen(folder: Path, port: int, handler: type[Handler] = Handler) -> ThreadingHTTPServer:
    return ThreadingHTTPServer(("127.0.0.1", port), functools.partial(handler, directory=folder))


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="./run web",
        description="Writes the page and a model to build/site, and serves that on localhost.",
        epilog="./run web --build, with no other flag, only builds the module in build/web.",
        allow_abbrev=False,
    )
    parser.add_argument(
        "--model", default="gpt2", help="a folder, a file or a name (default: gpt2)"
    )
    for flag in CONVERT_FLAGS:
        parser.add_argument(f"--{flag}", dest=flag, help="as for convert")
    # The page would run a file of f32 at int8, after four times the download.
    parser.add_argument("--precision", choices=("int8", "f16"), help="as for convert")
    parser.add_argument("--port", type=int, default=8000, help="0 is any free one (default: 8000)")
    parser.add_argument("--no-serve", action="store_true", help="only write build/site")
    parser.add_argument("--check", action="store_true", help=argparse.SUPPRESS)
    return parser.parse_args()


def main() -> None:
    options = parse_options()
    if options.check:
        return

    site = BUILD / "site"
    with tempfile.TemporaryDirectory(dir=BUILD) as folder:
        model = Path(folder) / "model.safetensors"
        given = {flag: vars(options)[flag] for flag in ("model", "precision", *CONVERT_FLAGS)}
        flags = [f"--{flag}={value}" for flag, value in given.items() if value is not None]
        if status := subprocess.call([BUILD / "bin" / "convert", *flags, "--output", model]):
            sys.exit(status)
        name = Path(options.model).absolute().name.removesuffix(".safetensors")
        write_site(site, BUILD / "web", model, name)
    print(f"run: the page's files, for any static host, are in {site}", file=sys.stderr)
    if options.no_serve:
        return

    try:
        server = listen(site, options.port)
    except (OSError, OverflowError) as error:
        sys.exit(f"run: error: cannot listen on port {options.port} ({error}); try another --port")
    with server, contextlib.suppress(KeyboardInterrupt):
        print(f"http://localhost:{server.server_port}/", flush=True)
        print("run: open that address in a browser; Ctrl-C ends the server", file=sys.stderr)
        server.serve_forever()


if __name__ == "__main__":
    main()
