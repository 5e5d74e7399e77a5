"""Compares our logits at each precision with those of transformers at f32.

The text is cut into consecutive windows of 1,024 tokens from its start. Exits with 1 if a precision
misses one of its gates.
"""

import argparse
import json
import os
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
import transformers
from agreement import GATES, Agreement
from numpy.typing import NDArray
from project import MODEL_OWNERS, print_table, real_model, report_progress, run_program

WINDOW = 1024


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
    parser.add_argument("--models", nargs="+", choices=MODEL_OWNERS, default=["gpt2", "distilgpt2"])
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
