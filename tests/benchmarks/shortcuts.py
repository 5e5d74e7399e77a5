"""Checks on real GPT-2 that drafts and the bound on the head change no token.

The same requests, with mixed controls, run with neither, with each and with both.
Exits with 1 if any text differs.
"""

import argparse
import json
import random
import sys

from project import real_model, report_progress, run_program
from workloads import PROMPTS

TOKENS = 250
# Log-probabilities need every logit, so they take the whole head.
RUNS = {
    "neither": ("--batch-size", 48, "--no-draft", "--logprobs", 0),
    "the bound": ("--batch-size", 4, "--no-draft"),
    "drafts": ("--batch-size", 8, "--logprobs", 0),
    "both": ("--batch-size", 2),
}


def request(seed: int) -> dict[str, object]:
    numbers = random.Random(seed)
    controls: dict[str, list[object]] = {
        "temperature": [0, 0.5, 1.2],
        "top_k": [1, 5, 100],
        "top_p": [0.9],
        "min_p": [0.05],
        "repetition_penalty": [0.9, 1.2],
        "no_repeat_ngram": [3],
        "ban": [["the", "and"]],
        "logit_bias": [{str(numbers.randrange(50000)): numbers.uniform(-9, 9) for _ in range(40)}],
        "regex": ["[a-z ,.]+"],
    }
    chosen = {key: numbers.choice(some) for key, some in controls.items() if numbers.random() < 0.2}
    return {"prompt": numbers.choice(PROMPTS), "seed": seed, **chosen}


def main() -> int:
    parser = argparse.ArgumentParser(prog="./run shortcuts", description=__doc__)
    parser.add_argument("--tokens", type=int, default=100_000, help="by default 100,000")
    requests = [request(seed) for seed in range(-(-parser.parse_args().tokens // TOKENS))]
    lines = "".join(f"{json.dumps(line)}\n" for line in requests)
    flags = ("--model", real_model("gpt2"), "--device", "cpu", "--input", "-", "--json")
    lengths = ("--min-tokens", TOKENS, "--max-tokens", TOKENS, "--context", TOKENS + 20)

    texts = {}
    for name, own in RUNS.items():
        report_progress(f"running with {name}")
        output = run_program("generate", *flags, *lengths, *own, stdin=lines)
        texts[name] = [json.loads(line)["tokens"] for line in output.splitlines()]
        same = sum(ours == plain for ours, plain in zip(texts[name], texts["neither"], strict=True))
        tokens = sum(map(len, texts[name]))
        print(f"{name}: {tokens:,} tokens, {same} of {len(requests)} texts the same")
    return int(any(text != texts["neither"] for text in texts.values()))


if __name__ == "__main__":
    sys.exit(main())
