"""The work that every engine is timed on."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Workload:
    title: str
    bench_figure: str  # Which of the rates that our bench program gives is this one.
    prompt_tokens: int
    tokens: int  # Generated for each request. With 0, it is the prompt that is timed.
    batch_size: int = 1


# One way to set an engine up for a workload. Each call is a round, and gives tokens a second.
Contender = Callable[[], float]

# bench generates after a prompt of one token, and its late run ends where the context does.
WORKLOADS = {
    "generation": Workload("generation, 128 tokens", "generation", prompt_tokens=1, tokens=128),
    "prompt": Workload("512-token prompt", "prompt", prompt_tokens=512, tokens=0),
    "late": Workload("generation at 896-1,023", "late_generation", prompt_tokens=896, tokens=128),
    "batch": Workload(
        "generation, batch 16", "generation", prompt_tokens=1, tokens=128, batch_size=16
    ),
}
