"""That each control reaches the library, as a flag and as a key. Its meaning is tested there."""

from __future__ import annotations

import re
from typing import Any

from harness import END_OF_TEXT, ProgramTest, json_lines

USUAL = ("--seed", 1, "--max-tokens", 30, "--precision", "f32", "--json")


class Controls(ProgramTest):
    def samples(self, *flags: object, prompt: str = "Once") -> list[Any]:
        return self.call("generate", "--prompt", prompt, *USUAL, *flags).records

    def sample(self, *flags: object, prompt: str = "Once") -> Any:
        (record,) = self.samples(*flags, prompt=prompt)
        return record

    def only(self, text: str) -> list[str]:
        """Flags that leave the model nothing but the tokens of these characters."""
        tokens = [self.call("tokenize", "--text", letter).record[0] for letter in text]
        return [f"--logit-bias={token}=100" for token in tokens]

    def test_a_key_gives_what_its_flag_gives(self) -> None:
        cases: list[tuple[tuple[object, ...], dict[str, object]]] = [
            (("--min-p", 0.9), {"min_p": 0.9}),
            (("--repetition-penalty", 0.1), {"repetition_penalty": 0.1}),
            (("--no-repeat-ngram", 1), {"no_repeat_ngram": 1}),
            (("--logit-bias", "7=9.5"), {"logit_bias": {"7": 9.5}}),
            (("--logprobs", 2), {"logprobs": 2}),
            (("--heal",), {"heal": True}),
        ]
        lines = json_lines({"prompt": "Once"} | keys for _, keys in cases)
        records = self.call("generate", "--input", "-", *USUAL, stdin=lines).records
        plain = self.sample()
        for (flags, _), record in zip(cases, records, strict=True):
            with self.subTest(flags):
                self.assertEqual(record | {"index": 0}, self.sample(*flags))
                self.assertNotEqual(record | {"index": 0}, plain)

    def test_a_bias_of_minus_infinity_rules_a_token_out(self) -> None:
        first = self.sample()["tokens"][0]
        record = self.sample("--logit-bias", f"{first}=-inf")
        self.assertNotIn(first, record["tokens"])
        line = json_lines([{"prompt": "Once", "logit_bias": {str(first): "-inf"}}])
        self.assertEqual(self.call("generate", "--input", "-", *USUAL, stdin=line).record, record)

    def test_min_tokens_holds_off_the_end(self) -> None:
        record = self.sample("--logit-bias", f"{END_OF_TEXT}=100", "--min-tokens", 4)
        self.assertEqual((len(record["tokens"]), record["finish"]), (4, "eos"))

    def test_a_banned_word_never_comes(self) -> None:
        letters = (*self.only("x "), "--temperature", 10, "--top-k", 2)
        self.assertIn(" x ", self.sample(*letters)["text"])
        self.assertNotIn(" x ", self.sample(*letters, "--ban", "X")["text"])

    def test_end_at_sentence_ends_after_the_mark(self) -> None:
        letters = (*self.only("x! "), "--temperature", 10, "--top-k", 3)
        self.assertIn("! ", self.sample(*letters)["text"])
        record = self.sample(*letters, "--end-at-sentence")
        self.assertEqual(record["finish"], "stop")
        self.assertTrue(record["text"].endswith("!"), record)

    def test_distinct_samples_differ_even_when_greedy(self) -> None:
        records = self.samples("--samples", 3, "--temperature", 0, "--distinct")
        self.assertEqual(len({record["tokens"][0] for record in records}), 3)

    def test_healed_tokens_say_how_to_join_the_tokens(self) -> None:
        record = self.sample("--heal", "--max-tokens", 1, prompt="Once ")
        self.assertEqual(record["healed_tokens"], 1)
        tokens = self.call("tokenize", "--text", "Once ").record[:-1] + record["tokens"]
        spelled = self.call("tokenize", "--decode", "--text", tokens).stdout.decode()
        self.assertEqual(spelled, "Once " + record["text"])

    def test_logprobs_are_those_that_score_gives(self) -> None:
        record = self.sample("--logprobs", 3, "--temperature", 0)
        count = len(record["tokens"])
        tokens = self.call("tokenize", "--text", "Once").record + record["tokens"]
        line = json_lines([{"tokens": tokens}])
        scores = self.call("score", "--input", "-", "--json", stdin=line).record
        self.assertEqual(record["logprobs"], scores["logprobs"][-count:])
        self.assertEqual([len(top) for top in record["top_logprobs"]], [3] * count)
        drawn = [list(pair) for pair in zip(record["tokens"], record["logprobs"], strict=True)]
        self.assertEqual([top[0] for top in record["top_logprobs"]], drawn)

    def test_a_wrong_value_is_refused_with_what_is_right(self) -> None:
        for flags, message in (
            (("--min-p", 2), "from 0 (off) to 1"),
            (("--logprobs", 257, "--json"), "from 0 to 256"),
            (("--logprobs", 1), "add --json"),
            (("--logit-bias", "cat=1"), "198=-2.5"),
            (("--logit-bias", "7"), "198=-2.5"),
            (("--logit-bias", "7=nan"), "from minus infinity"),
            (("--logit-bias", "300=1"), "0 to 299"),
        ):
            with self.subTest(flags):
                self.assertRegex(self.call("generate", *flags, status=2).stderr, re.escape(message))

    def test_a_wrong_flag_stops_a_batch_before_its_first_line(self) -> None:
        for program, flag, key in (("generate", "top-p", "prompt"), ("score", "stride", "text")):
            lines = f'{{"{key}": "a"}}\n'.encode() * 3
            flags = ("--input", "-", "--json", f"--{flag}", 999)
            outcome = self.call(program, *flags, stdin=lines, status=2)
            self.assertEqual((outcome.stdout, outcome.stderr.count("999")), (b"", 1))
