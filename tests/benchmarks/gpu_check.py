"""Tries the CUDA back end on a real card, with generated weights. ./run gpu-check calls this."""

import argparse
import importlib.util
import json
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
from functools import partial
from pathlib import Path

TOKENS = 128
SHAPE_OF_124M = "--layers 12 --heads 12 --width 768 --vocabulary 50257 --positions 1024"
# Small, since a sanitizer slows a kernel down a hundredfold.
SMALL_SHAPE = "--layers 2 --heads 2 --width 128 --vocabulary 1000 --positions 256"
SANITIZERS = ("memcheck", "racecheck", "initcheck", "synccheck")
SANITIZER_REFUSAL = r"Device not supported|Failed to initialize|Unable to find injection library"
CUDNN_REFUSAL = r"built without cuDNN|needs sm_80 or later|too old for paged attention"
CUDNN_TOLERANCE = 0.02  # Of a log-probability: cuDNN rounds queries and results to f16.
H100_TOKENS_PER_SECOND = 3000
H100_LEAD = 10


class SkippedError(Exception):
    pass


class FailedError(Exception):
    pass


def last_lines(text: str) -> str:
    return " ".join(text.strip().splitlines()[-2:])


def tokens_line(count: int, **fields: int) -> str:
    tokens = random.Random(count).choices(range(256), k=count)
    return json.dumps({"tokens": tokens, **fields}) + "\n"


class Checks:
    """Each check returns what it found, or raises one of the two errors."""

    def __init__(self, programs: Path, models: Path, log: Path, seconds: float) -> None:
        self.programs, self.models, self.log = programs, models, log
        self.deadline = time.monotonic() + seconds
        self.card = ""
        self.cudnn_problem = ""
        self.rate = self.peer_rate = 0.0

    def run(self, *parts: object, stdin: str = "", seconds: float = 90) -> str:
        """Returns stdout, and logs all that is printed."""
        command = [str(part) for part in parts]
        seconds = min(seconds, self.deadline - time.monotonic())
        if seconds <= 0:
            raise FailedError("no time was left for it")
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
        if process.returncode != 0:
            raise FailedError(
                f"exit {process.returncode}: {last_lines(output + errors)}", output + errors
            )
        return output

    def on_card(self, program: str, model: str, precision: str) -> list[object]:
        flags = f"--device cuda --precision {precision} --json".split()
        return [self.programs / program, "--model", self.models / model, *flags]

    def find_card(self) -> str:
        cuda = json.loads(self.run(self.programs / "doctor", "--json"))["cuda"]
        if not cuda["usable"]:
            raise FailedError(f"{cuda['message']}; {cuda['fix']}")
        self.card = cuda["message"]
        self.cudnn_problem = "" if cuda["cudnn"]["usable"] else cuda["cudnn"]["message"]
        versions = (f"{part} {cuda[part]['version']}" for part in ("driver", "runtime", "cublas"))
        return f"{self.card}; {', '.join(versions)}"

    def generate_weights(self) -> str:
        for name, shape in (("124M", SHAPE_OF_124M), ("small", SMALL_SHAPE)):
            self.run(self.programs / "make_model", self.models / name, *shape.split())
        return "random, in the shape of GPT-2 124M and a small one"

    def device_tests(self) -> str:
        command = ["env", "GPT2_TEST_DEVICE=cuda", self.programs / "gpt2_tests", "[device]~[real]"]
        try:
            return last_lines(self.run(*command, seconds=180))
        except FailedError as error:
            # This exit says that some tests were skipped, and none failed.
            if not error.args[0].startswith("exit 4:"):
                raise
            reasons = sorted(set(re.findall(r"^SKIPPED: .*", error.args[1], re.MULTILINE)))
            return "; ".join([error.args[1].strip().splitlines()[-1], *reasons])

    def bench(self, *flags: str) -> dict[str, float]:
        work = f"--batch-size 1 --tokens {TOKENS} --prompt-tokens 512 --rounds 5 --no-limits"
        return dict(
            json.loads(self.run(*self.on_card("bench", "124M", "f16"), *work.split(), *flags))
        )

    def speed(self) -> str:
        rates = self.bench()
        self.rate = rates["generation_tokens_per_second"]
        return (
            f"{self.rate:,.0f} tokens/s for {TOKENS} tokens at f16 and batch 1; "
            f"{rates['prompt_tokens_per_second']:,.0f} for a prompt of 512"
        )

    def cudnn(self) -> str:
        if self.cudnn_problem:
            raise SkippedError(self.cudnn_problem)

        def scores(*flags: str) -> list[float]:
            line = self.run(
                *self.on_card("score", "124M", "f16"),
                "--input",
                "-",
                *flags,
                stdin=tokens_line(700),
            )
            return list(json.loads(line)["logprobs"][1:])

        try:
            fused = scores("--cudnn")
        except FailedError as error:
            if re.search(CUDNN_REFUSAL, error.args[0]):
                raise SkippedError(error.args[0]) from None
            raise
        gaps = [abs(ours - theirs) for ours, theirs in zip(scores(), fused, strict=True)]
        found = f"log-probabilities differ from our kernel's by at most {max(gaps):.1e}"
        if max(gaps) > CUDNN_TOLERANCE:
            raise FailedError(f"{found}, above {CUDNN_TOLERANCE}")
        rate = self.bench("--cudnn")["prompt_tokens_per_second"]
        return f"{found}; {rate:,.0f} tokens/s for a prompt of 512"

    def transformers(self) -> str:
        for package in ("torch", "transformers"):
            if not importlib.util.find_spec(package):
                raise SkippedError(f"{sys.executable} lacks {package}; GPT2_PYTHON names another")
        peer = Path(__file__).with_name("peer_transformers.py")
        version, rate = self.run(
            sys.executable, peer, self.models / "124M", "cuda", TOKENS, seconds=120
        ).split()[-2:]
        self.peer_rate = float(rate)
        lead = f", and ours is {self.rate / self.peer_rate:.1f} times that" if self.rate else ""
        return f"{self.peer_rate:,.0f} tokens/s with version {version}{lead}"

    def speed_goal(self) -> str:
        goal = f"{H100_TOKENS_PER_SECOND:,} tokens/s and {H100_LEAD} times transformers"
        if "H100" not in self.card:
            raise SkippedError(f"the goal, {goal}, is for an H100")
        if self.rate < max(H100_TOKENS_PER_SECOND, H100_LEAD * self.peer_rate):
            raise FailedError(f"below {goal}")
        if not self.peer_rate:
            raise SkippedError(
                f"above {H100_TOKENS_PER_SECOND:,} tokens/s; transformers did not run"
            )
        return goal

    def sanitize(self, tool: str) -> str:
        toolkit = Path(shutil.which("nvcc") or "/usr/local/cuda/bin/nvcc").resolve().parent
        sanitizer = shutil.which("compute-sanitizer") or shutil.which(
            "compute-sanitizer", path=toolkit
        )
        if not sanitizer:
            raise SkippedError("compute-sanitizer is not installed")
        command = [sanitizer, "--tool", tool, "--error-exitcode", "99", "--print-limit", "20"]
        if tool in ("racecheck", "synccheck"):
            # The other two must see what cuBLAS writes.
            command += ["--kernel-name", "kns=gpt2"]

        # A long prompt, a short one, and a batch that shrinks to one.
        prompts = tokens_line(150, max_tokens=3) + tokens_line(2, max_tokens=6)
        jobs = [("generate", precision, prompts) for precision in ("f32", "f16", "int8")]
        jobs.append(("score", "f16", tokens_line(40)))

        def try_job(job: tuple[str, str, str]) -> str:
            program = self.on_card(job[0], "small", job[1])
            return self.run(*command, *program, "--input", "-", stdin=job[2], seconds=120)

        try:
            with ThreadPoolExecutor(len(jobs)) as pool:
                list(pool.map(try_job, jobs))
        except FailedError as error:
            if refusal := re.search(SANITIZER_REFUSAL, error.args[-1]):
                raise SkippedError(f"compute-sanitizer cannot run here: {refusal[0]}") from None
            raise
        return "nothing found in generate at f32, f16 and int8, or in score"


