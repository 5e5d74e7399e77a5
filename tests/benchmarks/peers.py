"""Starts the peers' processes, and watches them from outside."""

import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from project import peak_bytes
from results import Entry


class RunError(Exception):
    """Says in one line why something did not run."""


@dataclass(frozen=True)
class Finished:
    output: str
    seconds: float
    peak_bytes: int

    def answer(self) -> Any:
        """A library may print lines of its own before this one."""
        return json.loads(self.output.splitlines()[-1])


def run(*command: object, stdin: str = "") -> Finished:
    """A child's peak is never below this process's size, so this one must not load NumPy."""
    with tempfile.TemporaryDirectory() as scratch:
        source, output, errors = (Path(scratch) / name for name in ("in", "out", "errors"))
        source.write_text(stdin)
        with source.open() as reads, output.open("w") as writes, errors.open("w") as complains:
            start = time.perf_counter()
            words = [str(word) for word in command]
            process = subprocess.Popen(words, stdin=reads, stdout=writes, stderr=complains)
            _, status, usage = os.wait4(process.pid, 0)
            seconds = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode != 0:
            lines = errors.read_text(errors="replace").strip().splitlines()
            raise RunError(": ".join([f"status {process.returncode}", *lines[-1:]]))
        return Finished(output.read_text(encoding="utf-8"), seconds, peak_bytes(usage.ru_maxrss))


def ask(peer: str, job: str, **arguments: object) -> Finished:
    """The jobs are those of worker.py."""
    worker = Path(__file__).with_name("worker.py")
    return run(sys.executable, worker, peer, job, stdin=json.dumps(arguments, default=str))


class Peer:
    """One that runs the model."""

    def __init__(self, key: str, folder: Path, threads: int) -> None:
        self.key, self.threads = key, threads
        facts = ask(key, "prepare", folder=folder).answer()
        self.version: str = facts["version"]
        self.store = Path(facts["store"])
        self.settings: list[str] = facts["settings"]
        self.batch_settings: list[str] = facts["batch_settings"]
        # At the first setting, and with f32 first.
        self.modes = [
            Entry(key, mode, self.settings[0], precision)
            for mode, precision in facts["modes"].items()
        ]
        self.files = {mode: Path(file) for mode, file in facts["files"].items()}

    def ask(self, job: str, entry: Entry, **arguments: object) -> Finished:
        how = {"mode": entry.mode, "setting": entry.setting, "threads": self.threads}
        return ask(self.key, job, **how, **arguments)
