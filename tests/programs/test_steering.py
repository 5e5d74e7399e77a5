"""Choices, grammars, resuming and priorities in `generate`."""

from __future__ import annotations

import json
import math
import os
from typing import Any

from harness import ProgramTest, json_lines, without

ITEM = {
    "type": "object",
    "properties": {"kind": {"enum": ["épée", "bow"]}, "rare": {"type": "boolean"}},
    "required": ["kind", "rare"],
    "additionalProperties": False,
}


class SteeringTest(ProgramTest):
    def run_lines(self, lines: list[Any], *flags: object, status: int = 0) -> list[Any]:
        flags = ("--input", "-", "--json", *flags)
        return self.call("generate", *flags, stdin=json_lines(lines), status=status).records


class Steering(SteeringTest):
    def test_a_choice_comes_with_the_probabilities_that_score_gives(self) -> None:
        choices = [" no.", " yes.", " é"]
        flags = ["--prompt=Say", "--precision=f32", "--temperature=0", "--json"]
        record = self.call("generate", *flags, *(f"--choice={c}" for c in choices)).record
        pairs = json_lines({"context": "Say", "continuation": choice} for choice in choices)
        scores = self.call("score", "--input", "-", "--json", stdin=pairs).records
        for got, score in zip(record["choice_logprobs"], scores, strict=True):
            self.assertTrue(math.isclose(got, score["logprob"], abs_tol=1e-3), (got, score))
        self.assertEqual(record["choice"], max(range(3), key=lambda i: scores[i]["logprob"]))
        self.assertEqual(record["text"], choices[record["choice"]])

        lines = [{"prompt": "Say", key: choices} for key in ("choice", "choices")]
        for from_line in self.run_lines(lines, *flags[1:3]):
            self.assertEqual(from_line["choice_logprobs"], record["choice_logprobs"])

    def test_a_refusal_names_flags_and_not_the_library_s_fields(self) -> None:
        for flag, *value in (
            ("--heal",),
            ("--end-at-word",),
            ("--end-at-sentence",),
            ("--min-tokens", "1"),
            ("--logit-bias", "1=1"),
            ("--repetition-penalty", "2"),
            ("--no-repeat-ngram", "2"),
            ("--stop", "a"),
        ):
            error = self.call("generate", "--choice=a", flag, *value, status=2).stderr
            self.assertIn(f" {flag}", error)
            self.assertNotIn("`", error)

    def test_a_line_resumes_after_any_token(self) -> None:
        line = {"prompt": "Once", "seed": 3, "max_tokens": 12, "first_sample": 2, "top_k": 0}
        (whole,) = self.run_lines([line], "--ignore-eos")
        cuts = range(len(whole["tokens"]))
        lines = [line | {"resume": whole["tokens"][:cut]} for cut in cuts]
        for cut, rest in zip(cuts, self.run_lines(lines, "--ignore-eos"), strict=True):
            self.assertEqual((rest["sample"], rest["tokens"]), (2, whole["tokens"][cut:]))
            self.assertTrue(whole["text"].endswith(rest["text"]))

    def test_resuming_needs_the_seed_also_for_plain_output(self) -> None:
        line = json_lines([{"prompt": "Once", "resume": [5]}])
        self.assertIn("seed", self.call("generate", "--input", "-", stdin=line, status=2).stderr)

    def test_first_sample_replays_the_later_samples(self) -> None:
        flags = ("--prompt", "Once", "--seed", 7, "--max-tokens", 8)
        later = ("--first-sample", 1, "--samples", 2)
        records = self.call("generate", *flags, "--samples", 3, "--json").records
        self.assertEqual(self.call("generate", *flags, *later, "--json").records, records[1:])
        text = self.call("generate", *flags, "--samples", 3).stdout
        self.assertTrue(text.endswith(self.call("generate", *flags, *later).stdout))

    def test_an_urgent_line_overtakes_a_long_queue_and_no_text_changes(self) -> None:
        lines = [{"prompt": "ab" * (n % 7), "seed": n, "max_tokens": 20} for n in range(100)]
        flags = ("--batch-size", 2, "--ignore-eos")
        expected = self.run_lines(lines, *flags)
        lines[0]["priority"], lines[-1]["priority"] = -1, 1
        self.assertEqual(self.run_lines(lines, *flags), expected)
        records = self.run_lines(lines, *flags, "--unordered")
        order = [record["index"] for record in records]
        self.assertLess(order.index(99), 20)
        self.assertGreater(order.index(0), 80)
        self.assertEqual(sorted(records, key=lambda record: record["index"]), expected)

    def test_the_next_word_alone(self) -> None:
        letters = self.call("tokenize", "--text", "a~ ~b").record[::2]
        flags = [f"--logit-bias={token}=1000" for token in letters]
        flags += ["--temperature=20", "--top-k=3", "--samples=10", "--seed=1", "--prompt=A"]
        for record in self.call("generate", *flags, "--end-at-word", "--json").records:
            self.assertRegex(record["text"], "^ *[ab]+$")
            self.assertEqual(record["finish"], "stop")

    def test_the_cache_and_drafts_change_the_plan_and_not_the_text(self) -> None:
        def plan(*flags: object) -> Any:
            return self.call("generate", "--dry-run", "--json", *flags).record

        self.assertEqual(plan("--cache-tokens", 160)["cache_tokens"], 160)
        self.assertGreater(plan("--cache-tokens", 160)["kv_bytes"], plan()["kv_bytes"])
        self.assertFalse(plan("--no-draft")["draft"])
        lines = [{"prompt": "abc" * 9, "seed": n, "max_tokens": 20} for n in range(3)]
        changed = self.run_lines(lines, "--cache-tokens", 160, "--no-draft")
        self.assertEqual(changed, self.run_lines(lines))


