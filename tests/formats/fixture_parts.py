"""What the fixtures of all formats have in common."""

import json
import string
from pathlib import Path

FIXTURES = Path(__file__).resolve().parent / "fixtures"
LETTERS = [*string.ascii_lowercase, "<|endoftext|>"]
# fixture.hpp has the same.
TOKENS = [26, 7, 4, 11, 0, 14]


def write_vocabulary(tokens: Path, merges: Path) -> None:
    tokens.write_text(json.dumps({text: token for token, text in enumerate(LETTERS)}) + "\n")
    merges.write_text("#version: 0.2\n")


def write_logits(folder: Path, rows: list[list[float]], name: str = "logits.txt") -> None:
    """A line for each of TOKENS."""
    lines = (" ".join(f"{logit:.6f}" for logit in row) + "\n" for row in rows)
    (folder / name).write_text("".join(lines))
