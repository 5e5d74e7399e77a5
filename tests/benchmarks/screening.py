"""Before any timing: is a peer running the same model, and which of its modes keep to it?"""

import json
import tempfile
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import asdict
from hashlib import sha256
from pathlib import Path

from peers import Peer, RunError
from project import BUILD, report_progress, run_program
from results import Entry, Fidelity
from workloads import CONTEXT

CHECK_PROMPT = [464, 3290]  # "The dog"
WINDOWS = 2


def our_greedy_tokens(folder: Path, prompt: list[int], count: int) -> list[int]:
    request = json.dumps({"tokens": prompt, "temperature": 0, "max_tokens": count})
    flags = ["--model", folder, "--precision", "f32", "--device", "cpu", "--input", "-", "--json"]
    return list(json.loads(run_program("generate", *flags, stdin=request))["tokens"])


def check_continuation(peer: Peer, ours: list[int]) -> None:
    theirs = peer.ask("greedy", peer.modes[0], prompt=CHECK_PROMPT, count=len(ours)).answer()
    if theirs != ours:
        raise RunError(f"at f32 it gives {theirs}, and libgpt2 {ours}")


@contextmanager
def scratch_files() -> Iterator[list[Path]]:
    """One for each window's logits."""
    with tempfile.TemporaryDirectory(dir=BUILD / "peers") as scratch:
        yield [Path(scratch) / f"{number}.npy" for number in range(WINDOWS)]


def judge(windows: list[list[int]], files: list[Path], references: list[Path]) -> Fidelity:
    import numpy as np
    from agreement import GATES, Agreement

    agreement = Agreement()
    for tokens, file, reference in zip(windows, files, references, strict=True):
        agreement.add(tokens, np.load(file), np.load(reference))
    return Fidelity(*agreement.judge(GATES["int8"]))


class Screen:
    """Holds modes to the int8 gate. The peers' verdicts are kept, and ours never are."""

    def __init__(self, folder: Path, text: Path, transformers: Peer | None) -> None:
        tokens = json.loads(run_program("tokenize", "--model", folder, "--file", text))
        self.folder = folder
        self.windows = [tokens[CONTEXT * n : CONTEXT * (n + 1)] for n in range(WINDOWS)]
        self.reference = f"transformers {transformers.version}" if transformers else "libgpt2"
        self.key = sha256(json.dumps([self.reference, self.windows]).encode()).hexdigest()[:8]
        self.references = [BUILD / "peers" / f"logits-{self.key}-{n}.npy" for n in range(WINDOWS)]
        if transformers is None:
            self.write_ours("f32", self.references)
        elif not self.references[-1].exists():
            with scratch_files() as files:
                transformers.ask("logits", transformers.modes[0], windows=self.windows, files=files)
                for file, reference in zip(files, self.references, strict=True):
                    file.replace(reference)

    def write_ours(self, precision: str, files: list[Path]) -> None:
        for tokens, file in zip(self.windows, files, strict=True):
            flags = ["--model", self.folder, "--precision", precision, "--device", "cpu"]
            request = json.dumps({"tokens": tokens})
            run_program("score", *flags, "--input", "-", "--logits", file, stdin=request)

    def judge(self, files: list[Path]) -> Fidelity:
        # Elsewhere, to keep this process small.
        with ProcessPoolExecutor(1) as pool:
            return pool.submit(judge, self.windows, files, self.references).result()

    def ours(self) -> Fidelity:
        with scratch_files() as files:
            self.write_ours("int8", files)
            return self.judge(files)

    def theirs(self, peer: Peer, mode: Entry) -> Fidelity:
        kept = Path(f"{peer.files[mode.mode]}.{self.key}.json")
        if not kept.exists():
            report_progress(f"measuring the fidelity of {mode.name}")
            with scratch_files() as files:
                peer.ask("logits", mode, windows=self.windows, files=files)
                kept.write_text(json.dumps(asdict(self.judge(files))))
        return Fidelity(**json.loads(kept.read_text()))
