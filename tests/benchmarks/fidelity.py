"""Compares our logits at each precision with those of transformers at f32.

The text is cut into consecutive windows of 1,024 tokens from its start. Exits with 1 if a precision
misses one of its gates.
"""

import argparse
import json
import math
import os
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
import transformers
from numpy.typing import NDArray
from project import MODEL_OWNERS, print_table, real_model, report_progress, run_program

WINDOW = 1024


@dataclass(frozen=True)
class Gate:
    least_same_top: float
    most_kl: float
    most_perplexity_change: float


GATES = {
    "f32": Gate(0.999, 1e-6, 0.0001),
    "f16": Gate(0.99, 1e-4, 0.001),
    "int8": Gate(0.96, 0.003, 0.005),
}


def log_softmax(logits: NDArray[np.float32]) -> NDArray[np.float64]:
    shifted: NDArray[np.float64] = logits.astype(np.float64) - logits.max()
    return shifted - math.log(np.exp(shifted).sum())


@dataclass
class Agreement:
    """Sums over all the windows so far."""

    positions: int = 0
    same_top: int = 0
    kl: float = 0
    scored: int = 0
    our_logprob: float = 0
    their_logprob: float = 0

    def add(
        self, tokens: list[int], ours: NDArray[np.float32], theirs: NDArray[np.float32]
    ) -> None:
        # A row at a time stays in the cache.
        for target, our_row, their_row in zip([*tokens[1:], None], ours, theirs, strict=True):
            our_logprobs, their_logprobs = log_softmax(our_row), log_softmax(their_row)
            self.positions += 1
            self.same_top += int(our_row.argmax() == their_row.argmax())
            self.kl += (np.exp(their_logprobs) * (their_logprobs - our_logprobs)).sum()
            if target is not None:
                self.scored += 1
                self.our_logprob += our_logprobs[target]
                self.their_logprob += their_logprobs[target]

    def judge(self, gate: Gate) -> tuple[list[str], bool]:
        """The figures as table cells, and whether they pass. NaN does not."""
        same_top = self.same_top / self.positions
        kl = self.kl / self.positions
        ours = math.exp(-self.our_logprob / self.scored)
        theirs = math.exp(-self.their_logprob / self.scored)
        change = ours / theirs - 1
        passed = (
            same_top >= gate.least_same_top
            and kl <= gate.most_kl
            and abs(change) <= gate.most_perplexity_change
        )
        cells = [
            f"{same_top:.2%} (>= {gate.least_same_top:.1%})",
            f"{kl:.2e} (<= {gate.most_kl:.0e})",
            f"{ours:.4f}",
            f"{theirs:.4f}",
            f"{change:+.4%} (within {gate.most_perplexity_change:.2%})",
        ]
        return cells, passed


def read_windows(folder: Path, text: Path, count: int) -> list[list[int]]:
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    tokens = tokenizer(text.read_text(encoding="utf-8-sig"), verbose=False).input_ids
    if len(tokens) < count * WINDOW:
        sys.exit(f"error: {text} has {len(tokens) // WINDOW} full windows; lower --windows")
    return [tokens[start : start + WINDOW] for start in range(0, count * WINDOW, WINDOW)]


def our_logits(folder: Path, precision: str, tokens: list[int]) -> NDArray[np.float32]:
    with tempfile.TemporaryDirectory() as scratch:
        file = Path(scratch) / "logits.npy"
        flags = ["--model", folder, "--precision", precision, "--input", "-", "--logits", file]
        run_program("score", *flags, stdin=json.dumps({"tokens": tokens}))
        logits: NDArray[np.float32] = np.load(file)
        return logits


def measure(name: str, text: Path, windows: int, precisions: list[str]) -> dict[str, Agreement]:
    folder = real_model(name)
    model = transformers.GPT2LMHeadModel.from_pretrained(folder, dtype=torch.float32)
    agreements = {precision: Agreement() for precision in precisions}
    for number, tokens in enumerate(read_windows(folder, text, windows), start=1):
        report_progress(f"{name}: window {number} of {windows}")
        with torch.inference_mode():
            theirs = model(torch.tensor([tokens]), use_cache=False).logits[0].numpy()
        for precision, agreement in agreements.items():
            agreement.add(tokens, our_logits(folder, precision, tokens), theirs)
    return agreements


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./run fidelity", description=__doc__)
    parser.add_argument(
        "--text", type=Path, help="in UTF-8; by default $GPT2_TEST_DATA/text/wiki.test.raw"
    )
    parser.add_argument("--windows", type=int, default=16, help="by default 16")
    parser.add_argument("--models", nargs="+", choices=MODEL_OWNERS, default=list(MODEL_OWNERS))
    parser.add_argument("--precisions", nargs="+", choices=GATES, default=list(GATES))
    arguments = parser.parse_args()
    if arguments.text is None:
        arguments.text = Path(os.getenv("GPT2_TEST_DATA", "")) / "text" / "wiki.test.raw"
    if not arguments.text.is_file():
        parser.error(f"{arguments.text} is missing; give --text FILE, or set GPT2_TEST_DATA")
    if arguments.windows < 1:
        parser.error("--windows must be at least 1")
    return arguments


def main() -> int:
    arguments = parse_arguments()
    transformers.logging.disable_progress_bar()
    figures = ["same top token", "mean KL", "perplexity", "transformers'", "change"]
    rows = [["model", "precision", *figures, "gates"]]
    all_passed = True
    for name in arguments.models:
        agreements = measure(name, arguments.text, arguments.windows, arguments.precisions)
        for precision, agreement in agreements.items():
            cells, passed = agreement.judge(GATES[precision])
            rows.append([name, precision, *cells, "passed" if passed else "FAILED"])
            all_passed &= passed
    print(
        f"{arguments.windows} x {WINDOW} tokens of {arguments.text.name}, "
        f"against transformers {transformers.__version__} at f32\n"
    )
    print_table(rows)
    return 0 if all_passed else 1


if __name__ == "__main__":
    sys.exit(main())
