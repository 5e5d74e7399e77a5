"""Holds the programs to their memory budget, by the process's peak resident size.

Exits with 1 if a run takes more than its budget and the allowance for the program itself.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from project import BUILD, peak_bytes, print_table, real_model, report_progress, run_program

MIB = 1 << 20
ALLOWANCE_MIB = 16


@dataclass(frozen=True)
class Run:
    title: str
    program: str
    budget_mib: int
    flags: list[object]
    lines: list[dict[str, object]]


def texts(count: int, length: int, **settings: object) -> list[dict[str, object]]:
    numbers = random.Random(1)
    return [{"tokens": numbers.choices(range(50000), k=length), **settings} for _ in range(count)]


def least_mib(*flags: object) -> int:
    plan = json.loads(run_program("generate", *flags, "--dry-run", "--json"))
    return -(-int(plan["minimum_bytes"]) // MIB)


def context_runs(_scratch: Path) -> Iterator[Run]:
    flags: list[object] = ["--model", real_model("gpt2")]
    lines = texts(1, 1000, max_tokens=64, ignore_eos=True)
    yield Run("124M, int8, through a full context", "generate", 192, flags, lines)


def sweep_runs(_scratch: Path) -> Iterator[Run]:
    for precision in ("int8", "f16", "f32"):
        flags: list[object] = ["--model", real_model("gpt2"), "--precision", precision]
        for batch, spare_mib in ((1, 0), (16, 0), (16, 8), (4, 64), (50, 256)):
            title = f"124M, {precision}, batch {batch}"
            lines = texts(batch, 20, max_tokens=4)
            budget = least_mib(*flags) + spare_mib
            yield Run(title, "generate", budget, [*flags, "--batch-size", batch], lines)


def scoring_runs(_scratch: Path) -> Iterator[Run]:
    flags: list[object] = ["--model", real_model("gpt2"), "--precision", "int8", "--batch-size", 50]
    yield Run("124M, int8, scoring 50 x 1,024 tokens", "score", 256, flags, texts(50, 1024))


def request_runs(_scratch: Path) -> Iterator[Run]:
    for count in (200, 2000):
        flags: list[object] = ["--model", real_model("gpt2")]
        lines = texts(count, 8, max_tokens=4, ignore_eos=True)
        yield Run(f"124M, int8, {count:,} requests", "generate", 256, flags, lines)


def largest_runs(scratch: Path) -> Iterator[Run]:
    report_progress("writing a checkpoint of the 1558M shape, 6 GB")
    shape = {"layers": 48, "heads": 25, "width": 1600, "vocabulary": 50257, "positions": 1024}
    folder = scratch / "1558M"
    run_program("make_model", folder, *(x for key in shape for x in (f"--{key}", shape[key])))
    lines = texts(1, 100, max_tokens=8)
    yield Run("1558M shape, int8", "generate", 2048, ["--model", folder], lines)


GROUPS: dict[str, Callable[[Path], Iterator[Run]]] = {
    "context": context_runs,
    "sweep": sweep_runs,
    "scoring": scoring_runs,
    "requests": request_runs,
    "largest": largest_runs,
}


def measure(run: Run, scratch: Path) -> tuple[float, float]:
    """Returns the peak in MiB, and the seconds."""
    requests, results = scratch / "requests.jsonl", scratch / "results.jsonl"
    requests.write_text("".join(json.dumps(line) + "\n" for line in run.lines))
    flags = [*run.flags, "--memory", f"{run.budget_mib}M", "--input", requests, "--json", "--quiet"]
    start = time.perf_counter()
    with results.open("w") as output:
        command = [str(part) for part in (BUILD / "bin" / run.program, *flags)]
        _, status, usage = os.wait4(subprocess.Popen(command, stdout=output).pid, 0)
    seconds = time.perf_counter() - start
    if status != 0 or len(results.read_bytes().splitlines()) != len(run.lines):
        sys.exit(f"error: {run.title} did not finish")
    return peak_bytes(usage.ru_maxrss) / MIB, seconds


def main() -> int:
    parser = argparse.ArgumentParser(prog="./run budget", description=__doc__)
    parser.add_argument("--runs", nargs="+", choices=GROUPS, default=list(GROUPS))
    rows = [["run", "budget, MiB", "peak, MiB", "seconds", "verdict"]]
    with tempfile.TemporaryDirectory(dir=BUILD) as scratch:
        for group in parser.parse_args().runs:
            for run in GROUPS[group](Path(scratch)):
                report_progress(run.title)
                peak, seconds = measure(run, Path(scratch))
                verdict = "within" if peak <= run.budget_mib + ALLOWANCE_MIB else "OVER"
                rows.append(
                    [run.title, str(run.budget_mib), f"{peak:.1f}", f"{seconds:.1f}", verdict]
                )
    print_table(rows)
    return int(any(row[-1] == "OVER" for row in rows))


if __name__ == "__main__":
    sys.exit(main())
