"""Holds the Python package to transformers, minicons and lm-evaluation-harness, on GPT-2 124M.

Exits with 1 if a figure is out of its bounds. The last three parts are timings, which need a quiet
machine.
"""

import argparse
import functools
import json
import math
import os
import random
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import libgpt2
import numpy as np
from project import BUILD, print_table, real_model, report_progress
from published import LAMBADA_ACCURACY, LAMBADA_PERPLEXITY

TEXTS = [
    "The horse raced past the barn fell.",
    "The keys to the cabinet are on the table, aren't they?",
    "If you were to journey to the North of England, you would come to a valley that is surrounded "
    "by moors as high as mountains.",
    "In 1998, about 3,400 unenthusiastic paleontologists wrote to Dr. Okonkwo-Smythe.",
]


@dataclass(frozen=True)
class Figure:
    name: str
    value: float
    least: float = -math.inf
    most: float = math.inf

    def passed(self) -> bool:
        return self.least <= self.value <= self.most

    def cells(self) -> list[str]:
        bounds = [f"{word} {n:.5g}" for word, n in [("from", self.least), ("up to", self.most)]]
        bound = " ".join(text for text in bounds if "inf" not in text)
        verdict = "passed" if self.passed() else "FAILED"
        return [self.name, f"{self.value:.5g}", f"{verdict}, {bound}" if bound else "none"]


@functools.cache
def engine() -> libgpt2.Engine:
    return libgpt2.Engine(real_model("gpt2"))


@functools.cache
def minicons() -> Any:
    """Its `model` and `tokenizer` are transformers' own, at f32."""
    import torch
    from minicons.scorer import IncrementalLMScorer

    torch.set_num_threads(engine().plan.threads)
    torch.set_grad_enabled(False)
    return IncrementalLMScorer(str(real_model("gpt2")), dtype=torch.float32)


