"""Times whole processes that load GPT-2 124M from the page cache and print one token."""

import subprocess
import sys
import time
from functools import partial
from pathlib import Path

from project import BUILD, run_program
from workloads import Contender

PROMPT = "The lighthouse keeper climbed to the top of"
EXPECTED = f"{PROMPT} the"


def starts_a_second(command: list[object]) -> float:
    words = [str(word) for word in command]
    start = time.perf_counter()
    done = subprocess.run(words, capture_output=True, encoding="utf-8")
    seconds = time.perf_counter() - start
    if done.returncode != 0 or done.stdout.rstrip() != EXPECTED:
        sys.exit(f"{done.stderr}error: {words[0]} printed {done.stdout!r}, not {EXPECTED!r}")
    return 1 / seconds


def contender(command: list[object]) -> Contender:
    """Runs the command once, which puts its files in the page cache."""
    starts_a_second(command)
    return partial(starts_a_second, command)


def our_command(folder: Path, threads: int) -> list[object]:
    file = BUILD / "peers" / "gpt2-int8.safetensors"
    run_program("convert", "--model", folder, "--precision", "int8", "--output", file)
    return [
        *(BUILD / "bin" / "generate", "--model", file, "--device", "cpu", "--threads", threads),
        *("--prompt", PROMPT, "--max-tokens", 1, "--temperature", 0),
    ]
