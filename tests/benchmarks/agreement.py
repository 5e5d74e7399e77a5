"""How closely logits follow a reference's, and the gates that they must pass."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Gate:
    least_same_top: float
    most_kl: float
    most_perplexity_change: float


GATES = {
    "f32": Gate(0.999, 1e-6, 0.0001),
    "f16": Gate(0.99, 1e-4, 0.001),
    "int8": Gate(0.96, 0.003, 0.005),
}


def log_softmax(logits: NDArray[np.float32]) -> NDArray[np.float64]:
    shifted: NDArray[np.float64] = logits.astype(np.float64) - logits.max()
    return shifted - math.log(np.exp(shifted).sum())


@dataclass
class Agreement:
    """Sums over all the windows so far."""

    positions: int = 0
    same_top: int = 0
    kl: float = 0
    scored: int = 0
    our_logprob: float = 0
    their_logprob: float = 0

    def add(
        self, tokens: list[int], ours: NDArray[np.float32], theirs: NDArray[np.float32]
    ) -> None:
        # A row at a time stays in the cache.
        for target, our_row, their_row in zip([*tokens[1:], None], ours, theirs, strict=True):
            our_logprobs, their_logprobs = log_softmax(our_row), log_softmax(their_row)
            self.positions += 1
            self.same_top += int(our_row.argmax() == their_row.argmax())
            self.kl += (np.exp(their_logprobs) * (their_logprobs - our_logprobs)).sum()
            if target is not None:
                self.scored += 1
                self.our_logprob += our_logprobs[target]
                self.their_logprob += their_logprobs[target]

    def judge(self, gate: Gate) -> tuple[list[str], bool]:
        """The figures as table cells, and whether they pass. NaN does not."""
        same_top = self.same_top / self.positions
        kl = self.kl / self.positions
        ours = math.exp(-self.our_logprob / self.scored)
        theirs = math.exp(-self.their_logprob / self.scored)
        change = ours / theirs - 1
        passed = (
            same_top >= gate.least_same_top
            and kl <= gate.most_kl
            and abs(change) <= gate.most_perplexity_change
        )
        cells = [
            f"{same_top:.2%} (>= {gate.least_same_top:.1%})",
            f"{kl:.2e} (<= {gate.most_kl:.0e})",
            f"{ours:.4f}",
            f"{theirs:.4f}",
            f"{change:+.4%} (within {gate.most_perplexity_change:.2%})",
        ]
        return cells, passed