class Grammars(SteeringTest):
    def setUp(self) -> None:
        super().setUp()
        if "GPT2_WITHOUT_GRAMMAR" in os.environ:
            self.assertIn("--regex", self.call("generate", "--regex", "a", status=2).stderr)
            self.skipTest("grammars need a build with GPT2_GRAMMAR")

    def test_a_flag_and_its_key_give_the_same_fitting_texts(self) -> None:
        rules = 'root ::= "(" ("a" | root) ")" | "x"'
        settings = {"prompt": "Item:", "seed": 1, "samples": 4}
        for flag, value, in_line, pattern in (
            ("regex", "[0-9]{2}-é", "[0-9]{2}-é", "[0-9]{2}-é"),
            ("grammar", self.write("a.gbnf", rules.encode()), rules, r"x|\(+[ax]\)+"),
            (
                "json-schema",
                self.write("a.json", json.dumps(ITEM).encode("utf-8-sig")),
                ITEM,
                r'\{"kind": ?"(épée|bow)", ?"rare": ?(true|false)\}',
            ),
        ):
            records = self.run_lines([settings], f"--{flag}", value)
            for record in records:
                self.assertRegex(record["text"], f"^({pattern})$")
                self.assertIn(record["finish"], ("stop", "eos"))
            line = settings | {flag.replace("-", "_"): in_line}
            self.assertEqual(self.run_lines([line]), records)
            flags = [f"--{key}={setting}" for key, setting in settings.items()]
            alone = self.call("generate", *flags, f"--{flag}", value, "--json").records
            self.assertEqual(without("index", alone), without("index", records))

    def test_a_text_that_is_cut_off_says_so(self) -> None:
        (record,) = self.run_lines([{"prompt": "", "regex": "[0-9]{9}", "max_tokens": 3}])
        self.assertEqual(record["finish"], "length")
        for tokens in (3, 20):
            outcome = self.call("generate", "--regex", "[0-9]{9}", "--max-tokens", tokens)
            self.assertEqual("was cut off" in outcome.stderr, tokens == 3)

    def test_an_empty_list_of_choices_leaves_the_rule_of_the_flags(self) -> None:
        (record,) = self.run_lines([{"prompt": "", "choices": []}], "--regex", "abc")
        self.assertEqual(record["text"], "abc")

    def test_a_line_s_own_rule_replaces_that_of_the_flags(self) -> None:
        rules: list[dict[str, Any]] = [{}, {"regex": "b"}, {"choice": ["c"]}]
        lines = [{"prompt": ""} | rule for rule in rules]
        for flag in ("--regex", "--choice"):
            self.assertEqual([r["text"] for r in self.run_lines(lines, flag, "a")], list("abc"))

    def test_lines_share_a_grammar_until_many_others_have_come(self) -> None:
        def compilations(numbers: list[int]) -> int:
            lines = json_lines({"prompt": "", "regex": str(number)} for number in numbers)
            outcome = self.call("generate", "--input=-", "--json", "--verbose", stdin=lines)
            self.assertEqual([int(record["text"]) for record in outcome.records], numbers)
            return outcome.stderr.count('compiled "regex"')

        self.assertEqual(compilations([1, 2] * 10), 2)
        self.assertEqual(compilations([*range(300), 0]), 301)

    def test_a_bad_rule_spoils_only_its_own_line(self) -> None:
        faults: list[tuple[dict[str, Any], str]] = [
            ({"regex": "a("}, '"regex"'),
            ({"regex": 5}, '"regex" must be a string'),
            ({"json_schema": "a.json"}, "the schema itself"),
            ({"regex": "a", "grammar": 'root ::= "a"'}, "only one"),
            ({"regex": "a", "choice": ["a"]}, "cannot be combined"),
        ]
        lines = [{"prompt": ""} | rule for rule, _ in faults] + [{"prompt": "", "regex": "a"}]
        *errors, last = self.run_lines(lines, status=2)
        for record, (_, message) in zip(errors, faults, strict=True):
            self.assertIn(message, record["error"]["message"])
        self.assertEqual(last["text"], "a")

    def test_a_bad_flag_names_itself_and_stops_the_run(self) -> None:
        for flags in (("--regex", "a("), ("--json-schema", "absent"), ("--regex", "a", "--heal")):
            outcome = self.call("generate", *flags, "--input=-", stdin=b'{"prompt": ""}', status=2)
            self.assertIn(flags[0], outcome.stderr)
            self.assertEqual(outcome.stdout, b"")
