"""transformers on PyTorch, straight from Hugging Face's folder."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
import transformers
from numpy.typing import NDArray
from workloads import Workload

VERSION = transformers.__version__
DETAILS = f"torch {torch.__version__}"
MODES = {"f32": "f32"}
SETTINGS = ["fused attention and GELU"]
BATCH_SETTINGS: list[str] = []


def convert(folder: Path, _mode: str, target: Path) -> None:
    target.symlink_to(folder.resolve())


class Engine:
    def __init__(self, folder: Path, _setting: str, threads: int) -> None:
        torch.set_num_threads(threads)
        # The same GELU as the default's, in one kernel.
        self.model = transformers.GPT2LMHeadModel.from_pretrained(
            folder,
            dtype=torch.float32,
            attn_implementation="sdpa",
            activation_function="gelu_pytorch_tanh",
        )

    def reserve(self, work: Workload) -> None:
        """Its cache grows as it goes."""

    def generate(self, texts: list[list[int]], count: int, on_step: Callable[[int], None]) -> None:
        """A bare loop, which does less for each token than the model's own generate."""
        tokens, cache = torch.tensor(texts), None
        with torch.inference_mode():
            for _ in range(count):
                output = self.model(tokens, cache=cache, logits_to_keep=1)
                tokens, cache = output.logits.argmax(dim=-1), output.cache
                on_step(int(tokens[0]))

    def look_up(self, prompt: list[int], count: int, drafts: int) -> list[int]:
        """Greedy, with its own prompt lookup."""
        lengths = {"min_new_tokens": count, "max_new_tokens": count}
        text = self.model.generate(
            torch.tensor([prompt]), do_sample=False, prompt_lookup_num_tokens=drafts, **lengths
        )
        return list(text[0, len(prompt) :].tolist())[:count]

    def logits(self, tokens: list[int]) -> NDArray[np.float32]:
        with torch.inference_mode():
            return np.asarray(self.model(torch.tensor([tokens]), use_cache=False).logits[0])

    def score(self, tokens: list[int]) -> float:
        logits, targets = torch.from_numpy(self.logits(tokens)[:-1]), torch.tensor(tokens[1:])
        return float(torch.nn.functional.cross_entropy(logits, targets))
