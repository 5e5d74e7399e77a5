"""Tries the CUDA back end on a real card, with generated weights."""

import argparse
import importlib.util
import json
import math
import os
import random
import re
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, partial
from pathlib import Path
from typing import Any

SHAPE_OF_124M = "--layers 12 --heads 12 --width 768 --vocabulary 50257 --positions 1024"
# Small, since a sanitizer slows a kernel down a hundredfold. Beyond 2,048 tokens, the search for
# candidates takes as many threads as for GPT-2.
SMALL_SHAPE = "--layers 2 --heads 2 --width 128 --vocabulary 2100 --positions 256"
TINY_SHAPE = "--layers 1 --heads 1 --width 16 --vocabulary 300 --positions 160"
PRECISIONS = ("int8", "f16")
SANITIZERS = ("memcheck", "racecheck", "initcheck", "synccheck")
SANITIZER_REFUSAL = r"Device not supported|Failed to initialize|Unable to find injection library"
CUDNN_REFUSAL = r"built without cuDNN|needs sm_80 or later|too old for paged attention"
CUDNN_TOLERANCE = 0.02  # Of a log-probability: cuDNN rounds queries and results to f16.
# The card may stray this many times as far from f32 as the CPU does at the same precision. Its
# route through cuBLAS in f16 rounds the activations too.
ROUNDING_FACTOR = 3
SUMMING_TOLERANCE = 1e-3  # Of a log-probability, for sums that are taken in another order.
H100_GOALS = {"batch 1": 4000, "batch 32": 50_000}


class SkippedError(Exception):
    pass


class FailedError(Exception):
    pass


class MissedError(Exception):
    """A goal was missed. That is reported, and does not fail the run."""


def last_lines(text: str) -> str:
    return " ".join(text.strip().splitlines()[-2:])


def random_tokens(count: int) -> list[int]:
    return random.Random(count).choices(range(256), k=count)


def tokens_line(count: int, **fields: int) -> str:
    return json.dumps({"tokens": random_tokens(count), **fields}) + "\n"


def last_candidates(texts: list[Any]) -> list[float]:
    """Rank by rank, so that two tokens with nearly equal logits may swap places."""
    return [logprob for text in texts for _, logprob in text["top_logprobs"][-1]]


def largest_gap(found: list[float], expected: list[float]) -> float:
    gaps = [abs(one - other) for one, other in zip(found, expected, strict=True)]
    return max(gaps) if all(map(math.isfinite, gaps)) else math.inf


def listed(figures: dict[str, float], form: str = ",.0f") -> str:
    return ", ".join(f"{name}: {figure:{form}}" for name, figure in figures.items())


