"""Runs the built programs on a tiny model, cut off from the user's caches and from the hub.

By hand, in this folder: GPT2_BIN=../../build/bin python3 -m unittest test_generate
"""

from __future__ import annotations

import atexit
import contextlib
import functools
import json
import os
import pty
import shutil
import subprocess
import sys
import tempfile
import tty
import unittest
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

BIN = Path(os.environ["GPT2_BIN"]).resolve()
VOCABULARY = 300
END_OF_TEXT = VOCABULARY - 1
CONTEXT = 80
# Only a program that hangs gets this far.
PATIENCE_SECONDS = 120


@functools.cache
def tiny_model(*flags: str) -> Path:
    folder = Path(tempfile.mkdtemp())
    atexit.register(shutil.rmtree, folder)
    shape = ["--vocabulary", str(VOCABULARY), "--positions", str(CONTEXT)]
    subprocess.run([str(BIN / "make_model"), str(folder), *shape, *flags], check=True)
    return folder


def files_in(folder: Path) -> dict[str, bytes]:
    return {path.name: path.read_bytes() for path in folder.glob("[!.]*")}


def safetensors(tensors: dict[str, tuple[list[int], bytes]]) -> bytes:
    """A file of float32 tensors, each given by its shape and its bytes."""
    header, data = {}, b""
    for name, (shape, content) in tensors.items():
        extent = [len(data), len(data) + len(content)]
        header[name] = {"dtype": "F32", "shape": shape, "data_offsets": extent}
        data += content
    text = json.dumps(header).encode()
    return len(text).to_bytes(8, "little") + text + data


def sharded(files: dict[str, bytes]) -> dict[str, bytes]:
    """The same model, with its weights in two shards."""
    whole = files["model.safetensors"]
    start = 8 + int.from_bytes(whole[:8], "little")
    header = json.loads(whole[8:start])
    header.pop("__metadata__", None)
    shards: dict[str, dict[str, tuple[list[int], bytes]]] = {}
    places = {}
    for number, (name, tensor) in enumerate(header.items()):
        places[name] = f"model-0000{1 + number % 2}-of-00002.safetensors"
        content = whole[start:][slice(*tensor["data_offsets"])]
        shards.setdefault(places[name], {})[name] = (tensor["shape"], content)
    return (
        {name: content for name, content in files.items() if name != "model.safetensors"}
        | {name: safetensors(tensors) for name, tensors in shards.items()}
        | {"model.safetensors.index.json": json.dumps({"weight_map": places}).encode()}
    )


def json_lines(records: Iterable[object]) -> bytes:
    return "".join(json.dumps(record) + "\n" for record in records).encode()


def without(key: str, records: Iterable[dict[str, Any]]) -> list[dict[str, Any]]:
    return [{name: value for name, value in r.items() if name != key} for r in records]


@dataclass
class Outcome:
    stdout: bytes
    stderr: str

    @property
    def records(self) -> list[Any]:
        return [json.loads(line) for line in self.stdout.splitlines()]

    @property
    def record(self) -> Any:
        return json.loads(self.stdout)


class ProgramTest(unittest.TestCase):
    """Each test has an empty folder, which is the programs' home and working folder."""

    def setUp(self) -> None:
        self.folder = Path(tempfile.mkdtemp())
        self.addCleanup(shutil.rmtree, self.folder)
        self.model: Path | str = tiny_model()
        kept = ("PATH", "LD_LIBRARY_PATH", "GPT2_ISA")
        self.env = {k: v for k, v in os.environ.items() if k in kept or k.endswith("SAN_OPTIONS")}
        self.env.update(HOME=str(self.folder), HF_HUB_OFFLINE="1", TERM="xterm")

    def require(self, built: Path, what: str) -> None:
        """Skips the test without this part of the build. CI on Linux must build every part."""
        if built.exists():
            return
        if os.environ.get("CI") == "true" and sys.platform == "linux":
            self.fail(f"CI needs {what}, and {built} was not built")
        self.skipTest(f"the programs' tests need {what}")

    def write(self, name: str, content: bytes) -> str:
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_bytes(content)
        return name

    def command(self, program: str, *flags: object) -> list[str]:
        return [str(BIN / program), "--model", str(self.model), *map(str, flags)]

    def start(self, program: str, *flags: object, **streams: Any) -> subprocess.Popen[bytes]:
        pipes: dict[str, Any] = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        process = subprocess.Popen(
            self.command(program, *flags), cwd=self.folder, env=self.env, **(pipes | streams)
        )
        self.addCleanup(process.__exit__, None, None, None)
        self.addCleanup(process.kill)
        return process

    def finish(
        self, process: subprocess.Popen[bytes], status: int = 0, stdin: bytes | None = None
    ) -> Outcome:
        stdout, stderr = process.communicate(stdin, timeout=PATIENCE_SECONDS)
        outcome = Outcome(stdout or b"", (stderr or b"").decode())
        self.assertEqual(process.returncode, status, outcome.stderr)
        return outcome

    def call(self, program: str, *flags: object, stdin: bytes = b"", status: int = 0) -> Outcome:
        return self.finish(self.start(program, *flags), status, stdin)

    def on_terminal(self, stream: str, program: str, *flags: object, status: int = 0) -> bytes:
        """What the program writes to "stdout" or "stderr" when that is a terminal."""
        ours, theirs = pty.openpty()
        self.addCleanup(os.close, ours)
        tty.setraw(theirs)
        process = self.start(program, *flags, **{stream: theirs})
        os.close(theirs)
        shown = b""
        # Linux reports a terminal's end as an error.
        with contextlib.suppress(OSError):
            while more := os.read(ours, 4096):
                shown += more
        self.finish(process, status)
        return shown
