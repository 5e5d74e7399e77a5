"""Records what transformers and wordsprobability answer, for the tests in this folder.

With torch, transformers, pandas and wordsprobability 0.17 installed:

    python tests/sampling/make_controls_fixtures.py models/openai-community/gpt2 $GPT2_TEST_DATA
"""

import argparse
import importlib
import json
import math
import random
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch
from transformers import AutoTokenizer, GPT2Config, GPT2LMHeadModel

FIXTURES = Path(__file__).parent / "fixtures"

VOCABULARY = 300
END_OF_TEXT = VOCABULARY - 1
PROMPT = [7, 8, 9, 7, 10, 11, 7, 8, 12, 7, 8]
BIAS = {7: 1.5, 10: -math.inf, 11: -0.75, 40: 3.0}
OFF = {
    "temperature": 1.0,
    "top_k": 0,
    "top_p": 1.0,
    "min_p": 0.0,
    "repetition_penalty": 1.0,
    "no_repeat_ngram_size": 0,
    "min_new_tokens": 0,
    "biased": 0,
}
PENALTIES = {"repetition_penalty": 1.3, "no_repeat_ngram_size": 3, "min_new_tokens": 1, "biased": 1}
CASES: list[dict[str, float]] = [
    {},
    {"temperature": 0.6},
    {"top_k": 1},
    {"top_k": 12},
    {"top_k": 256},
    {"top_k": 271},
    {"top_p": 0.05},
    {"top_p": 0.8},
    {"min_p": 0.04},
    {"top_k": 40, "repetition_penalty": 1.3},
    {"top_k": 40, "repetition_penalty": 0.7},
    {"top_k": 40, "no_repeat_ngram_size": 1},
    {"top_k": 40, "no_repeat_ngram_size": 2},
    {"top_k": 40, "no_repeat_ngram_size": 3},
    {"top_k": 40, "min_new_tokens": 1},
    {"top_k": 40, "biased": 1},
    {"temperature": 0.8, "top_k": 40, "top_p": 0.9, "min_p": 0.02, **PENALTIES},
    {"temperature": 5.0, "top_k": 271, "top_p": 0.7, "min_p": 0.1, **PENALTIES},
    {"temperature": 1.5, "top_p": 0.9, "min_p": 0.05, **PENALTIES},
]

SENTENCES = [
    "The horse raced past the barn fell.",
    "Unquestionably, the lighthouse keeper's daughter (aged 9) didn't mind.",
    "She ordered crème brûlée",
]
LAMBADA_PASSAGES = 24
WIKITEXT_TOKENS, WIKITEXT_CONTEXT, WIKITEXT_STRIDE = 700, 256, 160


def line(values: Iterable[float]) -> str:
    return " ".join(f"{value:.7g}" for value in values) + "\n"


def record_sampling() -> str:
    """The logits, then two lines a case: its settings, and each token's probability."""
    # Quarters, so that many tie. The tokens that the penalties act on are among the likeliest.
    draw = random.Random(1)
    logits = [round(draw.gauss(-4, 1.5) * 4) / 4 for _ in range(VOCABULARY)]
    logits[7:13] = [-0.5, 1.25, 2, 0.5, -1, 1]
    logits[END_OF_TEXT] = 1.5

    # Ties go to the lower token with us, where transformers leaves them to chance or keeps all.
    untied = torch.tensor(logits) - 1e-6 * torch.arange(VOCABULARY)
    config = GPT2Config(n_layer=1, n_head=1, n_embd=2, vocab_size=VOCABULARY)
    config.bos_token_id = config.eos_token_id = END_OF_TEXT
    model: Any = GPT2LMHeadModel(config)
    model.lm_head.register_forward_hook(lambda _, __, output: untied.expand(output.shape))

    text = line(logits)
    for case in CASES:
        settings: dict[str, Any] = OFF | case
        text += line(settings.values())
        if settings.pop("biased"):
            settings["sequence_bias"] = [[[token], bias] for token, bias in BIAS.items()]
        output = model.generate(
            torch.tensor([PROMPT]),
            do_sample=True,
            max_new_tokens=1,
            output_scores=True,
            return_dict_in_generate=True,
            **settings,
        )
        probabilities = output.scores[0][0].double().softmax(0).tolist()
        text += line(float(f"{probability:.4g}") for probability in probabilities)
    return text


def record_words(folder: Path) -> str:
    """Two lines a sentence: itself, and each word's plain and corrected surprisal in bits."""
    package = importlib.import_module("wordsprobability.main")
    models = importlib.import_module("wordsprobability.models.bow_lm")
    models.EnglishGpt2Small.model_name = str(folder)
    words = package.get_surprisal_per_word("\n".join(SENTENCES), "gpt2-small", True)
    bits = words[["surprisal_buggy", "surprisal"]] / math.log(2)
    return "".join(
        f"{sentence}\n{line(bits.loc[index].to_numpy().flatten())}"
        for index, sentence in enumerate(SENTENCES)
    )


def score(model: GPT2LMHeadModel, tokens: list[int], count: int) -> tuple[float, bool]:
    """The log-probability of the last `count` tokens, and whether each is the likeliest."""
    with torch.inference_mode():
        logits = model(torch.tensor([tokens[:-1]]), logits_to_keep=count).logits[0].double()
    targets = torch.tensor(tokens[-count:])
    logprob = logits.log_softmax(1)[range(count), targets].sum()
    return float(logprob), bool((logits.argmax(1) == targets).all())


def record_benchmarks(folder: Path, data: Path) -> tuple[str, str]:
    model = GPT2LMHeadModel.from_pretrained(folder, dtype=torch.float32)
    tokenizer = AutoTokenizer.from_pretrained(folder)

    lambada = ""
    passages = (data / "text" / "lambada_test.jsonl").read_text(encoding="utf-8").split("\n")
    for passage in passages[:LAMBADA_PASSAGES]:
        text = json.loads(passage)["text"]
        tokens = tokenizer(text).input_ids
        count = len(tokens) - len(tokenizer(text[: text.rindex(" ")]).input_ids)
        lambada += line(score(model, tokens, count))

    text = (data / "text" / "wiki.test.raw").read_text(encoding="utf-8")
    tokens = tokenizer(text[: 10 * WIKITEXT_TOKENS], verbose=False).input_ids[:WIKITEXT_TOKENS]
    logprob, start, scored_to = 0.0, 0, 1
    while scored_to < len(tokens):
        end = min(start + WIKITEXT_CONTEXT, len(tokens))
        logprob += score(model, tokens[start:end], end - scored_to)[0]
        start, scored_to = start + WIKITEXT_STRIDE, end
    perplexity = math.exp(-logprob / (len(tokens) - 1))
    return lambada, line([WIKITEXT_TOKENS, WIKITEXT_CONTEXT, WIKITEXT_STRIDE, perplexity])


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("gpt2", type=Path)
    parser.add_argument("data", type=Path)
    arguments = parser.parse_args()
    (FIXTURES / "sampling.txt").write_text(record_sampling())
    lambada, wikitext = record_benchmarks(arguments.gpt2, arguments.data)
    (FIXTURES / "lambada.txt").write_text(lambada)
    (FIXTURES / "wikitext.txt").write_text(wikitext)
    (FIXTURES / "words.txt").write_text(record_words(arguments.gpt2), encoding="utf-8")


if __name__ == "__main__":
    main()
