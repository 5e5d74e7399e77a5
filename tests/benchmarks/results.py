"""What a comparison finds. It is saved as JSON in just this shape."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from statistics import median

from workloads import PEERS, Row

OURS = "libgpt2"


@dataclass(eq=False)
class Entry:
    """One way to run one engine, with its figures in one race."""

    engine: str  # OURS, or a key of PEERS.
    mode: str = ""
    setting: str = ""
    precision: str = ""
    passes: bool = True  # The int8 fidelity gate.
    # One for each round: tokens a second, or for the first token, starts a second.
    rates: list[float] = field(default_factory=list)
    peak_bytes: int = 0
    idle_bytes: int = 0  # Python and its imports, which the peak includes.
    tokens_per_pass: float = 1
    # From our bench program, one for each round.
    shares: dict[str, list[float]] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return f"{PEERS.get(self.engine, self.engine)} {self.mode}".strip()

    @property
    def rate(self) -> float:
        return median(self.rates)


@dataclass
class Fidelity:
    cells: list[str]
    passes: bool


@dataclass
class Results:
    machine: str
    threads: int
    rounds: int
    versions: dict[str, str] = field(default_factory=dict)
    problems: dict[str, str] = field(default_factory=dict)  # Why something did not run.
    reference: str = ""  # What fidelity is measured against.
    fidelity: dict[str, Fidelity] = field(default_factory=dict)
    limits: dict[str, list[float]] = field(default_factory=dict)
    pilots: dict[str, list[Entry]] = field(default_factory=dict)
    races: dict[str, list[Entry]] = field(default_factory=dict)


def fastest(entries: Iterable[Entry]) -> Entry | None:
    return max(entries, key=lambda entry: entry.rate, default=None)


def peers_in(row: Row, entries: list[Entry]) -> list[Entry]:
    return [
        entry
        for entry in entries
        if entry.engine in row.peers and row.precision in ("", entry.precision)
    ]


def ours_in(row: Row, entries: list[Entry]) -> Entry:
    return next(entry for entry in entries if (entry.engine, entry.mode) == (OURS, row.our_mode))


def rival_in(row: Row, entries: list[Entry]) -> Entry | None:
    """The peer that the row's target is held against."""
    return fastest(entry for entry in peers_in(row, entries) if entry.passes or not row.gated)
