"""CTranslate2, on a model from its own converter."""

import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import ctranslate2
import numpy as np
from numpy.typing import NDArray
from workloads import Workload

VERSION = ctranslate2.__version__
DETAILS = "PyPI's wheel"
MODES = {"float32": "f32", "int8": "int8"}
# Left to itself, it takes MKL only on Intel's processors.
SETTINGS = ["without MKL", "with MKL"]
BATCH_SETTINGS: list[str] = []


def convert(folder: Path, mode: str, target: Path) -> None:
    converter = ctranslate2.converters.TransformersConverter(str(folder))
    converter.convert(str(target), quantization=mode, force=True)


class Engine:
    def __init__(self, folder: Path, setting: str, threads: int) -> None:
        os.environ["CT2_USE_MKL"] = str(int(setting == "with MKL"))
        self.generator = ctranslate2.Generator(str(folder), intra_threads=threads)
        self.names = json.loads((folder / "vocabulary.json").read_bytes())

    def reserve(self, work: Workload) -> None:
        """Its cache grows as it goes."""

    def generate(self, texts: list[list[int]], count: int, on_step: Callable[[int], None]) -> None:
        def on_token(step: Any) -> bool:
            if step.batch_id == 0:
                on_step(step.token_id)
            return False

        self.generator.generate_batch(
            [[self.names[token] for token in text] for text in texts],
            min_length=count,
            max_length=count,
            # Otherwise the prompt is read a token at a time.
            include_prompt_in_result=False,
            callback=on_token,
        )

    def logits(self, tokens: list[int]) -> NDArray[np.float32]:
        logits: NDArray[np.float32] = np.array(self.generator.forward_batch([tokens]))[0]
        return logits
