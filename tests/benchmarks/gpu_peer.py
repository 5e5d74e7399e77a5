"""Times transformers at f16 for gpu_check.py, and prints tokens a second as one JSON object.

usage: gpu_peer.py MODEL_FOLDER DEVICE TOKENS eager|graphs

The device cpu is for rehearsals: it runs the step that a card would replay from a graph.
"""

import inspect
import json
import statistics
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import transformers

BATCH_SIZES = (1, 8, 32)


def median_seconds(work: Callable[[], torch.Tensor]) -> float:
    def seconds() -> float:
        start = time.perf_counter()
        work().tolist()  # Reading the result waits for the card.
        return time.perf_counter() - start

    seconds()
    return statistics.median(seconds() for _ in range(3))


def eager(model: Any, prompt: torch.Tensor, tokens: int) -> float:
    """As in our own figures, the first token and so the prompt are left out."""
    generate = partial(
        model.generate,
        prompt,
        attention_mask=torch.ones_like(prompt),
        do_sample=False,
        pad_token_id=0,
    )
    first, whole = (
        median_seconds(partial(generate, min_new_tokens=count, max_new_tokens=count))
        for count in (1, 1 + tokens)
    )
    return len(prompt) * tokens / (whole - first)


def with_graphs(model: Any, prompt: torch.Tensor, tokens: int) -> float:
    """A greedy step on a static KV cache, recorded once, with no work on the host between steps.

    A step attends over the whole cache, so the prompt only has to make that longer.
    """
    length = prompt.shape[1] + tokens
    cache = transformers.StaticCache(config=model.config, max_cache_len=length)
    latest = prompt[:, :1].clone()
    position = torch.zeros(1, dtype=torch.long, device=prompt.device)
    places = torch.arange(length, device=prompt.device)
    wants_position = "cache_position" in inspect.signature(model.forward).parameters
    extra = {"cache_position": position} if wants_position else {}

    def step() -> None:
        mask = (places <= position).view(1, 1, 1, -1)
        output = model(latest, cache, attention_mask=mask, position_ids=position[None], **extra)
        latest.copy_(output.logits.argmax(dim=-1))
        position.add_(1)

    def run(advance: Callable[[], None]) -> torch.Tensor:
        cache.reset()
        position.zero_()
        for _ in range(tokens):
            advance()
        return latest

    step()  # It allocates the cache.
    if not prompt.is_cuda:
        return len(prompt) * tokens / median_seconds(partial(run, step))
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        step()
    return len(prompt) * tokens / median_seconds(partial(run, graph.replay))


def main() -> None:
    folder, device, tokens, mode = sys.argv[1], sys.argv[2], int(sys.argv[3]), sys.argv[4]
    model = transformers.GPT2LMHeadModel.from_pretrained(folder).to(device, torch.float16).eval()
    zeros = partial(torch.zeros, dtype=torch.long, device=device)
    decode = with_graphs if mode == "graphs" else eager
    with torch.no_grad():
        rates = {f"batch {size}": decode(model, zeros((size, 1)), tokens) for size in BATCH_SIZES}
        context = model.config.n_positions
        rates["full context"] = decode(model, zeros((1, context - tokens - 1)), tokens)
        if mode == "eager":
            prompt = zeros((1, context))
            rates["prompt"] = context / median_seconds(
                lambda: model(prompt, logits_to_keep=1).logits.argmax(dim=-1)
            )
    print(json.dumps({"version": transformers.__version__, "rates": rates}))


if __name__ == "__main__":
    main()
