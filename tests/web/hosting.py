"""What the browser tests share: models, the native programs' answers, and a host for the page.

By hand, in this folder, with Playwright installed:
GPT2_BIN=../../build/bin GPT2_WEB=../../build/web python3 -m unittest test_page
"""

import atexit
import functools
import json
import os
import queue
import shutil
import subprocess
import sys
import tempfile
import threading
from pathlib import Path
from typing import Any

from playwright.sync_api import Browser, sync_playwright

HERE = Path(__file__).resolve().parent
sys.path[:0] = [str(HERE.parents[1] / "bindings" / "web"), str(HERE.parent / "benchmarks")]
import project  # noqa: E402
import serve  # noqa: E402

BIN = Path(os.environ["GPT2_BIN"]).resolve()
MODULE = Path(os.environ["GPT2_WEB"]).resolve()
WORK = Path(tempfile.mkdtemp())
atexit.register(shutil.rmtree, WORK)
# Only a page that hangs gets this far.
PATIENCE_SECONDS = 120


def run(program: str, *arguments: object, stdin: str = "") -> str:
    command = [str(part) for part in (BIN / program, *arguments)]
    return subprocess.check_output(command, input=stdin, encoding="utf-8")


def convert(folder: Path, name: str) -> Path:
    output = WORK / f"{name}.safetensors"
    run("convert", "--model", folder, "--output", output, "--quiet")
    return output


@functools.cache
def tiny_model(name: str = "tiny", word: str = "w", seed: int = 1) -> Path:
    """Has random weights, and writes only `word` with a number after it."""
    folder, size = WORK / name, 4000
    shape = ("--vocabulary", size, "--positions", 256, "--head", "untied")
    run("make_model", folder, *shape, "--seed", seed)
    tokens = list(json.loads((folder / "vocab.json").read_text(encoding="utf-8")))
    stem = f"Ġ{word}"  # GPT-2's spelling of a space.
    longer = [stem[:end] for end in range(2, len(stem) + 1)] + [f"{stem}{n}" for n in range(size)]
    tokens[256:-1] = longer[: size - 257]
    (folder / "vocab.json").write_text(json.dumps({token: i for i, token in enumerate(tokens)}))
    merges = "".join(f"{token[:-1]} {token[-1]}\n" for token in tokens[256:-1])
    (folder / "merges.txt").write_text(f"#version: 0.2\n{merges}", encoding="utf-8")

    # With zeros in the head, the tokens before those are never among the likeliest.
    with (folder / "model.safetensors").open("r+b") as weights:
        header = json.loads(weights.read(int.from_bytes(weights.read(8), "little")))
        start, end = header["lm_head.weight"]["data_offsets"]
        weights.seek(start, os.SEEK_CUR)
        weights.write(bytes((end - start) // size * (256 + len(stem))))
    return convert(folder, name)


@functools.cache
def real_model() -> Path:
    return convert(project.real_model("gpt2"), "gpt2")


def generate(model: Path, **request: object) -> list[dict[str, Any]]:
    flags = ("--input", "-", "--json", "--quiet", "--device", "cpu")
    lines = run("generate", "--model", model, *flags, stdin=json.dumps(request))
    return [json.loads(line) for line in lines.split("\n") if line]


@functools.cache
def chromium() -> Browser:
    """The system's own, which can look up no name."""
    playwright = sync_playwright().start()
    atexit.register(playwright.stop)
    program = shutil.which(os.getenv("GPT2_CHROMIUM", "chromium"))
    if program is None:
        sys.exit("error: install chromium, or set GPT2_CHROMIUM to its program")
    rules = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    browser = playwright.chromium.launch(executable_path=program, args=[rules])
    atexit.register(browser.close)
    return browser


class Host:
    """Serves the page from a sub-path on this machine, and takes the reports that are posted."""

    def __init__(self, model: Path, isolated: bool = True) -> None:
        root = Path(tempfile.mkdtemp(dir=WORK))
        self.site = root / "games" / "my page"
        self.publish(model)
        self.asked: list[str] = []
        self.reports: queue.Queue[Any] = queue.Queue()
        host = self

        class Handler(serve.Handler):
            isolates = isolated

            def do_GET(self) -> None:  # noqa: N802
                host.asked.append(self.path.rpartition("/")[2])
                super().do_GET()

            def do_POST(self) -> None:  # noqa: N802
                body = self.rfile.read(int(self.headers["Content-Length"]))
                if self.path == "/report":
                    host.reports.put(json.loads(body))
                self.send_response(204)
                self.end_headers()

        self.server = serve.listen(root, 0, Handler)
        self.url = f"http://127.0.0.1:{self.server.server_port}/games/my%20page/"
        threading.Thread(target=self.server.serve_forever, args=[0.02], daemon=True).start()

    def publish(self, model: Path) -> None:
        part_bytes = min(serve.PART_BYTES, model.stat().st_size // 2 - 1)
        serve.write_site(self.site, MODULE, model, model.stem, part_bytes)

    def close(self) -> None:
        self.server.shutdown()
        self.server.server_close()
