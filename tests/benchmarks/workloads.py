"""The work that every engine is timed on."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Workload:
    title: str
    prompt_tokens: int
    tokens: int  # Generated for each request. With 0, it is the prompt that is timed.
    batch_size: int = 1


# One way to set an engine up for a workload. Each call is a round, and gives tokens a second.
Contender = Callable[[], float]

WORKLOADS = {
    "generation": Workload("generation, 128 tokens", prompt_tokens=8, tokens=128),
    "prompt": Workload("512-token prompt", prompt_tokens=512, tokens=0),
    "late": Workload("generation at 896-1,023", prompt_tokens=896, tokens=128),
    "batch": Workload("generation, batch 16", prompt_tokens=8, tokens=128, batch_size=16),
}
