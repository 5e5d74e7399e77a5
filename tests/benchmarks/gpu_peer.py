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


def median_rate(tokens: int, work: Callable[[], torch.Tensor]) -> float:
    def rate() -> float:
        start = time.perf_counter()
        work().tolist()  # Reading the result waits for the card.
        return tokens / (time.perf_counter() - start)

    rate()
    return statistics.median(rate() for _ in range(3))


def eager(model: Any, prompt: torch.Tensor, tokens: int) -> float:
    generate = partial(
        model.generate,
        prompt,
        attention_mask=torch.ones_like(prompt),
        do_sample=False,
        min_new_tokens=tokens,
        max_new_tokens=tokens,
        pad_token_id=0,
    )
    return median_rate(len(prompt) * tokens, generate)


def with_graphs(model: Any, prompt: torch.Tensor, tokens: int) -> float:
    """A greedy step on a static KV cache, recorded once, with no work on the host between steps."""
    cache = transformers.StaticCache(config=model.config, max_cache_len=tokens)
    latest = prompt.clone()
    position = torch.zeros(1, dtype=torch.long, device=prompt.device)
    places = torch.arange(tokens, device=prompt.device)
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
        return median_rate(len(prompt) * tokens, partial(run, step))
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        step()
    return median_rate(len(prompt) * tokens, partial(run, graph.replay))


def main() -> None:
    folder, device, tokens, mode = sys.argv[1], sys.argv[2], int(sys.argv[3]), sys.argv[4]
    model = transformers.GPT2LMHeadModel.from_pretrained(folder).to(device, torch.float16).eval()
    zeros = partial(torch.zeros, dtype=torch.long, device=device)
    decode = with_graphs if mode == "graphs" else eager
    with torch.no_grad():
        rates = {f"batch {size}": decode(model, zeros((size, 1)), tokens) for size in BATCH_SIZES}
        if mode == "eager":
            context = model.config.n_positions
            prompt = zeros((1, context))
            rates["prompt"] = median_rate(
                context, lambda: model(prompt, logits_to_keep=1).logits.argmax(dim=-1)
            )
    print(json.dumps({"version": transformers.__version__, "rates": rates}))


if __name__ == "__main__":
    main()