def seconds_of(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def states(_: argparse.Namespace) -> Iterator[Figure]:
    import torch

    entropy_errors, state_errors = [], []
    for scores in engine().score(TEXTS, bos=True, entropy=True, hidden_layers=range(13)):
        output = minicons().model(torch.tensor([scores.tokens.tolist()]), output_hidden_states=True)
        logprobs = output.logits[0, :-1].double().log_softmax(1)
        bits = -(logprobs.exp() * logprobs).sum(1).numpy() / math.log(2)
        assert scores.entropies is not None
        entropy_errors.append(np.abs(scores.entropies[1:] - bits).max())
        for layer, tensor in enumerate(output.hidden_states):
            theirs = tensor[0].numpy()
            distance = np.linalg.norm(scores.hidden[layer] - theirs, axis=1)
            state_errors.append((distance / np.linalg.norm(theirs, axis=1)).max())
    yield Figure("entropy: largest error, bits", np.max(entropy_errors), most=0.001)
    yield Figure("a token's hidden state: largest relative error", np.max(state_errors), most=0.001)


def words(_: argparse.Namespace) -> Iterator[Figure]:
    errors = []
    for text in TEXTS:
        ours = engine().score(text, bos=True).words
        (theirs,) = minicons().word_score_tokenized(
            text, str.split, bos_token=True, surprisal=True, base_two=True
        )
        for word, (spelling, bits) in zip(ours, theirs, strict=True):
            errors.append(abs(word.surprisal_bits - bits) if word.word == spelling else math.inf)
    yield Figure(
        f"{len(errors)} words against minicons: largest error, bits", np.max(errors), most=0.001
    )


def lambada(arguments: argparse.Namespace) -> Iterator[Figure]:
    import lm_eval
    import lm_eval.tasks
    import yaml
    from libgpt2.lm_eval import GPT2LM

    file = Path(os.getenv("GPT2_TEST_DATA", ""), "text/lambada_test.jsonl")
    if not file.is_file():
        sys.exit("error: set GPT2_TEST_DATA to a folder that holds text/lambada_test.jsonl")
    # The harness's own task, on our copy of its data.
    definition = Path(lm_eval.tasks.__file__).parent / "lambada/lambada_openai.yaml"
    task = yaml.safe_load(definition.read_text()) | {
        "dataset_path": "json",
        "dataset_name": None,
        "dataset_kwargs": {"data_files": {"test": str(file)}},
    }

    def evaluate(model: object) -> tuple[float, float]:
        results = lm_eval.simple_evaluate(
            model,
            tasks=[dict(task)],
            task_manager=lm_eval.tasks.TaskManager(include_defaults=False),
            limit=arguments.passages,
            bootstrap_iters=0,
        )["results"]["lambada_openai"]
        return results["acc,none"], results["perplexity,none"]

    accuracy, perplexity = evaluate(GPT2LM(engine()))
    name, expected = "LAMBADA", (LAMBADA_ACCURACY, LAMBADA_PERPLEXITY)
    if arguments.passages:
        name, expected = f"LAMBADA's first {arguments.passages}", evaluate(their_model())
    # To the digits that are published.
    yield Figure(f"{name}: accuracy", accuracy, expected[0] - 5e-5, expected[0] + 5e-5)
    yield Figure(f"{name}: perplexity", perplexity, expected[1] - 5e-3, expected[1] + 5e-3)


def their_model(**options: object) -> Any:
    from lm_eval.models.huggingface import HFLM

    return HFLM(minicons().model, tokenizer=minicons().tokenizer, **options)


def requests(_: argparse.Namespace) -> Iterator[Figure]:
    """Each kind of the harness's requests, in a context so short that texts must be cut."""
    from libgpt2.lm_eval import GPT2LM
    from lm_eval.api.instance import Instance

    models = GPT2LM(real_model("gpt2"), max_length=16), their_model(max_length=16)

    def answers(kind: str, *cases: tuple[object, ...]) -> list[Any]:
        instances = [Instance(kind, {}, case, number) for number, case in enumerate(cases)]
        return [getattr(model, kind)(instances, disable_tqdm=True) for model in models]

    pairs = [("", "Hello"), ("The sky is ", "blue"), ("The cab", "inet is"), (TEXTS[2], " The end")]
    errors = [
        np.abs(np.subtract(*answers("loglikelihood", *pairs), dtype=float)).max(),
        np.abs(np.subtract(*answers("loglikelihood_rolling", (TEXTS[0],), (TEXTS[2],)))).max(),
    ]
    yield Figure("the harness's log-likelihoods: largest error", np.max(errors), most=0.001)
    cases = [
        (text, {"until": ["\n\n", " the"], "max_gen_toks": 6}) for text in ("The dog", TEXTS[2])
    ]
    differing = sum(a != b for a, b in zip(*answers("generate_until", *cases), strict=True))
    yield Figure("the harness's generations that differ", differing, most=0)


def generation(arguments: argparse.Namespace) -> Iterator[Figure]:
    """At int8, where a token is quickest, and so Python's share is largest."""
    folder, prompt, tokens = real_model("gpt2"), "The old map", 256
    controls: libgpt2.Controls = {"seed": 3, "max_tokens": tokens, "ignore_eos": True}
    command = [str(BUILD / "bin/generate"), "--model", str(folder), "--prompt", prompt]
    command += f"--device cpu --json --seed 3 --max-tokens {tokens} --ignore-eos".split()
    model = libgpt2.Model(folder, precision="int8")

    def rate_of(way: str) -> float:
        if way == "the program":
            report = subprocess.run(command, capture_output=True, text=True, check=True).stderr
            return float(re.findall(r"([\d.]+) tokens/s", report)[-1])
        # A new engine has learned no drafts from the last round's text.
        ours = libgpt2.Engine(model)
        if way == "`generate`":
            return tokens / seconds_of(lambda: ours.generate(prompt, **controls))
        return tokens / seconds_of(lambda: list(ours.stream(prompt, **controls)))

    # The program runs between the two, so that both are compared with a run next to theirs.
    ways = ["`generate`", "the program", "`stream`"]
    rounds = [{way: rate_of(way) for way in ways} for _ in range(arguments.rounds)]
    for way in ways:
        report_progress(f"{way}: {', '.join(f'{rates[way]:.0f}' for rates in rounds)} tokens/s")
    for way in ways[::2]:
        share = statistics.median(rates[way] / rates["the program"] for rates in rounds)
        yield Figure(f"{way}: share of the program's speed", share, 0.97)


def minimal_pairs(count: int) -> list[str]:
    """Agreement across a modifier, in the manner of BLiMP. No sentence comes twice."""
    nouns = ["author", "pilot", "surgeon", "farmer", "senator", "dancer", "teacher", "banker"]
    links = ["near the", "behind the", "that praised the", "who had never met the"]
    ends = ["late.", "very tired today.", "waiting outside the old station.", "not amused."]
    sentences = [
        (f"The {subject} {link} {other}s is {end}", f"The {subject} {link} {other}s are {end}")
        for subject in nouns
        for other in nouns
        for link in links
        for end in ends
    ]
    return [text for pair in random.Random(1).sample(sentences, count) for text in pair]


def pairs(arguments: argparse.Namespace) -> Iterator[Figure]:
    texts = minimal_pairs(arguments.pairs)

    def theirs(part: list[str], size: int) -> None:
        for start in range(0, len(part), size):
            minicons().sequence_score(part[start : start + size], bos_token=True)

    theirs(texts[:8], 8)
    sizes = [8, 16, 32, 64, 128]
    best = min(sizes, key=lambda size: seconds_of(lambda: theirs(texts[:128], size)))
    their_seconds = seconds_of(lambda: theirs(texts, best))
    our_seconds = seconds_of(lambda: engine().score(texts, bos=True))
    yield Figure(f"{arguments.pairs} pairs: minicons at batch {best}, s", their_seconds)
    yield Figure(f"{arguments.pairs} pairs: ours, s", our_seconds)
    yield Figure("times as fast as minicons", their_seconds / our_seconds, 2)


def start(arguments: argparse.Namespace) -> Iterator[Figure]:
    folder = json.dumps(str(real_model("gpt2")))
    scripts = {
        "ours": f"import libgpt2\nlibgpt2.Engine({folder}).score('The cat sat.')",
        "transformers": f"""import torch, transformers
model = transformers.AutoModelForCausalLM.from_pretrained({folder})
tokenizer = transformers.AutoTokenizer.from_pretrained({folder})
with torch.inference_mode():
    model(**tokenizer('The cat sat.', return_tensors='pt')).logits.log_softmax(2)""",
    }
    medians = {}
    for name, script in scripts.items():
        timed = f"from time import perf_counter as now\nt = now()\n{script}\nprint(now() - t)"
        # The first run is shown apart. It may compile bytecode and read the disk, and in a virtual
        # machine it may wait for the host to provide memory.
        first, *others = (
            float(subprocess.check_output([sys.executable, "-c", timed], stderr=subprocess.PIPE))
            for _ in range(arguments.rounds + 1)
        )
        medians[name] = statistics.median(others)
        yield Figure(f"from import to a first score: {name}, first run, s", first)
        yield Figure(f"from import to a first score: {name}, later runs, s", medians[name])
    yield Figure("share of transformers' time", medians["ours"] / medians["transformers"], most=0.1)


PARTS = {
    part.__name__: part for part in (states, words, requests, lambada, generation, pairs, start)
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)} (default: all)")
    parser.add_argument(
        "--passages", type=int, help="only so many of LAMBADA, held to the harness's own model"
    )
    parser.add_argument("--pairs", type=int, default=1000, help="at most 1024 (default: 1000)")
    parser.add_argument("--rounds", type=int, default=5, help="for a median (default: 5)")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - PARTS.keys():
        parser.error(f"there is no part {unknown.pop()}")
    # The model and the data are local files.
    os.environ["HF_HUB_OFFLINE"] = "1"
    figures: list[Figure] = []
    for name in arguments.parts or PARTS:
        report_progress(name)
        for figure in PARTS[name](arguments):
            report_progress("  " + ": ".join(figure.cells()[:2]))
            figures.append(figure)
    print_table([["figure", "value", "bound"], *(figure.cells() for figure in figures)])
    return 0 if all(figure.passed() for figure in figures) else 1


if __name__ == "__main__":
    sys.exit(main())