class Report:
    """Is written after each check, so that a run that is cut short still leaves one."""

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
        except FailedError as error:
            result, found = "FAILED", error.args[0]
        except (OSError, KeyError, TypeError, ValueError) as error:
            result, found = "FAILED", f"unexpected output or a missing program: {error!r}"
        self.failed |= result == "FAILED"
        found = " ".join(found.replace("|", "/").split())
        self.write(f"| {name} | {result} | {time.monotonic() - start:.0f} | {found} |")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", type=Path, help="the folder of the built programs")
    parser.add_argument("results", type=Path, help="gets gpu-check.md and gpu-check.log")
    parser.add_argument("--seconds", type=float, default=480, help="for all checks together")
    arguments = parser.parse_args()

    log = arguments.results / "gpu-check.log"
    log.write_text("")
    report = Report(arguments.results / "gpu-check.md")
    with tempfile.TemporaryDirectory() as models:
        checks = Checks(arguments.programs.resolve(), Path(models), log, arguments.seconds)
        report.add("card", checks.find_card)
        if not report.failed:
            report.add("weights", checks.generate_weights)
        if not report.failed:
            report.add("device tests", checks.device_tests)
            report.add("speed", checks.speed)
            report.add("cuDNN", checks.cudnn)
            report.add("transformers", checks.transformers)
            report.add("speed goal", checks.speed_goal)
            for tool in SANITIZERS:
                report.add(tool, partial(checks.sanitize, tool))
    print(f"\nThe report is {report.path}, and all that was printed is in {log}.")
    return 5 if not checks.card else int(report.failed)


if __name__ == "__main__":
    sys.exit(main())
