"""One turn of one engine in a race, in a process of its own."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path

from peers import Peer, RunError, ask, run
from project import BUILD, run_program
from results import OURS, Entry, Results
from workloads import PROMPTS, WORKLOADS, Workload

PROMPT = PROMPTS[0]
# Tokenizing takes so little time that a turn is the best of several.
TOKENIZING_TRIES = 5


@dataclass
class Turns:
    folder: Path
    text: Path
    peers: dict[str, Peer]
    results: Results

    def take(self, race: str, entry: Entry) -> float:
        """Returns the rate, and notes the rest of what it sees in the entry."""
        ours = entry.engine == OURS
        if race == "first-token":
            return 1 / (self.our_start(entry) if ours else self.their_start(entry))
        if race == "tokenizing":
            return len(self.our_tokens) / (self.our_tokenizing() if ours else self.tiktoken())
        return (self.our_rate if ours else self.their_rate)(entry, WORKLOADS[race])

    def prompts_for(self, work: Workload) -> Sequence[str]:
        if work.kind != "late":
            return PROMPTS
        # bench cuts each to its length in tokens.
        text = self.text.read_text(encoding="utf-8-sig")
        return [text[len(text) * part // 4 :][: 8 * work.prompt_tokens] for part in range(4)]

    def our_rate(self, entry: Entry, work: Workload) -> float:
        precision, _, drafts = entry.mode.partition(", ")
        flags = [
            *("--json", "--rounds", 1, "--work", work.kind, "--batch-size", work.batch_size),
            *("--model", self.folder, "--precision", precision, "--device", "cpu"),
            *(["--tokens", work.tokens] if work.tokens else []),
            *(["--prompt-tokens", work.prompt_tokens] if work.kind == "prompt" else []),
            *(["--greedy"] if work.greedy else []),
            *(["--no-draft"] if drafts == "no drafts" else []),
            *(f"--prompt={prompt}" for prompt in self.prompts_for(work)),
        ]
        report = json.loads(run_program("bench", *flags, "--threads", self.results.threads))
        figure = "late_generation" if work.kind == "late" else work.kind
        self.results.versions[OURS] = report["device"]
        entry.peak_bytes = max(entry.peak_bytes, report["peak_bytes"])
        for name, limit in report.get("limits", {}).items():
            self.results.limits.setdefault(name, []).append(limit)
        if passes := report.get(f"{figure}_tokens_per_pass"):
            entry.tokens_per_pass = passes
        for name, share in report.get("shares", {}).items():
            entry.shares.setdefault(name.removeprefix(f"{figure}_"), []).append(share)
        return float(report[f"{figure}_tokens_per_second"])

    def their_rate(self, entry: Entry, work: Workload) -> float:
        peer = self.peers[entry.engine]
        if work.kind == "scoring":
            return float(peer.ask("score", entry, count=work.prompt_tokens).answer())
        if work.greedy:
            job = peer.ask("look_up", entry, work=asdict(work), prompts=self.prompt_tokens)
            return float(job.answer())
        done = peer.ask("time", entry, works=[asdict(work)], pilot=False)
        entry.peak_bytes = max(entry.peak_bytes, done.peak_bytes)
        entry.idle_bytes = done.answer()["idle_bytes"]
        return float(done.answer()["rates"][0])

    @cached_property
    def converted(self) -> Path:
        file = BUILD / "peers" / "gpt2-int8.safetensors"
        run_program("convert", "--model", self.folder, "--precision", "int8", "--output", file)
        return file

    @cached_property
    def prompt_tokens(self) -> list[list[int]]:
        flags = ("--model", self.folder, "--text")
        return [json.loads(run_program("tokenize", *flags, prompt)) for prompt in PROMPTS]

    def our_start(self, entry: Entry) -> float:
        model = self.converted if "converted" in entry.mode else self.folder
        return time_start(
            *(BUILD / "bin" / "generate", "--model", model, "--precision", "int8"),
            *("--device", "cpu", "--threads", self.results.threads),
            *("--prompt", PROMPT, "--max-tokens", 1, "--temperature", 0),
        )

    def their_start(self, entry: Entry) -> float:
        peer = self.peers[entry.engine]
        if entry.engine == "llama":
            flash = int("flash" in entry.setting)
            program = peer.store / "first_token"
            return time_start(program, peer.files[entry.mode], PROMPT, peer.threads, flash)
        return peer.ask("greedy", entry, prompt=self.prompt_tokens[0], count=1).seconds

    @cached_property
    def our_tokens(self) -> list[int]:
        tokens = run_program("tokenize", "--model", self.folder, "--file", self.text)
        return list(json.loads(tokens))

    def our_tokenizing(self) -> float:
        """Less the start and the vocabulary's load, which are not in tiktoken's time either."""
        command = [BUILD / "bin" / "tokenize", "--model", self.folder]
        whole, start = (
            min(run(*command, *source).seconds for _ in range(TOKENIZING_TRIES))
            for source in (["--file", str(self.text)], ["--text", "a"])
        )
        # On a very busy machine the difference may be lost in the noise.
        return whole - start if whole > start else whole

    def tiktoken(self) -> float:
        done = ask(
            "tiktoken", "tokenize", folder=self.folder, text=self.text, tries=TOKENIZING_TRIES
        )
        answer = done.answer()
        self.results.versions["tiktoken"] = answer["version"]
        if answer["tokens"] != self.our_tokens:
            raise RunError("its ids differ from libgpt2's")
        return float(answer["seconds"])


def time_start(*command: object) -> float:
    done = run(*command)
    if done.output.rstrip() != f"{PROMPT} the":
        raise RunError(f"it printed {done.output!r}")
    return done.seconds
