"""What the benchmarks share: our programs, the real models, and tables."""

import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / "build"
MODEL_OWNERS = {
    "gpt2": "openai-community",
    "distilgpt2": "distilbert",
    "gpt2-medium": "openai-community",
}


def run_program(name: str, *arguments: object, stdin: str = "") -> str:
    """Returns what one of our programs prints, or exits with its error."""
    command = [str(part) for part in (BUILD / "bin" / name, *arguments)]
    done = subprocess.run(command, input=stdin, capture_output=True, encoding="utf-8")
    if done.returncode != 0:
        sys.exit(f"{done.stderr}{' '.join(command)} ended with status {done.returncode}")
    return done.stdout


def real_model(name: str) -> Path:
    """The model's folder: where ./run downloads it, else in Hugging Face's cache."""
    owner = MODEL_OWNERS[name]
    caches = Path(os.getenv("XDG_CACHE_HOME") or Path.home() / ".cache")
    home = Path(os.getenv("HF_HOME") or caches / "huggingface")
    hub = Path(os.getenv("HF_HUB_CACHE") or home / "hub")

    folders = [Path(os.getenv("GPT2_TEST_MODELS") or ROOT / "models") / owner / name]
    for cached in (hub / f"models--{owner}--{name}", hub / f"models--{name}"):
        if (revision := cached / "refs" / "main").is_file():
            folders.append(cached / "snapshots" / revision.read_text().strip())
    for folder in folders:
        if (folder / "model.safetensors").is_file():
            return folder
    sys.exit(f"error: {folders[0]} is missing; ./run generate --model {name} downloads it")


def peak_bytes(max_rss: int) -> int:
    """From getrusage's unit."""
    return max_rss * (1 if sys.platform == "darwin" else 1024)


def report_progress(message: str) -> None:
    print(message, file=sys.stderr)


def print_table(rows: Sequence[Sequence[str]]) -> None:
    """Prints Markdown that also reads well as text. The first row is the header."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in (rows[0], ["-" * width for width in widths], *rows[1:]):
        cells = (cell.ljust(width) for cell, width in zip(row, widths, strict=True))
        print(f"| {' | '.join(cells)} |")
