"""Checks texts under schemas and patterns against Python's jsonschema and re.

usage: validate.py PROGRAMS_FOLDER MODEL TEST_SUITE_FOLDER   (`./run grammars` runs it)
"""

import json
import random
import re
import subprocess
import sys
from collections import Counter
from collections.abc import Callable, Iterable
from itertools import product
from pathlib import Path
from typing import Any

import cases
import jsonschema

Fits = Callable[[str], bool]
DRAFTS = {
    "draft2020-12": jsonschema.Draft202012Validator,
    "draft7": jsonschema.Draft7Validator,
}


def schema_check(schema: cases.Schema, draft: str = "draft2020-12") -> Fits:
    validator = DRAFTS[draft](schema, format_checker=DRAFTS[draft].FORMAT_CHECKER)

    def fits(text: str) -> bool:
        try:
            return bool(validator.is_valid(json.loads(text)))
        except json.JSONDecodeError:
            return False

    return fits


def pattern_check(pattern: str) -> Fits:
    return lambda text: re.fullmatch(pattern, text) is not None


class Checks:
    def __init__(self, programs: Path, model: str) -> None:
        self.programs, self.model = programs, model
        self.counts: Counter[str] = Counter()
        self.faults = 0

    def ask(self, command: list[Any], lines: Iterable[Any]) -> list[Any]:
        questions = "".join(json.dumps(line) + "\n" for line in lines)
        answers = subprocess.check_output(command, input=questions.encode())
        return [json.loads(line) for line in answers.splitlines()]

    def fault(self, rule: Any, problem: str) -> None:
        self.faults += 1
        print(f"FAULT: {problem}\n  under {json.dumps(rule)}")

    def judge(self, rule: Any, fits: Fits, texts: list[str]) -> None:
        self.counts["complete texts checked"] += len(texts)
        for text in texts:
            if not fits(text):
                self.fault(rule, f"{text!r} does not fit")

    def walk(self, rules: list[tuple[Any, Fits]], may_refuse: bool, exact: bool = False) -> None:
        """Random tokens. A probe may be accepted only if it fits, and if `exact`, must be then."""
        replies = self.ask([self.programs / "walk_grammars", self.model], (r for r, _ in rules))
        for (rule, fits), reply in zip(rules, replies, strict=True):
            if "refusal" in reply and may_refuse:
                self.counts["rules refused"] += 1
                continue
            probes = rule.pop("probes", [])
            if "texts" not in reply:
                self.fault(rule, str(reply))
                continue
            self.counts["rules enforced"] += 1
            self.judge(rule, fits, reply["texts"])
            for probe, accepted in zip(probes, reply["accepted"], strict=True):
                valid = fits(probe)
                self.counts[f"{'valid' if valid else 'invalid'} probes"] += 1
                self.counts["probes accepted"] += accepted
                if accepted != valid and (accepted or exact):
                    self.fault(rule, f"{probe!r} is {'accepted' if accepted else 'rejected'}")

    def generate(self, rules: list[tuple[Any, Fits]]) -> None:
        """The model's own texts, 84 for each rule."""
        settings = {"prompt": "Here is one:\n", "samples": 84, "max_tokens": 200, "seed": 1}
        command = [self.programs / "generate", "--model", self.model, "--input", "-", "--json"]
        for result in self.ask([*command, "--quiet"], (settings | rule for rule, _ in rules)):
            rule, fits = rules[result["index"]]
            if result["finish"] in ("stop", "eos"):
                self.judge(rule, fits, [result["text"]])
            else:
                self.counts["texts cut off"] += 1

    def report(self, title: str) -> None:
        print(f"{title}: {', '.join(f'{n} {what}' for what, n in self.counts.items())}", flush=True)
        if self.counts["complete texts checked"] == 0:
            self.fault(title, "no text was checked")
        self.counts.clear()


def question(schema: cases.Schema, walks: int, instances: Iterable[Any] = ()) -> Any:
    probes = [json.dumps(instance, ensure_ascii=False) for instance in instances]
    return {"json_schema": json.dumps(schema), "walks": walks, "probes": probes}


def check_suite(checks: Checks, folder: Path) -> None:
    """The suite says which of its instances are valid. jsonschema judges our own texts."""
    rules: list[tuple[Any, Fits]] = []
    for file in sorted([*folder.glob("*.json"), *folder.glob("optional/format/*.json")]):
        for group in json.loads(file.read_text("utf-8")):
            rule = question(group["schema"], 10, (test["data"] for test in group["tests"]))
            verdicts = dict(zip(rule["probes"], (t["valid"] for t in group["tests"]), strict=True))
            rules.append(
                (rule, with_verdicts(verdicts, schema_check(group["schema"], folder.name)))
            )
    checks.walk(rules, may_refuse=True)
    checks.report(f"the JSON Schema Test Suite, {folder.name}")


def with_verdicts(verdicts: dict[str, bool], fits: Fits) -> Fits:
    return lambda text: verdicts[text] if text in verdicts else fits(text)


def check_random(checks: Checks, rng: random.Random) -> None:
    schemas = [cases.random_schema(rng) for _ in range(600)]
    checks.walk([(question(s, 8), schema_check(s)) for s in schemas], may_refuse=True)
    checks.report("random schemas")

    # On these letters the engines agree, so a pattern must accept exactly what `re` does. The texts
    # are kept short, since `re` can take exponential time.
    probes = ["".join(p) for size in range(5) for p in product("ab1 ", repeat=size)]
    rules: list[tuple[Any, Fits]] = []
    for pattern in (cases.random_pattern(rng, 2) for _ in range(200)):
        rule = {"regex": pattern, "walks": 8, "max_tokens": 8, "probes": probes}
        rules.append((rule, pattern_check(pattern)))
    checks.walk(rules, may_refuse=True, exact=True)
    checks.report("random patterns")


def main(programs: Path, model: str, suite: Path) -> int:
    checks = Checks(programs, model)
    schemas = [(schema, schema_check(schema)) for schema in cases.SCHEMAS.values()]
    patterns = [({"regex": p}, pattern_check(p)) for p in cases.PATTERNS.values()]

    walks = [(question(schema, 100), fits) for schema, fits in schemas]
    checks.walk(walks + [(rule | {"walks": 100}, fits) for rule, fits in patterns], False)
    checks.report(f"random tokens under {len(schemas)} schemas and {len(patterns)} patterns")
    for draft in DRAFTS:
        check_suite(checks, suite / draft)
    check_random(checks, random.Random(1))
    checks.generate([({"json_schema": schema}, fits) for schema, fits in schemas] + patterns)
    checks.report("the model under the same schemas and patterns")

    print(f"{checks.faults} faults")
    return 1 if checks.faults else 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), sys.argv[2], Path(sys.argv[3])))
