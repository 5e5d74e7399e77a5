"""Does one job with one peer, and ends: no peer's threads spin during another's turn.

usage: worker.py PEER JOB, with the job's arguments on stdin and its result on stdout, as JSON.

A peer that runs the model is a file peer_NAME.py with:
  VERSION, DETAILS   for the report
  MODES              each way to store the weights, with its precision; f32 comes first
  SETTINGS           the ways to run a mode that may be its fastest, and more in BATCH_SETTINGS
  convert            writes the model in one mode
  Engine             as below, and with `look_up` or `score` if it is in those races
"""

import importlib
import json
import random
import resource
import shutil
import sys
import time
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path
from statistics import median
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray
from project import BUILD, peak_bytes
from workloads import Workload

VOCABULARY = 50257


class Engine(Protocol):
    def reserve(self, work: Workload) -> None:
        """Makes just enough room for the work."""

    def generate(self, texts: list[list[int]], count: int, on_step: Callable[[int], None]) -> None:
        """Continues texts of one length greedily. Each step reports the first text's token."""

    def logits(self, tokens: list[int]) -> NDArray[np.float32]:
        """For every position."""


def time_steps(engine: Engine, texts: list[list[int]], count: int) -> list[float]:
    """The seconds for each step. The first has the prompts."""
    times = [time.perf_counter()]
    engine.generate(texts, count, lambda _token: times.append(time.perf_counter()))
    if len(times) != count + 1:
        raise RuntimeError(f"it generated {len(times) - 1} tokens, not {count}")
    return [end - start for start, end in pairwise(times)]


def rate(engine: Engine, work: Workload, pilot: bool) -> float:
    """Tokens a second, after a warm-up that touches every weight."""
    numbers = random.Random(1)
    texts = [
        numbers.choices(range(VOCABULARY), k=work.prompt_tokens) for _ in range(work.batch_size)
    ]
    engine.reserve(work)
    if work.tokens == 0:
        # Outside a pilot it touches every buffer too.
        time_steps(engine, [texts[0][:1]] if pilot else texts, 1)
        return work.prompt_tokens / time_steps(engine, texts, 1)[0]
    # Here the prompt's step is the warm-up.
    steps = time_steps(engine, texts, work.tokens + 1)[1:]
    # A pilot is too short to absorb a stall.
    return work.batch_size / (median(steps) if pilot else sum(steps) / len(steps))


class Jobs:
    def __init__(self, name: str) -> None:
        self.peer: Any = importlib.import_module(f"peer_{name}")
        self.idle_bytes = peak_bytes(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
        self.store = BUILD / "peers" / f"{name}-{self.peer.VERSION}"

    def path(self, mode: str) -> Path:
        return self.store / mode.replace(",", "").replace(" ", "-")

    def open(self, mode: str, setting: str, threads: int) -> Any:
        return self.peer.Engine(self.path(mode), setting, threads)

    def prepare(self, folder: str) -> dict[str, object]:
        """Converts what is not yet in the store, and describes the peer."""
        peer = self.peer
        self.store.mkdir(parents=True, exist_ok=True)
        draft = self.store / "draft"
        for mode in peer.MODES:
            if not self.path(mode).exists():
                shutil.rmtree(draft, ignore_errors=True)
                draft.unlink(missing_ok=True)
                peer.convert(Path(folder), mode, draft)
                draft.rename(self.path(mode))
        if hasattr(peer, "build_first_token"):
            peer.build_first_token(self.store / "first_token")
        return {
            "version": f"{peer.VERSION} ({peer.DETAILS})",
            "store": str(self.store),
            "modes": peer.MODES,
            "files": {mode: str(self.path(mode)) for mode in peer.MODES},
            "settings": peer.SETTINGS,
            "batch_settings": peer.BATCH_SETTINGS,
        }

    def greedy(self, prompt: list[int], count: int, **how: Any) -> list[int]:
        engine: Engine = self.open(**how)
        engine.reserve(Workload("generation", len(prompt), count))
        tokens: list[int] = []
        engine.generate([prompt], count, tokens.append)
        return tokens

    def logits(self, windows: list[list[int]], files: list[str], **how: Any) -> None:
        engine: Engine = self.open(**how)
        engine.reserve(Workload("scoring", len(windows[0])))
        for tokens, file in zip(windows, files, strict=True):
            np.save(file, engine.logits(tokens))

    def time(self, works: list[dict[str, Any]], pilot: bool, **how: Any) -> dict[str, object]:
        engine = self.open(**how)
        rates = [rate(engine, Workload(**work), pilot) for work in works]
        return {"rates": rates, "idle_bytes": self.idle_bytes}

    def look_up(self, work: dict[str, Any], prompts: list[list[int]], **how: Any) -> float:
        """Tokens a second with prompt lookup, less the time of the prompts."""
        engine, sizes = self.open(**how), Workload(**work)
        drafts = int(how["setting"].split()[-1])
        engine.reserve(sizes)
        time_steps(engine, prompts[:1], 1)
        seconds = 0.0
        for prompt in prompts:
            seconds -= time_steps(engine, [prompt], 1)[0]
            start = time.perf_counter()
            tokens = engine.look_up(prompt, sizes.tokens + 1, drafts)
            seconds += time.perf_counter() - start
            if len(tokens) != sizes.tokens + 1:
                raise RuntimeError(f"it generated {len(tokens)} tokens, not {sizes.tokens + 1}")
        return len(prompts) * sizes.tokens / seconds

    def score(self, count: int, **how: Any) -> float:
        """Tokens a second, for the second of two texts."""
        engine = self.open(**how)
        tokens = random.Random(1).choices(range(VOCABULARY), k=count)
        engine.score(tokens)
        start = time.perf_counter()
        engine.score(tokens)
        return count / (time.perf_counter() - start)

    def tokenize(self, folder: str, text: str, tries: int) -> dict[str, object]:
        tokens, seconds = self.peer.tokenize(Path(folder), Path(text), tries)
        return {"version": self.peer.VERSION, "tokens": tokens, "seconds": seconds}


if __name__ == "__main__":
    result = getattr(Jobs(sys.argv[1]), sys.argv[2])(**json.load(sys.stdin))
    print(f"\n{json.dumps(result)}")
