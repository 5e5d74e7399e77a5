"""Checks GPT-2's scores against published figures, through the score program.

LAMBADA's accuracy and perplexity are held to lm-evaluation-harness's, and WikiText-2's perplexity
to that of transformers on the same windows. Exits with 1 if a figure is out of its bounds.
"""

import argparse
import json
import math
import os
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from project import print_table, real_model, report_progress, run_program

LAMBADA_ACCURACY = 0.3256
LAMBADA_PERPLEXITY = 40.06
CONTEXT = 1024


@dataclass(frozen=True)
class Figure:
    name: str
    ours: float
    theirs: float
    tolerance: float | None

    def passed(self) -> bool:
        return self.tolerance is None or abs(self.ours - self.theirs) <= self.tolerance

    def cells(self) -> list[str]:
        verdict = "passed" if self.passed() else "FAILED"
        gate = "none" if self.tolerance is None else f"{verdict}, within {self.tolerance:.2g}"
        return [self.name, f"{self.ours:.4f}", f"{self.theirs:.4f}", gate]


def score(flags: list[object], stdin: str = "") -> list[Any]:
    output = run_program("score", "--model", real_model("gpt2"), "--json", *flags, stdin=stdin)
    return [json.loads(line) for line in output.split("\n") if line]


def lambada(file: Path, precision: str, flags: list[object]) -> list[Figure]:
    report_progress(f"LAMBADA at {precision}")
    requests = []
    with file.open(encoding="utf-8") as lines:
        for line in lines:
            context, space, word = json.loads(line)["text"].rpartition(" ")
            requests.append(json.dumps({"context": context, "continuation": space + word}))
    results = score([*flags, "--precision", precision, "--input", "-"], "\n".join(requests))
    accuracy = sum(result["greedy"] for result in results) / len(requests)
    # For each word, not each token.
    perplexity = math.exp(-sum(result["logprob"] for result in results) / len(requests))
    name, exact = f"LAMBADA, {len(requests)} passages, {precision}", precision == "f32"
    return [
        Figure(f"{name}: accuracy", accuracy, LAMBADA_ACCURACY, 0.001 if exact else 0.01),
        Figure(f"{name}: perplexity", perplexity, LAMBADA_PERPLEXITY, 0.1 if exact else None),
    ]


def transformers_perplexity(text: str, stride: int) -> float:
    import torch
    import transformers

    transformers.logging.disable_progress_bar()
    folder = real_model("gpt2")
    model = transformers.GPT2LMHeadModel.from_pretrained(folder, dtype=torch.float32)
    tokens = transformers.AutoTokenizer.from_pretrained(folder)(text, verbose=False).input_ids
    logprob, start, scored_to = 0.0, 0, 1
    while scored_to < len(tokens):
        end = min(start + CONTEXT, len(tokens))
        window, count = torch.tensor([tokens[start:end]]), end - scored_to
        with torch.inference_mode():
            logits = model(window[:, :-1], logits_to_keep=count, use_cache=False).logits[0]
        logprob += float(logits.log_softmax(1)[range(count), window[0, -count:]].double().sum())
        start, scored_to = start + stride, end
    return math.exp(-logprob / (len(tokens) - 1))


def wikitext(file: Path, lines: int | None, stride: int, flags: list[object]) -> Figure:
    report_progress("WikiText-2 at f32")
    text = "".join(file.read_text(encoding="utf-8").splitlines(keepends=True)[:lines])
    # So that how a file's last line end is read plays no part.
    text = text.rstrip()
    with tempfile.TemporaryDirectory() as scratch:
        part = Path(scratch) / file.name
        part.write_text(text, encoding="utf-8")
        (ours,) = score([*flags, "--file", part, "--stride", stride])
    report_progress("WikiText-2 with transformers")
    theirs = transformers_perplexity(text, stride)
    name = f"WikiText-2, {len(ours['tokens'])} tokens, stride {stride}: perplexity"
    return Figure(name, ours["perplexity"], theirs, theirs * 0.0001)


def main() -> int:
    parser = argparse.ArgumentParser(prog="./run published", description=__doc__)
    parser.add_argument("--only", choices=["lambada", "wikitext"])
    parser.add_argument("--lines", type=int, help="of WikiText-2; by default all")
    parser.add_argument("--stride", type=int, default=512, help="by default 512")
    parser.add_argument("--threads", type=int, help="by default the program's own choice")
    arguments = parser.parse_args()
    if not 0 < arguments.stride < CONTEXT:
        parser.error(f"--stride must be from 1 to {CONTEXT - 1}")
    texts = Path(os.getenv("GPT2_TEST_DATA", "")) / "text"
    passages, wiki = texts / "lambada_test.jsonl", texts / "wiki.test.raw"
    if not (passages.is_file() and wiki.is_file()):
        parser.error(f"{passages} or {wiki} is missing; set GPT2_TEST_DATA")

    flags: list[object] = ["--threads", arguments.threads] if arguments.threads else []
    figures: list[Figure] = []
    if arguments.only != "wikitext":
        figures += lambada(passages, "f32", flags) + lambada(passages, "int8", flags)
    if arguments.only != "lambada":
        figures.append(wikitext(wiki, arguments.lines, arguments.stride, flags))
    print_table([["figure", "ours", "expected", "gate"], *(figure.cells() for figure in figures)])
    return 0 if all(figure.passed() for figure in figures) else 1


if __name__ == "__main__":
    sys.exit(main())