class Checks:
    """Each check returns what it found, or raises one of the three errors."""

    def __init__(self, arguments: argparse.Namespace, models: Path, log: Path) -> None:
        self.emulated: bool = arguments.emulated
        self.make_model = arguments.programs.resolve() / "make_model"
        self.programs = arguments.programs.resolve() / ("emulated" if self.emulated else "")
        self.models, self.log = models, log
        self.deadline = time.monotonic() + arguments.seconds
        self.tokens = 4 if self.emulated else 128
        self.long_text = 100 if self.emulated else 700
        self.card = ""
        self.cudnn_problem = ""
        self.measured: dict[str, Any] = {}

    def all(self) -> dict[str, Callable[[], str]]:
        """The quick ones come first, so that a run whose time ends early still has them."""
        return {
            **{f"speed-{name}": partial(self.speed, name) for name in PRECISIONS},
            "goal": self.goal,
            **{f"numbers-{name}": partial(self.numbers, name) for name in (*PRECISIONS, "f32")},
            "memory": self.memory,
            "kernels": self.kernels,
            "tests": self.device_tests,
            "cudnn": self.cudnn,
            "transformers": partial(self.transformers, "eager"),
            "transformers-graphs": partial(self.transformers, "graphs"),
            **{tool: partial(self.sanitize, tool) for tool in SANITIZERS},
        }

    def run(
        self, *parts: object, stdin: str = "", seconds: float = 90, passes: range = range(1)
    ) -> str:
        """Returns stdout, and logs all that is printed."""
        command = [str(part) for part in parts]
        seconds = min(seconds, self.deadline - time.monotonic())
        if seconds <= 0:
            raise FailedError("no time was left for it; repeat it by its name")
        pipe = subprocess.PIPE
        with subprocess.Popen(
            command, stdin=pipe, stdout=pipe, stderr=pipe, errors="replace", start_new_session=True
        ) as process:
            try:
                output, errors = process.communicate(stdin, timeout=seconds)
            except subprocess.TimeoutExpired:
                # With its children, or a sanitizer's program would keep the card.
                os.killpg(process.pid, signal.SIGKILL)
                output, errors = process.communicate()
                errors += f"\nstopped after {seconds:.0f} s"
        with self.log.open("a") as log:
            log.write(f"$ {shlex.join(command)}\n{output}{errors}[exit {process.returncode}]\n\n")
        if process.returncode not in passes:
            raise FailedError(
                f"exit {process.returncode}: {last_lines(output + errors)}", output + errors
            )
        return output

    def command(
        self, program: str, model: Path, precision: str, device: str = "cuda"
    ) -> list[object]:
        flags = f"--device {device} --precision {precision} --json --input -".split()
        return [self.programs / program, "--model", model, *flags]

    def scores(self, precision: str, device: str, *flags: str) -> list[float]:
        """The log-probabilities of one long text."""
        command = self.command("score", self.model, precision, device)
        line = self.run(*command, *flags, stdin=tokens_line(self.long_text))
        return list(json.loads(line)["logprobs"][1:])

    def continue_texts(
        self, precision: str, device: str, requests: list[dict[str, Any]]
    ) -> list[Any]:
        flags = f"--batch-size {len(requests)} --seed 1 --logprobs 20 --ignore-eos".split()
        lines = "".join(json.dumps(request) + "\n" for request in requests)
        output = self.run(
            *self.command("generate", self.model, precision, device), *flags, stdin=lines
        )
        return [json.loads(line) for line in output.splitlines()]

    def find_card(self) -> str:
        cuda = json.loads(self.run(self.programs / "doctor", "--json"))["cuda"]
        if not cuda["usable"]:
            raise FailedError(f"{cuda['message']}; {cuda['fix']}")
        self.card = cuda["message"]
        self.cudnn_problem = (
            "" if cuda["cudnn"]["usable"] or self.emulated else cuda["cudnn"]["message"]
        )
        versions = (f"{part} {cuda[part]['version']}" for part in ("driver", "runtime", "cublas"))
        return f"{self.card}; {', '.join(versions)}"

    def generated(self, name: str, shape: str) -> Path:
        shape = TINY_SHAPE if self.emulated else shape
        self.run(self.make_model, self.models / name, *shape.split())
        return self.models / name

    @cached_property
    def model(self) -> Path:
        return self.generated("124M", SHAPE_OF_124M)

    @cached_property
    def small_model(self) -> Path:
        return self.generated("small", SMALL_SHAPE)

    def device_tests(self) -> str:
        """Each has its own process, since one illegal address ends all CUDA work in a process."""
        program = ["env", "GPT2_TEST_DEVICE=cuda", self.programs / "device_tests"]
        is_catch_2 = "--list-test-names-only" in self.run(*program, "--help")
        flags = ["--list-test-names-only"] if is_catch_2 else ["--list-tests", "-v", "quiet"]
        # Catch2 2 gives the number of tests as its status.
        names = self.run(*program, "[device]~[real]", *flags, passes=range(2)).splitlines()
        if not names:
            raise FailedError("no tests were listed")
        # The emulated build's own tests already run them all.
        names = names[:: 20 if self.emulated else 1]

        def outcome(name: str) -> str:
            try:
                self.run(*program, re.sub(r"[,\[\]\\]", r"\\\g<0>", name))
            except FailedError as error:
                return "skipped" if error.args[0].startswith("exit 4:") else "failed"
            return "passed"

        # Each process has a context on the card, so a small card has room for only a few.
        with ThreadPoolExecutor(min(4, os.cpu_count() or 1)) as pool:
            outcomes = list(pool.map(outcome, names))
        failed = [name for name, result in zip(names, outcomes, strict=True) if result == "failed"]
        if failed:
            raise FailedError(f"{len(failed)} of {len(names)} failed: {'; '.join(failed)}")
        return f"{outcomes.count('passed')} passed and {outcomes.count('skipped')} were skipped"

    def bench(self, mode: str, precision: str) -> Any:
        if (key := f"{mode} {precision}") not in self.measured:
            output = self.run(self.programs / "gpu_bench", mode, self.model, precision, self.tokens)
            self.measured[key] = json.loads(output)
        return self.measured[key]

    def speed(self, precision: str) -> str:
        measured = self.bench("speed", precision)
        found = f"tokens/s for {listed(measured['rates'])}"
        if measured["warnings"]:
            raise FailedError("; ".join([*measured["warnings"], found]))
        return found

    def goal(self) -> str:
        goal = f"the goal for an H100 is tokens/s for {listed(dict(H100_GOALS))}"
        if "H100" not in self.card and not self.emulated:
            raise SkippedError(goal)
        rates = [self.bench("speed", precision)["rates"] for precision in PRECISIONS]
        shares = {
            work: max(rate[work] for rate in rates) / least for work, least in H100_GOALS.items()
        }
        found = f"{goal}; the share reached for {listed(shares, '.0%')}"
        if min(shares.values()) < 1:
            raise MissedError(found)
        return found

    def numbers(self, precision: str) -> str:
        """Compares a scored text, and the last candidates of 32 generated ones, with the CPU's."""
        # One text ends in each step, so the batch shrinks through every size. The last is long.
        prompts = [random_tokens(length) for length in (*range(1, 32), self.long_text)]
        requests = [{"tokens": prompt, "max_tokens": 2 + i} for i, prompt in enumerate(prompts)]
        texts = self.continue_texts(precision, "cuda", requests)
        on_card = self.scores(precision, "cuda") + last_candidates(texts)

        last_steps = [
            {"tokens": prompt + text["tokens"][:-1], "max_tokens": 1}
            for prompt, text in zip(prompts, texts, strict=True)
        ]
        on_cpu = {
            name: self.scores(name, "cpu")
            + last_candidates(self.continue_texts(name, "cpu", last_steps))
            for name in {"f32", precision}
        }
        gap = largest_gap(on_card, on_cpu["f32"])
        rounding = largest_gap(on_cpu[precision], on_cpu["f32"])
        limit = ROUNDING_FACTOR * rounding + SUMMING_TOLERANCE
        found = (
            f"{len(on_card):,} log-probabilities differ from the CPU's at f32 by at most "
            f"{gap:.1e}; the limit is {limit:.1e}"
        )
        if gap > limit:
            raise FailedError(found)
        return found

    def memory(self) -> str:
        """The plan leaves headroom for graphs and for the kernels that CUDA loads."""
        measured = self.bench("speed", "f16")
        size = {key: value / 2**20 for key, value in measured.items() if "_bytes" in key}
        spare = size["free_bytes_at_end"] - size["promised_free_bytes"]
        growth = size["free_bytes_when_open"] - size["free_bytes_at_end"]
        found = (
            f"planned {size['planned_bytes']:.0f} MiB, and beyond its context the driver took "
            f"{size['driver_bytes']:.0f}; it grew by {growth:.0f} while running, "
            f"and {spare:.0f} of the headroom were left"
        )
        if spare < 0 or growth > 2:
            raise FailedError(found)
        return found

    def kernels(self) -> str:
        return "; ".join(
            f"microseconds at {precision} and {batch} for {listed(times, '.1f')}"
            for precision in PRECISIONS
            for batch, times in self.bench("kernels", precision).items()
        )

    def cudnn(self) -> str:
        if self.cudnn_problem:
            raise SkippedError(self.cudnn_problem)
        try:
            fused = self.scores("f16", "cuda", "--cudnn")
        except FailedError as error:
            if re.search(CUDNN_REFUSAL, error.args[0]):
                raise SkippedError(error.args[0]) from None
            raise
        gap = largest_gap(fused, self.scores("f16", "cuda"))
        found = f"log-probabilities differ from our kernel's by at most {gap:.1e}"
        if gap > CUDNN_TOLERANCE:
            raise FailedError(f"{found}, above {CUDNN_TOLERANCE}")
        measured = self.bench("cudnn", "f16")
        if measured["warnings"]:  # The self-test has switched a path off, perhaps cuDNN itself.
            raise FailedError("; ".join(measured["warnings"]))
        rate = measured["rates"]["prompt"]
        return f"{found}; {rate:,.0f} tokens/s for a prompt"

    def transformers(self, mode: str) -> str:
        for package in ("torch", "transformers"):
            if not importlib.util.find_spec(package):
                raise SkippedError(f"{sys.executable} lacks {package}; GPT2_PYTHON names another")
        peer = [sys.executable, Path(__file__).with_name("gpu_peer.py"), self.model]
        output = self.run(*peer, "cpu" if self.emulated else "cuda", self.tokens, mode, seconds=120)
        theirs = json.loads(output.splitlines()[-1])
        ours = self.bench("speed", "f16")["rates"]
        leads = {work: ours[work] / rate for work, rate in theirs["rates"].items()}
        return (
            f"version {theirs['version']}, tokens/s for {listed(theirs['rates'])}; "
            f"our speed over theirs for {listed(leads, '.2f')}"
        )

    def sanitize(self, tool: str) -> str:
        toolkit = Path(shutil.which("nvcc") or "/usr/local/cuda/bin/nvcc").resolve().parent
        sanitizer = shutil.which("compute-sanitizer") or shutil.which(
            "compute-sanitizer", path=toolkit
        )
        if not sanitizer and not self.emulated:
            raise SkippedError("compute-sanitizer is not installed")
        command: list[object] = [
            sanitizer,
            "--tool",
            tool,
            "--error-exitcode",
            "99",
            "--print-limit",
            "20",
        ]
        if tool in ("racecheck", "synccheck"):
            # The other two must see what cuBLAS writes.
            command += ["--kernel-name", "kns=gpt2"]
        if self.emulated:
            command = []

        # A long prompt, whose attention is then split, in a batch that shrinks from 12 to one.
        prompts = tokens_line(140, max_tokens=8, repetition_penalty=2, no_repeat_ngram=2)
        prompts += "".join(tokens_line(2 + i, max_tokens=2 + i // 3) for i in range(11))
        jobs = [("generate", precision, prompts) for precision in ("f32", *PRECISIONS)]
        jobs.append(("score", "f16", tokens_line(40)))
        model = self.small_model

        def try_job(job: tuple[str, str, str]) -> str:
            program = [*self.command(job[0], model, job[1]), "--batch-size", 12]
            return self.run(*command, *program, stdin=job[2], seconds=120)

        try:
            with ThreadPoolExecutor(len(jobs)) as pool:
                list(pool.map(try_job, jobs))
        except FailedError as error:
            if refusal := re.search(SANITIZER_REFUSAL, error.args[-1]):
                raise SkippedError(f"compute-sanitizer cannot run here: {refusal[0]}") from None
            raise
        if self.emulated:
            raise SkippedError("its programs ran, but compute-sanitizer needs a card")
        return "nothing found in generate at f32, f16 and int8, or in score"


class Report:
    """It is written after each check, so that a run that is cut short still leaves a report."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.failed = False
        path.write_text("")
        self.write("| check | result | seconds | findings |\n|---|---|---|---|")

    def write(self, lines: str) -> None:
        print(lines, flush=True)
        with self.path.open("a") as file:
            print(lines, file=file)

    def add(self, name: str, check: Callable[[], str]) -> None:
        start = time.monotonic()
        try:
            result, found = "passed", check()
        except SkippedError as reason:
            result, found = "skipped", reason.args[0]
        except MissedError as reason:
            result, found = "missed", reason.args[0]
        except FailedError as error:
            result, found = "FAILED", error.args[0]
        except (OSError, KeyError, TypeError, ValueError) as error:
            result, found = "FAILED", f"unexpected output or a missing program: {error!r}"
        self.failed |= result == "FAILED"
        found = " ".join(found.replace("|", "/").split())
        self.write(f"| {name} | {result} | {time.monotonic() - start:.0f} | {found} |")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="./run gpu-check",
        description=__doc__,
        epilog="./run gpu-check --pack gathers what a machine without a network needs for this.",
    )
    parser.add_argument("checks", nargs="*", help="run only these, by their names in the report")
    parser.add_argument("--emulated", action="store_true", help="rehearse on the emulator")
    parser.add_argument("--seconds", type=float, default=480, help="for all checks together")
    # These come from ./run.
    parser.add_argument("--programs", type=Path, default=Path(), help=argparse.SUPPRESS)
    parser.add_argument("--results", type=Path, default=Path(), help=argparse.SUPPRESS)
    parser.add_argument("--only-parse", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    names = Checks(arguments, Path(), Path()).all()
    for name in arguments.checks:
        if name not in names:
            parser.error(f"there is no check {name}; choose from {', '.join(names)}")
    return arguments


def main() -> int:
    arguments = parse_arguments()
    if arguments.only_parse:
        return 0
    # Repeating some checks leaves the full report alone.
    stem = "-".join(["gpu-check", *arguments.checks])
    log = arguments.results / f"{stem}.log"
    log.write_text("")
    report = Report(arguments.results / f"{stem}.md")
    with tempfile.TemporaryDirectory() as models:
        checks = Checks(arguments, Path(models), log)
        report.add("card", checks.find_card)
        for name, check in checks.all().items():
            if checks.card and name in (arguments.checks or [name]):
                report.add(name, check)
    print(f"\nThe report is {report.path}, and all that was printed is in {log}.")
    return 5 if not checks.card else int(report.failed)


if __name__ == "__main__":
    sys.exit(main())
